/* What the control thread makes of an engine's waits. NCCL's kernels wait for ever and in silence,
 * so every cause for giving up is found here. Nothing here calls CUDA or NCCL. */
#include "engine/nvidia/state.h"

/* A peer that is gone may have done its part, and NCCL gets this long to show that. */
#define DESERTION_GRACE_NS PLAIT_SECOND

typedef struct running_batch {
    plait_call_portrait call; /* The first. */
    uint64_t waited_ns;
    uint64_t timeout_ns;
    int deserter; /* A rank that is gone and that it seems to need, or -1. */
} running_batch;

/* It is not known which of a batch's transfers are done, so a transfer blames a rank only if that
 * still owed a message, or if the batch is known to be running and has no other to wait for. */
static int find_deserter(const plait_nvidia *engine, const plait_nvidia_batch *batch)
{
    int deserter = -1;
    bool may_await_another = false;
    for (const plait_ledger_line *line = batch->lines; line < batch->lines + batch->count; line++) {
        if (line->lane == 0) {
            return plait_watch_find_gpu_deserter(engine->watch, batch->audited);
        }
        if (plait_watch_is_gone(engine->watch, line->call.peer)) {
            deserter = line->call.peer;
            if (plait_nvidia_pairs_expect_more(engine->pairs, deserter)) {
                return deserter;
            }
        } else if (line->call.peer != engine->rank) {
            may_await_another = true;
        }
    }
    return may_await_another || plait_nvidia_beacons_are_stale(plait_now_ns()) ? -1 : deserter;
}

/* The mutex is held. False if nothing is running. */
static bool describe_oldest(const plait_nvidia *engine, uint64_t now_ns, running_batch *running)
{
    const plait_nvidia_batch *batch = plait_nvidia_tracker_oldest(&engine->tracker);
    if (batch == NULL) {
        return false;
    }
    *running = (running_batch){
        .call = batch->lines[0].call,
        .waited_ns = now_ns - plait_min(batch->started_ns, now_ns),
        .deserter = find_deserter(engine, batch),
    };
    /* The calls of a batch end together. */
    for (size_t i = 0; i < batch->count; i++) {
        running->timeout_ns = plait_max(running->timeout_ns, batch->lines[i].timeout_ns);
    }
    return true;
}

/* NCCL connects ranks inside the first call that needs them, and if that is being captured no
 * stream shows the wait. The mutex is held. */
static bool describe_capture(const plait_nvidia *engine, uint64_t now_ns, running_batch *running)
{
    uint64_t since_ns = atomic_load(&engine->calling_since_ns);
    if (!engine->is_capturing || since_ns == 0) {
        return false;
    }
    const plait_call *call = &engine->captured;
    bool is_transfer = plait_collective_is_transfer((plait_collective)call->signature.collective);
    *running = (running_batch){
        .call = {.signature = call->signature, .peer = is_transfer ? call->peer : -1},
        .waited_ns = now_ns - plait_min(since_ns, now_ns),
        .timeout_ns = call->timeout_ns,
        .deserter =
            is_transfer ? -1 : plait_watch_find_gpu_deserter(engine->watch, engine->audit.made),
    };
    return true;
}

static void judge_wait(plait_nvidia *engine, const running_batch *running, uint64_t now_ns)
{
    plait_watch *watch = engine->watch;
    if (running->deserter < 0 || engine->deserted_since_ns == 0) {
        engine->deserted_since_ns = running->deserter < 0 ? 0 : now_ns;
    }
    bool is_deserted = running->deserter >= 0 && running->waited_ns >= DESERTION_GRACE_NS &&
                       now_ns >= engine->deserted_since_ns + DESERTION_GRACE_NS;
    int gone = is_deserted ? running->deserter : plait_watch_killed_rank(watch);
    plait_watch_note_wait(watch, running->call.peer, running->waited_ns, running->timeout_ns);
    if (plait_watch_calls_differ(watch)) {
        return;
    }
    if (gone >= 0) {
        plait_watch_fail_gone(watch, gone);
    } else if (running->waited_ns >= running->timeout_ns) {
        plait_watch_fail_gpu_deadline(watch, &running->call.signature, running->call.peer,
                                      running->waited_ns);
    }
}

void plait_nvidia_blame_absentee(plait_nvidia *engine, plait_status status)
{
    int gone = plait_watch_find_vanished(engine->watch);
    if (gone < 0) {
        pthread_mutex_lock(&engine->mutex);
        gone = plait_watch_find_gpu_deserter(engine->watch, engine->audit.made);
        pthread_mutex_unlock(&engine->mutex);
    }
    if (status == PLAIT_ERR_SYSTEM && gone >= 0) {
        plait_watch_fail_gone(engine->watch, gone);
    }
}

static void pass_on_fault(const plait_nvidia *engine)
{
    const plait_cuda_vitals *vitals = plait_cuda_steward_vitals(engine->steward);
    if (plait_cuda_has_faulted(vitals) && !plait_nvidia_has_failed(engine)) {
        plait_watch_fail_gpu(engine->watch, vitals->uuid, vitals->fault, vitals->is_hardware);
    }
}

bool plait_nvidia_calls_differ(plait_nvidia *engine)
{
    return plait_watch_calls_differ(engine->watch) || plait_nvidia_pairs_differ(engine->pairs);
}

/* NCCL may finish calls that differ, and those that a peer has aborted. */
bool plait_nvidia_is_about_to_fail(plait_nvidia *engine)
{
    return plait_nvidia_calls_differ(engine) || plait_nvidia_tracker_hears_alarm(&engine->tracker);
}

void plait_nvidia_tick(void *context, uint64_t now_ns)
{
    plait_nvidia *engine = context;
    pass_on_fault(engine);
    if (!plait_nvidia_has_failed(engine)) {
        plait_nvidia_pairs_tend(engine->pairs);
    }
    bool has_failed = plait_nvidia_has_failed(engine);
    running_batch running;
    pthread_mutex_lock(&engine->mutex);
    plait_nvidia_tracker_look(&engine->tracker, plait_now_ns());
    bool is_waiting = !has_failed && (describe_oldest(engine, now_ns, &running) ||
                                      describe_capture(engine, now_ns, &running));
    pthread_mutex_unlock(&engine->mutex);
    if (is_waiting) {
        judge_wait(engine, &running, now_ns);
    }
}

plait_status plait_nvidia_status(plait_nvidia *engine)
{
    pthread_mutex_lock(&engine->watching);
    if (engine->watch != NULL) {
        pass_on_fault(engine);
    }
    plait_status status = engine->watch != NULL ? plait_watch_status(engine->watch)
                                                : plait_error_raise(&engine->outcome);
    pthread_mutex_unlock(&engine->watching);
    return status;
}

void plait_nvidia_paint(void *context, plait_detail detail, plait_group_portrait *group,
                        plait_portrait *process)
{
    plait_nvidia *engine = context;
    plait_cuda_vitals_paint(plait_cuda_steward_vitals(engine->steward), group->job_rank, process);
    pthread_mutex_lock(&engine->mutex);
    plait_nvidia_tracker_look(&engine->tracker, plait_now_ns());
    plait_ledger_paint(&engine->tracker.ledger, detail, group, process);
    pthread_mutex_unlock(&engine->mutex);
}
