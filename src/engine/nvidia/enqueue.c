/* From jobs to streams. Each parcel becomes a batch between two marks, and all parcels are one
 * group of NCCL's. */
#include "engine/nvidia/delivery.h"

#include <stdlib.h>

#define CROWDED_NAP_NS (100 * PLAIT_US)

/* ---- Before NCCL's group ---- */

/* A program that runs this far ahead of its GPU waits, as it does for CUDA's own queues. */
static plait_status await_room(plait_nvidia *engine, size_t batches)
{
    for (;;) {
        PLAIT_TRY(plait_watch_status(engine->watch));
        pthread_mutex_lock(&engine->mutex);
        bool has_room = plait_nvidia_tracker_has_room(&engine->tracker, batches);
        pthread_mutex_unlock(&engine->mutex);
        if (has_room) {
            return PLAIT_OK;
        }
        plait_sleep_ns(CROWDED_NAP_NS);
    }
}

static plait_status check_engines(const delivery *self)
{
    EACH_PARCEL (each, self) {
        if (is_first_of_engine(self, each)) {
            PLAIT_TRY(await_room(each->engine, self->parcel_count));
        }
    }
    return PLAIT_OK;
}

static void audit(const delivery *self, plait_nvidia *engine)
{
    uint64_t grouping = 0;
    pthread_mutex_lock(&engine->mutex);
    for (size_t i = 0; i < self->task_count; i++) {
        if (self->tasks[i].engine == engine && !is_transfer(&self->tasks[i])) {
            plait_signature signature = self->tasks[i].call->signature;
            signature.counts_hash ^= grouping;
            plait_nvidia_audit_add(&engine->audit, engine->watch, &signature);
            grouping = PLAIT_GROUPED_BIT;
        }
    }
    pthread_mutex_unlock(&engine->mutex);
}

static void audit_all(const delivery *self)
{
    EACH_PARCEL (each, self) {
        if (is_first_of_engine(self, each)) {
            audit(self, each->engine);
        }
    }
}

static void forget_capture(void *capture)
{
    atomic_store(&((plait_nvidia_capture *)capture)->is_forgotten, true);
}

/* After an error the monitor may free the capture at any moment. */
static plait_status tie_capture(parcel *some)
{
    plait_status status =
        plait_cuda_tie_to_graph(some->target.graph, forget_capture, some->capture);
    if (status != PLAIT_OK) {
        some->capture = NULL;
    }
    return status;
}

static plait_status record(const delivery *self, parcel *some)
{
    plait_nvidia *engine = some->engine;
    size_t count = 0;
    for (size_t i = 0; i < self->task_count; i++) {
        if (holds(some, &self->tasks[i])) {
            self->calls[count++] = self->tasks[i].call;
        }
    }
    pthread_mutex_lock(&engine->mutex);
    engine->is_capturing = some->target.captures;
    if (some->target.captures) {
        some->capture = plait_nvidia_tracker_capture(&engine->tracker, self->calls, count);
        engine->captured = *self->calls[0];
    } else {
        some->number =
            plait_nvidia_tracker_add(&engine->tracker, self->calls, count, engine->audit.made);
    }
    pthread_mutex_unlock(&engine->mutex);
    if (some->capture != NULL) {
        return tie_capture(some);
    }
    return some->number != 0 ? PLAIT_OK : plait_fail_memory("the record of a call");
}

static plait_status mark(const parcel *some, plait_nvidia_stage stage)
{
    const plait_nvidia_slate *slate = some->engine->tracker.slate;
    if (some->capture == NULL) {
        return plait_nvidia_slate_mark(slate, &some->target, some->number, stage);
    }
    plait_nvidia_event event = {
        .capture = some->capture->number,
        .stage = stage,
        .collectives = stage == PLAIT_NVIDIA_REACHED ? some->capture->collectives : 0,
    };
    return plait_nvidia_slate_mark_replays(slate, some->target.stream, event);
}

static plait_status begin_entered(const delivery *self, parcel *some)
{
    PLAIT_TRY(record(self, some));
    if (some->capture != NULL || some->engine->tracker.sees_arrivals) {
        PLAIT_TRY(mark(some, PLAIT_NVIDIA_REACHED));
    }
    for (size_t i = 0; i < self->task_count; i++) {
        if (holds(some, &self->tasks[i])) {
            self->tasks[i].is_captured = some->target.captures;
            PLAIT_TRY(plait_nvidia_task_prepare(&self->tasks[i]));
        }
    }
    return PLAIT_OK;
}

