/* Calls between plait_group_begin() and plait_group_end(). */
#include "conformance/suite.h"

#include "support/gpu.h"

#include <string.h>

#define DRIVEN_RANKS 3

static void begin(suite *test)
{
    batch_expect_ok(test->work, plait_group_begin(), "plait_group_begin");
}

static void end(suite *test, plait_request **request)
{
    batch_expect_ok(test->work, plait_group_end(request), "plait_group_end");
}

static void stage_collectives(suite *test, int count)
{
    for (int i = 0; i < count; i++) {
        suite_stage(test, suite_any_collective(test, 128 * KIB));
    }
}

static void an_empty_group_does_nothing(suite *test)
{
    plait_request *request = NULL;
    EXPECT_OK(test->self, plait_group_begin());
    EXPECT_OK(test->self, plait_group_end(NULL));
    EXPECT_OK(test->self, plait_group_begin());
    EXPECT_OK(test->self, plait_group_end(&request));
    EXPECT_OK(test->self, plait_wait(request));
}

static void only_some_ranks_group_their_collectives(suite *test)
{
    stage_collectives(test, 14);
    if (test->rank % 2 == 0) {
        batch_run_as_group(test->work);
    }
}

static void a_group_mixes_collectives_and_transfers(suite *test)
{
    call message = suite_call(test, SEND, 400 * KIB);
    suite_stage(test, suite_receiving(message, suite_neighbour(test, -1)));
    stage_collectives(test, 6);
    suite_stage(test, suite_sending(message, suite_neighbour(test, 1)));
    batch_run_as_group(test->work);
}

/* Were the inner end to start the receive, it would wait for ever. */
static void only_the_outermost_end_starts_anything(suite *test)
{
    call message = suite_call(test, SEND, 200 * KIB);
    staged_call *recv = suite_stage(test, suite_receiving(message, suite_neighbour(test, -1)));
    staged_call *send = suite_stage(test, suite_sending(message, suite_neighbour(test, 1)));
    plait_request *inner = (plait_request *)test;
    batch_upload(test->work);
    begin(test);
    begin(test);
    begin(test);
    batch_issue(test->work, recv, NULL);
    end(test, NULL);
    end(test, &inner);
    EXPECT(test->self, inner == NULL);
    batch_issue(test->work, send, NULL);
    end(test, NULL);
    batch_finish(test->work);
}

static void a_group_with_a_request_does_not_wait(suite *test)
{
    plait_request *request = NULL;
    stage_collectives(test, 8);
    batch_upload(test->work);
    if (test->rank != 0) {
        suite_signal(test, 0);
    }
    begin(test);
    batch_issue_all(test->work);
    end(test, &request);
    if (test->rank == 0) {
        suite_signal(test, 0);
    }
    batch_wait(test->work, &request, 1);
    batch_finish(test->work);
}

/* Only rank 0 makes the group. Had its good call started, the ranks would be out of step. */
static void a_refused_call_cancels_its_group(suite *test)
{
    if (test->rank == 0) {
        call sum = {.kind = ALLREDUCE, .type = PLAIT_INT32, .count = 77};
        staged_call *good = suite_stage(test, sum);
        memcpy(good->recv.expected, good->recv.view, good->recv.bytes);
        batch_upload(test->work);
        begin(test);
        batch_issue(test->work, good, NULL);
        plait_status refusal = plait_broadcast(test->comm, NULL, NULL, 0, PLAIT_INT8, -5, NULL);
        EXPECT_ERROR(test->self, refusal, PLAIT_ERR_ARGUMENT, "root");
        EXPECT_ERROR(test->self, plait_group_end(NULL), PLAIT_ERR_ARGUMENT, "root");
        batch_finish(test->work);
    }
    stage_collectives(test, 2);
}

