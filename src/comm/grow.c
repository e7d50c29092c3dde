/* A communicator with newcomers. The old ranks agree on an id, meet the newcomers by it, and agree
 * that all have done so. Only then do they pass a barrier with the newcomers, who could otherwise
 * outvote old ranks that have gone back to the parent, and be a second job. */
#include "comm/grow.h"

#include "comm/check.h"
#include "rendezvous/id.h"

plait_status plait_grow_join(const plait_seat *seat, plait_terms *terms, plait_comm **comm)
{
    plait_comm *child = NULL;
    terms->introduction.job_rank = seat->rank;
    terms->introduction.job_size = seat->size;
    PLAIT_TRY(plait_comm_meet(&child, *seat, terms));
    plait_status status = plait_comm_wait_for_all(child);
    if (status != PLAIT_OK) {
        return plait_comm_discard(child, status);
    }
    *comm = child;
    return PLAIT_OK;
}

static plait_status decide_with_all(plait_recovery *self, uint64_t vetoes,
                                    const plait_unique_id *id)
{
    PLAIT_TRY(plait_recovery_decide(self, vetoes, id));
    if (plait_set_count(&self->last.members) < self->parent->team.size) {
        return plait_fail(PLAIT_ERR_DEAD,
                          "only %d of the communicator's %d ranks are left: shrink it first",
                          plait_set_count(&self->last.members), self->parent->team.size);
    }
    return PLAIT_OK;
}

static plait_status build(plait_recovery *self, int size, plait_comm **child)
{
    plait_seat seat = {.rank = self->parent->team.rank, .size = size};
    PLAIT_TRY(plait_recovery_venue(self, &seat.venue));
    plait_recovery_revoke_if_failed(self);
    return plait_recovery_build(self, seat, plait_recovery_parent_is_job(self), child);
}

plait_status plait_grow_share_id(plait_recovery *self, const plait_unique_id *id)
{
    PLAIT_TRY(plait_recovery_attend(self));
    PLAIT_TRY(decide_with_all(self, 0, id));
    if (self->last.offer.author == 0) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "cannot grow: the id is null on every rank");
    }
    return PLAIT_OK;
}

/* Sets `*child` as soon as there is something to discard. */
static plait_status make_child(plait_recovery *self, int size, plait_comm **child)
{
    PLAIT_TRY(plait_recovery_attend(self));
    plait_error outcome;
    plait_error_keep(&outcome, build(self, size, child));
    PLAIT_TRY(decide_with_all(self, outcome.status != PLAIT_OK ? PLAIT_VETO_UNREADY : 0, NULL));
    PLAIT_TRY(plait_error_raise(&outcome));
    if ((self->last.offer.vetoes & PLAIT_VETO_UNREADY) != 0) {
        return plait_fail(PLAIT_ERR_DEAD, "another rank could not finish its set-up");
    }
    return PLAIT_OK;
}

/* The old ranks have agreed on the child, so they keep it even if it fails in the barrier. */
plait_status plait_grow_finish(plait_recovery *self, int size, plait_comm **comm)
{
    plait_comm *child = NULL;
    plait_status status = make_child(self, size, &child);
    if (status != PLAIT_OK) {
        return child != NULL ? plait_comm_discard(child, status) : status;
    }
    (void)plait_comm_wait_for_all(child);
    *comm = child;
    return PLAIT_OK;
}

static plait_status check_grow(const plait_comm *parent, const plait_unique_id *id,
                               plait_seat *seat, plait_comm **comm)
{
    if (comm == NULL) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "comm is null");
    }
    *comm = NULL;
    int old_size = parent != NULL ? parent->team.size : 1;
    if (seat->size <= old_size || seat->size > PLAIT_MAX_RANKS) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "size is %d, and must be from %d to %d", seat->size,
                          old_size + 1, PLAIT_MAX_RANKS);
    }
    if (parent != NULL && seat->rank != parent->team.rank) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "rank is %d, and must stay %d as in parent",
                          seat->rank, parent->team.rank);
    }
    PLAIT_TRY(plait_check_rank("rank", seat->rank, seat->size));
    if (parent == NULL && id == NULL) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "parent and id are both null");
    }
    return id != NULL ? plait_venue_from_id(id, &seat->venue) : PLAIT_OK;
}

plait_status plait_comm_grow(plait_comm *parent, const plait_unique_id *id, int rank, int size,
                             plait_comm **comm, const plait_config *config)
{
    plait_recovery self;
    plait_seat seat = {.rank = rank, .size = size};
    plait_status status = check_grow(parent, id, &seat, comm);
    if (status == PLAIT_OK) {
        status = parent != NULL ? plait_recovery_begin(&self, parent, PLAIT_VETO_IN_GROW, config)
                                : plait_terms_read(&self.terms, config);
    }
    if (status != PLAIT_OK) {
        return plait_recovery_refuse(__func__, status);
    }
    if (parent == NULL) {
        return plait_grow_join(&seat, &self.terms, comm);
    }
    status = plait_grow_share_id(&self, id);
    if (status == PLAIT_OK) {
        status = plait_grow_finish(&self, size, comm);
    }
    return plait_recovery_end(&self, status, status == PLAIT_OK);
}
