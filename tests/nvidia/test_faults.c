/* What the engine makes of faults that NCCL itself would hang on, or would not notice. */
#include "cuda/sim/sim.h"
#include "player.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define VICTIM 2
#define CALLS 3000
#define ODD_CALL 2500

static void expect_one_verdict(job_spec spec, const char *start)
{
    spec.ranks = RANKS;
    spec.may_print = true;
    const char *printed = job_run(spec);
    if (count_occurrences(printed, "plait: verdict ") != (start != NULL) ||
        (start != NULL && strstr(printed, start) == NULL)) {
        fail_msg("expected just \"%s\" in:\n%s", start != NULL ? start : "", printed);
    }
}

/* ---- Calls that differ ---- */

static void differ_once_among_many(test_rank *self)
{
    player rank = enter_unconnected(self);
    for (int number = 1; number <= CALLS; number++) {
        (void)sum(&rank, 1,
                  number == ODD_CALL && self->rank == VICTIM ? PLAIT_INT32 : PLAIT_FLOAT32);
    }
    EXPECT_ERROR(self, await_failure(&rank), PLAIT_ERR_MISMATCH, "GPU call 2500");
    EXPECT(self, strstr(plait_last_error(), "rank 2 called allreduce(1 x int32, sum)") != NULL);
    abort_and_leave(&rank);
}

static void one_wrong_type_among_thousands_of_calls_is_named(void **state)
{
    (void)state;
    job_spec spec = {.name = "one host", .body = differ_once_among_many};
    expect_one_verdict(spec, "plait: verdict mismatch: rank 2");
}

/* Each host that finds it prints it. */
static void it_is_named_across_hosts_too(void **state)
{
    (void)state;
    const char *printed = job_run((job_spec){.name = "a host each",
                                             .body = differ_once_among_many,
                                             .ranks = RANKS,
                                             .may_print = true,
                                             .hosts = "012"});
    assert_non_null(strstr(printed, "plait: verdict mismatch: rank 2"));
}

static void differ_in_a_request(test_rank *self)
{
    player rank = enter(self);
    plait_type type = self->rank == VICTIM ? PLAIT_INT32 : PLAIT_FLOAT32;
    EXPECT_ERROR(self, sum_and_wait(&rank, COUNT, type), PLAIT_ERR_MISMATCH, "GPU call 2");
    abort_and_leave(&rank);
}

static void a_request_that_nccl_finishes_still_fails(void **state)
{
    (void)state;
    job_spec spec = {.name = "request", .body = differ_in_a_request};
    expect_one_verdict(spec, "plait: verdict mismatch: rank 2");
}

static void differ_in_a_capture(test_rank *self)
{
    player rank = enter(self);
    gpu_capture_begin(self, rank.options.stream);
    (void)sum(&rank, self->rank == VICTIM ? 2 * COUNT : COUNT, PLAIT_FLOAT32);
    void *captured = gpu_capture_end(self, rank.options.stream);
    void *graph = gpu_graph_prepare(self, captured, rank.options.stream);
    gpu_graph_launch(self, graph, rank.options.stream);
    EXPECT_ERROR(self, await_failure(&rank), PLAIT_ERR_MISMATCH, "2000 x float32");
    abort_and_leave(&rank);
    gpu_graph_close(self, graph);
}

static void captured_calls_are_compared(void **state)
{
    (void)state;
    job_spec spec = {.name = "capture", .body = differ_in_a_capture};
    expect_one_verdict(spec, "plait: verdict mismatch: rank 2");
}

static void differ_in_grouping(test_rank *self)
{
    player rank = enter(self);
    if (self->rank == VICTIM) {
        EXPECT_OK(self, plait_group_begin());
    }
    (void)sum(&rank, COUNT, PLAIT_FLOAT32);
    (void)sum(&rank, 2 * COUNT, PLAIT_FLOAT32);
    if (self->rank == VICTIM) {
        (void)plait_group_end(NULL);
    }
    EXPECT_ERROR(self, await_failure(&rank), PLAIT_ERR_MISMATCH, "grouped differently");
    abort_and_leave(&rank);
}

static void so_is_how_they_are_grouped(void **state)
{
    (void)state;
    job_spec spec = {.name = "grouping", .body = differ_in_grouping};
    expect_one_verdict(spec, "plait: verdict mismatch: rank 2");
}

/* ---- Ranks that never come ---- */

