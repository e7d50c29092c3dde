/* Follows an engine's batches from the program to their ends, by the marks on its slate, and keeps
 * the flight record of their calls. Times are those of the looks. Nothing here calls CUDA, and the
 * engine's mutex guards all of it.
 *
 * NCCL runs a communicator's batches in the order of their enqueueing, whatever their streams. So
 * only the first unfinished one counts as running, beside any replays. */
#ifndef PLAIT_ENGINE_NVIDIA_TRACKER_H
#define PLAIT_ENGINE_NVIDIA_TRACKER_H

#include "base/list.h"
#include "engine/nvidia/slate.h"
#include "engine/relay/ledger.h"

typedef struct plait_nvidia_batch {
    plait_link link;
    struct plait_nvidia_batch *next_replay;
    uint64_t number;  /* On the slate; for a replay, that of its capture. */
    uint64_t audited; /* The count of the audit, with its calls. All there can be, for a replay. */
    uint64_t started_ns;
    uint64_t away_ns;
    size_t count;
    plait_ledger_line lines[];
} plait_nvidia_batch;

/* A batch in a graph. */
typedef struct plait_nvidia_capture {
    atomic_bool is_forgotten; /* Its graph is gone. The driver's thread sets this. */
    uint32_t number;
    uint32_t collectives;
    size_t count;
    plait_call calls[]; /* Without their buffers and spans. */
} plait_nvidia_capture;

/* For how long a GPU has had calls running, in any communicator. */
typedef struct plait_nvidia_occupancy {
    plait_lock lock;
    unsigned running;
    uint64_t changed_ns;
    uint64_t idle_ns; /* In all, up to then. */
} plait_nvidia_occupancy;

typedef struct plait_nvidia_tracker {
    plait_nvidia_slate *slate;
    plait_nvidia_occupancy *occupancy;
    plait_pace *pace;
    plait_ledger ledger;
    plait_list batches;
    plait_nvidia_batch *replays; /* That are running, oldest first. */
    uint64_t finished;           /* The number of the last batch that has. */
    uint64_t idle_mark_ns; /* The GPU's idle time when the latest collective started; else 0. */

    /* Streams mark each batch that they reach. Otherwise, and while the marks are stale, it counts
     * as running once it is first: so its deadline holds, and no GPU is taken to have stalled. */
    bool sees_arrivals;

    /* Those of the island's other ranks. A kernel that one of them aborts lets this rank's go on
     * without the data, so no call ends once any is set. */
    size_t alarm_count;
    const _Atomic plait_status **alarms;

    /* The communicator has failed, so a mark no longer means that a call is done. */
    bool is_frozen;
    uint64_t frozen_ns;

    /* The latest event of a replay, while a batch before it may have ended without a mark yet. */
    plait_nvidia_event held;
    uint64_t held_until_look; /* Of the beacons; 0 if none is held. */

    size_t capture_room;
    size_t capture_count;
    plait_nvidia_capture **captures; /* By number; null where free. */
} plait_nvidia_tracker;

void plait_nvidia_tracker_start(plait_nvidia_tracker *tracker, plait_nvidia_slate *slate,
                                plait_nvidia_occupancy *occupancy, plait_pace *pace, bool counts);

bool plait_nvidia_tracker_has_room(const plait_nvidia_tracker *tracker, size_t batches);

/* Returns the batch's number, or 0 without memory. The caller has its stream mark it. */
uint64_t plait_nvidia_tracker_add(plait_nvidia_tracker *tracker, const plait_call *const *calls,
                                  size_t count, uint64_t audited);

/* Null without memory, or if there are too many. */
plait_nvidia_capture *plait_nvidia_tracker_capture(plait_nvidia_tracker *tracker,
                                                   const plait_call *const *calls, size_t count);

bool plait_nvidia_tracker_hears_alarm(const plait_nvidia_tracker *tracker);

void plait_nvidia_tracker_look(plait_nvidia_tracker *tracker, uint64_t now_ns);

/* Looks, and frees the captures whose graphs are gone. */
void plait_nvidia_tracker_sweep(plait_nvidia_tracker *tracker, uint64_t now_ns);

/* After a last look. The record keeps the waits that it has now. */
void plait_nvidia_tracker_freeze(plait_nvidia_tracker *tracker, uint64_t now_ns);

/* The batch or replay that has been running longest, or null. */
const plait_nvidia_batch *plait_nvidia_tracker_oldest(const plait_nvidia_tracker *tracker);

/* Whether the streams have left all batches, done or not. */
bool plait_nvidia_tracker_is_quiet(const plait_nvidia_tracker *tracker);

/* It is frozen and quiet, and has no captures. It frees `alarms` too. */
void plait_nvidia_tracker_free(plait_nvidia_tracker *tracker);

#endif
