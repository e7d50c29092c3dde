#include "harness/sweep.h"

#include "harness/probe.h"
#include "harness/timer.h"

#include <string.h>

/* A run that is too short to count serves as warm-up, and as the estimate for the next. */
#define MOST_GROWTH 30.0
#define OVERSHOOT 1.25

typedef struct sweep_state {
    bench_case work;
    const bench_timer *timer;
    bench_report *report;
} sweep_state;

static plait_status probe_if_asked(bench_case *work, double *round_trip_ns)
{
    return work->options->probes ? bench_probe(work->meeting, round_trip_ns) : PLAIT_OK;
}

static plait_status run_long_enough(sweep_state *sweep, bench_timing *timing, bench_sample *sample)
{
    bench_case *work = &sweep->work;
    double wanted_ns = (double)work->options->duration_ns;
    size_t iterations = (size_t)work->options->iterations;
    for (;;) {
        PLAIT_TRY(probe_if_asked(work, &sample->round_trip_ns[0]));
        PLAIT_TRY(sweep->timer->run(work, iterations, timing));
        if (timing->spent_ns >= wanted_ns) {
            return probe_if_asked(work, &sample->round_trip_ns[1]);
        }
        double growth = OVERSHOOT * wanted_ns / (timing->spent_ns + 1);
        iterations =
            (size_t)((double)iterations * (growth < MOST_GROWTH ? growth : MOST_GROWTH)) + 1;
    }
}

static plait_status count_wrong(sweep_state *sweep, const bench_timing *timing, size_t *wrong)
{
    size_t here = 0;
    bench_tally tally;
    PLAIT_TRY(sweep->timer->check(&sweep->work, timing, &here));
    PLAIT_TRY(bench_meeting_tally(sweep->work.meeting, (double)here, &tally));
    *wrong = (size_t)tally.sum;
    return PLAIT_OK;
}

static plait_status take_sample(sweep_state *sweep, bench_sample *sample)
{
    const bench_options *options = sweep->work.options;
    bench_timing timing;
    if (options->warmups > 0) {
        sweep->work.warms_up = true;
        PLAIT_TRY(sweep->timer->run(&sweep->work, (size_t)options->warmups, &timing));
        sweep->work.warms_up = false;
    }
    PLAIT_TRY(run_long_enough(sweep, &timing, sample));
    sample->iterations = timing.iterations;
    sample->time_us = timing.total_ns / 1000 / (double)timing.iterations;
    sample->blocks = timing.blocks;
    return options->checks ? count_wrong(sweep, &timing, &sample->wrong) : PLAIT_OK;
}

static bool wants_form(bench_place place, bench_collective collective, bool in_place)
{
    if (!bench_traits_of[collective].has_in_place) {
        return !in_place;
    }
    if (place == BENCH_PLACE_USUAL) {
        return in_place == (collective == BENCH_BROADCAST);
    }
    return place == BENCH_PLACE_BOTH || in_place == (place == BENCH_PLACE_IN);
}

static plait_status measure_size(sweep_state *sweep, size_t bytes)
{
    bench_case *work = &sweep->work;
    bench_shape *shape = &work->shape;
    bench_row row = {.collective = shape->collective,
                     .buffers = work->buffers,
                     .type = work->data.type,
                     .op = work->data.op,
                     .root = shape->root};
    for (int form = 0; form < 2; form++) {
        shape->in_place = form == 1;
        bench_shape_resize(shape, bytes / work->input.element_bytes);
        if (wants_form(work->options->place, shape->collective, shape->in_place)) {
            PLAIT_TRY(take_sample(sweep, &row.samples[form]));
        }
    }
    row.bytes = shape->whole * work->input.element_bytes;
    row.count = shape->count;
    return bench_report_row(sweep->report, &row);
}

static plait_status sweep_sizes(sweep_state *sweep)
{
    const bench_options *options = sweep->work.options;
    if (sweep->work.shape.collective == BENCH_BARRIER) {
        return measure_size(sweep, 0);
    }
    for (size_t bytes = options->min_bytes; bytes <= options->max_bytes;
         bytes = bench_options_next_size(options, bytes)) {
        PLAIT_TRY(measure_size(sweep, bytes));
    }
    return PLAIT_OK;
}

