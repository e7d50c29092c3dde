/* Runs a test body on several ranks, from a cmocka test.
 *
 * Ranks are fresh runs of this program, so they inherit no thread, CUDA context or sanitizer state.
 * None outlives job_run() or this process. */
#ifndef PLAIT_TESTS_JOB_H
#define PLAIT_TESTS_JOB_H

#include "support/cmocka.h"
#include "support/rank.h"

typedef struct job_spec {
    const char *name;
    rank_body *body;
    int ranks;
    bool threads;         /* All ranks in one process. */
    const void *argument; /* Copied to the ranks, so it holds no pointers. */
    size_t argument_bytes;
    uint64_t seed;
    int limit_s;                 /* The ranks are killed after this; 0 suits a short job. */
    bool may_print;              /* Otherwise anything on standard error fails the job. */
    const char *const *settings; /* "NAME=VALUE" for the environment of all; ends with null. */
    const char *const *wrapper;  /* A command that each process runs under; ends with null. */

    /* A digit for each rank: its host. Null is one host. The hosts are those of tests/bed if `bed`
     * gives a process of each; otherwise they are only named, and talk over loopback. */
    const char *hosts;
    const int *bed;
} job_spec;

/* Fails the calling test unless all ranks ended as they said they would, with no failed check.
 * Returns what they wrote to standard error, valid until the next job. */
const char *job_run(job_spec spec);

/* How often `part` occurs in `text`. */
int count_occurrences(const char *text, const char *part);

#endif
