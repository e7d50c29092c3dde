/* Walks the steps of an algorithm once for a strand, and turns each move into addresses.
 *
 * Staged, a sender copies each message into its own scratch and the receiver reads it there.
 * Direct, a message of input is read where it lies, and a reduced slice is written where it
 * belongs. */
#pragma once

#include "engine/cuda/kernel/copy.cuh"

/* What the members of a call have settled on, or before that, what this member proposes. */
struct terms {
    plait_algorithm algorithm;
    uint32_t cell_bytes;
    bool deals;
};

DEVICE terms terms_for(uint32_t cell_bytes)
{
    auto algorithm = (plait_algorithm)block.task.algorithm;
    if (cell_bytes == PLAIT_CUDA_DIRECT) {
        algorithm = plait_cuda_direct_algorithm(algorithm);
    }
    return terms{algorithm, cell_bytes, plait_cuda_deals(algorithm, block.lane.members)};
}

DEVICE bool is_direct(const terms &settled)
{
    return settled.cell_bytes == PLAIT_CUDA_DIRECT;
}

DEVICE plait_layout layout_of(const plait_cuda_buffer &buffer, plait_algorithm algorithm)
{
    const char *spans = buffer.spans_at != 0 ? block.orders + buffer.spans_at : nullptr;
    plait_layout layout = {buffer.block_bytes, buffer.total_bytes,
                           reinterpret_cast<const plait_span *>(spans)};
    return plait_layout_for(algorithm, layout, block.lane.members);
}

DEVICE plait_span block_of(const plait_cuda_buffer &buffer, plait_algorithm algorithm, int index)
{
    plait_layout layout = layout_of(buffer, algorithm);
    return plait_layout_block(&layout, index);
}

/* A move, as far as this strand has a part in it. */
struct share {
    size_t offset; /* In the move's blocks. */
    size_t bytes;
    char *input;
    char *output;
};

DEVICE share share_of(const terms &settled, const plait_move &move)
{
    bool reads = plait_ranks_hold(move.from, block.lane.member);
    plait_span none = {0, 0};
    plait_span in = reads ? block_of(block.task.input, settled.algorithm, move.input_block) : none;
    plait_span out =
        move.keeps ? block_of(block.task.output, settled.algorithm, move.output_block) : none;
    size_t bytes = reads ? in.bytes : out.bytes;
    size_t each = plait_algorithm_slices(settled.algorithm)
                      ? block.longest_share_bytes
                      : plait_cuda_share_bytes(bytes, block.task.strands);
    size_t offset = plait_min(each * block.strand, bytes);
    return share{offset, plait_min(each, bytes - offset),
                 reinterpret_cast<char *>(block.task.input.address + in.offset + offset),
                 reinterpret_cast<char *>(block.task.output.address + out.offset + offset)};
}

DEVICE place cell_of(int member, const terms &settled, int cell)
{
    const plait_cuda_hello &hello = block.hellos[member];
    uint64_t base = hello.pooled ? block.contacts[member].pool : block.contacts[member].page;
    uint64_t start = base + hello.where[0] + (settled.deals ? cell * settled.cell_bytes : 0U);
    return place{reinterpret_cast<char *>(start), (uint32_t)hello.where[1]};
}

/* A dealt message is in the cell of its receiver; any other is in that of its sender. */
DEVICE place source_of(int member, const terms &settled, int stage, const share &part)
{
    if (member == block.lane.member) {
        return place{part.input, 0};
    }
    if (is_direct(settled)) {
        return place{reinterpret_cast<char *>(block.hellos[member].where[0] + part.offset), 0};
    }
    return cell_of(member, settled, stage == 1 ? block.lane.member : member);
}

DEVICE bool reaches_others(plait_ranks to)
{
    return to.count > (plait_ranks_hold(to, block.lane.member) ? 1 : 0);
}

