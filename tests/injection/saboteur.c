#include "injection/saboteur.h"

#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The saboteur's own, the wrapper's and a sanitizer's come first. */
#define MOST_FRAMES (SITE_DEPTH + 4)

/* From the linker. */
extern const char __executable_start[];
extern const char etext[];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_awake;
static atomic_bool has_struck;
static callee struck_library; /* Published by is_awake. */

/* Under the lock. */
static site_list *surveyed;
static site aim;
static bool does_persist;

/* The first backtrace() loads a library, which must not happen under one of Plait's locks. */
static void wake(void)
{
    void *frame = NULL;
    backtrace(&frame, 1);
    is_awake = true;
}

void saboteur_survey(callee library, site_list *list)
{
    struck_library = library;
    surveyed = list;
    wake();
}

void saboteur_aim(const site *target, bool persists)
{
    struck_library = target->callee;
    aim = *target;
    does_persist = persists;
    wake();
}

bool saboteur_has_struck(void)
{
    return has_struck;
}

void saboteur_rest(void)
{
    pthread_mutex_lock(&lock);
    is_awake = false;
    pthread_mutex_unlock(&lock);
}

static void add_once(site_list *list, const site *here)
{
    for (size_t i = 0; i < list->count; i++) {
        if (memcmp(&list->at[i], here, sizeof *here) == 0) {
            return;
        }
    }
    if (list->count < MOST_SITES) {
        list->at[list->count++] = *here;
    }
}

static bool is_hit(const site *here)
{
    bool hits = false;
    pthread_mutex_lock(&lock);
    if (is_awake && surveyed != NULL) {
        add_once(surveyed, here);
    } else if (is_awake) {
        hits = memcmp(&aim, here, sizeof aim) == 0 && (does_persist || !has_struck);
        has_struck = has_struck || hits;
    }
    pthread_mutex_unlock(&lock);
    return hits;
}

bool saboteur_strikes(callee library, const char *function, int cause)
{
    if (!is_awake || library != struck_library) {
        return false;
    }
    int before = errno;
    site here = {.callee = library, .cause = cause};
    snprintf(here.function, sizeof here.function, "%s", function);
    void *frames[MOST_FRAMES];
    int count = backtrace(frames, MOST_FRAMES);
    int depth = -2; /* Past this function and the wrapper. */
    for (int i = 0; i < count && depth < SITE_DEPTH; i++) {
        const char *address = frames[i];
        if (address >= __executable_start && address < etext && depth++ >= 0) {
            here.callers[depth - 1] = (uint32_t)(address - __executable_start);
        }
    }
    bool hits = is_hit(&here);
    errno = hits && library == CALLEE_LIBC ? cause : before;
    return hits;
}

void site_explain(const site *it)
{
    char program[32];
    char offsets[SITE_DEPTH][16];
    snprintf(program, sizeof program, "/proc/%d/exe", getpid());
    char *words[4 + SITE_DEPTH] = {"addr2line", "-fipse", program};
    for (int i = 0; i < SITE_DEPTH && it->callers[i] != 0; i++) {
        snprintf(offsets[i], sizeof offsets[i], "%x", it->callers[i] - 1);
        words[3 + i] = offsets[i];
    }
    printf("%s() failed with error %d, in:\n", it->function, it->cause);
    fflush(stdout);
    pid_t pid = 0;
    if (posix_spawnp(&pid, words[0], NULL, NULL, words, environ) == 0) {
        waitpid(pid, NULL, 0);
    }
}
