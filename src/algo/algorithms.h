/* The algorithms inside one host, each a pure function from (shape, index) to a step. All ranks
 * reach each other directly there, so data makes one hop or two and never goes round a ring.
 * Costs are the bytes that a rank reads from its peers, for n ranks and a message of m bytes. */
#ifndef PLAIT_ALGO_ALGORITHMS_H
#define PLAIT_ALGO_ALGORITHMS_H

#include "algo/step.h"

/* Every algorithm has this many steps, of which the last ones may be PLAIT_STEP_NOTHING. */
#define PLAIT_MAX_STEPS 3

typedef enum plait_algorithm {
    PLAIT_ALLREDUCE_ONE_SHOT,
    PLAIT_ALLREDUCE_TWO_SHOT,
    PLAIT_REDUCE_ONE_SHOT,
    PLAIT_REDUCE_TWO_SHOT,
    PLAIT_BROADCAST_DIRECT,
    PLAIT_ALLGATHER_DIRECT, /* With empty blocks, also the barrier. */
    PLAIT_REDUCE_SCATTER_DIRECT,
    PLAIT_ALLTOALL_DIRECT,
    PLAIT_GATHER_DIRECT,
    PLAIT_SCATTER_DIRECT,
    PLAIT_ALGORITHM_COUNT
} plait_algorithm;

PLAIT_PURE plait_step plait_step_of(plait_step_kind kind, int stage)
{
    plait_step step = {kind, stage, {plait_nobody(), plait_nobody(), 0, 0, false, false}};
    return step;
}

PLAIT_PURE plait_step plait_nothing(void)
{
    return plait_step_of(PLAIT_STEP_NOTHING, 0);
}

PLAIT_PURE plait_step plait_deal(void)
{
    return plait_step_of(PLAIT_STEP_DEAL, 0);
}

PLAIT_PURE plait_step plait_collect(int stage)
{
    return plait_step_of(PLAIT_STEP_COLLECT, stage);
}

/* These three start a move; plait_kept_as() and plait_sent_to() say where its result goes. */
PLAIT_PURE plait_step plait_own_input(plait_shape shape, int block)
{
    plait_step step = plait_step_of(PLAIT_STEP_MOVE, 0);
    step.move.from = plait_only(shape.rank);
    step.move.input_block = block;
    return step;
}

PLAIT_PURE plait_step plait_message_from(int peer)
{
    plait_step step = plait_step_of(PLAIT_STEP_MOVE, 1);
    step.move.from = plait_only(peer);
    return step;
}

PLAIT_PURE plait_step plait_everyones(plait_shape shape, int block)
{
    plait_step step = plait_step_of(PLAIT_STEP_MOVE, 1);
    step.move.from = plait_everyone(shape);
    step.move.input_block = block;
    step.move.reduces = true;
    return step;
}

PLAIT_PURE plait_step plait_kept_as(int block, plait_step step)
{
    step.move.keeps = true;
    step.move.output_block = block;
    return step;
}

PLAIT_PURE plait_step plait_sent_to(plait_ranks to, plait_step step)
{
    step.move.to = to;
    return step;
}

/* One hop, (n - 1) m. */
PLAIT_PURE plait_step plait_allreduce_one_shot(plait_shape shape, int index)
{
    if (index == 0) {
        return plait_sent_to(plait_everyone(shape), plait_own_input(shape, 0));
    }
    return index == 1 ? plait_kept_as(0, plait_everyones(shape, 0)) : plait_nothing();
}

/* Two hops, 2 m (n - 1) / n: each rank reduces one slice and shares it. */
PLAIT_PURE plait_step plait_allreduce_two_shot(plait_shape shape, int index)
{
    if (index == 1) {
        plait_step slice = plait_kept_as(shape.rank, plait_everyones(shape, shape.rank));
        return plait_sent_to(plait_everyone(shape), slice);
    }
    return index == 0 ? plait_deal() : plait_collect(2);
}

/* One hop, (n - 1) m at the root. */
PLAIT_PURE plait_step plait_reduce_one_shot(plait_shape shape, int index)
{
    if (index > 0) {
        return plait_nothing();
    }
    if (shape.rank == shape.root) {
        return plait_kept_as(0, plait_everyones(shape, 0));
    }
    return plait_sent_to(plait_only(shape.root), plait_own_input(shape, 0));
}

