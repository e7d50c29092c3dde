/* Ways to run the parts of plait_lend_threads(). The context counts how often one is called. */
#ifndef PLAIT_TESTS_SUPPORT_FAN_OUT_H
#define PLAIT_TESTS_SUPPORT_FAN_OUT_H

#include "plait.h"

#include <pthread.h>
#include <stdlib.h>

#define MOST_FANNED_OUT 40

typedef struct fanned_part {
    plait_part *part;
    void *work;
    int index;
    pthread_t thread;
} fanned_part;

static inline void *run_fanned_part(void *argument)
{
    const fanned_part *self = argument;
    self->part(self->work, self->index);
    return NULL;
}

static inline void fan_out_to_new_threads(void *calls, int count, plait_part *part, void *work)
{
    fanned_part parts[MOST_FANNED_OUT];
    ++*(int *)calls;
    for (int i = 1; i < count; i++) {
        parts[i] = (fanned_part){.part = part, .work = work, .index = i};
        if (pthread_create(&parts[i].thread, NULL, run_fanned_part, &parts[i]) != 0) {
            abort();
        }
    }
    part(work, 0);
    for (int i = 1; i < count; i++) {
        pthread_join(parts[i].thread, NULL);
    }
}

/* As OpenMP does inside another parallel region. */
static inline void fan_out_in_turn(void *calls, int count, plait_part *part, void *work)
{
    ++*(int *)calls;
    for (int i = 0; i < count; i++) {
        part(work, i);
    }
}

#endif
