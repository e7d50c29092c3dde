/* Writing calls down; see ../journal.h. Strand 0 notes that a call starts or waits. Its block
 * also notes the end of a lone sprint, and of a call that another follows in the launch.
 * Otherwise the launch's last block does. Where it can be, the work is left to two threads, the
 * *scribe* and the *filer*, whose warps are idle while the leader waits for memory. */
#pragma once

#include "engine/cuda/kernel/block.cuh"

DEVICE bool is_scribe()
{
    return thread_index() == thread_count() / 2;
}

/* In the next warp. */
DEVICE bool is_filer()
{
    return thread_index() == thread_count() / 2 + thread_count() / 16;
}

DEVICE plait_cuda_page *page_of(const plait_cuda_lane_orders &lane)
{
    return reinterpret_cast<plait_cuda_page *>(lane.own.page);
}

DEVICE plait_cuda_journal &journal_of(const plait_cuda_lane_orders &lane)
{
    return page_of(lane)->journal;
}

DEVICE plait_cuda_bulletin &bulletin_of(const plait_cuda_lane_orders &lane)
{
    return reinterpret_cast<plait_cuda_board *>(lane.own.board)->bulletin;
}

DEVICE plait_cuda_entry &latest_of(const plait_cuda_lane_orders &lane)
{
    return journal_of(lane).log.latest[lane.index];
}

DEVICE uint64_t *busy_word(const plait_cuda_lane_orders &lane)
{
    return reinterpret_cast<uint64_t *>(lane.busy_address);
}

DEVICE unsigned ring_of(const plait_cuda_lane_orders &lane)
{
    return lane.index != PLAIT_CUDA_COLLECTIVE_LANE;
}

constexpr unsigned ENTRY_PACKS = sizeof(plait_cuda_entry) / sizeof(pack);

DEVICE plait_cuda_entry load_entry(const plait_cuda_entry &from)
{
    pack packs[ENTRY_PACKS];
    UNROLLED
    for (unsigned i = 0; i < ENTRY_PACKS; i++) {
        packs[i] = load_pack(reinterpret_cast<const char *>(&from) + i * sizeof(pack), true);
    }
    plait_cuda_entry entry;
    memcpy(&entry, packs, sizeof entry);
    return entry;
}

/* To the host, which is to see it while the kernel still runs. */
DEVICE void tell_entry(plait_cuda_entry &to, const plait_cuda_entry &entry)
{
    uint64_t words[PLAIT_CUDA_ENTRY_WORDS];
    memcpy(words, &entry, sizeof entry);
    UNROLLED
    for (unsigned i = 0; i < PLAIT_CUDA_ENTRY_WORDS; i++) {
        store_relaxed(reinterpret_cast<uint64_t *>(&to) + i, words[i]);
    }
}

DEVICE uint32_t whole_us(uint64_t ns)
{
    return (uint32_t)plait_min(ns / 1000, UINT32_MAX);
}

DEVICE uint64_t took_ns(const plait_cuda_entry &call)
{
    return plait_cuda_span_ns(call.started_ns, call.ended_ns);
}

/* Whether to tell. A clock that has jumped back also says yes. */
DEVICE bool is_due(uint64_t now, uint64_t told_ns)
{
    return now - told_ns >= PLAIT_CUDA_TELLING_NS;
}

/* The loads of a start, which the next two need. */
DEVICE void jot(const plait_cuda_lane_orders &lane)
{
    const plait_cuda_journal &journal = journal_of(lane);
    plait_cuda_entry previous = load_entry(latest_of(lane));
    uint64_t told_ns = load_relaxed(&journal.told_ns[lane.index]);
    uint64_t busy_ns = load_relaxed(busy_word(lane));
    uint64_t busy_mark = load_relaxed(&journal.busy_marks[lane.index]);
    block.jotted = jottings{previous, told_ns, busy_ns, busy_mark, now_ns()};
}

DEVICE void file_previous(const plait_cuda_lane_orders &lane, uint64_t place)
{
    const plait_cuda_entry &call = block.jotted.previous;
    if (call.ended_ns == 0) {
        return;
    }
    plait_cuda_journal &journal = journal_of(lane);
    journal.log.past[ring_of(lane)][place % PLAIT_CUDA_LOG_DEPTH] = call;
    plait_cuda_counter &counter =
        journal.counters[plait_cuda_collective_of(&call)][plait_cuda_size_class(call.bytes)];
    add_relaxed(&counter.calls, 1);
    add_relaxed(&counter.bytes, call.bytes);
    add_relaxed(&counter.time_ns, took_ns(call));
}

/* Transfers share one ring, so their places in it are dealt out. */
DEVICE void file_previous_transfer(const plait_cuda_lane_orders &lane)
{
    plait_cuda_journal &journal = journal_of(lane);
    file_previous(lane, atomic_add(&journal.filed_transfers, 1U));
    add_relaxed(&journal.lane_bytes[lane.index], block.jotted.previous.bytes);
}

