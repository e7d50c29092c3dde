/* Cuts a reduction into a head, aligned blocks and a tail, and defines the table VECTOR_LOOPS. */
#ifndef PLAIT_REDUCE_VECTOR_LOOPS_H
#define PLAIT_REDUCE_VECTOR_LOOPS_H

#include "reduce/float_mode.h"
#include "reduce/sets.h"
#include "reduce/vector/copy.h"
#include "reduce/vector/kernels.h"

/* Below this, plain stores that straddle lines cost less than a head and a tail do. */
#define ALIGN_FROM_BYTES (4 * PLAIT_KIB)

#define TILE_BYTES PLAIT_KIB

/* Both targets stream, but only the second starts on a line. The first is reduced into a tile and
 * streamed from there, `lag` bytes behind, in its own whole lines. */
VECTOR_SHARED void reduce_through_tile(const plait_reduction *reduction, blocks_fn *reduce,
                                       const span *blocks)
{
    _Alignas(PLAIT_LINE_BYTES) char carry_and_tile[PLAIT_LINE_BYTES + TILE_BYTES];
    char *tile = carry_and_tile + PLAIT_LINE_BYTES;
    size_t lag = (uintptr_t)blocks->first.start % PLAIT_LINE_BYTES;
    size_t written = 0;
    for (size_t done = 0; done < blocks->bytes; done += TILE_BYTES) {
        span piece = {
            .first = {tile, false},
            .second = target_at(blocks->second, done),
            .offset = blocks->offset + done,
            .bytes = plait_min(blocks->bytes - done, TILE_BYTES),
        };
        reduce(reduction, &piece);

        size_t reduced = done + piece.bytes;
        size_t end = reduced == blocks->bytes ? reduced : reduced - lag;
        copy_to_one(target_at(blocks->first, written), tile - (done - written), end - written);
        memcpy(carry_and_tile, carry_and_tile + piece.bytes, PLAIT_LINE_BYTES);
        written = end;
    }
}

/* The bytes to reduce first so that the target that matters most reaches a line. No number of
 * elements gets it there if it is not aligned to one. */
static size_t head_bytes(const plait_reduction *reduction, size_t bytes, size_t element_bytes)
{
    plait_target first = reduction->first;
    plait_target second = reduction->second;
    plait_target lead = second.start && (second.streaming || !first.streaming) ? second : first;
    size_t head = bytes_to_next_line(lead.start);
    bool pays = lead.streaming || bytes >= ALIGN_FROM_BYTES;
    return pays && (head & (element_bytes - 1)) == 0 ? head : 0;
}

static bool can_stream(plait_target target)
{
    return target.start && target.streaming && bytes_to_next_line(target.start) == 0;
}

static void reduce_body(const plait_reduction *reduction, blocks_fn *reduce, span *blocks)
{
    blocks->second.streaming = can_stream(blocks->second);
    if (blocks->second.streaming && blocks->first.streaming && !can_stream(blocks->first)) {
        reduce_through_tile(reduction, reduce, blocks);
    } else {
        blocks->first.streaming = can_stream(blocks->first);
        reduce(reduction, blocks);
    }
}

VECTOR_SHARED void reduce_long(const plait_reduction *reduction, size_t element_bytes,
                               parts_fn *parts, blocks_fn *blocks)
{
    size_t bytes = reduction->count * element_bytes;
    size_t head = head_bytes(reduction, bytes, element_bytes);
    span body = {
        .first = target_at(reduction->first, head),
        .second = target_at(reduction->second, head),
        .offset = head,
        .bytes = (bytes - head) / BLOCK_BYTES * BLOCK_BYTES,
    };
    if (head > 0) {
        parts(reduction, 0, head);
    }
    reduce_body(reduction, blocks, &body);
    if (head + body.bytes < bytes) {
        parts(reduction, head + body.bytes, bytes);
    }
    if (body.first.streaming || body.second.streaming) {
        fence_streaming();
    }
}

VECTOR_INLINE void reduce_any(const plait_reduction *reduction, plait_type type, plait_op op,
                              parts_fn *parts, blocks_fn *blocks)
{
    /* The average of integers divides in floats. */
    bool uses_floats = plait_type_is_float(type) || op == PLAIT_AVG;
    plait_float_mode mode = uses_floats ? plait_float_mode_enter() : PLAIT_FLOAT_MODE_DEFAULT;
    size_t element_bytes = (size_t)1 << plait_type_shift(type);
    size_t bytes = reduction->count * element_bytes;
    if (is_favoured(op) && bytes >= 8 && bytes <= 16) {
        /* Within these bounds the loads and stores have no branches. */
        reduce_part(reduction, type, op, 0, bytes);
    } else if (bytes < BLOCK_BYTES) {
        parts(reduction, 0, bytes);
    } else {
        reduce_long(reduction, element_bytes, parts, blocks);
    }
    plait_float_mode_leave(mode);
}

#define DEFINE_KERNELS(type, op)                                                                  \
    VECTOR_SHARED void parts_##type##_##op(const plait_reduction *reduction, size_t offset,       \
                                           size_t end)                                            \
    {                                                                                             \
        reduce_parts(reduction, PLAIT_##type, PLAIT_##op, offset, end);                           \
    }                                                                                             \
    VECTOR_SHARED void blocks_##type##_##op(const plait_reduction *reduction, const span *blocks) \
    {                                                                                             \
        reduce_blocks(reduction, PLAIT_##type, PLAIT_##op, blocks);                               \
    }
PLAIT_DISTINCT_PAIRS(DEFINE_KERNELS)

#define DEFINE_LOOP(type, op, like)                                          \
    static void reduce_##type##_##op(const plait_reduction *reduction)       \
    {                                                                        \
        reduce_any(reduction, PLAIT_##type, PLAIT_##op, parts_##like##_##op, \
                   blocks_##like##_##op);                                    \
    }
#define DEFINE_DISTINCT_LOOP(type, op) DEFINE_LOOP(type, op, type)
PLAIT_DISTINCT_PAIRS(DEFINE_DISTINCT_LOOP)
PLAIT_LIKE_PAIRS(DEFINE_LOOP)

const plait_loops VECTOR_LOOPS = {
    .name = VECTOR_LOOPS_NAME,
    .copy = copy,
    .reduce = PLAIT_REDUCE_TABLE,
};

#endif
