/* One strand of one call, as a machine that can stop at any barrier and go on in another block.
 *
 * A member makes an offer, stages round 0 on the chance that all offers are alike, and reaches the
 * handshake. If they are not, all offer again: first staged instead of direct, then the smallest
 * cell. The rounds follow. A closing barrier ends a call that borrowed memory. */
#pragma once

#include "engine/cuda/kernel/barrier.cuh"
#include "engine/cuda/kernel/pool.cuh"
#include "engine/cuda/kernel/reduce.cuh"

/* The barrier that a strand waits at. */
enum phase : uint32_t {
    IDLE,
    HANDSHAKE,
    BETWEEN_ROUNDS,
    CLOSING,
    STUCK /* None: the calls differ. Strand 0 finds that too, and it alone knows which call. */
};

constexpr uint64_t TALLY_RUNNING = 1;

/* The same in all threads. */
struct progress {
    uint64_t barrier;
    uint64_t round;
    uint64_t rounds;
    uint32_t cell_bytes;
    unsigned hello_turn;
    phase waits_at;
    bool borrows;
};

DEVICE uint64_t tally_of(const progress &now)
{
    return now.barrier << 2 | now.hello_turn << 1;
}

DEVICE progress loaded_progress()
{
    const plait_cuda_strand &state = block.state;
    return progress{state.tally >> 2,   state.round, 0, 0, (unsigned)(state.tally >> 1) & 1,
                    (phase)state.phase, false};
}

/* For the leader. */
DEVICE void stage_instead(uint32_t largest_cell_bytes)
{
    plait_cuda_strand &state = block.state;
    if (state.cell_bytes == PLAIT_CUDA_DIRECT) {
        state.scratch = claim_scratch();
        auto algorithm = (plait_algorithm)block.task.algorithm;
        unsigned cells = plait_cuda_cell_count(algorithm, block.lane.members);
        state.cell_bytes = plait_cuda_cell_within(state.scratch.half_bytes, cells);
    }
    if (state.cell_bytes != PLAIT_CUDA_EITHER) {
        state.cell_bytes = (uint32_t)plait_min(state.cell_bytes, largest_cell_bytes);
    }
}

DEVICE uint64_t read_scalar()
{
    if (!block.task.scalar_is_address) {
        return block.task.scalar;
    }
    unsigned bytes = 1U << plait_type_shift((plait_type)block.task.signature.type);
    pack value = load_ragged(reinterpret_cast<const char *>(block.task.scalar), bytes);
    return value.words[0] | (uint64_t)value.words[1] << 32;
}

/* For the leader: fills block.state for a new call. The claim comes first because nothing here
 * depends on it, so the three trips to memory overlap. */
DEVICE outcome begin()
{
    plait_cuda_strand &state = block.state;
    bool failed = has_failed();
    uint64_t tally = atomic_or(&saved_state(block.strand)->tally, TALLY_RUNNING);
    state = plait_cuda_strand{};
    bool sends = block.task.cell_bytes != PLAIT_CUDA_EITHER;
    state.cell_bytes = sends ? PLAIT_CUDA_DIRECT : PLAIT_CUDA_EITHER;
    if (!block.task.lends) {
        stage_instead(block.task.cell_bytes);
    }
    state.tally = tally;
    if (!failed && (tally & TALLY_RUNNING) == 0) {
        return outcome::UNDECIDED;
    }
    release_scratch(block.lane, state.scratch);
    if (!failed) {
        report(PLAIT_CUDA_OVERLAP, 0, block.lane.member);
    }
    return outcome::FAILED;
}

/* For the leader: fills block.state for a call that an earlier launch or another block began. */
DEVICE outcome resume()
{
    plait_cuda_strand *saved = saved_state(block.strand);
    block.state = *saved;
    if (block.state.phase == IDLE) {
        return has_failed() ? outcome::FAILED : outcome::DONE;
    }
    saved->phase = IDLE;
    if (minds_gates()) {
        store_relaxed<uint64_t>(&own_board()->lanes[block.lane.index].parked_at, 0);
    }
    return outcome::UNDECIDED;
}

