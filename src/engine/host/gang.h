/* The threads that a caller has lent with plait_lend_threads(). They share the arithmetic of long
 * moves. Each element is computed as it would be by one thread, and peers notice nothing.
 *
 * Starting and joining them takes as long as a move, so they stay together for a *shift* of many.
 */
#ifndef PLAIT_ENGINE_HOST_GANG_H
#define PLAIT_ENGINE_HOST_GANG_H

#include "base/portable.h"
#include "reduce/reduce.h"

/* A shorter move is done before other threads have started, */
#define PLAIT_GANG_FROM_BYTES (64 * PLAIT_KIB)

/* but one of many may be this short. */
#define PLAIT_GANG_FOR_MANY_FROM_BYTES (16 * PLAIT_KIB)

typedef struct plait_shift plait_shift;

typedef struct plait_gang_work {
    plait_reduction whole;   /* For a copy: the targets, one source, and the bytes. */
    plait_reduce_fn *reduce; /* Null for a copy. */
    plait_copy_fn *copy;
    unsigned type_shift;
} plait_gang_work;

typedef void plait_foreman(plait_shift *shift, void *argument);

void plait_gang_lend(int count, plait_fan_out *fan_out, void *context);

/* Whether the calling thread has a gang, and that has been saving time. */
bool plait_gang_is_ready(void);

/* Calls `foreman` on this thread. The others spin meanwhile, so it must not wait for long. */
void plait_gang_muster(plait_foreman *foreman, void *argument);

/* For the foreman, who does a part too. Threads that have yet to come are not waited for. */
void plait_shift_share(plait_shift *shift, const plait_gang_work *work);

#endif
