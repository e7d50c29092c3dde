#include "rendezvous/place.h"

#include "base/error.h"
#include "rendezvous/id.h"

#include <string.h>

#define FILE_PREFIX "file:"

/* The text may be most of an id, and so is not quoted. */
static plait_status parse_id(const char *text, const char *source, plait_status status,
                             plait_venue *venue)
{
    plait_unique_id id;
    if (!plait_id_from_hex(text, &id)) {
        return plait_fail(status,
                          "%s has %zu bytes and no colon; expected host:port, file:PATH, or the "
                          "%zu hex digits of an id",
                          source, strlen(text), PLAIT_ID_HEX_DIGITS);
    }
    plait_status found = plait_venue_from_id(&id, venue);
    if (found == PLAIT_OK) {
        return PLAIT_OK;
    }
    return plait_fail(found == PLAIT_ERR_ARGUMENT ? status : found, "%s: %s", source,
                      plait_last_error());
}

plait_status plait_place_parse(const char *text, const char *source, plait_status status,
                               plait_place *place)
{
    *place = (plait_place){.path = NULL};
    if (strchr(text, ':') == NULL) {
        return parse_id(text, source, status, &place->venue);
    }
    if (strncmp(text, FILE_PREFIX, strlen(FILE_PREFIX)) != 0) {
        return plait_venue_from_address(text, source, status, &place->venue);
    }
    place->path = text + strlen(FILE_PREFIX);
    if (place->path[0] == '\0') {
        return plait_fail(status, "%s is \"" FILE_PREFIX "\"; a path must follow", source);
    }
    return PLAIT_OK;
}

plait_status plait_place_make_id(const plait_settings *settings, plait_unique_id *id)
{
    char text[PLAIT_SETTING_TEXT_BYTES];
    const char *source = plait_setting_source(PLAIT_SETTING_COMM_ID);
    if (source == NULL) {
        return plait_id_make(settings, id);
    }
    plait_place place;
    plait_setting_text(PLAIT_SETTING_COMM_ID, text);
    PLAIT_TRY(plait_place_parse(text, source, PLAIT_ERR_SETTING, &place));
    if (place.path != NULL) {
        return plait_id_make(settings, id);
    }
    return plait_id_from_hex(text, id) ? PLAIT_OK : plait_id_from_address(text, source, id);
}
