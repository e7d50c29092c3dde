/* The CUDA driver, opened at run time so that one build runs with or without a GPU. */
#ifndef PLAIT_ENGINE_CUDA_DRIVER_H
#define PLAIT_ENGINE_CUDA_DRIVER_H

#include "base/error.h"

#include <cuda.h>

/* cuda.h turns some of these names into those of later versions, here as at each call. */
#define PLAIT_CUDA_FUNCTIONS(X)          \
    X(cuCtxGetCurrent)                   \
    X(cuCtxGetDevice)                    \
    X(cuCtxGetId)                        \
    X(cuCtxPopCurrent)                   \
    X(cuCtxPushCurrent)                  \
    X(cuDeviceCanAccessPeer)             \
    X(cuDeviceGetAttribute)              \
    X(cuDeviceGetCount)                  \
    X(cuDeviceGetName)                   \
    X(cuDeviceGetUuid_v2)                \
    X(cuDevicePrimaryCtxRetain)          \
    X(cuDriverGetVersion)                \
    X(cuEventCreate)                     \
    X(cuEventDestroy)                    \
    X(cuEventQuery)                      \
    X(cuEventRecord)                     \
    X(cuFuncGetAttribute)                \
    X(cuGetErrorString)                  \
    X(cuGraphRetainUserObject)           \
    X(cuInit)                            \
    X(cuLaunchKernelEx)                  \
    X(cuMemAddressFree)                  \
    X(cuMemAddressReserve)               \
    X(cuMemAlloc)                        \
    X(cuMemAllocAsync)                   \
    X(cuMemCreate)                       \
    X(cuMemExportToShareableHandle)      \
    X(cuMemFreeAsync)                    \
    X(cuMemGetAllocationGranularity)     \
    X(cuMemHostGetDevicePointer)         \
    X(cuMemHostRegister)                 \
    X(cuMemHostUnregister)               \
    X(cuMemImportFromShareableHandle)    \
    X(cuMemMap)                          \
    X(cuMemRelease)                      \
    X(cuMemSetAccess)                    \
    X(cuMemUnmap)                        \
    X(cuMemcpyAsync)                     \
    X(cuMemcpyDtoHAsync)                 \
    X(cuMemcpyHtoDAsync)                 \
    X(cuMemsetD8Async)                   \
    X(cuModuleGetFunction)               \
    X(cuModuleLoadData)                  \
    X(cuPointerGetAttributes)            \
    X(cuStreamBatchMemOp)                \
    X(cuStreamCreate)                    \
    X(cuStreamGetId)                     \
    X(cuStreamQuery)                     \
    X(cuStreamSynchronize)               \
    X(cuStreamWaitEvent)                 \
    X(cuThreadExchangeStreamCaptureMode) \
    X(cuUserObjectCreate)                \
    X(cuUserObjectRelease)

typedef struct plait_cuda_driver {
#define PLAIT_CUDA_POINTER(name) __typeof__(name) *name;
    PLAIT_CUDA_FUNCTIONS(PLAIT_CUDA_POINTER)
#undef PLAIT_CUDA_POINTER

    /* cuStreamGetCaptureInfo_v2, which every driver has and the header of CUDA 13 lacks. */
    CUresult (*capture_info)(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                             CUgraph *graph, const CUgraphNode **ends, size_t *end_count);
} plait_cuda_driver;

/* Filled in once plait_cuda_in_use() is true or plait_cuda_resolve_device() has given a number. */
extern plait_cuda_driver plait_cu;

/* Describes an error of the driver, and returns PLAIT_ERR_MEMORY or PLAIT_ERR_CUDA. */
plait_status plait_cuda_explain(CUresult result, const char *function) __attribute__((cold));

static inline plait_status plait_cuda_check(CUresult result, const char *function)
{
    if (PLAIT_LIKELY(result == CUDA_SUCCESS)) {
        return PLAIT_OK;
    }
    return plait_cuda_explain(result, function) == PLAIT_ERR_MEMORY ? PLAIT_ERR_MEMORY
                                                                    : PLAIT_ERR_CUDA;
}

/* Calls the driver, and gives a plait_status. */
#define PLAIT_CU(function, ...) plait_cuda_check(plait_cu.function(__VA_ARGS__), #function)

#endif
