/* Turns the kernel's readings into each path's rate and delay, and compares its carriers. */
#include "link/tcp/paths.h"

/* A rate is the mean over about this much time under load, or over a few round trips. */
#define MEMORY_NS (30 * PLAIT_MS)
#define ASSUMED_NS (10 * PLAIT_MS)

#define CONTEST_NS (500 * PLAIT_MS)
#define CONGESTED_BELOW_ONE_IN 3

void plait_path_assume_rate(plait_path *path, double rate)
{
    path->measured_ns = (double)ASSUMED_NS;
    path->measured_bytes = rate * path->measured_ns;
}

void plait_path_measure_delay(plait_path *path)
{
    path->delay_ns = PLAIT_NEVER;
    PLAIT_EACH (plait_carrier, carrier, &path->carriers) {
        path->delay_ns = plait_min(path->delay_ns, carrier->reading.least_round_trip_ns);
    }
}

/* Whether it had work for the whole time since the last review, and was free to do it. */
static bool was_loaded(const plait_carrier *carrier)
{
    return carrier->reading.acked_bytes < carrier->given_at_review &&
           carrier->given_at_review - carrier->acked_at_review >= PLAIT_BULK_BYTES &&
           !carrier->reading.lone_packet && !carrier->reading.window_shut;
}

/* A path that ran out of work has only shown that it is at least so fast. */
static void add_interval(plait_path *path, uint64_t bytes, uint64_t ns, bool loaded)
{
    if (!loaded && (double)bytes <= plait_path_rate(path) * (double)ns) {
        return;
    }
    double memory_ns = (double)plait_max(MEMORY_NS, 3 * path->delay_ns);
    double kept = memory_ns / (memory_ns + (double)ns);
    path->measured_bytes = path->measured_bytes * kept + (double)bytes;
    path->measured_ns = path->measured_ns * kept + (double)ns;
}

static void judge_contest(plait_path *path)
{
    uint64_t most = 0;
    PLAIT_EACH (plait_carrier, carrier, &path->carriers) {
        most = plait_max(most, carrier->contest_bytes);
    }
    PLAIT_EACH (plait_carrier, carrier, &path->carriers) {
        carrier->congested = carrier->contest_loaded_ns > path->contest_ns / 4 * 3 &&
                             carrier->contest_bytes < most / CONGESTED_BELOW_ONE_IN;
        carrier->contest_bytes = 0;
        carrier->contest_loaded_ns = 0;
    }
    path->contest_ns = 0;
}

void plait_path_measure(plait_path *path, uint64_t now_ns)
{
    uint64_t ns = now_ns - path->interval_start_ns;
    uint64_t bytes = 0;
    bool loaded = false;
    PLAIT_EACH (plait_carrier, carrier, &path->carriers) {
        uint64_t acked = carrier->reading.acked_bytes - carrier->acked_at_review;
        if (acked > 0) {
            carrier->moved_ns = now_ns;
        }
        if (acked > 0 || carrier->reading.window_shut) {
            carrier->alive_ns = now_ns;
        }
        if (was_loaded(carrier)) {
            loaded = true;
            carrier->contest_loaded_ns += ns;
        }
        bytes += acked;
        carrier->contest_bytes += acked;
        carrier->acked_at_review = carrier->reading.acked_bytes;
        carrier->given_at_review = carrier->given_bytes;
    }
    path->interval_start_ns = now_ns;
    path->trial.round_bytes += bytes;
    plait_path_measure_delay(path);
    add_interval(path, bytes, ns, loaded);

    path->contest_ns += loaded ? ns : 0;
    if (path->contest_ns >= CONTEST_NS + 20 * path->delay_ns) {
        judge_contest(path);
    }
}
