/* Calls that are prepared together, made, and checked together, on any kind of memory. On a GPU a
 * batch costs one copy each way, and allocates nothing.
 *
 *     staged_call *sum = batch_stage(work, comm, (call){...});
 *     batch_upload(work);
 *     batch_issue(work, sum, NULL);
 *     batch_finish(work);
 *
 * or batch_add() for each call, and then batch_run(). */
#ifndef PLAIT_TESTS_BATCH_H
#define PLAIT_TESTS_BATCH_H

#include "support/call.h"

#define BATCH_CALLS 160

typedef struct batch {
    test_rank *self;
    bool on_gpu;
    void *stream;
    arena arenas[2];
    bool failed; /* A call returned an error, so results are undefined. */
    int count;
    staged_call calls[BATCH_CALLS];
} batch;

/* `capacity` is for the buffers of one batch. See gpu.h for when these two are safe. */
batch *batch_open(test_rank *self, bool on_gpu, size_t capacity);
void batch_close(batch *work);

staged_call *batch_stage(batch *work, plait_comm *comm, call what);

/* After this, nothing more can be staged until the batch is finished. */
void batch_upload(batch *work);

void batch_issue(batch *work, staged_call *staged, plait_request **request);
void batch_issue_all(batch *work);

/* An error is reported, and aborts the batch's communicators so that no peer waits for this rank.
 */
void batch_expect_ok(batch *work, plait_status status, const char *what);

/* Waits for each of the requests, and expects success. */
void batch_wait(batch *work, plait_request **requests, int count);

/* Wait until a stream, or that of the batch, is idle. */
void batch_await_stream(batch *work, void *stream);
void batch_settle(batch *work);

/* Empties the batch, and checks nothing. */
void batch_discard(batch *work);

/* Checks every buffer and empties the batch. Requests on the host must have completed. */
void batch_finish(batch *work);

/* For calls that were meant to fail: checks only the guards. Abort their communicator first. */
void batch_finish_failed(batch *work);

/* Stages a call, after running those staged so far if there is no room for it. */
void batch_add(batch *work, plait_comm *comm, call what);

/* Makes the staged calls one after another, or as one group, and finishes the batch. */
void batch_run(batch *work);
void batch_run_as_group(batch *work);

#endif
