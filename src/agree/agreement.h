/* One rank's part in deciding who goes on. It does no I/O and reads no clock.
 *
 * Each epoch is one instance of single-decree Paxos among its members. Every member is an acceptor
 * and a learner, and any that *attends* may lead. Nobody talks to all: knowledge spreads between
 * neighbours 1, 2, 4, ... places apart, with the votes as sets.
 *
 * A ballot's first phase is also a *roll call*. Its leader proposes once every member has arrived,
 * is gone or is unwanted. Those that have not promised in time, counted from when a quorum has, are
 * *overdue*. It may be the leader that has stopped hearing, so they get a *last call* in a new
 * ballot, and become unwanted only if a quorum answers that one and they do not. Time thus decides
 * who is left out, but never whether ranks agree.
 *
 * Beside Paxos's majorities, the members that remain are a quorum if all others are proven gone.
 * docs/internals/faults.md says why that is safe. */
#ifndef PLAIT_AGREE_AGREEMENT_H
#define PLAIT_AGREE_AGREEMENT_H

#include "agree/knowledge.h"
#include "base/clock.h"

#define PLAIT_ROLL_CALL_NS (5 * PLAIT_SECOND)

/* From its quorum, a last call lasts at least this long, and at most as long as a roll call. */
#define PLAIT_LAST_CALL_NS (500 * PLAIT_MS)

typedef struct plait_agreement {
    plait_knowledge known;
    int rank;
    bool attends;
    bool has_news; /* For the neighbours. */
    plait_set readers;
    plait_set asked; /* Those of the readers who are to answer. */

    uint64_t tended_ns;
    uint64_t spread_ns;
    uint64_t asking_ns; /* When the next questions are due; 0 until that is settled. */
    uint64_t questions; /* How often it has asked. */

    /* The *stage* in which it last voted, and how long it has been awake since; in a roll call,
     * since it first saw a quorum, if it has. */
    uint64_t voted_ballot;
    bool voted_on_proposal;
    bool has_seen_quorum;
    uint64_t stage_ns;
    uint64_t quorum_took_ns;
    plait_set recent_votes;  /* For messages: those that it had last seen in this stage, */
    plait_set earlier_votes; /* and in the one before. */

    uint64_t last_call_ballot;  /* One that this rank has opened for the overdue, or 0. */
    bool has_dismissed_overdue; /* And nobody has taken note of that yet. */
    plait_set overdue;

    uint64_t hopeless_ns; /* For how long too many have been gone without proof. */
} plait_agreement;

void plait_agreement_start(plait_agreement *self, int rank, int size);

/* ---- Events. plait_agreement_tend() follows, after one or many. ---- */

/* This rank wants the next decision, and works for it until it is made. */
void plait_agreement_attend(plait_agreement *self);

/* It attends, and is ready to be a member. Once in an epoch. No decision that has this rank has
 * those whom its offer names. */
void plait_agreement_arrive(plait_agreement *self, const plait_offer *offer);

/* `rank` is to be left out, of the next decision or the one after. */
void plait_agreement_dismiss(plait_agreement *self, int rank);

/* `rank` will never vote again. Its `will` is the last decision that it knew, or a later one, and
 * makes it proven; null if that is not known. */
void plait_agreement_note_gone(plait_agreement *self, int rank, const plait_decision *will);

void plait_agreement_hear(plait_agreement *self, int sender, const plait_knowledge *heard,
                          bool is_question);

/* ---- Actions ---- */

/* Votes, leads and decides. Returns when it is next due, if no event comes first. */
uint64_t plait_agreement_tend(plait_agreement *self, uint64_t now_ns);

/* Takes a rank to which `known` is to be sent now; -1 if there is none. */
int plait_agreement_take_reader(plait_agreement *self, bool *is_question);

/* Takes the ranks that this one has just made unwanted for their silence; null if there are none.
 */
const plait_set *plait_agreement_take_dismissed(plait_agreement *self);

/* Whether this rank has been left out, or is going to be. That is final. */
static inline bool plait_agreement_is_out(const plait_agreement *self)
{
    return !plait_set_has(&self->known.last.members, self->rank) ||
           plait_set_has(&self->known.unwanted, self->rank) ||
           plait_set_has(&self->known.gone, self->rank);
}

/* Whether those who remain are too few for a quorum, and the proofs have had time to come. */
static inline bool plait_agreement_is_hopeless(const plait_agreement *self)
{
    return self->hopeless_ns >= PLAIT_ROLL_CALL_NS;
}

/* The members that are neither gone nor unwanted. */
plait_set plait_agreement_candidates(const plait_agreement *self);

#endif
