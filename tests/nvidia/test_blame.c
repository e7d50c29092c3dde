/* Whether an error of NCCL's is put down to a rank that is gone. */
#include "player.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define VICTIM 2

/* Once the victim's process has ended, NCCL's calls and its communicator give rank 0 an error. */
static void break_nccl(test_rank *self)
{
    if (self->rank == 0) {
        int process = (int)syscall(SYS_pidfd_open, rank_pid(self, VICTIM), 0);
        EXPECT(self, process >= 0 && poll(&(struct pollfd){process, POLLIN, 0}, 1, -1) == 1);
        close(process);
        setenv("STAND_IN_STATE", "broken", 1);
    }
}

/* Null if there is to be no verdict. */
static void expect_verdict(const char *name, rank_body *body, const char *verdict)
{
    /* Other threads read the environment, so it must not grow. */
    const char *settings[] = {"STAND_IN_STATE=well", NULL};
    const char *printed = job_run((job_spec){
        .name = name, .body = body, .ranks = RANKS, .may_print = true, .settings = settings});
    if (count_occurrences(printed, "plait: verdict ") != (verdict != NULL) ||
        (verdict != NULL && strstr(printed, verdict) == NULL)) {
        fail_msg("expected just \"%s\" in:\n%s", verdict != NULL ? verdict : "", printed);
    }
}

static void fail_after_a_destroy(test_rank *self)
{
    player rank = enter(self);
    if (self->rank == VICTIM) {
        EXPECT_OK(self, plait_comm_destroy(rank.comm));
        return;
    }
    break_nccl(self);
    EXPECT_ERROR(self, await_failure(&rank), PLAIT_ERR_SYSTEM,
                 "rank 0: NVIDIA's communicator has failed");
    abort_and_leave(&rank);
}

static void a_rank_that_has_made_all_calls_and_left_is_not_blamed(void **state)
{
    (void)state;
    expect_verdict("left", fail_after_a_destroy, NULL);
}

static void fail_in_a_call_after_a_destroy(test_rank *self)
{
    player rank = enter(self);
    if (self->rank == VICTIM) {
        EXPECT_OK(self, plait_comm_destroy(rank.comm));
        return;
    }
    break_nccl(self);
    plait_status status = self->rank == 0 ? sum(&rank, COUNT, PLAIT_FLOAT32) : await_failure(&rank);
    EXPECT_ERROR(self, status, PLAIT_ERR_DEAD, "rank 2");
    abort_and_leave(&rank);
}

static void it_is_blamed_for_a_call_that_it_never_made(void **state)
{
    (void)state;
    expect_verdict("missed", fail_in_a_call_after_a_destroy, "plait: verdict dead: rank 2");
}

static void fail_after_an_exit(test_rank *self)
{
    player rank = enter(self);
    if (self->rank == VICTIM) {
        return;
    }
    break_nccl(self);
    EXPECT_ERROR(self, await_failure(&rank), PLAIT_ERR_DEAD, "rank 2");
    abort_and_leave(&rank);
}

static void a_rank_that_exits_with_no_destroy_is_blamed(void **state)
{
    (void)state;
    expect_verdict("exit", fail_after_an_exit, "plait: verdict dead: rank 2");
}

int main(int argc, char **argv)
{
    rank_main(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rank_that_has_made_all_calls_and_left_is_not_blamed),
        cmocka_unit_test(it_is_blamed_for_a_call_that_it_never_made),
        cmocka_unit_test(a_rank_that_exits_with_no_destroy_is_blamed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
