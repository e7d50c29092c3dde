#include "engine/host/collectives.h"

#include "algo/schedule.h"
#include "algo/select.h"
#include "control/membership.h"
#include "engine/host/express.h"
#include "engine/host/wire.h"
#include "progress/patience.h"

#include <stdlib.h>

/* In a call with a root some ranks hear from nobody, and could run ahead without bound. So after
 * this many in a row the next one starts with a *fence*: a barrier under the call's own stamp. */
#define MAX_ONE_WAY_CALLS (PLAIT_RECORD_MAX_LEAD - 4)

static const plait_call fence = {.signature = {.collective = PLAIT_BARRIER}};

static plait_algorithm choose_algorithm(const plait_collectives *collectives,
                                        const plait_call *call)
{
    plait_collective collective = (plait_collective)call->signature.collective;
    size_t limit = collective == PLAIT_REDUCE ? collectives->reduce_one_shot_limit
                                              : collectives->allreduce_one_shot_limit;
    return plait_algorithm_for(collective, call->input_layout.total_bytes <= limit);
}

static inline bool spans_islands(const plait_collectives *collectives)
{
    return collectives->walker.base.lane.networked;
}

static void begin_walk(plait_collectives *collectives, const plait_call *call)
{
    if (spans_islands(collectives)) {
        plait_trek_begin(&collectives->trek, &collectives->walk, &collectives->walker, call,
                         collectives->stamp);
        return;
    }
    plait_walk_begin(&collectives->walk, &collectives->walker, call,
                     choose_algorithm(collectives, call), collectives->stamp);
}

static inline void record(plait_collectives *collectives, const plait_call *call, uint64_t stamp)
{
    collectives->stamp = stamp;
    plait_record_start(collectives->record, ++collectives->number, stamp, &call->signature);
}

static inline void finish(plait_collectives *collectives, const plait_call *call)
{
    plait_record_finish(collectives->record, collectives->number);
    if (!collectives->walker.base.lane.crowded && !spans_islands(collectives)) {
        plait_walker_prepare(&collectives->walker, call->input_layout.total_bytes);
    }
}

static void begin(plait_collectives *collectives, const plait_call *call)
{
    const plait_signature *signature = &call->signature;
    collectives->walking = true;
    record(collectives, call, plait_signature_stamp(collectives->stamp, signature));

    bool one_way = plait_collective_has_root((plait_collective)signature->collective);
    bool fenced = one_way && collectives->one_way_calls == MAX_ONE_WAY_CALLS;
    collectives->one_way_calls = one_way && !fenced ? collectives->one_way_calls + 1 : 0;
    begin_walk(collectives, fenced ? &fence : call);
}

/* Without a root, no rank gets past its first chunk unless all have come. */
static void note_progress(const plait_collectives *collectives, const plait_call *call,
                          plait_line *line)
{
    const plait_walk *walk = &collectives->walk;
    size_t first_chunk_rounds =
        spans_islands(collectives) ? collectives->trek.first_chunk_rounds : plait_round_count(2);
    PLAIT_POKE(line->peer, walk->awaited);
    if (walk->round >= first_chunk_rounds && call->signature.collective != PLAIT_ALLTOALLV &&
        !plait_collective_has_root((plait_collective)call->signature.collective)) {
        PLAIT_POKE(line->matched, true);
    }
}

/* Begins `call` or goes on with it, for at most one round or shift. */
static inline plait_outcome work_on(plait_collectives *collectives, const plait_call *call,
                                    plait_line *line, unsigned spins)
{
    if (PLAIT_UNLIKELY(plait_host_lane_has_failed(&collectives->walker.base))) {
        return PLAIT_BROKEN;
    }
    if (!collectives->walking) {
        plait_line_start(line);
        begin(collectives, call);
    }
    plait_outcome outcome =
        spans_islands(collectives)
            ? plait_trek_on(&collectives->trek, &collectives->walk, &collectives->walker)
            : plait_walk_on(&collectives->walk, &collectives->walker, spins);
    if (outcome != PLAIT_DONE) {
        note_progress(collectives, call, line);
        return outcome;
    }
    if (PLAIT_UNLIKELY(collectives->walk.call == &fence)) {
        begin_walk(collectives, call);
        return PLAIT_MOVED;
    }
    collectives->walking = false;
    finish(collectives, call);
    return PLAIT_DONE;
}

