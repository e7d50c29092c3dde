/* What the lives share. */
#ifndef PLAIT_TESTS_LIFE_H
#define PLAIT_TESTS_LIFE_H

#include "injection/lives.h"

typedef struct life {
    test_rank *rank;
    life_plan plan;
    plait_config config;
    plait_comm *comm;
    plait_comm *child;
    void *own_memory;
} life;

plait_status life_join_by_id(life *self, int size);

/* The second comes once the communicators are destroyed. */
plait_status life_work_on_gpu(life *self);
void life_clear_gpu(life *self);

#endif
