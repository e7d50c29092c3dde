/* Loads and stores at any alignment. None touches a byte outside its range, not even under a mask:
 * the next cache line may be unmapped, or hold a flag that another core is writing. */
#ifndef PLAIT_REDUCE_VECTOR_MEMORY_H
#define PLAIT_REDUCE_VECTOR_MEMORY_H

#include "base/sync.h"
#include "reduce/reduce.h"
#include "reduce/vector/vocabulary.h"

#include <string.h>

/* The main loops move this much a turn. It is a whole number of cache lines. */
#define BLOCK_VECTORS 4
#define BLOCK_BYTES ((size_t)BLOCK_VECTORS * VECTOR_BYTES)

typedef vector unaligned_vector __attribute__((aligned(1), may_alias));

VECTOR_INLINE vector load(const char *source)
{
    return *(const unaligned_vector *)source;
}

VECTOR_INLINE void store(char *target, vector value)
{
    *(unaligned_vector *)target = value;
}

VECTOR_INLINE void store_vectors(plait_target target, size_t offset, const vector *values,
                                 int count)
{
    char *start = (char *)target.start + offset;
    if (target.streaming) {
#pragma GCC unroll 4
        for (int i = 0; i < count; i++) {
            store_streaming(start + (size_t)i * VECTOR_BYTES, values[i]);
        }
    } else {
#pragma GCC unroll 4
        for (int i = 0; i < count; i++) {
            store(start + (size_t)i * VECTOR_BYTES, values[i]);
        }
    }
}

/* A plain store waits for its line to come from whoever read it last, and stores leave a core in
 * order. So the loops ask for their targets' lines this far ahead, and many travel at once. */
#define CLAIM_AHEAD_BYTES PLAIT_KIB

/* Up to where the lines of a target of `bytes` are to be claimed. */
VECTOR_INLINE size_t claim_limit(plait_target target, size_t bytes)
{
    return claims_lines() && target.start && !target.streaming ? bytes : 0;
}

/* Asks for `bytes` from `offset` on, unless they lie past the limit. */
VECTOR_INLINE void claim(plait_target target, size_t offset, size_t bytes, size_t limit)
{
    if (offset + bytes > limit) {
        return;
    }
#pragma GCC unroll 4
    for (size_t at = 0; at < bytes; at += PLAIT_LINE_BYTES) {
        plait_prefetch_for_write((char *)target.start + offset + at);
    }
}

VECTOR_INLINE vector load_words(const char *source, size_t bytes, size_t word_bytes)
{
    uint64_t front = 0;
    uint64_t back = 0;
    memcpy(&front, source, word_bytes);
    memcpy(&back, source + bytes - word_bytes, word_bytes);
    return (vector)(u64_lanes){front, back};
}

VECTOR_INLINE void store_words(char *target, size_t bytes, size_t word_bytes, vector value)
{
    uint64_t front = ((u64_lanes)value)[0];
    uint64_t back = ((u64_lanes)value)[1];
    memcpy(target, &front, word_bytes);
    memcpy(target + bytes - word_bytes, &back, word_bytes);
}

/* Loads from 1 byte to a whole vector, as two pieces of one size, a power of two, from the front
 * and from the back. They may overlap. Each element lands whole in a lane, or in two lanes, which
 * then get the same result. */
VECTOR_INLINE vector load_part(const char *source, size_t bytes)
{
#if VECTOR_BYTES > 16
    if (bytes > 16) {
        return load_ends(source, bytes);
    }
#endif
    if (bytes >= 8) {
        return load_words(source, bytes, 8);
    }
    if (bytes >= 4) {
        return load_words(source, bytes, 4);
    }
    return bytes >= 2 ? load_words(source, bytes, 2) : load_words(source, 1, 1);
}

/* The inverse of load_part(). */
VECTOR_INLINE void store_part(char *target, size_t bytes, vector value)
{
#if VECTOR_BYTES > 16
    if (bytes > 16) {
        store_ends(target, bytes, value);
        return;
    }
#endif
    if (bytes >= 8) {
        store_words(target, bytes, 8, value);
    } else if (bytes >= 4) {
        store_words(target, bytes, 4, value);
    } else if (bytes >= 2) {
        store_words(target, bytes, 2, value);
    } else {
        store_words(target, 1, 1, value);
    }
}

VECTOR_INLINE size_t bytes_to_next_line(const void *address)
{
    return -(uintptr_t)address % PLAIT_LINE_BYTES;
}

/* The same target, `offset` bytes on. */
VECTOR_INLINE plait_target target_at(plait_target target, size_t offset)
{
    target.start = target.start ? (char *)target.start + offset : NULL;
    return target;
}

#endif
