#include "progress/lane.h"

#include "link/shm/arena.h"
#include "link/tcp/net.h"
#include "progress/patience.h"

#include <pthread.h>

#define TURNS_BETWEEN_PATROLS 256

/* A patrol visits every task, so with many it must be rare enough to leave time for them. */
#define LEAST_PATROL_GAP_NS PLAIT_MS
#define PATROL_GAP_A_TASK_NS PLAIT_US
#define LONGEST_PATROL_GAP_NS (200 * PLAIT_MS)

/* A wait that is over in fewer is not worth a look at the clock. */
#define MOST_UNRECORDED_TURNS 16

/* A test takes a bounded time, however many tasks it is for. */
#define MOST_TASKS_MARKED_TESTED 64

typedef struct wait_hook {
    plait_wait_callback *callback;
    void *context;
} wait_hook;

static plait_lock on_wait_lock;
static wait_hook on_wait;

static void unlock_in_child(void)
{
    plait_lock_give(&on_wait_lock);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, unlock_in_child);
}

void plait_task_finish(plait_task *task, bool failed)
{
    plait_lane *lane = task->lane;
    if (task->ended_ticks == 0) {
        task->ended_ticks = plait_ticks();
    }
    if (PLAIT_UNLIKELY(failed)) {
        plait_logbook_fail(&lane->logbook);
    } else {
        plait_logbook_end(&lane->logbook, task->line, task->ended_ticks);
    }
    uint32_t pending = atomic_load_explicit(&lane->pending, memory_order_relaxed);
    atomic_store_explicit(&lane->pending, pending - 1, memory_order_release);
    task->failed = failed;
    plait_done_callback *on_done = task->on_done;
    void *context = on_done != NULL ? task->context : NULL;
    atomic_store_explicit(&task->done, true, memory_order_release);
    if (on_done != NULL) {
        on_done(context);
    }
}

void plait_errand_on_done(const plait_errand *errand, plait_done_callback *callback, void *context)
{
    for (size_t i = errand->reached; i < errand->task_count; i++) {
        plait_task *task = errand->tasks[i];
        plait_lock_take(&task->lane->lock);
        task->on_done = callback;
        task->context = context;
        plait_lane_unlock_and_wake(task->lane);
    }
}

void plait_errand_on_wait(plait_wait_callback *callback, void *context)
{
    plait_lock_take(&on_wait_lock);
    on_wait = (wait_hook){callback, context};
    plait_lock_give(&on_wait_lock);
}

static void call_wait_hook(void)
{
    plait_lock_take(&on_wait_lock);
    wait_hook hook = on_wait;
    plait_lock_give(&on_wait_lock);
    if (hook.callback != NULL) {
        hook.callback(hook.context);
    }
}

void plait_lane_unlock_and_wake(plait_lane *lane)
{
    plait_lock_give(&lane->lock);
    if (PLAIT_UNLIKELY(atomic_load_explicit(lane->sleepers, memory_order_relaxed) != 0)) {
        plait_doorbell_ring(&plait_arena_porch()->doorbell);
    }
}

void plait_lane_count_sleeper(plait_lane *lane, int change)
{
    atomic_fetch_add(lane->sleepers, (uint32_t)change);
    if (lane->networked) {
        plait_net_count_sleeper(change);
    }
}

static void patrol_if_due(plait_lane *lane)
{
    uint64_t pending = atomic_load_explicit(&lane->pending, memory_order_relaxed);
    uint64_t gap_ns = plait_min(pending * PATROL_GAP_A_TASK_NS, LONGEST_PATROL_GAP_NS);
    uint64_t now_ns = plait_now_ns();
    if (now_ns - lane->patrolled_ns >= plait_max(gap_ns, LEAST_PATROL_GAP_NS)) {
        lane->methods->patrol(lane, now_ns);
        lane->patrolled_ns = plait_now_ns();
    }
}

bool plait_lane_turn(plait_lane *lane, bool watchful)
{
    if (!plait_lock_try(&lane->lock)) {
        return false;
    }
    uint32_t pending = atomic_load_explicit(&lane->pending, memory_order_relaxed);
    bool moved = lane->methods->advance(lane);
    if (watchful || ++lane->turns % TURNS_BETWEEN_PATROLS == 0) {
        patrol_if_due(lane);
    }
    if (moved || pending != atomic_load_explicit(&lane->pending, memory_order_relaxed)) {
        plait_lane_unlock_and_wake(lane);
        return true;
    }
    plait_lock_give(&lane->lock);
    return false;
}

void plait_errand_add(plait_errand *errand, plait_task *task)
{
    errand->tasks[errand->task_count++] = task;
    for (size_t i = errand->lane_count; i > 0; i--) {
        if (errand->lanes[i - 1] == task->lane) {
            return;
        }
    }
    errand->lanes[errand->lane_count++] = task->lane;
}

/* An errand with a lane and no list of tasks is to see that lane idle. */
static bool is_done(plait_errand *errand)
{
    if (errand->tasks == NULL) {
        return plait_lane_is_idle(errand->lanes[0]);
    }
    while (errand->reached < errand->task_count &&
           plait_task_is_done(errand->tasks[errand->reached])) {
        errand->reached++;
    }
    return errand->reached == errand->task_count;
}

