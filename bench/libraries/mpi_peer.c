/* The harness on any MPI, started by its own launcher. MPI ends the job itself on an error. */
#include "base/types.h"
#include "harness/harness.h"

#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static MPI_Datatype types[PLAIT_TYPE_COUNT];
static MPI_Op ops[PLAIT_OP_COUNT];

static void map_types_and_ops(void)
{
    const MPI_Datatype type_of[PLAIT_TYPE_COUNT] = {
        MPI_INT8_T,        MPI_UINT8_T,       MPI_INT16_T,  MPI_UINT16_T,      MPI_INT32_T,
        MPI_UINT32_T,      MPI_INT64_T,       MPI_UINT64_T, MPI_DATATYPE_NULL, MPI_DATATYPE_NULL,
        MPI_DATATYPE_NULL, MPI_DATATYPE_NULL, MPI_FLOAT,    MPI_DOUBLE,
    };
    const MPI_Op op_of[PLAIT_OP_COUNT] = {
        MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_OP_NULL, MPI_OP_NULL, MPI_BAND, MPI_BOR, MPI_BXOR,
    };
    memcpy(types, type_of, sizeof types);
    memcpy(ops, op_of, sizeof ops);
}

static plait_status check(int result)
{
    return result == MPI_SUCCESS ? PLAIT_OK : plait_fail(PLAIT_ERR_SYSTEM, "MPI error %d", result);
}

static plait_status open_world(int device, uint64_t timeout_ns, bench_identity *identity)
{
    (void)device;
    (void)timeout_ns;
    PLAIT_TRY(check(MPI_Init(NULL, NULL)));
    map_types_and_ops();
    MPI_Comm_rank(MPI_COMM_WORLD, &identity->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &identity->ranks);
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(version, &length);
    snprintf(identity->version, sizeof identity->version, "%.*s", (int)strcspn(version, ",\n"),
             version);
    return PLAIT_OK;
}

static plait_status share(void *bytes, size_t count)
{
    return check(MPI_Bcast(bytes, (int)count, MPI_BYTE, 0, MPI_COMM_WORLD));
}

static plait_status gather(const void *own, void *all, size_t bytes_each)
{
    int count = (int)bytes_each;
    return check(MPI_Allgather(own, count, MPI_BYTE, all, count, MPI_BYTE, MPI_COMM_WORLD));
}

static plait_status alloc(bench_buffers kind, size_t bytes, void **buffer)
{
    (void)kind;
    return check(MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, buffer));
}

static plait_status release(void *buffer)
{
    return check(MPI_Free_mem(buffer));
}

/* MPI lacks the next two forms, so they cost it a copy. No comparison uses them. */

static int broadcast(const bench_call *call, int count, MPI_Datatype type)
{
    const bench_shape *shape = call->shape;
    if (!shape->in_place && shape->rank == shape->root) {
        memcpy(call->recv, call->send, shape->count << plait_type_shift(call->type));
    }
    return MPI_Bcast(call->recv, count, type, shape->root, MPI_COMM_WORLD);
}

static int reduce_scatter(const bench_call *call, const int *counts, MPI_Datatype type)
{
    const bench_shape *shape = call->shape;
    const void *send = shape->in_place ? MPI_IN_PLACE : call->send;
    void *recv = shape->in_place ? (void *)call->send : call->recv;
    int result = counts != NULL
                     ? MPI_Reduce_scatter(send, recv, counts, type, ops[call->op], MPI_COMM_WORLD)
                     : MPI_Reduce_scatter_block(send, recv, (int)shape->count, type, ops[call->op],
                                                MPI_COMM_WORLD);
    if (recv != call->recv) {
        memmove(call->recv, recv, shape->recv_count << plait_type_shift(call->type));
    }
    return result;
}

static int dispatch_uneven(const bench_call *call, const void *send, MPI_Datatype type)
{
    static int counts[BENCH_MOST_RANKS];
    static int offsets[BENCH_MOST_RANKS];
    const bench_shape *shape = call->shape;
    for (int rank = 0; rank < shape->ranks; rank++) {
        counts[rank] = (int)shape->counts[rank];
        offsets[rank] = (int)shape->offsets[rank];
    }
    switch (shape->collective) {
    case BENCH_ALLGATHERV:
        return MPI_Allgatherv(send, counts[shape->rank], type, call->recv, counts, offsets, type,
                              MPI_COMM_WORLD);
    case BENCH_ALLTOALLV:
        return MPI_Alltoallv(send, counts, offsets, type, call->recv, counts, offsets, type,
                             MPI_COMM_WORLD);
    default:
        return reduce_scatter(call, counts, type);
    }
}

static int dispatch(const bench_call *call, MPI_Datatype type, MPI_Op op)
{
    const bench_shape *shape = call->shape;
    MPI_Comm world = MPI_COMM_WORLD;
    int count = (int)shape->count;
    int root = shape->root;
    bool in_place = shape->in_place && (!bench_has_root(shape->collective) || shape->rank == root);
    const void *send = in_place ? MPI_IN_PLACE : call->send;
    void *recv = call->recv;
    switch (shape->collective) {
    case BENCH_ALLREDUCE:
        return MPI_Allreduce(send, recv, count, type, op, world);
    case BENCH_REDUCE:
        return MPI_Reduce(send, shape->rank == root ? recv : NULL, count, type, op, root, world);
    case BENCH_BROADCAST:
        return broadcast(call, count, type);
    case BENCH_ALLGATHER:
        return MPI_Allgather(send, count, type, recv, count, type, world);
    case BENCH_REDUCE_SCATTER:
        return reduce_scatter(call, NULL, type);
    case BENCH_ALLTOALL:
        return MPI_Alltoall(send, count, type, recv, count, type, world);
    case BENCH_GATHER:
        return MPI_Gather(send, count, type, recv, count, type, root, world);
    case BENCH_SCATTER:
        return MPI_Scatter(call->send, count, type, in_place ? MPI_IN_PLACE : recv, count, type,
                           root, world);
    case BENCH_SENDRECV:
        return MPI_Sendrecv(send, count, type, (shape->rank + 1) % shape->ranks, 0, recv, count,
                            type, (shape->rank + shape->ranks - 1) % shape->ranks, 0, world,
                            MPI_STATUS_IGNORE);
    case BENCH_BARRIER:
        return MPI_Barrier(world);
    default:
        return dispatch_uneven(call, send, type);
    }
}

static plait_status make_call(const bench_call *call)
{
    MPI_Datatype type = types[call->type];
    MPI_Op op = ops[call->op];
    if (type == MPI_DATATYPE_NULL || op == MPI_OP_NULL || call->shape->whole > INT_MAX) {
        return plait_fail(PLAIT_ERR_UNSUPPORTED, "MPI has no %s of %zu x %s",
                          plait_op_name(call->op), call->shape->whole, plait_type_name(call->type));
    }
    return check(dispatch(call, type, op));
}

/* Also lets MPI send what it has put off, which a peer may be waiting for. */
static plait_status poll_world(void)
{
    int found = 0;
    return check(
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE));
}

static void abort_world(void)
{
    MPI_Abort(MPI_COMM_WORLD, CLI_EXIT_FAILED);
}

static plait_status close_world(void)
{
    return check(MPI_Finalize());
}

int main(int argc, char **argv)
{
    static const bench_library mpi = {open_world, share,       alloc,       release, make_call,
                                      poll_world, abort_world, close_world, gather};
    return bench_main("bench-mpi", &mpi, argc, argv);
}
