/* Runs an algorithm on symbols in place of data.
 *
 * One order of events stands for all. Ranks talk through ordered queues, never ask whether a
 * message is there without waiting for it, and nothing takes back what lets a rank go on. So every
 * order moves the same symbols, and if one ends, all do. Lending is the exception, and is judged
 * not by what has happened but by what the lender can know to have happened. */
#ifndef PLAIT_TESTS_CHECKER_H
#define PLAIT_TESTS_CHECKER_H

#include "algo/task.h"

typedef enum flaw {
    FLAWLESS,
    FLAW_MALFORMED, /* A step breaks the rules of step.h. */
    FLAW_DEADLOCK,
    FLAW_STRAY_MESSAGE, /* One that nobody receives. */
    FLAW_BAD_REDUCTION, /* Not of the same chunk of each rank's input, once each and in order. */
    FLAW_WRITTEN_TWICE,
    FLAW_WRONG_RESULT,
    FLAW_LOAN_OVERWRITTEN /* While a peer may still be reading it. */
} flaw;

typedef plait_step step_function(plait_algorithm algorithm, plait_shape shape, int index);

typedef struct check {
    task job;
    step_function *steps;

    /* Pipelined as schedule.h says, with the messages of this many rounds outstanding at most.
     * With 0, each chunk goes through all steps before the next starts, and nothing is bounded. */
    int rounds_in_flight;

    /* A rank's input is not copied when it is sent, but read where it lies when it is received. */
    bool lends;
} check;

typedef struct finding {
    flaw kind;
    char text[256];
} finding;

/* The first flaw. Not for two threads at once. */
finding checker_run(const check *plan);

#endif
