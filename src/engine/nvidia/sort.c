#include "engine/nvidia/delivery.h"

static void sort_into_parcel(delivery *self, plait_nvidia_job job)
{
    plait_nvidia_task *task = &self->tasks[self->task_count++];
    *task = (plait_nvidia_task){.engine = job.engine, .call = job.call};
    parcel *end = self->parcels + self->parcel_count;
    parcel *place = self->parcels;
    while (place < end && !holds(place, task) &&
           (uintptr_t)place->engine <= (uintptr_t)job.engine) {
        place++;
    }
    if (place == end || !holds(place, task)) {
        memmove(place + 1, place, (size_t)(end - place) * sizeof *place);
        *place = (parcel){.engine = job.engine, .target.stream = job.call->stream};
        self->parcel_count++;
    }
}

static plait_status examine(const delivery *self, parcel *some, bool wants_ticket)
{
    plait_cuda_visit visit;
    PLAIT_TRY(enter(self, some, &visit));
    plait_status status = plait_cuda_examine_stream(some->target.stream, &some->target);
    leave(self, some, &visit);
    if (status != PLAIT_OK) {
        plait_error refusal;
        plait_error_keep(&refusal,
                         plait_fail(PLAIT_ERR_ARGUMENT, "options.stream cannot be used: %s",
                                    plait_last_error()));
        /* No stream can, once the GPU has failed. */
        plait_nvidia_examine(some->engine);
        PLAIT_TRY(plait_nvidia_status(some->engine));
        return plait_error_raise(&refusal);
    }
    if (some->target.captures && wants_ticket) {
        return plait_fail(PLAIT_ERR_USAGE, "a call in a graph capture cannot have a request");
    }
    return PLAIT_OK;
}

static CUgraph graph_of(const parcel *some)
{
    return some->target.captures ? some->target.graph : NULL;
}

/* NCCL would refuse the next two only once the ranks were out of step. */
static plait_status check_capture(const delivery *self, const parcel *some)
{
    if (is_first_of_engine(self, some) || graph_of(some - 1) == graph_of(some)) {
        return PLAIT_OK;
    }
    return plait_fail(PLAIT_ERR_USAGE, "on NVIDIA's NCCL, a communicator's streams in a group must "
                                       "all be in the same capture, or all in none");
}

static plait_status check_own_transfers(const delivery *self, const plait_nvidia *engine)
{
    long balance = 0;
    for (size_t i = 0; i < self->task_count; i++) {
        const plait_nvidia_task *task = &self->tasks[i];
        if (task->engine == engine && is_transfer(task) && task->call->peer == engine->rank) {
            balance += task->call->signature.collective == PLAIT_SEND ? 1 : -1;
        }
    }
    return balance == 0 ? PLAIT_OK
                        : plait_fail(PLAIT_ERR_USAGE, "on NVIDIA's NCCL, a send to oneself and its "
                                                      "receive must be in one group");
}

plait_status plait_nvidia_sort(delivery *self, const plait_nvidia_job *jobs, size_t count,
                               bool wants_ticket)
{
    for (size_t i = 0; i < count; i++) {
        PLAIT_TRY(plait_nvidia_task_check(jobs[i].call));
        sort_into_parcel(self, jobs[i]);
    }
    EACH_PARCEL (each, self) {
        PLAIT_TRY(examine(self, each, wants_ticket));
        PLAIT_TRY(check_capture(self, each));
        PLAIT_TRY(check_own_transfers(self, each->engine));
    }
    return PLAIT_OK;
}
