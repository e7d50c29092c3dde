#include "progress/lane.h"

#include "link/shm/arena.h"
#include "progress/patience.h"

#define TURNS_BETWEEN_PATROLS 256
#define PATROL_INTERVAL_NS PLAIT_MS

void plait_lane_unlock_and_wake(plait_lane *lane)
{
    plait_lock_give(&lane->lock);
    if (PLAIT_UNLIKELY(atomic_load_explicit(lane->sleepers, memory_order_relaxed) != 0)) {
        plait_doorbell_ring(&plait_arena_porch()->doorbell);
    }
}

static void patrol_if_due(plait_lane *lane)
{
    uint64_t now_ns = plait_now_ns();
    if (now_ns - lane->patrolled_ns >= PATROL_INTERVAL_NS) {
        lane->patrolled_ns = now_ns;
        lane->methods->patrol(lane, now_ns);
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

/* What a thread waits for: tasks, or else for one lane to be idle. */
typedef struct goal {
    plait_task *const *tasks;
    size_t count;
    plait_lane *lane;
    size_t reached; /* The tasks before this one are done. */
} goal;

static bool is_reached(goal *wanted)
{
    if (wanted->lane != NULL) {
        return plait_lane_is_idle(wanted->lane);
    }
    while (wanted->reached < wanted->count && plait_task_is_done(wanted->tasks[wanted->reached])) {
        wanted->reached++;
    }
    return wanted->reached == wanted->count;
}

/* Null where it is that of the task before. */
static plait_lane *lane_at(const goal *wanted, size_t index)
{
    if (wanted->lane != NULL) {
        return wanted->lane;
    }
    plait_lane *lane = wanted->tasks[index]->lane;
    return index > 0 && wanted->tasks[index - 1]->lane == lane ? NULL : lane;
}

static bool turn_all(const goal *wanted, bool watchful)
{
    bool moved = false;
    for (size_t i = 0; i < wanted->count; i++) {
        plait_lane *lane = lane_at(wanted, i);
        if (lane != NULL && !plait_lane_is_idle(lane)) {
            moved |= plait_lane_turn(lane, watchful);
        }
    }
    return moved;
}

static void count_sleeper(const goal *wanted, int change)
{
    for (size_t i = 0; i < wanted->count; i++) {
        plait_lane *lane = lane_at(wanted, i);
        if (lane != NULL) {
            atomic_fetch_add(lane->sleepers, (uint32_t)change);
        }
    }
}

static void sleep_until_movement(goal *wanted)
{
    plait_doorbell *bell = &plait_arena_porch()->doorbell;
    count_sleeper(wanted, 1);
    for (uint64_t limit_ns = PLAIT_FIRST_SLEEP_NS;; limit_ns = PLAIT_SLEEP_NS) {
        uint32_t heard = plait_doorbell_listen(bell);
        if (turn_all(wanted, true) || is_reached(wanted)) {
            break;
        }
        plait_doorbell_sleep(bell, heard, limit_ns);
    }
    count_sleeper(wanted, -1);
}

static void arrive(const goal *wanted)
{
    for (size_t i = 0; i < wanted->count; i++) {
        plait_lane *lane = lane_at(wanted, i);
        if (lane != NULL) {
            atomic_fetch_add(&lane->waiters, 1);
        }
    }
}

static void depart(const goal *wanted)
{
    for (size_t i = 0; i < wanted->count; i++) {
        plait_lane *lane = lane_at(wanted, i);
        if (lane != NULL && atomic_fetch_sub(&lane->waiters, 1) == 1) {
            plait_progress_hand_over(lane);
        }
    }
}

static void pursue(goal *wanted)
{
    if (is_reached(wanted)) {
        return;
    }
    bool crowded = lane_at(wanted, 0)->crowded;
    plait_patience patience = plait_patience_start(crowded);
    arrive(wanted);
    for (;;) {
        bool moved = turn_all(wanted, false);
        if (is_reached(wanted)) {
            break;
        }
        if (!moved && !plait_patience_pause(&patience)) {
            sleep_until_movement(wanted);
            moved = true;
        }
        if (moved) {
            patience = plait_patience_start(crowded);
        }
    }
    depart(wanted);
}

void plait_tasks_wait(plait_task *const *tasks, size_t count)
{
    goal wanted = {.tasks = tasks, .count = count};
    pursue(&wanted);
}

void plait_lane_drain(plait_lane *lane)
{
    goal wanted = {.count = 1, .lane = lane};
    pursue(&wanted);
}

bool plait_tasks_test(plait_task *const *tasks, size_t count)
{
    goal wanted = {.tasks = tasks, .count = count};
    if (is_reached(&wanted)) {
        return true;
    }
    /* The progress thread stays in charge: a caller that tests now and then is no driver. */
    turn_all(&wanted, true);
    return is_reached(&wanted);
}
