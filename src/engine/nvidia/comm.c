#include "base/system.h"
#include "engine/nvidia/state.h"

#include <stdlib.h>

#define NAP_NS PLAIT_MS

/* A call that is still inside NCCL after this waits for a peer, and only the abort ends that. */
#define CALLERS_GRACE_NS PLAIT_SECOND

#define NEWS_NS (4 * PLAIT_TICK_NS)
#define GRAPHS_NAP_NS (20 * PLAIT_MS)

/* ---- Making it ---- */

typedef enum founding_phase {
    FOUNDING_GOES_ON,
    FOUNDING_IS_DONE,     /* The caller frees it. */
    FOUNDING_IS_ABANDONED /* The thread does. */
} founding_phase;

typedef struct founding {
    _Atomic founding_phase phase;
    const plait_cuda_device *device;
    int rank;
    int size;
    plait_nccl_id id;
    plait_nccl_config config;
    plait_nccl_comm *comm;
    plait_error outcome;
} founding;

static plait_status find_comm_in_context(founding *self)
{
    int result = plait_nccl.ncclCommInitRankConfig(&self->comm, self->size, self->id, self->rank,
                                                   &self->config);
    while (result == PLAIT_NCCL_IN_PROGRESS && self->phase == FOUNDING_GOES_ON) {
        plait_sleep_ns(NAP_NS);
        PLAIT_TRY(PLAIT_NCCL(ncclCommGetAsyncError, self->comm, &result));
    }
    plait_status status = plait_nccl_check(result, "ncclCommInitRankConfig");
    if (status != PLAIT_OK) {
        plait_set_error("%s; NCCL_DEBUG=INFO says more, and PLAIT_GPU_ENGINE=plait does without it",
                        plait_last_error());
    }
    return status;
}

static void *found(void *argument)
{
    founding *self = argument;
    plait_cuda_visit visit;
    plait_status status = plait_cuda_enter(self->device, &visit);
    if (status == PLAIT_OK) {
        status = find_comm_in_context(self);
        plait_cuda_leave(&visit);
    }
    plait_error_keep(&self->outcome, status);
    plait_nccl_comm *made = self->comm;
    bool is_abandoned = atomic_exchange(&self->phase, FOUNDING_IS_DONE) == FOUNDING_IS_ABANDONED;
    if (is_abandoned) {
        free(self);
    }
    if (made != NULL && (is_abandoned || status != PLAIT_OK)) {
        plait_nvidia_monitor_abort_stray(made);
    }
    return NULL;
}

static plait_status check_peers(const plait_team *team, uint64_t deadline_ns)
{
    int killed = plait_watch_killed_rank(team->watch);
    if (killed >= 0) {
        return plait_watch_fail_gone(team->watch, killed);
    }
    if (plait_now_ns() >= deadline_ns) {
        return plait_fail(PLAIT_ERR_TIMEOUT,
                          "NVIDIA's NCCL has not made its communicator in %.4g s; NCCL_DEBUG=INFO "
                          "shows how far it came",
                          plait_ns_to_seconds(team->timeout_ns));
    }
    return plait_watch_status(team->watch);
}

static plait_nccl_config config_for(const plait_team *team, const plait_nvidia_choice *choice)
{
    /* NCCL reads the aliases of this setting itself, and takes at most 64. */
    uint64_t blocks = plait_min(team->settings.value[PLAIT_SETTING_CUDA_MAX_BLOCKS], 64);
    return (plait_nccl_config){
        .size = offsetof(plait_nccl_config, split_shares) + sizeof(int),
        .magic = PLAIT_NCCL_MAGIC,
        .version = PLAIT_NCCL_OLDEST,
        .blocking = 1, /* Otherwise NCCL starts a thread for each call. */
        .cluster_size = PLAIT_NCCL_UNSET,
        .least_blocks = PLAIT_NCCL_UNSET,
        .most_blocks = blocks != 0 ? (int)blocks : PLAIT_NCCL_UNSET,
        .network = choice->network,
        .split_shares = PLAIT_NCCL_UNSET,
    };
}

plait_status plait_nvidia_comm_make(plait_nvidia *engine, const plait_team *team,
                                    const plait_nvidia_choice *choice)
{
    founding *self = malloc(sizeof *self);
    if (self == NULL) {
        return plait_fail_memory("set-up");
    }
    *self = (founding){.device = engine->device,
                       .rank = team->rank,
                       .size = team->size,
                       .id = choice->id,
                       .config = config_for(team, choice)};
    plait_status status = plait_thread_start("plait-nvidia", found, self);
    if (status != PLAIT_OK) {
        free(self);
        return status;
    }
    uint64_t deadline_ns = plait_now_ns() + team->timeout_ns;
    while (self->phase == FOUNDING_GOES_ON &&
           (status = check_peers(team, deadline_ns)) == PLAIT_OK) {
        plait_sleep_ns(NAP_NS);
    }
    if (atomic_exchange(&self->phase, FOUNDING_IS_ABANDONED) == FOUNDING_GOES_ON) {
        return status;
    }
    status = plait_error_raise(&self->outcome);
    engine->comm = status == PLAIT_OK ? self->comm : NULL;
    free(self);
    return status;
}

/* ---- Using it ---- */

/* The question also frees a group that has finished, so two threads must not ask at once. */
int plait_nvidia_comm_state(plait_nvidia *engine)
{
    int state = PLAIT_NCCL_IN_PROGRESS;
    int result = PLAIT_NCCL_SUCCESS;
    pthread_mutex_lock(&engine->ending);
    if (!atomic_load(&engine->is_ending)) {
        result = plait_nccl.ncclCommGetAsyncError(engine->comm, &state);
    }
    pthread_mutex_unlock(&engine->ending);
    return result != PLAIT_NCCL_SUCCESS ? result : state;
}

