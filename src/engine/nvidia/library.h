/* NVIDIA's NCCL, opened at run time. It has the name and the symbols of Plait's drop-in, which may
 * be in the process too, so it is known by its path and its handle alone. */
#ifndef PLAIT_ENGINE_NVIDIA_LIBRARY_H
#define PLAIT_ENGINE_NVIDIA_LIBRARY_H

#include "base/error.h"

#include <limits.h>

#define PLAIT_NCCL_OLDEST 22100
#define PLAIT_NCCL_WITH_GROUPED_ABORT 22200
#define PLAIT_NCCL_WITH_FP8 22400
#define PLAIT_NCCL_WITH_HOME_VARIABLE 23000

/* For "%d.%d.%d". */
#define PLAIT_NCCL_VERSION_PARTS(code) (code) / 10000, (code) / 100 % 100, (code) % 100

enum {
    PLAIT_NCCL_SUCCESS = 0,
    PLAIT_NCCL_CUDA_ERROR = 1,
    PLAIT_NCCL_INVALID_ARGUMENT = 4,
    PLAIT_NCCL_INVALID_USAGE = 5,
    PLAIT_NCCL_IN_PROGRESS = 7
};

typedef struct plait_nccl_comm plait_nccl_comm;

typedef struct plait_nccl_id {
    char bytes[128];
} plait_nccl_id;

/* As NCCL 2.21 has it. Later ones fill in the rest by its size and version. */
typedef struct plait_nccl_config {
    size_t size;
    unsigned magic;
    unsigned version;
    int blocking;
    int cluster_size;
    int least_blocks;
    int most_blocks;
    const char *network;
    int split_shares;
} plait_nccl_config;

#define PLAIT_NCCL_MAGIC 0xcafebeef
#define PLAIT_NCCL_UNSET INT_MIN

/* X(name, result, parameters). Types, operators and results are NCCL's numbers. */
#define PLAIT_NCCL_FUNCTIONS(X)                                                                \
    X(ncclGetErrorString, const char *, (int result))                                          \
    X(ncclGetLastError, const char *, (plait_nccl_comm *))                                     \
    X(ncclGetUniqueId, int, (plait_nccl_id *))                                                 \
    X(ncclCommInitRankConfig, int,                                                             \
      (plait_nccl_comm **, int size, plait_nccl_id, int rank, plait_nccl_config *))            \
    X(ncclCommGetAsyncError, int, (plait_nccl_comm *, int *result))                            \
    X(ncclCommDestroy, int, (plait_nccl_comm *))                                               \
    X(ncclCommAbort, int, (plait_nccl_comm *))                                                 \
    X(ncclGroupStart, int, (void))                                                             \
    X(ncclGroupEnd, int, (void))                                                               \
    X(ncclRedOpCreatePreMulSum, int,                                                           \
      (int *op, const void *scalar, int type, int is_on_host, plait_nccl_comm *))              \
    X(ncclRedOpDestroy, int, (int op, plait_nccl_comm *))                                      \
    X(ncclAllReduce, int,                                                                      \
      (const void *, void *, size_t, int type, int op, plait_nccl_comm *, void *))             \
    X(ncclReduce, int,                                                                         \
      (const void *, void *, size_t, int type, int op, int root, plait_nccl_comm *, void *))   \
    X(ncclReduceScatter, int,                                                                  \
      (const void *, void *, size_t, int type, int op, plait_nccl_comm *, void *))             \
    X(ncclBroadcast, int,                                                                      \
      (const void *, void *, size_t, int type, int root, plait_nccl_comm *, void *))           \
    X(ncclAllGather, int, (const void *, void *, size_t, int type, plait_nccl_comm *, void *)) \
    X(ncclSend, int, (const void *, size_t, int type, int peer, plait_nccl_comm *, void *))    \
    X(ncclRecv, int, (void *, size_t, int type, int peer, plait_nccl_comm *, void *))

typedef struct plait_nccl_library {
    void *handle;
    int version;
    char path[PATH_MAX];
#define PLAIT_NCCL_POINTER(name, result, parameters) result(*name) parameters;
    PLAIT_NCCL_FUNCTIONS(PLAIT_NCCL_POINTER)
#undef PLAIT_NCCL_POINTER
} plait_nccl_library;

/* Filled in once plait_nccl_open() has succeeded, and never closed. */
extern plait_nccl_library plait_nccl;

/* The error says why there is none. A later call looks again. */
plait_status plait_nccl_open(void);

/* Describes a result of NCCL's as an error of Plait's. */
plait_status plait_nccl_explain(int result, const char *function) __attribute__((cold));

static inline plait_status plait_nccl_check(int result, const char *function)
{
    bool is_well = result == PLAIT_NCCL_SUCCESS || result == PLAIT_NCCL_IN_PROGRESS;
    return PLAIT_LIKELY(is_well) ? PLAIT_OK : plait_nccl_explain(result, function);
}

#define PLAIT_NCCL(function, ...) plait_nccl_check(plait_nccl.function(__VA_ARGS__), #function)

#endif
