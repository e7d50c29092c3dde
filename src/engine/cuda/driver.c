#include "engine/cuda/driver.h"

#include "engine/cuda/engine.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>

#define LIBRARY "libcuda.so.1"
#define QUOTED(name) #name

plait_cuda_driver plait_cu;

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool loaded; /* Publishes plait_cu. */

/* How many libraries the program had ever loaded when the driver was last not among them. */
static _Atomic unsigned long long loads_when_absent;

static void forget_in_child(void)
{
    loading = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

/* Returns the name of a function that the library lacks, or null. */
static const char *find_functions(void *library)
{
    static const struct {
        const char *name;
        void *slot;
    } functions[] = {
#define PLAIT_CUDA_ENTRY(name) {QUOTED(name), (void *)&plait_cu.name},
        PLAIT_CUDA_FUNCTIONS(PLAIT_CUDA_ENTRY)
#undef PLAIT_CUDA_ENTRY
            {"cuStreamGetCaptureInfo_v2", (void *)&plait_cu.capture_info},
    };
    for (size_t i = 0; i < PLAIT_COUNT_OF(functions); i++) {
        void *address = dlsym(library, functions[i].name);
        if (address == NULL) {
            return functions[i].name;
        }
        *(void **)functions[i].slot = address;
    }
    return NULL;
}

/* The library is never closed. Returns as find_functions() does. */
static const char *adopt(void *library)
{
    pthread_mutex_lock(&loading);
    const char *lacking = atomic_load(&loaded) ? NULL : find_functions(library);
    atomic_store(&loaded, lacking == NULL);
    pthread_mutex_unlock(&loading);
    return lacking;
}

static int read_load_count(struct dl_phdr_info *info, size_t bytes, void *count)
{
    (void)bytes;
    *(unsigned long long *)count = info->dlpi_adds;
    return 1;
}

bool plait_cuda_in_use(void)
{
    if (atomic_load_explicit(&loaded, memory_order_acquire)) {
        return true;
    }
    unsigned long long loads = 0;
    dl_iterate_phdr(read_load_count, &loads);
    if (loads == atomic_load_explicit(&loads_when_absent, memory_order_relaxed)) {
        return false;
    }
    void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    if (library != NULL && adopt(library) == NULL) {
        return true;
    }
    (void)dlerror(); /* The program must not take it for its own. */
    atomic_store_explicit(&loads_when_absent, loads, memory_order_relaxed);
    return false;
}

plait_status plait_cuda_locate(const void *pointer, bool *on_gpu)
{
    *on_gpu = false;
    if (pointer == NULL || !plait_cuda_in_use()) {
        return PLAIT_OK;
    }
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED};
    unsigned type = 0;
    unsigned managed = 0;
    void *answers[] = {&type, &managed};
    CUresult result = plait_cu.cuPointerGetAttributes(2, asked, answers, (CUdeviceptr)pointer);
    *on_gpu = result == CUDA_SUCCESS && (type == CU_MEMORYTYPE_DEVICE || managed != 0);
    bool is_unknown_to_cuda =
        result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_DEINITIALIZED ||
        result == CUDA_ERROR_INVALID_CONTEXT || result == CUDA_ERROR_INVALID_VALUE;
    return is_unknown_to_cuda ? PLAIT_OK : plait_cuda_check(result, "cuPointerGetAttributes");
}

plait_status plait_cuda_explain(CUresult result, const char *function)
{
    const char *reason = NULL;
    plait_cu.cuGetErrorString(result, &reason);
    return plait_fail(result == CUDA_ERROR_OUT_OF_MEMORY ? PLAIT_ERR_MEMORY : PLAIT_ERR_CUDA,
                      "%s: %s (CUDA error %d)", function, reason != NULL ? reason : "unknown error",
                      (int)result);
}

static plait_status start_driver(void)
{
    if (!atomic_load(&loaded)) {
        void *library = dlopen(LIBRARY, RTLD_LAZY);
        if (library == NULL) {
            return plait_fail(PLAIT_ERR_UNSUPPORTED, "there is no CUDA driver: %s", dlerror());
        }
        const char *lacking = adopt(library);
        if (lacking != NULL) {
            return plait_fail(PLAIT_ERR_UNSUPPORTED, "the CUDA driver is too old: it lacks %s",
                              lacking);
        }
    }
    CUresult result = plait_cu.cuInit(0);
    if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY) {
        return plait_fail(PLAIT_ERR_UNSUPPORTED, "the CUDA driver finds no GPU");
    }
    return plait_cuda_check(result, "cuInit");
}

plait_status plait_cuda_resolve_device(int wanted, int *device)
{
    *device = PLAIT_DEVICE_NONE;
    if (wanted == PLAIT_DEVICE_NONE) {
        return PLAIT_OK;
    }
    if (wanted == PLAIT_DEVICE_CURRENT) {
        CUdevice current = 0;
        if (plait_cuda_in_use() && plait_cu.cuCtxGetDevice(&current) == CUDA_SUCCESS) {
            *device = current;
        }
        return PLAIT_OK;
    }
    if (wanted < 0) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "device is %d, which is no device number", wanted);
    }
    int count = 0;
    PLAIT_TRY(start_driver());
    PLAIT_TRY(PLAIT_CU(cuDeviceGetCount, &count));
    if (wanted >= count) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "device is %d, but this process sees %d GPU%s",
                          wanted, count, count == 1 ? "" : "s");
    }
    *device = wanted;
    return PLAIT_OK;
}

plait_status plait_cuda_device_name(int device, char *name, size_t capacity)
{
    return PLAIT_CU(cuDeviceGetName, name, (int)capacity - 1, device);
}
