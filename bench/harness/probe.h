/* How far apart two cores are. A virtual machine's cores move between sharing a cache and lying on
 * separate dies without its topology saying so, and the same code then differs severalfold. */
#ifndef PLAIT_BENCH_PROBE_H
#define PLAIT_BENCH_PROBE_H

#include "harness/meeting.h"

/* A collective. Rank 0 gets the time of a cache line's round trip between a core of its own and one
 * of rank 1's; other ranks get 0, as all do if there are no two such cores. */
plait_status bench_probe(bench_meeting *meeting, double *round_trip_ns);

#endif
