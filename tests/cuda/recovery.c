/* The survivors of a fault in a GPU call go on, in the same context and with the same buffers. */
#include "cuda/cases.h"
#include "support/gpu.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VICTIM 2

enum {
    MARK_RECOVERED,
    MARK_AWAKE
};

static call sum_in_own_memory(uint64_t seed)
{
    call what = sum_of(900000, seed);
    what.own_memory = EVERYWHERE;
    return what;
}

/* The victim sends itself the signal with a call enqueued. */
static plait_status sum_until_failure(batch *work, plait_comm *comm, int signal)
{
    staged_call *staged = batch_stage(work, comm, sum_in_own_memory(1));
    batch_upload(work);
    plait_status status = PLAIT_OK;
    for (int round = 0; status == PLAIT_OK; round++) {
        plait_request *request = NULL;
        bool strikes = work->self->rank == VICTIM && round == 10;
        if (strikes && signal == SIGSTOP) {
            (void)raise(SIGSTOP);
        }
        status = call_issue(work->self, staged, &request);
        if (strikes && signal == SIGKILL) {
            rank_expect_death(work->self);
            (void)raise(SIGKILL);
        }
        status = status == PLAIT_OK ? plait_wait(request) : status;
    }
    return status;
}

static plait_comm *recover(batch *work, plait_comm *comm)
{
    test_rank *self = work->self;
    plait_comm *made = NULL;
    EXPECT_OK(self, plait_comm_revoke(comm));
    EXPECT(self, gpu_stream_wait(work->stream) == 0);
    batch_finish_failed(work);
    if (!EXPECT_OK(self, plait_comm_shrink(comm, NULL, 0, &made, NULL))) {
        rank_give_up(self, "cannot recover");
    }
    EXPECT_OK(self, plait_comm_destroy(comm));
    EXPECT(self, plait_comm_size(made) == RANKS - 1);
    return made;
}

void the_survivors_of_a_kill_go_on(test_rank *self)
{
    batch *work = batch_open(self, true, ARENA_BYTES);
    plait_comm *comm = join(self);
    EXPECT_ERROR(self, sum_until_failure(work, comm, SIGKILL), PLAIT_ERR_DEAD, "rank 2 (pid ");
    comm = recover(work, comm);
    batch_add(work, comm, sum_in_own_memory(2));
    batch_add(work, comm, sum_of(1000, 3));
    batch_run(work);
    EXPECT_OK(self, plait_comm_destroy(comm));
    batch_close(work);
}

static void fail_by_differing(batch *work, plait_comm *comm)
{
    test_rank *self = work->self;
    staged_call *staged = batch_stage(work, comm, sum_of(1000 + (size_t)self->rank, 1));
    batch_upload(work);
    plait_request *request = NULL;
    plait_status status = call_issue(self, staged, &request);
    status = status == PLAIT_OK ? plait_wait(request) : status;
    /* On NVIDIA's NCCL the call may end before the difference is found. */
    const char *engine = getenv("PLAIT_GPU_ENGINE");
    bool is_on_nccl = engine != NULL && strcmp(engine, "nvidia") == 0;
    EXPECT(self, is_on_nccl || status == PLAIT_ERR_MISMATCH);
    while (plait_comm_status(comm) == PLAIT_OK) {
        usleep(1000);
    }
    EXPECT(self, plait_comm_status(comm) == PLAIT_ERR_MISMATCH);
}

/* The last rank is the newcomer. Nobody revokes the parent, whose failed call holds its stream. */
void a_grow_frees_the_streams_of_a_failed_parent(test_rank *self)
{
    batch *work = batch_open(self, true, ARENA_BYTES);
    plait_comm *all = join(self);
    plait_comm *parent = NULL;
    int color = self->rank < RANKS - 1 ? 0 : PLAIT_NO_COLOR;
    EXPECT_OK(self, plait_comm_split(all, color, 0, &parent, NULL));
    EXPECT_OK(self, plait_comm_destroy(all));
    if (parent != NULL) {
        fail_by_differing(work, parent);
    }
    plait_unique_id id = rank_share_id(self, 0);
    plait_comm *made = NULL;
    EXPECT_OK(self, plait_comm_grow(parent, &id, self->rank, RANKS, &made, NULL));
    if (parent != NULL) {
        EXPECT(self, gpu_stream_wait(work->stream) == 0);
        batch_finish_failed(work);
        EXPECT_OK(self, plait_comm_destroy(parent));
    }
    call exact = sum_of(1000, 2);
    exact.type = PLAIT_INT32; /* NVIDIA's NCCL adds three floats in an order of its own. */
    batch_add(work, made, exact);
    batch_run(work);
    part(self, made);
    batch_close(work);
}

static void wake_and_grow_back(batch *work, plait_comm *comm, const plait_unique_id *id)
{
    test_rank *self = work->self;
    plait_comm *made = NULL;
    EXPECT_ERROR(self, plait_comm_shrink(comm, NULL, 0, &made, NULL), PLAIT_ERR_EXCLUDED,
                 "rank 2 is left out");
    EXPECT(self, gpu_stream_wait(work->stream) == 0);
    batch_finish_failed(work);
    EXPECT_OK(self, plait_comm_destroy(comm));
    rank_add_to_mark(self, MARK_AWAKE, 1);
    EXPECT_OK(self, plait_comm_grow(NULL, id, VICTIM, RANKS, &made, NULL));
    batch_add(work, made, sum_in_own_memory(3));
    batch_run(work);
    part(self, made);
}

/* The frozen rank wakes to make a call that the others had started, whose buffers it has mapped.
 * They hold the results of another call by then, which are checked after it has had its error. */
static void go_on_and_grow_back(batch *work, plait_comm *comm, const plait_unique_id *id)
{
    test_rank *self = work->self;
    plait_comm *fewer = recover(work, comm);
    batch_stage(work, fewer, sum_in_own_memory(2));
    batch_upload(work);
    batch_issue_all(work);
    batch_settle(work);
    rank_add_to_mark(self, MARK_RECOVERED, 1);
    rank_await_mark(self, MARK_RECOVERED, RANKS - 1);
    EXPECT(self, kill(rank_pid(self, VICTIM), SIGCONT) == 0);
    rank_await_mark(self, MARK_AWAKE, 1);
    batch_finish(work);
    EXPECT_OK(self, plait_comm_grow(fewer, id, self->rank, RANKS, &comm, NULL));
    EXPECT_OK(self, plait_comm_destroy(fewer));
    batch_add(work, comm, sum_in_own_memory(3));
    batch_run(work);
    part(self, comm);
}

static void revoke_at_a_verdict(void *comm, const plait_verdict *verdict)
{
    (void)verdict;
    (void)plait_comm_revoke(comm);
}

void a_frozen_rank_is_left_out_and_taken_back(test_rank *self)
{
    batch *work = batch_open(self, true, ARENA_BYTES);
    plait_comm *comm = join(self);
    plait_unique_id id = rank_share_id(self, 0);
    plait_on_verdict(self->rank == VICTIM ? NULL : revoke_at_a_verdict, comm);
    EXPECT(self, sum_until_failure(work, comm, SIGSTOP) != PLAIT_OK);
    plait_on_verdict(NULL, NULL);
    if (self->rank == VICTIM) {
        wake_and_grow_back(work, comm, &id);
    } else {
        go_on_and_grow_back(work, comm, &id);
    }
    batch_close(work);
}
