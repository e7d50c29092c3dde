/* Endings at moments that no program can aim at, so this one has a copy of the library. */
#include "engine/nvidia/state.h"
#include "player.h"

#include <sched.h>

#define VICTIM 2

/* ---- A peer fails after the drain, and before this rank's control thread has heard ---- */

void __wrap_plait_nvidia_drain(plait_nvidia *engine)
{
    while (!plait_nvidia_has_failed(engine) && !plait_nvidia_is_about_to_fail(engine)) {
        sched_yield();
    }
}

static void destroy_as_a_peer_aborts(test_rank *self)
{
    player rank = enter(self);
    if (self->rank == VICTIM) {
        rank_await_mark(self, 0, RANKS - 1);
        abort_and_leave(&rank);
        return;
    }
    plait_request *request = NULL;
    rank.options.request = &request;
    EXPECT_OK(self, sum(&rank, COUNT, PLAIT_FLOAT32));
    rank_add_to_mark(self, 0, 1);
    EXPECT_ERROR(self, plait_comm_destroy(rank.comm), PLAIT_ERR_ABORTED, "rank 2 aborted");

    int done = 0;
    EXPECT_ERROR(self, plait_test(request, &done), PLAIT_ERR_ABORTED, "rank 2 aborted");
    if (!done) {
        rank_give_up(self, "the request would never end");
    }
    EXPECT(self, gpu_stream_wait(rank.options.stream) == 0);
    gpu_stream_close(self, rank.options.stream);
    gpu_free(self, rank.buffer);
}

static void a_request_that_is_pending_at_a_destroy_gets_the_failure(void **state)
{
    (void)state;
    job_run((job_spec){.name = "destroy", .body = destroy_as_a_peer_aborts, .ranks = RANKS});
}

/* ---- No thread can be started ---- */

static atomic_bool lacks_threads;

plait_status __real_plait_thread_start(const char *name, void *(*run)(void *), void *argument);

plait_status __wrap_plait_thread_start(const char *name, void *(*run)(void *), void *argument)
{
    return atomic_load(&lacks_threads) ? plait_fail(PLAIT_ERR_SYSTEM, "no thread")
                                       : __real_plait_thread_start(name, run, argument);
}

/* Only rank 0 replays its graph, so only the abort can free its stream. */
static void abort_without_threads(test_rank *self)
{
    player rank = enter(self);
    void *stream = rank.options.stream;
    gpu_capture_begin(self, stream);
    EXPECT_OK(self, sum(&rank, COUNT, PLAIT_FLOAT32));
    void *graph = gpu_graph_prepare(self, gpu_capture_end(self, stream), stream);
    if (self->rank == 0) {
        gpu_graph_launch(self, graph, stream);
    }
    rank_barrier(self);

    atomic_store(&lacks_threads, true);
    EXPECT_OK(self, plait_comm_abort(rank.comm));
    atomic_store(&lacks_threads, false);
    EXPECT(self, gpu_stream_wait(stream) == 0);
    gpu_graph_close(self, graph);
    abort_and_leave(&rank);
}

static void an_abort_that_gets_no_thread_is_made_later(void **state)
{
    (void)state;
    job_run((job_spec){.name = "no thread", .body = abort_without_threads, .ranks = RANKS});
}

int main(int argc, char **argv)
{
    rank_main(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_that_is_pending_at_a_destroy_gets_the_failure),
        cmocka_unit_test(an_abort_that_gets_no_thread_is_made_later),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
