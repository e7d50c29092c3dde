/* Revoke, shrink and grow, where they meet what is peculiar to NCCL. tests/cuda/recovery.c has the
 * plain cases, which run on this engine too. */
#include "player.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define LAST (RANKS - 1)

static void die(test_rank *self)
{
    rank_expect_death(self);
    raise(SIGKILL);
}

static void expect_right_sum(player *rank, int size)
{
    test_rank *self = rank->self;
    EXPECT(self, plait_comm_size(rank->comm) == size);
    int32_t *shown = gpu_alloc_pinned(self, sizeof *shown);
    *shown = 1 << plait_comm_rank(rank->comm);
    gpu_copy(self, rank->buffer, shown, sizeof *shown, rank->options.stream);
    EXPECT_OK(self, sum_and_wait(rank, 1, PLAIT_INT32));
    gpu_copy(self, shown, rank->buffer, sizeof *shown, rank->options.stream);
    EXPECT(self, gpu_stream_wait(rank->options.stream) == 0);
    EXPECT(self, *shown == (1 << size) - 1);
    gpu_free_pinned(self, shown);
}

static void replace_comm(player *rank, plait_status status, plait_comm *successor)
{
    if (!EXPECT_OK(rank->self, status)) {
        rank_give_up(rank->self, "cannot recover");
    }
    EXPECT_OK(rank->self, plait_comm_destroy(rank->comm));
    rank->comm = successor;
}

static void shrink(player *rank, const int *excluded, int count)
{
    plait_comm *fewer = NULL;
    plait_status status = plait_comm_shrink(rank->comm, excluded, count, &fewer, NULL);
    replace_comm(rank, status, fewer);
}

static void finish_on_nccl(player *rank, int size)
{
    EXPECT(rank->self, plait_comm_nvidia_handle(rank->comm) != NULL);
    expect_right_sum(rank, size);
    EXPECT_OK(rank->self, plait_comm_destroy(rank->comm));
}

static void run(const char *name, rank_body *body, int ranks, const char *setting)
{
    const char *settings[] = {setting, NULL};
    job_run((job_spec){
        .name = name, .body = body, .ranks = ranks, .settings = settings, .may_print = true});
}

/* The last rank makes no call, and revokes once the others have had time to begin theirs. */
static void be_revoked_from_afar(player rank)
{
    test_rank *self = rank.self;
    if (self->rank == LAST) {
        sleep_ms(100);
    } else {
        EXPECT_ERROR(self, sum_and_wait(&rank, COUNT, PLAIT_FLOAT32), PLAIT_ERR_ABORTED, "revoked");
    }
    EXPECT_OK(self, plait_comm_revoke(rank.comm));
    EXPECT(self, plait_comm_nvidia_handle(rank.comm) == NULL);
    EXPECT(self, gpu_stream_wait(rank.options.stream) == 0);
    shrink(&rank, NULL, 0);
    finish_on_nccl(&rank, RANKS);
}

static void be_revoked_in_a_kernel(test_rank *self)
{
    be_revoked_from_afar(enter(self));
}

static void be_revoked_while_connecting(test_rank *self)
{
    be_revoked_from_afar(enter_unconnected(self));
}

static void a_revoke_ends_kernels_that_wait(void **state)
{
    (void)state;
    run("kernels", be_revoked_in_a_kernel, RANKS, NULL);
}

static void a_revoke_ends_calls_that_wait_to_connect(void **state)
{
    (void)state;
    run("connections", be_revoked_while_connecting, RANKS, NULL);
}

static void lose_a_rank_in_a_replay(test_rank *self)
{
    player rank = enter(self);
    void *stream = rank.options.stream;
    gpu_capture_begin(self, stream);
    EXPECT_OK(self, sum(&rank, COUNT, PLAIT_FLOAT32));
    void *graph = gpu_graph_prepare(self, gpu_capture_end(self, stream), stream);
    rank_barrier(self);
    if (self->rank == LAST) {
        die(self);
    }
    gpu_graph_launch(self, graph, stream);
    EXPECT_ERROR(self, await_failure(&rank), PLAIT_ERR_DEAD, "rank 2");
    shrink(&rank, NULL, 0);
    gpu_graph_launch(self, graph, stream);
    finish_on_nccl(&rank, RANKS - 1);
    gpu_graph_close(self, graph);
}

static void a_graph_of_the_old_communicator_holds_nothing_up(void **state)
{
    (void)state;
    run("graph", lose_a_rank_in_a_replay, RANKS, NULL);
}

/* Far more calls than a stream's queue has room for. */
static void run_ahead_of_a_dead_rank(test_rank *self)
{
    player rank = enter(self);
    rank_barrier(self);
    if (self->rank == LAST) {
        die(self);
    }
    plait_status status = PLAIT_OK;
    while (status == PLAIT_OK) {
        status = sum(&rank, COUNT, PLAIT_FLOAT32);
    }
    EXPECT_ERROR(self, status, PLAIT_ERR_DEAD, "rank 2");
    shrink(&rank, NULL, 0);
    finish_on_nccl(&rank, RANKS - 1);
}

static void a_caller_that_never_waits_learns_of_a_death(void **state)
{
    (void)state;
    run("ahead", run_ahead_of_a_dead_rank, RANKS, NULL);
}