static plait_status sweep_roots(sweep_state *sweep, plait_type type, plait_op op)
{
    bench_case *work = &sweep->work;
    bench_shape *shape = &work->shape;
    work->data = (bench_data){type, op, shape->ranks};
    bench_pattern_make(work->data, shape->rank, &work->input);
    bench_pattern_scalar(work->data, shape->rank, &work->scalar);
    int root = bench_has_root(shape->collective) ? work->options->root : 0;
    int last = root == BENCH_EVERY_ROOT ? shape->ranks - 1 : root;
    for (shape->root = root == BENCH_EVERY_ROOT ? 0 : root; shape->root <= last; shape->root++) {
        PLAIT_TRY(sweep_sizes(sweep));
    }
    return PLAIT_OK;
}

static plait_status sweep_types_and_ops(sweep_state *sweep)
{
    const bench_options *options = sweep->work.options;
    bench_collective collective = sweep->work.shape.collective;
    unsigned types = collective == BENCH_BARRIER ? 1U << PLAIT_UINT8 : options->types;
    unsigned ops = bench_traits_of[collective].reduces ? options->ops : 1U << PLAIT_SUM;
    for (int type = 0; type < PLAIT_TYPE_COUNT; type++) {
        for (int op = 0; op < PLAIT_OP_COUNT; op++) {
            if (bench_set_has(types, type) && bench_set_has(ops, op) &&
                plait_op_suits_type((plait_op)op, (plait_type)type)) {
                PLAIT_TRY(sweep_roots(sweep, (plait_type)type, (plait_op)op));
            }
        }
    }
    return PLAIT_OK;
}

static plait_status sweep_collectives(sweep_state *sweep)
{
    const bench_options *options = sweep->work.options;
    for (int64_t cycle = 0; options->cycles == 0 || cycle < options->cycles; cycle++) {
        for (int collective = 0; collective < BENCH_COLLECTIVE_COUNT; collective++) {
            if (bench_set_has(options->collectives, collective)) {
                sweep->work.shape.collective = (bench_collective)collective;
                PLAIT_TRY(sweep_types_and_ops(sweep));
            }
        }
    }
    return PLAIT_OK;
}

static plait_status alloc_buffer(sweep_state *sweep, unsigned char **buffer)
{
    const bench_case *work = &sweep->work;
    size_t bytes = plait_max(work->capacity + (size_t)work->options->unalign * sizeof(uint64_t), 1);
    void *start = NULL;
    PLAIT_TRY(work->buffers == BENCH_ORDINARY
                  ? sweep->timer->alloc(bytes, &start)
                  : work->meeting->library->alloc(work->buffers, bytes, &start));
    if (!work->options->on_gpu) {
        /* No call is to pay for page faults. */
        memset(start, 0xa5, bytes);
    }
    *buffer = start;
    return PLAIT_OK;
}

static plait_status release_buffer(sweep_state *sweep, void *buffer)
{
    const bench_case *work = &sweep->work;
    return work->buffers == BENCH_ORDINARY ? sweep->timer->release(buffer)
                                           : work->meeting->library->release(buffer);
}

static plait_status sweep_on_buffers(sweep_state *sweep)
{
    bench_case *work = &sweep->work;
    PLAIT_TRY(alloc_buffer(sweep, &work->send_buffer));
    PLAIT_TRY(alloc_buffer(sweep, &work->recv_buffer));
    PLAIT_TRY(sweep_collectives(sweep));
    PLAIT_TRY(bench_meeting_barrier(work->meeting));
    PLAIT_TRY(release_buffer(sweep, work->recv_buffer));
    return release_buffer(sweep, work->send_buffer);
}

plait_status bench_sweep(const bench_options *options, bench_meeting *meeting, bench_report *report)
{
    /* Static, as it is large, and holds the buffers after a failure. */
    static sweep_state sweep;
    sweep.timer = options->on_gpu ? &bench_gpu_timer : &bench_host_timer;
    sweep.report = report;
    sweep.work.options = options;
    sweep.work.meeting = meeting;
    sweep.work.capacity = sweep.timer->capacity(options->max_bytes);
    sweep.work.shape.rank = meeting->rank;
    sweep.work.shape.ranks = meeting->ranks;
    for (int buffers = 0; buffers < BENCH_BUFFERS_COUNT; buffers++) {
        if (bench_set_has(options->buffers, buffers)) {
            sweep.work.buffers = (bench_buffers)buffers;
            PLAIT_TRY(sweep_on_buffers(&sweep));
        }
    }
    return PLAIT_OK;
}
