/* Sends and receives that NCCL would pair blindly, or refuse only once ranks are out of step. */
#include "player.h"

#include <stdlib.h>
#include <string.h>

#define SENDER 0
#define RECEIVER 1
#define MESSAGES 300

static plait_status send_one(player *rank, plait_type type, int peer)
{
    return plait_send(rank->comm, rank->buffer, COUNT, type, peer, 0, &rank->options);
}

static plait_status receive_one(player *rank, plait_type type, int peer)
{
    return plait_recv(rank->comm, (char *)rank->buffer + MIB / 2, COUNT, type, peer, 0, NULL,
                      &rank->options);
}

static plait_status pass_one(player *rank, plait_type sent, plait_type expected)
{
    return rank->self->rank == SENDER ? send_one(rank, sent, RECEIVER)
                                      : receive_one(rank, expected, SENDER);
}

static const char *run(const char *name, rank_body *body, const char *hosts)
{
    return job_run(
        (job_spec){.name = name, .body = body, .ranks = 2, .hosts = hosts, .may_print = true});
}

/* ---- Messages that do not fit ---- */

static void differ_in_type(test_rank *self)
{
    player rank = enter(self);
    for (int i = 0; i < MESSAGES; i++) {
        EXPECT_OK(self, pass_one(&rank, PLAIT_FLOAT32, PLAIT_FLOAT32));
    }
    (void)pass_one(&rank, PLAIT_FLOAT32, PLAIT_INT32);
    EXPECT_ERROR(self, await_failure(&rank), PLAIT_ERR_MISMATCH,
                 "rank 1 called recv(1000 x int32, from rank 0, tag 0); rank 0 called send(1000 x "
                 "float32, to rank 1, tag 0); the type differs");
    abort_and_leave(&rank);
}

static void a_receive_of_another_type_is_named(void **state)
{
    (void)state;
    assert_non_null(strstr(run("type", differ_in_type, NULL), "plait: verdict mismatch: rank 1"));
}

static void it_is_named_across_hosts_too(void **state)
{
    (void)state;
    assert_non_null(strstr(run("hosts", differ_in_type, "01"), "plait: verdict mismatch: rank 1"));
}

static void differ_in_a_request(test_rank *self)
{
    player rank = enter(self);
    plait_request *request = NULL;
    rank.options.request = self->rank == RECEIVER ? &request : NULL;
    plait_status status = pass_one(&rank, PLAIT_FLOAT32, PLAIT_INT32);
    status = request != NULL ? plait_wait(request) : status;
    EXPECT_ERROR(self, self->rank == RECEIVER ? status : await_failure(&rank), PLAIT_ERR_MISMATCH,
                 "the type differs");
    abort_and_leave(&rank);
}

static void the_request_of_such_a_receive_fails(void **state)
{
    (void)state;
    run("request", differ_in_a_request, NULL);
}

static void expect_in_an_alltoallv(test_rank *self, size_t count, const char *error)
{
    player rank = enter(self);
    size_t sent[] = {10, 10};
    size_t expected[] = {self->rank == RECEIVER ? count : 10, 10};
    size_t offsets[] = {0, 100};
    (void)plait_alltoallv(rank.comm, rank.buffer, sent, offsets, (char *)rank.buffer + MIB / 2,
                          expected, offsets, PLAIT_INT32, &rank.options);
    EXPECT_ERROR(self, await_failure(&rank), PLAIT_ERR_MISMATCH, error);
    abort_and_leave(&rank);
}

static void differ_in_an_alltoallv(test_rank *self)
{
    expect_in_an_alltoallv(self, 11, "rank 1 called alltoallv(11 x int32, from rank 0)");
}

static void expect_an_empty_part(test_rank *self)
{
    expect_in_an_alltoallv(self, 0, "rank 1 called alltoallv(0 x int32, from rank 0)");
}

static void the_counts_of_an_alltoallv_are_compared(void **state)
{
    (void)state;
    run("alltoallv", differ_in_an_alltoallv, NULL);
    run("empty part", expect_an_empty_part, NULL);
}

/* The gather's part is as long as the message, so NCCL swaps the two and finishes both. */
static void pass_a_gather(test_rank *self)
{
    player rank = enter(self);
    if (self->rank == SENDER) {
        (void)send_one(&rank, PLAIT_INT32, RECEIVER);
    }
    (void)plait_gather(rank.comm, rank.buffer, (char *)rank.buffer + MIB / 4, COUNT, PLAIT_INT32,
                       RECEIVER, &rank.options);
    if (self->rank == RECEIVER) {
        (void)receive_one(&rank, PLAIT_INT32, SENDER);
    }
    EXPECT_ERROR(self, await_failure(&rank), PLAIT_ERR_MISMATCH,
                 "the send of rank 0 has met this rank's gather");
    abort_and_leave(&rank);
}

static void a_send_that_meets_a_built_collective_is_an_error(void **state)
{
    (void)state;
    run("order", pass_a_gather, NULL);
}

/* ---- Messages that do ---- */

