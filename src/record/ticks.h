/* The recorder's clock. The system's takes three times as long to read as the processor's counter,
 * so calls are timed in *ticks* of that, which become nanoseconds only when somebody looks. Where
 * the kernel does not trust the counter, a tick is a nanosecond of the system's clock. */
#ifndef PLAIT_RECORD_TICKS_H
#define PLAIT_RECORD_TICKS_H

#include "base/clock.h"
#include "base/portable.h"

/* Set once by plait_ticks_open(), which comes before anything else here. */
extern bool plait_ticks_use_counter;
void plait_ticks_open(void);

/* No counter that is used is so slow that this many take more than two milliseconds. */
#define PLAIT_FEW_TICKS ((uint64_t)1000000)

static inline uint64_t plait_ticks(void)
{
#if defined(__x86_64__)
    if (PLAIT_LIKELY(plait_ticks_use_counter)) {
        return __builtin_ia32_rdtsc();
    }
#endif
    return plait_now_ns();
}

/* The counters of two cores may differ a little, so a span can seem to end before it starts. */
static inline uint64_t plait_ticks_between(uint64_t from, uint64_t to)
{
    return to > from ? to - from : 0;
}

/* Both clocks at one moment, and how they compare. */
typedef struct plait_moment {
    uint64_t ticks;
    uint64_t ns;
    double ns_per_tick;
} plait_moment;

plait_moment plait_moment_now(void);

/* Whether a span is under `ns`, by the rate that plait_moment_now() last found; false before that.
 * It reads no clock and takes no lock. */
bool plait_ticks_are_under(uint64_t ticks, uint64_t ns);

uint64_t plait_moment_span_ns(const plait_moment *now, uint64_t ticks);

/* The time of plait_now_ns() at an earlier count of ticks. It is 0 only for 0. */
uint64_t plait_moment_time_ns(const plait_moment *now, uint64_t ticks);

/* What is known of the counter's rate. */
typedef struct plait_tick_rate {
    plait_moment anchor;
    double settled; /* Nanoseconds a tick; 0 until it has been seen over a second. */
} plait_tick_rate;

/* Takes in a reading of both clocks, and gives the best rate. The counter jumps when a machine is
 * suspended or moved, which spoils the times from before but not the rate. */
double plait_tick_rate_update(plait_tick_rate *rate, uint64_t ticks, uint64_t ns);

#endif
