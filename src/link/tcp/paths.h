/* What the parts of the scheduler share. */
#ifndef PLAIT_LINK_TCP_PATHS_H
#define PLAIT_LINK_TCP_PATHS_H

#include "link/tcp/scheduler.h"

static inline bool plait_carrier_lags(const plait_carrier *carrier)
{
    return carrier->reading.acked_bytes < carrier->lag_end;
}

static inline double plait_path_rate(const plait_path *path)
{
    /* A silent path's rate would fade to nothing. This is 10 kB/s. */
    const double least = 1e-5;
    double rate = path->measured_bytes / path->measured_ns;
    return rate > least ? rate : least;
}

/* What laggards owe has been sent again elsewhere, and is left out. */
static inline size_t plait_path_owed(const plait_path *path)
{
    size_t owed = 0;
    PLAIT_EACH (plait_carrier, carrier, &path->carriers) {
        owed += plait_carrier_lags(carrier) ? 0 : plait_carrier_owed(carrier);
    }
    return owed;
}

static inline bool plait_path_is_usable(const plait_path *path)
{
    PLAIT_EACH (plait_carrier, carrier, &path->carriers) {
        if (!plait_carrier_lags(carrier)) {
            return true;
        }
    }
    return false;
}

/* How long until the last of that many bytes is known to have arrived. */
static inline double plait_path_time_for(const plait_path *path, size_t bytes)
{
    return (double)path->delay_ns + (double)bytes / plait_path_rate(path);
}

/* ---- scheduler.c ---- */

/* Makes the carrier's parcels that end beyond `position` wait again, ahead of all others. */
void plait_scheduler_take_back(plait_scheduler *scheduler, plait_carrier *carrier,
                               uint64_t position);

/* ---- gauge.c ---- */

/* Forgets what was measured, and starts from a rate that new readings soon outweigh. */
void plait_path_assume_rate(plait_path *path, double rate);
void plait_path_measure_delay(plait_path *path);
void plait_path_measure(plait_path *path, uint64_t now_ns);

/* ---- rescue.c ---- */

void plait_scheduler_rescue(plait_scheduler *scheduler, uint64_t now_ns);

/* ---- standing.c ---- */

/* Sets the standings, the best path and the favourite. */
void plait_scheduler_rank(plait_scheduler *scheduler, uint64_t now_ns);

#endif
