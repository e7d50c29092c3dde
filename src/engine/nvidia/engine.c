/* The life of an engine. */
#include "engine/cuda/nvml.h"
#include "engine/nvidia/state.h"

#include <stdlib.h>

/* Aborted kernels end at once, unless other work is ahead of them on their streams. */
#define WIND_DOWN_NS (1500 * PLAIT_MS)

/* A process that exits while NCCL is still freeing a communicator may crash. */
#define ENDING_NS (10 * PLAIT_SECOND)

/* A look that takes longer is held up in the driver. */
#define LOOK_PATIENCE_NS (10 * PLAIT_MS)

static plait_nvidia *blank_engine(const plait_team *team, const plait_cuda_device *device,
                                  plait_cuda_steward *steward)
{
    plait_nvidia *engine = calloc(1, sizeof *engine);
    if (engine == NULL) {
        return NULL;
    }
    engine->rank = team->rank;
    engine->size = team->size;
    engine->device = device;
    engine->steward = steward;
    engine->watch = team->watch;
    engine->guest.watch = team->watch;
    pthread_mutex_init(&engine->calling, NULL);
    pthread_mutex_init(&engine->ending, NULL);
    pthread_mutex_init(&engine->watching, NULL);
    pthread_mutex_init(&engine->mutex, NULL);
    return engine;
}

static plait_status find_alarms(const plait_team *team, plait_nvidia_tracker *tracker)
{
    const plait_atlas *atlas = team->atlas;
    int island = atlas->island_of[team->rank];
    int island_size = plait_island_size(atlas, island);
    tracker->alarms = calloc((size_t)island_size, sizeof *tracker->alarms);
    if (tracker->alarms == NULL) {
        return plait_fail_memory("an engine");
    }
    for (int step = 1; step < island_size; step++) {
        int rank = plait_island_member(atlas, island, atlas->position[team->rank] + step);
        tracker->alarms[tracker->alarm_count++] = plait_watch_alarm_of(team->watch, rank);
    }
    return PLAIT_OK;
}

/* All that allocates or loads comes first, since either may wait for a kernel that spins. */
static plait_status make_engine(const plait_team *team, plait_cuda_device *device,
                                plait_nvidia **made)
{
    plait_cuda_steward *steward = NULL;
    plait_nvidia_occupancy *occupancy = NULL;
    plait_nvidia_slate *slate = NULL;
    PLAIT_TRY(plait_cuda_device_load(device));
    PLAIT_TRY(plait_cuda_steward_get(device, &steward));
    PLAIT_TRY(plait_nvidia_monitor_start(device, &occupancy));
    PLAIT_TRY(plait_nvidia_slate_take(device, &slate));
    *made = blank_engine(team, device, steward);
    if (*made == NULL) {
        plait_nvidia_slate_return(slate);
        return plait_fail_memory("an engine");
    }
    plait_nvidia_tracker_start(&(*made)->tracker, slate, occupancy,
                               plait_watch_pace(team->watch, PLAIT_GPU_COLLECTIVES),
                               team->settings.value[PLAIT_SETTING_STATS] != PLAIT_STATS_OFF);
    (*made)->tracker.sees_arrivals = team->settings.value[PLAIT_SETTING_DIAGNOSIS] != 0;
    return PLAIT_OK;
}

static plait_status join_peers(plait_nvidia *engine, const plait_team *team,
                               const plait_nvidia_choice *choice)
{
    PLAIT_TRY(find_alarms(team, &engine->tracker));
    PLAIT_TRY(plait_nvidia_pairs_open(team, &engine->pairs));
    return plait_nvidia_comm_make(engine, team, choice);
}

static plait_status open_entered(const plait_team *team, plait_cuda_device *device,
                                 plait_nvidia **opened)
{
    plait_nvidia_choice choice;
    PLAIT_TRY(plait_nvidia_choose(team, device, &choice));
    if (!choice.is_nvidia) {
        return PLAIT_OK;
    }
    plait_nvidia *engine = NULL;
    PLAIT_TRY(make_engine(team, device, &engine));
    plait_status status = join_peers(engine, team, &choice);
    engine->holders = status == PLAIT_OK;
    plait_nvidia_monitor_adopt(engine);
    PLAIT_TRY(status);
    plait_cuda_steward_admit(engine->steward, &engine->guest);
    plait_watch_set_hook(team->watch, plait_nvidia_tick, engine);
    plait_watch_set_painter(team->watch, PLAIT_GPU_PAINTER, plait_nvidia_paint, engine);
    if (team->settings.value[PLAIT_SETTING_DIAGNOSIS] != 0) {
        plait_cuda_nvml_listen(plait_cuda_steward_vitals(engine->steward));
    }
    *opened = engine;
    return PLAIT_OK;
}

plait_status plait_nvidia_open(const plait_team *team, int device, plait_nvidia **engine)
{
    *engine = NULL;
    plait_cuda_device *found = NULL;
    plait_cuda_visit visit;
    PLAIT_TRY(plait_cuda_device_get(device, &found));
    PLAIT_TRY(plait_cuda_enter(found, &visit));
    plait_status status = open_entered(team, found, engine);
    plait_cuda_leave(&visit);
    return status;
}

