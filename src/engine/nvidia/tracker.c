#include "engine/nvidia/tracker.h"

#include <stdlib.h>

void plait_nvidia_tracker_start(plait_nvidia_tracker *tracker, plait_nvidia_slate *slate,
                                plait_nvidia_occupancy *occupancy, plait_pace *pace, bool counts)
{
    tracker->slate = slate;
    tracker->occupancy = occupancy;
    tracker->pace = pace;
    tracker->ledger.counts = counts;
    tracker->sees_arrivals = true;
    tracker->finished = slate->batches;
    plait_list_start(&tracker->batches);
}

bool plait_nvidia_tracker_hears_alarm(const plait_nvidia_tracker *tracker)
{
    for (size_t i = 0; i < tracker->alarm_count; i++) {
        if (atomic_load(tracker->alarms[i]) != PLAIT_OK) {
            return true;
        }
    }
    return false;
}

/* ---- A batch's life ---- */

/* Returns the GPU's idle time so far, which is never 0. */
static uint64_t occupy(plait_nvidia_occupancy *occupancy, int change, uint64_t now_ns)
{
    plait_lock_take(&occupancy->lock);
    now_ns = plait_max(now_ns, occupancy->changed_ns);
    occupancy->idle_ns += occupancy->running == 0 ? now_ns - occupancy->changed_ns : 0;
    occupancy->changed_ns = now_ns;
    occupancy->running += (unsigned)change;
    uint64_t idle_ns = occupancy->idle_ns;
    plait_lock_give(&occupancy->lock);
    return idle_ns;
}

/* Null if it has only transfers. */
static const plait_ledger_line *first_collective(const plait_nvidia_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->lines[i].lane == 0) {
            return &batch->lines[i];
        }
    }
    return NULL;
}

static plait_nvidia_batch *make_batch(size_t count, uint64_t number, uint64_t audited)
{
    plait_nvidia_batch *batch = malloc(sizeof *batch + count * sizeof batch->lines[0]);
    if (batch != NULL) {
        *batch = (plait_nvidia_batch){.number = number, .audited = audited, .count = count};
    }
    return batch;
}

static void start_batch(plait_nvidia_tracker *tracker, plait_nvidia_batch *batch, uint64_t now_ns)
{
    batch->started_ns = now_ns;
    uint64_t idle_ns = occupy(tracker->occupancy, +1, now_ns);
    if (first_collective(batch) != NULL) {
        batch->away_ns = tracker->idle_mark_ns != 0 ? idle_ns - tracker->idle_mark_ns : 0;
        tracker->idle_mark_ns = idle_ns;
    }
    for (size_t i = 0; i < batch->count; i++) {
        plait_ledger_start(&tracker->ledger, &batch->lines[i], now_ns);
    }
}

static void end_batch(plait_nvidia_tracker *tracker, plait_nvidia_batch *batch, uint64_t now_ns)
{
    occupy(tracker->occupancy, -1, now_ns);
    const plait_ledger_line *collective = first_collective(batch);
    if (collective != NULL) {
        uint64_t took_ns = now_ns - plait_min(batch->started_ns, now_ns);
        plait_pace_note(tracker->pace, collective->call.number, batch->away_ns, took_ns);
    }
    for (size_t i = 0; i < batch->count; i++) {
        plait_ledger_end(&tracker->ledger, &batch->lines[i], now_ns);
    }
    free(batch);
}

/* ---- Batches that run once ---- */

bool plait_nvidia_tracker_has_room(const plait_nvidia_tracker *tracker, size_t batches)
{
    return tracker->slate->batches - tracker->finished + batches <= PLAIT_NVIDIA_SLOTS;
}

uint64_t plait_nvidia_tracker_add(plait_nvidia_tracker *tracker, const plait_call *const *calls,
                                  size_t count, uint64_t audited)
{
    plait_nvidia_batch *batch = make_batch(count, tracker->slate->batches + 1, audited);
    if (batch == NULL) {
        return 0;
    }
    for (size_t i = 0; i < count; i++) {
        plait_ledger_enqueue(&tracker->ledger, &batch->lines[i], calls[i]);
    }
    plait_list_append(&tracker->batches, &batch->link);
    return ++tracker->slate->batches;
}

