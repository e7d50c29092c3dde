/* What the ranks do while a call fails: a communicator's whole life, as a program would lead it. */
#ifndef PLAIT_TESTS_LIVES_H
#define PLAIT_TESTS_LIVES_H

#include "support/rank.h"

#define LIFE_RANKS 3

typedef enum life_kind {
    LIFE_WORK,     /* By an id: a split, collectives, a request, sends and receives. */
    LIFE_MISMATCH, /* By a file: calls that differ, and so a verdict and its records. */
    LIFE_SHRINK,   /* By an id: a revoke, and a shrink without the last rank. */
    LIFE_LAUNCH,   /* By a launcher's variables, at a host and port. */
    LIFE_ADMIT,    /* The last rank is a newcomer, and finds the others through a file. */
    LIFE_ADMIT_AT_PORT,
    LIFE_GPU, /* As LIFE_WORK on GPU buffers, with two streams and a graph. */
    LIFE_KINDS
} life_kind;

extern const char *const life_names[LIFE_KINDS];

/* Such a life needs a network of its own. */
static inline bool life_has_fixed_port(life_kind kind)
{
    return kind == LIFE_LAUNCH || kind == LIFE_ADMIT_AT_PORT;
}

typedef struct life_plan {
    life_kind kind;
    int number; /* Of this life in the job: 0 or 1. */
    uint64_t timeout_ms;
    const char *folder;
} life_plan;

/* The first error that this rank met, which made it give up. */
typedef struct life_end {
    plait_status status;
    char error[1024];
} life_end;

/* All ranks call this. A result that is wrong fails the test. */
life_end live(test_rank *self, life_plan plan);

#endif
