/* Finding out whether an engine's launches have ended. Most do not tell the host. */
#ifndef PLAIT_ENGINE_CUDA_IDLE_H
#define PLAIT_ENGINE_CUDA_IDLE_H

#include "engine/cuda/state.h"

/* Whether every launch outside a graph is known to have ended. If not, asks the GPU, so that a
 * later call may know. Does not wait. No other thread is using the engine. */
bool plait_cuda_find_idle(plait_cuda *engine);

/* For a launch that the driver has refused, whole or in part. The stream tells of its end in the
 * place of its last kernel. If that is refused too, the engine's memory is never freed. */
void plait_cuda_end_broken_launch(const plait_cuda *engine, int lane, uint64_t number,
                                  CUstream stream);

#endif
