/* The memory that ranks, kernels and the host share. docs/internals/gpu.md tells the story.
 *
 * lane     Calls that keep their order: the collectives, the sends to one peer, or the receives
 * from one. A lane's *members* are all ranks, or a sender (0) and a receiver (1). strand   An
 * independent share of a call, run by one thread block. Strand s meets only strand s of the other
 * members, at numbered *barriers*. The first barrier of a call is its handshake. page     A rank's
 * memory for one communicator, where peers leave flags and hellos. pool     A process's scratch on
 * one GPU, of which running strands claim parts. board    A rank's pinned host memory for one
 * communicator. */
#ifndef PLAIT_ENGINE_CUDA_PROTOCOL_H
#define PLAIT_ENGINE_CUDA_PROTOCOL_H

#include "engine/cuda/journal.h"

#include <stdalign.h>

/* ---- The page ------------------------------------------------------------------------------- */

/* Values of `cell_bytes` that are no size. */
#define PLAIT_CUDA_DIRECT 0U          /* Peers can use this member's buffers in place. */
#define PLAIT_CUDA_EITHER 0xffffffffU /* This member sends nothing, so either way suits it. */

/* What one member tells another at a handshake. */
typedef struct plait_cuda_hello {
    alignas(16) uint64_t kind; /* plait_signature_kind(), or the type of a transfer. */
    uint64_t count;            /* In an alltoallv, the bytes that the writer sends the reader. */
    uint64_t detail;           /* The counts' hash, the tag, or the bytes expected in return. */
    uint64_t longest_bytes;    /* The writer's longest block. */
    uint64_t scalar;

    /* The writer's offer: scratch that holds this much of each message in a round. */
    uint32_t cell_bytes;
    uint32_t pooled; /* The scratch is in the pool, not in the page. */

    /* Direct: the input block that the reader reads and the output block that it writes, at the
     * reader's addresses. Else: the scratch's offset, and the size of each of its two halves. */
    uint64_t where[2];
} plait_cuda_hello;

/* A flag counts the barriers that its writer has reached. This value says that the writer has left
 * a failed call: its memory is no longer to be trusted or written. */
#define PLAIT_CUDA_REVOKED UINT64_MAX

/* Written by one peer. Handshakes use the two hellos in turn, as a peer can be one ahead. */
typedef struct plait_cuda_mailbox {
    plait_cuda_hello hellos[2];
    uint64_t flag;
} plait_cuda_mailbox;

typedef struct plait_cuda_scratch {
    uint32_t offset;
    uint32_t half_bytes;
    uint32_t first_unit;
    uint32_t units; /* Claimed of the pool; 0 for scratch in the page. */
} plait_cuda_scratch;

/* What a strand keeps between calls, and between the launches of one call. It is here, not in the
 * kernel's arguments, because a graph freezes those. */
typedef struct plait_cuda_strand {
    uint64_t tally; /* Barriers so far << 2 | the hello in turn << 1 | a call is running. */
    uint64_t round;
    uint64_t waiting_since_ns;
    uint32_t phase; /* 0 unless a call is suspended. */
    uint32_t cell_bytes;
    plait_cuda_scratch scratch;
    uint32_t left_at; /* Where the block with this strand's number left off; 0 if it did not. */
} plait_cuda_strand;

/* A strand has one slot for each member. Its own holds its state. */
typedef union plait_cuda_slot {
    plait_cuda_mailbox mailbox;
    plait_cuda_strand strand;
} plait_cuda_slot;

/* Where a rank's memory is, at this rank's addresses. */
typedef struct plait_cuda_contact {
    uint64_t page;
    uint64_t pool;
    uint64_t board;
} plait_cuda_contact;

/* The start of a page. Slots and spare scratch follow; see geometry.h. */
typedef struct plait_cuda_page {
    uint64_t trap_at_ns; /* 0 until a kernel of this rank has met a failure. */
    uint32_t reported;
    uint32_t departures[PLAIT_CUDA_MAX_LANES]; /* Of the blocks of the running launch. */
    uint64_t calls[PLAIT_CUDA_MAX_LANES];      /* Finished so far. */
    uint64_t finished[PLAIT_CUDA_MAX_LANES]; /* The latest launch to end. Replays have no number. */
    plait_cuda_contact contacts[PLAIT_CUDA_MAX_RANKS];
    plait_cuda_journal journal;
} plait_cuda_page;

