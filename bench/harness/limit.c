#include "harness/limit.h"

#include "harness/probe.h"
#include "harness/sample.h"
#include "reduce/reduce.h"

#include <string.h>

#define PAGE_BYTES ((size_t)4096)

/* What is read only to be dropped goes to a place so small that it stays in the first cache. */
#define BIN_BYTES (16 * PLAIT_KIB)

/* Each rank's input, one after the other, and then each one's output. */
static unsigned char *buffers;
static size_t stride;

static const plait_loops *loops;

/* The quickest counts. The first owes nothing to Plait's code. */
static enum way {
    BY_MEMCPY,
    BY_PLAIN_STORES,
    BY_STREAMING_STORES,
    WAY_COUNT
} way;

static bench_options bare_options;
static bench_case bare;

static const unsigned char *input_of(int source, size_t position)
{
    size_t buffer = (size_t)source + (bare.shape.in_place ? (size_t)bare.shape.ranks : 0);
    return buffers + buffer * stride + position * bare.input.element_bytes;
}

/* In place, some bytes are where they belong already. Others may be overwritten while they are
 * read, which does no harm: nobody looks at the result. */
static void copy(plait_target to, const unsigned char *from, size_t count)
{
    size_t bytes = count * bare.input.element_bytes;
    if (bytes == 0 || to.start == from) {
        return;
    }
    if (way == BY_MEMCPY) {
        memcpy(to.start, from, bytes);
    } else {
        loops->copy(to, (plait_target){0}, from, bytes);
    }
}

static void copy_from(int source, size_t source_position, size_t position, size_t count)
{
    plait_target result = {bench_case_result(&bare, position), way == BY_STREAMING_STORES};
    copy(result, input_of(source, source_position), count);
}

/* Every input is read, and the result is written once. */
static void copy_from_all(size_t source_position, size_t position, size_t count)
{
    static _Alignas(PLAIT_LINE_BYTES) unsigned char bin[BIN_BYTES];
    int last = (bare.shape.rank + bare.shape.ranks - 1) % bare.shape.ranks;
    size_t most = sizeof bin / bare.input.element_bytes;
    for (size_t done = 0; done < count; done += most) {
        size_t piece = plait_min(most, count - done);
        for (int turn = 0; turn < bare.shape.ranks - 1; turn++) {
            int source = (bare.shape.rank + turn) % bare.shape.ranks;
            copy((plait_target){bin, false}, input_of(source, source_position + done), piece);
        }
        copy_from(last, source_position + done, position + done, piece);
    }
}

/* The least traffic: each rank reads its slice of every input, and those that keep the result read
 * each other slice once, from its owner. */
static void copy_in_slices(const bench_shape *shape)
{
    size_t line = PLAIT_LINE_BYTES / bare.input.element_bytes;
    size_t slice = plait_round_up(plait_divide_up(shape->whole, (size_t)shape->ranks), line);
    int owner = 0;
    for (size_t start = 0; start < shape->whole; start += slice, owner++) {
        size_t count = plait_min(slice, shape->whole - start);
        if (owner == shape->rank) {
            copy_from_all(start, start, count);
        } else if (shape->recv_count > 0) {
            copy_from(owner, start, start, count);
        }
    }
}

static plait_status copy_bare(const bench_call *call)
{
    const bench_shape *shape = call->shape;
    if (shape->collective == BENCH_ALLREDUCE || shape->collective == BENCH_REDUCE) {
        copy_in_slices(shape);
        return PLAIT_OK;
    }
    for (int i = 0; i < bench_shape_piece_count(shape); i++) {
        bench_piece piece = bench_shape_piece(shape, i);
        if (piece.source == BENCH_FROM_ALL) {
            copy_from_all(piece.source_position, piece.position, piece.count);
        } else {
            copy_from(piece.source, piece.source_position, piece.position, piece.count);
        }
    }
    return PLAIT_OK;
}

plait_status bench_limit_open(const bench_options *options, bench_meeting *meeting)
{
    if (meeting->spans_hosts) {
        return plait_fail(PLAIT_ERR_UNSUPPORTED,
                          "--limit is for ranks on one host; plait doctor measures the links");
    }
    PLAIT_TRY(plait_loops_select(PLAIT_SIMD_AUTO, &loops));
    bare_options = *options;
    bare_options.checks = false;
    bare_options.probes = false;
    bare_options.unalign = 0;
    bench_case_start(&bare, &bare_options, meeting);
    bare.call = copy_bare;

    void *memory = NULL;
    size_t ranks = (size_t)meeting->ranks;
    stride = plait_round_up(plait_max(bare.capacity, 1), PAGE_BYTES);
    if (stride > PTRDIFF_MAX / (2 * ranks)) {
        return plait_fail_memory("the buffers of --limit");
    }
    PLAIT_TRY(bench_meeting_map(meeting, 2 * ranks * stride, &memory));
    buffers = memory;
    bare.send_buffer = buffers + (size_t)meeting->rank * stride;
    bare.recv_buffer = bare.send_buffer + ranks * stride;

    /* Each rank touches its own first, which puts them on its NUMA node. */
    memset(bare.send_buffer, 0, stride);
    memset(bare.recv_buffer, 0, stride);
    return PLAIT_OK;
}

plait_status bench_limit_measure(const bench_case *like, size_t bytes, double *limit_us)
{
    if (like->shape.collective == BENCH_BARRIER) {
        double round_trip_ns = 0;
        PLAIT_TRY(bench_probe(like->meeting, &round_trip_ns));
        *limit_us = round_trip_ns / 2 / 1000;
        return PLAIT_OK;
    }
    bare.shape.collective = like->shape.collective;
    bare.shape.root = like->shape.root;
    bare.shape.in_place = like->shape.in_place;
    bench_case_set_data(&bare, like->data.type, like->data.op);
    for (way = BY_MEMCPY; way < WAY_COUNT; way++) {
        bench_sample sample = {0};
        PLAIT_TRY(bench_case_sample(&bare, bytes, &sample));
        if (way == BY_MEMCPY || sample.time_us < *limit_us) {
            *limit_us = sample.time_us;
        }
    }
    return PLAIT_OK;
}
