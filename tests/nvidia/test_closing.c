/* A peer fails after a destroy has drained the communicator, and before this rank's control thread
 * has heard. No program can aim at that moment, so this one has a copy of the library in which the
 * drain lasts just until then. */
#include "engine/nvidia/state.h"
#include "player.h"

#include <sched.h>

#define VICTIM 2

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

int main(int argc, char **argv)
{
    rank_main(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_that_is_pending_at_a_destroy_gets_the_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
