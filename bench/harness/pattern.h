/* Inputs, and the results that they must give.
 *
 * Each rank's input repeats a short period of its own, so that writing and checking run at the
 * speed of memory. Element i of a buffer holds element i + phase of the period. The phase moves
 * with every iteration, so a stale result is wrong; the period is prime, so a misplaced one is too.
 * The values make a reduction exact in any order, so every library owes the same bits. */
#ifndef PLAIT_BENCH_PATTERN_H
#define PLAIT_BENCH_PATTERN_H

#include "base/types.h"

#define BENCH_PERIOD ((size_t)1021)

typedef struct bench_pattern {
    size_t element_bytes;
    /* The period twice, so that one period from any phase is contiguous. */
    unsigned char bytes[2 * BENCH_PERIOD * sizeof(uint64_t)];
} bench_pattern;

typedef struct bench_data {
    plait_type type;
    plait_op op;
    int ranks;
} bench_data;

/* The input of rank `source`, or for BENCH_FROM_ALL the reduction of all. */
void bench_pattern_make(bench_data data, int source, bench_pattern *pattern);

/* Stores one element at `scalar`: the factor of `rank` in PLAIT_PREMUL_SUM. */
void bench_pattern_scalar(bench_data data, int rank, void *scalar);

void bench_pattern_write(const bench_pattern *pattern, size_t phase, void *buffer, size_t count);

/* How many elements of `buffer` differ from the pattern. */
size_t bench_pattern_count_wrong(const bench_pattern *pattern, size_t phase, const void *buffer,
                                 size_t count);

#endif