/* Unless `is_last`, it leaves alone a batch that is still running. */
static void follow_batches(plait_nvidia_tracker *tracker, uint64_t now_ns, bool is_last)
{
    plait_nvidia_batch *first;
    while ((first = plait_list_first(&tracker->batches)) != NULL) {
        plait_nvidia_stage stage = plait_nvidia_slate_read(tracker->slate, first->number);
        bool is_reached = stage == PLAIT_NVIDIA_REACHED || !tracker->sees_arrivals ||
                          plait_nvidia_beacons_are_stale(now_ns);
        if (first->started_ns == 0 && (stage == PLAIT_NVIDIA_LEFT || (is_last && is_reached))) {
            start_batch(tracker, first, now_ns);
        }
        /* In this order: a peer sets its alarm before it aborts. */
        if (stage != PLAIT_NVIDIA_LEFT || plait_nvidia_tracker_hears_alarm(tracker)) {
            return;
        }
        tracker->finished = first->number;
        end_batch(tracker, plait_list_take(&tracker->batches), now_ns);
    }
}

/* ---- Batches in graphs ---- */

/* The table's room if there is none. */
static size_t find_free_number(plait_nvidia_tracker *tracker)
{
    if (tracker->capture_count == tracker->capture_room) {
        size_t room =
            plait_min(plait_max(2 * tracker->capture_room, 16), PLAIT_NVIDIA_MOST_CAPTURES);
        plait_nvidia_capture **grown = realloc(tracker->captures, room * sizeof(void *));
        if (grown == NULL) {
            return tracker->capture_room;
        }
        memset(grown + tracker->capture_room, 0, (room - tracker->capture_room) * sizeof(void *));
        tracker->captures = grown;
        tracker->capture_room = room;
    }
    /* While none has been freed, the first that is tried is free. */
    for (size_t tried = 0; tried < tracker->capture_room; tried++) {
        size_t number = (tracker->capture_count + tried) % tracker->capture_room;
        if (tracker->captures[number] == NULL) {
            return number;
        }
    }
    return tracker->capture_room;
}

plait_nvidia_capture *plait_nvidia_tracker_capture(plait_nvidia_tracker *tracker,
                                                   const plait_call *const *calls, size_t count)
{
    size_t number = find_free_number(tracker);
    plait_nvidia_capture *capture = number < tracker->capture_room
                                        ? calloc(1, sizeof *capture + count * sizeof(plait_call))
                                        : NULL;
    if (capture == NULL) {
        return NULL;
    }
    capture->number = (uint32_t)number;
    capture->count = count;
    for (size_t i = 0; i < count; i++) {
        capture->calls[i] = *calls[i];
        capture->collectives += !plait_collective_is_transfer(calls[i]->signature.collective);
    }
    tracker->captures[number] = capture;
    tracker->capture_count++;
    return capture;
}

/* Returns how many collectives it has entered in the record. */
static uint32_t start_replay(plait_nvidia_tracker *tracker, const plait_nvidia_capture *capture,
                             uint64_t now_ns)
{
    plait_nvidia_batch *batch = make_batch(capture->count, capture->number, UINT64_MAX);
    if (batch == NULL) {
        return 0;
    }
    for (size_t i = 0; i < capture->count; i++) {
        plait_ledger_enqueue(&tracker->ledger, &batch->lines[i], &capture->calls[i]);
    }
    plait_nvidia_batch **end = &tracker->replays;
    while (*end != NULL) {
        end = &(*end)->next_replay;
    }
    *end = batch;
    start_batch(tracker, batch, now_ns);
    return capture->collectives;
}

static plait_nvidia_batch *take_replay(plait_nvidia_batch **place)
{
    plait_nvidia_batch *taken = *place;
    *place = taken->next_replay;
    return taken;
}

static void end_replay(plait_nvidia_tracker *tracker, uint32_t capture, uint64_t now_ns)
{
    plait_nvidia_batch **place = &tracker->replays;
    while (*place != NULL && (*place)->number != capture) {
        place = &(*place)->next_replay;
    }
    if (*place != NULL && !plait_nvidia_tracker_hears_alarm(tracker)) {
        end_batch(tracker, take_replay(place), now_ns);
    }
}

/* Collectives must have the same numbers on all ranks, so those that were missed still count. */
static void follow_event(plait_nvidia_tracker *tracker, plait_nvidia_event event, uint64_t now_ns)
{
    while (event.follows_gap && tracker->replays != NULL) {
        end_batch(tracker, take_replay(&tracker->replays), now_ns);
    }
    const plait_nvidia_capture *capture =
        event.capture < tracker->capture_room ? tracker->captures[event.capture] : NULL;
    uint32_t own =
        capture != NULL && event.stage == PLAIT_NVIDIA_REACHED ? capture->collectives : 0;
    if (event.follows_gap) {
        plait_ledger_skip(&tracker->ledger, event.collectives - plait_min(own, event.collectives));
    }
    if (event.stage == PLAIT_NVIDIA_LEFT) {
        end_replay(tracker, event.capture, now_ns);
    } else if (capture != NULL && start_replay(tracker, capture, now_ns) < own) {
        plait_ledger_skip(&tracker->ledger, own);
    }
}

