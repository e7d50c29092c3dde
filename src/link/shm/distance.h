/* Whether a peer's core shares a cache with this one. Plain stores reach a near reader fastest, and
 * streaming stores a far one. Threads move, and a virtual machine's topology is made up, so the
 * distance is measured all along: a reader changes its *beacon* word after each large message, and
 * now and then the sender times how long that word takes to arrive. */
#ifndef PLAIT_LINK_SHM_DISTANCE_H
#define PLAIT_LINK_SHM_DISTANCE_H

#include "base/portable.h"

#include <stdatomic.h>

#define PLAIT_DISTANCE_MAX_SCORE 3

typedef struct plait_distance {
    uint32_t beacon_seen;
    uint8_t score; /* Up for each far sample and down for each near one, so one alone flips none. */
    uint8_t rest;  /* Messages until the next sample. */
} plait_distance;

void plait_distance_sample(plait_distance *distance, const _Atomic uint32_t *beacon);

/* To be asked once for each large message. */
static inline bool plait_distance_is_far(plait_distance *distance, const _Atomic uint32_t *beacon)
{
    if (distance->rest > 0) {
        distance->rest--;
    } else {
        plait_distance_sample(distance, beacon);
    }
    return distance->score > PLAIT_DISTANCE_MAX_SCORE / 2;
}

#endif
