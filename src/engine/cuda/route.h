/* Walks an algorithm's steps on the host, for the calls that kernel/sprint.cuh can run. No I/O. */
#ifndef PLAIT_ENGINE_CUDA_ROUTE_H
#define PLAIT_ENGINE_CUDA_ROUTE_H

#include "engine/cuda/task.h"

bool plait_cuda_has_route(const plait_cuda_draft *draft);

/* Whether a lone call is fit for PLAIT_CUDA_USUAL_SPRINT. */
bool plait_cuda_is_usual(const plait_cuda_draft *draft);

plait_cuda_route plait_cuda_route_of(const plait_cuda_draft *draft);

#endif
