/* A strand of a call with even blocks, straight through. The host has walked the steps, so this
 * does in a few hundred instructions what takes strand.cuh thousands.
 *
 * It speaks the same protocol, and handles nothing unusual. If a peer is late, differs or fails, it
 * suspends the strand at that barrier, and strand.cuh resumes it. */
#pragma once

#include "engine/cuda/kernel/strand.cuh"

enum class sprint_end {
    NOT_BEGUN,
    SUSPENDED,
    DONE
};

/* Where block.copies has the moves that stage messages, and those that collect them. */
constexpr int SENDS = 0;
constexpr int COLLECTS = PLAIT_CUDA_MAX_RANKS;

/* One strand of one call. All that takes a leg is inlined, so the compiler drops the code that its
 * `kind` rules out, and finds a lone call's orders at fixed places. */
struct leg {
    const char *orders;
    const plait_cuda_lane_orders &lane;
    const plait_cuda_task &task;
    const plait_cuda_route &route;
    unsigned strand;
    plait_cuda_sprints kind;
    bool ends_call;   /* Its end is noted as the call's; see journal.cuh. */
    bool ends_launch; /* It is this block's last. */
};

DEVICE bool is_usual(const leg &call)
{
    return call.kind == PLAIT_CUDA_USUAL_SPRINT;
}

DEVICE bool is_transfer(const leg &call)
{
    return call.kind == PLAIT_CUDA_ALL_SPRINT && call.lane.index != PLAIT_CUDA_COLLECTIVE_LANE;
}

DEVICE plait_cuda_slot *strand_slots(uint64_t first_address, const leg &call)
{
    return reinterpret_cast<plait_cuda_slot *>(first_address) + call.strand * call.lane.members;
}

DEVICE plait_cuda_slot &own_slot(const leg &call, int member)
{
    return strand_slots(call.lane.own.page + call.lane.slots_at, call)[member];
}

DEVICE plait_cuda_mailbox &mailbox_at(int member, const leg &call)
{
    uint64_t first_address = block.contacts[member].page + call.lane.peer_slots_at;
    return strand_slots(first_address, call)[call.lane.member].mailbox;
}

/* A member's place in a list of moves: the next rank is first, and this one last. */
DEVICE int move_of(int member, const leg &call)
{
    int after = member - call.lane.member - 1;
    return after < 0 ? after + call.lane.members : after;
}

DEVICE size_t share_offset(const leg &call)
{
    return call.strand * call.route.share_bytes;
}

/* This strand's share of one of the call's blocks. */
DEVICE plait_span share_in(int index, const leg &call)
{
    size_t block_offset = index * call.route.block_bytes;
    size_t end = plait_min(block_offset + call.route.block_bytes, call.route.total_bytes);
    size_t offset = block_offset + share_offset(call);
    return plait_span{offset, offset < end ? plait_min(end - offset, call.route.share_bytes) : 0};
}

DEVICE char *address_in(const plait_cuda_buffer &buffer, size_t offset)
{
    return reinterpret_cast<char *>(buffer.address + offset);
}

DEVICE place own_input(const leg &call)
{
    return place{address_in(call.task.input, call.route.own_input_at + share_offset(call)), 0};
}

DEVICE char *own_output(const leg &call)
{
    return address_in(call.task.output, call.route.own_output_at + share_offset(call));
}

DEVICE bool sends_nothing(const leg &call)
{
    return call.task.cell_bytes == PLAIT_CUDA_EITHER;
}

/* What claim_scratch() takes if nothing is in its way. */
DEVICE plait_cuda_scratch usual_scratch(const leg &call)
{
    if (call.task.lends || sends_nothing(call)) {
        return plait_cuda_scratch{};
    }
    if (call.task.units == 0) {
        return spare_scratch(call.lane, call.strand);
    }
    uint32_t first_unit = usual_first_unit(call.lane, call.strand, call.task.units);
    return pooled_scratch(call.lane, first_unit, call.task.units);
}

DEVICE uint32_t offered_cell_bytes(const leg &call)
{
    return sends_nothing(call) ? PLAIT_CUDA_EITHER : call.route.cell_bytes;
}

DEVICE place own_cell(int index, const leg &call)
{
    plait_cuda_scratch scratch = usual_scratch(call);
    uint64_t base = scratch.units != 0 ? call.lane.own.pool : call.lane.own.page;
    return place{reinterpret_cast<char *>(base + scratch.offset + index * call.route.cell_bytes),
                 scratch.half_bytes};
}