/* The first half of the express way. False if the call is for work_on() to begin. */
static inline bool send_express(plait_collectives *collectives, const plait_call *call)
{
    plait_walker *walker = &collectives->walker;
    uint64_t stamp = plait_signature_stamp(collectives->stamp, &call->signature);
    if (PLAIT_UNLIKELY(plait_host_lane_has_failed(&walker->base) ||
                       !plait_express_send(walker, call, stamp))) {
        return false;
    }
    record(collectives, call, stamp);
    collectives->one_way_calls = 0;
    return true;
}

/* The second. PLAIT_MOVED: the call is for work_on() to go on with. */
static inline plait_outcome reduce_express(plait_collectives *collectives, const plait_call *call)
{
    if (PLAIT_LIKELY(plait_express_reduce(&collectives->walker, call, collectives->stamp))) {
        finish(collectives, call);
        return PLAIT_DONE;
    }
    collectives->walking = true;
    begin_walk(collectives, call);
    collectives->walk.step = PLAIT_EXPRESS_REDUCING_STEP;
    return PLAIT_MOVED;
}

static void fail_all(plait_collectives *collectives)
{
    plait_wires_revoke(&collectives->walker.base);
    plait_job_queue_fail(&collectives->queue);
}

static bool advance(plait_lane *lane)
{
    plait_collectives *collectives = (plait_collectives *)lane;
    plait_job *job = collectives->queue.first;
    if (job == NULL) {
        return false;
    }
    const plait_walk *walk = &collectives->walk;
    bool had_begun = collectives->walking;
    size_t round = walk->round;
    int step = walk->step;
    int move = walk->move;
    switch (work_on(collectives, job->call, job->task.line, 0)) {
    case PLAIT_BLOCKED:
        return !had_begun || walk->round != round || walk->step != step || walk->move != move;
    case PLAIT_BROKEN:
        fail_all(collectives);
        return true;
    case PLAIT_DONE:
        plait_job_queue_take(&collectives->queue);
        plait_task_finish(&job->task, false);
        return true;
    default:
        return true;
    }
}

/* A rank that is gone may have done its part first, so the wait gets one more look. */
static void check_ranks(plait_collectives *collectives)
{
    plait_host_lane *lane = &collectives->walker.base;
    int awaited = collectives->walk.awaited;
    int missing = plait_watch_killed_rank(lane->watch);
    if (awaited >= 0 && plait_watch_is_gone(lane->watch, awaited)) {
        missing = awaited;
    }
    if (missing >= 0 && !advance(&lane->lane) && collectives->walk.awaited == awaited) {
        plait_host_lane_miss(lane, missing);
    }
}

static void patrol(plait_lane *lane, uint64_t now_ns)
{
    plait_collectives *collectives = (plait_collectives *)lane;
    if (collectives->queue.first == NULL || !collectives->walking) {
        return;
    }
    plait_job_note_wait(&collectives->walker.base, collectives->queue.first,
                        collectives->walk.awaited, now_ns);
    check_ranks(collectives);
    for (plait_job *job = collectives->queue.first; job != NULL; job = job->next) {
        plait_job_check_deadline(&collectives->walker.base, job, collectives->walk.awaited, now_ns);
    }
    if (plait_host_lane_has_failed(&collectives->walker.base)) {
        fail_all(collectives);
    }
}

static void enqueue(plait_collectives *collectives, plait_job *job, plait_line *line)
{
    plait_task_queue(&job->task, &collectives->walker.base.lane, line);
    plait_job_queue_add(&collectives->queue, job);
}

void plait_collectives_queue(plait_collectives *collectives, plait_job *job)
{
    plait_lane *lane = &collectives->walker.base.lane;
    const plait_caller *caller = plait_caller_get();
    plait_lock_take(&lane->lock);
    bool starts = collectives->queue.first == NULL;
    enqueue(collectives, job,
            plait_host_lane_log(&collectives->walker.base, caller, job->call, false, starts));
    advance(lane);
    plait_lane_unlock_and_wake(lane);
}