static void lose_the_victim(test_rank *self)
{
    if (self->rank == VICTIM) {
        rank_expect_death(self);
        raise(SIGKILL);
    }
}

static void be_killed(test_rank *self)
{
    player rank = enter(self);
    lose_the_victim(self);
    EXPECT_ERROR(self, sum_and_wait(&rank, COUNT, PLAIT_FLOAT32), PLAIT_ERR_DEAD, "rank 2");
    abort_and_leave(&rank);
}

static void a_killed_rank_is_named(void **state)
{
    (void)state;
    job_spec spec = {.name = "killed", .body = be_killed};
    expect_one_verdict(spec, "plait: verdict dead: rank 2");
}

/* The others are capturing, so no stream shows that they wait. */
static void be_killed_before_connecting(test_rank *self)
{
    player rank = enter_unconnected(self);
    lose_the_victim(self);
    gpu_capture_begin(self, rank.options.stream);
    EXPECT_ERROR(self, sum(&rank, COUNT, PLAIT_FLOAT32), PLAIT_ERR_DEAD, "rank 2");
    void *captured = gpu_capture_end(self, rank.options.stream);
    gpu_graph_close(self, gpu_graph_prepare(self, captured, rank.options.stream));
    abort_and_leave(&rank);
}

static void a_caller_that_waits_inside_nccl_for_it_gets_out(void **state)
{
    (void)state;
    job_spec spec = {.name = "killed while connecting", .body = be_killed_before_connecting};
    expect_one_verdict(spec, "plait: verdict dead: rank 2");
}

/* The root of a broadcast may leave before the others have begun it. */
static void leave_early(test_rank *self)
{
    player rank = enter(self);
    if (self->rank == 1) {
        sleep_ms(1300);
    }
    EXPECT_OK(self, plait_broadcast(rank.comm, rank.buffer, rank.buffer, 1, PLAIT_INT8, VICTIM,
                                    &rank.options));
    EXPECT(self, gpu_stream_wait(rank.options.stream) == 0);
    if (self->rank == VICTIM) {
        EXPECT_OK(self, plait_comm_destroy(rank.comm));
        return;
    }
    EXPECT_OK(self, plait_comm_status(rank.comm));
    rank_add_to_mark(self, 0, 1);
    rank_await_mark(self, 0, RANKS - 1);
    EXPECT_ERROR(self, sum_and_wait(&rank, COUNT, PLAIT_FLOAT32), PLAIT_ERR_DEAD, "rank 2");
    abort_and_leave(&rank);
}

/* Each of the others also has a living peer in its group. */
static void exit_from_a_ring(test_rank *self)
{
    player rank = enter(self);
    plait_status status = PLAIT_OK;
    for (int step = 0; step < (self->rank == VICTIM ? 1 : 2); step++) {
        EXPECT_OK(self, plait_group_begin());
        plait_send(rank.comm, rank.buffer, 1, PLAIT_INT8, (self->rank + 1) % RANKS, 0,
                   &rank.options);
        plait_recv(rank.comm, (char *)rank.buffer + 64, 1, PLAIT_INT8,
                   (self->rank + RANKS - 1) % RANKS, 0, NULL, &rank.options);
        status = plait_group_end(NULL);
    }
    if (self->rank == VICTIM) {
        EXPECT_OK(self, status);
        EXPECT(self, gpu_stream_wait(rank.options.stream) == 0);
        return;
    }
    EXPECT_ERROR(self, await_failure(&rank), PLAIT_ERR_DEAD, "rank 2");
    abort_and_leave(&rank);
}

static void a_rank_that_exits_from_a_ring_is_named(void **state)
{
    (void)state;
    expect_one_verdict((job_spec){.name = "ring", .body = exit_from_a_ring},
                       "plait: verdict dead: rank 2");
}

static void a_rank_that_has_left_fails_only_the_call_that_needs_it(void **state)
{
    (void)state;
    job_spec spec = {.name = "left", .body = leave_early};
    expect_one_verdict(spec, "plait: verdict dead: rank 2");
}

static void be_late(test_rank *self)
{
    player rank = enter(self);
    rank.options.timeout_ms = 300;
    plait_status status =
        self->rank == VICTIM ? await_failure(&rank) : sum_and_wait(&rank, COUNT, PLAIT_FLOAT32);
    EXPECT_ERROR(self, status, PLAIT_ERR_TIMEOUT, "rank 2");
    EXPECT(self, self->rank == VICTIM || !gpu_stream_is_idle(self, rank.options.stream));
    abort_and_leave(&rank);
}

