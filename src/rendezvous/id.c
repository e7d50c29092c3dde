/* The bytes of a plait_unique_id. */
#include "base/error.h"
#include "base/system.h"
#include "rendezvous/protocol.h"

#include <string.h>

typedef struct id_fields {
    plait_preamble preamble;
    plait_venue venue;
} id_fields;

_Static_assert(sizeof(id_fields) <= sizeof(plait_unique_id), "an id holds its fields");

void plait_venue_make_id(plait_unique_id *id)
{
    id_fields fields = {.preamble = PLAIT_PREAMBLE_INIT};
    plait_random(&fields.venue, sizeof fields.venue);
    memset(id, 0, sizeof *id);
    memcpy(id, &fields, sizeof fields);
}

plait_status plait_venue_from_id(const plait_unique_id *id, plait_venue *venue)
{
    id_fields fields;
    memcpy(&fields, id, sizeof fields);
    if (fields.preamble.magic != PLAIT_MAGIC) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "id did not come from plait_get_unique_id()");
    }
    if (fields.preamble.version != PLAIT_PROTOCOL_VERSION) {
        return plait_fail(PLAIT_ERR_UNSUPPORTED,
                          "id was made for protocol version %u, and this library speaks %u",
                          fields.preamble.version, PLAIT_PROTOCOL_VERSION);
    }
    *venue = fields.venue;
    return PLAIT_OK;
}
