/* dlsym() gives a *proxy* in the place of a library's function, so one that Plait comes to use is
 * swept with no change here. A proxy passes on eight words and returns one, which on x86-64 and
 * AArch64 serves any function with at most that many integers and pointers. */
#include "injection/libraries.h"

#include "injection/saboteur.h"

#include <fnmatch.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <uct/api/uct.h>

#define CUDA_OUT_OF_MEMORY 2
#define CUDA_UNKNOWN 999
#define NCCL_SYSTEM_ERROR 2
#define UCX_IO_ERROR (-3)

const char *const resource_names[RESOURCE_KINDS] = {
    [GPU_HANDLES] = "handles of GPU memory",
    [GPU_ADDRESSES] = "ranges of GPU addresses",
    [GPU_MAPPINGS] = "mappings of GPU memory",
    [GPU_ALLOCATIONS] = "GPU allocations",
    [GPU_STAGING] = "allocations on streams",
    [GPU_MODULES] = "modules",
    [GPU_STREAMS] = "streams",
    [GPU_TIES] = "user objects outside graphs",
    [PINNED_RANGES] = "pinned ranges",
    [NCCL_COMMUNICATORS] = "communicators of NCCL's",
    [NCCL_OPERATORS] = "operators of NCCL's",
    [UCX_LISTS] = "lists and configurations of UCX's",
    [UCX_DOMAINS] = "memory domains",
    [UCX_CONTEXTS] = "asynchronous contexts",
    [UCX_WORKERS] = "workers",
    [UCX_INTERFACES] = "interfaces",
    [UCX_KEYS] = "remote keys",
};

typedef enum manner {
    REFUSES,
    ENDS_ANYWAY, /* It does its work and then fails, as after an error that ends all work. */
    NEVER_FAILS
} manner;

typedef struct rule {
    const char *pattern;
    manner manner;
    resource resource;
    int change;
} rule;

