#include "comm/recovery.h"

#include "comm/group.h"
#include "control/members.h"
#include "rendezvous/id.h"
#include "rendezvous/reception.h"

#include <string.h>

#define PURPOSES (PLAIT_VETO_IN_AGREE | PLAIT_VETO_IN_SHRINK | PLAIT_VETO_IN_GROW)

/* A deadline that suits calls may be too short to find a silent rank, and then a silent leader. */
#define LEAST_TIMEOUT_NS (3 * PLAIT_ROLL_CALL_NS)

_Static_assert(sizeof(plait_unique_id) == PLAIT_PARCEL_BYTES, "an id travels as a parcel");

/* Newcomers are to wait for the job where it goes on, which may not be at this rank. */
static void send_guests_away(plait_comm *parent)
{
    plait_reception_close(parent->reception, false);
    parent->reception = NULL;
}

plait_status plait_recovery_begin(plait_recovery *self, plait_comm *parent, uint64_t purpose,
                                  const plait_config *config)
{
    *self = (plait_recovery){.parent = parent, .purpose = purpose};
    PLAIT_TRY(plait_comm_check(parent));
    if (plait_group_is_open()) {
        return plait_fail(PLAIT_ERR_USAGE, "it waits for all ranks, so cannot be in a group");
    }
    self->terms = (plait_terms){.settings = parent->team.settings,
                                .timeout_ns = parent->team.timeout_ns,
                                .device = parent->device,
                                .introduction = *plait_watch_introduction(parent->team.watch)};
    if (config != NULL) {
        PLAIT_TRY(plait_terms_apply_config(&self->terms, config));
    }
    if (atomic_exchange(&parent->is_recovering, true)) {
        return plait_fail(PLAIT_ERR_USAGE,
                          "another thread is agreeing on, shrinking or growing the communicator");
    }
    if (purpose == PLAIT_VETO_IN_SHRINK) {
        send_guests_away(parent);
    }
    return PLAIT_OK;
}

plait_status plait_recovery_refuse(const char *function, plait_status status)
{
    plait_group_spoil(plait_refuse_in(function, status));
    return status;
}

plait_status plait_recovery_end(plait_recovery *self, plait_status status, bool has_child)
{
    if (has_child || status != PLAIT_OK) {
        send_guests_away(self->parent);
    }
    atomic_store(&self->parent->is_recovering, false);
    return status;
}

bool plait_recovery_revoke_if_failed(const plait_recovery *self)
{
    bool has_failed = plait_watch_status(self->parent->team.watch) != PLAIT_OK;
    if (has_failed) {
        plait_comm_revoke(self->parent);
    }
    return has_failed;
}

plait_status plait_recovery_attend(plait_recovery *self)
{
    PLAIT_TRY(plait_council_attend(self->parent->team.watch, &self->last, &self->candidates));
    plait_set_remove_all(&self->candidates, &self->named);
    return PLAIT_OK;
}

/* A rank that was only slow would otherwise go on with calls that nobody else makes. */
static void fail_if_ranks_are_lost(const plait_recovery *self, plait_set lost)
{
    const plait_team *team = &self->parent->team;
    plait_set_remove_all(&lost, &self->last.members);
    plait_set_remove_all(&lost, &self->last.offer.named);
    if (plait_set_count(&lost) == 0) {
        return;
    }
    for (int rank = 0; rank < team->size; rank++) {
        if (plait_set_has(&lost, rank) && plait_watch_was_killed(team->watch, rank)) {
            plait_watch_fail_gone(team->watch, rank);
            return;
        }
    }
    char buffer[PLAIT_ERROR_BYTES];
    plait_text text = plait_text_start(buffer, sizeof buffer);
    plait_text_add_set(&text, &lost, team->size);
    plait_watch_fail(team->watch,
                     plait_fail(PLAIT_ERR_DEAD, "an agreement has left out %.500s", buffer));
}

/* A failure may send some ranks into a shrink while others make their next call. That call then
 * fails, and the shrink waits for them to follow. */
