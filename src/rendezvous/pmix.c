#include "rendezvous/pmix.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The little that is needed of the PMIx standard's binary interface. */
#define LIBRARY "libpmix.so.2"
#define HOST_NAME_KEY "pmix.hname"
#define STRING_TYPE 3

typedef struct process {
    char job[256];
    uint32_t rank;
} process;

typedef struct value {
    uint16_t type;
    char *string; /* The first member of a union. */
} value;

typedef int initialized_fn(void);
typedef int init_fn(process *own, void *options, size_t option_count);
typedef int get_fn(const process *whose, const char *key, const void *options, size_t option_count,
                   value **found);
typedef int finalize_fn(const void *options, size_t option_count);

static char first_host[PLAIT_HOST_NAME_BYTES];

static struct {
    pid_t pid;
    finalize_fn *finalize;
} client;

static void read_host(get_fn *get, process first)
{
    value *found = NULL;
    first.rank = 0;
    if (get(&first, HOST_NAME_KEY, NULL, 0, &found) == 0 && found->type == STRING_TYPE) {
        snprintf(first_host, sizeof first_host, "%s", found->string);
        free(found->string);
    }
    free(found);
}

/* mpirun takes a process that ends without this for one that has failed. */
static void leave(void)
{
    if (getpid() == client.pid) {
        client.finalize(NULL, 0);
    }
}

/* PMIx counts its users, and the program may call MPI_Init() later. Under Open MPI 4 that fails if
 * the count has come back to 0, and under Open MPI 5 if it has not. */
static bool must_stay(bool is_first_user)
{
    return is_first_user && getenv("OMPI_MCA_orte_hnp_uri") != NULL;
}

static void ask(void)
{
    void *library = getenv("PMIX_RANK") != NULL ? dlopen(LIBRARY, RTLD_NOW) : NULL;
    if (library == NULL) {
        return;
    }
    initialized_fn *initialized = (initialized_fn *)dlsym(library, "PMIx_Initialized");
    init_fn *init = (init_fn *)dlsym(library, "PMIx_Init");
    get_fn *get = (get_fn *)dlsym(library, "PMIx_Get");
    client.finalize = (finalize_fn *)dlsym(library, "PMIx_Finalize");
    client.pid = getpid();
    if (initialized == NULL || init == NULL || get == NULL || client.finalize == NULL) {
        return;
    }
    bool is_first = initialized() == 0;
    process own = {.rank = 0};
    if (init(&own, NULL, 0) != 0) {
        return;
    }
    read_host(get, own);
    if (!must_stay(is_first) || atexit(leave) != 0) {
        leave();
    }
}

bool plait_pmix_first_host(char name[PLAIT_HOST_NAME_BYTES])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, ask);
    snprintf(name, PLAIT_HOST_NAME_BYTES, "%s", first_host);
    return name[0] != '\0';
}
