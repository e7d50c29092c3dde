/* Communicators from an id or from the launcher. */
#include "base/log.h"
#include "comm/assemble.h"
#include "reduce/reduce.h"
#include "rendezvous/meeting.h"

plait_status plait_get_unique_id(plait_unique_id *id)
{
    if (id == NULL) {
        return plait_refuse_in(__func__, plait_fail(PLAIT_ERR_ARGUMENT, "id is null"));
    }
    plait_venue_make_id(id);
    return PLAIT_OK;
}

static void warn_of_unknown(const char *name, const char *suggestion, void *context)
{
    (void)context;
    if (suggestion != NULL) {
        plait_log(PLAIT_LOG_WARN, "%.64s is not a setting; did you mean %s?", name, suggestion);
    } else {
        plait_log(PLAIT_LOG_INFO, "%.64s is not a setting", name);
    }
}

static plait_status read_terms(plait_terms *terms, const plait_config *config)
{
    static atomic_bool warned;
    *terms = (plait_terms){.crowded = false};
    PLAIT_TRY(plait_settings_read(&terms->settings));
    plait_log_set_level((plait_log_level)terms->settings.value[PLAIT_SETTING_DEBUG]);
    if (!atomic_exchange(&warned, true)) {
        plait_settings_find_unknown(warn_of_unknown, NULL);
    }
    /* Whether this CPU has the instructions is better known before anyone is met. */
    const plait_loops *loops = NULL;
    PLAIT_TRY(plait_loops_select((plait_simd)terms->settings.value[PLAIT_SETTING_SIMD], &loops));
    return plait_terms_apply_config(terms, config);
}

static plait_status join(plait_comm **comm, const plait_seat *seat, const plait_terms *terms)
{
    plait_meeting *meeting = NULL;
    PLAIT_TRY(plait_meeting_open(seat, &terms->settings, terms->timeout_ns, &meeting));
    plait_status status = plait_comm_join(comm, meeting, seat->rank, seat->size, terms);
    plait_meeting_close(meeting);
    return status;
}

static plait_status clear_result(plait_comm **comm)
{
    if (comm == NULL) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "comm is null");
    }
    *comm = NULL;
    return PLAIT_OK;
}

static plait_status read_seat(const plait_unique_id *id, int rank, int size, plait_seat *seat)
{
    if (id == NULL) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "id is null");
    }
    if (size < 1 || size > PLAIT_MAX_RANKS) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "size is %d, and must be from 1 to %d", size,
                          PLAIT_MAX_RANKS);
    }
    if (rank < 0 || rank >= size) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "rank is %d, and must be from 0 to %d", rank,
                          size - 1);
    }
    seat->rank = rank;
    seat->size = size;
    return plait_venue_from_id(id, &seat->venue);
}

plait_status plait_comm_init(plait_comm **comm, const plait_unique_id *id, int rank, int size,
                             const plait_config *config)
{
    plait_seat seat;
    plait_terms terms;
    PLAIT_TRY(plait_refuse_in(__func__, clear_result(comm)));
    PLAIT_TRY(plait_refuse_in(__func__, read_seat(id, rank, size, &seat)));
    PLAIT_TRY(plait_refuse_in(__func__, read_terms(&terms, config)));
    return join(comm, &seat, &terms);
}

plait_status plait_comm_init_env(plait_comm **comm, const plait_config *config)
{
    plait_seat seat;
    plait_terms terms;
    PLAIT_TRY(plait_refuse_in(__func__, clear_result(comm)));
    PLAIT_TRY(plait_refuse_in(__func__, read_terms(&terms, config)));
    /* Last, since it uses up a venue, and a refused call has no effect. */
    PLAIT_TRY(plait_refuse_in(__func__, plait_seat_from_launcher(&seat)));
    return join(comm, &seat, &terms);
}
