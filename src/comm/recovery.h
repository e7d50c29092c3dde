/* What plait_comm_agree(), plait_comm_shrink() and plait_comm_grow() share: agreements among the
 * ranks of a communicator that may have failed, and the making of a child between two of them. */
#ifndef PLAIT_COMM_RECOVERY_H
#define PLAIT_COMM_RECOVERY_H

#include "comm/assemble.h"
#include "control/council.h"

/* The lower 32 vetoes are the user's. Each rank also sets the one for the call that it is in. */
#define PLAIT_VETO_IN_AGREE ((uint64_t)1 << 32)
#define PLAIT_VETO_IN_SHRINK ((uint64_t)1 << 33)
#define PLAIT_VETO_IN_GROW ((uint64_t)1 << 34)
#define PLAIT_VETO_HAS_FAILED ((uint64_t)1 << 35) /* The communicator has, on some rank. */

typedef struct plait_recovery {
    plait_comm *parent;
    uint64_t purpose; /* PLAIT_VETO_IN_* */
    plait_set named;  /* Those whom the caller wants left out. */
    plait_terms terms;

    plait_decision last; /* These two are as of the latest attending or deciding. */
    plait_set candidates;
} plait_recovery;

/* Checks that the call is allowed now, and takes the terms from the parent and `config`. After an
 * error nothing has happened; otherwise plait_recovery_end() follows, and returns `status`. */
plait_status plait_recovery_begin(plait_recovery *self, plait_comm *parent, uint64_t purpose,
                                  const plait_config *config);
plait_status plait_recovery_end(plait_recovery *self, plait_status status, bool has_child);

/* As plait_refuse_in(), and an open group starts nothing. */
plait_status plait_recovery_refuse(const char *function, plait_status status);

/* An agreement takes these two in turn. If it leaves out a rank that was not named, or the ranks
 * are in different calls, the parent fails. `id` may be null. */
plait_status plait_recovery_attend(plait_recovery *self);
plait_status plait_recovery_decide(plait_recovery *self, uint64_t vetoes,
                                   const plait_unique_id *id);

/* Calls that have failed hold their streams, behind which set-up could wait. Returns whether the
 * parent has failed. */
bool plait_recovery_revoke_if_failed(const plait_recovery *self);

/* Whether all ranks were in the same call at the last decision. */
bool plait_recovery_is_of_one_mind(const plait_recovery *self);

/* Where the id of the last decision leads. It must have one. */
plait_status plait_recovery_venue(const plait_recovery *self, plait_venue *venue);

/* Between attending and deciding: makes the child, or gives up once the decision cannot be for it.
 * `is_job`: verdicts are to know the ranks by their numbers in it. */
plait_status plait_recovery_build(plait_recovery *self, plait_seat seat, bool is_job,
                                  plait_comm **child);

/* Whether the parent has all the ranks of the job, in the job's order. */
bool plait_recovery_parent_is_job(const plait_recovery *self);

#endif
