/* plait_copy_fn. */
#ifndef PLAIT_REDUCE_VECTOR_COPY_H
#define PLAIT_REDUCE_VECTOR_COPY_H

#include "reduce/vector/memory.h"

#define LINE_VECTORS ((int)(PLAIT_LINE_BYTES / VECTOR_BYTES))

VECTOR_INLINE void copy_line(plait_target target, const char *source, size_t offset, size_t limit)
{
    claim(target, offset + CLAIM_AHEAD_BYTES, PLAIT_LINE_BYTES, limit);
    vector line[LINE_VECTORS];
#pragma GCC unroll 4
    for (int i = 0; i < LINE_VECTORS; i++) {
        line[i] = load(source + offset + (size_t)i * VECTOR_BYTES);
    }
    store_vectors(target, offset, line, LINE_VECTORS);
}

/* Less than a line, with plain stores. */
VECTOR_INLINE void copy_short(char *target, const char *source, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += VECTOR_BYTES) {
        size_t part = plait_min(bytes - done, VECTOR_BYTES);
        store_part(target + done, part, load_part(source + done, part));
    }
}

/* Copies what lies before the target's first whole line, and returns how much that was. */
VECTOR_INLINE size_t copy_head(plait_target target, const char *source, size_t bytes)
{
    size_t head = plait_min(bytes_to_next_line(target.start), bytes);
    claim(target, head, plait_min(bytes - head, CLAIM_AHEAD_BYTES), claim_limit(target, bytes));
    copy_short(target.start, source, head);
    return head;
}

/* Copies from `done`, where a line of the target starts, to the end. */
VECTOR_INLINE void copy_rest(plait_target target, const char *source, size_t done, size_t bytes)
{
    size_t limit = claim_limit(target, bytes);
    for (; bytes - done >= PLAIT_LINE_BYTES; done += PLAIT_LINE_BYTES) {
        copy_line(target, source, done, limit);
    }
    copy_short((char *)target.start + done, source + done, bytes - done);
}

/* Leaves the fence to the caller. */
VECTOR_SHARED void copy_to_one(plait_target target, const char *source, size_t bytes)
{
    copy_rest(target, source, copy_head(target, source, bytes), bytes);
}

/* Each target is written in its own whole lines. The two stay within a line of each other in the
 * source, so memory is read once. */
VECTOR_SHARED void copy_to_two(plait_target first, plait_target second, const char *source,
                               size_t bytes)
{
    size_t first_head = copy_head(first, source, bytes);
    size_t second_head = copy_head(second, source, bytes);
    size_t common_bytes = bytes - plait_max(first_head, second_head);
    size_t first_limit = claim_limit(first, bytes);
    size_t second_limit = claim_limit(second, bytes);
    size_t done = 0;
    for (; common_bytes - done >= PLAIT_LINE_BYTES; done += PLAIT_LINE_BYTES) {
        copy_line(first, source, first_head + done, first_limit);
        copy_line(second, source, second_head + done, second_limit);
    }
    copy_rest(first, source, first_head + done, bytes);
    copy_rest(second, source, second_head + done, bytes);
}

VECTOR_SHARED void copy_long(plait_target first, plait_target second, const char *source,
                             size_t bytes)
{
    if (first.start && second.start) {
        copy_to_two(first, second, source, bytes);
    } else if (first.start || second.start) {
        copy_to_one(first.start ? first : second, source, bytes);
    }
    if (first.streaming || second.streaming) {
        fence_streaming();
    }
}

static void copy(plait_target first, plait_target second, const void *source, size_t bytes)
{
    if (bytes >= PLAIT_LINE_BYTES) {
        copy_long(first, second, source, bytes);
        return;
    }
    if (first.start) {
        copy_short(first.start, source, bytes);
    }
    if (second.start) {
        copy_short(second.start, source, bytes);
    }
}

#endif