static plait_status begin_all(const delivery *self)
{
    EACH_PARCEL (each, self) {
        plait_cuda_visit visit;
        PLAIT_TRY(enter(self, each, &visit));
        plait_status status = begin_entered(self, each);
        leave(self, each, &visit);
        PLAIT_TRY(status);
    }
    return PLAIT_OK;
}

/* ---- NCCL's group ---- */

/* NCCL matches the sends of a built collective and the program's own in one order, so it gets the
 * collectives first, wherever each rank has put its transfers among them. */
static plait_status issue_tasks(const delivery *self)
{
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < self->task_count; i++) {
            if (is_transfer(&self->tasks[i]) == (pass == 1)) {
                PLAIT_TRY(plait_nvidia_task_issue(&self->tasks[i]));
            }
        }
    }
    return PLAIT_OK;
}

static plait_status issue_group(const delivery *self)
{
    PLAIT_TRY(plait_nccl_check(plait_nccl.ncclGroupStart(), "ncclGroupStart"));
    plait_status status = issue_tasks(self);
    int result = plait_nccl.ncclGroupEnd();
    PLAIT_TRY(status);
    for (size_t i = 0; result == PLAIT_NCCL_IN_PROGRESS && i < self->parcel_count; i++) {
        PLAIT_TRY(plait_nvidia_comm_await(self->parcels[i].engine));
    }
    return plait_nccl_check(result, "ncclGroupEnd");
}

static void note_calling(const delivery *self, uint64_t since_ns)
{
    EACH_PARCEL (each, self) {
        atomic_store_explicit(&each->engine->calling_since_ns, since_ns, memory_order_relaxed);
    }
}

/* NCCL returns an error of its network from the next call, long before Plait has found why. */
static void seek_cause(const delivery *self, plait_status status)
{
    plait_error nccls;
    plait_error_keep(&nccls, status);
    uint64_t until_ns = plait_now_ns() + PLAIT_NVIDIA_CAUSE_NS;
    EACH_PARCEL (each, self) {
        while (!plait_nvidia_has_failed(each->engine) && plait_now_ns() < until_ns) {
            plait_sleep_ns(PLAIT_MS);
        }
        plait_nvidia_blame_absentee(each->engine, status);
    }
    (void)plait_error_raise(&nccls);
}

static plait_status issue_all(const delivery *self)
{
    /* Marking waits while a stream's queue is full, and it may be an abort that has ended that. */
    EACH_PARCEL (each, self) {
        PLAIT_TRY(plait_watch_status(each->engine->watch));
    }
    note_calling(self, plait_now_ns());
    plait_status status = issue_group(self);
    note_calling(self, 0);
    if (PLAIT_UNLIKELY(status != PLAIT_OK)) {
        seek_cause(self, status);
    }
    return status;
}

/* ---- After it ---- */

/* The ranks are out of step, and the mark that follows must not count as the end of a call. */
static void fail_all(const delivery *self, plait_error *outcome)
{
    plait_error cause = *outcome;
    EACH_PARCEL (each, self) {
        plait_nvidia *engine = each->engine;
        pthread_mutex_lock(&engine->mutex);
        plait_nvidia_tracker_freeze(&engine->tracker, plait_now_ns());
        pthread_mutex_unlock(&engine->mutex);
        plait_nvidia_examine(engine);
        plait_error_keep(outcome, plait_watch_fail(engine->watch, plait_error_raise(&cause)));
    }
}

static void note(const delivery *self, plait_error *outcome, plait_status status)
{
    if (PLAIT_UNLIKELY(status != PLAIT_OK) && outcome->status == PLAIT_OK) {
        plait_error_keep(outcome, status);
        fail_all(self, outcome);
    }
}

static void finish(const delivery *self, const parcel *some, plait_error *outcome)
{
    plait_cuda_visit visit;
    plait_status status = enter(self, some, &visit);
    note(self, outcome, status);
    if (status != PLAIT_OK) {
        return;
    }
    for (size_t i = 0; i < self->task_count; i++) {
        if (holds(some, &self->tasks[i])) {
            note(self, outcome,
                 plait_nvidia_task_finish(&self->tasks[i], outcome->status == PLAIT_OK));
        }
    }
    note(self, outcome, mark(some, PLAIT_NVIDIA_LEFT));
    leave(self, some, &visit);
}