static bool turn_all(const plait_errand *errand, bool watchful)
{
    bool moved = false;
    for (size_t i = 0; i < errand->lane_count; i++) {
        if (!plait_lane_is_idle(errand->lanes[i])) {
            moved |= plait_lane_turn(errand->lanes[i], watchful);
        }
    }
    return moved;
}

static bool is_networked(const plait_errand *errand)
{
    for (size_t i = 0; i < errand->lane_count; i++) {
        if (errand->lanes[i]->networked) {
            return true;
        }
    }
    return false;
}

static void count_sleeper(const plait_errand *errand, int change)
{
    for (size_t i = 0; i < errand->lane_count; i++) {
        plait_lane_count_sleeper(errand->lanes[i], change);
    }
}

static void sleep_until_movement(plait_errand *errand)
{
    plait_doorbell *bell = &plait_arena_porch()->doorbell;
    count_sleeper(errand, 1);
    for (uint64_t limit_ns = PLAIT_FIRST_SLEEP_NS;; limit_ns = PLAIT_SLEEP_NS) {
        uint32_t heard = plait_doorbell_listen(bell);
        if (turn_all(errand, true) || is_done(errand)) {
            break;
        }
        if (limit_ns == PLAIT_SLEEP_NS) {
            call_wait_hook();
        }
        plait_doorbell_sleep(bell, heard, limit_ns);
    }
    count_sleeper(errand, -1);
}

static void arrive(const plait_errand *errand)
{
    for (size_t i = 0; i < errand->lane_count; i++) {
        atomic_fetch_add(&errand->lanes[i]->waiters, 1);
    }
}

static void depart(const plait_errand *errand)
{
    for (size_t i = 0; i < errand->lane_count; i++) {
        if (atomic_fetch_sub(&errand->lanes[i]->waiters, 1) == 1) {
            plait_progress_hand_over(errand->lanes[i]);
        }
    }
}

/* Tells the recorder which thread the first `most` tasks that remain are holding up. */
static void attend(const plait_errand *errand, size_t most, bool only_tests)
{
    int32_t thread = plait_caller_get()->thread;
    size_t end = errand->reached + plait_min(errand->task_count - errand->reached, most);
    for (size_t i = errand->reached; i < end; i++) {
        plait_line_attend(errand->tasks[i]->line, errand->tasks[i]->number, thread, only_tests);
    }
}

static void note_blocked(const plait_errand *errand, uint64_t since_ticks)
{
    uint64_t until_ticks = errand->task_count > 0 ? since_ticks : plait_ticks();
    for (size_t i = 0; i < errand->task_count; i++) {
        until_ticks = plait_max(until_ticks, errand->tasks[i]->ended_ticks);
    }
    plait_caller_note_blocked(plait_caller_get(), since_ticks, until_ticks);
}

/* Unless the recorder knows of this wait already, returns when it was told, or 0 if that was never.
 */
static uint64_t drive(plait_errand *errand, bool is_known)
{
    if (is_done(errand)) {
        return 0;
    }
    bool networked = is_networked(errand);
    const plait_patience fresh = plait_patience_start(errand->lanes[0]->crowded, networked);
    plait_patience patience = fresh;
    uint64_t since_ticks = 0;
    unsigned unrecorded_turns = fresh.spins == 0 ? 0 : MOST_UNRECORDED_TURNS;
    arrive(errand);
    for (;;) {
        if (networked) {
            plait_net_pump();
        }
        bool moved = turn_all(errand, false);
        if (is_done(errand)) {
            break;
        }
        if (!is_known && unrecorded_turns-- == 0) {
            is_known = true;
            since_ticks = plait_ticks();
            attend(errand, SIZE_MAX, false);
        }
        if (!moved && !plait_patience_pause(&patience)) {
            sleep_until_movement(errand);
            moved = true;
        }
        if (moved) {
            patience = fresh;
        }
    }
    depart(errand);
    return since_ticks;
}

void plait_errand_wait(plait_errand *errand)
{
    uint64_t since_ticks = drive(errand, false);
    if (since_ticks != 0) {
        note_blocked(errand, since_ticks);
    }
}

void plait_task_wait(plait_task *task, plait_caller *caller, uint64_t since_ticks)
{
    if (!plait_task_is_done(task)) {
        plait_lane *lane = task->lane;
        plait_errand errand = {.tasks = &task, .lanes = &lane, .task_count = 1, .lane_count = 1};
        drive(&errand, true);
    }
    plait_caller_note_blocked(caller, since_ticks, task->ended_ticks);
}

void plait_lane_drain(plait_lane *lane)
{
    plait_errand errand = {.lanes = &lane, .lane_count = 1};
    plait_errand_wait(&errand);
}

bool plait_errand_test(plait_errand *errand)
{
    if (is_done(errand)) {
        return true;
    }
    if (is_networked(errand)) {
        plait_net_pump();
    }
    /* The progress thread stays in charge: a caller that tests now and then is no driver. */
    turn_all(errand, true);
    if (is_done(errand)) {
        return true;
    }
    attend(errand, MOST_TASKS_MARKED_TESTED, true);
    return false;
}