DEVICE void save_strand(plait_cuda_strand &saved, const progress &now, uint32_t cell_bytes,
                        const plait_cuda_scratch &scratch, uint64_t waiting_since_ns)
{
    saved.tally = tally_of(now) | TALLY_RUNNING;
    saved.round = now.round;
    saved.waiting_since_ns = waiting_since_ns;
    saved.phase = now.waits_at;
    saved.cell_bytes = cell_bytes;
    saved.scratch = scratch;
}

/* For the leader. */
DEVICE void suspend(const progress &now)
{
    const plait_cuda_strand &state = block.state;
    save_strand(*saved_state(block.strand), now, state.cell_bytes, state.scratch,
                state.waiting_since_ns);
    if (minds_gates()) {
        plait_cuda_lane_news &news = own_board()->lanes[block.lane.index];
        store_relaxed(&news.parked_timeout_ns, block.task.timeout_ns);
        store_relaxed(&news.parked_at, now.barrier);
    }
}

DEVICE void abandon(const progress &now)
{
    revoke();
    if (is_leader()) {
        if (block.state.cell_bytes == PLAIT_CUDA_DIRECT) {
            outwait_writers(now.waits_at == CLOSING ? now.barrier - 1 : now.barrier);
        }
        release_scratch(block.lane, block.state.scratch);
    }
}

/* A round reads the half of the scratch that was written before the last barrier, and writes the
 * other. That holds from call to call too, which is why spare scratch needs no closing barrier. */
DEVICE void run_round(const progress &now)
{
    size_t cell_bytes = now.cell_bytes == PLAIT_CUDA_DIRECT ? SIZE_MAX : now.cell_bytes;
    unsigned turn = thread_index() / WARP_THREADS;
    NOT_UNROLLED
    for (int index = 0; index < PLAIT_MAX_STEPS; index++) {
        const step_plan &step = block.steps[index];
        if (now.round < (uint64_t)step.stage) {
            continue;
        }
        size_t offset = (now.round - (uint64_t)step.stage) * now.cell_bytes;
        chunk part = {offset, cell_bytes, (uint32_t)now.barrier % 2};
        if (step.reduces) {
            const plait_signature &call = block.task.signature;
            sum_shape shape = {block.lane.members, 0, block.reduction.target_count,
                               (plait_op)call.op};
            turn = reduce_apart((plait_type)call.type, shape, block.reduction.aligned, part, turn);
        } else if (step.copy_count > 0) {
            copy_pieces<false>(step.first_copy, (unsigned)step.copy_count,
                               block.longest_share_bytes, part, turn);
        }
    }
}

DEVICE size_t longest_share(const terms &settled, uint64_t longest_bytes)
{
    plait_layout whole = {longest_bytes, longest_bytes, nullptr};
    size_t block_bytes = plait_layout_for(settled.algorithm, whole, block.lane.members).block_bytes;
    return plait_cuda_share_bytes(block_bytes, block.task.strands);
}

/* Ends with a sync_block(). */
DEVICE void write_hellos(const progress &now, bool to_peers)
{
    FOR_EACH(member, block.lane.members)
    {
        plait_cuda_hello hello = hello_to(member);
        if (member == block.lane.member) {
            block.hellos[member] = hello;
        } else if (to_peers) {
            outbox(member)->hellos[now.hello_turn] = hello;
        }
    }
    sync_block();
}

/* Plans round 0 for this member's offer, or all rounds for what the members have settled on. */
DEVICE void plan_rounds(progress &now, uint64_t longest_bytes)
{
    terms settled = terms_for(now.cell_bytes);
    size_t share_bytes = longest_share(settled, longest_bytes);
    if (is_leader()) {
        block.longest_share_bytes = share_bytes;
    }
    sync_block();
    now.rounds = is_direct(settled)
                     ? 2
                     : plait_cuda_round_count(settled.algorithm, share_bytes, settled.cell_bytes);
    plan_steps(settled, now.round == 0 ? 0 : PLAIT_MAX_STEPS);
}

