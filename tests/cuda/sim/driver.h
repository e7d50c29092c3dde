/* The driver's header, with its functions exported. */
#ifndef PLAIT_TESTS_SIM_DRIVER_H
#define PLAIT_TESTS_SIM_DRIVER_H

#pragma GCC visibility push(default)
#include <cuda.h>

/* Every driver has it, and the header of CUDA 13 lacks it. */
CUresult cuStreamGetCaptureInfo_v2(CUstream hStream, CUstreamCaptureStatus *captureStatus_out,
                                   cuuint64_t *id_out, CUgraph *graph_out,
                                   const CUgraphNode **dependencies_out,
                                   size_t *numDependencies_out);
#pragma GCC visibility pop

#include "sim.h"

#endif
