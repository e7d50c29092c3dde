/* Every collective, over placements, roots, types and sizes. */
#include "conformance/suite.h"

#include "support/gpu.h"

/* Sweeps take every collective up to this size, and fewer and fewer of them beyond it. */
#define DENSE_BYTES (256 * KIB)

/* Never thinned, and with nothing unusual: if this fails, look here first. */
static void plain_calls(suite *test)
{
    for (call_kind kind = 0; kind <= BARRIER; kind++) {
        for (size_t count = 3; count < 50000; count *= 100) {
            call what = {.kind = kind, .type = PLAIT_FLOAT32, .count = count};
            what.seed = suite_draw(test);
            suite_add(test, what);
        }
    }
}

static void in_place_and_in_own_memory(suite *test)
{
    const size_t sizes[] = {100, 20 * KIB, 700 * KIB};
    for (call_kind kind = 0; kind < DATA_COLLECTIVES; kind++) {
        for (size_t variant = 0; variant < 9 * COUNT_OF(sizes); variant++) {
            call what = suite_call(test, kind, sizes[variant / 9]);
            what.in_place = (extent)(variant % 3);
            what.own_memory = (extent)(variant / 3 % 3);
            if (suite_picks(test)) {
                suite_add(test, what);
            }
        }
    }
}

static void every_root(suite *test)
{
    const call_kind kinds[] = {REDUCE, BROADCAST, GATHER, SCATTER};
    for (int root = 0; root < test->size; root++) {
        for (size_t i = 0; i < COUNT_OF(kinds); i++) {
            call what = suite_call(test, kinds[i], suite_any_bytes(test, DENSE_BYTES));
            what.root = root;
            suite_add(test, what);
        }
    }
}

static void every_type_is_moved(suite *test)
{
    for (call_kind kind = 0; kind < DATA_COLLECTIVES; kind++) {
        for (int type = 0; type < ORACLE_TYPES && !call_reduces(kind); type++) {
            call what = suite_call(test, kind, 0);
            what.type = (plait_type)type;
            what.count = 1 + suite_below(test, 300);
            EXPECT(test->self, plait_type_size(what.type) == oracle_type_bytes(what.type));
            if (suite_picks(test)) {
                suite_add(test, what);
            }
        }
    }
}

static void no_elements(suite *test)
{
    for (call_kind kind = 0; kind < DATA_COLLECTIVES; kind++) {
        for (extent nulls = NOWHERE; nulls <= SOMEWHERE; nulls++) {
            call what = suite_call(test, kind, 0);
            what.null_unused = nulls;
            suite_add(test, what);
        }
        suite_add(test, suite_call(test, kind, 40));
    }
}

static void odd_alignments(suite *test)
{
    for (call_kind kind = 0; kind < DATA_COLLECTIVES; kind++) {
        for (int round = 0; round < 12; round++) {
            call what = suite_call(test, kind, suite_any_bytes(test, DENSE_BYTES));
            what.misaligned = round % 2 == 0 ? EVERYWHERE : SOMEWHERE;
            if (suite_picks(test)) {
                suite_add(test, what);
            }
        }
    }
}

/* Blocks of `bytes`, one element fewer and one more, as far as they fit in a buffer. */
static void add_around(suite *test, call_kind kind, size_t bytes)
{
    size_t total = bytes * (call_has_blocks(kind) ? (size_t)test->size : 1);
    size_t rarity = total <= DENSE_BYTES ? 1 : total <= 4 * DENSE_BYTES ? 2 : 4;
    for (size_t step = 0; step < 3 && total <= test->plan->largest_bytes; step++) {
        call what = suite_call(test, kind, 0);
        size_t count = bytes / oracle_type_bytes(what.type);
        what.count = count == 0 ? step : count + step - 1;
        if (suite_picks(test) && suite_below(test, rarity) == 0) {
            suite_add(test, what);
        }
    }
}

/* Chunks, slots and thresholds between algorithms lie at powers of two. */
static void sizes_around_powers_of_two(suite *test)
{
    for (size_t bytes = 4; bytes <= test->plan->largest_bytes; bytes *= 2) {
        for (call_kind kind = 0; kind < DATA_COLLECTIVES; kind++) {
            add_around(test, kind, bytes);
        }
    }
}

