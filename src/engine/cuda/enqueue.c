/* Sorts calls into lanes and lanes into devices, checks them all, and only then launches. */
#include "engine/cuda/crossing.h"
#include "engine/cuda/faults.h"
#include "engine/cuda/ticket.h"

#include <stdlib.h>

/* The calls on one device. They run together, on the stream of the first. */
typedef struct batch {
    const plait_cuda_device *device;
    const plait_cuda_draft *const *drafts;
    size_t draft_count;
    size_t crossing_count; /* The last of the drafts. They are in no queue. */
    plait_cuda_queue *queues;
    size_t queue_count;
    plait_cuda_target target;
} batch;

/* Each array has room for one entry a job. */
typedef struct agenda {
    plait_cuda_draft *drafts;
    const plait_cuda_draft **sorted;
    plait_cuda_queue *queues;
    batch *batches;
    size_t draft_count;
    size_t queue_count;
    size_t batch_count;
} agenda;

static int compare_addresses(const void *a, const void *b)
{
    return PLAIT_ORDER((uintptr_t)a, (uintptr_t)b);
}

/* By device, with those that cross islands last; then by lane, then in the order of the calls. */
static int compare_drafts(const void *left, const void *right)
{
    const plait_cuda_draft *a = *(const plait_cuda_draft *const *)left;
    const plait_cuda_draft *b = *(const plait_cuda_draft *const *)right;
    int order = compare_addresses(a->engine->device, b->engine->device);
    if (order == 0) {
        order = (a->crossing != NULL) - (b->crossing != NULL);
    }
    if (order == 0) {
        order =
            a->engine != b->engine ? compare_addresses(a->engine, b->engine) : a->lane - b->lane;
    }
    return order != 0 ? order : compare_addresses(a, b);
}

static void file_draft(agenda *work, size_t index)
{
    const plait_cuda_draft *draft = work->sorted[index];
    const plait_cuda_draft *previous = index > 0 ? work->sorted[index - 1] : NULL;
    if (previous == NULL || previous->engine->device != draft->engine->device) {
        work->batches[work->batch_count++] = (batch){.device = draft->engine->device,
                                                     .drafts = &work->sorted[index],
                                                     .queues = &work->queues[work->queue_count]};
    }
    batch *current = &work->batches[work->batch_count - 1];
    current->draft_count++;
    if (draft->crossing != NULL) {
        current->crossing_count++;
        return;
    }
    if (previous == NULL || previous->engine != draft->engine || previous->lane != draft->lane) {
        work->queues[work->queue_count++] = (plait_cuda_queue){
            .engine = draft->engine, .lane = draft->lane, .drafts = &work->sorted[index]};
        current->queue_count++;
    }
    work->queues[work->queue_count - 1].count++;
}

static void arrange(agenda *work, const plait_cuda_job *jobs, size_t count)
{
    work->draft_count = count;
    for (size_t i = 0; i < count; i++) {
        if (!plait_cuda_draft_crossing(jobs[i].engine, jobs[i].call, &work->drafts[i])) {
            plait_cuda_draft_task(jobs[i].engine, jobs[i].call, &work->drafts[i]);
        }
        work->sorted[i] = &work->drafts[i];
    }
    if (count > 1) {
        qsort((void *)work->sorted, count, sizeof(const plait_cuda_draft *), compare_drafts);
    }
    for (size_t i = 0; i < count; i++) {
        file_draft(work, i);
    }
}

/* Whether this is the first call of the batch on a stream other than the one that it runs on. */
static bool brings_stream(const batch *calls, size_t index)
{
    for (size_t i = 0; i < index; i++) {
        if (calls->drafts[i]->stream == calls->drafts[index]->stream) {
            return false;
        }
    }
    return index > 0;
}

static plait_status examine_stream(void *stream, plait_cuda_target *target)
{
    if (plait_cuda_examine_stream(stream, target) != PLAIT_OK) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "options.stream cannot be used: %s",
                          plait_last_error());
    }
    return PLAIT_OK;
}

