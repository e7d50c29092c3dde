/* The vocabulary of algorithms. The host engine, the GPU kernels and the symbolic checker all walk
 * the same steps, so this is written in the subset that C11 and CUDA C++ share.
 *
 * A rank's input and output each consist of blocks: one, or one for each rank. A *move* takes its
 * sources, reduces them in rank order or copies the only one, and delivers the result. The messages
 * from one rank to another arrive in the order sent. */
#ifndef PLAIT_ALGO_STEP_H
#define PLAIT_ALGO_STEP_H

#include "base/portable.h"

typedef struct plait_shape {
    int rank;
    int size;
    int root;
} plait_shape;

typedef struct plait_ranks {
    int first;
    int count;
} plait_ranks;

/* A move is as long as its input block if it reads one, else as long as its output block. */
typedef struct plait_move {
    plait_ranks from; /* This rank stands for its input block, any other for a message. */
    plait_ranks to;   /* Each of these but this rank is sent the result. */
    int input_block;
    int output_block;
    bool keeps; /* The result is written to the output block. */
    bool reduces;
} plait_move;

typedef enum plait_step_kind {
    PLAIT_STEP_NOTHING,
    PLAIT_STEP_MOVE,   /* One move. */
    PLAIT_STEP_DEAL,   /* For each other rank p, a move from input block p to p. */
    PLAIT_STEP_COLLECT /* For each other rank p, a move from p to output block p. */
} plait_step_kind;

typedef struct plait_step {
    plait_step_kind kind;
    /* How many hops the data has made before this step. A message sent in one stage is received in
     * the next, and stages never decrease from step to step. */
    int stage;
    plait_move move; /* Of PLAIT_STEP_MOVE. */
} plait_step;

PLAIT_PURE plait_ranks plait_nobody(void)
{
    plait_ranks ranks = {0, 0};
    return ranks;
}

PLAIT_PURE plait_ranks plait_only(int rank)
{
    plait_ranks ranks = {rank, 1};
    return ranks;
}

PLAIT_PURE plait_ranks plait_everyone(plait_shape shape)
{
    plait_ranks ranks = {0, shape.size};
    return ranks;
}

PLAIT_PURE bool plait_ranks_hold(plait_ranks ranks, int rank)
{
    return (unsigned)(rank - ranks.first) < (unsigned)ranks.count;
}

/* How many moves a step consists of. */
PLAIT_PURE int plait_step_move_count(plait_shape shape, plait_step step)
{
    if (step.kind == PLAIT_STEP_NOTHING) {
        return 0;
    }
    return step.kind == PLAIT_STEP_MOVE ? 1 : shape.size - 1;
}

/* The moves of a step do not depend on each other. Dealing starts with the next rank and collecting
 * with the previous one, so that each rank first collects what was dealt first. */
PLAIT_PURE plait_move plait_step_move(plait_shape shape, plait_step step, int index)
{
    if (step.kind == PLAIT_STEP_DEAL) {
        int peer = shape.rank + 1 + index;
        peer -= peer >= shape.size ? shape.size : 0;
        plait_move deal = {plait_only(shape.rank), plait_only(peer), peer, 0, false, false};
        return deal;
    }
    if (step.kind == PLAIT_STEP_COLLECT) {
        int peer = shape.rank - 1 - index;
        peer += peer < 0 ? shape.size : 0;
        plait_move collect = {plait_only(peer), plait_nobody(), 0, peer, true, false};
        return collect;
    }
    return step.move;
}

#endif
