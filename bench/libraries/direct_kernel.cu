#include "libraries/direct_kernel.h"

#include <algorithm>
#include <cuda/atomic>

constexpr unsigned THREADS = 512;
constexpr int LOADS_IN_FLIGHT = 8;

using flag = cuda::atomic_ref<unsigned, cuda::thread_scope_device>;

/* A block meets only the same block of the other ranks. */
__device__ void pass_barrier(const bench_direct_call &call, unsigned number)
{
    __syncthreads();
    unsigned peer = threadIdx.x;
    unsigned row = blockIdx.x * call.ranks;
    if (peer < call.ranks && peer != call.rank) {
        flag(call.flags[peer][row + call.rank]).store(number, cuda::memory_order_release);
        while (flag(call.flags[call.rank][row + peer]).load(cuda::memory_order_acquire) < number) {
        }
    }
    __syncthreads();
}

/* Sums DEPTH packs that lie `stride` apart, loading all before it stores any. */
template <int RANKS, int DEPTH>
__device__ void sum_packs(const bench_direct_call &call, size_t first, size_t stride)
{
    float4 sums[DEPTH] = {};
    for (int step = 0; step < DEPTH; step++) {
        for (int rank = 0; rank < RANKS; rank++) {
            float4 term = __ldcg(call.inputs[rank] + first + step * stride);
            float4 &sum = sums[step];
            sum = float4{sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
        }
    }
    for (int step = 0; step < DEPTH; step++) {
        for (int rank = 0; rank < RANKS; rank++) {
            call.outputs[rank][first + step * stride] = sums[step];
        }
    }
}

template <int RANKS>
__global__ void __launch_bounds__(THREADS, 2)
    all_reduce(const __grid_constant__ bench_direct_call call)
{
    constexpr int DEPTH = LOADS_IN_FLIGHT / RANKS;
    size_t stride = gridDim.x * THREADS;
    size_t end = (call.rank + 1) * call.packs_each;
    size_t pack = call.rank * call.packs_each + blockIdx.x * THREADS + threadIdx.x;
    pass_barrier(call, call.barriers_before + 1);
    for (; pack + (DEPTH - 1) * stride < end; pack += DEPTH * stride) {
        sum_packs<RANKS, DEPTH>(call, pack, stride);
    }
    for (; pack < end; pack += stride) {
        sum_packs<RANKS, 1>(call, pack, stride);
    }
    pass_barrier(call, call.barriers_before + 2);
}

cudaError_t bench_direct_launch(const bench_direct_call *call, cudaStream_t stream)
{
    size_t wanted = (call->packs_each + THREADS - 1) / THREADS;
    unsigned blocks = std::clamp<size_t>(wanted, 1, BENCH_DIRECT_ALL_BLOCKS / call->ranks);
    auto *kernel = call->ranks == 2   ? all_reduce<2>
                   : call->ranks == 4 ? all_reduce<4>
                                      : all_reduce<8>;
    kernel<<<blocks, THREADS, 0, stream>>>(*call);
    return cudaGetLastError();
}