static void note_feeding(const delivery *self, uint64_t since_ns)
{
    EACH_PARCEL (each, self) {
        atomic_store_explicit(&each->engine->feeding_since_ns, since_ns, memory_order_relaxed);
    }
}

/* The engines' `calling` is held. NCCL's communicator is aborted only once Plait's has failed. */
static plait_status deliver(const delivery *self)
{
    PLAIT_TRY(check_engines(self));
    plait_error outcome;
    outcome.status = PLAIT_OK;
    audit_all(self);
    note_feeding(self, plait_now_ns());
    note(self, &outcome, begin_all(self));
    plait_nvidia_monitor_alert();
    if (outcome.status == PLAIT_OK) {
        note(self, &outcome, issue_all(self));
    }
    EACH_PARCEL (each, self) {
        if (each->number != 0 || each->capture != NULL) {
            finish(self, each, &outcome);
        }
    }
    note_feeding(self, 0);
    return plait_error_raise(&outcome);
}

static plait_status deliver_alone(const delivery *self)
{
    EACH_PARCEL (each, self) {
        if (is_first_of_engine(self, each)) {
            pthread_mutex_lock(&each->engine->calling);
        }
    }
    plait_status status = deliver(self);
    EACH_PARCEL (each, self) {
        if (is_first_of_engine(self, each)) {
            pthread_mutex_unlock(&each->engine->calling);
        }
    }
    return status;
}

static plait_status deliver_with_ticket(const delivery *self, plait_nvidia_ticket **ticket)
{
    plait_nvidia_ticket *made = plait_nvidia_ticket_make(self->parcel_count);
    plait_status status = made != NULL ? deliver_alone(self) : plait_fail_memory("a request");
    if (status != PLAIT_OK) {
        free(made);
        return status;
    }
    EACH_PARCEL (each, self) {
        plait_nvidia_ticket_add(made, each->engine, each->number);
    }
    *ticket = made;
    return PLAIT_OK;
}

/* The caller frees `self->tasks`, whatever this returns. */
static plait_status make_delivery(delivery *self, const plait_nvidia_job *jobs, size_t count,
                                  bool wants_ticket)
{
    void *room = malloc(count * (sizeof(plait_nvidia_task) + sizeof(parcel) + sizeof(void *)));
    *self = (delivery){.device = jobs[0].engine->device, .tasks = room};
    if (room == NULL) {
        return plait_fail_memory("a call");
    }
    self->parcels = (parcel *)(self->tasks + count);
    self->calls = (const plait_call **)(self->parcels + count);
    PLAIT_TRY(plait_nvidia_sort(self, jobs, count, wants_ticket));
    if (self->parcel_count > PLAIT_NVIDIA_SLOTS) {
        return plait_fail(PLAIT_ERR_UNSUPPORTED, "a group has at most %d streams",
                          PLAIT_NVIDIA_SLOTS);
    }
    return PLAIT_OK;
}

plait_status plait_nvidia_check(const plait_nvidia_job *jobs, size_t count, bool wants_ticket)
{
    plait_cuda_visit visit;
    PLAIT_TRY(plait_cuda_enter_lightly(jobs[0].engine->device, &visit));
    delivery self;
    plait_status status = make_delivery(&self, jobs, count, wants_ticket);
    free(self.tasks);
    plait_cuda_leave(&visit);
    return status;
}

/* NCCL too is called inside the context, since it would give a thread with none the first GPU's. */
plait_status plait_nvidia_enqueue(const plait_nvidia_job *jobs, size_t count,
                                  plait_nvidia_ticket **ticket)
{
    plait_cuda_visit visit;
    PLAIT_TRY(plait_cuda_enter_lightly(jobs[0].engine->device, &visit));
    delivery self;
    plait_status status = make_delivery(&self, jobs, count, ticket != NULL);
    if (status == PLAIT_OK) {
        status = ticket != NULL ? deliver_with_ticket(&self, ticket) : deliver_alone(&self);
    }
    free(self.tasks);
    plait_cuda_leave(&visit);
    return status;
}