static plait_status check_batch(batch *calls, bool has_ticket)
{
    size_t room = (size_t)calls->device->multiprocessors * PLAIT_CUDA_BLOCKS_PER_MULTIPROCESSOR;
    size_t porters = calls->crossing_count > 0 ? PLAIT_MOST_PORTERS : 0;
    if (calls->queue_count > 0 &&
        (calls->queue_count + porters > room ||
         plait_cuda_fitting_depth(calls->queues, calls->queue_count) == 0)) {
        return plait_fail(PLAIT_ERR_USAGE,
                          "the group has calls in %zu lanes on GPU %d, more than can run at once",
                          calls->queue_count, calls->device->number);
    }
    PLAIT_TRY(examine_stream(calls->drafts[0]->stream, &calls->target));
    for (size_t i = 0; i < calls->draft_count; i++) {
        plait_cuda_target other = calls->target;
        if (brings_stream(calls, i)) {
            PLAIT_TRY(examine_stream(calls->drafts[i]->stream, &other));
        }
        if (other.captures != calls->target.captures ||
            other.capture_id != calls->target.capture_id) {
            return plait_fail(PLAIT_ERR_USAGE, "the streams of a group on one GPU must all be in "
                                               "the same graph capture, or in none");
        }
    }
    if (has_ticket && calls->target.captures) {
        return plait_fail(PLAIT_ERR_USAGE, "a call in a graph capture cannot have a request");
    }
    return PLAIT_OK;
}

/* Has `follower` wait for the work that is on `leader` now. */
static plait_status chain(CUstream leader, CUstream follower)
{
    CUevent event = NULL;
    PLAIT_TRY(PLAIT_CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING));
    plait_status status = PLAIT_CU(cuEventRecord, event, leader);
    if (status == PLAIT_OK) {
        status = PLAIT_CU(cuStreamWaitEvent, follower, event, 0);
    }
    plait_cu.cuEventDestroy(event);
    return status;
}

static plait_status launch_calls(batch *calls, plait_cuda_ticket *ticket)
{
    if (calls->crossing_count == 0) {
        return plait_cuda_launch(&calls->target, calls->queues, calls->queue_count, NULL);
    }
    return plait_cuda_launch_crossing(
        &calls->target, calls->drafts + calls->draft_count - calls->crossing_count,
        calls->crossing_count, calls->queues, calls->queue_count, ticket);
}

static plait_status launch_batch(batch *calls, plait_cuda_ticket *ticket)
{
    for (size_t i = 0; i < calls->draft_count; i++) {
        if (brings_stream(calls, i)) {
            PLAIT_TRY(chain(calls->drafts[i]->stream, calls->target.stream));
        }
    }
    PLAIT_TRY(launch_calls(calls, ticket));
    for (size_t i = 0; i < calls->draft_count; i++) {
        if (brings_stream(calls, i)) {
            PLAIT_TRY(chain(calls->target.stream, calls->drafts[i]->stream));
        }
    }
    return PLAIT_OK;
}

static plait_status check_all(agenda *work, bool has_ticket)
{
    for (batch *calls = work->batches; calls < work->batches + work->batch_count; calls++) {
        plait_cuda_visit visit;
        PLAIT_TRY(plait_cuda_enter(calls->device, &visit));
        plait_status status = check_batch(calls, has_ticket);
        plait_cuda_leave(&visit);
        PLAIT_TRY(status);
    }
    return PLAIT_OK;
}

static plait_status launch_all(agenda *work, plait_cuda_ticket *ticket)
{
    for (batch *calls = work->batches; calls < work->batches + work->batch_count; calls++) {
        plait_cuda_visit visit;
        PLAIT_TRY(plait_cuda_enter(calls->device, &visit));
        plait_status status = launch_batch(calls, ticket);
        plait_cuda_leave(&visit);
        PLAIT_TRY(status);
    }
    return PLAIT_OK;
}