void *plait_nvidia_handle(const plait_nvidia *engine)
{
    return atomic_load(&engine->is_ending) ? NULL : engine->comm;
}

bool plait_nvidia_is_quiet(plait_nvidia *engine)
{
    pthread_mutex_lock(&engine->mutex);
    plait_nvidia_tracker_look(&engine->tracker, plait_now_ns());
    bool quiet = plait_nvidia_tracker_is_quiet(&engine->tracker);
    pthread_mutex_unlock(&engine->mutex);
    return quiet;
}

/* Brings the record up to date, and tells whether its streams have nothing more to show. */
static bool has_settled(plait_nvidia *engine)
{
    plait_nvidia_beacons *beacons = engine->tracker.slate->beacons;
    plait_nvidia_beacons_catch_up(beacons, LOOK_PATIENCE_NS);
    return plait_nvidia_is_quiet(engine) || plait_nvidia_beacons_are_lost(beacons);
}

void plait_nvidia_examine(plait_nvidia *engine)
{
    if (!plait_nvidia_has_failed(engine)) {
        /* A call that the program has seen to finish must not fail by the abort that may follow. */
        (void)has_settled(engine);
        plait_cuda_steward_examine(engine->steward);
    }
}

void plait_nvidia_drain(plait_nvidia *engine)
{
    uint64_t nap_ns = PLAIT_FIRST_NAP_NS;
    while (!plait_nvidia_has_failed(engine) &&
           (!has_settled(engine) || plait_nvidia_is_about_to_fail(engine))) {
        plait_nap(&nap_ns);
    }
    plait_nvidia_examine(engine);
}

bool plait_nvidia_has_graphs(plait_nvidia *engine)
{
    pthread_mutex_lock(&engine->mutex);
    plait_nvidia_tracker_sweep(&engine->tracker, plait_now_ns());
    bool has_graphs = engine->tracker.capture_count > 0;
    pthread_mutex_unlock(&engine->mutex);
    return has_graphs;
}

/* Returns whether all calls have ended. */
static bool freeze(plait_nvidia *engine)
{
    pthread_mutex_lock(&engine->mutex);
    plait_nvidia_tracker_freeze(&engine->tracker, plait_now_ns());
    bool is_idle = plait_list_first(&engine->tracker.batches) == NULL;
    pthread_mutex_unlock(&engine->mutex);
    return is_idle;
}

/* Streams go on past aborted calls and mark them as left, so the record is frozen first. */
void plait_nvidia_release(plait_nvidia *engine)
{
    freeze(engine);
    plait_nvidia_comm_end(engine, true);
}

static void part_with_watch(plait_nvidia *engine)
{
    plait_watch_set_hook(engine->watch, NULL, NULL);
    plait_watch_set_painter(engine->watch, PLAIT_GPU_PAINTER, NULL, NULL);
    plait_cuda_steward_dismiss(engine->steward, &engine->guest);
    plait_nvidia_monitor_retire(engine);
    /* A peer's alarm keeps a batch from ending, so its request has to learn why. */
    if (!freeze(engine)) {
        plait_watch_adopt_failure(engine->watch);
    }
    plait_nvidia_audit_end(&engine->audit, engine->watch);
    plait_nvidia_pairs_close(engine->pairs);

    pthread_mutex_lock(&engine->watching);
    plait_error_keep(&engine->outcome, plait_watch_status(engine->watch));
    engine->watch = NULL;
    pthread_mutex_unlock(&engine->watching);
}

/* So that the caller can free the buffers of failed calls. NCCL keeps a communicator until the
 * graphs that captured its calls are gone, which may be later. A recovery revokes several times,
 * and the other ranks wait for it, so the limits are for all those times together. */
void plait_nvidia_wind_down(plait_nvidia *engine)
{
    const plait_cuda_vitals *vitals = plait_cuda_steward_vitals(engine->steward);
    uint64_t nap_ns = PLAIT_FIRST_NAP_NS;
    uint64_t since_ns = plait_now_ns() - engine->wound_down_ns;
    while (!has_settled(engine) && !plait_cuda_has_faulted(vitals) &&
           plait_now_ns() < since_ns + WIND_DOWN_NS) {
        plait_nap(&nap_ns);
    }
    bool can_end = plait_nvidia_is_quiet(engine) && !plait_nvidia_has_graphs(engine);
    while (can_end && !atomic_load(&engine->has_ended) &&
           !plait_nvidia_monitor_holds_back(engine) && plait_now_ns() < since_ns + ENDING_NS) {
        plait_nap(&nap_ns);
    }
    engine->wound_down_ns = plait_now_ns() - since_ns;
}

void plait_nvidia_close(plait_nvidia *engine)
{
    plait_error callers;
    plait_error_keep(&callers, PLAIT_ERR_USAGE);
    part_with_watch(engine);
    plait_nvidia_comm_end(engine, engine->outcome.status != PLAIT_OK);
    plait_nvidia_wind_down(engine);
    atomic_fetch_sub(&engine->holders, 1);
    (void)plait_error_raise(&callers);
}
