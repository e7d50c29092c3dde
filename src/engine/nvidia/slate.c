#include "engine/nvidia/slate.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#define PAGE_BYTES 256
#define BARRIER_BYTE_AT 128

static struct spare_slates {
    pthread_mutex_t mutex;
    plait_nvidia_slate *first;
} spare = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void forget_in_child(void)
{
    spare = (struct spare_slates){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static plait_nvidia_slate *take_spare(const plait_cuda_device *device)
{
    pthread_mutex_lock(&spare.mutex);
    plait_nvidia_slate **link = &spare.first;
    while (*link != NULL && (*link)->device != device) {
        link = &(*link)->next;
    }
    plait_nvidia_slate *taken = *link;
    if (taken != NULL) {
        *link = taken->next;
    }
    pthread_mutex_unlock(&spare.mutex);
    return taken;
}

void plait_nvidia_slate_return(plait_nvidia_slate *slate)
{
    pthread_mutex_lock(&spare.mutex);
    slate->next = spare.first;
    spare.first = slate;
    pthread_mutex_unlock(&spare.mutex);
}

static plait_status pin_marks(plait_nvidia_slate *slate)
{
    size_t bytes = sizeof *slate->marks;
    void *marks = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (marks == MAP_FAILED) {
        return plait_fail_memory("the marks of GPU calls");
    }
    plait_status status = PLAIT_CU(cuMemHostRegister, marks, bytes, CU_MEMHOSTREGISTER_DEVICEMAP);
    if (status != PLAIT_OK) {
        munmap(marks, bytes);
        return status;
    }
    slate->marks = marks;
    return PLAIT_OK;
}

/* Goes on where an earlier attempt failed. The beacons come last. */
static plait_status furnish(plait_nvidia_slate *slate)
{
    CUstream stream = slate->device->stream;
    if (slate->marks == NULL) {
        PLAIT_TRY(pin_marks(slate));
    }
    PLAIT_TRY(PLAIT_CU(cuMemHostGetDevicePointer, &slate->marks_on_gpu, slate->marks, 0));
    if (slate->page == 0) {
        PLAIT_TRY(PLAIT_CU(cuMemAlloc, &slate->page, PAGE_BYTES));
    }
    PLAIT_TRY(PLAIT_CU(cuMemsetD8Async, slate->page, 0, PAGE_BYTES, stream));
    PLAIT_TRY(PLAIT_CU(cuStreamSynchronize, stream));
    return plait_nvidia_beacons_make(slate->device, &slate->beacons);
}

plait_status plait_nvidia_slate_take(const plait_cuda_device *device, plait_nvidia_slate **slate)
{
    plait_nvidia_slate *taken = take_spare(device);
    taken = taken != NULL ? taken : calloc(1, sizeof *taken);
    if (taken == NULL) {
        return plait_fail_memory("an engine");
    }
    taken->device = device;
    plait_status status = taken->beacons != NULL ? PLAIT_OK : furnish(taken);
    if (status != PLAIT_OK) {
        plait_nvidia_slate_return(taken);
        return status;
    }
    *slate = taken;
    return PLAIT_OK;
}

void *plait_nvidia_slate_barrier_byte(const plait_nvidia_slate *slate)
{
    return (void *)(slate->page + BARRIER_BYTE_AT);
}

/* ---- Batches that run once ---- */

static uint32_t mark_of(uint64_t number, plait_nvidia_stage stage)
{
    return (uint32_t)(number << 2 | stage);
}

plait_status plait_nvidia_slate_mark(const plait_nvidia_slate *slate,
                                     const plait_cuda_target *target, uint64_t number,
                                     plait_nvidia_stage stage)
{
    uint32_t *slot = &slate->marks->slots[number % PLAIT_NVIDIA_SLOTS];
    return plait_nvidia_beacons_place(slate->beacons, target, slot, mark_of(number, stage));
}

plait_nvidia_stage plait_nvidia_slate_read(const plait_nvidia_slate *slate, uint64_t number)
{
    uint32_t mark =
        __atomic_load_n(&slate->marks->slots[number % PLAIT_NVIDIA_SLOTS], __ATOMIC_ACQUIRE);
    if (mark == mark_of(number, PLAIT_NVIDIA_LEFT)) {
        return PLAIT_NVIDIA_LEFT;
    }
    return mark == mark_of(number, PLAIT_NVIDIA_REACHED) ? PLAIT_NVIDIA_REACHED
                                                         : PLAIT_NVIDIA_AHEAD;
}

/* ---- Batches in graphs ---- */

plait_status plait_nvidia_slate_mark_replays(const plait_nvidia_slate *slate, CUstream stream,
                                             plait_nvidia_event event)
{
    plait_nvidia_event_order order = {
        .counts = (uint64_t *)slate->page,
        .events = (uint64_t *)(slate->marks_on_gpu + offsetof(plait_nvidia_marks, events)),
        .collectives = event.collectives,
        .tag = event.capture << 1 | (event.stage == PLAIT_NVIDIA_LEFT),
    };
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig shape = {1, 1, 1, 1, 1, 1, .hStream = stream, .attrs = &early};
    shape.numAttrs = slate->device->starts_early_in_graphs;
    void *arguments[] = {&order};
    return PLAIT_CU(cuLaunchKernelEx, &shape, slate->device->event_kernel, arguments, NULL);
}

bool plait_nvidia_slate_next_event(plait_nvidia_slate *slate, plait_nvidia_event *event)
{
    uint64_t next = slate->events_read + 1;
    uint64_t word =
        __atomic_load_n(&slate->marks->events[next % PLAIT_NVIDIA_EVENTS], __ATOMIC_ACQUIRE);
    uint64_t number = word >> (PLAIT_NVIDIA_REACHED_BITS + PLAIT_NVIDIA_TAG_BITS);
    uint64_t ahead = plait_low_bits(number - next, PLAIT_NVIDIA_NUMBER_BITS);
    if (ahead >> (PLAIT_NVIDIA_NUMBER_BITS - 1) != 0) {
        return false;
    }
    uint64_t reached = word >> PLAIT_NVIDIA_TAG_BITS;
    uint32_t tag = (uint32_t)plait_low_bits(word, PLAIT_NVIDIA_TAG_BITS);
    *event = (plait_nvidia_event){
        .capture = tag >> 1,
        .stage = (tag & 1) != 0 ? PLAIT_NVIDIA_LEFT : PLAIT_NVIDIA_REACHED,
        .collectives = (uint32_t)plait_low_bits(reached - slate->collectives_reached,
                                                PLAIT_NVIDIA_REACHED_BITS),
        .follows_gap = ahead > 0,
    };
    slate->events_read = next + ahead;
    slate->collectives_reached += event->collectives;
    return true;
}
