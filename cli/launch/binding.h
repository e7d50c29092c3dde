/* Which cores each rank may run on: always some of those that the launcher itself may use. */
#ifndef PLAIT_CLI_BINDING_H
#define PLAIT_CLI_BINDING_H

#include "launch/launch.h"

struct hwloc_topology;

typedef struct launch_binding {
    struct hwloc_topology *topology; /* Only the allowed part; null if nothing is to be bound. */
    launch_bind kind;
    int ranks;
} launch_binding;

plait_status binding_open(launch_bind kind, int ranks, launch_binding *binding);
void binding_close(launch_binding *binding);

/* Binds the calling process as `rank`. */
plait_status binding_apply(const launch_binding *binding, int rank);

#endif
