#include "engine/cuda/region.h"

#include "base/system.h"
#include "link/shm/handout.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define HOST_GRANULE_BYTES (64 * PLAIT_KIB)

/* The mutex is never held across a call to the driver or to a peer. */
static struct region_list {
    pthread_mutex_t mutex;
    plait_cuda_region *first;
} regions = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* A child cannot use its parent's CUDA, and its descriptors would keep the memory taken. */
static void forget_in_child(void)
{
    for (const plait_cuda_region *region = regions.first; region != NULL; region = region->next) {
        if (region->fd >= 0) {
            close(region->fd);
        }
    }
    regions = (struct region_list){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

static void lock(void)
{
    pthread_mutex_lock(&regions.mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&regions.mutex);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock, unlock, forget_in_child);
}

/* Takes over the handle: the mapping keeps the memory. */
static plait_status map_handle(plait_cuda_region *region, CUmemGenericAllocationHandle handle)
{
    size_t bytes = region->name.bytes;
    CUmemAccessDesc access = {
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = region->device->number},
        .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    plait_status status = PLAIT_CU(cuMemAddressReserve, &region->address, bytes, 0, 0, 0);
    if (status == PLAIT_OK) {
        status = PLAIT_CU(cuMemMap, region->address, bytes, 0, handle, 0);
    }
    if (status == PLAIT_OK) {
        status = PLAIT_CU(cuMemSetAccess, region->address, bytes, &access, 1);
    }
    plait_cu.cuMemRelease(handle);
    return status;
}

static plait_status map_file(plait_cuda_region *region, int fd)
{
    size_t bytes = region->name.bytes;
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED) {
        return plait_fail_errno("cannot map %zu bytes of host memory for the GPU", bytes);
    }
    region->host = start;
    madvise(start, bytes, MADV_DONTFORK);
    PLAIT_TRY(PLAIT_CU(cuMemHostRegister, start, bytes, CU_MEMHOSTREGISTER_DEVICEMAP));
    return PLAIT_CU(cuMemHostGetDevicePointer, &region->address, start, 0);
}

static plait_status make_on_gpu(plait_cuda_region *region)
{
    CUmemAllocationProp kind = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = region->device->number}};
    CUmemGenericAllocationHandle handle = 0;
    PLAIT_TRY(PLAIT_CU(cuMemCreate, &handle, region->name.bytes, &kind, 0));
    plait_status status = PLAIT_CU(cuMemExportToShareableHandle, &region->fd, handle,
                                   CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    if (status != PLAIT_OK) {
        plait_cu.cuMemRelease(handle);
        return status;
    }
    fcntl(region->fd, F_SETFD, FD_CLOEXEC);
    region->fd = plait_avoid_standard_streams(region->fd);
    if (region->fd < 0) {
        plait_cu.cuMemRelease(handle);
        return plait_fail_errno("cannot keep a descriptor for GPU memory");
    }
    return map_handle(region, handle);
}

static plait_status make_on_host(plait_cuda_region *region)
{
    region->fd = plait_avoid_standard_streams(memfd_create("plait-cuda", MFD_CLOEXEC));
    if (region->fd < 0) {
        return plait_fail_errno("cannot make host memory for the GPU");
    }
    if (posix_fallocate(region->fd, 0, (off_t)region->name.bytes) != 0) {
        return plait_fail_memory("pinned host memory");
    }
    return map_file(region, region->fd);
}

