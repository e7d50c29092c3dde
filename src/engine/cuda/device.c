#include "engine/cuda/device.h"

#include "engine/cuda/orders.h"

#include <pthread.h>
#include <stdlib.h>

/* CU_DEVICE_ATTRIBUTE_MPS_ENABLED, from CUDA 12.3. */
#define MPS_ATTRIBUTE ((CUdevice_attribute)133)

/* The first whose code has wait_for_previous_kernel(). */
#define EARLY_START_ARCHITECTURE 90
#define EARLY_START_CAPTURING_DRIVER 12030

extern const char plait_cuda_fatbin[];

static struct device_list {
    pthread_mutex_t mutex;
    plait_cuda_device *first;
} devices = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void forget_in_child(void)
{
    devices = (struct device_list){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static plait_status choose_context(int number, CUcontext *context)
{
    CUdevice current = 0;
    if (plait_cu.cuCtxGetDevice(&current) == CUDA_SUCCESS && current == number) {
        return PLAIT_CU(cuCtxGetCurrent, context);
    }
    return PLAIT_CU(cuDevicePrimaryCtxRetain, context, number);
}

static plait_status read_facts(plait_cuda_device *device)
{
    int number = device->number;
    int shares = 0;
    PLAIT_TRY(PLAIT_CU(cuDeviceGetAttribute, &shares,
                       CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, number));
    if (!shares) {
        return plait_fail(PLAIT_ERR_UNSUPPORTED, "GPU %d cannot share memory by descriptor",
                          number);
    }
    PLAIT_TRY(PLAIT_CU(cuDeviceGetUuid_v2, &device->uuid, number));
    PLAIT_TRY(PLAIT_CU(cuDeviceGetAttribute, &device->multiprocessors,
                       CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, number));
    PLAIT_TRY(PLAIT_CU(cuDeviceGetAttribute, &device->cache_bytes,
                       CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, number));
    int mps = 0;
    device->under_mps =
        plait_cu.cuDeviceGetAttribute(&mps, MPS_ATTRIBUTE, number) == CUDA_SUCCESS && mps != 0;
    CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = number}};
    return PLAIT_CU(cuMemGetAllocationGranularity, &device->granule_bytes, &kind,
                    CU_MEM_ALLOC_GRANULARITY_MINIMUM);
}

static plait_status find_or_add(plait_cuda_device wanted, plait_cuda_device **device)
{
    for (*device = devices.first; *device != NULL; *device = (*device)->next) {
        if ((*device)->context_id == wanted.context_id) {
            return PLAIT_OK;
        }
    }
    PLAIT_TRY(read_facts(&wanted));
    *device = malloc(sizeof **device);
    if (*device == NULL) {
        return plait_fail_memory("a GPU's record");
    }
    wanted.next = devices.first;
    **device = wanted;
    devices.first = *device;
    return PLAIT_OK;
}

plait_status plait_cuda_device_get(int number, plait_cuda_device **device)
{
    plait_cuda_device wanted = {.number = number};
    PLAIT_TRY(choose_context(number, &wanted.context));
    PLAIT_TRY(PLAIT_CU(cuCtxGetId, wanted.context, &wanted.context_id));
    pthread_mutex_lock(&devices.mutex);
    plait_status status = find_or_add(wanted, device);
    pthread_mutex_unlock(&devices.mutex);
    return status;
}

static plait_status load_module(plait_cuda_device *device)
{
    CUmodule module = NULL;
    CUresult result = plait_cu.cuModuleLoadData(&module, plait_cuda_fatbin);
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
        return plait_fail(PLAIT_ERR_UNSUPPORTED,
                          "this build has no kernels that GPU %d and its driver can run; build "
                          "Plait with the GPU's number in PLAIT_CUDA_ARCHITECTURES",
                          device->number);
    }
    PLAIT_TRY(plait_cuda_check(result, "cuModuleLoadData"));
    device->module = module;
    return PLAIT_OK;
}

