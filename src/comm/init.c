/* The ways to make a communicator from nothing. */
#include "base/log.h"
#include "comm/assemble.h"
#include "comm/check.h"
#include "comm/grow.h"
#include "link/shm/peer.h"
#include "reduce/reduce.h"
#include "rendezvous/id.h"
#include "rendezvous/launcher.h"
#include "rendezvous/post.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

static plait_status fail_null(const char *name)
{
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s is null", name);
}

static plait_status make_id(plait_unique_id *id)
{
    plait_settings settings;
    if (id == NULL) {
        return fail_null("id");
    }
    PLAIT_TRY(plait_settings_read(&settings));
    return plait_place_make_id(&settings, id);
}

plait_status plait_get_unique_id(plait_unique_id *id)
{
    return plait_refuse_in(__func__, make_id(id));
}

/* ---- What all ways share -------------------------------------------------------------------- */

static void warn_of_unknown(const char *name, const char *suggestion, void *context)
{
    (void)context;
    if (suggestion != NULL) {
        plait_log(PLAIT_LOG_WARN, "%.64s is not a setting; did you mean %s?", name, suggestion);
    } else {
        plait_log(PLAIT_LOG_INFO, "%.64s is not a setting", name);
    }
}

plait_status plait_terms_read(plait_terms *terms, const plait_config *config)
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

static plait_status check_size(int size, int most)
{
    if (size < 1 || size > most) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "size is %d, and must be from 1 to %d", size, most);
    }
    return PLAIT_OK;
}

/* One rank on its way into a communicator. */
typedef struct entrant {
    plait_comm **comm;
    int rank;
    int size;
    plait_terms terms;
} entrant;

static plait_status start_entrant(entrant *self, plait_comm **comm, int rank, int size,
                                  const plait_config *config)
{
    if (comm == NULL) {
        return fail_null("comm");
    }
    *comm = NULL;
    *self = (entrant){.comm = comm, .rank = rank, .size = size};
    PLAIT_TRY(check_size(size, PLAIT_MAX_RANKS));
    PLAIT_TRY(plait_check_rank("rank", rank, size));
    plait_peers_expect(size);
    return plait_terms_read(&self->terms, config);
}

/* `opened` is the outcome of opening `meeting`. */
static plait_status join(const entrant *self, plait_status opened, plait_meeting *meeting)
{
    if (opened != PLAIT_OK) {
        return self->terms.exit.is_taken ? PLAIT_ERR_ABORTED : opened;
    }
    plait_status status =
        plait_comm_join(self->comm, meeting, self->rank, self->size, &self->terms);
    plait_meeting_close(meeting);
    return status;
}

static plait_seat seat_of(entrant *self)
{
    return (plait_seat){.rank = self->rank, .size = self->size, .exit = &self->terms.exit};
}

static plait_status join_at_venue(entrant *self, const plait_venue *venue)
{
    plait_seat seat = seat_of(self);
    seat.venue = *venue;
    return plait_comm_meet(self->comm, seat, &self->terms);
}

static plait_status join_by_post(entrant *self, plait_post post)
{
    plait_meeting *meeting = NULL;
    plait_status opened = plait_meeting_open_by_post(&post, seat_of(self), &self->terms.settings,
                                                     self->terms.timeout_ns, &meeting);
    return join(self, opened, meeting);
}

static plait_status join_at_place(entrant *self, const plait_place *place)
{
    return place->path != NULL ? join_by_post(self, plait_post_in_file(place->path))
                               : join_at_venue(self, &place->venue);
}

/* ---- By an id, a place or the launcher ------------------------------------------------------ */

plait_status plait_comm_init(plait_comm **comm, const plait_unique_id *id, int rank, int size,
                             const plait_config *config)
{
    entrant self;
    plait_venue venue;
    PLAIT_TRY(plait_refuse_in(__func__, start_entrant(&self, comm, rank, size, config)));
    if (id == NULL) {
        return plait_refuse_in(__func__, fail_null("id"));
    }
    PLAIT_TRY(plait_refuse_in(__func__, plait_venue_from_id(id, &venue)));
    return join_at_venue(&self, &venue);
}

plait_status plait_comm_init_at(plait_comm **comm, const char *place, int rank, int size,
                                const plait_config *config)
{
    entrant self;
    plait_place parsed;
    PLAIT_TRY(plait_refuse_in(__func__, start_entrant(&self, comm, rank, size, config)));
    if (place == NULL) {
        return plait_refuse_in(__func__, fail_null("place"));
    }
    PLAIT_TRY(
        plait_refuse_in(__func__, plait_place_parse(place, "place", PLAIT_ERR_ARGUMENT, &parsed)));
    return join_at_place(&self, &parsed);
}

plait_status plait_comm_init_env(plait_comm **comm, const plait_config *config)
{
    entrant self;
    plait_launch launch;
    PLAIT_TRY(plait_refuse_in(__func__, start_entrant(&self, comm, 0, 1, config)));
    if (self.terms.settings.value[PLAIT_SETTING_NEWCOMER] != 0) {
        return plait_comm_enter_job(&self.terms, NULL, comm);
    }
    PLAIT_TRY(plait_refuse_in(__func__, plait_launch_read(&self.terms.settings, &launch)));
    self.rank = launch.rank;
    self.size = launch.size;
    plait_peers_expect(launch.size);
    PLAIT_TRY(join_at_place(&self, &launch.place));
    if (launch.size > 1) {
        plait_launch_advance();
    }
    return PLAIT_OK;
}

/* ---- By the caller's callbacks -------------------------------------------------------------- */