static void a_deadline_names_the_absent_rank_and_holds_the_stream(void **state)
{
    (void)state;
    job_spec spec = {.name = "late", .body = be_late};
    expect_one_verdict(spec, "plait: verdict absent: rank 2");
}

static void be_late_while_the_driver_holds_queries(test_rank *self)
{
    player rank = enter(self);
    void (*hold_queries)(bool) = gpu_function("sim_hold_event_queries");
    rank.options.timeout_ms = 300;
    hold_queries(true);
    if (self->rank != VICTIM) {
        EXPECT_ERROR(self, sum_and_wait(&rank, COUNT, PLAIT_FLOAT32), PLAIT_ERR_TIMEOUT, "rank 2");
    }
    EXPECT_ERROR(self, await_failure(&rank), PLAIT_ERR_TIMEOUT, "rank 2");
    hold_queries(false);
    abort_and_leave(&rank);
}

static void it_holds_when_the_streams_cannot_be_seen(void **state)
{
    (void)state;
    job_spec spec = {.name = "unseen", .body = be_late_while_the_driver_holds_queries};
    expect_one_verdict(spec, "plait: verdict absent: rank 2");
}

static void *abort_at_the_deadline(void *argument)
{
    player *rank = argument;
    EXPECT_ERROR(rank->self, await_failure(rank), PLAIT_ERR_TIMEOUT, "rank 2");
    rank_barrier(rank->self);
    EXPECT_OK(rank->self, plait_comm_abort(rank->comm));
    return NULL;
}

/* A real driver waits for all kernels before it frees memory. */
static void be_late_while_the_others_free_memory(test_rank *self)
{
    player rank = enter(self);
    void *unused = gpu_alloc(self, 64 * MIB);
    rank.options.timeout_ms = 300;
    pthread_t watchdog;
    EXPECT(self, pthread_create(&watchdog, NULL, abort_at_the_deadline, &rank) == 0);
    if (self->rank != VICTIM) {
        EXPECT_OK(self, sum(&rank, COUNT, PLAIT_FLOAT32));
    }
    gpu_free(self, unused);
    pthread_join(watchdog, NULL);
    abort_and_leave(&rank);
}

static void a_watchdog_frees_a_thread_that_waits_in_the_driver(void **state)
{
    (void)state;
    job_spec spec = {.name = "freeing", .body = be_late_while_the_others_free_memory};
    expect_one_verdict(spec, "plait: verdict absent: rank 2");
}

/* The abort returns at once, and NCCL is then still to free its communicator. */
static void abort_and_exit(test_rank *self)
{
    player rank = enter(self);
    EXPECT_OK(self, plait_comm_abort(rank.comm));
    sleep_ms(10);
}

static void an_exit_waits_for_nccl_to_end_its_communicator(void **state)
{
    (void)state;
    expect_one_verdict((job_spec){.name = "exit", .body = abort_and_exit}, NULL);
}

static test_rank exiting;
static void *last_graph;

static void close_last_graph(void)
{
    gpu_graph_close(&exiting, last_graph);
    sleep_ms(200);
}

/* The driver lets go of a graph in a thread of its own, and so perhaps only during the exit. */
static void exit_with_a_graph(test_rank *self)
{
    gpu_attach(self);
    exiting = *self;
    atexit(close_last_graph);
    player rank = enter(self);
    gpu_capture_begin(self, rank.options.stream);
    EXPECT_OK(self, sum(&rank, COUNT, PLAIT_FLOAT32));
    void *captured = gpu_capture_end(self, rank.options.stream);
    last_graph = gpu_graph_prepare(self, captured, rank.options.stream);
    rank_barrier(self);
    if (self->rank == VICTIM) {
        EXPECT_OK(self, plait_comm_abort(rank.comm));
    }
    (void)plait_comm_destroy(rank.comm); /* It may have heard of the abort. */
}

static void nccl_frees_nothing_once_the_exit_has_begun(void **state)
{
    (void)state;
    job_run((job_spec){
        .name = "last graph", .body = exit_with_a_graph, .ranks = RANKS, .may_print = true});
}

static player leaving;

static void destroy_last(void)
{
    EXPECT_OK(&exiting, plait_comm_destroy(leaving.comm));
}

