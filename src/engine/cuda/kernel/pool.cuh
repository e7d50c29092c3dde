/* Claims scratch for a strand. A claim never waits: waiting for a call of another communicator,
 * which its peers may have ordered later, could last for ever. Only the leader calls these. */
#pragma once

#include "engine/cuda/kernel/block.cuh"

DEVICE uint32_t *bitmap_word(const plait_cuda_lane_orders &lane, uint32_t unit)
{
    return reinterpret_cast<uint32_t *>(lane.own.pool) + unit / PLAIT_CUDA_UNITS_PER_WORD;
}

DEVICE uint32_t unit_bits(uint32_t first_unit, uint32_t units)
{
    uint32_t run = units == PLAIT_CUDA_UNITS_PER_WORD ? ~0U : (1U << units) - 1;
    return run << (first_unit % PLAIT_CUDA_UNITS_PER_WORD);
}

/* `taken` is what the word is thought to hold, and is brought up to date. */
DEVICE bool try_units(uint32_t first_unit, uint32_t units, uint32_t &taken)
{
    uint32_t bits = unit_bits(first_unit, units);
    if ((taken & bits) != 0) {
        return false;
    }
    uint32_t *word = bitmap_word(block.lane, first_unit);
    taken = atomic_or(word, bits);
    if ((taken & bits) != 0) {
        atomic_and(word, ~(bits & ~taken));
    }
    return (taken & bits) == 0;
}

/* Each strand starts at a place of its own, so that the first try nearly always succeeds, and the
 * same memory, warm in the cache, serves call after call. */
DEVICE uint32_t usual_first_unit(const plait_cuda_lane_orders &lane, unsigned strand,
                                 uint32_t units)
{
    return (lane.pool_hint * PLAIT_CUDA_UNITS_PER_WORD + strand * units) % PLAIT_CUDA_COMMON_UNITS;
}

/* Returns 0 if there is no room. */
DEVICE uint32_t claim_units(uint32_t units)
{
    uint32_t start = usual_first_unit(block.lane, block.strand, units);
    uint32_t limit = units == 1 ? PLAIT_CUDA_POOL_UNITS : PLAIT_CUDA_COMMON_UNITS;
    uint32_t taken = 0;
    NOT_UNROLLED
    for (uint32_t step = 0; step < limit; step += units) {
        uint32_t first_unit = (start + step) % limit;
        if (first_unit % PLAIT_CUDA_UNITS_PER_WORD == 0) {
            taken = 0;
        }
        if (try_units(first_unit, units, taken)) {
            return first_unit;
        }
    }
    return 0;
}

DEVICE plait_cuda_scratch spare_scratch(const plait_cuda_lane_orders &lane, unsigned strand)
{
    bool transfers = lane.index != PLAIT_CUDA_COLLECTIVE_LANE;
    uint32_t before = plait_cuda_spare_before(strand, transfers, lane.narrow_bytes);
    uint32_t half_bytes = plait_cuda_spare_half(strand, transfers, lane.narrow_bytes);
    return plait_cuda_scratch{lane.spare_at + before, half_bytes, 0, 0};
}

DEVICE plait_cuda_scratch pooled_scratch(const plait_cuda_lane_orders &lane, uint32_t first_unit,
                                         uint32_t units)
{
    return {first_unit * lane.unit_bytes, units * lane.unit_bytes / 2, first_unit, units};
}

/* What the task asks for if it is free, else less, else the strand's spare scratch. */
DEVICE plait_cuda_scratch claim_scratch()
{
    NOT_UNROLLED
    for (uint32_t units = block.task.units; units > 0; units /= 2) {
        uint32_t first_unit = claim_units(units);
        if (first_unit != 0) {
            return pooled_scratch(block.lane, first_unit, units);
        }
    }
    return spare_scratch(block.lane, block.strand);
}

/* The peers are known to have finished reading, or to have been told not to trust what they read.
 * The next owner writes only after its own atomic has returned. */
DEVICE void release_scratch(const plait_cuda_lane_orders &lane, const plait_cuda_scratch &scratch)
{
    if (scratch.units != 0) {
        atomic_and(bitmap_word(lane, scratch.first_unit),
                   ~unit_bits(scratch.first_unit, scratch.units));
    }
}