/* Needs nothing that an earlier kernel writes. */
DEVICE void plan_sends(const leg &call)
{
    FOR_EACH(member, call.lane.members)
    {
        int rank = is_transfer(call) ? rank_in_transfer(member, call.lane) : member;
        block.contacts[member] = page_of(call.lane)->contacts[rank];
        int index = call.route.deals ? member : 0;
        plait_span part = share_in(index, call);
        block.copies[SENDS + move_of(member, call)] = copy_plan{
            place{address_in(call.task.input, part.offset), 0},
            own_cell(index, call),
            call.route.keeps_sent ? own_output(call) : nullptr,
            part.bytes,
        };
    }
    sync_block();
}

/* For the leader: does as begin() if that is all there is to it. */
DEVICE bool try_begin(const leg &call)
{
    auto *page = reinterpret_cast<plait_cuda_page *>(call.lane.own.page);
    uint64_t *saved_tally = &own_slot(call, call.lane.member).strand.tally;
    plait_cuda_scratch scratch = usual_scratch(call);
    uint32_t *word = bitmap_word(call.lane, scratch.first_unit);
    uint32_t bits = unit_bits(scratch.first_unit, scratch.units);

    uint64_t trap_at_ns = load_relaxed(&page->trap_at_ns);
    uint64_t tally = atomic_or(saved_tally, TALLY_RUNNING);
    uint32_t taken = bits != 0 ? atomic_or(word, bits) & bits : 0;
    block.state.tally = tally;
    if (trap_at_ns == 0 && (tally & TALLY_RUNNING) == 0 && taken == 0) {
        return true;
    }
    if ((tally & TALLY_RUNNING) == 0) {
        store_relaxed(saved_tally, tally);
    }
    if (bits != taken) {
        atomic_and(word, ~(bits & ~taken));
    }
    return false;
}

DEVICE uint64_t lent_address(int member, const plait_cuda_buffer &buffer, const leg &call)
{
    if (buffer.lent_at == 0) {
        return buffer.address;
    }
    return reinterpret_cast<const uint64_t *>(call.orders + buffer.lent_at)[member];
}

DEVICE uint64_t claimed_kind(const leg &call)
{
    const plait_signature &signature = call.task.signature;
    return is_transfer(call) ? signature.type : plait_signature_kind(&signature);
}

/* As hello_to(). */
DEVICE plait_cuda_hello usual_hello(int member, const leg &call)
{
    const plait_cuda_task &task = call.task;
    plait_cuda_scratch scratch = usual_scratch(call);
    plait_cuda_hello hello = {
        claimed_kind(call),
        task.signature.count,
        task.signature.counts_hash,
        plait_max(task.input.block_bytes, task.output.block_bytes),
        0,
        offered_cell_bytes(call),
        scratch.units != 0,
        {scratch.offset, scratch.half_bytes},
    };
    if (hello.cell_bytes == PLAIT_CUDA_DIRECT) {
        size_t offset = plait_min(member * call.route.block_bytes, call.route.total_bytes);
        hello.where[0] = lent_address(member, task.input, call) + (call.route.deals ? offset : 0);
        hello.where[1] = lent_address(member, task.output, call) + (call.route.slices ? offset : 0);
    }
    return hello;
}

DEVICE bool details_match(uint64_t theirs, const leg &call)
{
    uint64_t own = call.task.signature.counts_hash;
    if (!is_transfer(call)) {
        return theirs == own;
    }
    return call.lane.member == PLAIT_CUDA_SENDER ? tags_match(own, theirs)
                                                 : tags_match(theirs, own);
}

/* Whether the peer makes the same call on the expected terms. */
DEVICE bool is_alike(const plait_cuda_hello &theirs, const leg &call)
{
    const plait_signature &own = call.task.signature;
    bool pooled = !call.task.lends && call.task.units != 0;
    bool may_be_ragged = !is_usual(call) && !(call.route.is_aligned && call.route.target_count > 0);
    bool offer_fits = theirs.cell_bytes == call.route.cell_bytes && theirs.pooled == pooled &&
                      (may_be_ragged || (theirs.where[0] | theirs.where[1]) % PACK_BYTES == 0);
    return theirs.kind == claimed_kind(call) && theirs.count == own.count &&
           details_match(theirs.detail, call) &&
           (offer_fits || theirs.cell_bytes == PLAIT_CUDA_EITHER);
}

