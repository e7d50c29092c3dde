/* The harness on NVIDIA's NCCL, started by `plait run`. Plait only carries NCCL's unique id and the
 * harness's invitation, on the host, and is closed before anything is timed. */
#include "base/types.h"
#include "harness/harness.h"
#include "libraries/plait_library.h"

#include <nccl.h>
#include <stdio.h>

#define LACKING (-1)
#define BUFFER_GRAIN (2 * PLAIT_MIB)

typedef struct registration {
    void *buffer;
    void *handle;
    ncclWindow_t window;
} registration;

static ncclComm_t comm;

/* The harness has two buffers at a time. */
static registration registrations[2];

static const int types[PLAIT_TYPE_COUNT] = {
    ncclInt8,   ncclUint8, LACKING, LACKING,     ncclInt32,    ncclUint32,  ncclInt64,
    ncclUint64, LACKING,   LACKING, ncclFloat16, ncclBfloat16, ncclFloat32, ncclFloat64,
};

/* NCCL's average rounds otherwise than the harness expects. */
static const int ops[PLAIT_OP_COUNT] = {
    ncclSum, ncclProd, ncclMin, ncclMax, LACKING, LACKING, LACKING, LACKING, LACKING,
};

static plait_status check(ncclResult_t result, const char *what)
{
    if (result == ncclSuccess) {
        return PLAIT_OK;
    }
    return plait_fail(PLAIT_ERR_SYSTEM, "%s: %s: %s", what, ncclGetErrorString(result),
                      ncclGetLastError(NULL));
}

#define NCCL(function, ...) check(function(__VA_ARGS__), #function)

static plait_status open_comm(int device, uint64_t timeout_ns, bench_identity *identity)
{
    if (device == PLAIT_DEVICE_NONE) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "NCCL needs --memory cuda");
    }
    /* Ranks reach this point seconds apart while CUDA starts, whatever deadline the calls have. */
    (void)timeout_ns;
    PLAIT_TRY(bench_plait.open(PLAIT_DEVICE_NONE, 0, identity));
    ncclUniqueId id = {{0}};
    if (identity->rank == 0) {
        PLAIT_TRY(NCCL(ncclGetUniqueId, &id));
    }
    PLAIT_TRY(bench_plait.share(&id, sizeof id));
    int version = 0;
    PLAIT_TRY(NCCL(ncclGetVersion, &version));
    snprintf(identity->version, sizeof identity->version, "NCCL %d.%d.%d", version / 10000,
             version / 100 % 100, version % 100);
    return NCCL(ncclCommInitRank, &comm, identity->ranks, id, identity->rank);
}

static plait_status share(void *bytes, size_t count)
{
    PLAIT_TRY(bench_plait.share(bytes, count));
    return bench_plait.close();
}

static registration *registration_of(const void *buffer)
{
    return &registrations[registrations[0].buffer == buffer ? 0 : 1];
}

static plait_status alloc(bench_buffers kind, size_t bytes, void **buffer)
{
    registration *entry = registration_of(NULL);
    bytes = plait_round_up(bytes, BUFFER_GRAIN);
    PLAIT_TRY(NCCL(ncclMemAlloc, &entry->buffer, bytes));
    *buffer = entry->buffer;
    if (kind == BENCH_REGISTERED) {
        return NCCL(ncclCommRegister, comm, *buffer, bytes, &entry->handle);
    }
    return NCCL(ncclCommWindowRegister, comm, *buffer, bytes, &entry->window,
                NCCL_WIN_COLL_SYMMETRIC);
}

static plait_status release(void *buffer)
{
    registration *entry = registration_of(buffer);
    if (entry->handle != NULL) {
        PLAIT_TRY(NCCL(ncclCommDeregister, comm, entry->handle));
    }
    if (entry->window != NULL) {
        PLAIT_TRY(NCCL(ncclCommWindowDeregister, comm, entry->window));
    }
    *entry = (registration){0};
    return NCCL(ncclMemFree, buffer);
}

static plait_status pass_round_ring(const bench_call *call, ncclDataType_t type)
{
    const bench_shape *shape = call->shape;
    int next = (shape->rank + 1) % shape->ranks;
    int previous = (shape->rank + shape->ranks - 1) % shape->ranks;
    PLAIT_TRY(check(ncclGroupStart(), "ncclGroupStart"));
    PLAIT_TRY(NCCL(ncclSend, call->send, shape->count, type, next, comm, call->stream));
    PLAIT_TRY(NCCL(ncclRecv, call->recv, shape->count, type, previous, comm, call->stream));
    return check(ncclGroupEnd(), "ncclGroupEnd");
}

static plait_status dispatch(const bench_call *call, ncclDataType_t type, ncclRedOp_t op)
{
    const bench_shape *shape = call->shape;
    const void *send = call->send;
    void *recv = call->recv;
    size_t count = shape->count;
    cudaStream_t stream = call->stream;
    switch (shape->collective) {
    case BENCH_ALLREDUCE:
        return NCCL(ncclAllReduce, send, recv, count, type, op, comm, stream);
    case BENCH_REDUCE:
        return NCCL(ncclReduce, send, recv, count, type, op, shape->root, comm, stream);
    case BENCH_BROADCAST:
        return NCCL(ncclBroadcast, send, recv, count, type, shape->root, comm, stream);
    case BENCH_ALLGATHER:
        return NCCL(ncclAllGather, send, recv, count, type, comm, stream);
    case BENCH_REDUCE_SCATTER:
        return NCCL(ncclReduceScatter, send, recv, count, type, op, comm, stream);
    case BENCH_ALLTOALL:
        return shape->in_place ? plait_fail(PLAIT_ERR_UNSUPPORTED, "NCCL has no alltoall in place")
                               : NCCL(ncclAlltoAll, send, recv, count, type, comm, stream);
    case BENCH_GATHER:
        return NCCL(ncclGather, send, recv, count, type, shape->root, comm, stream);
    case BENCH_SCATTER:
        return NCCL(ncclScatter, send, recv, count, type, shape->root, comm, stream);
    case BENCH_SENDRECV:
        return pass_round_ring(call, type);
    default:
        return plait_fail(PLAIT_ERR_UNSUPPORTED, "NCCL has no %s",
                          bench_traits_of[shape->collective].name);
    }
}

static plait_status make_call(const bench_call *call)
{
    if (types[call->type] == LACKING || ops[call->op] == LACKING) {
        return plait_fail(PLAIT_ERR_UNSUPPORTED, "this program does not time NCCL's %s of %s",
                          plait_op_name(call->op), plait_type_name(call->type));
    }
    return dispatch(call, (ncclDataType_t)types[call->type], (ncclRedOp_t)ops[call->op]);
}

static plait_status poll_comm(void)
{
    ncclResult_t state = ncclSuccess;
    PLAIT_TRY(NCCL(ncclCommGetAsyncError, comm, &state));
    return check(state, "NCCL");
}

static void abort_comm(void)
{
    ncclCommAbort(comm);
}

static plait_status close_comm(void)
{
    return NCCL(ncclCommDestroy, comm);
}

int main(int argc, char **argv)
{
    static const bench_library nccl = {open_comm, share,      alloc,      release, make_call,
                                       poll_comm, abort_comm, close_comm, NULL};
    return bench_main("bench-nccl", &nccl, argc, argv);
}
