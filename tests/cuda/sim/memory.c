/* Device memory is host memory in a list of ranges. A handle is a memfd, owned by the process that
 * made it. Memory that is unmapped or not yet accessible faults, as on a GPU. */
#include "driver.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define GRANULE_BYTES ((size_t)2 << 20)
#define CAPACITY_BYTES ((size_t)64 << 30)

typedef struct range {
    struct range *next;
    CUdeviceptr start;
    size_t bytes;
    bool foreign;
} range;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static range *ranges;

static range **find(CUdeviceptr address)
{
    range **link = &ranges;
    while (*link != NULL && address - (*link)->start >= (*link)->bytes) {
        link = &(*link)->next;
    }
    return link;
}

/* Null unless that is device memory. */
static range *range_of(CUdeviceptr address)
{
    pthread_mutex_lock(&mutex);
    range *found = *find(address);
    pthread_mutex_unlock(&mutex);
    return found;
}

static CUresult add_range(CUdeviceptr *start, size_t bytes, int protection)
{
    void *memory = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *start = (CUdeviceptr)memory;
    range *made = sim_alloc(sizeof *made);
    pthread_mutex_lock(&mutex);
    *made = (range){.next = ranges, .start = *start, .bytes = bytes};
    ranges = made;
    pthread_mutex_unlock(&mutex);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    return add_range(dptr, bytesize, PROT_READ | PROT_WRITE);
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    pthread_mutex_lock(&mutex);
    range **link = find(dptr);
    range *found = *link;
    if (found != NULL) {
        *link = found->next;
    }
    pthread_mutex_unlock(&mutex);
    if (found == NULL) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    munmap((void *)found->start, found->bytes);
    free(found);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free, size_t *total)
{
    *total = CAPACITY_BYTES;
    *free = CAPACITY_BYTES;
    pthread_mutex_lock(&mutex);
    for (const range *each = ranges; each != NULL; each = each->next) {
        *free -= each->bytes;
    }
    pthread_mutex_unlock(&mutex);
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes,
                                void **data, CUdeviceptr ptr)
{
    for (unsigned i = 0; i < numAttributes; i++) {
        bool on_device = attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE && range_of(ptr) != NULL;
        *(unsigned *)data[i] = on_device ? CU_MEMORYTYPE_DEVICE : 0;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *prop,
                                       CUmemAllocationGranularity_flags option)
{
    *granularity = GRANULE_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *prop, unsigned long long flags)
{
    if (size > CAPACITY_BYTES) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    int fd = memfd_create("simulated-gpu", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)size) != 0 || fcntl(fd, F_SETOWN, getpid()) != 0) {
        abort();
    }
    *handle = (CUmemGenericAllocationHandle)fd;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    return close((int)handle) == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemExportToShareableHandle(void *shareableHandle, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType handleType,
                                      unsigned long long flags)
{
    *(int *)shareableHandle = dup((int)handle);
    return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *osHandle,
                                        CUmemAllocationHandleType shHandleType)
{
    *handle = (CUmemGenericAllocationHandle)dup((int)(uintptr_t)osHandle);
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags)
{
    return add_range(ptr, size, PROT_NONE);
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size)
{
    return cuMemFree(ptr);
}

static CUresult remap(CUdeviceptr start, size_t bytes, int kind, int fd)
{
    void *memory = mmap((void *)start, bytes, PROT_NONE, kind | MAP_FIXED, fd, 0);
    return memory != MAP_FAILED ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags)
{
    range_of(ptr)->foreign = fcntl((int)handle, F_GETOWN) != getpid();
    return remap(ptr, size, MAP_SHARED, (int)handle);
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size)
{
    return remap(ptr, size, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count)
{
    if (range_of(ptr)->foreign && sim_is("islands")) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    int result = mprotect((void *)ptr, size, PROT_READ | PROT_WRITE);
    return result == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags)
{
    *pp = sim_alloc(bytesize);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *p)
{
    free(p);
    return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned Flags)
{
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *p)
{
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pdptr, void *p, unsigned Flags)
{
    *pdptr = (CUdeviceptr)p;
    return CUDA_SUCCESS;
}
