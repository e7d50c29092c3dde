/* Who drives the links. An engine queues *tasks* on a lane and supplies the function that moves
 * them on. A caller that waits for a task drives its lane; lanes that no caller attends are driven
 * by one thread a process, which starts with the first task that is left alone. */
#ifndef PLAIT_PROGRESS_LANE_H
#define PLAIT_PROGRESS_LANE_H

#include "base/sync.h"
#include "plait.h"
#include "record/logbook.h"

typedef struct plait_lane plait_lane;

/* Both are called with the lane's lock held, and never wait. */
typedef struct plait_lane_methods {
    /* Does a bounded amount of work. Returns whether there was any. */
    bool (*advance)(plait_lane *lane);

    /* The checks that are too slow for every turn: deadlines, and ranks that are gone. */
    void (*patrol)(plait_lane *lane, uint64_t now_ns);
} plait_lane_methods;

struct plait_lane {
    /* Set by the engine, which zeroes the rest. */
    const plait_lane_methods *methods;
    _Atomic uint32_t *sleepers; /* While it is not 0, peers ring this process's doorbell. */
    bool crowded;
    bool networked; /* Some of its messages come only if somebody pumps the network. */

    plait_lock lock;
    _Atomic uint32_t pending; /* Tasks queued. Changed under the lock. */
    uint32_t turns;
    uint64_t patrolled_ns;

    _Atomic uint32_t waiters;
    atomic_bool visited; /* By a caller, since the progress thread last looked. */

    /* The progress thread's, under its mutex. Whoever sets `listed` writes the link first. */
    atomic_bool listed;
    bool slept_on;
    plait_lane *next_listed;

    plait_logbook logbook;
};

typedef struct plait_task {
    plait_lane *lane;
    plait_line *line;     /* In the lane's logbook, until the task is done. */
    uint32_t number;      /* Its number there. */
    uint64_t ended_ticks; /* Set beforehand if it is known, which saves a look at the clock. */
    bool failed;          /* The communicator's failure says why. */
    atomic_bool done;
    plait_done_callback *on_done; /* Or null. Set under the lane's lock. */
    void *context;
} plait_task;

/* The engine calls these two under the lock. A task may be freed as soon as it is finished. */
static inline void plait_task_queue(plait_task *task, plait_lane *lane, plait_line *line)
{
    task->lane = lane;
    task->line = line;
    task->number = (uint32_t)PLAIT_PEEK(line->number);
    task->on_done = NULL;
    atomic_init(&task->done, false);
    uint32_t pending = atomic_load_explicit(&lane->pending, memory_order_relaxed);
    atomic_store_explicit(&lane->pending, pending + 1, memory_order_relaxed);
}

void plait_task_finish(plait_task *task, bool failed);

static inline bool plait_task_is_done(const plait_task *task)
{
    return atomic_load_explicit(&task->done, memory_order_acquire);
}

static inline bool plait_lane_is_idle(const plait_lane *lane)
{
    return atomic_load_explicit(&lane->pending, memory_order_acquire) == 0;
}

/* One turn, unless another thread is taking one. Returns whether anything moved. It patrols now and
 * then, and with `watchful` whenever that is due. */
bool plait_lane_turn(plait_lane *lane, bool watchful);

/* `change` is 1 before a thread sleeps on the doorbell for this lane, and -1 after. */
void plait_lane_count_sleeper(plait_lane *lane, int change);

/* Gives up the lock after work that a sleeping thread may be waiting for. */
void plait_lane_unlock_and_wake(plait_lane *lane);

/* Tasks that a thread waits for together. */
typedef struct plait_errand {
    plait_task **tasks;
    plait_lane **lanes; /* Those of the tasks, once each. */
    size_t task_count;
    size_t lane_count;
    size_t reached; /* The tasks before this one are done. */
} plait_errand;

/* Both lists have room for one more. */
void plait_errand_add(plait_errand *errand, plait_task *task);

/* Drives the lanes until all is done. */
void plait_errand_wait(plait_errand *errand);

/* The same for the task of a call that has blocked `caller` since `since_ticks`. */
void plait_task_wait(plait_task *task, plait_caller *caller, uint64_t since_ticks);

/* Gives each lane a turn, and returns whether all is done. */
bool plait_errand_test(plait_errand *errand);

/* Has each task that is not done call `callback` when it is. */
void plait_errand_on_done(const plait_errand *errand, plait_done_callback *callback, void *context);

/* Sets what plait_on_wait() describes. */
void plait_errand_on_wait(plait_wait_callback *callback, void *context);

/* Drives a lane until it has no task. */
void plait_lane_drain(plait_lane *lane);

/* Starts the progress thread unless it runs. It must, before a task is left alone. */
plait_status plait_progress_start(void);

/* The caller goes away, so the lane's tasks are the progress thread's to drive. */
void plait_progress_hand_over(plait_lane *lane);

/* Makes the progress thread let go of an idle lane that is about to be freed. */
void plait_progress_forget(plait_lane *lane);

#endif