/* As source_of(), plan_copy() and plan_reduction(), for one peer. */
DEVICE void plan_peer(int member, const plait_cuda_hello &hello, const leg &call)
{
    place message = {reinterpret_cast<char *>(hello.where[0] + share_offset(call)), 0};
    place result = message;
    int move = move_of(member, call);
    if (!call.task.lends) {
        uint64_t base = hello.pooled ? block.contacts[member].pool : block.contacts[member].page;
        uint32_t stride = call.route.deals ? call.route.cell_bytes : 0;
        char *first_cell = reinterpret_cast<char *>(base + hello.where[0]);
        message = place{first_cell + call.lane.member * stride, (uint32_t)hello.where[1]};
        result = place{first_cell + member * stride, (uint32_t)hello.where[1]};
    } else if (call.route.slices) {
        block.reduction.targets[1 + move] =
            place{reinterpret_cast<char *>(hello.where[1] + share_offset(call)), 0};
    }
    plait_span part = share_in(call.route.collects_blocks ? member : 0, call);
    block.reduction.sources[member] = message;
    block.copies[COLLECTS + move] =
        copy_plan{call.route.slices ? result : message, place{},
                  address_in(call.task.output, part.offset), part.bytes};
}

DEVICE void plan_self(const leg &call)
{
    int self = call.lane.member;
    size_t bytes = share_in(call.route.deals ? self : 0, call).bytes;
    block.copies[COLLECTS + move_of(self, call)] =
        copy_plan{own_input(call), place{}, own_output(call), bytes};
    block.reduction.sources[self] = own_input(call);
    block.reduction.targets[0] = place{own_output(call), 0};
    block.reduction.bytes = bytes;
    if (!call.task.lends) {
        block.reduction.targets[1] = own_cell(self, call);
    }
}

/* As reach(), and then waits a short while. Tells whether the peer has come. */
DEVICE bool meet(int member, uint64_t barrier, const leg &call)
{
    store_release(&mailbox_at(member, call).flag, barrier, call.lane.on_one_gpu);
    const uint64_t *word = &own_slot(call, member).mailbox.flag;
    uint64_t flag = 0;
    NOT_UNROLLED
    for (unsigned i = 0; i < SPRINT_POLLS; i++) {
        flag = load_acquire(word, call.lane.on_one_gpu);
        if (flag >= barrier) {
            break;
        }
        between_polls();
    }
    return flag >= barrier && flag != PLAIT_CUDA_REVOKED;
}

/* Whether all members have reached the barrier. */
DEVICE bool pass_barrier(uint64_t barrier, const leg &call)
{
    sync_block();
    bool lacks = false;
    FOR_EACH(member, call.lane.members)
    {
        lacks |= member != call.lane.member && !meet(member, barrier, call);
    }
    return !sync_any(lacks);
}

/* Whether all hellos are as expected. If so, the plan is complete. */
DEVICE bool plan_peers(unsigned hello_turn, const leg &call)
{
    bool differs = false;
    FOR_EACH(member, call.lane.members)
    {
        if (member != call.lane.member) {
            plait_cuda_hello theirs = own_slot(call, member).mailbox.hellos[hello_turn];
            differs |= !is_alike(theirs, call);
            plan_peer(member, theirs, call);
        }
    }
    return !sync_any(differs);
}

DEVICE chunk chunk_at(int stage, const progress &now, const leg &call)
{
    size_t limit_bytes = call.task.lends ? SIZE_MAX : call.route.cell_bytes;
    size_t offset = (now.round - stage) * call.route.cell_bytes;
    return chunk{offset, limit_bytes, (uint32_t)now.barrier % 2};
}

DEVICE void sprint_reduction(const chunk &part, const leg &call, unsigned &turn)
{
    auto type = (plait_type)call.task.signature.type;
    sum_shape shape = {call.lane.members, call.route.first_target, call.route.target_count,
                       (plait_op)call.task.signature.op};
    if (is_usual(call)) {
        sum_step(type, shape, part, bytes_in_chunk(block.reduction.bytes, part), turn);
    } else if (call.kind == PLAIT_CUDA_LONE_SPRINT) {
        reduce_step(type, shape, call.route.is_aligned, part, turn);
    } else {
        turn = reduce_apart(type, shape, call.route.is_aligned, part, turn);
    }
}

