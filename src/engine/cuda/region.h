/* Memory that kernels of several processes can reach. It is passed as a descriptor, so it outlives
 * an owner that is killed, and needs no namespace in common.
 *
 * Each function needs the region's device to have been entered. */
#ifndef PLAIT_ENGINE_CUDA_REGION_H
#define PLAIT_ENGINE_CUDA_REGION_H

#include "engine/cuda/device.h"

typedef enum plait_cuda_medium {
    PLAIT_CUDA_ON_GPU,
    PLAIT_CUDA_ON_HOST, /* Pinned. */
    PLAIT_CUDA_MEDIUM_COUNT
} plait_cuda_medium;

/* What a peer needs to map a region. */
typedef struct plait_cuda_region_name {
    uint64_t process_id;
    uint64_t key;
    uint64_t bytes;
    uint64_t medium;
} plait_cuda_region_name;

/* One mapping, for one device. */
typedef struct plait_cuda_region {
    plait_cuda_region_name name;
    const plait_cuda_device *device;
    CUdeviceptr address;
    char *host; /* Null on a GPU. */

    /* The rest is region.c's. */
    struct plait_cuda_region *next;
    int fd; /* -1 unless it was made here. */
    unsigned users;
} plait_cuda_region;

/* Each of these two counts one user. What a new region on a GPU holds is undefined. */
plait_status plait_cuda_region_make(const plait_cuda_device *device, plait_cuda_medium medium,
                                    size_t bytes, plait_cuda_region **region);
plait_status plait_cuda_region_map(const plait_cuda_device *device,
                                   const plait_cuda_region_name *name, uint64_t deadline_ns,
                                   plait_cuda_region **region);

/* Unmaps the region if this was its last user. Null is allowed. */
void plait_cuda_region_drop(plait_cuda_region *region);

/* As plait_cuda_region_drop(), but leaves the mapping for a later user or for
 * plait_cuda_region_drop_unused(). Unmapping host memory can wait for the kernels that are running.
 */
void plait_cuda_region_shelve(plait_cuda_region *region);
void plait_cuda_region_drop_unused(const plait_cuda_device *device, plait_cuda_medium medium);

#endif
