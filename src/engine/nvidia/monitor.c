/* One thread for the process, which reads its engines' marks every millisecond while any call is
 * pending or any graph may run. That is what times the calls. It also asks NCCL for its errors, and
 * frees closed engines. It never calls CUDA. */
#include "base/system.h"
#include "engine/nvidia/state.h"

#include <stdlib.h>

#define LOOK_NS PLAIT_MS
#define ROUND_NS (100 * PLAIT_MS)
#define IDLE_NAP_NS (3600 * PLAIT_SECOND)

/* A failed communicator's caller that feeds its stream for longer is waiting for a peer: in NCCL,
 * or for room behind a kernel that does. */
#define STUCK_NS PLAIT_SECOND

#define EXIT_WAIT_NS (3 * PLAIT_SECOND)

typedef struct gpu_record {
    struct gpu_record *next;
    const plait_cuda_device *device;
    plait_nvidia_occupancy occupancy;
} gpu_record;

static struct monitor_state {
    pthread_mutex_t mutex;
    bool has_thread;
    atomic_bool has_exit_handler;
    bool is_exiting;
    atomic_int strays; /* That are being freed. It rises only under the mutex. */
    plait_list engines;
    gpu_record *gpus;
    plait_doorbell bell;
    atomic_bool is_dozing;
} monitor = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void forget_in_child(void)
{
    monitor = (struct monitor_state){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

/* Returns whether it needs looks. */
static bool look_at(plait_nvidia *engine)
{
    plait_nvidia_tracker *tracker = &engine->tracker;
    pthread_mutex_lock(&engine->mutex);
    uint64_t now_ns = plait_now_ns();
    plait_nvidia_tracker_look(tracker, now_ns);
    if (plait_nvidia_has_failed(engine)) {
        plait_nvidia_tracker_freeze(tracker, now_ns);
    }
    bool is_busy = !tracker->is_frozen &&
                   (plait_nvidia_audit_tend(&engine->audit, engine->watch, now_ns) ||
                    !plait_list_is_empty(&tracker->batches) || tracker->capture_count > 0);
    pthread_mutex_unlock(&engine->mutex);
    return is_busy;
}

static void ask_nccl(plait_nvidia *engine, uint64_t now_ns)
{
    plait_status status =
        plait_nccl_check(plait_nvidia_comm_state(engine), "communicator has failed");
    if (status == PLAIT_OK || engine->nccl_failed_ns == 0) {
        engine->nccl_failed_ns = status == PLAIT_OK ? 0 : now_ns;
    } else if (now_ns >= engine->nccl_failed_ns + PLAIT_NVIDIA_CAUSE_NS &&
               !plait_nvidia_calls_differ(engine)) {
        plait_nvidia_blame_absentee(engine, status);
        plait_watch_fail(engine->watch, status);
    }
}

static void tend_open(plait_nvidia *engine, uint64_t now_ns)
{
    uint64_t feeding_since_ns = atomic_load(&engine->feeding_since_ns);
    if (!plait_nvidia_has_failed(engine)) {
        ask_nccl(engine, now_ns);
    } else if (feeding_since_ns != 0 && now_ns >= feeding_since_ns + STUCK_NS) {
        plait_nvidia_release(engine);
    }
}

static void free_engine(plait_nvidia *engine)
{
    plait_link_remove(&engine->link);
    plait_nvidia_tracker_free(&engine->tracker);
    plait_nvidia_pairs_free(engine->pairs);
    pthread_mutex_destroy(&engine->calling);
    pthread_mutex_destroy(&engine->ending);
    pthread_mutex_destroy(&engine->watching);
    pthread_mutex_destroy(&engine->mutex);
    free(engine);
}

static void make_round(uint64_t now_ns)
{
    PLAIT_EACH (plait_nvidia, engine, &monitor.engines) {
        if (!monitor.is_exiting) {
            plait_nvidia_comm_resume_ending(engine);
        }
        bool is_held = atomic_load(&engine->holders) > 0;
        pthread_mutex_lock(&engine->mutex);
        plait_nvidia_tracker_sweep(&engine->tracker, plait_now_ns());
        bool is_needed = is_held || engine->tracker.capture_count > 0 ||
                         !plait_nvidia_tracker_is_quiet(&engine->tracker);
        pthread_mutex_unlock(&engine->mutex);
        if (engine->is_open) {
            tend_open(engine, now_ns);
        } else if (!is_needed) {
            free_engine(engine);
        }
    }
}

static bool look_at_all(void)
{
    bool is_busy = false;
    PLAIT_EACH (plait_nvidia, engine, &monitor.engines) {
        is_busy |= engine->is_open && look_at(engine);
    }
    return is_busy;
}

/* It dozes only after a whole round with nothing to do, so that a call seldom has to wake it. */
static void *run(void *unused)
{
    plait_thread_become_background();
    uint64_t round_ns = 0;
    uint64_t busy_ns = 0;
    for (;;) {
        uint32_t heard = plait_doorbell_listen(&monitor.bell);
        uint64_t now_ns = plait_now_ns();
        /* Before the look: either that finds a new call, or its caller finds this. */
        atomic_store(&monitor.is_dozing, now_ns >= busy_ns + ROUND_NS);
        pthread_mutex_lock(&monitor.mutex);
        busy_ns = look_at_all() ? now_ns : busy_ns;
        if (now_ns >= round_ns + ROUND_NS) {
            round_ns = now_ns;
            make_round(now_ns);
        }
        uint64_t doze_ns = plait_list_is_empty(&monitor.engines) ? IDLE_NAP_NS : ROUND_NS;
        pthread_mutex_unlock(&monitor.mutex);
        bool dozes = now_ns >= busy_ns + ROUND_NS;
        plait_doorbell_sleep(&monitor.bell, heard, dozes ? doze_ns : LOOK_NS);
    }
    return unused;
}

void plait_nvidia_monitor_alert(void)
{
    if (atomic_load(&monitor.is_dozing) && atomic_exchange(&monitor.is_dozing, false)) {
        plait_doorbell_ring(&monitor.bell);
    }
}

static plait_status start(const plait_cuda_device *device, plait_nvidia_occupancy **occupancy)
{
    if (!monitor.has_thread) {
        plait_list_start(&monitor.engines);
        PLAIT_TRY(plait_thread_start("plait-nvidia", run, NULL));
        monitor.has_thread = true;
    }
    gpu_record *gpu = monitor.gpus;
    while (gpu != NULL && gpu->device != device) {
        gpu = gpu->next;
    }
    if (gpu == NULL) {
        gpu = malloc(sizeof *gpu);
        if (gpu == NULL) {
            return plait_fail_memory("a GPU's record");
        }
        *gpu = (gpu_record){.next = monitor.gpus, .device = device};
        monitor.gpus = gpu;
    }
    *occupancy = &gpu->occupancy;
    return PLAIT_OK;
}

plait_status plait_nvidia_monitor_start(const plait_cuda_device *device,
                                        plait_nvidia_occupancy **occupancy)
{
    pthread_mutex_lock(&monitor.mutex);
    plait_status status = start(device, occupancy);
    pthread_mutex_unlock(&monitor.mutex);
    return status;
}

static bool is_any_being_freed(void)
{
    bool is_any = atomic_load(&monitor.strays) > 0;
    pthread_mutex_lock(&monitor.mutex);
    PLAIT_EACH (plait_nvidia, engine, &monitor.engines) {
        is_any = is_any || (atomic_load(&engine->is_ending) && !atomic_load(&engine->has_ended) &&
                            !atomic_load(&engine->awaits_graphs));
    }
    pthread_mutex_unlock(&monitor.mutex);
    return is_any;
}

/* An abort returns before NCCL has freed its communicator, as does a destroy while there are
 * graphs. That must neither go on nor begin while NCCL and CUDA are torn down. */
static void await_endings(void)
{
    pthread_mutex_lock(&monitor.mutex);
    monitor.is_exiting = true;
    pthread_mutex_unlock(&monitor.mutex);
    uint64_t until_ns = plait_now_ns() + EXIT_WAIT_NS;
    while (monitor.has_thread && is_any_being_freed() && plait_now_ns() < until_ns) {
        plait_sleep_ns(LOOK_NS);
    }
}

/* Handlers run from the latest back, and NCCL adds its own at the first use of each part. */
void plait_nvidia_monitor_guard_exit(void)
{
    if (!atomic_exchange(&monitor.has_exit_handler, true) && atexit(await_endings) != 0) {
        atomic_store(&monitor.has_exit_handler, false);
    }
}

void plait_nvidia_monitor_abort_stray(plait_nccl_comm *comm)
{
    plait_nvidia_monitor_guard_exit();
    pthread_mutex_lock(&monitor.mutex);
    bool aborts = !monitor.is_exiting && !plait_nvidia_lookout_is_dismissed();
    atomic_fetch_add(&monitor.strays, 1);
    pthread_mutex_unlock(&monitor.mutex);
    if (aborts) {
        plait_nccl.ncclCommAbort(comm);
    }
    atomic_fetch_sub(&monitor.strays, 1);
}

bool plait_nvidia_monitor_lets_free(plait_nvidia *engine)
{
    pthread_mutex_lock(&monitor.mutex);
    bool lets = !monitor.is_exiting;
    atomic_store(&engine->awaits_graphs, !lets);
    pthread_mutex_unlock(&monitor.mutex);
    return lets;
}

bool plait_nvidia_monitor_holds_back(const plait_nvidia *engine)
{
    pthread_mutex_lock(&monitor.mutex);
    bool holds_back = monitor.is_exiting && atomic_load(&engine->awaits_graphs);
    pthread_mutex_unlock(&monitor.mutex);
    return holds_back;
}

void plait_nvidia_monitor_adopt(plait_nvidia *engine)
{
    pthread_mutex_lock(&monitor.mutex);
    engine->is_open = engine->comm != NULL;
    plait_list_append(&monitor.engines, &engine->link);
    pthread_mutex_unlock(&monitor.mutex);
    plait_doorbell_ring(&monitor.bell);
}

void plait_nvidia_monitor_retire(plait_nvidia *engine)
{
    pthread_mutex_lock(&monitor.mutex);
    engine->is_open = false;
    pthread_mutex_unlock(&monitor.mutex);
}