static void lose_a_second_rank_in_nccls_set_up(test_rank *self)
{
    player rank = enter(self);
    if (self->rank == 0) {
        die(self);
    }
    EXPECT_ERROR(self, await_failure(&rank), PLAIT_ERR_DEAD, "rank 0");
    if (self->rank == LAST) {
        rank_expect_death(self);
        setenv("STAND_IN_INIT", "dies", 1);
    }
    shrink(&rank, NULL, 0);
    finish_on_nccl(&rank, 2);
}

static void a_shrink_outlives_a_set_up_that_never_returns(void **state)
{
    (void)state;
    run("set-up", lose_a_second_rank_in_nccls_set_up, 4, NULL);
}

/* A single rank runs on Plait's kernels. */
static void shrink_to_one_and_grow_back(test_rank *self)
{
    player rank = enter(self);
    plait_unique_id id = rank_share_id(self, 0);
    expect_right_sum(&rank, RANKS);
    rank_barrier(self);
    if (self->rank == 0) {
        shrink(&rank, (int[]){1, 2}, 2);
        EXPECT(self, plait_comm_nvidia_handle(rank.comm) == NULL);
        expect_right_sum(&rank, 1);
    } else {
        EXPECT_OK(self, plait_comm_destroy(rank.comm));
        rank.comm = NULL;
    }
    plait_comm *grown = NULL;
    plait_status status = plait_comm_grow(rank.comm, &id, self->rank, RANKS, &grown, NULL);
    replace_comm(&rank, status, grown);
    finish_on_nccl(&rank, RANKS);
}

static void each_membership_chooses_its_engine_anew(void **state)
{
    (void)state;
    run("engines", shrink_to_one_and_grow_back, RANKS, "PLAIT_GPU_ENGINE=auto");
}

/* The job's limit is far below the deadline of a set-up. */
static void grow_by_a_rank_that_freezes(test_rank *self)
{
    player rank = enter(self);
    plait_unique_id id = rank_share_id(self, 0);
    plait_comm *grown = NULL;
    rank_barrier(self);
    if (self->rank == LAST) {
        EXPECT_OK(self, plait_comm_destroy(rank.comm));
        setenv("STAND_IN_INIT", "freezes", 1);
        EXPECT(self, plait_comm_grow(NULL, &id, LAST, RANKS, &grown, NULL) != PLAIT_OK);
        return;
    }
    shrink(&rank, (int[]){LAST}, 1);
    EXPECT_ERROR(self, plait_comm_grow(rank.comm, &id, self->rank, RANKS, &grown, NULL),
                 PLAIT_ERR_DEAD, "set-up");
    finish_on_nccl(&rank, RANKS - 1);
    /* The set-up that was given up now ends, and its communicator is being freed at the exit. */
    setenv("STAND_IN_FREEING_S", "1", 1);
    kill(rank_pid(self, LAST), SIGCONT);
    usleep(300000);
}

static void a_newcomer_that_freezes_in_nccls_set_up_is_given_up(void **state)
{
    (void)state;
    run("frozen", grow_by_a_rank_that_freezes, RANKS, NULL);
}

static void shrink_beside_a_slow_abort(test_rank *self)
{
    player rank = enter(self);
    rank_barrier(self);
    if (self->rank == LAST) {
        setenv("STAND_IN_FREEING_S", "22", 1);
    }
    EXPECT_OK(self, plait_comm_revoke(rank.comm));
    shrink(&rank, NULL, 0);
    unsetenv("STAND_IN_FREEING_S");
    finish_on_nccl(&rank, RANKS);
    sleep_ms(13000); /* The stand-in refuses an exit while it is freeing. */
}

/* The deadline allows for one wait for that abort, and not for two. */
static void a_slow_abort_holds_a_shrink_up_only_once(void **state)
{
    (void)state;
    run("slow abort", shrink_beside_a_slow_abort, RANKS, "PLAIT_TIMEOUT=15s");
}

int main(int argc, char **argv)
{
    rank_main(argc, argv);
    const struct CMUnitTest on_any_nccl[] = {
        cmocka_unit_test(a_revoke_ends_kernels_that_wait),
        cmocka_unit_test(a_revoke_ends_calls_that_wait_to_connect),
        cmocka_unit_test(a_graph_of_the_old_communicator_holds_nothing_up),
        cmocka_unit_test(a_caller_that_never_waits_learns_of_a_death),
    };
    const struct CMUnitTest on_the_stand_in[] = {
        cmocka_unit_test(a_shrink_outlives_a_set_up_that_never_returns),
        cmocka_unit_test(each_membership_chooses_its_engine_anew),
    };
    const struct CMUnitTest slow[] = {
        cmocka_unit_test(a_newcomer_that_freezes_in_nccls_set_up_is_given_up),
        cmocka_unit_test(a_slow_abort_holds_a_shrink_up_only_once),
    };
    if (argc == 2 && strcmp(argv[1], "slow") == 0) {
        return cmocka_run_group_tests(slow, NULL, NULL);
    }
    int failed = cmocka_run_group_tests(on_any_nccl, NULL, NULL);
    if (getenv("SIMULATED_GPU") != NULL) {
        failed += cmocka_run_group_tests(on_the_stand_in, NULL, NULL);
    }
    return failed;
}
