/* A libnccl.so.2 for the simulated driver, in the place of NVIDIA's. It keeps what Plait's engine
 * must cope with, and ends the process where NVIDIA's could crash:
 *
 * - It compares no calls, runs those of a group in an order of its own and those of a communicator
 * one group at a time, needs aligned elements, and calls its own exported functions.
 * - A group waits for the ranks that it is the first to need, and is slow to notice an abort then.
 * - A kernel that is aborted gives its peers rubbish, with which they finish.
 * - An abort or a destroy waits for the communicator's graphs, and takes a while to free it. No
 *   thread may be in a call then, nor the process exit. In a group, that waits for the group's end.
 *
 *   STAND_IN_VERSION=N       what ncclGetVersion() says
 *   STAND_IN_INIT=fails      or =hangs, =freezes, or =dies once the others wait for it
 *   STAND_IN_FREEING_S=N     an abort or a destroy takes so many seconds longer
 *   STAND_IN_STATE=broken    ncclCommGetAsyncError() gives an error, and so does every call */
#ifndef PLAIT_TESTS_NVIDIA_STAND_IN_H
#define PLAIT_TESTS_NVIDIA_STAND_IN_H

#include "nccl/abi.h"

#include <cuda.h>
#include <stdatomic.h>

#define EXPORTED __attribute__((visibility("default")))

#define MOST_RANKS 8
#define PIPE_BYTES (256 << 10)

typedef struct pipe_state {
    _Atomic uint64_t written;
    _Atomic uint64_t read;
    unsigned char bytes[PIPE_BYTES];
} pipe_state;

typedef struct shared_state {
    atomic_int joined;
    atomic_bool has_collective[MOST_RANKS];
    atomic_bool has_send[MOST_RANKS][MOST_RANKS]; /* These two by from and to. */
    atomic_bool has_receive[MOST_RANKS][MOST_RANKS];
    pipe_state pipes[2][MOST_RANKS][MOST_RANKS]; /* For collectives and transfers; from, to. */
} shared_state;

/* Its memory stays, so that a late use is caught. */
struct ncclComm {
    struct ncclComm *next;
    int rank;
    int size;
    shared_state *shared;
    atomic_bool is_aborted;
    atomic_bool is_ending;
    atomic_bool is_freed;
    atomic_int graphs;
    CUevent latest;  /* After its latest group outside a capture, or null. */
    uint64_t factor; /* Of the one operator that there may be at a time. */
    const void *factor_on_gpu;
};

typedef enum task_kind {
    ALLREDUCE,
    REDUCE,
    REDUCE_SCATTER,
    BROADCAST,
    ALLGATHER,
    SEND,
    RECV
} task_kind;

typedef struct task {
    task_kind kind;
    const void *send;
    void *recv;
    size_t count;
    ncclDataType_t type;
    ncclRedOp_t op;
    int peer; /* Or the root. */
    ncclComm_t comm;
    cudaStream_t stream;
    uint64_t factor;
    const void *factor_on_gpu;
} task;

size_t size_of_type(ncclDataType_t type);

/* All of one communicator. Returns when they are done, or it is aborted. */
void run_tasks(const task *tasks, size_t count);

/* Ends the process, with that reason. */
void insist(bool holds, const char *reason);

/* At once, or at the end of the thread's group. */
ncclResult_t end_comm(ncclComm_t comm);
void free_comm(ncclComm_t comm);

bool is_set(const char *variable, const char *value);

/* Zeroed. Ends the process if there is no memory. */
void *must_alloc(size_t bytes);

EXPORTED ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state);

#endif
