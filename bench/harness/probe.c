#include "harness/probe.h"

#include "base/clock.h"

/* The fastest batch counts, which leaves out those that the scheduler cut into. */
#define BATCHES 6
#define TRIPS 40
#define SPINS_BETWEEN_CHECKS 100000

static int first_cpu_but(const cpu_set_t *cpus, int excluded)
{
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (cpu != excluded && CPU_ISSET(cpu, cpus)) {
            return cpu;
        }
    }
    return -1;
}

/* Rank 0 hits the ball when it is even, and rank 1 when it is odd. */
static plait_status await_turn(const bench_meeting *meeting, _Atomic uint64_t *ball, uint64_t since,
                               uint64_t *value)
{
    for (unsigned spins = 1;; spins++) {
        *value = atomic_load_explicit(ball, memory_order_relaxed);
        if (*value % 2 == (uint64_t)meeting->rank) {
            return PLAIT_OK;
        }
        if (spins % SPINS_BETWEEN_CHECKS == 0) {
            PLAIT_TRY(meeting->library->poll());
            if (plait_now_ns() - since > meeting->timeout_ns) {
                return plait_fail(PLAIT_ERR_TIMEOUT, "waited %g s for rank %d",
                                  plait_ns_to_seconds(meeting->timeout_ns), 1 - meeting->rank);
            }
        }
    }
}

static plait_status rally(const bench_meeting *meeting, double *round_trip_ns)
{
    _Atomic uint64_t *ball = bench_meeting_ball(meeting);
    uint64_t fastest = UINT64_MAX;
    for (int batch = 0; batch < BATCHES; batch++) {
        uint64_t start = plait_now_ns();
        for (int trip = 0; trip < TRIPS; trip++) {
            uint64_t value = 0;
            PLAIT_TRY(await_turn(meeting, ball, start, &value));
            atomic_store_explicit(ball, value + 1, memory_order_relaxed);
        }
        fastest = plait_min(fastest, plait_now_ns() - start);
    }
    *round_trip_ns = meeting->rank == 0 ? (double)fastest / TRIPS : 0;
    return PLAIT_OK;
}

static plait_status rally_on(const bench_meeting *meeting, int cpu, double *round_trip_ns)
{
    cpu_set_t before;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    if (sched_getaffinity(0, sizeof before, &before) != 0 ||
        sched_setaffinity(0, sizeof only, &only) != 0) {
        return plait_fail_errno("cannot move to CPU %d for the probe", cpu);
    }
    plait_status status = rally(meeting, round_trip_ns);
    sched_setaffinity(0, sizeof before, &before);
    return status;
}

plait_status bench_probe(bench_meeting *meeting, double *round_trip_ns)
{
    *round_trip_ns = 0;
    if (meeting->ranks < 2 || meeting->spans_hosts) {
        return PLAIT_OK;
    }
    int cpus[2];
    cpus[0] = first_cpu_but(&bench_meeting_member(meeting, 0)->cpus, -1);
    cpus[1] = first_cpu_but(&bench_meeting_member(meeting, 1)->cpus, cpus[0]);
    PLAIT_TRY(bench_meeting_barrier(meeting));
    if (meeting->rank < 2 && cpus[0] >= 0 && cpus[1] >= 0) {
        PLAIT_TRY(rally_on(meeting, cpus[meeting->rank], round_trip_ns));
    }
    return bench_meeting_barrier(meeting);
}
