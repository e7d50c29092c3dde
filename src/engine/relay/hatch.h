/* What the relay's thread shares with kernels. docs/internals/gpu.md tells the story.
 *
 * porter    A thread block that copies for the thread. It knows nothing of calls or peers.
 * hatch     The queue of one porter's *chores*, in pinned memory.
 * tray      Pinned memory for one chunk on its way to or from the GPU.
 * manifest  The calls of one launch, in host memory. A porter names it when it arrives. */
#ifndef PLAIT_ENGINE_RELAY_HATCH_H
#define PLAIT_ENGINE_RELAY_HATCH_H

#include "base/portable.h"

#include <stdalign.h>

/* More than the blocks that any GPU runs at once, so a porter always finds one. */
#define PLAIT_HATCH_COUNT 512U
#define PLAIT_HATCH_DEPTH 16U

#define PLAIT_TRAY_COUNT 64U
#define PLAIT_TRAY_BYTES (128 * PLAIT_KIB)

typedef char plait_tray[PLAIT_TRAY_BYTES];

typedef enum plait_chore_kind {
    PLAIT_CHORE_COPY,
    PLAIT_CHORE_LEAVE,
    PLAIT_CHORE_TRAP
} plait_chore_kind;

typedef struct plait_chore {
    uint64_t from; /* These two are at the GPU's addresses. */
    uint64_t to;
    uint32_t bytes;
    uint32_t kind;
    uint64_t turn; /* Counts the hatch's chores from 1, whoever did them. Written last. */
} plait_chore;

typedef struct plait_hatch {
    alignas(64) plait_chore chores[PLAIT_HATCH_DEPTH];
    alignas(64) uint64_t done; /* The turn of the latest chore that is over. */
    uint64_t busy_ns;          /* What the porter found at `busy_address` when it came. */
} plait_hatch;

/* The pinned memory of one GPU, which all its communicators share. */
typedef struct plait_dock {
    /* The address of the manifest whose porter has taken that hatch, until the thread clears it. */
    uint64_t arrivals[PLAIT_HATCH_COUNT];
    plait_hatch hatches[PLAIT_HATCH_COUNT];
    alignas(4096) plait_tray trays[PLAIT_TRAY_COUNT];
} plait_dock;

/* Part of a launch's argument. */
typedef struct plait_porter_orders {
    uint64_t manifest;
    uint64_t dock;
    uint64_t claims; /* In GPU memory, a word for each hatch: its latest turn << 1 | it is taken. */
    uint64_t busy_address; /* As in plait_cuda_lane_orders; or 0. */
    uint32_t first_block;
    uint32_t blocks;
} plait_porter_orders;

#endif
