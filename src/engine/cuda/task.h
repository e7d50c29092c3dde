/* From a call to the task that kernels run: the algorithm, the strands, the scratch, and whether
 * peers may use the buffers in place. */
#ifndef PLAIT_ENGINE_CUDA_TASK_H
#define PLAIT_ENGINE_CUDA_TASK_H

#include "engine/cuda/state.h"

/* What a task's buffer refers to, until that has a place in the orders. */
typedef struct plait_cuda_annex {
    const plait_span *spans;
    bool has_addresses;
    uint64_t addresses[PLAIT_CUDA_MAX_RANKS]; /* By member. */
} plait_cuda_annex;

typedef struct plait_cuda_draft {
    plait_cuda *engine;
    void *stream;
    int lane;
    const plait_call *crossing; /* Set if it crosses islands; the fields below are then unused. */
    uint64_t number;            /* Among the lane's calls. */
    int member;
    int members;
    uint32_t cell_bytes; /* What the members that send ask for. */
    size_t barriers;     /* How many the call meets if it gets the scratch that it asks for. */
    plait_cuda_task task;
    plait_cuda_annex input;
    plait_cuda_annex output;
} plait_cuda_draft;

/* The draft's lane, as the other members number it. */
int plait_cuda_lane_at_peers(const plait_cuda_draft *draft);

/* The draft refers to the call's spans. */
void plait_cuda_draft_task(plait_cuda *engine, const plait_call *call, plait_cuda_draft *draft);

/* For a call that is refused, so that the ranks' counts stay alike. */
void plait_cuda_withdraw_draft(const plait_cuda_draft *draft);

#endif
