#include "support/batch.h"

#include "support/gpu.h"

#include <sched.h>
#include <stdlib.h>

/* batch_add() stays within this if it can, since reusing pages is faster than touching new ones. */
#define USUAL_BYTES (2 * MIB)

batch *batch_open(test_rank *self, bool on_gpu, size_t capacity)
{
    batch *work = calloc(1, sizeof *work);
    if (work == NULL) {
        rank_give_up(self, "out of memory for a batch");
    }
    work->self = self;
    work->on_gpu = on_gpu;
    if (work->on_gpu) {
        gpu_attach(self);
        work->stream = gpu_stream_open(self);
    }
    work->arenas[0] = arena_open(self, on_gpu ? MEMORY_CUDA : MEMORY_HOST, capacity);
    work->arenas[1] = arena_open(self, on_gpu ? MEMORY_CUDA_OWN : MEMORY_HOST_OWN, capacity);
    return work;
}

void batch_close(batch *work)
{
    arena_close(&work->arenas[1]);
    arena_close(&work->arenas[0]);
    if (work->on_gpu) {
        gpu_stream_close(work->self, work->stream);
    }
    free(work);
}

static bool is_full_for(const batch *work, const call *what, int size)
{
    size_t used = work->arenas[0].used + work->arenas[1].used;
    size_t room = work->arenas[0].capacity < USUAL_BYTES ? work->arenas[0].capacity : USUAL_BYTES;
    return work->count == BATCH_CALLS || used + call_footprint(what, size) > room;
}

staged_call *batch_stage(batch *work, plait_comm *comm, call what)
{
    if (comm == NULL || work->count == BATCH_CALLS) {
        rank_give_up(work->self, "cannot stage a call: %s",
                     comm == NULL ? "no communicator" : "the batch is full");
    }
    staged_call *staged = &work->calls[work->count++];
    staged->what = what;
    staged->comm = comm;
    staged->rank = plait_comm_rank(comm);
    staged->size = plait_comm_size(comm);
    staged->on_gpu = work->on_gpu;
    staged->stream = work->stream;
    staged->timeout_ms = 0;
    call_stage(staged, work->arenas);
    return staged;
}

void batch_upload(batch *work)
{
    arena_upload(&work->arenas[0], work->stream);
    arena_upload(&work->arenas[1], work->stream);
}

void batch_expect_ok(batch *work, plait_status status, const char *what)
{
    if (status == PLAIT_OK || work->failed) {
        return;
    }
    rank_expect_status(work->self, status, PLAIT_OK, "", what);
    work->failed = true;
    for (int i = 0; i < work->count; i++) {
        (void)plait_comm_abort(work->calls[i].comm);
    }
}

void batch_issue(batch *work, staged_call *staged, plait_request **request)
{
    batch_expect_ok(work, call_issue(work->self, staged, request), "the call");
}

void batch_issue_all(batch *work)
{
    for (int i = 0; i < work->count; i++) {
        batch_issue(work, &work->calls[i], NULL);
    }
}

void batch_wait(batch *work, plait_request **requests, int count)
{
    for (int i = 0; i < count; i++) {
        rank_note(work->self, "waiting for request %d of %d", i, count);
        batch_expect_ok(work, plait_wait(requests[i]), "plait_wait");
    }
}

/* A GPU call that fails holds its stream until the communicator is aborted. */
static void look_for_errors(batch *work)
{
    for (int i = 0; i < work->count && !work->failed; i++) {
        if (i == 0 || work->calls[i].comm != work->calls[i - 1].comm) {
            batch_expect_ok(work, plait_comm_status(work->calls[i].comm), "plait_comm_status");
        }
    }
}

void batch_await_stream(batch *work, void *stream)
{
    uint64_t next_look_ms = clock_ms() + 100;
    while (work->on_gpu && !gpu_stream_is_idle(work->self, stream)) {
        if (clock_ms() >= next_look_ms) {
            look_for_errors(work);
            next_look_ms = clock_ms() + 100;
        }
        sched_yield();
    }
}

void batch_settle(batch *work)
{
    batch_await_stream(work, work->stream);
}

/* Streams can share a queue of copies. A copy that waited there behind a kernel could hold up the
 * upload of a rank in another thread, for which that kernel waits. So the stream drains first. */
static void download(batch *work)
{
    batch_settle(work);
    arena_download(&work->arenas[0], work->stream);
    arena_download(&work->arenas[1], work->stream);
    batch_settle(work);
}

void batch_discard(batch *work)
{
    work->self->note[0] = '\0';
    work->count = 0;
    work->failed = false;
    work->arenas[0].used = 0;
    work->arenas[1].used = 0;
}

void batch_finish(batch *work)
{
    download(work);
    for (int i = 0; i < work->count; i++) {
        if (work->failed) {
            call_check_guards(work->self, &work->calls[i]);
        } else {
            call_check_result(work->self, &work->calls[i]);
        }
    }
    batch_discard(work);
}

void batch_finish_failed(batch *work)
{
    work->failed = true;
    batch_finish(work);
}

void batch_add(batch *work, plait_comm *comm, call what)
{
    if (is_full_for(work, &what, plait_comm_size(comm))) {
        batch_run(work);
    }
    batch_stage(work, comm, what);
}

void batch_run(batch *work)
{
    batch_upload(work);
    batch_issue_all(work);
    batch_finish(work);
}

void batch_run_as_group(batch *work)
{
    batch_upload(work);
    batch_expect_ok(work, plait_group_begin(), "plait_group_begin");
    batch_issue_all(work);
    batch_expect_ok(work, plait_group_end(NULL), "plait_group_end");
    batch_finish(work);
}
