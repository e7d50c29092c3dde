#include "harness/gpu.h"

#include "base/clock.h"

#include <dlfcn.h>
#include <stdlib.h>

#define POLL_NS (50 * PLAIT_MS)

/* The driver's constants. */
enum {
    CUDA_NOT_READY = 600,
    CUDA_STREAM_NON_BLOCKING = 1,
    CUDA_CAPTURE_THREAD_LOCAL = 1,
    CUDA_ATTRIBUTE_MPS_ENABLED = 133,
    CUDA_NODE_KERNEL = 0
};

/* CUDA_KERNEL_NODE_PARAMS_v2. */
typedef struct kernel_node {
    void *function;
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
    void *rest[4];
} kernel_node;

/* Handles and device addresses are all the size of a pointer, and are declared as such. */
/* clang-format off */
#define DRIVER_FUNCTIONS(X) \
    X(cuInit, (unsigned)) \
    X(cuGetErrorString, (int, const char **)) \
    X(cuDeviceGetCount, (int *)) \
    X(cuDeviceGet, (int *, int)) \
    X(cuDeviceGetName, (char *, int, int)) \
    X(cuDeviceGetUuid_v2, (void *, int)) \
    X(cuDeviceGetAttribute, (int *, int, int)) \
    X(cuDevicePrimaryCtxRetain, (void **, int)) \
    X(cuCtxSetCurrent, (void *)) \
    X(cuStreamCreate, (void **, unsigned)) \
    X(cuStreamQuery, (void *)) \
    X(cuStreamSynchronize, (void *)) \
    X(cuMemAlloc_v2, (void **, size_t)) \
    X(cuMemFree_v2, (void *)) \
    X(cuMemGetInfo_v2, (size_t *, size_t *)) \
    X(cuMemcpyHtoDAsync_v2, (void *, const void *, size_t, void *)) \
    X(cuMemcpyDtoHAsync_v2, (void *, const void *, size_t, void *)) \
    X(cuMemcpyDtoDAsync_v2, (void *, const void *, size_t, void *)) \
    X(cuStreamBeginCapture_v2, (void *, int)) \
    X(cuStreamEndCapture, (void *, void **)) \
    X(cuGraphGetNodes, (void *, void **, size_t *)) \
    X(cuGraphNodeGetType, (void *, int *)) \
    X(cuGraphKernelNodeGetParams_v2, (void *, kernel_node *)) \
    X(cuGraphInstantiateWithFlags, (void **, void *, unsigned long long)) \
    X(cuGraphLaunch, (void *, void *)) \
    X(cuGraphExecDestroy, (void *)) \
    X(cuGraphDestroy, (void *))
/* clang-format on */

static struct {
#define FIELD(name, parameters) int(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
    DRIVER_FUNCTIONS(FIELD)
#undef FIELD
} driver;

static void *stream;

static plait_status check(int result, const char *function)
{
    if (result == 0) {
        return PLAIT_OK;
    }
    const char *reason = NULL;
    driver.cuGetErrorString(result, &reason);
    return plait_fail(PLAIT_ERR_CUDA, "%s failed: %s (CUDA error %d)", function,
                      reason != NULL ? reason : "no reason given", result);
}

#define CUDA(function, ...) check(driver.function(__VA_ARGS__), #function)

plait_status bench_gpu_load(void)
{
    static const struct {
        const char *name;
        void **address;
    } wanted[] = {
#define ENTRY(name, parameters) {#name, (void **)&driver.name},
        DRIVER_FUNCTIONS(ENTRY)
#undef ENTRY
    };
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (library == NULL) {
        return plait_fail(PLAIT_ERR_UNSUPPORTED, "--memory cuda needs NVIDIA's driver: %s",
                          dlerror());
    }
    for (size_t i = 0; i < PLAIT_COUNT_OF(wanted); i++) {
        *wanted[i].address = dlsym(library, wanted[i].name);
        if (*wanted[i].address == NULL) {
            return plait_fail(PLAIT_ERR_UNSUPPORTED,
                              "NVIDIA's driver lacks %s; it must be of CUDA 12 or later",
                              wanted[i].name);
        }
    }
    return PLAIT_OK;
}

/* From the launcher, since the GPU is chosen before the library can tell the rank. */
static unsigned long local_rank(void)
{
    static const char *const names[] = {"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK",
                                        "MPI_LOCALRANKID", "SLURM_LOCALID"};
    for (size_t i = 0; i < PLAIT_COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        if (value != NULL) {
            return strtoul(value, NULL, 10);
        }
    }
    return 0;
}

static plait_status describe(int handle, bench_gpu_facts *facts)
{
    int mps = 0;
    /* A driver that does not know this attribute leaves it 0. */
    driver.cuDeviceGetAttribute(&mps, CUDA_ATTRIBUTE_MPS_ENABLED, handle);
    facts->under_mps = mps != 0;
    PLAIT_TRY(CUDA(cuDeviceGetUuid_v2, facts->uuid, handle));
    return CUDA(cuDeviceGetName, facts->name, (int)sizeof facts->name, handle);
}