/* The handler is older than Plait's, as a static object's destructor is, and so runs after them. */
static void destroy_during_the_exit(test_rank *self)
{
    gpu_attach(self);
    exiting = *self;
    atexit(destroy_last);
    leaving = enter(self);
    sleep_ms(self->rank == VICTIM ? 100 : 0);
    EXPECT_OK(self, sum(&leaving, COUNT, PLAIT_FLOAT32));
}

static void calls_still_end_during_the_exit(void **state)
{
    (void)state;
    expect_one_verdict((job_spec){.name = "late destroy", .body = destroy_during_the_exit}, NULL);
}

static void abort_last(void)
{
    EXPECT_OK(&exiting, plait_comm_abort(leaving.comm));
    (void)plait_comm_destroy(leaving.comm);
}

static void abort_during_the_exit(test_rank *self)
{
    gpu_attach(self);
    exiting = *self;
    atexit(abort_last);
    leaving = enter(self);
}

static void an_abort_that_late_frees_nothing(void **state)
{
    (void)state;
    job_run((job_spec){
        .name = "late abort", .body = abort_during_the_exit, .ranks = RANKS, .may_print = true});
}

static void abort_after_a_finished_call(test_rank *self)
{
    player rank = enter(self);
    plait_request *request = NULL;
    rank.options.request = self->rank == VICTIM ? &request : NULL;
    EXPECT_OK(self, sum(&rank, COUNT, PLAIT_FLOAT32));
    if (self->rank == VICTIM) {
        EXPECT(self, gpu_stream_wait(rank.options.stream) == 0);
        EXPECT_OK(self, plait_comm_abort(rank.comm));
        EXPECT_OK(self, plait_wait(request));
    }
    EXPECT(self, await_failure(&rank) == PLAIT_ERR_ABORTED);
    abort_and_leave(&rank);
}

static void an_abort_does_not_fail_a_call_that_has_finished(void **state)
{
    (void)state;
    job_run((job_spec){.name = "finished",
                       .body = abort_after_a_finished_call,
                       .ranks = RANKS,
                       .may_print = true});
}

/* ---- NCCL's own errors ---- */

static void meet_nccls_error(test_rank *self)
{
    player rank = enter_unconnected(self);
    EXPECT_ERROR(self, await_failure(&rank), PLAIT_ERR_SYSTEM,
                 "NVIDIA's communicator has failed: an error of the stand-in's: its last warning");
    abort_and_leave(&rank);
}

static void an_error_of_nccls_fails_the_communicator(void **state)
{
    (void)state;
    const char *settings[] = {"STAND_IN_STATE=broken", NULL};
    expect_one_verdict((job_spec){.name = "error", .body = meet_nccls_error, .settings = settings},
                       NULL);
}

/* NCCL's network sees the end of a process at once, and the next call then has its error. */
static void meet_the_error_of_a_kill(test_rank *self)
{
    player rank = enter(self);
    rank_add_to_mark(self, 0, self->rank == VICTIM);
    lose_the_victim(self);
    rank_await_mark(self, 0, 1);
    setenv("STAND_IN_STATE", "broken", 1);
    EXPECT_ERROR(self, sum(&rank, COUNT, PLAIT_FLOAT32), PLAIT_ERR_DEAD, "rank 2");
    abort_and_leave(&rank);
}

static void it_does_not_hide_the_kill_that_caused_it(void **state)
{
    (void)state;
    /* Other threads read the environment, so it must not grow. */
    const char *settings[] = {"STAND_IN_STATE=well", NULL};
    job_spec spec = {.name = "its cause", .body = meet_the_error_of_a_kill, .settings = settings};
    expect_one_verdict(spec, "plait: verdict dead: rank 2");
}

static void reduce_fp8(test_rank *self)
{
    player rank = enter(self);
    EXPECT_ERROR(self, sum(&rank, COUNT, PLAIT_FLOAT8_E4M3), PLAIT_ERR_UNSUPPORTED,
                 "from release 2.24, and this is 2.21.5");
    EXPECT_OK(self, sum_and_wait(&rank, COUNT, PLAIT_FLOAT32));
    part(self, rank.comm);
}

static void what_an_old_nccl_lacks_is_refused_and_harms_nothing(void **state)
{
    (void)state;
    const char *settings[] = {"STAND_IN_VERSION=22105", NULL};
    expect_one_verdict((job_spec){.name = "fp8", .body = reduce_fp8, .settings = settings}, NULL);
}

/* ---- What a call costs ---- */

#define STAND_INS_EVENTS 1

