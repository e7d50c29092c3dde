#include "engine/host/walk.h"

#include "algo/schedule.h"
#include "algo/select.h"
#include "engine/host/move.h"

/* Where one rank only writes and another only reads, short chunks let them overlap. */
#define ONE_WAY_CHUNK_BYTES (64 * PLAIT_KIB)
#define LONGEST_CHUNK_BYTES (128 * PLAIT_KIB)

/* No chunk is shorter, up to PLAIT_MAX_ISLAND_RANKS. */
#define CHUNK_UNIT_BYTES (PLAIT_ROUND_BYTES / PLAIT_MAX_ISLAND_RANKS)

/* A shift holds the lane for about a millisecond. It outwaits a peer that is in step, for some tens
 * of µs, since another shift would cost more. */
#define ROUNDS_IN_SHIFT 64
#define SPINS_IN_SHIFT 1024

/* Depends only on what all ranks agree on. */
static size_t chunk_bytes_for(const plait_call *call, plait_algorithm algorithm,
                              const plait_host_lane *lane)
{
    size_t share = PLAIT_ROUND_BYTES / (unsigned)plait_payloads_per_round(algorithm, lane->size);
    bool one_way = plait_collective_has_root((plait_collective)call->signature.collective);
    size_t longest = one_way
                         ? plait_tuned(lane->tuning, PLAIT_KNOB_ROOTED_CHUNK, ONE_WAY_CHUNK_BYTES)
                         : plait_tuned(lane->tuning, PLAIT_KNOB_CHUNK, LONGEST_CHUNK_BYTES);
    return plait_min(share / CHUNK_UNIT_BYTES * CHUNK_UNIT_BYTES, longest);
}

static void plan_long_blocks(plait_walk *walk, const plait_walker *walker, size_t longest)
{
    const plait_call *call = walk->call;
    walk->chunk_bytes = chunk_bytes_for(call, walk->algorithm, &walker->base);
    if (longest > walk->chunk_bytes) {
        walk->rounds = plait_round_count(plait_chunk_count(longest, walk->chunk_bytes));
    }
    if (longest < PLAIT_LEND_FROM_BYTES) {
        return;
    }
    if (!call->in_place || plait_algorithm_lends_in_place(walk->algorithm)) {
        walk->input_offset = plait_shared_offset(call->input, walk->input.total_bytes);
    }
    walk->output_offset = plait_shared_offset(call->output, walk->output.total_bytes);
    walk->streams_output = plait_walk_should_stream(walk, &walker->base);
}

void plait_walk_begin(plait_walk *walk, const plait_walker *walker, const plait_call *call,
                      plait_algorithm algorithm, uint64_t stamp)
{
    int size = walker->base.size;
    /* Field by field: clearing the whole struct first would be a fifth of a small call's time. */
    walk->call = call;
    walk->stamp = stamp;
    walk->algorithm = algorithm;
    walk->input = plait_layout_for(algorithm, call->input_layout, size);
    walk->output = plait_layout_for(algorithm, call->output_layout, size);
    walk->input_offset = PLAIT_PRIVATE;
    walk->output_offset = PLAIT_PRIVATE;
    walk->chunk_bytes = CHUNK_UNIT_BYTES;
    walk->rounds = 1;
    walk->streams_output = false;
    walk->has_lent = false;
    walk->round = 0;
    walk->step = 0;
    walk->move = 0;
    walk->awaited = -1;
    size_t longest = plait_max(walk->input.block_bytes, walk->output.block_bytes);
    if (longest > CHUNK_UNIT_BYTES) {
        plan_long_blocks(walk, walker, longest);
    }
}

plait_outcome plait_walk_refuse(const plait_walk *walk, plait_host_lane *lane, int sender,
                                size_t sent_bytes, size_t expected_bytes)
{
    plait_type type = (plait_type)walk->call->signature.type;
    unsigned shift = plait_type_shift(type);
    plait_message_mismatch mismatch = {
        .collective = PLAIT_ALLTOALLV,
        .sender = {.rank = sender, .type = type, .count = sent_bytes >> shift},
        .receiver = {.rank = lane->rank, .type = type, .count = expected_bytes >> shift},
    };
    plait_watch_fail_message(lane->watch, &mismatch);
    return PLAIT_BROKEN;
}

/* With a single chunk all stages share one round, in which they come in the same order. */
PLAIT_PURE plait_outcome take_step(plait_walk *walk, plait_walker *walker,
                                   plait_algorithm algorithm, int index, unsigned spins)
{
    plait_shape shape = {walker->base.rank, walker->base.size, walk->call->signature.root};
    plait_step step = plait_algorithm_step(algorithm, shape, index);
    size_t chunk = walk->rounds == 1 ? 0 : plait_chunk_in_round(walk->round, step.stage);
    if (step.kind == PLAIT_STEP_NOTHING || walk->step > index || chunk > walk->round) {
        return PLAIT_DONE;
    }
    for (int i = walk->move; i < plait_step_move_count(shape, step); i++) {
        plait_move move = plait_step_move(shape, step, i);
        plait_outcome outcome = plait_move_try(walk, walker, move, chunk, spins);
        if (outcome != PLAIT_DONE) {
            walk->step = index;
            walk->move = i;
            return outcome;
        }
    }
    walk->move = 0;
    return PLAIT_DONE;
}

PLAIT_PURE plait_outcome take_steps(plait_walk *walk, plait_walker *walker,
                                    plait_algorithm algorithm, unsigned spins)
{
    _Static_assert(PLAIT_MAX_STEPS == 3, "each step is inlined with its own index");
    plait_outcome outcome = take_step(walk, walker, algorithm, 0, spins);
    if (outcome == PLAIT_DONE) {
        outcome = take_step(walk, walker, algorithm, 1, spins);
    }
    if (outcome == PLAIT_DONE) {
        outcome = take_step(walk, walker, algorithm, 2, spins);
    }
    return outcome;
}

#define DEFINE_ROUND(name, algorithm)                                                 \
    static plait_outcome name(plait_walk *walk, plait_walker *walker, unsigned spins) \
    {                                                                                 \
        return take_steps(walk, walker, algorithm, spins);                            \
    }

DEFINE_ROUND(allreduce_one_shot_round, PLAIT_ALLREDUCE_ONE_SHOT)
DEFINE_ROUND(allreduce_two_shot_round, PLAIT_ALLREDUCE_TWO_SHOT)
DEFINE_ROUND(reduce_one_shot_round, PLAIT_REDUCE_ONE_SHOT)
DEFINE_ROUND(reduce_two_shot_round, PLAIT_REDUCE_TWO_SHOT)
DEFINE_ROUND(broadcast_round, PLAIT_BROADCAST_DIRECT)
DEFINE_ROUND(allgather_round, PLAIT_ALLGATHER_DIRECT)
DEFINE_ROUND(reduce_scatter_round, PLAIT_REDUCE_SCATTER_DIRECT)
DEFINE_ROUND(alltoall_round, PLAIT_ALLTOALL_DIRECT)
DEFINE_ROUND(gather_round, PLAIT_GATHER_DIRECT)
DEFINE_ROUND(scatter_round, PLAIT_SCATTER_DIRECT)

typedef plait_outcome round_fn(plait_walk *walk, plait_walker *walker, unsigned spins);

static round_fn *const round_of[PLAIT_ALGORITHM_COUNT] = {
    [PLAIT_ALLREDUCE_ONE_SHOT] = allreduce_one_shot_round,
    [PLAIT_ALLREDUCE_TWO_SHOT] = allreduce_two_shot_round,
    [PLAIT_REDUCE_ONE_SHOT] = reduce_one_shot_round,
    [PLAIT_REDUCE_TWO_SHOT] = reduce_two_shot_round,
    [PLAIT_BROADCAST_DIRECT] = broadcast_round,
    [PLAIT_ALLGATHER_DIRECT] = allgather_round,
    [PLAIT_REDUCE_SCATTER_DIRECT] = reduce_scatter_round,
    [PLAIT_ALLTOALL_DIRECT] = alltoall_round,
    [PLAIT_GATHER_DIRECT] = gather_round,
    [PLAIT_SCATTER_DIRECT] = scatter_round,
};

/* The caller gets its buffers back only when no peer reads them. */
static plait_outcome recall_loans(plait_walk *walk, plait_host_lane *lane, unsigned spins)
{
    for (int peer = 0; peer < lane->size; peer++) {
        while (!plait_channel_is_drained(&lane->channels[peer])) {
            if (spins-- == 0) {
                walk->awaited = peer;
                return PLAIT_BLOCKED;
            }
            plait_relax();
        }
    }
    return PLAIT_DONE;
}

/* ---- With the caller's gang ----------------------------------------------------------------- */

void plait_walk_share(const plait_walk *walk, const plait_walker *walker, plait_move move,
                      size_t bytes, plait_target first, plait_target second)
{
    const plait_signature *signature = &walk->call->signature;
    const plait_loops *loops = walker->base.loops;
    plait_gang_work work = {.copy = loops->copy};
    if (move.reduces) {
        work.reduce = loops->reduce[signature->type][signature->op];
        work.type_shift = plait_type_shift((plait_type)signature->type);
    } else if (first.start == walker->sources[0]) {
        return;
    } else if (second.start == walker->sources[0]) {
        second = (plait_target){0};
    }
    work.whole = (plait_reduction){
        .first = first,
        .second = second,
        .sources = walker->sources,
        .scalars = walker->scalars,
        .source_count = move.from.count,
        .count = bytes >> work.type_shift,
    };
    plait_shift_share(walker->shift, &work);
}

typedef struct stint {
    plait_walk *walk;
    plait_walker *walker;
    plait_outcome outcome; /* Of the round that the walk is at. */
} stint;

static void lead_shift(plait_shift *shift, void *argument)
{
    stint *self = argument;
    plait_walk *walk = self->walk;
    size_t last_round = plait_min(walk->round + ROUNDS_IN_SHIFT, walk->rounds) - 1;
    self->walker->shift = shift;
    for (;;) {
        self->outcome = round_of[walk->algorithm](walk, self->walker, SPINS_IN_SHIFT);
        if (self->outcome != PLAIT_DONE || walk->round == last_round ||
            plait_host_lane_has_failed(&self->walker->base)) {
            break;
        }
        walk->step = 0;
        walk->round++;
    }
    self->walker->shift = NULL;
}

static plait_outcome walk_with_gang(plait_walk *walk, plait_walker *walker)
{
    stint self = {.walk = walk, .walker = walker};
    plait_gang_muster(lead_shift, &self);
    return self.outcome;
}

/* ---- The whole ------------------------------------------------------------------------------ */

plait_outcome plait_walk_on(plait_walk *walk, plait_walker *walker, unsigned spins)
{
    if (walk->round < walk->rounds) {
        plait_outcome outcome = round_of[walk->algorithm](walk, walker, spins);
        if (PLAIT_UNLIKELY(outcome == PLAIT_MOVED)) {
            outcome = walk_with_gang(walk, walker);
        }
        if (outcome != PLAIT_DONE) {
            return outcome;
        }
        walk->step = 0;
        if (++walk->round < walk->rounds) {
            return PLAIT_MOVED;
        }
    }
    return walk->has_lent ? recall_loans(walk, &walker->base, spins) : PLAIT_DONE;
}