/* What a strand does next, once it is past a barrier. */
enum class next {
    OFFER,
    PLAN,
    WORK,
    REACH,
    WAIT,
    FINISH,
    FAIL
};

DEVICE next offer(progress &now, uint64_t &longest_bytes)
{
    now.hello_turn ^= 1;
    now.round = 0;
    now.waits_at = HANDSHAKE;
    now.cell_bytes = block.state.cell_bytes;
    write_hellos(now, true);
    longest_bytes = block.hellos[block.lane.member].longest_bytes;
    bool stages = now.cell_bytes != PLAIT_CUDA_DIRECT && now.cell_bytes != PLAIT_CUDA_EITHER;
    return stages ? next::PLAN : next::REACH;
}

/* After the handshake, and again after each resumption, since the plan is not saved. */
DEVICE next settle(progress &now, uint64_t &longest_bytes)
{
    if (!read_hellos(now.hello_turn)) {
        now.waits_at = STUCK;
        if (block.strand == 0 && is_leader()) {
            report_mismatch();
        }
        return block.strand == 0 ? next::FAIL : next::WAIT;
    }
    offers all = compare_offers();
    if (!all.alike) {
        if (is_leader()) {
            stage_instead(all.cell_bytes);
        }
        sync_block();
        return next::OFFER;
    }
    if (now.waits_at == HANDSHAKE) {
        now.waits_at = BETWEEN_ROUNDS;
        now.round = 1;
    }
    now.cell_bytes = all.cell_bytes;
    now.borrows = all.borrows;
    longest_bytes = all.longest_bytes;
    return next::PLAN;
}

DEVICE next after_round(progress &now)
{
    now.round++;
    if (now.waits_at == HANDSHAKE || now.round < now.rounds) {
        return next::REACH;
    }
    now.waits_at = CLOSING;
    return now.borrows ? next::REACH : next::FINISH;
}

/* Each action appears once, so that all of it can be inlined without copies. */
DEVICE outcome advance(progress &now, next action, patience limit)
{
    uint64_t longest_bytes = 0;
    bool planned = false;
    for (;;) {
        if (action == next::OFFER) {
            action = offer(now, longest_bytes);
        }
        if (action == next::PLAN) {
            plan_rounds(now, longest_bytes);
            planned = now.waits_at != HANDSHAKE;
            action = next::WORK;
        }
        if (action == next::WORK) {
            run_round(now);
            action = after_round(now);
        }
        if (action == next::FINISH || action == next::FAIL) {
            return action == next::FINISH ? outcome::DONE : outcome::FAILED;
        }
        if (action == next::REACH) {
            reach(++now.barrier);
        }
        outcome waited = await(now.waits_at == STUCK ? NO_BARRIER : now.barrier, limit,
                               now.waits_at != HANDSHAKE);
        if (waited != outcome::DONE || now.waits_at == CLOSING) {
            return waited;
        }
        action = planned ? next::WORK : settle(now, longest_bytes);
    }
}

/* Runs block.strand of block.task for as long as `limit` allows. */
DEVICE outcome run_strand(bool resumes, patience limit)
{
    if (is_leader()) {
        block.absent_ranks = 0;
        block.revoked_ranks = 0;
        block.gone_ranks = 0;
        block.scalar = read_scalar();
        block.decision = (uint32_t)(resumes ? resume() : begin());
    }
    if (is_scribe() && block.strand == 0 && !resumes) {
        note_task_start();
    }
    sync_block();
    auto result = (outcome)block.decision;
    if (result != outcome::UNDECIDED) {
        return result;
    }
    progress now = loaded_progress();
    if (resumes) {
        write_hellos(now, false);
    }
    result = advance(now, resumes ? next::WAIT : next::OFFER, limit);
    if (result == outcome::FAILED) {
        abandon(now);
    } else if (is_leader() && result == outcome::SUSPENDED) {
        suspend(now);
    } else if (is_leader()) {
        release_scratch(block.lane, block.state.scratch);
        saved_state(block.strand)->tally = tally_of(now);
    }
    return result;
}