/* An attempt that failed leaves its module to the next. */
static plait_status load_kernels(plait_cuda_device *device)
{
    if (device->module == NULL) {
        PLAIT_TRY(load_module(device));
    }
    CUmodule module = device->module;
    PLAIT_TRY(PLAIT_CU(cuModuleGetFunction, &device->usual_kernel, module, "plait_usual_orders"));
    PLAIT_TRY(PLAIT_CU(cuModuleGetFunction, &device->lone_kernel, module, "plait_lone_orders"));
    PLAIT_TRY(PLAIT_CU(cuModuleGetFunction, &device->small_kernel, module, "plait_small_orders"));
    PLAIT_TRY(PLAIT_CU(cuModuleGetFunction, &device->large_kernel, module, "plait_large_orders"));
    PLAIT_TRY(PLAIT_CU(cuModuleGetFunction, &device->event_kernel, module, "plait_note_event"));
    PLAIT_TRY(PLAIT_CU(cuModuleGetFunction, &device->fold_kernel, module, "plait_fold"));
    int architecture = 0;
    PLAIT_TRY(PLAIT_CU(cuFuncGetAttribute, &architecture, CU_FUNC_ATTRIBUTE_PTX_VERSION,
                       device->small_kernel));
    int driver = 0;
    PLAIT_TRY(PLAIT_CU(cuDriverGetVersion, &driver));
    device->starts_early = architecture >= EARLY_START_ARCHITECTURE;
    device->starts_early_in_graphs = device->starts_early && driver >= EARLY_START_CAPTURING_DRIVER;
    return PLAIT_CU(cuStreamCreate, &device->stream, CU_STREAM_NON_BLOCKING);
}

plait_status plait_cuda_device_load(plait_cuda_device *device)
{
    pthread_mutex_lock(&devices.mutex);
    plait_status status = device->stream != NULL ? PLAIT_OK : load_kernels(device);
    pthread_mutex_unlock(&devices.mutex);
    return status;
}

plait_status plait_cuda_device_health(const plait_cuda_device *device)
{
    plait_cuda_visit visit;
    plait_status status = plait_cuda_enter(device, &visit);
    if (status != PLAIT_OK) {
        return plait_fail(status, "the GPU has stopped: %s", plait_last_error());
    }
    CUresult result = plait_cu.cuStreamQuery(device->stream);
    plait_cuda_leave(&visit);
    return plait_cuda_check(result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result,
                            "the GPU has stopped");
}

static bool is_destroyed(const plait_cuda_device *device)
{
    unsigned long long id = 0;
    return plait_cu.cuCtxGetId(device->context, &id) == CUDA_ERROR_CONTEXT_IS_DESTROYED ||
           (id != 0 && id != device->context_id);
}

CUresult plait_cuda_device_fault(const plait_cuda_device *device)
{
    CUresult result = is_destroyed(device) ? CUDA_SUCCESS : plait_cu.cuStreamQuery(device->stream);
    bool has_ended = result == CUDA_ERROR_DEINITIALIZED || result == CUDA_ERROR_INVALID_CONTEXT ||
                     result == CUDA_ERROR_INVALID_HANDLE ||
                     result == CUDA_ERROR_CONTEXT_IS_DESTROYED;
    return has_ended || result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result;
}

static bool is_current(const plait_cuda_device *device)
{
    unsigned long long id = 0;
    return plait_cu.cuCtxGetId(NULL, &id) == CUDA_SUCCESS && id == device->context_id;
}

plait_status plait_cuda_enter_lightly(const plait_cuda_device *device, plait_cuda_visit *visit)
{
    *visit = (plait_cuda_visit){.pushed = false};
    if (is_current(device)) {
        return PLAIT_OK;
    }
    if (is_destroyed(device)) {
        return plait_fail(PLAIT_ERR_CUDA, "the context on GPU %d has been destroyed or reset",
                          device->number);
    }
    CUcontext current = NULL;
    PLAIT_TRY(PLAIT_CU(cuCtxGetCurrent, &current));
    visit->pushed = current != device->context;
    return visit->pushed ? PLAIT_CU(cuCtxPushCurrent, device->context) : PLAIT_OK;
}

plait_status plait_cuda_enter(const plait_cuda_device *device, plait_cuda_visit *visit)
{
    PLAIT_TRY(plait_cuda_enter_lightly(device, visit));
    visit->is_relaxed = true;
    visit->capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    plait_cu.cuThreadExchangeStreamCaptureMode(&visit->capture_mode);
    return PLAIT_OK;
}

void plait_cuda_leave(plait_cuda_visit *visit)
{
    if (visit->is_relaxed) {
        plait_cu.cuThreadExchangeStreamCaptureMode(&visit->capture_mode);
    }
    if (visit->pushed) {
        CUcontext popped = NULL;
        plait_cu.cuCtxPopCurrent(&popped);
    }
}
