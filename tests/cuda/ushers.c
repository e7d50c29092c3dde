/* Large calls on a shared GPU, once rank 0 has learnt that its peers come late. */
#include "cuda/cases.h"
#include "support/gpu.h"

#define LATE_MS 60
#define VERY_LATE_MS 400
#define LARGE_COUNT (MIB / 2)

/* Two long waits are enough, but on a busy machine rank 0 may be as late as its peers. */
#define LESSONS 7

static void keep_rank_0_waiting(batch *work)
{
    batch_upload(work);
    batch_settle(work);
    rank_barrier(work->self);
    sleep_ms(work->self->rank == 0 ? 0 : LATE_MS);
}

static void run_late(batch *work)
{
    keep_rank_0_waiting(work);
    batch_issue_all(work);
    batch_finish(work);
}

/* Rank 0's next forty or so large collectives have an usher. */
static plait_comm *join_wary(batch *work)
{
    plait_comm *comm = join(work->self);
    for (uint64_t i = 0; i < LESSONS; i++) {
        batch_stage(work, comm, sum_of(LARGE_COUNT, i));
        run_late(work);
    }
    return comm;
}

/* First beside peers that have none, and then beside peers that have had to wait too. */
static void every_collective_can_have_an_usher(batch *work)
{
    test_rank *self = work->self;
    plait_comm *comm = join_wary(work);
    for (uint64_t round = 0; round < 2; round++) {
        for (call_kind kind = 0; kind < DATA_COLLECTIVES; kind++) {
            call what = sum_of(LARGE_COUNT / 2, round);
            what.kind = kind;
            what.in_place = SOMEWHERE;
            what.own_memory = round == 0 ? NOWHERE : EVERYWHERE;
            batch_add(work, comm, what);
        }
        batch_run(work);
        for (uint64_t i = 0; i < LESSONS; i++) {
            batch_stage(work, comm, sum_of(LARGE_COUNT, i));
            sleep_ms(self->rank == (int)i % 2 ? 2 * LATE_MS : 0);
            batch_run(work);
        }
    }
    part(self, comm);
}

static void one_usher_serves_a_group(batch *work)
{
    plait_comm *comm = join_wary(work);
    for (uint64_t i = 0; i < 3; i++) {
        batch_stage(work, comm, sum_of(i == 0 ? 5 : LARGE_COUNT + i, i));
    }
    batch_run_as_group(work);
    part(work->self, comm);
}

static void a_receive_has_an_usher(batch *work)
{
    test_rank *self = work->self;
    plait_comm *comm = join(self);
    for (uint64_t i = 0; i < LESSONS; i++) {
        call message = sum_of(LARGE_COUNT, i);
        message.kind = self->rank == 0 ? RECV : SEND;
        message.root = 1 - self->rank;
        if (self->rank < 2) {
            batch_stage(work, comm, message);
        }
        run_late(work);
    }
    part(self, comm);
}

static void a_graph_keeps_its_usher(batch *work)
{
    test_rank *self = work->self;
    plait_comm *comm = join_wary(work);
    batch_stage(work, comm, sum_of(LARGE_COUNT, 1));
    gpu_capture_begin(self, work->stream);
    batch_issue_all(work);
    void *graph = gpu_graph_prepare(self, gpu_capture_end(self, work->stream), work->stream);
    keep_rank_0_waiting(work);
    for (int replay = 0; replay < 3; replay++) {
        gpu_graph_launch(self, graph, work->stream);
    }
    batch_finish(work);
    part(self, comm);
    gpu_graph_close(self, graph);
}

/* Whether or not the two streams share a hardware queue. */
static void communicators_may_be_called_in_opposite_orders(batch *work)
{
    test_rank *self = work->self;
    void *streams[] = {gpu_stream_open(self), gpu_stream_open(self), gpu_stream_open(self)};
    plait_comm *comms[] = {join_wary(work), join(self)};
    for (int other = 1; other < 3; other++) {
        staged_call *calls[2];
        for (int i = 0; i < 2; i++) {
            calls[i] = batch_stage(work, comms[i], sum_of(i == 0 ? LARGE_COUNT : 8, (uint64_t)i));
            calls[i]->stream = streams[i * other];
        }
        keep_rank_0_waiting(work);
        batch_issue(work, calls[self->rank != 0], NULL);
        if (self->rank != 0) {
            batch_await_stream(work, streams[other]);
        }
        batch_issue(work, calls[self->rank == 0], NULL);
        batch_await_stream(work, streams[0]);
        batch_await_stream(work, streams[other]);
        batch_finish(work);
    }
    part(self, comms[0]);
    part(self, comms[1]);
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        gpu_stream_close(self, streams[i]);
    }
}

static void a_wait_may_outlast_the_usher(batch *work)
{
    plait_comm *comm = join_wary(work);
    batch_stage(work, comm, sum_of(LARGE_COUNT, 1));
    keep_rank_0_waiting(work);
    sleep_ms(work->self->rank == 0 ? 0 : VERY_LATE_MS);
    batch_issue_all(work);
    batch_finish(work);
    part(work->self, comm);
}

static plait_request *start_sum(batch *work, plait_comm *comm, size_t count, uint64_t timeout_ms)
{
    staged_call *staged = batch_stage(work, comm, sum_of(count, 1));
    staged->timeout_ms = timeout_ms;
    keep_rank_0_waiting(work);
    plait_request *request = NULL;
    EXPECT_OK(work->self, call_issue(work->self, staged, &request));
    return request;
}

static void a_call_that_differs_is_named(batch *work)
{
    test_rank *self = work->self;
    plait_comm *comm = join_wary(work);
    plait_request *request = start_sum(work, comm, self->rank == 2 ? 8 : LARGE_COUNT, 0);
    EXPECT_ERROR(self, plait_wait(request), PLAIT_ERR_MISMATCH, "the count differs, in GPU call 8");
    abort_and_part(work, comm);
}

static void an_usher_keeps_the_deadline_and_holds_the_stream(batch *work)
{
    test_rank *self = work->self;
    plait_comm *comm = join_wary(work);
    if (self->rank == 0) {
        plait_request *request = start_sum(work, comm, LARGE_COUNT, 200);
        EXPECT_ERROR(self, plait_wait(request), PLAIT_ERR_TIMEOUT, "ranks 1-2");
        EXPECT(self, !gpu_stream_is_idle(self, work->stream));
    } else {
        rank_barrier(self);
    }
    abort_and_part(work, comm);
}

const gpu_case usher_cases[] = {
    GPU_CASE(every_collective_can_have_an_usher),
    GPU_CASE(one_usher_serves_a_group),
    GPU_CASE(a_receive_has_an_usher),
    GPU_CASE(a_graph_keeps_its_usher),
    GPU_CASE(communicators_may_be_called_in_opposite_orders),
    GPU_CASE(a_wait_may_outlast_the_usher),
    GPU_CASE(a_call_that_differs_is_named),
    GPU_CASE(an_usher_keeps_the_deadline_and_holds_the_stream),
    {0},
};