static void expect_driver_calls(player *rank, int calls, unsigned marks)
{
    sim_tally *(*own_tally)(void) = gpu_function("sim_own_tally");
    *own_tally() = (sim_tally){0};
    EXPECT_OK(rank->self, plait_group_begin());
    for (int i = 0; i < calls; i++) {
        EXPECT_OK(rank->self, sum(rank, COUNT, PLAIT_FLOAT32));
    }
    EXPECT_OK(rank->self, plait_group_end(NULL));
    EXPECT(rank->self, own_tally()->event_records == marks + STAND_INS_EVENTS);
    EXPECT(rank->self, own_tally()->memory_batches == 0);
    EXPECT(rank->self, own_tally()->capture_mode_exchanges == 0);
    /* The stand-in asks none. */
    EXPECT(rank->self, own_tally()->context_questions == 1);
}

static void count_driver_calls(test_rank *self)
{
    player rank = enter(self);
    unsigned marks = *(const unsigned *)self->argument;
    expect_driver_calls(&rank, 1, marks);
    expect_driver_calls(&rank, 5, marks);
    EXPECT_OK(self, sum_and_wait(&rank, COUNT, PLAIT_FLOAT32));
    part(self, rank.comm);
}

static void a_group_enters_the_context_once_and_marks_its_stream_twice(void **state)
{
    (void)state;
    unsigned marks = 2;
    job_spec spec = {.name = "cost",
                     .body = count_driver_calls,
                     .argument = &marks,
                     .argument_bytes = sizeof marks};
    expect_one_verdict(spec, NULL);
}

static void without_diagnosis_one_mark_does_and_a_kill_is_still_named(void **state)
{
    (void)state;
    const char *settings[] = {"PLAIT_DIAGNOSIS=0", NULL};
    unsigned marks = 1;
    job_spec spec = {.name = "one mark",
                     .body = count_driver_calls,
                     .argument = &marks,
                     .argument_bytes = sizeof marks,
                     .settings = settings};
    expect_one_verdict(spec, NULL);
    spec.body = be_killed;
    expect_one_verdict(spec, "plait: verdict dead: rank 2");
}

int main(int argc, char **argv)
{
    rank_main(argc, argv);
    const struct CMUnitTest on_any_nccl[] = {
        cmocka_unit_test(a_request_that_nccl_finishes_still_fails),
        cmocka_unit_test(captured_calls_are_compared),
        cmocka_unit_test(so_is_how_they_are_grouped),
        cmocka_unit_test(a_killed_rank_is_named),
        cmocka_unit_test(a_caller_that_waits_inside_nccl_for_it_gets_out),
        cmocka_unit_test(a_watchdog_frees_a_thread_that_waits_in_the_driver),
        cmocka_unit_test(an_exit_waits_for_nccl_to_end_its_communicator),
        cmocka_unit_test(an_abort_does_not_fail_a_call_that_has_finished),
    };
    const struct CMUnitTest on_the_stand_in[] = {
        cmocka_unit_test(one_wrong_type_among_thousands_of_calls_is_named),
        cmocka_unit_test(it_is_named_across_hosts_too),
        cmocka_unit_test(a_rank_that_exits_from_a_ring_is_named),
        cmocka_unit_test(a_rank_that_has_left_fails_only_the_call_that_needs_it),
        cmocka_unit_test(a_deadline_names_the_absent_rank_and_holds_the_stream),
        cmocka_unit_test(it_holds_when_the_streams_cannot_be_seen),
        cmocka_unit_test(nccl_frees_nothing_once_the_exit_has_begun),
        cmocka_unit_test(calls_still_end_during_the_exit),
        cmocka_unit_test(an_abort_that_late_frees_nothing),
        cmocka_unit_test(an_error_of_nccls_fails_the_communicator),
        cmocka_unit_test(it_does_not_hide_the_kill_that_caused_it),
        cmocka_unit_test(what_an_old_nccl_lacks_is_refused_and_harms_nothing),
        cmocka_unit_test(a_group_enters_the_context_once_and_marks_its_stream_twice),
        cmocka_unit_test(without_diagnosis_one_mark_does_and_a_kill_is_still_named),
    };
    int failed = cmocka_run_group_tests(on_any_nccl, NULL, NULL);
    if (getenv("SIMULATED_GPU") != NULL) {
        failed += cmocka_run_group_tests(on_the_stand_in, NULL, NULL);
    }
    return failed;
}
