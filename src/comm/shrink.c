/* A communicator of the survivors. They agree on who they are, make it, and agree that all have
 * made it. If that agreement has lost a rank, it is also the start of the next attempt. */
#include "comm/recovery.h"

#include "comm/check.h"
#include "control/herald.h"
#include "control/rift.h"
#include "rendezvous/id.h"

/* Of attempts that fail though no rank is lost. One may be the doing of a rank that died just after
 * it had arrived, and one of an id whose maker is left out. */
#define MOST_FRUITLESS_ATTEMPTS 3

typedef struct shrink {
    plait_recovery recovery;
    plait_comm *child;    /* Of the latest attempt, if that succeeded on this rank. */
    plait_error defeat;   /* Why this rank's latest attempt to fail did so. */
    bool is_parent_spent; /* All members know that it has failed. */
} shrink;

static bool share_an_island(const plait_atlas *atlas, const plait_set *ranks)
{
    int first = plait_set_at(ranks, 0);
    for (int rank = 0; rank < atlas->size; rank++) {
        if (plait_set_has(ranks, rank) && !plait_atlas_is_local(atlas, first, rank)) {
            return false;
        }
    }
    return true;
}

/* Ranks of one island need no id, and so no port. */
static plait_status find_venue(const plait_recovery *recovery, plait_venue *venue)
{
    const plait_comm *parent = recovery->parent;
    const plait_decision *last = &recovery->last;
    if (share_an_island(parent->atlas, &last->members)) {
        uint64_t occasion = plait_mix(plait_watch_identity(parent->team.watch), last->epoch);
        plait_venue_derive_local(&parent->secret, occasion, venue);
        return PLAIT_OK;
    }
    if (last->offer.author == 0 || !plait_set_has(&last->members, (int)last->offer.author - 1)) {
        return plait_fail(PLAIT_ERR_SYSTEM, "rank %d has made no id for the survivors to meet by",
                          plait_set_at(&last->members, 0));
    }
    return plait_recovery_venue(recovery, venue);
}

static plait_status build(shrink *self)
{
    plait_recovery *recovery = &self->recovery;
    const plait_decision *last = &recovery->last;
    plait_seat seat = {.rank = plait_set_position(&last->members, recovery->parent->team.rank),
                       .size = plait_set_count(&last->members)};
    if (plait_rift_find(recovery->parent->team.watch, &last->members, &recovery->named)) {
        return plait_fail(PLAIT_ERR_DEAD, "some of the survivors cannot reach each other");
    }
    PLAIT_TRY(find_venue(recovery, &seat.venue));
    bool replaces_job = plait_recovery_parent_is_job(recovery) && self->is_parent_spent;
    return plait_recovery_build(recovery, seat, replaces_job, &self->child);
}

/* The lowest rank brings an id to each agreement, for the attempt that may follow. */
static plait_status decide(shrink *self)
{
    plait_recovery *recovery = &self->recovery;
    plait_comm *parent = recovery->parent;
    plait_unique_id id;
    bool has_id = plait_set_at(&recovery->candidates, 0) == parent->team.rank &&
                  !share_an_island(parent->atlas, &recovery->candidates);
    plait_status status = has_id ? plait_id_make(&recovery->terms.settings, &id) : PLAIT_OK;
    if (status != PLAIT_OK) {
        plait_error_keep(&self->defeat, status);
        has_id = false;
    }
    uint64_t vetoes = self->child == NULL ? PLAIT_VETO_UNREADY : 0;
    vetoes |= plait_recovery_revoke_if_failed(recovery) ? PLAIT_VETO_HAS_FAILED : 0;
    PLAIT_TRY(plait_recovery_decide(recovery, vetoes, has_id ? &id : NULL));
    self->is_parent_spent |= (recovery->last.offer.vetoes & PLAIT_VETO_HAS_FAILED) != 0;
    plait_recovery_revoke_if_failed(recovery);
    return PLAIT_OK;
}