DEVICE void note_start(const plait_cuda_lane_orders &lane, const plait_cuda_task &task)
{
    const jottings &jotted = block.jotted;
    plait_cuda_entry call = jotted.previous;
    if (call.ended_ns != 0) {
        uint64_t elsewhere_ns =
            plait_cuda_span_ns(took_ns(call), jotted.busy_ns - jotted.busy_mark);
        call.away_us =
            whole_us(plait_cuda_span_ns(call.ended_ns + elsewhere_ns, jotted.started_ns));
    }
    call.number++;
    call.is_replay = lane.number == 0;
    call.enqueued += !call.is_replay;
    call.kind = plait_signature_kind(&task.signature);
    call.count = task.signature.count;
    call.detail = task.signature.counts_hash;
    call.bytes = plait_cuda_task_bytes(&task);
    call.timeout_ns = task.timeout_ns;
    call.started_ns = jotted.started_ns;
    call.lane = lane.index;
    call.seal = plait_cuda_seal(&call);
    call.wait = 0;
    call.ended_ns = 0;
    latest_of(lane) = call;
    journal_of(lane).busy_marks[lane.index] = jotted.busy_ns;
    if (is_due(jotted.started_ns, jotted.told_ns)) {
        tell_entry(bulletin_of(lane).log.latest[lane.index], call);
    }
}

DEVICE void tell_stride(const plait_cuda_lane_orders &lane, const plait_cuda_entry &call)
{
    uint32_t took_us = whole_us(took_ns(call));
    if (call.away_us < PLAIT_CUDA_NOTABLE_US && took_us < PLAIT_CUDA_NOTABLE_US) {
        return;
    }
    plait_cuda_bulletin &bulletin = bulletin_of(lane);
    uint64_t index = atomic_add(&journal_of(lane).stride_count, (uint64_t)1);
    uint64_t *words = bulletin.strides[index % PLAIT_CUDA_STRIDE_DEPTH];
    store_relaxed(&words[0], call.number);
    store_relaxed(&words[1], (uint64_t)call.away_us << 32 | took_us);
    fence_system();
    store_relaxed(&bulletin.stride_count, index + 1);
    fence_system();
}

/* Before the call's own time is added to the busy time. */
DEVICE_APART void tell_end(const plait_cuda_lane_orders &lane, uint64_t now)
{
    plait_cuda_journal &journal = journal_of(lane);
    plait_cuda_log &told = bulletin_of(lane).log;
    uint32_t place = atomic_add(&journal.told[ring_of(lane)], 1U);
    uint64_t busy_ns = load_relaxed(busy_word(lane));
    plait_cuda_entry call = load_entry(latest_of(lane));
    call.ended_ns = now;
    if (lane.index == PLAIT_CUDA_COLLECTIVE_LANE) {
        tell_stride(lane, call);
    }
    tell_entry(told.past[ring_of(lane)][place % PLAIT_CUDA_LOG_DEPTH], call);
    tell_entry(told.latest[lane.index], call);
    store_relaxed(&journal.told_ns[lane.index], now);
    /* What other lanes did during a long call is no part of the gap after it. */
    store_relaxed(&journal.busy_marks[lane.index], busy_ns);
}

/* It waits for no load, unless it tells. */
DEVICE void note_end(const plait_cuda_lane_orders &lane, uint64_t started_ns, uint64_t told_ns)
{
    uint64_t now = now_ns();
    if (is_due(now, told_ns)) {
        tell_end(lane, now);
    }
    store_relaxed(&latest_of(lane).ended_ns, now);
    add_relaxed(busy_word(lane), plait_cuda_span_ns(started_ns, now));
}

/* For a block that may not have seen the call start. */
DEVICE void end_latest(const plait_cuda_lane_orders &lane)
{
    uint64_t started_ns = load_relaxed(&latest_of(lane).started_ns);
    uint64_t told_ns = load_relaxed(&journal_of(lane).told_ns[lane.index]);
    if (load_relaxed(&latest_of(lane).ended_ns) == 0) {
        note_end(lane, started_ns, told_ns);
    }
}

/* ---- For the general code, which has its lane and its task in `block` ---- */

DEVICE_APART void note_task_end()
{
    end_latest(block.lane);
}

/* Within a launch, a call counts as ended once strand 0 goes on to the next. The record stops at a
 * failure: the calls that follow only pass through. */
DEVICE_APART void note_task_start()
{
    plait_cuda_journal &journal = journal_of(block.lane);
    if (block.task_index > 0 && load_relaxed(&own_page()->trap_at_ns) == 0) {
        note_task_end();
    }
    uint64_t trap_at_ns = load_relaxed(&own_page()->trap_at_ns);
    uint64_t place = is_transfer() ? atomic_add(&journal.filed_transfers, 1U) : 0;
    jot(block.lane);
    if (trap_at_ns == 0) {
        const plait_cuda_entry &previous = block.jotted.previous;
        file_previous(block.lane, is_transfer() ? place : previous.number);
        add_relaxed(&journal.lane_bytes[block.lane.index], previous.bytes);
        note_start(block.lane, block.task);
    }
}

DEVICE void tell_latest()
{
    tell_entry(bulletin_of(block.lane).log.latest[block.lane.index],
               load_entry(latest_of(block.lane)));
}

/* For the leader, after a poll that failed. */
DEVICE_APART void note_wait(bool matched)
{
    uint64_t wait = block.absent_ranks | (matched ? PLAIT_CUDA_MATCHED : 0);
    if (block.strand == 0 && block.absent_ranks != 0 &&
        load_relaxed(&latest_of(block.lane).wait) != wait) {
        store_relaxed(&latest_of(block.lane).wait, wait);
        tell_latest();
    }
}

/* A failure is recorded as soon as it is reported, which leaves no time for a fetch. */
DEVICE_APART void tell_all()
{
    NOT_UNROLLED
    for (unsigned i = 0; i < 2 * PLAIT_CUDA_LOG_DEPTH; i++) {
        tell_entry(bulletin_of(block.lane).log.past[i % 2][i / 2],
                   load_entry(journal_of(block.lane).log.past[i % 2][i / 2]));
    }
    tell_latest();
}
