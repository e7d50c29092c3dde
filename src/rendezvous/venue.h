/* Where the ranks of a new communicator meet, and the ways to learn that. */
#ifndef PLAIT_RENDEZVOUS_VENUE_H
#define PLAIT_RENDEZVOUS_VENUE_H

#include "plait.h"

typedef struct plait_venue {
    uint64_t name;  /* Of rank 0's socket, which anyone on the host can list. */
    uint64_t token; /* Shown only to that socket. */
} plait_venue;

/* A rank's place in the job that it is about to join. */
typedef struct plait_seat {
    plait_venue venue;
    int rank;
    int size;
} plait_seat;

void plait_venue_make_id(plait_unique_id *id);
plait_status plait_venue_from_id(const plait_unique_id *id, plait_venue *venue);

/* From the launcher's variables. Each success names the next venue of the job, so that ranks which
 * make their communicators in the same order meet. */
plait_status plait_seat_from_launcher(plait_seat *seat);

#endif
