/* The memory that a process keeps for its communicators on a device: one pool in each medium, and
 * slabs that are cut into pages or into boards. Peers map each region once, however many
 * communicators use it. None is ever given back.
 *
 * Each function that takes a device needs it to have been entered, and its kernels loaded. */
#ifndef PLAIT_ENGINE_CUDA_STOCK_H
#define PLAIT_ENGINE_CUDA_STOCK_H

#include "engine/cuda/region.h"

static inline uint32_t plait_cuda_unit_bytes(plait_cuda_medium medium)
{
    return (medium == PLAIT_CUDA_ON_GPU ? 64 : 16) * PLAIT_KIB;
}

plait_status plait_cuda_stock_pool(const plait_cuda_device *device, plait_cuda_medium medium,
                                   plait_cuda_region **pool);

/* A part of a slab. */
typedef struct plait_cuda_plot {
    plait_cuda_region *region; /* Null for none. */
    size_t offset;
} plait_cuda_plot;

/* Gives `bytes` of zeros. Slabs are cut into equal plots, so ask for few different sizes. */
plait_status plait_cuda_stock_take(const plait_cuda_device *device, plait_cuda_medium medium,
                                   size_t bytes, plait_cuda_plot *plot);

/* Nobody will touch the plot again. */
void plait_cuda_stock_return(plait_cuda_plot *plot);

/* Writes to a region in either medium, and waits until kernels would see it. */
plait_status plait_cuda_stock_write(const plait_cuda_region *region, size_t offset,
                                    const void *from, size_t bytes);

#endif
