/* The two inner loops of a reduction, compiled once for each type and operator. Both read a piece
 * of every source before they write it, so a target may be a source. */
#ifndef PLAIT_REDUCE_VECTOR_KERNELS_H
#define PLAIT_REDUCE_VECTOR_KERNELS_H

#include "reduce/vector/arithmetic.h"
#include "reduce/vector/memory.h"

/* The running totals of one vector of elements. */
typedef struct totals {
    vector wide[4];
} totals;

/* Takes in one source's elements. `starts` is a constant: true for the first source. */
VECTOR_INLINE void totals_add(totals *running, plait_type type, plait_op op, vector elements,
                              vector factor, bool starts)
{
    vector wide[4];
    widen(type, elements, wide);
#pragma GCC unroll 4
    for (int i = 0; i < wide_count(type); i++) {
        vector next = op == PLAIT_PREMUL_SUM ? multiply(type, wide[i], factor) : wide[i];
        running->wide[i] = starts ? next : combine(type, op, running->wide[i], next);
    }
}

VECTOR_INLINE vector totals_finish(totals *running, plait_type type, plait_op op, int divisor)
{
    if (op == PLAIT_AVG) {
#pragma GCC unroll 4
        for (int i = 0; i < wide_count(type); i++) {
            running->wide[i] = divide(type, running->wide[i], divisor);
        }
    }
    return narrow(type, running->wide);
}

VECTOR_INLINE vector factor_of(const plait_reduction *reduction, plait_type type, plait_op op,
                               int source)
{
    return op == PLAIT_PREMUL_SUM ? spread(type, reduction->scalars[source]) : (vector){0};
}

VECTOR_INLINE const char *source_at(const plait_reduction *reduction, int source, size_t offset)
{
    return (const char *)reduction->sources[source] + offset;
}

VECTOR_SHARED vector load_part_shared(const char *source, size_t bytes)
{
    return load_part(source, bytes);
}

VECTOR_SHARED void store_part_shared(char *target, size_t bytes, vector value)
{
    store_part(target, bytes, value);
}

/* Sums are most of what is reduced, so they alone get code that trades size for the last few
 * nanoseconds. */
VECTOR_INLINE bool is_favoured(plait_op op)
{
    return op == PLAIT_SUM;
}

VECTOR_INLINE void add_part(totals *running, const plait_reduction *reduction, plait_type type,
                            plait_op op, int source, size_t offset, size_t bytes, bool starts)
{
    const char *start = source_at(reduction, source, offset);
    vector elements = is_favoured(op) ? load_part(start, bytes) : load_part_shared(start, bytes);
    totals_add(running, type, op, elements, factor_of(reduction, type, op, source), starts);
}

VECTOR_INLINE void put_part(plait_target target, plait_op op, size_t offset, size_t bytes,
                            vector result)
{
    if (is_favoured(op)) {
        store_part((char *)target.start + offset, bytes, result);
    } else {
        store_part_shared((char *)target.start + offset, bytes, result);
    }
}

/* From 1 byte to a whole vector, with plain stores. */
VECTOR_INLINE void reduce_part(const plait_reduction *reduction, plait_type type, plait_op op,
                               size_t offset, size_t bytes)
{
    totals running;
    add_part(&running, reduction, type, op, 0, offset, bytes, true);
    for (int source = 1; source < reduction->source_count; source++) {
        add_part(&running, reduction, type, op, source, offset, bytes, false);
    }
    vector result = totals_finish(&running, type, op, plait_reduction_divisor(reduction));
    put_part(reduction->first, op, offset, bytes, result);
    if (reduction->second.start) {
        put_part(reduction->second, op, offset, bytes, result);
    }
}

/* Reduces the bytes from `offset` to `end`, a vector or less at a time, with plain stores. */
typedef void parts_fn(const plait_reduction *reduction, size_t offset, size_t end);

VECTOR_INLINE void reduce_parts(const plait_reduction *reduction, plait_type type, plait_op op,
                                size_t offset, size_t end)
{
    for (; is_favoured(op) && end - offset >= VECTOR_BYTES; offset += VECTOR_BYTES) {
        reduce_part(reduction, type, op, offset, VECTOR_BYTES);
    }
    for (; offset < end; offset += VECTOR_BYTES) {
        reduce_part(reduction, type, op, offset, plait_min(end - offset, VECTOR_BYTES));
    }
}

/* A whole number of blocks. The targets start at the span, on a line if they are streaming. */
typedef struct span {
    plait_target first;
    plait_target second;
    size_t offset; /* In the sources. */
    size_t bytes;
} span;

typedef void blocks_fn(const plait_reduction *reduction, const span *blocks);

/* Every type keeps the same number of registers in flight. */
VECTOR_INLINE int vectors_in_flight(plait_type type)
{
    return BLOCK_VECTORS / wide_count(type);
}

VECTOR_INLINE void add_source(totals *running, const plait_reduction *reduction, plait_type type,
                              plait_op op, int source, size_t offset, bool starts)
{
    const char *start = source_at(reduction, source, offset);
    vector factor = factor_of(reduction, type, op, source);
#pragma GCC unroll 4
    for (int i = 0; i < vectors_in_flight(type); i++) {
        totals_add(&running[i], type, op, load(start + (size_t)i * VECTOR_BYTES), factor, starts);
    }
}

/* The arguments are copies, which the stores cannot change, so they stay in registers. */
VECTOR_INLINE void reduce_span(plait_reduction reduction, plait_type type, plait_op op, span blocks)
{
    int in_flight = vectors_in_flight(type);
    size_t turn_bytes = (size_t)in_flight * VECTOR_BYTES;
    size_t first_limit = claim_limit(blocks.first, blocks.bytes);
    size_t second_limit = claim_limit(blocks.second, blocks.bytes);
    for (size_t done = 0; done < blocks.bytes; done += turn_bytes) {
        totals running[BLOCK_VECTORS];
        add_source(running, &reduction, type, op, 0, blocks.offset + done, true);
        for (int source = 1; source < reduction.source_count; source++) {
            add_source(running, &reduction, type, op, source, blocks.offset + done, false);
        }
        vector results[BLOCK_VECTORS];
#pragma GCC unroll 4
        for (int i = 0; i < in_flight; i++) {
            results[i] = totals_finish(&running[i], type, op, plait_reduction_divisor(&reduction));
        }
        claim(blocks.first, done + CLAIM_AHEAD_BYTES, turn_bytes, first_limit);
        store_vectors(blocks.first, done, results, in_flight);
        if (blocks.second.start) {
            claim(blocks.second, done + CLAIM_AHEAD_BYTES, turn_bytes, second_limit);
            store_vectors(blocks.second, done, results, in_flight);
        }
    }
}

VECTOR_INLINE void reduce_blocks(const plait_reduction *reduction, plait_type type, plait_op op,
                                 const span *blocks)
{
    /* The commonest case gets a loop of its own, with no inner loop over the sources. */
    if (is_favoured(op) && reduction->source_count == 2) {
        const void *pair[2] = {reduction->sources[0], reduction->sources[1]};
        reduce_span((plait_reduction){.sources = pair, .source_count = 2}, type, op, *blocks);
        return;
    }
    reduce_span(*reduction, type, op, *blocks);
}

#endif
