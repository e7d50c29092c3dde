/* Finding out whether an engine's launches have ended. Most do not tell the host. */
#ifndef PLAIT_ENGINE_CUDA_IDLE_H
#define PLAIT_ENGINE_CUDA_IDLE_H

#include "engine/cuda/state.h"

/* Whether every launch outside a graph is known to have ended. If not, asks the GPU, so that a
 * later call may know. Does not wait. No other thread is using the engine. */
bool plait_cuda_find_idle(plait_cuda *engine);

#endif
