/* The harness on a bare kernel, as the limit for an all-reduce between ranks that share a GPU under
 * MPS. It sums buffers that are mapped already, between two barriers, and checks and records
 * nothing. Plait only carries the buffers' handles, on the host. */
#include "harness/harness.h"
#include "libraries/direct_kernel.h"
#include "libraries/plait_library.h"

#include <stdio.h>

typedef struct shared_buffer {
    char *at[BENCH_DIRECT_MOST_RANKS]; /* By rank. */
    size_t bytes;                      /* 0 if there is none. */
} shared_buffer;

/* The harness has two buffers at a time. */
static shared_buffer buffers[2];
static shared_buffer flags;
static bench_direct_call next;

static plait_status check(cudaError_t result, const char *what)
{
    if (result == cudaSuccess) {
        return PLAIT_OK;
    }
    return plait_fail(PLAIT_ERR_CUDA, "%s: %s", what, cudaGetErrorString(result));
}

#define CUDA(function, ...) check(function(__VA_ARGS__), #function)

static plait_status make_shared(size_t bytes, shared_buffer *buffer)
{
    void *own = NULL;
    PLAIT_TRY(CUDA(cudaMalloc, &own, bytes));
    PLAIT_TRY(CUDA(cudaMemset, own, 0, bytes));
    PLAIT_TRY(CUDA(cudaStreamSynchronize, NULL));
    cudaIpcMemHandle_t handle;
    cudaIpcMemHandle_t handles[BENCH_DIRECT_MOST_RANKS];
    PLAIT_TRY(CUDA(cudaIpcGetMemHandle, &handle, own));
    PLAIT_TRY(bench_plait.gather(&handle, handles, sizeof handle));
    for (int rank = 0; rank < next.ranks; rank++) {
        void *address = own;
        if (rank != next.rank) {
            PLAIT_TRY(CUDA(cudaIpcOpenMemHandle, &address, handles[rank],
                           cudaIpcMemLazyEnablePeerAccess));
        }
        buffer->at[rank] = address;
    }
    buffer->bytes = bytes;
    return PLAIT_OK;
}

static plait_status open_job(int device, uint64_t timeout_ns, bench_identity *identity)
{
    /* Ranks reach this point seconds apart while CUDA starts, whatever deadline the calls have. */
    (void)timeout_ns;
    PLAIT_TRY(bench_plait.open(PLAIT_DEVICE_NONE, 0, identity));
    next.rank = identity->rank;
    next.ranks = identity->ranks;
    if (device == PLAIT_DEVICE_NONE || (next.ranks != 2 && next.ranks != 4 && next.ranks != 8)) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "this needs --memory cuda, and 2, 4 or 8 ranks");
    }
    snprintf(identity->version, sizeof identity->version, "a bare kernel");
    PLAIT_TRY(make_shared(BENCH_DIRECT_FLAG_BYTES, &flags));
    for (int rank = 0; rank < next.ranks; rank++) {
        next.flags[rank] = (unsigned *)flags.at[rank];
    }
    return PLAIT_OK;
}

static plait_status alloc(bench_buffers kind, size_t bytes, void **buffer)
{
    (void)kind;
    shared_buffer *unused = &buffers[buffers[0].bytes == 0 ? 0 : 1];
    PLAIT_TRY(make_shared(bytes, unused));
    *buffer = unused->at[next.rank];
    return PLAIT_OK;
}

/* Null for memory that is not from alloc(). */
static shared_buffer *buffer_around(const void *address)
{
    for (size_t i = 0; i < PLAIT_COUNT_OF(buffers); i++) {
        if ((uintptr_t)address - (uintptr_t)buffers[i].at[next.rank] < buffers[i].bytes) {
            return &buffers[i];
        }
    }
    return NULL;
}

static plait_status release(void *address)
{
    shared_buffer *buffer = buffer_around(address);
    for (int rank = 0; rank < next.ranks; rank++) {
        if (rank != next.rank) {
            PLAIT_TRY(CUDA(cudaIpcCloseMemHandle, buffer->at[rank]));
        }
    }
    /* The owner may free it only once all have closed it. */
    char closed[BENCH_DIRECT_MOST_RANKS];
    PLAIT_TRY(bench_plait.gather("", closed, 1));
    buffer->bytes = 0;
    return CUDA(cudaFree, address);
}

static bool is_served(const bench_call *call)
{
    size_t bytes = call->shape->count * sizeof(float);
    return call->shape->collective == BENCH_ALLREDUCE && call->type == PLAIT_FLOAT32 &&
           call->op == PLAIT_SUM && bytes % (sizeof(float4) * (size_t)next.ranks) == 0;
}

static plait_status make_call(const bench_call *call)
{
    const shared_buffer *input = buffer_around(call->send);
    const shared_buffer *output = buffer_around(call->recv);
    if (input == NULL || output == NULL || !is_served(call)) {
        return plait_fail(PLAIT_ERR_UNSUPPORTED,
                          "this only sums float32, with -R 1 and in multiples of 16 bytes a rank");
    }
    ptrdiff_t input_offset = (const char *)call->send - input->at[next.rank];
    ptrdiff_t output_offset = (char *)call->recv - output->at[next.rank];
    for (int rank = 0; rank < next.ranks; rank++) {
        next.inputs[rank] = (const float4 *)(input->at[rank] + input_offset);
        next.outputs[rank] = (float4 *)(output->at[rank] + output_offset);
    }
    next.packs_each = call->shape->count * sizeof(float) / sizeof(float4) / (size_t)next.ranks;
    PLAIT_TRY(CUDA(bench_direct_launch, &next, call->stream));
    next.barriers_before += 2;
    return PLAIT_OK;
}

int main(int argc, char **argv)
{
    static bench_library direct;
    direct = bench_plait;
    direct.open = open_job;
    direct.alloc = alloc;
    direct.release = release;
    direct.call = make_call;
    return bench_main("bench-direct", &direct, argc, argv);
}
