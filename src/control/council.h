/* A communicator's agreements (agree/agreement.h), which the control threads hold by notes. They go
 * on whether or not the communicator has failed, and a rank votes even if it makes no call. */
#ifndef PLAIT_CONTROL_COUNCIL_H
#define PLAIT_CONTROL_COUNCIL_H

#include "agree/agreement.h"
#include "control/notes.h"
#include "control/watch.h"
#include "rendezvous/venue.h"

/* A veto that also tells those who have yet to arrive to stop getting ready. */
#define PLAIT_VETO_UNREADY ((uint64_t)1 << 63)

/* ---- For one thread at a time, outside the registry's mutex ---- */

/* Has this rank work for the next decision. It gets the last one, and those who can still be in
 * the next. */
plait_status plait_council_attend(plait_watch *watch, plait_decision *last, plait_set *candidates);

/* After attending: arrives, and waits for the decision. After an error this rank is out for good.
 */
plait_status plait_council_decide(plait_watch *watch, const plait_offer *offer, uint64_t timeout_ns,
                                  const plait_exit *exit, plait_decision *decision);

/* After attending: whether the next decision is going to lack a member, or to be vetoed as unready.
 */
bool plait_council_is_upset(plait_watch *watch);

/* After attending: has `ward` fail if the council is upset, or if it has newcomers and a rank of it
 * falls silent. Null ends that. */
void plait_council_guard(plait_watch *watch, plait_watch *ward);

/* After attending: between these two, a lasting cut between two islands costs one of them its
 * place. `timeout_ns` is that of the set-up which the cut would hold up. */
void plait_council_search_for_rifts(plait_watch *watch, uint64_t timeout_ns);
void plait_council_end_search(plait_watch *watch);

/* ---- For any thread ---- */

/* This rank will be a member of no more decisions. */
void plait_council_abandon(plait_watch *watch);

/* ---- For the control thread, under the registry's mutex ---- */

void plait_council_hear(const plait_note_buffer *buffer, size_t bytes);

/* Tends those of all communicators, and returns when it has something to do next. */
uint64_t plait_councils_tend(uint64_t now_ns);

#endif