/* The first that matches counts. */
static const rule rules[] = {
    {"cuMemCreate", REFUSES, GPU_HANDLES, 1},
    {"cuMemImportFromShareableHandle", REFUSES, GPU_HANDLES, 1},
    {"cuMemRelease", ENDS_ANYWAY, GPU_HANDLES, -1},
    {"cuMemAddressReserve", REFUSES, GPU_ADDRESSES, 1},
    {"cuMemAddressFree", ENDS_ANYWAY, GPU_ADDRESSES, -1},
    {"cuMemMap", REFUSES, GPU_MAPPINGS, 1},
    {"cuMemUnmap", ENDS_ANYWAY, GPU_MAPPINGS, -1},
    {"cuMemAlloc_v2", REFUSES, GPU_ALLOCATIONS, 1},
    {"cuMemFree_v2", ENDS_ANYWAY, GPU_ALLOCATIONS, -1},
    {"cuMemAllocAsync", REFUSES, GPU_STAGING, 1},
    {"cuMemFreeAsync", ENDS_ANYWAY, GPU_STAGING, -1},
    {"cuModuleLoadData", REFUSES, GPU_MODULES, 1},
    {"cuModuleUnload", ENDS_ANYWAY, GPU_MODULES, -1},
    {"cuStreamCreate", REFUSES, GPU_STREAMS, 1},
    {"cuUserObjectCreate", REFUSES, GPU_TIES, 1},
    {"cuGraphRetainUserObject", REFUSES, GPU_TIES, -1},
    {"cuUserObjectRelease", ENDS_ANYWAY, GPU_TIES, -1},
    {"cuMemHostRegister*", REFUSES, PINNED_RANGES, 1},
    {"cuMemHostUnregister", ENDS_ANYWAY, PINNED_RANGES, -1},
    {"cuStreamSynchronize", ENDS_ANYWAY, NO_RESOURCE, 0},
    {"cuEventDestroy*", ENDS_ANYWAY, NO_RESOURCE, 0},
    {"cuCtxPopCurrent*", ENDS_ANYWAY, NO_RESOURCE, 0},
    {"ncclCommInitRankConfig", REFUSES, NCCL_COMMUNICATORS, 1},
    {"ncclCommAbort", ENDS_ANYWAY, NCCL_COMMUNICATORS, -1},
    {"ncclCommDestroy", ENDS_ANYWAY, NCCL_COMMUNICATORS, -1},
    {"ncclRedOpCreatePreMulSum", REFUSES, NCCL_OPERATORS, 1},
    {"ncclRedOpDestroy", ENDS_ANYWAY, NCCL_OPERATORS, -1},
    {"ncclGroupEnd", ENDS_ANYWAY, NO_RESOURCE, 0},
    {"uct_query_components", REFUSES, UCX_LISTS, 1},
    {"uct_md_query_tl_resources", REFUSES, UCX_LISTS, 1},
    {"uct_md_*config_read", REFUSES, UCX_LISTS, 1},
    {"uct_release_*_list", NEVER_FAILS, UCX_LISTS, -1},
    {"uct_config_release", NEVER_FAILS, UCX_LISTS, -1},
    {"uct_md_open", REFUSES, UCX_DOMAINS, 1},
    {"uct_md_close", NEVER_FAILS, UCX_DOMAINS, -1},
    {"ucs_async_context_create", REFUSES, UCX_CONTEXTS, 1},
    {"ucs_async_context_destroy", NEVER_FAILS, UCX_CONTEXTS, -1},
    {"uct_worker_create", REFUSES, UCX_WORKERS, 1},
    {"uct_worker_destroy", NEVER_FAILS, UCX_WORKERS, -1},
    {"uct_iface_open", REFUSES, UCX_INTERFACES, 1},
    {"uct_iface_close", NEVER_FAILS, UCX_INTERFACES, -1},
    {"uct_rkey_unpack", REFUSES, UCX_KEYS, 1},
    {"uct_rkey_release", ENDS_ANYWAY, UCX_KEYS, -1},
    {"uct_md_mem_dereg", ENDS_ANYWAY, NO_RESOURCE, 0},
    {"uct_ep_destroy", NEVER_FAILS, NO_RESOURCE, 0},
    {"ucs_*", NEVER_FAILS, NO_RESOURCE, 0},
    {"ncclGetVersion", NEVER_FAILS, NO_RESOURCE, 0},
    {"*Get*Error@(String|)", NEVER_FAILS, NO_RESOURCE, 0},
    {"*", REFUSES, NO_RESOURCE, 0},
};

typedef intptr_t word;

#define WORDS word a, word b, word c, word d, word e, word f, word g, word h

typedef word any_function(WORDS);

typedef struct post {
    char name[SITE_NAME_BYTES];
    void *real;
    const rule *rule;
    callee callee;
    int cause;
} post;

#define MOST_POSTS 128

static pthread_mutex_t posting = PTHREAD_MUTEX_INITIALIZER;
static post posts[MOST_POSTS];
static size_t post_count;
static atomic_bool intercepts;
static atomic_int counts[RESOURCE_KINDS];

void libraries_intercept(void)
{
    intercepts = true;
}

int libraries_count(resource kind)
{
    return counts[kind];
}

/* Inlined, since the saboteur takes its caller's caller for Plait. */
__attribute__((always_inline)) static inline bool fails(const post *at)
{
    return at->rule->manner != NEVER_FAILS && saboteur_strikes(at->callee, at->name, at->cause);
}

/* All three libraries give 0 for success, and UCX gives it in one byte. */
static word account(const post *at, word result)
{
    bool is_done = at->callee == CALLEE_UCX ? (int8_t)result == 0 : (int)result == 0;
    if (is_done || at->rule->manner == NEVER_FAILS) {
        counts[at->rule->resource] += at->rule->change;
    }
    return result;
}

__attribute__((always_inline)) static inline word pass_on(const post *at, WORDS)
{
    bool is_struck = fails(at);
    if (is_struck && at->rule->manner == REFUSES) {
        return at->cause;
    }
    word result = account(at, ((any_function *)at->real)(a, b, c, d, e, f, g, h));
    return is_struck ? at->cause : result;
}