plait_status plait_nvidia_comm_await(plait_nvidia *engine)
{
    int result;
    while ((result = plait_nvidia_comm_state(engine)) == PLAIT_NCCL_IN_PROGRESS) {
        PLAIT_TRY(plait_watch_status(engine->watch));
        sched_yield();
    }
    return plait_nccl_check(result, "ncclGroupEnd");
}

/* ---- Ending it ---- */

/* Later callers find that the communicator has failed, so the mutex need not be kept. */
static void await_callers(plait_nvidia *engine)
{
    pthread_mutex_lock(&engine->calling);
    pthread_mutex_unlock(&engine->calling);
}

static void await_callers_briefly(plait_nvidia *engine)
{
    struct timespec limit = plait_timespec(plait_wall_ns() + CALLERS_GRACE_NS);
    if (pthread_mutex_timedlock(&engine->calling, &limit) == 0) {
        pthread_mutex_unlock(&engine->calling);
    }
}

/* NCCL frees nothing while a graph holds the communicator. It would wait for that itself, but then
 * go on at any moment, also while the process exits and takes NCCL and CUDA apart under it. */
static void await_graphs(plait_nvidia *engine)
{
    if (!plait_nvidia_has_graphs(engine)) {
        return;
    }
    atomic_store(&engine->awaits_graphs, true);
    do {
        plait_sleep_ns(GRAPHS_NAP_NS);
    } while (plait_nvidia_has_graphs(engine) || !plait_nvidia_monitor_lets_free(engine));
}

/* NCCL's exit handlers are younger than the lookout's, and so have run by then. */
static bool is_nccl_torn_down(void)
{
    return plait_nvidia_lookout_is_dismissed();
}

/* An abort frees the communicator, also under a caller that is asleep inside NCCL. In a group it
 * only raises the flags that end kernels and callers, and the group's end does the rest. */
static void abort_entered(plait_nvidia *engine)
{
    if (plait_nccl.version < PLAIT_NCCL_WITH_GROUPED_ABORT ||
        plait_nccl.ncclGroupStart() != PLAIT_NCCL_SUCCESS) {
        await_callers_briefly(engine);
        if (!is_nccl_torn_down()) {
            plait_nccl.ncclCommAbort(engine->comm);
        }
        return;
    }
    plait_nccl.ncclCommAbort(engine->comm);
    await_callers(engine);
    if (!is_nccl_torn_down()) {
        await_graphs(engine);
        plait_nccl.ncclGroupEnd();
    }
}

static void destroy_entered(plait_nvidia *engine)
{
    if (!is_nccl_torn_down()) {
        await_graphs(engine);
        plait_nccl.ncclCommDestroy(engine->comm);
    }
}

/* Only an abort ends NCCL's kernels, so nothing less than a lost context may prevent it. */
static bool enter_unless_lost(const plait_cuda_device *device, plait_cuda_visit *visit)
{
    while (plait_cuda_enter(device, visit) != PLAIT_OK) {
        if (plait_cuda_device_health(device) != PLAIT_OK) {
            return false;
        }
        plait_sleep_ns(NAP_NS);
    }
    return true;
}

static void end_with(plait_nvidia *engine, void (*end)(plait_nvidia *))
{
    plait_cuda_visit visit;
    if (enter_unless_lost(engine->device, &visit)) {
        end(engine);
        plait_cuda_leave(&visit);
    }
    atomic_store(&engine->has_ended, true);
    atomic_fetch_sub(&engine->holders, 1);
}

/* Kernels that are aborted let their peers' kernels finish with wrong data, on this host and
 * through it on others. So unless none can be running, those ranks first get time to hear. */
static void let_news_spread(plait_nvidia *engine)
{
    pthread_mutex_lock(&engine->mutex);
    uint64_t until_ns = engine->tracker.frozen_ns + NEWS_NS;
    pthread_mutex_unlock(&engine->mutex);
    while (plait_now_ns() < until_ns &&
           (!plait_nvidia_is_quiet(engine) || plait_nvidia_has_graphs(engine))) {
        plait_sleep_ns(NAP_NS);
    }
}

static void *abort_comm(void *engine)
{
    let_news_spread(engine);
    end_with(engine, abort_entered);
    return NULL;
}

static void *destroy_comm(void *engine)
{
    end_with(engine, destroy_entered);
    return NULL;
}

/* Without a thread the program's does the work, unless that would wait for graphs, which it may be
 * the one to destroy. The monitor never calls CUDA, and tries again at each round. */
void plait_nvidia_comm_resume_ending(plait_nvidia *engine)
{
    plait_nvidia_ending *end = atomic_exchange(&engine->owed_ending, NULL);
    if (end == NULL || plait_thread_start("plait-nvidia", end, engine) == PLAIT_OK) {
        return;
    }
    if (plait_thread_is_background() || plait_nvidia_has_graphs(engine)) {
        atomic_store(&engine->owed_ending, end);
    } else {
        end(engine);
    }
}

void plait_nvidia_comm_end(plait_nvidia *engine, bool aborts)
{
    pthread_mutex_lock(&engine->ending);
    bool is_first = !atomic_exchange(&engine->is_ending, true);
    pthread_mutex_unlock(&engine->ending);
    plait_error callers;
    plait_error_keep(&callers, PLAIT_ERR_USAGE);
    if (is_first) {
        atomic_fetch_add(&engine->holders, 1);
        plait_nvidia_monitor_guard_exit();
        atomic_store(&engine->owed_ending, aborts ? abort_comm : destroy_comm);
    }
    plait_nvidia_comm_resume_ending(engine);
    (void)plait_error_raise(&callers);
}