DEVICE void sprint_copies(int first, unsigned moves, const chunk &part, const leg &call,
                          unsigned &turn)
{
    if (is_usual(call)) {
        copy_pieces<true>(first, moves, call.route.share_bytes, part, turn);
    } else {
        copy_pieces<false>(first, moves, call.route.share_bytes, part, turn);
    }
}

DEVICE void sprint_round(const progress &now, const leg &call)
{
    const plait_cuda_route &route = call.route;
    unsigned turn = thread_index() / WARP_THREADS;
    if (route.target_count > 0 && now.round >= 1) {
        sprint_reduction(chunk_at(1, now, call), call, turn);
    }
    if (route.send_count > 0) {
        sprint_copies(SENDS, route.send_count, chunk_at(0, now, call), call, turn);
    }
    int collect_stage = route.slices ? 2 : 1;
    if (route.collect_count > 0 && now.round >= (uint64_t)collect_stage) {
        sprint_copies(COLLECTS + route.first_collect, route.collect_count,
                      chunk_at(collect_stage, now, call), call, turn);
    }
}

/* The last warp, since the first has the first piece to copy. */
DEVICE void greet(const progress &now, const leg &call)
{
    FOR_EACH_FROM_LAST(member, call.lane.members)
    {
        if (member == call.lane.member) {
            plan_self(call);
        } else {
            mailbox_at(member, call).hellos[now.hello_turn] = usual_hello(member, call);
        }
    }
}

/* Whether this thread has a part in noting the call's start. The hint keeps that code out of the
 * way of the others, whose time goes mostly on fetching instructions. */
DEVICE bool notes_start(bool has_role, const leg &call)
{
    return PLAIT_UNLIKELY(has_role && call.strand == 0);
}

/* Just after the handshake, only the first warp has work, and no fence is near that would wait for
 * these stores. */
DEVICE void note_sprint(const leg &call)
{
    if (is_filer() && is_transfer(call)) {
        file_previous_transfer(call.lane);
    } else if (is_filer()) {
        file_previous(call.lane, block.jotted.previous.number);
    }
    if (is_scribe()) {
        note_start(call.lane, call.task);
    }
}

/* False if the strand stands at a barrier. */
DEVICE bool sprint_rounds(progress &now, const leg &call)
{
    bool borrows = call.task.lends || call.task.units != 0;
    for (;;) {
        sprint_round(now, call);
        if (++now.round == call.route.rounds) {
            if (!borrows) {
                return true;
            }
            now.waits_at = CLOSING;
        }
        now.barrier++;
        bool passed = pass_barrier(now.barrier, call);
        if (notes_start(now.waits_at == HANDSHAKE && (is_scribe() || is_filer()), call)) {
            note_sprint(call);
        }
        if (!passed || now.waits_at == CLOSING) {
            return passed;
        }
        if (now.waits_at == HANDSHAKE) {
            if (!plan_peers(now.hello_turn, call)) {
                return false;
            }
            /* The peers' blocks have their places on the GPU, so the next kernel can take none. */
            if (call.ends_launch) {
                let_next_kernel_start();
            }
            now.waits_at = BETWEEN_ROUNDS;
        }
    }
}

/* For the leader. */
DEVICE void leave_strand(const progress &now, bool done, const leg &call)
{
    plait_cuda_strand &saved = own_slot(call, call.lane.member).strand;
    plait_cuda_scratch scratch = usual_scratch(call);
    if (done) {
        release_scratch(call.lane, scratch);
        saved.tally = tally_of(now);
    } else {
        save_strand(saved, now, offered_cell_bytes(call), scratch, 0);
    }
}

DEVICE sprint_end sprint(const leg &call)
{
    plan_sends(call);
    wait_for_previous_kernel();
    if (notes_start(is_scribe(), call)) {
        jot(call.lane);
    }
    if (sync_any(is_leader() && !try_begin(call))) {
        return sprint_end::NOT_BEGUN;
    }
    progress now = {};
    now.barrier = block.state.tally >> 2;
    now.hello_turn = ((unsigned)(block.state.tally >> 1) & 1) ^ 1;
    now.waits_at = HANDSHAKE;
    greet(now, call);
    bool done = sprint_rounds(now, call);
    if (is_leader()) {
        leave_strand(now, done, call);
    }
    /* No strand has more to move than the first. */
    if (PLAIT_UNLIKELY(done && is_scribe() && call.ends_call)) {
        note_end(call.lane, block.jotted.started_ns, block.jotted.told_ns);
    }
    return done ? sprint_end::DONE : sprint_end::SUSPENDED;
}
