/* Walks an algorithm's steps on the host, for the calls that kernel/sprint.cuh can run. No I/O. */
#ifndef PLAIT_ENGINE_CUDA_ROUTE_H
#define PLAIT_ENGINE_CUDA_ROUTE_H

#include "engine/cuda/task.h"

/* False if the call is not of that kind. */
bool plait_cuda_find_route(const plait_cuda_draft *draft, plait_cuda_route *route);

#endif
