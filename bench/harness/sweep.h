/* Goes through every case that the options ask for, and takes a sample of each. */
#ifndef PLAIT_BENCH_SWEEP_H
#define PLAIT_BENCH_SWEEP_H

#include "harness/report.h"

/* A collective. After a failure the buffers stay allocated, since peers may still be using them. */
plait_status bench_sweep(const bench_options *options, bench_meeting *meeting,
                         bench_report *report);

#endif
