/* The argument of a launch: what each lane has to do. One launch serves all the lanes of a group on
 * one GPU, since nothing makes separate launches run side by side.
 *
 * The head is followed by its lanes, then by the tasks and arrays of each. Fields that end in
 * `_at` are offsets: into the orders, or into a page where it says so. */
#ifndef PLAIT_ENGINE_CUDA_ORDERS_H
#define PLAIT_ENGINE_CUDA_ORDERS_H

#include "algo/layout.h"
#include "algo/signature.h"
#include "engine/cuda/protocol.h"
#include "engine/relay/hatch.h"
#include "plait.h"

#define PLAIT_CUDA_THREADS 512
#define PLAIT_CUDA_BLOCKS_PER_MULTIPROCESSOR 2

/* A launch costs more once its argument is declared larger than 4 KiB, so there is a kernel for
 * each size. A lone call has two more, whose registers no other sprint competes for. */
#define PLAIT_CUDA_SMALL_ORDERS 4000
#define PLAIT_CUDA_LARGE_ORDERS 32752

/* Shares and cells are whole cache lines of the GPU, where there is room. */
#define PLAIT_CUDA_LINE_BYTES ((size_t)128)
#define PLAIT_CUDA_PACK_BYTES ((size_t)16)

/* The strands that one launch hands on to the next. */
typedef enum plait_cuda_handover {
    PLAIT_CUDA_NO_STRAND,
    PLAIT_CUDA_EVERY_STRAND, /* At whatever barrier it would have to wait. */
    PLAIT_CUDA_FIRST_STRAND  /* Once its peers have come; see usher.h. */
} plait_cuda_handover;

/* Which calls of a launch kernel/sprint.cuh runs. */
typedef enum plait_cuda_sprints {
    PLAIT_CUDA_NO_SPRINT,
    PLAIT_CUDA_LONE_SPRINT,  /* The orders are a plait_cuda_one_call. */
    PLAIT_CUDA_USUAL_SPRINT, /* Likewise, of whole, aligned packs, and any sum is a usual one. */
    PLAIT_CUDA_ALL_SPRINT    /* Every task of every lane has a route. */
} plait_cuda_sprints;

typedef struct plait_cuda_orders {
    uint16_t lane_count;
    uint16_t porters_at; /* Their orders; 0 if the launch has none. */
    uint8_t resumes;     /* The strands that an earlier launch began. */
    uint8_t yields;      /* The strands that a later launch goes on with. */
    uint8_t sprints;     /* A plait_cuda_sprints. */
    uint8_t is_phase;    /* The calls are skipped unless the board says that phases run. */
} plait_cuda_orders;

typedef struct plait_cuda_lane_orders {
    plait_cuda_contact own;
    uint64_t number; /* Of this launch in the lane; 0 in a graph. */

    /* Of the sum of the times that this rank's calls have taken. It is in the pool, and so covers
     * all communicators, unless other ranks share that. */
    uint64_t busy_address;

    uint32_t tasks_at;
    uint32_t routes_at;     /* One for each task, if all sprint. */
    uint32_t slots_at;      /* In this rank's page. */
    uint32_t peer_slots_at; /* In the other members' pages. */
    uint32_t spare_at;      /* In this rank's page. */
    uint32_t unit_bytes;    /* Of the pool. */
    uint16_t pool_hint;     /* The word at which to start looking. */
    uint16_t narrow_bytes;
    uint16_t first_block;
    uint16_t blocks;
    uint16_t task_count;
    uint8_t index;
    uint8_t peer_index; /* The same lane, as the other members number it. */
    uint8_t rank;
    uint8_t member;
    uint8_t members;
    uint8_t has_gates;
    uint8_t shares_gpu; /* With ranks whose kernels run at the same time. */
    uint8_t may_crowd;  /* The launch could have an usher, so its long waits are counted. */
    uint8_t on_one_gpu; /* All members share it, and their pages are on it. */
    uint8_t tells_host; /* When it has finished. */
    uint8_t trap_turns; /* How many ranks take turns to trap; 0 if they need not. */
} plait_cuda_lane_orders;

/* A plait_layout whose spans are in the orders. */
typedef struct plait_cuda_buffer {
    uint64_t address;
    uint64_t block_bytes;
    uint64_t total_bytes;
    uint32_t spans_at; /* 0 for none. */
    uint32_t lent_at;  /* The address at which each member sees it; 0 if all see it at `address`. */
} plait_cuda_buffer;

/* One call. */
typedef struct plait_cuda_task {
    plait_signature signature; /* A transfer has its tag for a hash. */
    plait_cuda_buffer input;
    plait_cuda_buffer output;
    uint64_t scalar;
    uint64_t timeout_ns;
    uint32_t cell_bytes; /* The scratch to ask for, or PLAIT_CUDA_EITHER. */
    uint16_t strands;
    uint8_t units; /* Of the pool, for each strand; 0 if the spare scratch does. */
    uint8_t algorithm;
    uint8_t lends; /* Or, if it sends nothing, expects the others to. */
    uint8_t scalar_is_address;
} plait_cuda_task;

PLAIT_PURE uint64_t plait_cuda_task_bytes(const plait_cuda_task *task)
{
    return plait_max(task->input.total_bytes, task->output.total_bytes);
}

