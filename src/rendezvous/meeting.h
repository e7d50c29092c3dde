/* The ranks of a new communicator find each other, and each learns every rank's *card*: a fixed
 * number of bytes that mean nothing here. Rank 0 is the usher and the others are its guests. */
#ifndef PLAIT_RENDEZVOUS_MEETING_H
#define PLAIT_RENDEZVOUS_MEETING_H

#include "rendezvous/venue.h"

typedef struct plait_meeting {
    plait_seat seat;
    uint64_t started_ns;
    uint64_t deadline_ns;
    size_t card_bytes;
    const void *own_card;
    void *cards; /* Room for one a rank. */
} plait_meeting;

/* Every rank that comes gets the same outcome, at the earliest deadline of any of them. */
plait_status plait_meet(const plait_meeting *meeting);

#endif
