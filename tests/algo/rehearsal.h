/* Runs the plans of all ranks on symbols in place of data, with no more room for messages than the
 * engine is sure to have. As in checker.h, every order of events moves the same symbols, and if one
 * ends, all do. Only the calls in place depend on the order, which is therefore drawn from a seed.
 */
#ifndef PLAIT_TESTS_REHEARSAL_H
#define PLAIT_TESTS_REHEARSAL_H

#include "algo/plan.h"

#define REHEARSAL_MOST_RANKS 64
#define REHEARSAL_MOST_CHUNKS 5

typedef struct rehearsal {
    const plait_atlas *atlas;
    plait_plan_terms terms;
    int chunks;
    int lag;
    bool in_place;
    uint64_t seed;
    void (*spoil)(plait_plan *plan, int rank); /* Null, or what to break in each plan. */
} rehearsal;

typedef struct review {
    const char *flaw;   /* Null if there is none. */
    int longest_chain;  /* The most crossings of the network that any result has behind it. */
    int most_sent;      /* Over the network by one island, in chunks; */
    int most_received;  /* and likewise. */
    bool in_rank_order; /* Every result is one reduction of all inputs in that order. */
} review;

/* Not for two threads at once. */
review rehearse(const rehearsal *given);

#endif
