/* Makes one of the library's calls fail.
 *
 * A call is known by its *site*: the function, and the callers that led to it. Unlike a count, that
 * is the same from run to run, however threads interleave and however often a loop polls. */
#ifndef PLAIT_TESTS_SABOTEUR_H
#define PLAIT_TESTS_SABOTEUR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SITE_DEPTH 6
#define SITE_NAME_BYTES 40
#define MOST_SITES 4096

typedef enum callee {
    CALLEE_LIBC,
    CALLEE_CUDA,
    CALLEE_NCCL,
    CALLEE_UCX
} callee;

typedef struct site {
    char function[SITE_NAME_BYTES];
    callee callee;
    int32_t cause;                /* The errno or the library's code that it fails with. */
    uint32_t callers[SITE_DEPTH]; /* Offsets in the program, innermost first; then 0. */
} site;

typedef struct site_list {
    size_t count;
    site at[MOST_SITES];
} site_list;

/* From now on, each site at which this process calls that library is added to the list, once. */
void saboteur_survey(callee library, site_list *list);

/* The next call at that site fails, and with `persists` every later one too. */
void saboteur_aim(const site *target, bool persists);

bool saboteur_has_struck(void);
void saboteur_rest(void);

/* For calls.c and libraries.c. If it is true for libc, it has set errno. */
bool saboteur_strikes(callee library, const char *function, int cause);

/* Prints the callers' names and lines. */
void site_explain(const site *it);

#endif
