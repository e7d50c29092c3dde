/* What a rank's launcher has told it, by environment variables. */
#ifndef PLAIT_RENDEZVOUS_LAUNCHER_H
#define PLAIT_RENDEZVOUS_LAUNCHER_H

#include "rendezvous/place.h"

typedef struct plait_launch {
    int rank;
    int size;
    plait_place place;
    char text[PLAIT_SETTING_TEXT_BYTES]; /* Of PLAIT_COMM_ID, which `place` may point into. */
} plait_launch;

/* Each success names the next venue of the job, so that ranks which make their communicators in the
 * same order meet. */
plait_status plait_launch_read(const plait_settings *settings, plait_launch *launch);

#endif
