/* A ticket reads the marks of streams. */
#include "engine/nvidia/state.h"

#include <stdlib.h>

#define LOOK_PATIENCE_NS PLAIT_MS

typedef struct stub {
    plait_nvidia *engine;
    uint64_t number;
} stub;

struct plait_nvidia_ticket {
    size_t count;
    stub stubs[];
};

plait_nvidia_ticket *plait_nvidia_ticket_make(size_t batches)
{
    return calloc(1, sizeof(plait_nvidia_ticket) + batches * sizeof(stub));
}

void plait_nvidia_ticket_add(plait_nvidia_ticket *ticket, plait_nvidia *engine, uint64_t number)
{
    atomic_fetch_add(&engine->holders, 1);
    ticket->stubs[ticket->count++] = (stub){engine, number};
}

/* Of one that has not finished, `may_finish` tells whether it still can. */
static bool is_seen_finished(const stub *batch, bool *may_finish)
{
    plait_nvidia *engine = batch->engine;
    pthread_mutex_lock(&engine->mutex);
    plait_nvidia_tracker_look(&engine->tracker, plait_now_ns());
    bool is_finished = engine->tracker.finished >= batch->number;
    *may_finish = !engine->tracker.is_frozen;
    pthread_mutex_unlock(&engine->mutex);
    return is_finished;
}

static bool has_finished(const stub *batch)
{
    bool may_finish = false;
    bool is_finished = is_seen_finished(batch, &may_finish);
    if (is_finished || !may_finish) {
        return is_finished;
    }
    plait_nvidia_beacons_catch_up(batch->engine->tracker.slate->beacons, LOOK_PATIENCE_NS);
    return is_seen_finished(batch, &may_finish);
}

/* NCCL may finish calls that differ, and the control thread is then about to say so. */
static bool has_succeeded(const stub *batch)
{
    plait_nvidia *engine = batch->engine;
    if (!has_finished(batch)) {
        return false;
    }
    pthread_mutex_lock(&engine->watching);
    bool calls_differ = engine->watch != NULL ? plait_nvidia_calls_differ(engine)
                                              : engine->outcome.status == PLAIT_ERR_MISMATCH;
    pthread_mutex_unlock(&engine->watching);
    return !calls_differ;
}

plait_status plait_nvidia_ticket_test(plait_nvidia_ticket *ticket, bool *done)
{
    bool pending = false;
    *done = true;
    for (const stub *batch = ticket->stubs; batch < ticket->stubs + ticket->count; batch++) {
        if (!has_succeeded(batch)) {
            PLAIT_TRY(plait_nvidia_status(batch->engine));
            pending = true;
        }
    }
    *done = !pending;
    return PLAIT_OK;
}

void plait_nvidia_ticket_free(plait_nvidia_ticket *ticket)
{
    for (size_t i = 0; i < ticket->count; i++) {
        atomic_fetch_sub(&ticket->stubs[i].engine->holders, 1);
    }
    free(ticket);
}
