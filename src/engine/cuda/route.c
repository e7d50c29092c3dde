#include "engine/cuda/route.h"

bool plait_cuda_has_route(const plait_cuda_draft *draft)
{
    const plait_signature *call = &draft->task.signature;
    bool scales = plait_collective_reduces(call->collective) && call->op == PLAIT_PREMUL_SUM;
    bool is_even = draft->input.spans == NULL && draft->output.spans == NULL;
    return is_even && !scales && draft->members > 1 && !draft->engine->survey.streams_wait;
}

static bool is_in_packs(const plait_cuda_buffer *buffer)
{
    uint64_t bits = buffer->address | buffer->block_bytes | buffer->total_bytes;
    return bits % PLAIT_CUDA_PACK_BYTES == 0;
}

bool plait_cuda_is_usual(const plait_cuda_draft *draft)
{
    const plait_cuda_task *task = &draft->task;
    if (plait_collective_reduces(task->signature.collective) &&
        !plait_cuda_is_usual_sum(task->signature.type, task->signature.op)) {
        return false;
    }
    return is_in_packs(&task->input) && is_in_packs(&task->output);
}

/* As move_of() in the kernel. */
static uint8_t place_of(const plait_cuda_draft *draft, int member)
{
    return (uint8_t)((member - draft->member - 1 + draft->members) % draft->members);
}

/* Whatever a rank collects lies in one run of places. */
static void add_collects(uint8_t first, uint8_t count, plait_cuda_route *route)
{
    if (route->collect_count == 0 || first < route->first_collect) {
        route->first_collect = first;
    }
    route->collect_count += count;
}

/* Staged, one cell serves all receivers. Direct, the result goes to the output of each. */
static void add_reduction(const plait_cuda_draft *draft, const plait_move *move,
                          plait_cuda_route *route)
{
    int peers = move->to.count - (plait_ranks_hold(move->to, draft->member) ? 1 : 0);
    bool lends = draft->task.lends;
    route->target_count = (uint8_t)(move->keeps + (lends ? peers : peers > 0));
    if (!move->keeps) {
        route->first_target = 1 + (lends ? place_of(draft, move->to.first) : 0);
    }
}

/* A rank's own block is copied along with those that it collects, unless it is being staged. */
static void add_own_copy(const plait_cuda_draft *draft, const plait_move *move,
                         plait_cuda_route *route)
{
    const plait_cuda_task *task = &draft->task;
    bool keeps = move->keeps && task->input.address + route->own_input_at !=
                                    task->output.address + route->own_output_at;
    if (move->to.count > 0 && !task->lends) {
        route->send_count = 1;
        route->keeps_sent = keeps;
    } else if (keeps) {
        add_collects(place_of(draft, draft->member), 1, route);
    }
}

static void add_move(const plait_cuda_draft *draft, const plait_move *move, plait_cuda_route *route)
{
    if (move->keeps || move->reduces) {
        route->own_input_at = (size_t)move->input_block * route->block_bytes;
        route->own_output_at = (size_t)move->output_block * route->block_bytes;
    }
    if (move->reduces) {
        add_reduction(draft, move, route);
    } else if (move->from.first == draft->member) {
        add_own_copy(draft, move, route);
    } else {
        add_collects(place_of(draft, move->from.first), 1, route);
    }
}

static void add_step(const plait_cuda_draft *draft, const plait_step *step, plait_cuda_route *route)
{
    uint8_t peers = (uint8_t)(draft->members - 1);
    bool lends = draft->task.lends;
    if (step->kind == PLAIT_STEP_MOVE) {
        add_move(draft, &step->move, route);
    } else if (step->kind == PLAIT_STEP_DEAL && !lends) {
        route->send_count = peers;
    } else if (step->kind == PLAIT_STEP_COLLECT && !(lends && route->slices)) {
        route->collects_blocks = true;
        add_collects(0, peers, route);
    }
}

static void add_steps(const plait_cuda_draft *draft, plait_algorithm algorithm,
                      plait_cuda_route *route)
{
    plait_shape shape = {draft->member, draft->members, draft->task.signature.root};
    for (int index = 0; index < PLAIT_MAX_STEPS; index++) {
        plait_step step = plait_algorithm_step(algorithm, shape, index);
        add_step(draft, &step, route);
    }
}

/* Unlike the root of a gather, a receiver has no block of its own to keep. */
static void add_transfer(const plait_cuda_draft *draft, plait_cuda_route *route)
{
    if (draft->member == PLAIT_CUDA_RECEIVER) {
        add_collects(place_of(draft, PLAIT_CUDA_SENDER), 1, route);
    } else if (!draft->task.lends) {
        route->send_count = 1;
    }
}

plait_cuda_route plait_cuda_route_of(const plait_cuda_draft *draft)
{
    const plait_cuda_task *task = &draft->task;
    plait_algorithm algorithm =
        task->lends ? plait_cuda_direct_algorithm(task->algorithm) : task->algorithm;
    plait_layout whole = {plait_max(task->input.block_bytes, task->output.block_bytes),
                          plait_max(task->input.total_bytes, task->output.total_bytes), NULL};
    plait_cuda_route route = {
        .block_bytes = plait_layout_for(algorithm, whole, draft->members).block_bytes,
        .total_bytes = whole.total_bytes,
        .cell_bytes = task->lends ? PLAIT_CUDA_DIRECT : draft->cell_bytes,
        .deals = plait_cuda_deals(algorithm, draft->members),
        .slices = plait_algorithm_slices(algorithm),
    };
    route.share_bytes = plait_cuda_share_bytes(route.block_bytes, task->strands);
    route.rounds =
        task->lends ? 2 : plait_cuda_round_count(algorithm, route.share_bytes, route.cell_bytes);
    if (draft->lane == PLAIT_CUDA_COLLECTIVE_LANE) {
        add_steps(draft, algorithm, &route);
    } else {
        add_transfer(draft, &route);
    }
    uint64_t own_input = task->input.address + route.own_input_at;
    uint64_t own_output = task->output.address + route.own_output_at;
    route.is_aligned = (own_input | own_output) % PLAIT_CUDA_PACK_BYTES == 0;
    return route;
}
