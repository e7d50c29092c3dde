/* The kernels that run beside NCCL's. Neither waits for a peer. */
#pragma once

#include "engine/cuda/kernel/machine.cuh"
#include "engine/cuda/nccl_orders.h"
#include "reduce/element.h"

/* A graph repeats the values that it writes, so it takes a kernel to count. */
KERNEL(1, 1) void plait_note_event(KERNEL_ARGUMENT plait_nvidia_event_order order)
{
    wait_for_previous_kernel();
    let_next_kernel_start();
    uint64_t step = (uint64_t)order.collectives << 32 | 1;
    uint64_t counts = atomic_add(order.counts, step) + step;
    uint64_t event = plait_low_bits(counts, PLAIT_NVIDIA_NUMBER_BITS);
    event = event << PLAIT_NVIDIA_REACHED_BITS |
            plait_low_bits(counts >> 32, PLAIT_NVIDIA_REACHED_BITS);
    store_relaxed(&order.events[counts % PLAIT_NVIDIA_EVENTS],
                  event << PLAIT_NVIDIA_TAG_BITS | order.tag);
}

/* Buffers have any alignment, so all access is by bytes. */
DEVICE uint32_t load_narrow(const unsigned char *from, unsigned bytes)
{
    return bytes == 1 ? from[0] : from[0] | (uint32_t)from[1] << 8;
}

KERNEL(PLAIT_NVIDIA_FOLD_THREADS, 1) void plait_fold(KERNEL_ARGUMENT plait_nvidia_fold_order order)
{
    plait_type type = order.is_signed ? PLAIT_INT16 : PLAIT_UINT16;
    unsigned width = order.op >= PLAIT_AND ? 1 : 2;
    uint32_t factor = order.factor_on_gpu ? load_narrow(order.factor_on_gpu, 2) : order.factor;
    uint64_t first = (uint64_t)block_index() * thread_count() + thread_index();
    uint64_t stride = (uint64_t)PLAIT_NVIDIA_FOLD_BLOCKS * thread_count() * width;
    for (uint64_t at = first * width; at < order.bytes; at += stride) {
        uint32_t result = factor * load_narrow(order.sources + at, width);
        for (int source = 1; source < order.source_count; source++) {
            uint32_t next = factor * load_narrow(order.sources + source * order.bytes + at, width);
            result = (uint32_t)plait_integer_combine(type, (plait_op)order.op, result, next);
        }
        if (order.op == PLAIT_AVG) {
            result = (uint32_t)((int32_t)plait_integer_wrap(type, result) / order.source_count);
        }
        for (unsigned byte = 0; byte < width; byte++) {
            order.output[at + byte] = (unsigned char)(result >> 8 * byte);
        }
    }
}
