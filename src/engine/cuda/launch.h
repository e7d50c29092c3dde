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

/* All of these need the device to have been entered. */
plait_status plait_cuda_examine_stream(CUstream stream, plait_cuda_target *target);

/* The queues are on one device, in the order of their lanes' addresses, and their first calls fit
 * in one launch. Empties them, and leaves in each the number of its last launch. `porters`, unless
 * null, run beside the first. */
plait_status plait_cuda_launch(const plait_cuda_target *target, plait_cuda_queue *queues,
                               size_t count, const plait_porter_orders *porters);

plait_status plait_cuda_launch_porters(const plait_cuda_target *target,
                                       const plait_cuda_device *device,
                                       const plait_porter_orders *porters);

/* A capture can span streams, and a lane keeps its order there too: by these two, before and after
 * its launches and under its mutex. */
plait_status plait_cuda_follow_capture(const plait_cuda_target *target, plait_cuda *engine,
                                       plait_cuda_lane *lane);
plait_status plait_cuda_note_capture(const plait_cuda_target *target, plait_cuda_lane *lane);

/* The driver calls `forget` once the graph and its copies are destroyed and have ended. After an
 * error it is called all the same, at any moment. */
plait_status plait_cuda_tie_to_graph(CUgraph graph, CUhostFn forget, void *context);

#endif
