/* A venue as a user writes it: "host:port", "file:PATH", or an id in hex. */
#ifndef PLAIT_RENDEZVOUS_PLACE_H
#define PLAIT_RENDEZVOUS_PLACE_H

#include "rendezvous/venue.h"

/* Either `path` points into the text, or it is null and the venue is set. */
typedef struct plait_place {
    const char *path;
    plait_venue venue;
} plait_place;

/* A bad text is an error with `status` that names `source`, which must outlive the place. */
plait_status plait_place_parse(const char *text, const char *source, plait_status status,
                               plait_place *place);

/* The id that PLAIT_COMM_ID stands for, or else a fresh one. */
plait_status plait_place_make_id(const plait_settings *settings, plait_unique_id *id);

#endif