/* This rank's steps in a call, on the terms that it expects: direct if the task lends, else staged
 * in whole cells. Moves and targets are counted from the next rank, with this one last. */
typedef struct plait_cuda_route {
    uint64_t block_bytes; /* As the algorithm cuts the longer buffer. */
    uint64_t total_bytes;
    uint64_t share_bytes;
    uint64_t rounds;
    uint64_t own_input_at; /* The blocks of the move that keeps its result. */
    uint64_t own_output_at;
    uint32_t cell_bytes; /* Or PLAIT_CUDA_DIRECT. */
    uint8_t send_count;
    uint8_t first_collect;
    uint8_t collect_count;
    uint8_t first_target; /* Of the reduction. Target 0 is the output, and the peers follow. */
    uint8_t target_count; /* 0 if there is no reduction. */
    uint8_t deals;
    uint8_t slices;
    uint8_t keeps_sent;
    uint8_t collects_blocks; /* Each peer's message has an output block of its own. */
    uint8_t is_aligned;      /* The two blocks above are; the peers' are expected to be. */
} plait_cuda_route;

/* Orders for a lone collective with a block for each strand, which have everything at a place that
 * the compiler knows. */
typedef struct plait_cuda_one_call {
    alignas(16) plait_cuda_orders head;
    plait_cuda_lane_orders lane;
    plait_cuda_task task;
    uint64_t addresses[2 * PLAIT_CUDA_MAX_RANKS];
    plait_cuda_route route;
} plait_cuda_one_call;

/* The reductions that training spends its time in, which have loops of their own. */
PLAIT_PURE bool plait_cuda_is_usual_sum(plait_type type, plait_op op)
{
    return (op == PLAIT_SUM || op == PLAIT_AVG) &&
           (type == PLAIT_FLOAT32 || type == PLAIT_BFLOAT16 || type == PLAIT_FLOAT16);
}

/* The first strands of the collective lane have wide spare scratch, and so need neither the pool
 * nor a closing barrier for small calls. The others have just enough to go on without the pool. */
#define PLAIT_CUDA_WIDE_STRANDS 8U
#define PLAIT_CUDA_WIDE_BYTES 4096U

/* Of each of the two halves of a strand's spare scratch. */
PLAIT_PURE uint32_t plait_cuda_spare_half(uint32_t strand, bool transfers, uint32_t narrow_bytes)
{
    return !transfers && strand < PLAIT_CUDA_WIDE_STRANDS ? PLAIT_CUDA_WIDE_BYTES : narrow_bytes;
}

/* The spare scratch of all the lane's strands before this one. */
PLAIT_PURE uint32_t plait_cuda_spare_before(uint32_t strand, bool transfers, uint32_t narrow_bytes)
{
    uint32_t wide = transfers ? 0 : (uint32_t)plait_min(strand, PLAIT_CUDA_WIDE_STRANDS);
    return 2 * (wide * PLAIT_CUDA_WIDE_BYTES + (strand - wide) * narrow_bytes);
}

/* What a strand moves of a block. */
PLAIT_PURE size_t plait_cuda_share_bytes(size_t block_bytes, unsigned strands)
{
    return plait_round_up(plait_divide_up(block_bytes, strands), PLAIT_CUDA_LINE_BYTES);
}

/* In place there is no copy to save, so an all-reduce always goes by slices. */
PLAIT_PURE plait_algorithm plait_cuda_direct_algorithm(plait_algorithm staged)
{
    return staged == PLAIT_ALLREDUCE_ONE_SHOT ? PLAIT_ALLREDUCE_TWO_SHOT : staged;
}

/* Whether a rank's first messages differ by receiver. */
PLAIT_PURE bool plait_cuda_deals(plait_algorithm algorithm, int size)
{
    plait_shape root = {0, size, 0};
    return plait_algorithm_step(algorithm, root, 0).kind == PLAIT_STEP_DEAL;
}

/* The messages that a strand stages in a round: one for each member, or one for all. */
PLAIT_PURE unsigned plait_cuda_cell_count(plait_algorithm algorithm, int size)
{
    return plait_cuda_deals(algorithm, size) ? (unsigned)size : 1;
}

/* A strand runs an algorithm once for each cell's worth of its share. In round t a step of stage s
 * works on chunk t - s, and a barrier lies between rounds. */
PLAIT_PURE size_t plait_cuda_round_count(plait_algorithm algorithm, size_t share_bytes,
                                         size_t cell_bytes)
{
    size_t chunks = share_bytes <= cell_bytes ? 1 : plait_divide_up(share_bytes, cell_bytes);
    return chunks + (plait_algorithm_slices(algorithm) ? 2 : 1);
}

/* The largest cell of which `cells` fit. */
PLAIT_PURE uint32_t plait_cuda_cell_within(uint32_t half_bytes, unsigned cells)
{
    uint32_t bytes = half_bytes / cells;
    size_t unit = bytes >= PLAIT_CUDA_LINE_BYTES ? PLAIT_CUDA_LINE_BYTES : PLAIT_CUDA_PACK_BYTES;
    return bytes & ~(uint32_t)(unit - 1);
}

#endif
