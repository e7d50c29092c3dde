/* What the threads of a block share while they run a strand. */
#pragma once

#include "engine/cuda/kernel/machine.cuh"
#include "engine/cuda/orders.h"

/* A caller's buffer, where each chunk follows the last, or a cell of scratch, which swings between
 * two halves from barrier to barrier. */
struct alignas(16) place {
    char *start;
    uint32_t swing_bytes; /* 0 in a caller's buffer. */
};

/* This strand's share of a move that does not reduce. Either target may be null. */
struct copy_plan {
    place from;
    place sent;
    char *kept;
    size_t bytes;
};

/* This strand's share of the move that reduces. It has a source for each member. */
struct reduction_plan {
    place sources[PLAIT_CUDA_MAX_RANKS];
    place targets[PLAIT_CUDA_MAX_RANKS + 1];
    size_t bytes;
    int target_count;
    bool aligned;
};

struct step_plan {
    int stage;
    int first_copy;
    int copy_count;
    bool reduces;
};

/* The part of a strand's share that a step works on in a round. */
struct chunk {
    size_t offset;
    size_t limit_bytes;
    uint32_t read_half; /* Messages are written to the other half. */
};

/* What the journal and the clock said as a call began. */
struct jottings {
    plait_cuda_entry previous;
    uint64_t told_ns;
    uint64_t busy_ns;
    uint64_t busy_mark;
    uint64_t started_ns;
};

struct block_state {
    const char *orders;
    plait_cuda_lane_orders lane;
    plait_cuda_task task;
    unsigned task_index;
    unsigned strand;

    /* By member. */
    plait_cuda_contact contacts[PLAIT_CUDA_MAX_RANKS];
    plait_cuda_hello hellos[PLAIT_CUDA_MAX_RANKS];

    plait_cuda_strand state;
    uint64_t scalar;
    size_t longest_share_bytes;
    step_plan steps[PLAIT_MAX_STEPS];
    copy_plan copies[PLAIT_MAX_STEPS * PLAIT_CUDA_MAX_RANKS];
    reduction_plan reduction;

    uint32_t absent_ranks;
    uint32_t revoked_ranks;
    uint32_t gone_ranks;
    uint64_t grace_ends_ns;
    jottings jotted;
    uint32_t decision; /* Passes a word from the leader to the other threads. */
};

BLOCK_SHARED block_state block;

/* The thread that does what only one should. */
DEVICE bool is_leader()
{
    return thread_index() == 0;
}

/* Gives all threads the leader's value. */
DEVICE uint32_t leaders(uint32_t value)
{
    sync_block();
    if (is_leader()) {
        block.decision = value;
    }
    sync_block();
    return block.decision;
}

/* Shares the numbers below `count` out among the threads. */
#define FOR_EACH(index, count) \
    NOT_UNROLLED               \
    for (int index = (int)thread_index(); index < (int)(count); index += (int)thread_count())

/* The same, starting with the last thread. */
#define FOR_EACH_FROM_LAST(index, count)                                               \
    NOT_UNROLLED                                                                       \
    for (int index = (int)(thread_count() - 1 - thread_index()); index < (int)(count); \
         index += (int)thread_count())

DEVICE bool is_transfer()
{
    return block.lane.index != PLAIT_CUDA_COLLECTIVE_LANE;
}

DEVICE int rank_in_transfer(int member, const plait_cuda_lane_orders &lane)
{
    return member == lane.member ? lane.rank : plait_cuda_lane_peer(lane.index);
}

DEVICE int rank_of(int member)
{
    return is_transfer() ? rank_in_transfer(member, block.lane) : member;
}

DEVICE plait_shape own_shape()
{
    return plait_shape{block.lane.member, block.lane.members, block.task.signature.root};
}

DEVICE plait_cuda_page *own_page()
{
    return reinterpret_cast<plait_cuda_page *>(block.lane.own.page);
}

DEVICE plait_cuda_board *own_board()
{
    return reinterpret_cast<plait_cuda_board *>(block.lane.own.board);
}

DEVICE plait_cuda_slot *own_slots(unsigned strand)
{
    char *first = reinterpret_cast<char *>(own_page()) + block.lane.slots_at;
    return reinterpret_cast<plait_cuda_slot *>(first) + strand * block.lane.members;
}

DEVICE plait_cuda_strand *saved_state(unsigned strand)
{
    return &own_slots(strand)[block.lane.member].strand;
}

DEVICE plait_cuda_mailbox *inbox(int member)
{
    return &own_slots(block.strand)[member].mailbox;
}

DEVICE plait_cuda_mailbox *outbox(int member)
{
    auto *slots =
        reinterpret_cast<plait_cuda_slot *>(block.contacts[member].page + block.lane.peer_slots_at);
    return &slots[block.strand * block.lane.members + block.lane.member].mailbox;
}

DEVICE bool is_scratch(const place &where)
{
    return where.swing_bytes != 0;
}

DEVICE const char *read_address(const place &where, const chunk &part)
{
    return where.start + (is_scratch(where) ? part.read_half * where.swing_bytes : part.offset);
}

DEVICE char *write_address(const place &where, const chunk &part)
{
    uint32_t half = part.read_half ^ 1;
    return where.start + (is_scratch(where) ? half * where.swing_bytes : part.offset);
}

/* How much of a share of `bytes` falls in the chunk. */
DEVICE size_t bytes_in_chunk(size_t bytes, const chunk &part)
{
    return bytes > part.offset ? plait_min(bytes - part.offset, part.limit_bytes) : 0;
}
