#include "engine/cuda/route.h"

static bool is_aligned(const plait_cuda_buffer *buffer, const plait_cuda_annex *annex)
{
    uint64_t bits = buffer->address | buffer->block_bytes | buffer->total_bytes;
    return annex->spans == NULL && bits % PLAIT_CUDA_PACK_BYTES == 0;
}

static bool is_usual(const plait_cuda_draft *draft)
{
    const plait_cuda_task *task = &draft->task;
    plait_collective collective = task->signature.collective;
    if (draft->lane != PLAIT_CUDA_COLLECTIVE_LANE || draft->members == 1 ||
        plait_collective_has_root(collective) || draft->engine->survey.streams_wait) {
        return false;
    }
    if (plait_collective_reduces(collective) &&
        !plait_cuda_is_usual_sum(task->signature.type, task->signature.op)) {
        return false;
    }
    return is_aligned(&task->input, &draft->input) && is_aligned(&task->output, &draft->output);
}

/* A rank's own block is copied along with those that it collects, unless it is being staged. */
static void add_move(const plait_cuda_draft *draft, const plait_move *move, plait_cuda_route *route)
{
    const plait_cuda_task *task = &draft->task;
    bool sends = move->to.count > 0;
    if (move->keeps) {
        route->own_input_at = (size_t)move->input_block * route->block_bytes;
        route->own_output_at = (size_t)move->output_block * route->block_bytes;
    }
    if (move->reduces) {
        int others = task->lends ? draft->members - 1 : 1;
        route->target_count = (uint8_t)(1 + (sends ? others : 0));
        return;
    }
    bool keeps = move->keeps && task->input.address + route->own_input_at !=
                                    task->output.address + route->own_output_at;
    if (sends && !task->lends) {
        route->send_count = 1;
        route->keeps_sent = keeps;
    } else {
        route->collect_count += keeps;
    }
}

static void add_step(const plait_cuda_draft *draft, const plait_step *step, plait_cuda_route *route)
{
    uint8_t peers = (uint8_t)(draft->members - 1);
    bool lends = draft->task.lends;
    if (step->kind == PLAIT_STEP_MOVE) {
        add_move(draft, &step->move, route);
    } else if (step->kind == PLAIT_STEP_DEAL) {
        route->deals = true;
        route->send_count = lends ? 0 : peers;
    } else if (step->kind == PLAIT_STEP_COLLECT) {
        route->collect_count += lends && route->slices ? 0 : peers;
    }
}

bool plait_cuda_find_route(const plait_cuda_draft *draft, plait_cuda_route *route)
{
    if (!is_usual(draft)) {
        return false;
    }
    const plait_cuda_task *task = &draft->task;
    plait_algorithm algorithm =
        task->lends ? plait_cuda_direct_algorithm(task->algorithm) : task->algorithm;
    plait_layout whole = {plait_max(task->input.block_bytes, task->output.block_bytes),
                          plait_max(task->input.total_bytes, task->output.total_bytes), NULL};
    *route = (plait_cuda_route){
        .block_bytes = plait_layout_for(algorithm, whole, draft->members).block_bytes,
        .total_bytes = whole.total_bytes,
        .slices = plait_algorithm_slices(algorithm),
    };
    route->share_bytes = plait_cuda_share_bytes(route->block_bytes, task->strands);
    route->rounds =
        task->lends ? 2 : plait_cuda_round_count(algorithm, route->share_bytes, task->cell_bytes);
    plait_shape shape = {draft->member, draft->members, 0};
    for (int index = 0; index < PLAIT_MAX_STEPS; index++) {
        plait_step step = plait_algorithm_step(algorithm, shape, index);
        add_step(draft, &step, route);
    }
    return true;
}
