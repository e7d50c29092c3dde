/* The loops that touch payload on the host. Every instruction set gives the bits that the portable
 * reference gives, which are those that plait.h describes at plait_op. */
#ifndef PLAIT_REDUCE_REDUCE_H
#define PLAIT_REDUCE_REDUCE_H

#include "base/settings.h"
#include "plait.h"

/* Where a loop writes. Streaming stores bypass the caches; a loop that used them ends with the
 * fence that orders them before any later store. Any alignment works. */
typedef struct plait_target {
    void *start; /* Null: nowhere. */
    bool streaming;
} plait_target;

typedef struct plait_reduction {
    /* `first` is never null. Either may be the very same memory as a source; no other overlap. */
    plait_target first;
    plait_target second;
    const void *const *sources; /* In rank order, at any alignment. */
    const uint64_t *scalars;    /* PLAIT_PREMUL_SUM: each source's factor, in the low bytes. */
    int source_count;           /* From 1 up. */
    int folded_count; /* Further contributions, summed into the sources; PLAIT_AVG counts both. */
    size_t count;     /* Elements. */
} plait_reduction;

static inline int plait_reduction_divisor(const plait_reduction *reduction)
{
    return reduction->source_count + reduction->folded_count;
}

typedef void plait_reduce_fn(const plait_reduction *reduction);

/* Copies to one or two targets, which overlap neither the source nor each other. */
typedef void plait_copy_fn(plait_target first, plait_target second, const void *source,
                           size_t bytes);

typedef struct plait_loops {
    const char *name;
    plait_copy_fn *copy;
    plait_reduce_fn *reduce[PLAIT_FLOAT64 + 1][PLAIT_XOR + 1]; /* Null where the pair is invalid. */
} plait_loops;

/* The best loops that this CPU runs, or those asked for: PLAIT_ERR_SETTING if it lacks them. */
plait_status plait_loops_select(plait_simd simd, const plait_loops **loops);

/* Whether streaming stores reach a distant core sooner than plain ones on this processor. */
bool plait_streaming_suits_far_readers(void);

#endif
