/* The collective part of opening an engine: ranks learn where the others are, and map their memory.
 */
#ifndef PLAIT_ENGINE_CUDA_SETUP_H
#define PLAIT_ENGINE_CUDA_SETUP_H

#include "engine/cuda/state.h"

/* The device has been entered. After an error the engine holds what had been taken until then. */
plait_status plait_cuda_set_up(plait_cuda *engine, const plait_team *team);

/* Ends the use of a peer's plot, if there is one. */
void plait_cuda_shelve(plait_cuda_plot *plot);

#endif
