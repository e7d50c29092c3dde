/* The kernel of direct_peer.c. */
#ifndef PLAIT_BENCH_DIRECT_KERNEL_H
#define PLAIT_BENCH_DIRECT_KERNEL_H

#include <cuda_runtime_api.h>

#define BENCH_DIRECT_MOST_RANKS 8

/* The blocks of all ranks must fit on the GPU together. */
#define BENCH_DIRECT_ALL_BLOCKS 256

/* A rank's flags have a word for each block of each rank, and start as zeros. */
#define BENCH_DIRECT_FLAG_BYTES (BENCH_DIRECT_ALL_BLOCKS * sizeof(unsigned))

/* Every rank's memory, at the addresses that it has in this process. */
typedef struct bench_direct_call {
    const float4 *inputs[BENCH_DIRECT_MOST_RANKS];
    float4 *outputs[BENCH_DIRECT_MOST_RANKS];
    unsigned *flags[BENCH_DIRECT_MOST_RANKS];
    size_t packs_each;
    unsigned barriers_before;
    int rank;
    int ranks; /* 2, 4 or 8. */
} bench_direct_call;

#ifdef __cplusplus
extern "C" {
#endif

/* A call passes two barriers. */
cudaError_t bench_direct_launch(const bench_direct_call *call, cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif
