#include "algo/checker.h"

#include "algo/schedule.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define MOST_ROUNDS (TASK_CHUNKS + PLAIT_MAX_STEPS * PLAIT_LAG)
#define MOST_MESSAGES (TASK_CHUNKS * PLAIT_MAX_STEPS)

typedef struct message {
    symbol content;
    uint8_t stage;
    uint8_t round;
    uint8_t receipts; /* How many messages the sender had by then received from the receiver. */
    bool lent;        /* `content` also says where in the sender's input it lies. */
} message;

/* From one rank to another. */
typedef struct queue {
    uint8_t sent;
    uint8_t received;
    uint8_t known_received; /* What the sender can tell from the messages it got back. */
    message messages[MOST_MESSAGES];
} queue;

typedef struct rank_state {
    plait_shape shape;
    plait_step steps[PLAIT_MAX_STEPS];
    int rounds;
    int round;
    int step;
    int move;
    int outstanding[MOST_ROUNDS]; /* Messages of each round that are sent and not received. */
    symbol input[TASK_RANKS][TASK_CHUNKS];
    symbol output[TASK_RANKS][TASK_CHUNKS];
} rank_state;

typedef struct world {
    const check *plan;
    const task *job;
    finding found;
    rank_state ranks[TASK_RANKS];
    queue queues[TASK_RANKS][TASK_RANKS];
} world;

static PLAIT_PRINTF(4, 5) void report(world *all, flaw kind, int rank, const char *format, ...)
{
    if (all->found.kind != FLAWLESS) {
        return;
    }
    char reason[128];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    all->found.kind = kind;
    (void)snprintf(all->found.text, sizeof all->found.text, "rank %d in round %d, step %d: %s",
                   rank, all->ranks[rank].round, all->ranks[rank].step, reason);
}

static bool same(symbol a, symbol b)
{
    return a.rank == b.rank && a.block == b.block && a.chunk == b.chunk;
}

/* ---- The rules of step.h -------------------------------------------------------------------- */

static bool is_within(plait_ranks ranks, int size)
{
    return ranks.first >= 0 && ranks.count >= 0 && ranks.first + ranks.count <= size;
}

static void check_move(world *all, int rank, plait_move move)
{
    const task *job = all->job;
    bool reads = plait_ranks_hold(move.from, rank);
    if (!is_within(move.from, job->size) || !is_within(move.to, job->size)) {
        report(all, FLAW_MALFORMED, rank, "names a rank that does not exist");
    } else if (move.from.count == 0 || (move.from.count > 1 && !move.reduces)) {
        report(all, FLAW_MALFORMED, rank, "copies %d sources", move.from.count);
    } else if (reads && (unsigned)move.input_block >= (unsigned)task_input_blocks(job, rank)) {
        report(all, FLAW_MALFORMED, rank, "has no input block %d", move.input_block);
    } else if ((move.keeps || !reads) &&
               (unsigned)move.output_block >= (unsigned)task_output_blocks(job, rank)) {
        report(all, FLAW_MALFORMED, rank, "has no output block %d", move.output_block);
    }
}

static void load_steps(world *all, rank_state *state)
{
    int stage = 0;
    for (int index = 0; index < PLAIT_MAX_STEPS; index++) {
        plait_step step = all->plan->steps(all->job->algorithm, state->shape, index);
        state->steps[index] = step;
        if (step.kind == PLAIT_STEP_NOTHING) {
            continue;
        }
        if (step.stage < stage || step.stage >= PLAIT_MAX_STEPS) {
            report(all, FLAW_MALFORMED, state->shape.rank, "stage %d follows %d", step.stage,
                   stage);
        }
        stage = step.stage;
        for (int i = 0; i < plait_step_move_count(state->shape, step); i++) {
            check_move(all, state->shape.rank, plait_step_move(state->shape, step, i));
        }
    }
}

static void start_rank(world *all, int rank)
{
    const task *job = all->job;
    rank_state *state = &all->ranks[rank];
    state->shape = (plait_shape){rank, job->size, job->root};
    state->round = 0;
    state->step = 0;
    state->move = 0;
    memset(state->outstanding, 0, sizeof state->outstanding);
    size_t longest = 0;
    for (int block = 0; block < task_input_blocks(job, rank); block++) {
        longest = plait_max(longest, (size_t)task_input_chunks(job, rank, block));
        for (int chunk = 0; chunk < job->chunks; chunk++) {
            state->input[block][chunk] = (symbol){(int8_t)rank, (int8_t)block, (int8_t)chunk};
        }
    }
    for (int block = 0; block < task_output_blocks(job, rank); block++) {
        longest = plait_max(longest, (size_t)task_output_chunks(job, rank, block));
        for (int chunk = 0; chunk < job->chunks; chunk++) {
            state->output[block][chunk] = (symbol){SYMBOL_UNSET, 0, 0};
        }
    }
    for (int peer = 0; peer < job->size; peer++) {
        memset(&all->queues[rank][peer], 0, offsetof(queue, messages));
    }
    state->rounds = (int)(all->plan->rounds_in_flight > 0 ? plait_round_count(longest) : longest);
    load_steps(all, state);
}

/* ---- Moves ---------------------------------------------------------------------------------- */

static bool has_room_to_send(const world *all, const rank_state *state)
{
    int window = all->plan->rounds_in_flight;
    for (int round = 0; window > 0 && round <= state->round - window; round++) {
        if (state->outstanding[round] > 0) {
            return false;
        }
    }
    return true;
}

static bool can_move(const world *all, int rank, plait_move move)
{
    for (int peer = move.from.first; peer < move.from.first + move.from.count; peer++) {
        const queue *from = &all->queues[peer][rank];
        if (peer != rank && from->received == from->sent) {
            return false;
        }
    }
    bool sends = move.to.count > (plait_ranks_hold(move.to, rank) ? 1 : 0);
    return !sends || has_room_to_send(all, &all->ranks[rank]);
}

static symbol receive(world *all, int rank, int peer, int stage)
{
    queue *from = &all->queues[peer][rank];
    message got = from->messages[from->received++];
    all->ranks[peer].outstanding[got.round]--;
    all->queues[rank][peer].known_received = got.receipts;
    if (got.stage + 1 != stage) {
        report(all, FLAW_MALFORMED, rank, "stage %d gets what rank %d sent in stage %d", stage,
               peer, got.stage);
    }
    return got.content;
}

/* A reduction takes all contributions at once: a partial one would be rounded twice. */
static symbol take_sources(world *all, int rank, plait_move move, int stage, int chunk)
{
    symbol first = {0};
    for (int i = 0; i < move.from.count; i++) {
        int peer = move.from.first + i;
        symbol source = peer == rank ? all->ranks[rank].input[move.input_block][chunk]
                                     : receive(all, rank, peer, stage);
        first = i == 0 ? source : first;
        if (move.reduces && !same(source, (symbol){(int8_t)i, first.block, first.chunk})) {
            report(all, FLAW_BAD_REDUCTION, rank, "operand %d is chunk %d of block %d of rank %d",
                   i, source.chunk, source.block, source.rank);
        }
    }
    if (move.reduces && move.from.count != all->job->size) {
        report(all, FLAW_BAD_REDUCTION, rank, "reduces only %d contributions", move.from.count);
    }
    return move.reduces ? (symbol){SYMBOL_REDUCED, first.block, first.chunk} : first;
}

static void check_loans(world *all, int rank, symbol lent)
{
    for (int peer = 0; peer < all->job->size; peer++) {
        const queue *to = &all->queues[rank][peer];
        for (int i = to->known_received; i < to->sent; i++) {
            if (to->messages[i].lent && same(to->messages[i].content, lent)) {
                report(all, FLAW_LOAN_OVERWRITTEN, rank, "rank %d may be reading input block %d",
                       peer, lent.block);
            }
        }
    }
}

static void keep(world *all, int rank, int block, int chunk, symbol result)
{
    rank_state *state = &all->ranks[rank];
    if (chunk >= task_output_chunks(all->job, rank, block)) {
        report(all, FLAW_WRONG_RESULT, rank, "writes past the end of block %d", block);
    }
    if (state->output[block][chunk].rank != SYMBOL_UNSET) {
        report(all, FLAW_WRITTEN_TWICE, rank, "writes chunk %d of block %d again", chunk, block);
    }
    state->output[block][chunk] = result;
    int under = task_input_under(all->job, rank, block);
    if (under >= 0 && !same(state->input[under][chunk], result)) {
        check_loans(all, rank, state->input[under][chunk]);
        state->input[under][chunk] = result;
    }
}

