/* A cut between some ranks, which all still reach the others. They all answer an agreement, by way
 * of those others, and yet can make no communicator. So one side has to be left out by name. */
#ifndef PLAIT_CONTROL_RIFT_H
#define PLAIT_CONTROL_RIFT_H

#include "agree/agreement.h"
#include "control/watch.h"

/* After an agreement that has kept these `members`: whether this rank still cannot reach one that
 * an `unreachable` verdict has named. If so, it adds all of that verdict's to `named`. It may wait
 * a few seconds, in case the cut has just healed. */
bool plait_rift_find(const plait_watch *watch, const plait_set *members, plait_set *named);

/* The search for a cut that no verdict has named. None can come during a shrink, since a
 * communicator that has failed is not diagnosed. */
typedef struct plait_rift_search {
    bool is_on;
    uint64_t due_ns;
    uint64_t patient_until_ns; /* With processes that are slow to greet. */
    bool misses_any;
    uint64_t missed_in_ballot; /* When that began. Its votes may be from before. */
    uint64_t cut_ns;           /* For how long, while it was awake, it has seen a cut; */
    uint64_t uncut_ns;         /* and since then none. */
} plait_rift_search;

/* `timeout_ns` is that of each attempt at set-up. */
plait_rift_search plait_rift_search_start(int ranks, uint64_t timeout_ns);

/* For the control thread. Once the set-up has lasted a while, it tries the other islands. If a cut
 * lasts, the island on one side of it has itself dismissed. */
void plait_rift_search_tend(plait_rift_search *search, plait_watch *watch,
                            plait_agreement *agreement, uint64_t now_ns);

#endif