/* ---- The pool ------------------------------------------------------------------------------- */

/* A pool is cut into units. Unit 0 holds a bitmap of the claimed ones, itself included. A claim is
 * a power of two of units, aligned, within one word of the bitmap. */
#define PLAIT_CUDA_UNITS_PER_WORD 32U

/* The first word covers the bitmap itself, so claims start at the second. The last words are a
 * reserve for claims of one unit: large calls can take all the rest, and a strand with no unit is
 * far slower than one with a single unit. */
#define PLAIT_CUDA_COMMON_WORDS 33U
#define PLAIT_CUDA_POOL_WORDS (PLAIT_CUDA_COMMON_WORDS + 12U)
#define PLAIT_CUDA_COMMON_UNITS (PLAIT_CUDA_COMMON_WORDS * PLAIT_CUDA_UNITS_PER_WORD)
#define PLAIT_CUDA_POOL_UNITS (PLAIT_CUDA_POOL_WORDS * PLAIT_CUDA_UNITS_PER_WORD)

/* Also in unit 0; see plait_cuda_lane_orders.busy_address. */
#define PLAIT_CUDA_BUSY_AT 256U

/* ---- The board ------------------------------------------------------------------------------ */

typedef enum plait_cuda_cause {
    PLAIT_CUDA_NO_CAUSE,
    PLAIT_CUDA_CALLS_DIFFER,
    PLAIT_CUDA_PAIR_DIFFERS, /* A send and its receive, or two ranks of an alltoallv. */
    PLAIT_CUDA_PEER_LEFT,
    PLAIT_CUDA_TOO_LATE,
    PLAIT_CUDA_OVERLAP /* Two calls of one lane ran at once. */
} plait_cuda_cause;

typedef struct plait_cuda_claim {
    uint64_t kind;
    uint64_t count;
    uint64_t detail;
} plait_cuda_claim;

/* The first failure that a kernel met. `cause` is written last. */
typedef struct plait_cuda_report {
    uint32_t cause;
    uint32_t lane;
    uint32_t ranks; /* Those that the cause is about. */
    uint64_t number;
    uint64_t timeout_ns;
    plait_cuda_claim own;                           /* As told to the lowest of `ranks`. */
    plait_cuda_claim members[PLAIT_CUDA_MAX_RANKS]; /* If the calls differ. */
} plait_cuda_report;

/* A stream waits for a gate to be other than 0. The peer sets the byte of a barrier's parity on
 * reaching it; this rank clears the other byte before it reaches the barrier itself, and so before
 * the peer can reach the next. Gates only save spinning: flags alone decide what a kernel does. */
typedef union plait_cuda_gate {
    uint32_t word;
    struct {
        uint8_t reached[2];
        uint8_t forced; /* By the host, when there is no point in waiting. */
    } bytes;
} plait_cuda_gate;

typedef struct plait_cuda_lane_news {
    /* As in the page, but only of launches that fail or are asked to tell: a kernel that has
     * written host memory takes longer to end. */
    uint64_t finished;
    uint64_t spoiled; /* The number of the first launch that failed, or 0. */

    /* While the stream waits at the gates: for which barrier, and how long it may. Else 0. */
    uint64_t parked_at;
    uint64_t parked_timeout_ns;

    uint64_t kept_waiting; /* How many calls have had to wait long for a peer to come. */
} plait_cuda_lane_news;

typedef struct plait_cuda_board {
    /* From the host to kernels. */
    uint32_t failed;
    uint32_t released;
    uint32_t gone_ranks;
    uint32_t killed_ranks; /* No call that still waits will finish. */
    uint32_t runs_phases;  /* Of the collective that is crossing islands; see relay/phases.h. */

    /* From kernels to the host. */
    plait_cuda_report report;
    plait_cuda_lane_news lanes[PLAIT_CUDA_MAX_LANES];
    plait_cuda_bulletin bulletin;
    uint32_t trapped; /* The context's error is Plait's own doing. */

    /* From peers. */
    plait_cuda_gate gates[PLAIT_CUDA_MAX_RANKS + PLAIT_CUDA_MAX_LANES];
} plait_cuda_board;

/* The gate that `member` of `lane` opens. */
PLAIT_PURE int plait_cuda_gate_index(int lane, int member)
{
    return lane == PLAIT_CUDA_COLLECTIVE_LANE ? member : PLAIT_CUDA_MAX_RANKS + lane;
}

#endif