/* The numbers are octal. */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define HALF(X, n) \
    EIGHT(X, n##0) \
    EIGHT(X, n##1) \
    EIGHT(X, n##2) EIGHT(X, n##3) EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define EACH_POST(X) HALF(X, 00) HALF(X, 01)

#define DEFINE_PROXY(n)                                    \
    static word proxy_##n(WORDS)                           \
    {                                                      \
        return pass_on(&posts[n], a, b, c, d, e, f, g, h); \
    }
EACH_POST(DEFINE_PROXY)

#define LIST_PROXY(n) proxy_##n,
static any_function *const proxies[MOST_POSTS] = {EACH_POST(LIST_PROXY)};

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

static post post_for(const char *name, void *real)
{
    post made = {.real = real, .rule = rules, .callee = CALLEE_UCX, .cause = UCX_IO_ERROR};
    strncpy(made.name, name, sizeof made.name - 1);
    while (!matches(made.rule->pattern, name)) {
        made.rule++;
    }
    if (matches("nccl*", name)) {
        made.callee = CALLEE_NCCL;
        made.cause = NCCL_SYSTEM_ERROR;
    } else if (matches("cu*", name)) {
        made.callee = CALLEE_CUDA;
        made.cause =
            matches("*@(Create|Register|MemAlloc)*", name) ? CUDA_OUT_OF_MEMORY : CUDA_UNKNOWN;
    }
    return made;
}

static void *proxy_for(const char *name, void *real)
{
    pthread_mutex_lock(&posting);
    size_t index = 0;
    while (index < post_count && posts[index].real != real) {
        index++;
    }
    if (index == MOST_POSTS) {
        abort();
    }
    if (index == post_count) {
        posts[post_count++] = post_for(name, real);
    }
    pthread_mutex_unlock(&posting);
    return (void *)proxies[index];
}

/* ---- The two that need more than a proxy ---------------------------------------------------- */

typedef struct nccl_id {
    char bytes[128];
} nccl_id;

static post founding;

static int found_comm(void *comm, int size, nccl_id id, int rank, void *config)
{
    int (*real)(void *, int, nccl_id, int, void *) = founding.real;
    return fails(&founding) ? founding.cause
                            : (int)account(&founding, real(comm, size, id, rank, config));
}

static __typeof__(uct_iface_open) *open_through_proxy;

/* What sends data is called through the interface's own table. */
static ucs_status_t open_iface(uct_md_h domain, uct_worker_h worker,
                               const uct_iface_params_t *wishes, const uct_iface_config_t *config,
                               uct_iface_h *iface)
{
    ucs_status_t status = open_through_proxy(domain, worker, wishes, config, iface);
    if (status == UCS_OK) {
        uct_iface_ops_t *table = &(*iface)->ops;
        table->ep_am_short = proxy_for("uct_ep_am_short", (void *)table->ep_am_short);
        table->ep_am_bcopy = proxy_for("uct_ep_am_bcopy", (void *)table->ep_am_bcopy);
        table->ep_put_zcopy = proxy_for("uct_ep_put_zcopy", (void *)table->ep_put_zcopy);
    }
    return status;
}

static void *intercept(const char *name, void *real)
{
    if (!matches("@(cu[A-Z]|nccl[A-Z]|uc[mst]_)*", name)) {
        return real;
    }
    if (strcmp(name, "ncclCommInitRankConfig") == 0) {
        founding = post_for(name, real);
        return (void *)found_comm;
    }
    if (strcmp(name, "uct_iface_open") == 0) {
        open_through_proxy = proxy_for(name, real);
        return (void *)open_iface;
    }
    return proxy_for(name, real);
}

void *__real_dlsym(void *library, const char *name);
void *__wrap_dlsym(void *library, const char *name);

/* A sanitizer that is linked in calls this before it is ready to check anything. */
__attribute__((no_sanitize("address"))) void *__wrap_dlsym(void *library, const char *name)
{
    void *real = __real_dlsym(library, name);
    return real != NULL && intercepts ? intercept(name, real) : real;
}
