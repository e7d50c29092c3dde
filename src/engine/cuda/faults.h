/* Between the watch and the kernels: their reports go one way, and failures the other. The kernels'
 * side is kernel/failure.cuh. Nothing here calls CUDA. */
#ifndef PLAIT_ENGINE_CUDA_FAULTS_H
#define PLAIT_ENGINE_CUDA_FAULTS_H

#include "engine/cuda/state.h"

/* As plait_watch_status(), after passing on what kernels have reported. Also once closed. */
plait_status plait_cuda_status(plait_cuda *engine);

/* As plait_watch_fail(). Does nothing once closed. */
void plait_cuda_fail(plait_cuda *engine, plait_status status);

/* Ends the waits of kernels and streams. Their calls fail, and hold their streams. */
void plait_cuda_stop_kernels(plait_cuda *engine);

/* Streams wait for no peer any more, and leave that to their kernels. */
void plait_cuda_force_gates(plait_cuda *engine);

/* Keeps the watch's last word for tickets. */
void plait_cuda_part_with_watch(plait_cuda *engine);

/* The watch's hook. Its context is the engine. */
void plait_cuda_tick(void *context, uint64_t now_ns);

#endif
