/* The collectives that can be timed: how large their buffers are, and where each part of a result
 * comes from. Counts and positions are in elements. */
#ifndef PLAIT_BENCH_SHAPE_H
#define PLAIT_BENCH_SHAPE_H

#include "base/portable.h"

#define BENCH_MOST_RANKS 4096

typedef enum bench_collective {
    BENCH_ALLREDUCE,
    BENCH_REDUCE,
    BENCH_BROADCAST,
    BENCH_ALLGATHER,
    BENCH_ALLGATHERV,
    BENCH_REDUCE_SCATTER,
    BENCH_REDUCE_SCATTERV,
    BENCH_ALLTOALL,
    BENCH_ALLTOALLV,
    BENCH_GATHER,
    BENCH_SCATTER,
    BENCH_SENDRECV, /* Each rank sends to the next, and receives from the one before. */
    BENCH_BARRIER,
    BENCH_COLLECTIVE_COUNT
} bench_collective;

/* How much of a buffer a rank uses. */
typedef enum bench_extent {
    BENCH_NOTHING,
    BENCH_WHOLE,
    BENCH_WHOLE_ON_ROOT,
    BENCH_OWN_BLOCK
} bench_extent;

typedef struct bench_traits {
    const char *name;
    bench_extent send;
    bench_extent recv;
    bool reduces;
    bool has_blocks; /* The whole is one block for each rank. */
    bool uneven;     /* Blocks alternate between one and a half and half the mean. */
    bool has_in_place;
} bench_traits;

extern const bench_traits bench_traits_of[BENCH_COLLECTIVE_COUNT];

bool bench_has_root(bench_collective collective);

/* Bus bandwidth over algorithm bandwidth: the share of the whole that the busiest link carries. */
double bench_bus_factor(bench_collective collective, int ranks);

/* One rank's part in one call. */
typedef struct bench_shape {
    bench_collective collective;
    int rank;
    int ranks;
    int root;
    bool in_place;
    size_t count; /* What the call is given: the mean block if it has blocks, else the whole. */
    size_t whole;
    size_t send_start; /* Both are 0 unless in place, where they lie in one buffer. */
    size_t recv_start;
    size_t send_count;
    size_t recv_count;
    size_t counts[BENCH_MOST_RANKS];
    size_t offsets[BENCH_MOST_RANKS];
} bench_shape;

/* Fills in the fields from `count` on, for a whole of at most `elements`. */
void bench_shape_resize(bench_shape *shape, size_t elements);

#define BENCH_FROM_ALL (-1)

/* A run of the result that is a copy of one rank's input, or the reduction of all. */
typedef struct bench_piece {
    size_t position; /* In the buffer that receives. */
    size_t count;
    int source;
    size_t source_position; /* In the buffer that the source sends from. */
} bench_piece;

int bench_shape_piece_count(const bench_shape *shape);
bench_piece bench_shape_piece(const bench_shape *shape, int index);

#endif