/* Takes the lock over from the caller. */
static plait_status wait_in_queue(plait_collectives *collectives, plait_caller *caller,
                                  const plait_call *call, plait_line *line)
{
    plait_job job = {.call = call};
    plait_task *task = &job.task;
    uint64_t enqueued_ticks = PLAIT_PEEK(line->enqueued_ticks);
    enqueue(collectives, &job, line);
    plait_lock_give(&collectives->walker.base.lane.lock);
    plait_task_wait(task, caller, enqueued_ticks);
    return task->failed ? plait_watch_status(collectives->walker.base.watch) : PLAIT_OK;
}

/* While peers keep up, a call on an idle lane needs no task. It is recorded while its first message
 * travels, where it can be. */
plait_status plait_collectives_run(plait_collectives *collectives, const plait_call *call)
{
    plait_lane *lane = &collectives->walker.base.lane;
    plait_lock_take(&lane->lock);
    bool starts = collectives->queue.first == NULL;
    bool is_express = starts && plait_express_suits(call, collectives->express_limit) &&
                      send_express(collectives, call);
    plait_caller *caller = plait_caller_get();
    plait_line *line = plait_host_lane_log(&collectives->walker.base, caller, call, true, starts);
    if (PLAIT_LIKELY(starts)) {
        unsigned spins = lane->crowded ? 0 : PLAIT_SPINS;
        plait_outcome outcome = is_express ? reduce_express(collectives, call) : PLAIT_MOVED;
        while (outcome == PLAIT_MOVED) {
            outcome = work_on(collectives, call, line, spins);
        }
        if (PLAIT_LIKELY(outcome == PLAIT_DONE)) {
            uint64_t now = plait_ticks();
            plait_caller_note_blocked(caller, PLAIT_PEEK(line->enqueued_ticks), now);
            plait_logbook_end(&lane->logbook, line, now);
            plait_lock_give(&lane->lock);
            return PLAIT_OK;
        }
    }
    return wait_in_queue(collectives, caller, call, line);
}

plait_status plait_collectives_open(plait_collectives *collectives, const plait_team *team)
{
    static const plait_lane_methods methods = {advance, patrol};
    plait_walker *walker = &collectives->walker;
    PLAIT_TRY(plait_host_lane_open(&walker->base, team, PLAIT_LANE_COLLECTIVES, &methods));
    int island = team->atlas->island_of[team->rank];
    walker->outbox = (plait_outbox){
        .guard = &walker->base.lane.lock,
        .channels = walker->base.channels,
        .readers = team->atlas->members + team->atlas->starts[island],
        .channel_count = plait_island_size(team->atlas, island),
        .capacity = PLAIT_COLLECTIVE_OUTBOX_BYTES,
    };
    walker->sources = calloc((size_t)team->size, sizeof *walker->sources);
    walker->scalars = calloc((size_t)team->size, sizeof *walker->scalars);
    if (walker->sources == NULL || walker->scalars == NULL) {
        return plait_fail_memory("a communicator's collectives");
    }
    plait_algo_choice choice = (plait_algo_choice)team->settings.value[PLAIT_SETTING_ALGO];
    collectives->allreduce_one_shot_limit =
        plait_one_shot_limit(PLAIT_ALLREDUCE, team->size, team->crowded, choice, &team->tuning);
    collectives->reduce_one_shot_limit =
        plait_one_shot_limit(PLAIT_REDUCE, team->size, team->crowded, choice, &team->tuning);
    collectives->trek.exact = team->settings.value[PLAIT_SETTING_EXACT] != 0;
    if (!team->crowded && team->size > 1 && !spans_islands(collectives)) {
        collectives->express_limit =
            plait_min(collectives->allreduce_one_shot_limit, PLAIT_EXPRESS_BYTES);
    }
    walker->base.lane.logbook.lane = PLAIT_HOST_COLLECTIVES;
    walker->base.lane.logbook.pace = plait_watch_pace(team->watch, PLAIT_HOST_COLLECTIVES);
    collectives->record = plait_watch_host_calls(team->watch);
    collectives->stamp = plait_watch_identity(team->watch);
    return PLAIT_OK;
}

void plait_collectives_close(plait_collectives *collectives)
{
    plait_outbox_close(&collectives->walker.outbox);
    plait_host_lane_close(&collectives->walker.base);
    free((void *)collectives->walker.sources);
    free(collectives->walker.scalars);
    plait_plan_free(&collectives->trek.plan);
}