/* Rank 0 sends a blank id if it has none, so that the others do not wait in the callback. */
static plait_status share_id(const entrant *self, plait_id_callback *broadcast, void *context,
                             plait_venue *venue)
{
    plait_unique_id id = {0};
    plait_error making = {.status = PLAIT_OK};
    if (self->rank == 0) {
        plait_error_keep(&making, plait_id_make(&self->terms.settings, &id));
    }
    PLAIT_TRY(plait_id_call_back(broadcast, "broadcast", context, &id));
    PLAIT_TRY(plait_error_raise(&making));
    plait_status status = plait_venue_from_id(&id, venue);
    if (status == PLAIT_ERR_ARGUMENT) {
        return plait_fail(status, "the broadcast callback brought no id: it must copy rank 0's. "
                                  "If it does, see rank 0's error");
    }
    return status;
}

plait_status plait_comm_init_broadcast(plait_comm **comm, plait_id_callback *broadcast,
                                       void *context, int rank, int size,
                                       const plait_config *config)
{
    entrant self;
    plait_venue venue;
    PLAIT_TRY(plait_refuse_in(__func__, start_entrant(&self, comm, rank, size, config)));
    if (broadcast == NULL) {
        return plait_refuse_in(__func__, fail_null("broadcast"));
    }
    PLAIT_TRY(share_id(&self, broadcast, context, &venue));
    return join_at_venue(&self, &venue);
}

plait_status plait_comm_init_store(plait_comm **comm, plait_id_callback *put,
                                   plait_id_callback *get, void *context, int rank, int size,
                                   const plait_config *config)
{
    entrant self;
    plait_store callers = {put, get, context};
    PLAIT_TRY(plait_refuse_in(__func__, start_entrant(&self, comm, rank, size, config)));
    if (put == NULL || get == NULL) {
        return plait_refuse_in(__func__, fail_null(put == NULL ? "put" : "get"));
    }
    return join_by_post(&self, plait_post_in_store(&callers));
}

plait_status plait_comm_join_store(plait_comm **comm, plait_id_callback *get, void *context,
                                   const plait_config *config)
{
    entrant self;
    PLAIT_TRY(plait_refuse_in(__func__, start_entrant(&self, comm, 0, 1, config)));
    if (get == NULL) {
        return plait_refuse_in(__func__, fail_null("get"));
    }
    return plait_comm_enter_job(&self.terms, &(plait_store){.get = get, .context = context}, comm);
}

/* ---- All ranks in this process -------------------------------------------------------------- */

/* Joining waits for the other ranks, so each has a thread for it. */
typedef struct local_rank {
    entrant self;
    const plait_venue *venue; /* Null if the thread is to do nothing. */
    pthread_mutex_t *gate;    /* Held until all threads exist. */
    pthread_t thread;
    plait_error outcome;
} local_rank;

static void *join_as_local_rank(void *argument)
{
    local_rank *rank = argument;
    pthread_mutex_lock(rank->gate);
    pthread_mutex_unlock(rank->gate);
    if (rank->venue != NULL) {
        plait_error_keep(&rank->outcome, join_at_venue(&rank->self, rank->venue));
    }
    return NULL;
}

static plait_status join_on_threads(local_rank *ranks, int size)
{
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    plait_venue venue;
    plait_venue_make_local(&venue);
    int started = 0;
    pthread_mutex_lock(&gate);
    for (; started < size; started++) {
        ranks[started].gate = &gate;
        errno = pthread_create(&ranks[started].thread, NULL, join_as_local_rank, &ranks[started]);
        if (errno != 0) {
            break;
        }
    }
    plait_status status =
        started == size ? PLAIT_OK : plait_fail_errno("cannot start a thread for each rank");
    for (int rank = 0; rank < started; rank++) {
        ranks[rank].venue = status == PLAIT_OK ? &venue : NULL;
    }
    pthread_mutex_unlock(&gate);
    for (int rank = 0; rank < started; rank++) {
        pthread_join(ranks[rank].thread, NULL);
        status = status != PLAIT_OK ? status : plait_error_raise(&ranks[rank].outcome);
    }
    return status;
}

static plait_status start_local_ranks(local_rank *ranks, plait_comm **comms, int size,
                                      const int *devices, const plait_config *config)
{
    for (int rank = 0; rank < size; rank++) {
        entrant *self = &ranks[rank].self;
        PLAIT_TRY(start_entrant(self, &comms[rank], rank, size, config));
        if (devices != NULL) {
            PLAIT_TRY(plait_resolve_device("a device", devices[rank], &self->terms.device));
        }
    }
    return PLAIT_OK;
}

static plait_status discard_all(plait_comm **comms, int size, plait_status status)
{
    plait_error first;
    plait_error_keep(&first, status);
    for (int rank = 0; rank < size; rank++) {
        if (comms[rank] != NULL) {
            plait_comm_abort(comms[rank]);
            plait_comm_destroy(comms[rank]);
            comms[rank] = NULL;
        }
    }
    return plait_error_raise(&first);
}

plait_status plait_comm_init_all(plait_comm **comms, int size, const int *devices,
                                 const plait_config *config)
{
    if (comms == NULL) {
        return plait_refuse_in(__func__, fail_null("comms"));
    }
    PLAIT_TRY(plait_refuse_in(__func__, check_size(size, PLAIT_MAX_ISLAND_RANKS)));
    for (int rank = 0; rank < size; rank++) {
        comms[rank] = NULL;
    }
    local_rank *ranks = calloc((size_t)size, sizeof *ranks);
    if (ranks == NULL) {
        return plait_fail_memory("set-up");
    }
    plait_status status =
        plait_refuse_in(__func__, start_local_ranks(ranks, comms, size, devices, config));
    if (status == PLAIT_OK) {
        status = join_on_threads(ranks, size);
    }
    free(ranks);
    return status == PLAIT_OK ? PLAIT_OK : discard_all(comms, size, status);
}