static void drop_child(shrink *self, plait_status status)
{
    if (self->child != NULL) {
        plait_comm_discard(self->child, status);
        self->child = NULL;
    }
}

static plait_status attempt(shrink *self)
{
    PLAIT_TRY(plait_recovery_attend(&self->recovery));
    plait_status status = build(self);
    if (status != PLAIT_OK) {
        plait_error_keep(&self->defeat, status);
    }
    return decide(self);
}

/* Every turn of this follows from decisions alone, so all members take the same. */
static plait_status attempt_until_done(shrink *self)
{
    const plait_decision *last = &self->recovery.last;
    for (int fruitless = 0; fruitless < MOST_FRUITLESS_ATTEMPTS;) {
        plait_set members = last->members;
        PLAIT_TRY(attempt(self));
        bool are_all_here = plait_set_covers(&last->members, &members);
        if (are_all_here && (last->offer.vetoes & PLAIT_VETO_UNREADY) == 0) {
            return PLAIT_OK;
        }
        fruitless = are_all_here ? fruitless + 1 : 0;
        drop_child(self, plait_fail(PLAIT_ERR_DEAD, "another rank could not finish its set-up"));
    }
    if (self->defeat.status == PLAIT_OK) {
        return plait_fail(PLAIT_ERR_DEAD, "another rank could not finish its set-up");
    }
    return plait_error_raise(&self->defeat);
}

static plait_status run(shrink *self)
{
    plait_watch *watch = self->recovery.parent->team.watch;
    do {
        PLAIT_TRY(plait_recovery_attend(&self->recovery));
        PLAIT_TRY(decide(self));
    } while (!plait_recovery_is_of_one_mind(&self->recovery));
    plait_council_search_for_rifts(watch, self->recovery.terms.timeout_ns);
    plait_status status = attempt_until_done(self);
    plait_council_end_search(watch);
    return status;
}

/* A rank may find that it is left out before it has come to any decision. */
static plait_status give_up(shrink *self, plait_status status)
{
    plait_error cause;
    plait_error_keep(&cause, status);
    drop_child(self, status);
    plait_recovery_revoke_if_failed(&self->recovery);
    return plait_error_raise(&cause);
}

static plait_status read_names(const plait_comm *parent, const int *excluded, int count,
                               plait_set *named)
{
    if (count < 0) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "count is %d, and must be from 0 up", count);
    }
    if (count > 0 && excluded == NULL) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "excluded is null");
    }
    for (int i = 0; i < count; i++) {
        PLAIT_TRY(plait_check_rank("an excluded rank", excluded[i], parent->team.size));
        plait_set_add(named, excluded[i]);
    }
    return PLAIT_OK;
}

static plait_status begin(shrink *self, plait_comm *parent, const int *excluded, int count,
                          plait_comm **comm, const plait_config *config)
{
    if (comm == NULL) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "comm is null");
    }
    *comm = NULL;
    if (parent == NULL) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "parent is null");
    }
    plait_set named = {0};
    PLAIT_TRY(read_names(parent, excluded, count, &named));
    PLAIT_TRY(plait_recovery_begin(&self->recovery, parent, PLAIT_VETO_IN_SHRINK, config));
    self->recovery.named = named;
    return PLAIT_OK;
}

plait_status plait_comm_shrink(plait_comm *parent, const int *excluded, int count,
                               plait_comm **comm, const plait_config *config)
{
    shrink self = {.child = NULL};
    plait_status status = begin(&self, parent, excluded, count, comm, config);
    if (status != PLAIT_OK) {
        return plait_recovery_refuse(__func__, status);
    }
    status = run(&self);
    if (status == PLAIT_OK) {
        plait_herald_note_recovery();
        *comm = self.child;
    } else {
        status = give_up(&self, status);
    }
    return plait_recovery_end(&self.recovery, status, status == PLAIT_OK);
}
