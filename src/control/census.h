/* Gathers a portrait from every process of the job. Any process may be the *collector*: its call
 * spreads over the mesh, and each portrait goes back the way that the call came.
 *
 * Only for the control thread, under the registry's mutex. */
#ifndef PLAIT_CONTROL_CENSUS_H
#define PLAIT_CONTROL_CENSUS_H

#include "control/notes.h"
#include "diagnose/portrait.h"

/* What one process sent: a packed portrait if the detail is brief, and else a flight record. */
typedef struct plait_census_reply {
    uint64_t process_id;
    size_t bytes;
    size_t received;
    unsigned char *content;
} plait_census_reply;

/* Gets the whole replies of those that answered in time. They are freed when it returns. */
typedef void plait_census_done(void *context, const plait_census_reply *replies, size_t count);

void plait_census_reset(void);

/* False if too many are under way. Of brief ones that several processes start at about the same
 * time, all but one are dropped, and their `done` is never called. */
bool plait_census_start(plait_detail detail, plait_census_done *done, void *context);

/* A number that grows with each brief one, all over the job. */
uint64_t plait_census_round(void);

/* When this process last took part in a brief one, or 0. */
uint64_t plait_census_latest_ns(void);

/* For `done`: how long after the call its last reply came. */
uint64_t plait_census_round_trip_ns(void);

void plait_census_hear(plait_note_buffer *buffer, size_t bytes);

/* Returns when it has something to do next. */
uint64_t plait_census_tend(uint64_t now_ns);

#endif
