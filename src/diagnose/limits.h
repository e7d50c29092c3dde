/* How long trouble lasts before it gets a verdict. */
#ifndef PLAIT_DIAGNOSE_LIMITS_H
#define PLAIT_DIAGNOSE_LIMITS_H

#include "base/clock.h"
#include "diagnose/portrait.h"

/* Each leaves a few seconds of the promised time for gathering portraits. */
#define PLAIT_SILENCE_NS (5 * PLAIT_SECOND)
#define PLAIT_DEADLOCK_NS (6 * PLAIT_SECOND)
#define PLAIT_ABSENCE_NS (25 * PLAIT_SECOND)

/* The same in a final scene. Portraits are not taken at quite one moment, so shorter waits prove
 * nothing; and a process that is well may be silent for one heartbeat and the start of another. */
#define PLAIT_FINAL_WAIT_NS PLAIT_SECOND
#define PLAIT_FINAL_SILENCE_NS (1500 * PLAIT_MS)

/* Silences that begin at one moment may seem to begin this far apart. */
#define PLAIT_TOGETHER_NS PLAIT_SECOND

/* A rank that goes, or stays away, within this long after calls have failed is taken to do so
 * because of that. */
#define PLAIT_AFTERMATH_NS (10 * PLAIT_SECOND)

/* This long before a deadline, the job works out whom that will be put down to. */
#define PLAIT_FORECAST_LEAD_NS (2 * PLAIT_SECOND)

static inline bool plait_wait_is_near_deadline(const plait_portrait *process,
                                               const plait_wait_portrait *wait)
{
    uint64_t waited_ns = plait_portrait_age(process, wait->since_ns);
    return waited_ns >= PLAIT_FINAL_WAIT_NS && wait->timeout_ns != 0 &&
           waited_ns + PLAIT_FORECAST_LEAD_NS >= wait->timeout_ns &&
           waited_ns <= wait->timeout_ns + PLAIT_FORECAST_LEAD_NS;
}

#endif