/* The same edges, where a message is first cut into one slice for each rank. */
static void slices_around_powers_of_two(suite *test)
{
    for (size_t bytes = 16; bytes <= test->plan->largest_bytes; bytes *= 2) {
        add_around(test, ALLREDUCE, bytes * (size_t)test->size);
        add_around(test, REDUCE, bytes * (size_t)test->size);
    }
}

/* Where data shares a cache line with a header, the edges are not at powers of two. */
static void every_small_size(suite *test)
{
    for (size_t bytes = 1; bytes <= 300; bytes++) {
        call what = suite_any_collective(test, 1);
        what.kind = bytes % 2 == 0 ? ALLREDUCE : what.kind;
        what.type = PLAIT_UINT8;
        what.count = bytes;
        if (suite_picks(test)) {
            suite_add(test, what);
        }
    }
}

static void the_largest_messages(suite *test)
{
    for (call_kind kind = 0; kind < DATA_COLLECTIVES; kind++) {
        size_t bytes = test->plan->largest_bytes - suite_below(test, 64 * KIB);
        if (kind == ALLREDUCE || suite_picks(test)) {
            suite_add(test, suite_call(test, kind, bytes));
        }
    }
}

static void random_calls(suite *test)
{
    for (int i = 0; i < 400 / test->plan->thinning; i++) {
        suite_add(test, suite_any_collective(test, DENSE_BYTES));
    }
}

/* A rank that only sends can run ahead. What it has sent must not be overwritten meanwhile. */
static void a_slow_rank_loses_nothing(suite *test)
{
    const call_kind kinds[] = {BROADCAST, GATHER, REDUCE, SCATTER};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        int slow = kinds[i] == GATHER || kinds[i] == REDUCE ? 0 : test->size - 1;
        for (int n = 0; n < 20 + 100 / test->plan->thinning; n++) {
            call what = suite_call(test, kinds[i], suite_any_bytes(test, 8 * KIB));
            what.root = 0;
            suite_stage(test, what);
        }
        sleep_ms(test->rank == slow ? 5 : 0);
        batch_run(test->work);
    }
}

static void the_barrier_waits_for_the_last_rank(suite *test)
{
    for (int late = 0; late < test->size; late += test->size - 1) {
        staged_call *barrier = suite_stage(test, (call){.kind = BARRIER, .seed = suite_draw(test)});
        plait_request *request = NULL;
        int done = 0;
        batch_upload(test->work);
        if (test->rank != late) {
            batch_issue(test->work, barrier, &request);
            sleep_ms(10);
            EXPECT_OK(test->self, plait_test(request, &done));
            EXPECT(test->self, done == 0);
            if (test->plan->on_gpu) {
                EXPECT(test->self, !gpu_stream_is_idle(test->self, test->work->stream));
            }
        }
        rank_barrier(test->self);
        if (test->rank == late) {
            batch_issue(test->work, barrier, NULL);
        }
        batch_expect_ok(test->work, plait_wait(done ? NULL : request), "plait_wait");
        batch_finish(test->work);
    }
}

const suite_case collective_cases[] = {
    SUITE_CASE(plain_calls, ANYWHERE, 1),
    SUITE_CASE(in_place_and_in_own_memory, ANYWHERE, 1),
    SUITE_CASE(every_root, ANYWHERE, 1),
    SUITE_CASE(every_type_is_moved, ANYWHERE, 1),
    SUITE_CASE(no_elements, ANYWHERE, 1),
    SUITE_CASE(odd_alignments, ANYWHERE, 1),
    SUITE_CASE(sizes_around_powers_of_two, ANYWHERE, 1),
    SUITE_CASE(slices_around_powers_of_two, ANYWHERE, 2),
    SUITE_CASE(every_small_size, ANYWHERE, 1),
    SUITE_CASE(the_largest_messages, ANYWHERE, 1),
    SUITE_CASE(random_calls, ANYWHERE, 1),
    SUITE_CASE(a_slow_rank_loses_nothing, ANYWHERE, 2),
    SUITE_CASE(the_barrier_waits_for_the_last_rank, ANYWHERE, 2),
    {0},
};