static plait_status check_purposes(const plait_recovery *self)
{
    if (plait_recovery_is_of_one_mind(self)) {
        return PLAIT_OK;
    }
    uint64_t vetoes = self->last.offer.vetoes;
    plait_set_error("ranks made different calls at once:%s%s%s",
                    (vetoes & PLAIT_VETO_IN_AGREE) != 0 ? " plait_comm_agree()" : "",
                    (vetoes & PLAIT_VETO_IN_SHRINK) != 0 ? " plait_comm_shrink()" : "",
                    (vetoes & PLAIT_VETO_IN_GROW) != 0 ? " plait_comm_grow()" : "");
    plait_status status = plait_watch_fail(self->parent->team.watch, PLAIT_ERR_MISMATCH);
    return self->purpose == PLAIT_VETO_IN_SHRINK ? PLAIT_OK
                                                 : plait_comm_return(self->parent, status);
}

bool plait_recovery_is_of_one_mind(const plait_recovery *self)
{
    return (self->last.offer.vetoes & PURPOSES) == self->purpose;
}

plait_status plait_recovery_decide(plait_recovery *self, uint64_t vetoes, const plait_unique_id *id)
{
    const plait_team *team = &self->parent->team;
    plait_offer offer = {.vetoes = vetoes | self->purpose, .named = self->named};
    if (id != NULL) {
        offer.author = 1 + (uint64_t)team->rank;
        memcpy(offer.parcel, id, sizeof *id);
    }
    plait_set members = self->last.members;
    uint64_t timeout_ns = plait_max(self->terms.timeout_ns, LEAST_TIMEOUT_NS);
    /* Giving up here is for good, which is not what a caller means who is tired of a newcomer. */
    plait_exit exit = self->purpose == PLAIT_VETO_IN_SHRINK ? self->terms.exit : (plait_exit){0};
    PLAIT_TRY(plait_council_decide(team->watch, &offer, timeout_ns, &exit, &self->last));
    fail_if_ranks_are_lost(self, members);
    return check_purposes(self);
}

plait_status plait_recovery_venue(const plait_recovery *self, plait_venue *venue)
{
    plait_unique_id id;
    memcpy(&id, self->last.offer.parcel, sizeof id);
    return plait_venue_from_id(&id, venue);
}

/* Such a group's numbers would clash with those of the job's other communicators. */
static bool is_job_reordered(const plait_team *team)
{
    plait_set numbers = {0};
    bool is_in_order = true;
    for (int rank = 0; rank < team->size; rank++) {
        int job_rank = plait_watch_who(team->watch, rank).job_rank;
        if (job_rank >= 0 && job_rank < team->size) {
            plait_set_add(&numbers, job_rank);
        }
        is_in_order = is_in_order && job_rank == rank;
    }
    return !is_in_order && plait_set_count(&numbers) == team->size;
}

bool plait_recovery_parent_is_job(const plait_recovery *self)
{
    const plait_team *team = &self->parent->team;
    return team->size >= plait_watch_introduction(team->watch)->job_size && !is_job_reordered(team);
}

static int gives_up(void *context)
{
    plait_recovery *self = context;
    plait_exit *callers = &self->terms.exit;
    if (callers->is_wanted != NULL && !callers->is_taken) {
        callers->is_taken = callers->is_wanted(callers->context) != 0;
    }
    return callers->is_taken || plait_council_is_upset(self->parent->team.watch);
}

plait_status plait_recovery_build(plait_recovery *self, plait_seat seat, bool is_job,
                                  plait_comm **child)
{
    plait_terms terms = self->terms;
    terms.exit = (plait_exit){.is_wanted = gives_up, .context = self, .outlasts_entry = true};
    terms.guardian = self->parent->team.watch;
    if (is_job) {
        terms.introduction.job_rank = seat.rank;
        terms.introduction.job_size = seat.size;
    }
    plait_status status = plait_comm_meet(child, seat, &terms);
    return status == PLAIT_ERR_ABORTED && !self->terms.exit.is_taken ? PLAIT_ERR_DEAD : status;
}

static plait_status agree(plait_recovery *self, uint32_t *flags)
{
    PLAIT_TRY(plait_recovery_attend(self));
    PLAIT_TRY(plait_recovery_decide(self, (uint32_t) ~*flags, NULL));
    *flags = ~(uint32_t)self->last.offer.vetoes;
    return PLAIT_OK;
}

plait_status plait_comm_agree(plait_comm *comm, uint32_t *flags)
{
    plait_recovery self;
    plait_status status = flags == NULL
                              ? plait_fail(PLAIT_ERR_ARGUMENT, "flags is null")
                              : plait_recovery_begin(&self, comm, PLAIT_VETO_IN_AGREE, NULL);
    if (status != PLAIT_OK) {
        return plait_recovery_refuse(__func__, status);
    }
    return plait_recovery_end(&self, agree(&self, flags), false);
}