static plait_status fail_engines(const agenda *work, plait_status status)
{
    plait_error cause;
    plait_error_keep(&cause, status);
    for (size_t i = 0; i < work->draft_count; i++) {
        if (i == 0 || work->drafts[i].engine != work->drafts[i - 1].engine) {
            plait_cuda_examine(work->drafts[i].engine);
        }
        plait_cuda_fail(work->drafts[i].engine, plait_error_raise(&cause));
    }
    return plait_cuda_status(work->drafts[0].engine);
}

/* Once a kernel has faulted, the driver refuses every stream. That is no fault of the argument. */
static plait_status refuse(const agenda *work, plait_status status)
{
    for (size_t i = 0; i < work->draft_count; i++) {
        if (work->drafts[i].crossing == NULL) {
            plait_cuda_withdraw_draft(&work->drafts[i]);
        }
    }
    for (size_t i = 0; i < work->batch_count; i++) {
        if (plait_cuda_device_health(work->batches[i].device) != PLAIT_OK) {
            return fail_engines(work, PLAIT_ERR_CUDA);
        }
    }
    return status;
}

static plait_status run(agenda *work, const plait_cuda_job *jobs, size_t count,
                        plait_cuda_ticket *ticket)
{
    arrange(work, jobs, count);
    plait_status status = check_all(work, ticket != NULL);
    if (status != PLAIT_OK) {
        return refuse(work, status);
    }
    for (size_t i = 0; i < work->queue_count; i++) {
        work->queues[i].has_ticket = ticket != NULL;
    }
    status = launch_all(work, ticket);
    if (status != PLAIT_OK) {
        return fail_engines(work, status);
    }
    for (size_t i = 0; ticket != NULL && i < work->queue_count; i++) {
        const plait_cuda_queue *queue = &work->queues[i];
        plait_cuda_ticket_add(ticket, queue->engine, queue->lane, queue->number);
    }
    return PLAIT_OK;
}

static plait_status run_one(const plait_cuda_job *job, plait_cuda_ticket *ticket)
{
    plait_cuda_draft draft;
    const plait_cuda_draft *sorted = NULL;
    plait_cuda_queue queue;
    batch calls;
    agenda work = {.drafts = &draft, .sorted = &sorted, .queues = &queue, .batches = &calls};
    return run(&work, job, 1, ticket);
}

static plait_status run_many(const plait_cuda_job *jobs, size_t count, plait_cuda_ticket *ticket)
{
    agenda work = {
        .drafts = reallocarray(NULL, count, sizeof(plait_cuda_draft)),
        .sorted = reallocarray(NULL, count, sizeof(const plait_cuda_draft *)),
        .queues = reallocarray(NULL, count, sizeof(plait_cuda_queue)),
        .batches = reallocarray(NULL, count, sizeof(batch)),
    };
    bool has_room = work.drafts && work.sorted && work.queues && work.batches;
    plait_status status =
        has_room ? run(&work, jobs, count, ticket) : plait_fail_memory("a group of GPU calls");
    free(work.drafts);
    free((void *)work.sorted);
    free(work.queues);
    free(work.batches);
    return status;
}

plait_status plait_cuda_enqueue(const plait_cuda_job *jobs, size_t count,
                                plait_cuda_ticket **ticket)
{
    plait_cuda_ticket *made = ticket != NULL ? plait_cuda_ticket_make(count) : NULL;
    if (ticket != NULL && made == NULL) {
        return plait_fail_memory("a request");
    }
    plait_status status = PLAIT_OK;
    if (count > 0) {
        status = count == 1 ? run_one(jobs, made) : run_many(jobs, count, made);
    }
    if (status != PLAIT_OK) {
        plait_cuda_ticket_free(made);
        made = NULL;
    }
    if (ticket != NULL) {
        *ticket = made;
    }
    return status;
}