static void send(world *all, int rank, plait_move move, int stage, symbol content)
{
    rank_state *state = &all->ranks[rank];
    bool lent = all->plan->lends && !move.reduces && move.from.first == rank;
    for (int peer = move.to.first; peer < move.to.first + move.to.count; peer++) {
        if (peer == rank) {
            continue;
        }
        queue *to = &all->queues[rank][peer];
        to->messages[to->sent++] = (message){content, (uint8_t)stage, (uint8_t)state->round,
                                             all->queues[peer][rank].received, lent};
        state->outstanding[state->round]++;
    }
}

/* Returns false if the rank has to wait. */
static bool try_move(world *all, int rank, plait_move move, int stage)
{
    size_t round = (size_t)all->ranks[rank].round;
    size_t chunk = all->plan->rounds_in_flight > 0 ? plait_chunk_in_round(round, stage) : round;
    int chunks = plait_ranks_hold(move.from, rank)
                     ? task_input_chunks(all->job, rank, move.input_block)
                     : task_output_chunks(all->job, rank, move.output_block);
    if (chunk >= (size_t)chunks) {
        return true;
    }
    if (!can_move(all, rank, move)) {
        return false;
    }
    symbol result = take_sources(all, rank, move, stage, (int)chunk);
    send(all, rank, move, stage, result);
    if (move.keeps) {
        keep(all, rank, move.output_block, (int)chunk, result);
    }
    return true;
}

/* Runs a rank until it waits or ends. Returns whether it got anywhere. */
static bool advance(world *all, int rank)
{
    rank_state *state = &all->ranks[rank];
    bool moved = false;
    while (state->round < state->rounds && all->found.kind == FLAWLESS) {
        plait_step step = state->steps[state->step];
        for (; state->move < plait_step_move_count(state->shape, step); state->move++) {
            if (!try_move(all, rank, plait_step_move(state->shape, step, state->move),
                          step.stage)) {
                return moved;
            }
            moved = true;
        }
        state->move = 0;
        state->step = (state->step + 1) % PLAIT_MAX_STEPS;
        state->round += state->step == 0;
    }
    return moved;
}

/* ---- The end -------------------------------------------------------------------------------- */

static void check_ended(world *all, int rank)
{
    if (all->ranks[rank].round < all->ranks[rank].rounds) {
        report(all, FLAW_DEADLOCK, rank, "waits for ever");
    }
}

static void check_all_received(world *all, int rank)
{
    for (int peer = 0; peer < all->job->size; peer++) {
        if (all->queues[rank][peer].received != all->queues[rank][peer].sent) {
            report(all, FLAW_STRAY_MESSAGE, rank, "rank %d never receives a message", peer);
        }
    }
}

static void check_output(world *all, int rank)
{
    for (int block = 0; block < task_output_blocks(all->job, rank); block++) {
        int chunks = task_output_chunks(all->job, rank, block);
        for (int chunk = 0; chunk < chunks; chunk++) {
            symbol got = all->ranks[rank].output[block][chunk];
            if (!same(got, task_result(all->job, rank, block, chunk))) {
                report(all, FLAW_WRONG_RESULT, rank,
                       "chunk %d of block %d holds chunk %d of block %d of rank %d", chunk, block,
                       got.chunk, got.block, got.rank);
            }
        }
    }
}

static void for_each_rank(world *all, void (*visit)(world *all, int rank))
{
    for (int rank = 0; rank < all->job->size && all->found.kind == FLAWLESS; rank++) {
        visit(all, rank);
    }
}

finding checker_run(const check *plan)
{
    static world all;
    all.plan = plan;
    all.job = &plan->job;
    all.found = (finding){FLAWLESS, ""};
    for_each_rank(&all, start_rank);
    for (bool moved = true; moved && all.found.kind == FLAWLESS;) {
        moved = false;
        for (int rank = 0; rank < plan->job.size; rank++) {
            moved |= advance(&all, rank);
        }
    }
    for_each_rank(&all, check_ended);
    for_each_rank(&all, check_all_received);
    for_each_rank(&all, check_output);
    all.plan = NULL;
    all.job = NULL;
    return all.found;
}
