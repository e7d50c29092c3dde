/* Counts and offsets beyond 2^31, on two ranks. To spare memory each rank has one buffer, uses it
 * in place, and writes and checks it through a small window. */
#include "conformance/suite.h"

#include "support/gpu.h"
#include "support/pattern.h"

#include <stdlib.h>
#include <string.h>

#define COUNT (((size_t)1 << 31) + 17)
#define GUARD_BYTES ((size_t)4096)
#define WINDOW_BYTES (PATTERN_PERIOD * 2048)

typedef struct huge {
    test_rank *self;
    batch *work;
    plait_comm *comm;
    plait_options options;
    unsigned char *data;
    buffer window; /* Its `expected` holds the pattern, and its `view` is for copies. */
} huge;

static void copy(const huge *test, void *to, const void *from, size_t bytes)
{
    if (test->work->on_gpu) {
        gpu_copy(test->self, to, from, bytes, test->work->stream);
        batch_settle(test->work);
    } else {
        memcpy(to, from, bytes);
    }
}

/* The window is a whole number of periods, so each piece starts at the same place in it. */
static size_t piece_at(size_t offset, size_t end)
{
    return end - offset < WINDOW_BYTES ? end - offset : WINDOW_BYTES;
}

static call data_of(uint64_t seed)
{
    return (call){.type = PLAIT_UINT8, .op = PLAIT_SUM, .seed = seed};
}

static void fill(huge *test, uint64_t seed, size_t start, size_t end)
{
    call what = data_of(seed);
    size_t phase = start % PATTERN_PERIOD;
    pattern_write(&what, test->self->rank, 0, test->window.view, WINDOW_BYTES + phase);
    for (size_t offset = start; offset < end; offset += WINDOW_BYTES) {
        copy(test, test->data + offset, test->window.view + phase, piece_at(offset, end));
    }
}

/* The bytes from `start` to `end` are those that `source` filled in, or the sum if it is -1. */
static void check(huge *test, uint64_t seed, int source, size_t start, size_t end)
{
    call what = data_of(seed);
    unsigned char *expected = test->window.expected;
    size_t phase = start % PATTERN_PERIOD;
    if (source < 0) {
        pattern_write_reduced(&what, 2, 0, expected, WINDOW_BYTES + phase);
    } else {
        pattern_write(&what, source, 0, expected, WINDOW_BYTES + phase);
    }
    for (size_t offset = start; offset < end; offset += WINDOW_BYTES) {
        copy(test, test->window.view, test->data + offset, piece_at(offset, end));
        if (memcmp(test->window.view, expected + phase, piece_at(offset, end)) != 0) {
            rank_fail(test->self, "wrong data in the %zu bytes from %zu", piece_at(offset, end),
                      offset);
            return;
        }
    }
}

static void expect_done(huge *test, plait_status status)
{
    if (status != PLAIT_OK) {
        rank_give_up(test->self, "%s", plait_last_error());
    }
    batch_settle(test->work);
}

static void allreduce(huge *test)
{
    rank_begin_case(test->self, "huge allreduce");
    fill(test, 1, 0, COUNT);
    expect_done(test, plait_allreduce(test->comm, test->data, test->data, COUNT, PLAIT_UINT8,
                                      PLAIT_SUM, &test->options));
    check(test, 1, -1, 0, COUNT);
}

/* Rank 1 still holds the sums of the case before. */
static void transfer(huge *test)
{
    rank_begin_case(test->self, "huge send");
    if (test->self->rank == 0) {
        fill(test, 2, 0, COUNT);
        expect_done(test,
                    plait_send(test->comm, test->data, COUNT, PLAIT_UINT8, 1, 0, &test->options));
    } else {
        expect_done(test, plait_recv(test->comm, test->data, COUNT, PLAIT_UINT8, 0, 0, NULL,
                                     &test->options));
        check(test, 2, 0, 0, COUNT);
    }
}

/* The first block is longer than 2^31, and the second starts beyond it. */
static void allgatherv(huge *test)
{
    rank_begin_case(test->self, "huge allgatherv");
    const size_t counts[2] = {COUNT - 10, 10};
    fill(test, 3, 0, COUNT);
    const unsigned char *own = test->data + (test->self->rank == 0 ? 0 : counts[0]);
    expect_done(test, plait_allgatherv(test->comm, own, test->data, counts, NULL, PLAIT_UINT8,
                                       &test->options));
    check(test, 3, 0, 0, counts[0]);
    check(test, 3, 1, counts[0], COUNT);
}

void suite_run_huge(test_rank *self)
{
    const suite_plan *plan = self->argument;
    huge test = {.self = self, .options = PLAIT_OPTIONS_INIT};
    test.work = batch_open(self, plan->on_gpu, 2 * WINDOW_BYTES);
    test.window = arena_take(&test.work->arenas[0], WINDOW_BYTES + PATTERN_PERIOD, 0);
    test.options.stream = test.work->stream;
    test.data = plan->on_gpu ? gpu_alloc(self, COUNT + GUARD_BYTES) : malloc(COUNT + GUARD_BYTES);
    if (test.data == NULL) {
        rank_give_up(self, "out of memory");
    }
    plait_config config = PLAIT_CONFIG_INIT;
    config.timeout_ms = plan->timeout_ms;
    test.comm = rank_join(self, &config);

    fill(&test, 0, COUNT, COUNT + GUARD_BYTES);
    allreduce(&test);
    transfer(&test);
    allgatherv(&test);
    rank_begin_case(self, "the bytes past the end");
    check(&test, 0, self->rank, COUNT, COUNT + GUARD_BYTES);

    rank_barrier(self);
    EXPECT_OK(self, plait_comm_destroy(test.comm));
    if (plan->on_gpu) {
        gpu_free(self, test.data);
    } else {
        free(test.data);
    }
    batch_close(test.work);
}
