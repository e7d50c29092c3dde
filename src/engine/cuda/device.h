/* A GPU, as one CUDA context of this process has it. It lasts as long as the process. */
#ifndef PLAIT_ENGINE_CUDA_DEVICE_H
#define PLAIT_ENGINE_CUDA_DEVICE_H

#include "engine/cuda/driver.h"

typedef struct plait_cuda_device {
    struct plait_cuda_device *next;
    CUcontext context;
    unsigned long long context_id; /* Unlike the handle, it changes when the device is reset. */
    int number;
    CUuuid uuid;
    int multiprocessors;
    int cache_bytes;
    bool under_mps;
    size_t granule_bytes; /* Of memory that can be shared. */

    /* After plait_cuda_device_load(). */
    CUmodule module;
    CUfunction usual_kernel;
    CUfunction lone_kernel;
    CUfunction small_kernel;
    CUfunction large_kernel;
    CUfunction event_kernel; /* These two are for the engine on NVIDIA's NCCL. */
    CUfunction fold_kernel;
    bool starts_early; /* The kernels wait for the one before them on the stream themselves. */
    bool starts_early_in_graphs;
    CUstream stream; /* For set-up, and for asking how far kernels have come. */
} plait_cuda_device;

/* In the thread's context if that is on GPU `number`, else in the GPU's primary context. */
plait_status plait_cuda_device_get(int number, plait_cuda_device **device);

/* Loads all kernels, since loading one later could wait for another that spins. The device has
 * been entered. */
plait_status plait_cuda_device_load(plait_cuda_device *device);

/* The context's lasting error, if a kernel has faulted or trapped in it. */
plait_status plait_cuda_device_health(const plait_cuda_device *device);

/* Which error that is. CUDA_SUCCESS also if the program has ended the context itself. */
CUresult plait_cuda_device_fault(const plait_cuda_device *device);

/* Between entering and leaving, the device's context is current, and calls to the driver disturb
 * no stream capture that they have no part in. */
typedef struct plait_cuda_visit {
    bool pushed;
    bool is_relaxed;
    CUstreamCaptureMode capture_mode;
} plait_cuda_visit;

plait_status plait_cuda_enter(const plait_cuda_device *device, plait_cuda_visit *visit);

/* Only makes the context current, which takes one call of the driver where it is that already. It
 * does for work that goes on a stream, but not for allocating or waiting. */
plait_status plait_cuda_enter_lightly(const plait_cuda_device *device, plait_cuda_visit *visit);

void plait_cuda_leave(plait_cuda_visit *visit);

#endif