DEVICE void plan_copy(copy_plan &copy, const terms &settled, const plait_step &step, int index)
{
    plait_move move = plait_step_move(own_shape(), step, index);
    share part = share_of(settled, move);
    copy.from = source_of(move.from.first, settled, step.stage, part);
    copy.kept = move.keeps && part.output != copy.from.start ? part.output : nullptr;
    copy.sent = place{nullptr, 0};
    if (!is_direct(settled) && reaches_others(move.to)) {
        copy.sent = cell_of(block.lane.member, settled, move.to.first);
    }
    copy.bytes = copy.kept != nullptr || copy.sent.start != nullptr ? part.bytes : 0;
}

/* Plans one member's part in the reduction, and tells whether its places are aligned. The kept
 * result comes first among the targets, and the peers' outputs follow in the order of `to`. */
DEVICE bool plan_reduction(int member, const terms &settled, const plait_move &move)
{
    reduction_plan &plan = block.reduction;
    int self = block.lane.member;
    share part = share_of(settled, move);
    place source = source_of(member, settled, 1, part);
    place target = {nullptr, 0};
    int kept = move.keeps ? 1 : 0;
    int to_self = plait_ranks_hold(move.to, self) ? 1 : 0;
    plan.sources[member] = source;
    if (member == self) {
        plan.bytes = part.bytes;
        plan.target_count = kept + (is_direct(settled) ? move.to.count - to_self : 0);
        if (move.keeps) {
            target = place{part.output, 0};
            plan.targets[0] = target;
        }
        if (!is_direct(settled) && reaches_others(move.to)) {
            plan.targets[plan.target_count++] = cell_of(self, settled, self);
        }
    } else if (is_direct(settled) && plait_ranks_hold(move.to, member)) {
        target = place{reinterpret_cast<char *>(block.hellos[member].where[1] + part.offset), 0};
        plan.targets[kept + member - move.to.first - (member > self ? to_self : 0)] = target;
    }
    return is_aligned(source.start, PACK_BYTES) && is_aligned(target.start, PACK_BYTES);
}

DEVICE step_plan outline(const terms &settled, const plait_step &step, int first_copy)
{
    bool is_move = step.kind == PLAIT_STEP_MOVE;
    step_plan plan = {step.stage, first_copy, 0, is_move && step.move.reduces};
    bool done_by_peers = is_direct(settled) && (step.kind == PLAIT_STEP_DEAL || step.stage == 2);
    if (!plan.reduces && !done_by_peers) {
        plan.copy_count = plait_step_move_count(own_shape(), step);
    }
    /* Round 0 comes before the handshake, so it does nothing but stage messages. */
    if (is_move && step.stage == 0 && (is_direct(settled) || !reaches_others(step.move.to))) {
        plan.stage = 1;
    }
    return plan;
}

/* Plans the steps up to `last_stage`: those after stage 0 need the peers' hellos. Each step has a
 * warp of its own to plan it, if there are enough. Ends with a sync_block(). */
DEVICE void plan_steps(const terms &settled, int last_stage)
{
    bool ragged = false;
    FOR_EACH(seat, PLAIT_MAX_STEPS * PLAIT_CUDA_MAX_RANKS)
    {
        int index = seat / PLAIT_CUDA_MAX_RANKS;
        int member = seat % PLAIT_CUDA_MAX_RANKS;
        plait_step step = plait_algorithm_step(settled.algorithm, own_shape(), index);
        step_plan plan = outline(settled, step, index * PLAIT_CUDA_MAX_RANKS);
        if (member == 0) {
            block.steps[index] = plan;
        }
        if (plan.stage > last_stage) {
            continue;
        }
        if (member < plan.copy_count) {
            plan_copy(block.copies[seat], settled, step, member);
        } else if (plan.reduces && member < block.lane.members) {
            ragged |= !plan_reduction(member, settled, step.move);
        }
    }
    ragged = sync_any(ragged);
    if (is_leader()) {
        block.reduction.aligned = !ragged;
    }
    sync_block();
}
