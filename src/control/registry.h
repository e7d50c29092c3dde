/* Inside `control`: the watches of this process, and the one thread that looks after them. */
#ifndef PLAIT_CONTROL_REGISTRY_H
#define PLAIT_CONTROL_REGISTRY_H

#include "control/watch.h"

/* Starts the control thread unless it runs. The arena is open. */
plait_status plait_registry_start(void);

void plait_registry_add(plait_watch *watch);

/* Frees the closed watches that no peer reads any more. */
void plait_registry_sweep(void);

/* The control thread holds this for each tick. */
void plait_registry_lock(void);
void plait_registry_unlock(void);

#endif