static void a_group_spans_communicators_in_any_order(suite *test)
{
    plait_comm *comms[2] = {test->comm, suite_split(test, test->comm, 0, -test->rank)};
    call calls[2] = {suite_call(test, ALLREDUCE, 600 * KIB), suite_call(test, ALLTOALL, 600 * KIB)};
    for (int i = 0; i < 2; i++) {
        int which = (i + test->rank) % 2;
        batch_stage(test->work, comms[which], calls[which]);
    }
    batch_run_as_group(test->work);
    suite_destroy(test, comms[1]);
}

typedef struct driven_rank {
    plait_unique_id id;
    plait_config config;
    int rank;
    plait_comm *comm;
    void *stream;
} driven_rank;

static void join_driven_rank(test_rank *self, void *context)
{
    driven_rank *one = context;
    if (plait_comm_init(&one->comm, &one->id, one->rank, DRIVEN_RANKS, &one->config) != PLAIT_OK) {
        rank_give_up(self, "plait_comm_init: %s", plait_last_error());
    }
}

static void open_driven_ranks(suite *test, driven_rank *ranks)
{
    rank_thread threads[DRIVEN_RANKS];
    plait_unique_id id;
    EXPECT_OK(test->self, plait_get_unique_id(&id));
    for (int rank = 0; rank < DRIVEN_RANKS; rank++) {
        ranks[rank] = (driven_rank){.id = id, .config = test->config, .rank = rank};
        ranks[rank].config.device = test->plan->on_gpu ? 0 : PLAIT_DEVICE_NONE;
        ranks[rank].stream = test->plan->on_gpu ? gpu_stream_open(test->self) : NULL;
        rank_thread_start(&threads[rank], test->self, join_driven_rank, &ranks[rank]);
    }
    for (int rank = 0; rank < DRIVEN_RANKS; rank++) {
        rank_thread_join(&threads[rank]);
    }
}

static void drive(suite *test, const driven_rank *ranks, call what)
{
    for (int rank = 0; rank < DRIVEN_RANKS; rank++) {
        batch_stage(test->work, ranks[rank].comm, what)->stream = ranks[rank].stream;
    }
    batch_upload(test->work);
    batch_settle(test->work);
    begin(test);
    batch_issue_all(test->work);
    end(test, NULL);
    for (int rank = 0; rank < DRIVEN_RANKS; rank++) {
        batch_await_stream(test->work, ranks[rank].stream);
    }
    batch_finish(test->work);
}

static void one_thread_drives_several_ranks(suite *test)
{
    if (test->rank != 0) {
        return;
    }
    driven_rank ranks[DRIVEN_RANKS];
    open_driven_ranks(test, ranks);
    for (call_kind kind = 0; kind <= BARRIER; kind++) {
        call what = suite_call(test, kind, suite_any_bytes(test, 256 * KIB));
        what.root %= DRIVEN_RANKS;
        drive(test, ranks, what);
    }
    for (int rank = 0; rank < DRIVEN_RANKS; rank++) {
        EXPECT_OK(test->self, plait_comm_destroy(ranks[rank].comm));
        if (test->plan->on_gpu) {
            gpu_stream_close(test->self, ranks[rank].stream);
        }
    }
}

const suite_case group_cases[] = {
    SUITE_CASE(an_empty_group_does_nothing, ANYWHERE, 1),
    SUITE_CASE(only_some_ranks_group_their_collectives, ANYWHERE, 1),
    SUITE_CASE(a_group_mixes_collectives_and_transfers, ANYWHERE, 1),
    SUITE_CASE(only_the_outermost_end_starts_anything, ANYWHERE, 1),
    SUITE_CASE(a_group_with_a_request_does_not_wait, ANYWHERE, 1),
    SUITE_CASE(a_refused_call_cancels_its_group, ANYWHERE, 1),
    SUITE_CASE(a_group_spans_communicators_in_any_order, ANYWHERE, 1),
    SUITE_CASE(one_thread_drives_several_ranks, ANYWHERE, 1),
    {0},
};
