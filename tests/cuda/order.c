/* The order of GPU calls, where the conformance suite does not reach. */
#include "cuda/cases.h"
#include "support/gpu.h"

/* Longer than blocks keep their places on a shared GPU. */
#define LATE_MS 150

#define CROWD 3
#define CROWD_BYTES (32 * MIB)

/* As batch_finish(), for one call in ordinary memory whose communicator may be gone. */
static void expect_result(batch *work, const staged_call *staged)
{
    arena_download(&work->arenas[0], work->stream);
    EXPECT(work->self, gpu_stream_wait(work->stream) == 0);
    call_check_result(work->self, staged);
    batch_discard(work);
}

static void a_late_rank_loses_nothing(batch *work)
{
    test_rank *self = work->self;
    plait_comm *comm = join(self);
    for (int late = 0; late < self->size; late++) {
        for (uint64_t i = 0; i < 3; i++) {
            batch_stage(work, comm, sum_of(400000 >> (4 * i), i));
        }
        if (self->rank == late) {
            sleep_ms(LATE_MS);
        }
        (late % 2 == 0 ? batch_run : batch_run_as_group)(work);
    }
    part(self, comm);
}

/* Each v form brings its counts along, so these outgrow a kernel's argument. */
static void a_long_group_takes_several_launches(batch *work)
{
    plait_comm *comm = join(work->self);
    for (uint64_t i = 0; i < BATCH_CALLS - 2; i++) {
        batch_stage(work, comm,
                    (call){.kind = ALLTOALLV, .type = PLAIT_INT16, .count = 50, .seed = i});
    }
    call message = {.kind = SEND, .type = PLAIT_INT8, .count = 9, .root = work->self->rank};
    batch_stage(work, comm, message);
    message.kind = RECV;
    batch_stage(work, comm, message);
    batch_run_as_group(work);
    part(work->self, comm);
}

/* Only Plait keeps the branches of this graph from running at once. */
static void a_capture_that_forks_keeps_the_order(batch *work)
{
    test_rank *self = work->self;
    void *branch = gpu_stream_open(self);
    plait_comm *comm = join(self);
    for (uint64_t i = 0; i < 4; i++) {
        batch_stage(work, comm, sum_of(100000 + i, i))->stream = i % 2 ? branch : work->stream;
    }
    gpu_capture_begin(self, work->stream);
    gpu_stream_follow(branch, work->stream);
    batch_issue_all(work);
    gpu_stream_follow(work->stream, branch);
    void *graph = gpu_graph_prepare(self, gpu_capture_end(self, work->stream), work->stream);
    batch_upload(work);
    batch_settle(work);
    rank_barrier(self);
    gpu_graph_launch(self, graph, work->stream);
    batch_finish(work);
    part(self, comm);
    gpu_graph_close(self, graph);
    gpu_stream_close(self, branch);
}

static void a_capture_refuses_a_request(batch *work)
{
    test_rank *self = work->self;
    plait_comm *comm = join(self);
    staged_call *staged = batch_stage(work, comm, sum_of(10, 1));
    plait_request *request = NULL;
    gpu_capture_begin(self, work->stream);
    EXPECT_ERROR(self, call_issue(self, staged, &request), PLAIT_ERR_USAGE, "graph capture");
    gpu_graph_close(self,
                    gpu_graph_prepare(self, gpu_capture_end(self, work->stream), work->stream));
    rank_barrier(self);
    batch_run(work);
    part(self, comm);
}

/* The root has its result and is gone before the others look at theirs. */
static void destroying_waits_for_pending_calls(batch *work)
{
    test_rank *self = work->self;
    plait_comm *comm = join(self);
    staged_call *staged =
        batch_stage(work, comm, (call){.kind = BROADCAST, .type = PLAIT_INT8, .count = 999});
    plait_request *request = NULL;
    batch_upload(work);
    sleep_ms(20 * (uint64_t)self->rank);
    EXPECT_OK(self, call_issue(self, staged, &request));
    EXPECT_OK(self, plait_comm_destroy(comm));
    int done = 0;
    EXPECT_OK(self, plait_test(request, &done));
    EXPECT(self, done);
    rank_barrier(self);
    EXPECT(self, gpu_stream_wait(work->stream) == 0);
    expect_result(work, staged);
}

/* Plait cannot wait for a replay, and must not cut it short either. */
static void a_replay_outlasts_its_communicator(batch *work)
{
    test_rank *self = work->self;
    plait_comm *comm = join(self);
    staged_call *staged = batch_stage(work, comm, sum_of(100, 1));
    batch_upload(work);
    gpu_capture_begin(self, work->stream);
    EXPECT_OK(self, call_issue(self, staged, NULL));
    void *graph = gpu_graph_prepare(self, gpu_capture_end(self, work->stream), work->stream);
    batch_settle(work);
    rank_barrier(self);
    if (self->rank == 0) {
        gpu_graph_launch(self, graph, work->stream);
        sleep_ms(LATE_MS);
        EXPECT_OK(self, plait_comm_destroy(comm));
    }
    rank_barrier(self);
    if (self->rank != 0) {
        gpu_graph_launch(self, graph, work->stream);
    }
    EXPECT(self, gpu_stream_wait(work->stream) == 0);
    rank_barrier(self);
    expect_result(work, staged);
    part(self, self->rank == 0 ? NULL : comm);
    gpu_graph_close(self, graph);
}

/* Rank 0 has them all running before any peer comes, and each asks for most of the pool. */
static void large_calls_share_the_pool(batch *work)
{
    test_rank *self = work->self;
    batch *large = batch_open(self, true, CROWD * (CROWD_BYTES + MIB));
    plait_comm *comms[CROWD];
    void *streams[CROWD];
    for (int i = 0; i < CROWD; i++) {
        streams[i] = gpu_stream_open(self);
        comms[i] = join(self);
        call what = sum_of(CROWD_BYTES / sizeof(float), (uint64_t)i);
        what.in_place = EVERYWHERE;
        batch_stage(large, comms[i], what)->stream = streams[i];
    }
    batch_upload(large);
    batch_settle(large);
    rank_barrier(self);
    sleep_ms(self->rank == 0 ? 0 : LATE_MS);
    batch_issue_all(large);
    for (int i = 0; i < CROWD; i++) {
        batch_await_stream(large, streams[i]);
    }
    batch_finish(large);
    for (int i = 0; i < CROWD; i++) {
        part(self, comms[i]);
        gpu_stream_close(self, streams[i]);
    }
    batch_close(large);
}

const gpu_case order_cases[] = {
    GPU_CASE(a_late_rank_loses_nothing),
    GPU_CASE(a_long_group_takes_several_launches),
    GPU_CASE(a_capture_that_forks_keeps_the_order),
    GPU_CASE(a_capture_refuses_a_request),
    GPU_CASE(destroying_waits_for_pending_calls),
    GPU_CASE(a_replay_outlasts_its_communicator),
    GPU_CASE(large_calls_share_the_pool),
    {0},
};
