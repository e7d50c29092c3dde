/* Puts the calls of some lanes on a stream. */
#ifndef PLAIT_ENGINE_CUDA_LAUNCH_H
#define PLAIT_ENGINE_CUDA_LAUNCH_H

#include "engine/cuda/compose.h"

typedef struct plait_cuda_target {
    CUstream stream;
    unsigned long long stream_id; /* Outside a capture. Unlike the handle, it is never reused. */
    bool captures;
    cuuint64_t capture_id;
    CUgraph graph;
} plait_cuda_target;

/* Both need the device to have been entered. */
plait_status plait_cuda_examine_stream(CUstream stream, plait_cuda_target *target);

/* The queues are on one device, in the order of their lanes' addresses, and their first calls fit
 * in one launch. Empties them, and leaves in each the number of its last launch. */
plait_status plait_cuda_launch(const plait_cuda_target *target, plait_cuda_queue *queues,
                               size_t count);

#endif
