/* What only GPU calls have: streams, graphs, and a host lane beside them. */
#include "conformance/suite.h"

#include "support/gpu.h"

#define GRAPHS 30

static void host_and_gpu_calls_alternate(suite *test)
{
    batch *host = batch_open(test->self, false, 4 * MIB);
    for (int i = 0; i < 10; i++) {
        suite_stage(test, suite_any_collective(test, 128 * KIB));
        batch_stage(host, test->comm, suite_any_collective(test, 128 * KIB));
    }
    batch_upload(test->work);
    for (int i = 0; i < host->count; i++) {
        /* The lanes are separate, so ranks need not agree on which goes first. */
        batch *first = test->rank % 2 == 0 ? host : test->work;
        batch *second = test->rank % 2 == 0 ? test->work : host;
        batch_issue(first, &first->calls[i], NULL);
        batch_issue(second, &second->calls[i], NULL);
    }
    batch_finish(host);
    batch_finish(test->work);
    batch_close(host);
}

static void a_group_holds_host_and_gpu_calls(suite *test)
{
    batch *host = batch_open(test->self, false, 4 * MIB);
    for (int i = 0; i < 4; i++) {
        suite_stage(test, suite_any_collective(test, 128 * KIB));
        batch_stage(host, test->comm, suite_any_collective(test, 128 * KIB));
    }
    batch_upload(test->work);
    batch_expect_ok(host, plait_group_begin(), "plait_group_begin");
    for (int i = 0; i < host->count; i++) {
        batch_issue(host, &host->calls[i], NULL);
        batch_issue(test->work, &test->work->calls[i], NULL);
    }
    batch_expect_ok(host, plait_group_end(NULL), "plait_group_end");
    batch_finish(host);
    batch_finish(test->work);
    batch_close(host);
}

/* Nothing but Plait orders the two streams. */
static void calls_alternate_between_streams(suite *test)
{
    void *other = gpu_stream_open(test->self);
    rank_barrier(test->self);
    for (int i = 0; i < 12; i++) {
        staged_call *staged = suite_stage(test, suite_any_collective(test, 128 * KIB));
        staged->stream = (i + test->rank) % 2 == 0 ? other : staged->stream;
    }
    batch_upload(test->work);
    batch_settle(test->work);
    batch_issue_all(test->work);
    batch_await_stream(test->work, other);
    batch_finish(test->work);
    rank_barrier(test->self);
    gpu_stream_close(test->self, other);
}

/* A call whose buffers lie at the same addresses whatever its seed, which so decides only data. */
static call replayable_call(suite *test, int index)
{
    static const call_kind kinds[] = {ALLREDUCE, ALLGATHER, REDUCE_SCATTER, ALLTOALL, BROADCAST};
    call_kind kind = kinds[(size_t)index % COUNT_OF(kinds)];
    call what = suite_call(test, kind, suite_any_bytes(test, MIB));
    what.op = PLAIT_SUM;
    what.in_place = (extent)suite_below(test, 2);
    what.own_memory = (extent)suite_below(test, 2);
    what.misaligned = NOWHERE;
    what.null_unused = NOWHERE;
    return what;
}

static void *capture(suite *test, call what)
{
    staged_call *staged = suite_stage(test, what);
    gpu_capture_begin(test->self, test->work->stream);
    batch_issue(test->work, staged, NULL);
    void *captured = gpu_capture_end(test->self, test->work->stream);
    batch_discard(test->work);
    return gpu_graph_prepare(test->self, captured, test->work->stream);
}

static void graphs_replay_with_new_inputs(suite *test)
{
    call calls[GRAPHS];
    void *graphs[GRAPHS];
    for (int i = 0; i < GRAPHS; i++) {
        calls[i] = replayable_call(test, i);
        graphs[i] = capture(test, calls[i]);
    }
    batch_settle(test->work);
    rank_barrier(test->self);
    for (int replay = 0; replay < 2 * GRAPHS; replay++) {
        int i = replay * 7 % GRAPHS;
        calls[i].seed = suite_draw(test);
        suite_stage(test, calls[i]);
        staged_call *eager = suite_stage(test, suite_any_collective(test, 8 * KIB));
        batch_upload(test->work);
        gpu_graph_launch(test->self, graphs[i], test->work->stream);
        batch_issue(test->work, eager, NULL);
        batch_finish(test->work);
    }
    rank_barrier(test->self);
    for (int i = 0; i < GRAPHS; i++) {
        gpu_graph_close(test->self, graphs[i]);
    }
}

const suite_case stream_cases[] = {
    SUITE_CASE(host_and_gpu_calls_alternate, GPU_ONLY, 1),
    SUITE_CASE(a_group_holds_host_and_gpu_calls, GPU_ONLY, 1),
    SUITE_CASE(calls_alternate_between_streams, GPU_ONLY, 1),
    SUITE_CASE(graphs_replay_with_new_inputs, GPU_ONLY, 1),
    {0},
};
