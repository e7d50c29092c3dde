/* Calls that do not wait. */
#include "conformance/suite.h"
#include "support/fan_out.h"

#include <sched.h>

static int stage_many(suite *test)
{
    int count = 20 + 120 / test->plan->thinning;
    for (int i = 0; i < count; i++) {
        suite_stage(test, suite_any_collective(test, i % 16 == 0 ? 128 * KIB : 8 * KIB));
    }
    batch_upload(test->work);
    return count;
}

static void many_calls_are_in_flight(suite *test)
{
    plait_request *requests[BATCH_CALLS] = {0};
    int count = stage_many(test);
    for (int i = 0; i < count; i++) {
        /* Odd ranks will wait for the last call first. */
        int place = test->rank % 2 == 0 ? i : count - 1 - i;
        batch_issue(test->work, &test->work->calls[i], &requests[place]);
    }
    batch_wait(test->work, requests, count);
    batch_finish(test->work);
}

static void blocking_calls_mix_with_requests(suite *test)
{
    plait_request *requests[BATCH_CALLS] = {0};
    int count = stage_many(test);
    for (int i = 0; i < count; i++) {
        bool blocks = (i + test->rank) % 3 == 0;
        batch_issue(test->work, &test->work->calls[i], blocks ? NULL : &requests[i]);
    }
    batch_wait(test->work, requests, count);
    batch_finish(test->work);
}

static void testing_completes_a_request(suite *test)
{
    for (call_kind kind = 0; kind <= BARRIER; kind++) {
        staged_call *staged =
            suite_stage(test, suite_call(test, kind, suite_any_bytes(test, 512 * KIB)));
        plait_request *request = NULL;
        batch_upload(test->work);
        batch_issue(test->work, staged, &request);
        for (int done = 0; !done && !test->work->failed; sched_yield()) {
            batch_expect_ok(test->work, plait_test(request, &done), "plait_test");
        }
        batch_finish(test->work);
    }
}

/* No other rank calls until rank 0 is back from all its calls. */
static void a_request_waits_for_no_peer(suite *test)
{
    plait_request *requests[BARRIER + 1] = {0};
    for (call_kind kind = 0; kind <= BARRIER; kind++) {
        suite_stage(test, suite_call(test, kind, 100 * KIB));
    }
    batch_upload(test->work);
    for (int i = 0; i <= BARRIER && test->rank == 0; i++) {
        batch_issue(test->work, &test->work->calls[i], &requests[i]);
    }
    suite_signal(test, 0);
    if (test->rank != 0) {
        batch_issue_all(test->work);
    }
    batch_wait(test->work, requests, BARRIER + 1);
    batch_finish(test->work);
}

/* Rank 0 starts its calls and keeps out of Plait until the last rank has its results. */
static void calls_progress_in_the_background(suite *test)
{
    int last = test->size - 1;
    plait_request *requests[3] = {0};
    call message = suite_call(test, SEND, 700 * KIB);
    suite_stage(test, suite_call(test, ALLREDUCE, MIB));
    suite_stage(test, suite_call(test, ALLTOALL, 300 * KIB));
    if (test->rank == 0 || test->rank == last) {
        suite_stage(test,
                    test->rank == 0 ? suite_sending(message, last) : suite_receiving(message, 0));
    }
    batch_upload(test->work);
    for (int i = 0; i < test->work->count; i++) {
        batch_issue(test->work, &test->work->calls[i], test->rank == 0 ? &requests[i] : NULL);
    }
    if (test->rank == last) {
        batch_settle(test->work);
    }
    suite_signal(test, last);
    batch_wait(test->work, requests, 3);
    batch_finish(test->work);
}

static void destroying_finishes_pending_calls(suite *test)
{
    plait_comm *comm = suite_split(test, test->comm, 0, 0);
    plait_request *requests[4] = {0};
    for (int i = 0; i < 4; i++) {
        staged_call *staged = batch_stage(test->work, comm, suite_any_collective(test, 300 * KIB));
        batch_issue(test->work, staged, &requests[i]);
    }
    EXPECT_OK(test->self, plait_comm_destroy(comm));
    for (int i = 0; i < 4; i++) {
        int done = 0;
        EXPECT_OK(test->self, plait_test(requests[i], &done));
        EXPECT(test->self, done == 1);
    }
    batch_finish(test->work);
}

/* Each rank lends another number. One call is longer than the threads stay together. */
static void lent_threads_change_no_result(suite *test)
{
    int calls = 0;
    plait_fan_out *fan_out = test->rank == 0 ? fan_out_in_turn : fan_out_to_new_threads;
    plait_lend_threads(2 + test->rank % 4, fan_out, &calls);
    suite_add(test, suite_call(test, REDUCE, test->plan->largest_bytes));
    for (int i = 0; i < 4 * DATA_COLLECTIVES; i++) {
        call what =
            suite_call(test, i % DATA_COLLECTIVES, 200 * KIB + suite_below(test, 600 * KIB));
        what.in_place = (extent)suite_below(test, 3);
        what.own_memory = (extent)suite_below(test, 3);
        suite_add(test, what);
    }
    batch_run(test->work);
    plait_lend_threads(0, NULL, NULL);
    int calls_while_lent = calls;
    suite_add(test, suite_call(test, ALLREDUCE, 600 * KIB));
    batch_run(test->work);
    EXPECT(test->self, calls == calls_while_lent);
}

const suite_case request_cases[] = {
    SUITE_CASE(many_calls_are_in_flight, ANYWHERE, 1),
    SUITE_CASE(blocking_calls_mix_with_requests, ANYWHERE, 1),
    SUITE_CASE(testing_completes_a_request, ANYWHERE, 1),
    SUITE_CASE(a_request_waits_for_no_peer, ANYWHERE, 2),
    SUITE_CASE(calls_progress_in_the_background, ANYWHERE, 2),
    SUITE_CASE(destroying_finishes_pending_calls, HOST_ONLY, 1),
    SUITE_CASE(lent_threads_change_no_result, HOST_ONLY, 2),
    {0},
};
