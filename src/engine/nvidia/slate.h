/* Host memory that shows how far an engine's streams have come, so that reading it calls no
 * CUDA. A stream marks when it reaches a *batch*, the calls that it got at once, and when it
 * leaves.
 *
 * Freeing such memory waits for the whole GPU, so a slate passes from engine to engine. */
#ifndef PLAIT_ENGINE_NVIDIA_SLATE_H
#define PLAIT_ENGINE_NVIDIA_SLATE_H

#include "engine/cuda/device.h"
#include "engine/cuda/nccl_orders.h"
#include "engine/nvidia/beacons.h"

/* How many batches may be unfinished. */
#define PLAIT_NVIDIA_SLOTS 4096

#define PLAIT_NVIDIA_MOST_CAPTURES (1U << (PLAIT_NVIDIA_TAG_BITS - 1))

typedef enum plait_nvidia_stage {
    PLAIT_NVIDIA_AHEAD,
    PLAIT_NVIDIA_REACHED,
    PLAIT_NVIDIA_LEFT
} plait_nvidia_stage;

typedef struct plait_nvidia_marks {
    uint32_t slots[PLAIT_NVIDIA_SLOTS];   /* Beacons write these, */
    uint64_t events[PLAIT_NVIDIA_EVENTS]; /* and kernels in graphs these. */
} plait_nvidia_marks;

typedef struct plait_nvidia_slate {
    struct plait_nvidia_slate *next;
    const plait_cuda_device *device;
    plait_nvidia_marks *marks;
    plait_nvidia_beacons *beacons;
    CUdeviceptr marks_on_gpu;
    CUdeviceptr page; /* On the GPU: the events' counts, and then the byte that a barrier sums. */

    /* These go on from one engine to the next. */
    uint64_t batches;
    uint64_t events_read;
    uint64_t collectives_reached;
} plait_nvidia_slate;

/* The device has been entered, here and for the two functions that mark. */
plait_status plait_nvidia_slate_take(const plait_cuda_device *device, plait_nvidia_slate **slate);

/* No stream or graph will write to it again. */
void plait_nvidia_slate_return(plait_nvidia_slate *slate);

void *plait_nvidia_slate_barrier_byte(const plait_nvidia_slate *slate);

/* ---- Batches that run once, by their numbers ---- */

plait_status plait_nvidia_slate_mark(const plait_nvidia_slate *slate,
                                     const plait_cuda_target *target, uint64_t number,
                                     plait_nvidia_stage stage);
plait_nvidia_stage plait_nvidia_slate_read(const plait_nvidia_slate *slate, uint64_t number);

/* ---- Batches in graphs ---- */

typedef struct plait_nvidia_event {
    uint32_t capture;
    plait_nvidia_stage stage;
    uint32_t collectives; /* That replays have reached since the event before it that was read. */
    bool follows_gap;     /* The ring has overflowed. */
} plait_nvidia_event;

plait_status plait_nvidia_slate_mark_replays(const plait_nvidia_slate *slate, CUstream stream,
                                             plait_nvidia_event event);

/* False if there is none. */
bool plait_nvidia_slate_next_event(plait_nvidia_slate *slate, plait_nvidia_event *event);

#endif
