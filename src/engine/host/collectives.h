/* The lane of host collectives: runs them one at a time, in the order of the calls. */
#ifndef PLAIT_ENGINE_HOST_COLLECTIVES_H
#define PLAIT_ENGINE_HOST_COLLECTIVES_H

#include "engine/host/trek.h"
#include "record/record.h"

typedef struct plait_collectives {
    plait_walker walker; /* First, so that the lane's methods find the rest. */
    plait_record *record;
    uint64_t number; /* Of the latest call that has begun. */
    uint64_t stamp;
    unsigned one_way_calls; /* Since this rank last heard from all others. */
    size_t allreduce_one_shot_limit;
    size_t reduce_one_shot_limit;
    size_t express_limit;

    plait_job_queue queue;
    bool walking; /* The first job has begun, and `walk` is its own or that of its fence. */
    plait_walk walk;
    plait_trek trek; /* With several islands. */
} plait_collectives;

plait_status plait_collectives_open(plait_collectives *collectives, const plait_team *team);
void plait_collectives_close(plait_collectives *collectives);

plait_status plait_collectives_run(plait_collectives *collectives, const plait_call *call);

/* `job` is zeroed but for its call. */
void plait_collectives_queue(plait_collectives *collectives, plait_job *job);

#endif
