#include "record/ticks.h"

#include "base/system.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define SETTLING_NS PLAIT_SECOND
#define TOLERANCE 0.01
#define READINGS 3

bool plait_ticks_use_counter;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static plait_tick_rate known;
static _Atomic double latest_ns_per_tick;

/* The thread may lose its core between the two clocks, so the tightest of a few tries counts. */
static plait_moment read_both(void)
{
    plait_moment best = {.ns_per_tick = 1};
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < READINGS; i++) {
        uint64_t before = plait_ticks();
        uint64_t ns = plait_now_ns();
        uint64_t took = plait_ticks_between(before, plait_ticks());
        if (took < least) {
            least = took;
            best.ticks = before + took / 2;
            best.ns = ns;
        }
    }
    return best;
}

/* The kernel offers the counter as a clock only if it is steady and in step on all cores, though a
 * guest may prefer its hypervisor's. */
static bool kernel_trusts_counter(void)
{
#if defined(__x86_64__)
    char line[PLAIT_FIRST_LINE_BYTES];
    plait_read_first_line("/sys/devices/system/clocksource/clocksource0/available_clocksource",
                          line);
    char *rest = NULL;
    for (char *name = strtok_r(line, " \n", &rest); name != NULL;
         name = strtok_r(NULL, " \n", &rest)) {
        if (strcmp(name, "tsc") == 0) {
            return true;
        }
    }
#endif
    return false;
}

static void unlock_in_child(void)
{
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static void open_once(void)
{
    plait_ticks_use_counter = kernel_trusts_counter();
    known.anchor = read_both();
    pthread_atfork(NULL, NULL, unlock_in_child);
}

void plait_ticks_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
}

double plait_tick_rate_update(plait_tick_rate *rate, uint64_t ticks, uint64_t ns)
{
    uint64_t span_ticks = plait_ticks_between(rate->anchor.ticks, ticks);
    uint64_t span_ns = plait_ticks_between(rate->anchor.ns, ns);
    double seen = span_ticks > 0 ? (double)span_ns / (double)span_ticks : 0;
    if (span_ns < SETTLING_NS && span_ticks > 0) {
        return rate->settled != 0 ? rate->settled : seen;
    }
    bool agrees = seen > rate->anchor.ns_per_tick * (1 - TOLERANCE) &&
                  seen < rate->anchor.ns_per_tick * (1 + TOLERANCE);
    /* A jump shows in one span. A new rate shows in the next as well. */
    if (agrees || rate->settled == 0) {
        rate->settled = seen;
    }
    if (!agrees) {
        rate->anchor = (plait_moment){ticks, ns, seen};
    }
    return rate->settled;
}

plait_moment plait_moment_now(void)
{
    if (!plait_ticks_use_counter) {
        uint64_t now_ns = plait_now_ns();
        return (plait_moment){now_ns, now_ns, 1};
    }
    pthread_mutex_lock(&mutex);
    plait_moment now = read_both();
    now.ns_per_tick = plait_tick_rate_update(&known, now.ticks, now.ns);
    atomic_store_explicit(&latest_ns_per_tick, now.ns_per_tick, memory_order_relaxed);
    pthread_mutex_unlock(&mutex);
    return now;
}

bool plait_ticks_are_under(uint64_t ticks, uint64_t ns)
{
    double ns_per_tick = plait_ticks_use_counter
                             ? atomic_load_explicit(&latest_ns_per_tick, memory_order_relaxed)
                             : 1;
    return ns_per_tick > 0 && (double)ticks * ns_per_tick < (double)ns;
}

uint64_t plait_moment_span_ns(const plait_moment *now, uint64_t ticks)
{
    double ns = (double)ticks * now->ns_per_tick;
    return ns < (double)PLAIT_FOREVER_NS ? (uint64_t)ns : PLAIT_FOREVER_NS;
}

uint64_t plait_moment_time_ns(const plait_moment *now, uint64_t ticks)
{
    if (ticks == 0) {
        return 0;
    }
    uint64_t age_ns = plait_moment_span_ns(now, plait_ticks_between(ticks, now->ticks));
    return age_ns < now->ns ? now->ns - age_ns : 1;
}
