/* The progress thread. Waking it takes a system call, and most callers come back for their tasks at
 * once. So while lanes are being handed over it only naps, needs no waking, and takes a lane that
 * no caller has visited for a whole nap. */
#include "progress/lane.h"

#include "base/system.h"
#include "link/shm/arena.h"
#include "link/tcp/net.h"
#include "progress/patience.h"

#include <pthread.h>

#define NAP_NS (200 * PLAIT_US)

/* Each look is at every lane, so with many the naps must be long enough to leave the core free. */
#define NAP_A_LANE_NS (4 * PLAIT_US)

#define IDLE_SLEEP_NS (3600 * PLAIT_SECOND)

static struct progress_state {
    pthread_mutex_t mutex;
    atomic_int contenders; /* For the mutex, which the thread would else take again at once. */
    atomic_bool running;
    plait_lane *listed;
    plait_lane *_Atomic arrivals; /* Listed too, but without the mutex, which a long look holds. */
    plait_doorbell idle_bell;
    plait_doorbell *_Atomic sleeping_on; /* Null while awake or napping. */
} progress = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void forget_in_child(void)
{
    progress = (struct progress_state){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static void lock_as_caller(void)
{
    atomic_fetch_add(&progress.contenders, 1);
    pthread_mutex_lock(&progress.mutex);
    atomic_fetch_sub(&progress.contenders, 1);
}

static void lock_as_thread(void)
{
    while (atomic_load(&progress.contenders) > 0) {
        sched_yield();
    }
    pthread_mutex_lock(&progress.mutex);
}

static void list_unless_listed(plait_lane *lane)
{
    if (atomic_load(&lane->listed) || atomic_exchange(&lane->listed, true)) {
        return;
    }
    plait_lane *first = atomic_load(&progress.arrivals);
    do {
        lane->next_listed = first;
    } while (!atomic_compare_exchange_weak(&progress.arrivals, &first, lane));
}

/* Under the mutex. */
static void admit_arrivals(void)
{
    plait_lane *lane = NULL;
    if (atomic_load(&progress.arrivals) != NULL) {
        lane = atomic_exchange(&progress.arrivals, NULL);
    }
    while (lane != NULL) {
        plait_lane *next = lane->next_listed;
        lane->next_listed = progress.listed;
        progress.listed = lane;
        lane = next;
    }
}

void plait_progress_hand_over(plait_lane *lane)
{
    if (plait_lane_is_idle(lane)) {
        return;
    }
    /* Pairs with unlist_if_idle(): either that sees the visit, or this sees the lane unlisted. */
    atomic_store(&lane->visited, true);
    list_unless_listed(lane);
    if (atomic_load(&progress.sleeping_on) != NULL) {
        plait_doorbell *bell = atomic_exchange(&progress.sleeping_on, NULL);
        if (bell != NULL) {
            plait_doorbell_ring(bell);
        }
    }
}

static void set_slept_on(plait_lane *lane, bool slept_on)
{
    if (lane->slept_on != slept_on) {
        lane->slept_on = slept_on;
        plait_lane_count_sleeper(lane, slept_on ? 1 : -1);
    }
}

void plait_progress_forget(plait_lane *lane)
{
    lock_as_caller();
    admit_arrivals();
    if (atomic_exchange(&lane->listed, false)) {
        plait_lane **link = &progress.listed;
        while (*link != lane) {
            link = &(*link)->next_listed;
        }
        *link = lane->next_listed;
        set_slept_on(lane, false);
    }
    pthread_mutex_unlock(&progress.mutex);
}

/* Once the lane is marked as unlisted, its link is for whoever lists it again. */
static bool unlist_if_idle(plait_lane **link)
{
    plait_lane *lane = *link;
    if (!plait_lane_is_idle(lane) || atomic_load(&lane->visited)) {
        return false;
    }
    set_slept_on(lane, false);
    *link = lane->next_listed;
    atomic_store(&lane->listed, false);
    if (atomic_load(&lane->visited) || !plait_lane_is_idle(lane)) {
        list_unless_listed(lane);
    }
    return true;
}

typedef struct findings {
    bool moved;
    bool driving; /* Some lane is this thread's. */
    bool visited; /* Some lane may be soon. */
    size_t lanes; /* That were looked at. */
} findings;

static void tend(plait_lane *lane, bool drowsy, findings *found)
{
    bool visited = atomic_exchange(&lane->visited, false);
    bool ours = !visited && atomic_load(&lane->waiters) == 0 && !plait_lane_is_idle(lane);
    set_slept_on(lane, ours && drowsy);
    found->lanes++;
    found->visited |= visited;
    found->driving |= ours;
    if (ours && !drowsy && lane->networked) {
        plait_net_pump();
    }
    found->moved |= ours && plait_lane_turn(lane, drowsy);
}

static findings tend_all(bool drowsy)
{
    findings found = {0};
    lock_as_thread();
    admit_arrivals();
    plait_lane **link = &progress.listed;
    while (*link != NULL) {
        if (!unlist_if_idle(link)) {
            tend(*link, drowsy, &found);
            link = &(*link)->next_listed;
        }
    }
    found.visited |= atomic_load(&progress.arrivals) != NULL;
    pthread_mutex_unlock(&progress.mutex);
    return found;
}

/* Has a last look, and sleeps unless that found work. `driving` is what the look before found. */
static findings doze(bool driving, uint64_t limit_ns)
{
    plait_doorbell *bell = driving ? &plait_arena_porch()->doorbell : &progress.idle_bell;
    uint32_t heard = plait_doorbell_listen(bell);
    atomic_store(&progress.sleeping_on, bell);
    findings found = tend_all(true);
    if (found.visited) {
        atomic_store(&progress.sleeping_on, NULL);
        limit_ns = plait_min(plait_max(NAP_NS, found.lanes * NAP_A_LANE_NS), PLAIT_SLEEP_NS);
    }
    if (!found.moved && found.driving == driving) {
        plait_doorbell_sleep(bell, heard, limit_ns);
    }
    atomic_store(&progress.sleeping_on, NULL);
    return found;
}

/* It never yields: the core is usually shared with a thread that computes, which would then keep it
 * for a whole time slice, while a thread that is woken runs at once. So it must not spin for
 * longer with many lanes than with one. */
static void drive_while_moving(void)
{
    for (size_t vain_looks = 0; vain_looks < PLAIT_SPINS;) {
        findings found = tend_all(false);
        if (!found.driving) {
            return;
        }
        vain_looks = found.moved ? 0 : vain_looks + found.lanes;
        plait_relax();
    }
}

static void *run(void *unused)
{
    plait_thread_become_background();
    findings found = {0};
    uint64_t limit_ns = PLAIT_FIRST_SLEEP_NS;
    for (;;) {
        findings before = found;
        found = doze(before.driving, before.driving ? limit_ns : IDLE_SLEEP_NS);
        bool settled = before.driving && !found.moved && !found.visited;
        limit_ns = settled ? PLAIT_SLEEP_NS : PLAIT_FIRST_SLEEP_NS;
        if (found.moved) {
            drive_while_moving();
        }
    }
    return unused;
}

plait_status plait_progress_start(void)
{
    if (atomic_load_explicit(&progress.running, memory_order_acquire)) {
        return PLAIT_OK;
    }
    lock_as_caller();
    plait_status status = PLAIT_OK;
    if (!atomic_load(&progress.running)) {
        status = plait_thread_start("plait-progress", run, NULL);
        atomic_store(&progress.running, status == PLAIT_OK);
    }
    pthread_mutex_unlock(&progress.mutex);
    return status;
}