plait_status bench_gpu_open(bench_gpu_facts *facts)
{
    int count = 0;
    PLAIT_TRY(bench_gpu_load());
    PLAIT_TRY(CUDA(cuInit, 0));
    PLAIT_TRY(CUDA(cuDeviceGetCount, &count));
    if (count == 0) {
        return plait_fail(PLAIT_ERR_UNSUPPORTED, "--memory cuda needs a GPU, and none is visible");
    }
    facts->device = (int)(local_rank() % (unsigned long)count);
    int handle = 0;
    void *context = NULL;
    PLAIT_TRY(CUDA(cuDeviceGet, &handle, facts->device));
    PLAIT_TRY(CUDA(cuDevicePrimaryCtxRetain, &context, handle));
    PLAIT_TRY(CUDA(cuCtxSetCurrent, context));
    PLAIT_TRY(CUDA(cuStreamCreate, &stream, CUDA_STREAM_NON_BLOCKING));
    return describe(handle, facts);
}

void *bench_gpu_stream(void)
{
    return stream;
}

plait_status bench_gpu_alloc(size_t bytes, void **buffer)
{
    return CUDA(cuMemAlloc_v2, buffer, bytes);
}

plait_status bench_gpu_free(void *buffer)
{
    return CUDA(cuMemFree_v2, buffer);
}

plait_status bench_gpu_used_bytes(size_t *bytes)
{
    size_t unused = 0;
    size_t total = 0;
    PLAIT_TRY(CUDA(cuMemGetInfo_v2, &unused, &total));
    *bytes = total - unused;
    return PLAIT_OK;
}

plait_status bench_gpu_upload(void *device, const void *host, size_t bytes)
{
    PLAIT_TRY(CUDA(cuMemcpyHtoDAsync_v2, device, host, bytes, stream));
    return CUDA(cuStreamSynchronize, stream);
}

plait_status bench_gpu_download(void *host, const void *device, size_t bytes)
{
    PLAIT_TRY(CUDA(cuMemcpyDtoHAsync_v2, host, device, bytes, stream));
    return CUDA(cuStreamSynchronize, stream);
}

plait_status bench_gpu_copy(void *to, const void *from, size_t bytes)
{
    return CUDA(cuMemcpyDtoDAsync_v2, to, from, bytes, stream);
}

plait_status bench_gpu_wait(plait_status (*poll)(void), uint64_t timeout_ns)
{
    uint64_t since = plait_now_ns();
    uint64_t next_poll = POLL_NS;
    for (;;) {
        int result = driver.cuStreamQuery(stream);
        if (result != CUDA_NOT_READY) {
            return check(result, "cuStreamQuery");
        }
        uint64_t waited = plait_now_ns() - since;
        if (waited > next_poll) {
            PLAIT_TRY(poll());
            next_poll = waited + POLL_NS;
        }
        if (waited > timeout_ns) {
            return plait_fail(PLAIT_ERR_TIMEOUT, "waited %g s for the GPU",
                              plait_ns_to_seconds(timeout_ns));
        }
    }
}

static int blocks_of(void *node)
{
    int type = -1;
    kernel_node kernel = {0};
    if (driver.cuGraphNodeGetType(node, &type) != 0 || type != CUDA_NODE_KERNEL ||
        driver.cuGraphKernelNodeGetParams_v2(node, &kernel) != 0) {
        return 0;
    }
    return (int)(kernel.grid[0] * kernel.grid[1] * kernel.grid[2]);
}

static int most_blocks(void *graph)
{
    size_t count = 0;
    if (driver.cuGraphGetNodes(graph, NULL, &count) != 0 || count == 0) {
        return 0;
    }
    int most = 0;
    void **nodes = calloc(count, sizeof *nodes);
    if (nodes != NULL && driver.cuGraphGetNodes(graph, nodes, &count) == 0) {
        for (size_t i = 0; i < count; i++) {
            int blocks = blocks_of(nodes[i]);
            most = blocks > most ? blocks : most;
        }
    }
    free(nodes);
    return most;
}

plait_status bench_gpu_capture_begin(void)
{
    return CUDA(cuStreamBeginCapture_v2, stream, CUDA_CAPTURE_THREAD_LOCAL);
}

plait_status bench_gpu_capture_end(bench_graph *graph)
{
    PLAIT_TRY(CUDA(cuStreamEndCapture, stream, &graph->graph));
    graph->blocks = most_blocks(graph->graph);
    return CUDA(cuGraphInstantiateWithFlags, &graph->runnable, graph->graph, 0);
}

plait_status bench_graph_launch(const bench_graph *graph)
{
    return CUDA(cuGraphLaunch, graph->runnable, stream);
}

void bench_graph_free(bench_graph *graph)
{
    if (graph->runnable != NULL) {
        driver.cuGraphExecDestroy(graph->runnable);
    }
    if (graph->graph != NULL) {
        driver.cuGraphDestroy(graph->graph);
    }
    *graph = (bench_graph){0};
}