/* ---- Both ---- */

static void follow_held_event(plait_nvidia_tracker *tracker, uint64_t now_ns)
{
    if (tracker->held_until_look != 0) {
        tracker->held_until_look = 0;
        follow_batches(tracker, now_ns, false);
        follow_event(tracker, tracker->held, now_ns);
    }
}

/* A graph's kernels write their events at once, whereas a batch's mark waits for the lookout. */
static bool may_overtake_a_batch(const plait_nvidia_tracker *tracker)
{
    return tracker->held_until_look != 0 && tracker->held.stage == PLAIT_NVIDIA_REACHED &&
           plait_nvidia_beacons_owe_look(tracker->slate->beacons, tracker->held_until_look);
}

/* Which of the two kinds came first since the last look is not known. But whatever still runs came
 * last, and has to get the last number. */
void plait_nvidia_tracker_look(plait_nvidia_tracker *tracker, uint64_t now_ns)
{
    if (tracker->is_frozen) {
        return;
    }
    plait_nvidia_event event;
    while (tracker->capture_count > 0 && plait_nvidia_slate_next_event(tracker->slate, &event)) {
        follow_held_event(tracker, now_ns);
        tracker->held = event;
        tracker->held_until_look = plait_nvidia_beacons_next_look(tracker->slate->beacons);
    }
    if (!may_overtake_a_batch(tracker)) {
        follow_held_event(tracker, now_ns);
    }
    follow_batches(tracker, now_ns, true);
}

/* A graph outlives its launches, so its events are all there once it is gone. */
void plait_nvidia_tracker_sweep(plait_nvidia_tracker *tracker, uint64_t now_ns)
{
    for (size_t number = 0; number < tracker->capture_room; number++) {
        plait_nvidia_capture *capture = tracker->captures[number];
        if (capture != NULL && atomic_load(&capture->is_forgotten)) {
            plait_nvidia_tracker_look(tracker, now_ns);
            tracker->captures[number] = NULL;
            tracker->capture_count--;
            free(capture);
        }
    }
    plait_nvidia_tracker_look(tracker, now_ns);
}

void plait_nvidia_tracker_freeze(plait_nvidia_tracker *tracker, uint64_t now_ns)
{
    if (tracker->is_frozen) {
        return;
    }
    plait_nvidia_tracker_look(tracker, now_ns);
    follow_held_event(tracker, now_ns);
    tracker->is_frozen = true;
    tracker->frozen_ns = now_ns;
    const plait_nvidia_batch *first = plait_list_first(&tracker->batches);
    int running = first != NULL && first->started_ns != 0;
    for (const plait_nvidia_batch *each = tracker->replays; each; each = each->next_replay) {
        running++;
    }
    occupy(tracker->occupancy, -running, now_ns);
}

const plait_nvidia_batch *plait_nvidia_tracker_oldest(const plait_nvidia_tracker *tracker)
{
    const plait_nvidia_batch *batch = plait_list_first(&tracker->batches);
    const plait_nvidia_batch *replay = tracker->replays;
    if (batch == NULL || batch->started_ns == 0) {
        return replay;
    }
    return replay != NULL && replay->started_ns < batch->started_ns ? replay : batch;
}

bool plait_nvidia_tracker_is_quiet(const plait_nvidia_tracker *tracker)
{
    PLAIT_EACH (plait_nvidia_batch, batch, &tracker->batches) {
        if (plait_nvidia_slate_read(tracker->slate, batch->number) != PLAIT_NVIDIA_LEFT) {
            return false;
        }
    }
    return true;
}

void plait_nvidia_tracker_free(plait_nvidia_tracker *tracker)
{
    /* The slate's next engine must find none of this one's. */
    for (plait_nvidia_event event; plait_nvidia_slate_next_event(tracker->slate, &event);) {
    }
    plait_nvidia_slate_return(tracker->slate);
    while (!plait_list_is_empty(&tracker->batches)) {
        free(plait_list_take(&tracker->batches));
    }
    while (tracker->replays != NULL) {
        free(take_replay(&tracker->replays));
    }
    free(tracker->captures);
    free((void *)tracker->alarms);
    plait_ledger_free(&tracker->ledger);
}