/* Two hops, 2 m (n - 1) / n at the root. */
PLAIT_PURE plait_step plait_reduce_two_shot(plait_shape shape, int index)
{
    bool is_root = shape.rank == shape.root;
    if (index == 0) {
        return plait_deal();
    }
    if (index == 1) {
        plait_step slice = plait_everyones(shape, shape.rank);
        return is_root ? plait_kept_as(shape.rank, slice)
                       : plait_sent_to(plait_only(shape.root), slice);
    }
    return is_root ? plait_collect(2) : plait_nothing();
}

/* One hop, m. */
PLAIT_PURE plait_step plait_broadcast_direct(plait_shape shape, int index)
{
    if (index > 0) {
        return plait_nothing();
    }
    if (shape.rank == shape.root) {
        return plait_sent_to(plait_everyone(shape), plait_kept_as(0, plait_own_input(shape, 0)));
    }
    return plait_kept_as(0, plait_message_from(shape.root));
}

/* One hop, n - 1 blocks; so are the rest. */
PLAIT_PURE plait_step plait_allgather_direct(plait_shape shape, int index)
{
    if (index == 0) {
        plait_step own = plait_kept_as(shape.rank, plait_own_input(shape, 0));
        return plait_sent_to(plait_everyone(shape), own);
    }
    return index == 1 ? plait_collect(1) : plait_nothing();
}

PLAIT_PURE plait_step plait_reduce_scatter_direct(plait_shape shape, int index)
{
    if (index == 0) {
        return plait_deal();
    }
    return index == 1 ? plait_kept_as(0, plait_everyones(shape, shape.rank)) : plait_nothing();
}

PLAIT_PURE plait_step plait_alltoall_direct(plait_shape shape, int index)
{
    if (index == 1) {
        return plait_kept_as(shape.rank, plait_own_input(shape, shape.rank));
    }
    return index == 0 ? plait_deal() : plait_collect(1);
}

PLAIT_PURE plait_step plait_gather_direct(plait_shape shape, int index)
{
    bool is_root = shape.rank == shape.root;
    if (index == 0) {
        plait_step own = plait_own_input(shape, 0);
        return is_root ? plait_kept_as(shape.rank, own)
                       : plait_sent_to(plait_only(shape.root), own);
    }
    return index == 1 && is_root ? plait_collect(1) : plait_nothing();
}

PLAIT_PURE plait_step plait_scatter_direct(plait_shape shape, int index)
{
    if (shape.rank != shape.root) {
        return index == 0 ? plait_kept_as(0, plait_message_from(shape.root)) : plait_nothing();
    }
    if (index == 0) {
        return plait_deal();
    }
    return index == 1 ? plait_kept_as(0, plait_own_input(shape, shape.rank)) : plait_nothing();
}

PLAIT_PURE plait_step plait_algorithm_step(plait_algorithm algorithm, plait_shape shape, int index)
{
    switch (algorithm) {
    case PLAIT_ALLREDUCE_ONE_SHOT:
        return plait_allreduce_one_shot(shape, index);
    case PLAIT_ALLREDUCE_TWO_SHOT:
        return plait_allreduce_two_shot(shape, index);
    case PLAIT_REDUCE_ONE_SHOT:
        return plait_reduce_one_shot(shape, index);
    case PLAIT_REDUCE_TWO_SHOT:
        return plait_reduce_two_shot(shape, index);
    case PLAIT_BROADCAST_DIRECT:
        return plait_broadcast_direct(shape, index);
    case PLAIT_ALLGATHER_DIRECT:
        return plait_allgather_direct(shape, index);
    case PLAIT_REDUCE_SCATTER_DIRECT:
        return plait_reduce_scatter_direct(shape, index);
    case PLAIT_ALLTOALL_DIRECT:
        return plait_alltoall_direct(shape, index);
    case PLAIT_GATHER_DIRECT:
        return plait_gather_direct(shape, index);
    case PLAIT_SCATTER_DIRECT:
        return plait_scatter_direct(shape, index);
    default:
        return plait_nothing();
    }
}

/* Whether the algorithm cuts the message into one block for each rank. */
PLAIT_PURE bool plait_algorithm_slices(plait_algorithm algorithm)
{
    return algorithm == PLAIT_ALLREDUCE_TWO_SHOT || algorithm == PLAIT_REDUCE_TWO_SHOT;
}

/* Whether, in a call that is in place, peers may read a rank's input where it lies: the rank then
 * overwrites nothing that a peer has yet to read. */
PLAIT_PURE bool plait_algorithm_lends_in_place(plait_algorithm algorithm)
{
    return algorithm != PLAIT_ALLREDUCE_ONE_SHOT && algorithm != PLAIT_ALLTOALL_DIRECT;
}

#endif