static plait_status import(plait_cuda_region *region, int fd)
{
    if (region->name.medium == PLAIT_CUDA_ON_HOST) {
        return map_file(region, fd);
    }
    CUmemGenericAllocationHandle handle = 0;
    PLAIT_TRY(PLAIT_CU(cuMemImportFromShareableHandle, &handle, (void *)(uintptr_t)fd,
                       CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    return map_handle(region, handle);
}

/* Also of a region that is half made. */
static void destroy(plait_cuda_region *region)
{
    if (region->fd >= 0) {
        plait_handout_withdraw(region->name.key);
        close(region->fd);
    }
    if (region->host != NULL) {
        plait_cu.cuMemHostUnregister(region->host);
        munmap(region->host, region->name.bytes);
    } else if (region->address != 0) {
        plait_cu.cuMemUnmap(region->address, region->name.bytes);
        plait_cu.cuMemAddressFree(region->address, region->name.bytes);
    }
    free(region);
}

static plait_cuda_region *blank_region(const plait_cuda_device *device, plait_cuda_region_name name)
{
    plait_cuda_region *region = malloc(sizeof *region);
    if (region != NULL) {
        *region = (plait_cuda_region){.name = name, .device = device, .fd = -1, .users = 1};
    }
    return region;
}

static plait_status conclude(plait_status status, plait_cuda_region *made,
                             plait_cuda_region **region)
{
    if (status != PLAIT_OK) {
        destroy(made);
        return status;
    }
    lock();
    made->next = regions.first;
    regions.first = made;
    unlock();
    *region = made;
    return PLAIT_OK;
}

plait_status plait_cuda_region_make(const plait_cuda_device *device, plait_cuda_medium medium,
                                    size_t bytes, plait_cuda_region **region)
{
    bool on_gpu = medium == PLAIT_CUDA_ON_GPU;
    bytes = plait_round_up(bytes, on_gpu ? device->granule_bytes : HOST_GRANULE_BYTES);
    plait_cuda_region *made =
        blank_region(device, (plait_cuda_region_name){plait_process_id(), 0, bytes, medium});
    if (made == NULL) {
        return plait_fail_memory("a record of GPU memory");
    }
    plait_status status = on_gpu ? make_on_gpu(made) : make_on_host(made);
    if (status == PLAIT_OK) {
        status = plait_handout_offer(made->fd, &made->name.key);
    }
    return conclude(status, made, region);
}

static plait_cuda_region *use_existing(const plait_cuda_device *device,
                                       const plait_cuda_region_name *name)
{
    lock();
    plait_cuda_region *region = regions.first;
    while (region != NULL && (region->device != device || region->name.key != name->key ||
                              region->name.process_id != name->process_id)) {
        region = region->next;
    }
    if (region != NULL) {
        region->users++;
    }
    unlock();
    return region;
}

/* Two threads may map one region at once. Each then has a mapping of its own, which does no harm.
 */
plait_status plait_cuda_region_map(const plait_cuda_device *device,
                                   const plait_cuda_region_name *name, uint64_t deadline_ns,
                                   plait_cuda_region **region)
{
    *region = use_existing(device, name);
    if (*region != NULL) {
        return PLAIT_OK;
    }
    plait_cuda_region *made = blank_region(device, *name);
    if (made == NULL) {
        return plait_fail_memory("a record of GPU memory");
    }
    int fd = -1;
    plait_status status = plait_handout_fetch(name->process_id, name->key, deadline_ns, &fd);
    if (status == PLAIT_OK) {
        status = import(made, fd);
        close(fd);
    }
    return conclude(status, made, region);
}

void plait_cuda_region_drop(plait_cuda_region *region)
{
    if (region == NULL) {
        return;
    }
    lock();
    bool unused = --region->users == 0;
    plait_cuda_region **link = &regions.first;
    while (unused && *link != region) {
        link = &(*link)->next;
    }
    if (unused) {
        *link = region->next;
    }
    unlock();
    if (unused) {
        destroy(region);
    }
}

void plait_cuda_region_shelve(plait_cuda_region *region)
{
    if (region != NULL) {
        lock();
        region->users--;
        unlock();
    }
}

static plait_cuda_region *use_unused(const plait_cuda_device *device, plait_cuda_medium medium)
{
    lock();
    plait_cuda_region *region = regions.first;
    while (region != NULL &&
           (region->device != device || region->name.medium != medium || region->users > 0)) {
        region = region->next;
    }
    if (region != NULL) {
        region->users++;
    }
    unlock();
    return region;
}

void plait_cuda_region_drop_unused(const plait_cuda_device *device, plait_cuda_medium medium)
{
    plait_cuda_region *region = NULL;
    while ((region = use_unused(device, medium)) != NULL) {
        plait_cuda_region_drop(region);
    }
}