static void replay_on_one_side(test_rank *self)
{
    player rank = enter(self);
    void *stream = rank.options.stream;
    void *graph = NULL;
    EXPECT_OK(self, pass_one(&rank, PLAIT_INT8, PLAIT_INT8));
    if (self->rank == SENDER) {
        gpu_capture_begin(self, stream);
        EXPECT_OK(self, send_one(&rank, PLAIT_INT32, RECEIVER));
        graph = gpu_graph_prepare(self, gpu_capture_end(self, stream), stream);
    }
    for (int i = 0; i < 3; i++) {
        if (graph != NULL) {
            gpu_graph_launch(self, graph, stream);
        } else {
            EXPECT_OK(self, receive_one(&rank, PLAIT_INT32, SENDER));
        }
    }
    EXPECT_OK(self, pass_one(&rank, PLAIT_FLOAT64, PLAIT_FLOAT64));
    rank_barrier(self);
    EXPECT_OK(self, sum_and_wait(&rank, COUNT, PLAIT_FLOAT32));
    if (graph != NULL) {
        gpu_graph_close(self, graph);
    }
    part(self, rank.comm);
}

static void replays_of_a_send_are_no_mismatch(void **state)
{
    (void)state;
    assert_string_equal(run("replays", replay_on_one_side, NULL), "");
}

/* ---- Groups that NCCL refuses ---- */

/* The other communicator runs on Plait's own kernels. */
static void make_refused_group_of_two_engines(player *rank)
{
    test_rank *self = rank->self;
    setenv("PLAIT_GPU_ENGINE", "plait", 1);
    plait_comm *other = NULL;
    EXPECT_OK(self, plait_comm_init_all(&other, 1, (int[]){0}, NULL));
    int32_t *seen = gpu_alloc_pinned(self, 2 * sizeof *seen);
    int32_t *values = rank->buffer;
    memcpy(seen, (int32_t[]){7, 0}, 2 * sizeof *seen);
    gpu_copy(self, values, seen, 2 * sizeof *seen, rank->options.stream);

    EXPECT_OK(self, plait_group_begin());
    EXPECT_OK(self, plait_allreduce(other, &values[0], &values[1], 1, PLAIT_INT32, PLAIT_SUM,
                                    &rank->options));
    EXPECT_OK(self, send_one(rank, PLAIT_INT32, self->rank));
    EXPECT_ERROR(self, plait_group_end(NULL), PLAIT_ERR_USAGE, "a send to oneself");

    gpu_copy(self, seen, values, 2 * sizeof *seen, rank->options.stream);
    EXPECT(self, gpu_stream_wait(rank->options.stream) == 0 && seen[1] == 0);
    gpu_free_pinned(self, seen);
    EXPECT_OK(self, plait_comm_destroy(other));
}

static void make_refused_groups(test_rank *self)
{
    player rank = enter(self);
    make_refused_group_of_two_engines(&rank);
    EXPECT_ERROR(self, send_one(&rank, PLAIT_INT32, self->rank), PLAIT_ERR_USAGE,
                 "a send to oneself and its receive must be in one group");

    player captured = rank;
    captured.options.stream = gpu_stream_open(self);
    gpu_capture_begin(self, captured.options.stream);
    EXPECT_OK(self, plait_group_begin());
    EXPECT_OK(self, sum(&rank, COUNT, PLAIT_FLOAT32));
    EXPECT_OK(self, sum(&captured, COUNT, PLAIT_FLOAT32));
    EXPECT_ERROR(self, plait_group_end(NULL), PLAIT_ERR_USAGE, "all be in the same capture");
    void *nothing = gpu_capture_end(self, captured.options.stream);
    gpu_graph_close(self, gpu_graph_prepare(self, nothing, captured.options.stream));

    EXPECT_OK(self, sum_and_wait(&rank, COUNT, PLAIT_FLOAT32));
    part(self, rank.comm);
}

static void a_group_that_nccl_would_refuse_harms_nothing(void **state)
{
    (void)state;
    assert_string_equal(run("refusals", make_refused_groups, NULL), "");
}

/* ---- Aborts ---- */

/* The send is behind a receive that nobody answers, so only the abort lets it run. */
static void abort_with_a_send_pending(test_rank *self)
{
    player rank = enter(self);
    EXPECT_OK(self, plait_group_begin());
    EXPECT_OK(self, send_one(&rank, PLAIT_INT32, 1 - self->rank));
    EXPECT_OK(self, receive_one(&rank, PLAIT_INT32, 1 - self->rank));
    EXPECT_OK(self, plait_group_end(NULL));
    plait_request *request = NULL;
    if (self->rank == SENDER) {
        EXPECT_OK(self, receive_one(&rank, PLAIT_INT32, RECEIVER));
    } else {
        rank.options.request = &request;
    }
    EXPECT_OK(self, pass_one(&rank, PLAIT_INT32, PLAIT_INT32));
    rank_barrier(self);
    if (self->rank == RECEIVER) {
        EXPECT_ERROR(self, plait_wait(request), PLAIT_ERR_ABORTED, "rank 0");
    }
    abort_and_leave(&rank);
}

static void what_an_aborted_kernel_sends_is_no_success(void **state)
{
    (void)state;
    run("abort", abort_with_a_send_pending, NULL);
}

int main(int argc, char **argv)
{
    rank_main(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_receive_of_another_type_is_named),
        cmocka_unit_test(it_is_named_across_hosts_too),
        cmocka_unit_test(the_request_of_such_a_receive_fails),
        cmocka_unit_test(the_counts_of_an_alltoallv_are_compared),
        cmocka_unit_test(a_send_that_meets_a_built_collective_is_an_error),
        cmocka_unit_test(replays_of_a_send_are_no_mismatch),
        cmocka_unit_test(a_group_that_nccl_would_refuse_harms_nothing),
        cmocka_unit_test(what_an_aborted_kernel_sends_is_no_success),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
