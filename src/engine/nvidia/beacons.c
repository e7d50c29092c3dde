#include "engine/nvidia/beacons.h"

#include "base/clock.h"
#include "base/sync.h"
#include "base/system.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#define LOOK_NS PLAIT_MS
#define DOZE_AFTER_NS (100 * PLAIT_MS)
#define DOZE_NS (3600 * PLAIT_SECOND)
#define STALE_NS PLAIT_SECOND

typedef struct beacon {
    struct beacon *next;
    CUevent event;
    unsigned long long stream_id;
    uint32_t *word;
    uint32_t value;
} beacon;

struct plait_nvidia_beacons {
    plait_nvidia_beacons *next;
    const plait_cuda_device *device;

    /* Guards the lists. The beacons that it has counted do not change until they are taken off. */
    plait_lock lock;
    beacon *first;
    beacon *last;
    _Atomic size_t count;
    beacon *spare;

    pthread_mutex_t looking; /* Only its holder takes beacons off. */
    _Atomic uint64_t looks;  /* Counts their starts and their ends. */
    atomic_bool is_lost;     /* With its context. */
};

static struct lookout_state {
    pthread_mutex_t mutex; /* For adding a series. */
    plait_nvidia_beacons *_Atomic first;
    plait_doorbell bell;
    atomic_bool is_dozing;
    atomic_bool is_dismissed;
    _Atomic uint64_t looking_since_ns; /* 0 between its rounds. */
} lookout = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void forget_in_child(void)
{
    lookout = (struct lookout_state){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

/* ---- Looking ---- */

static bool is_passed(plait_nvidia_beacons *series, const beacon *point)
{
    CUresult result = plait_cu.cuEventQuery(point->event);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) {
        series->is_lost = plait_cuda_device_fault(series->device) != CUDA_SUCCESS;
    }
    return result == CUDA_SUCCESS;
}

static const beacon *skip(const beacon *point, size_t count)
{
    while (count-- > 0) {
        point = point->next;
    }
    return point;
}

/* How many of them lie on the first one's stream, in a row. */
static size_t count_on_one_stream(const beacon *first, size_t count)
{
    size_t run = 1;
    for (const beacon *point = first; run < count; point = point->next, run++) {
        if (point->next->stream_id != first->stream_id) {
            break;
        }
    }
    return run;
}

/* Of beacons on one stream, the first of which has been passed. Each question takes a lock that the
 * program's launches need, so it bisects. */
static size_t count_passed(plait_nvidia_beacons *series, const beacon *first, size_t count)
{
    size_t passed = 1;
    while (passed < count) {
        size_t middle = passed + (count - passed) / 2;
        if (is_passed(series, skip(first, middle))) {
            passed = middle + 1;
        } else {
            count = middle;
        }
    }
    return passed;
}

static void take_off(plait_nvidia_beacons *series, beacon *first, size_t count)
{
    beacon *last = first;
    for (size_t i = 0; i < count; i++) {
        last = i > 0 ? last->next : first;
        __atomic_store_n(last->word, last->value, __ATOMIC_RELEASE);
    }
    plait_lock_take(&series->lock);
    series->first = last->next;
    series->count -= count;
    last->next = series->spare;
    series->spare = first;
    plait_lock_give(&series->lock);
}

static void look_entered(plait_nvidia_beacons *series)
{
    for (size_t left = series->count; left > 0;) {
        beacon *first = series->first;
        if (!is_passed(series, first)) {
            return;
        }
        size_t run = count_on_one_stream(first, left);
        size_t passed = count_passed(series, first, run);
        take_off(series, first, passed);
        left = passed < run ? 0 : left - run;
    }
}

/* `looking` is held. */
static void look(plait_nvidia_beacons *series)
{
    plait_cuda_visit visit;
    if (plait_cuda_enter(series->device, &visit) != PLAIT_OK) {
        series->is_lost = plait_cuda_device_health(series->device) != PLAIT_OK;
        return;
    }
    series->looks++;
    look_entered(series);
    series->looks++;
    plait_cuda_leave(&visit);
}

static bool needs_looks(const plait_nvidia_beacons *series)
{
    return series->count > 0 && !series->is_lost;
}

static void look_for_the_lookout(plait_nvidia_beacons *series)
{
    if (needs_looks(series) && pthread_mutex_trylock(&series->looking) == 0) {
        look(series);
        pthread_mutex_unlock(&series->looking);
    }
}

/* ---- The lookout ---- */

/* Returns whether any series had beacons. */
static bool make_round(uint64_t now_ns)
{
    bool is_busy = false;
    lookout.looking_since_ns = now_ns;
    for (plait_nvidia_beacons *series = lookout.first; series != NULL; series = series->next) {
        if (needs_looks(series) && !lookout.is_dismissed) {
            is_busy = true;
            pthread_mutex_lock(&series->looking);
            look(series);
            pthread_mutex_unlock(&series->looking);
        }
    }
    lookout.looking_since_ns = 0;
    return is_busy;
}

static void *run(void *unused)
{
    plait_thread_become_background();
    uint64_t busy_ns = 0;
    for (;;) {
        uint32_t heard = plait_doorbell_listen(&lookout.bell);
        uint64_t now_ns = plait_now_ns();
        /* Before the round: either that finds a new beacon, or whoever placed it finds this. */
        lookout.is_dozing = now_ns >= busy_ns + DOZE_AFTER_NS;
        busy_ns = make_round(now_ns) ? now_ns : busy_ns;
        bool dozes = now_ns >= busy_ns + DOZE_AFTER_NS;
        plait_doorbell_sleep(&lookout.bell, heard, dozes ? DOZE_NS : LOOK_NS);
    }
    return unused;
}

bool plait_nvidia_beacons_are_stale(uint64_t now_ns)
{
    uint64_t since_ns = lookout.looking_since_ns;
    return since_ns != 0 && now_ns >= since_ns + STALE_NS;
}

bool plait_nvidia_beacons_are_lost(const plait_nvidia_beacons *beacons)
{
    return beacons->is_lost;
}

uint64_t plait_nvidia_beacons_next_look(const plait_nvidia_beacons *beacons)
{
    uint64_t looks = beacons->looks;
    return looks + looks % 2 + 2;
}

bool plait_nvidia_beacons_owe_look(const plait_nvidia_beacons *beacons, uint64_t look)
{
    return beacons->looks < look && needs_looks(beacons) && !lookout.is_dismissed &&
           !plait_nvidia_beacons_are_stale(plait_now_ns());
}

void plait_nvidia_beacons_catch_up(plait_nvidia_beacons *beacons, uint64_t patience_ns)
{
    if (lookout.is_dismissed) {
        look_for_the_lookout(beacons);
        return;
    }
    uint64_t look = plait_nvidia_beacons_next_look(beacons);
    uint64_t until_ns = plait_now_ns() + patience_ns;
    if (needs_looks(beacons)) {
        plait_doorbell_ring(&lookout.bell);
    }
    while (plait_nvidia_beacons_owe_look(beacons, look) && plait_now_ns() < until_ns) {
        sched_yield();
    }
}

/* It must be out of the driver when that is torn down. */
static void dismiss(void)
{
    lookout.is_dismissed = true;
    while (lookout.looking_since_ns != 0 && !plait_nvidia_beacons_are_stale(plait_now_ns())) {
        plait_sleep_ns(LOOK_NS);
    }
}

bool plait_nvidia_lookout_is_dismissed(void)
{
    return lookout.is_dismissed;
}

static plait_status add_series(plait_nvidia_beacons *series)
{
    if (lookout.first == NULL) {
        PLAIT_TRY(plait_thread_start("plait-nvidia", run, NULL));
        atexit(dismiss); /* Later than the driver's own handlers, so it runs before them. */
    }
    series->next = lookout.first;
    lookout.first = series;
    return PLAIT_OK;
}

plait_status plait_nvidia_beacons_make(const plait_cuda_device *device,
                                       plait_nvidia_beacons **beacons)
{
    plait_nvidia_beacons *made = malloc(sizeof *made);
    if (made == NULL) {
        return plait_fail_memory("the marks of GPU calls");
    }
    *made = (plait_nvidia_beacons){.device = device, .looking = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&lookout.mutex);
    plait_status status = add_series(made);
    pthread_mutex_unlock(&lookout.mutex);
    if (status != PLAIT_OK) {
        free(made);
        return status;
    }
    *beacons = made;
    return PLAIT_OK;
}

/* ---- Placing ---- */

static plait_status take_spare(plait_nvidia_beacons *series, beacon **taken)
{
    plait_lock_take(&series->lock);
    *taken = series->spare;
    if (*taken != NULL) {
        series->spare = (*taken)->next;
    }
    plait_lock_give(&series->lock);
    if (*taken != NULL) {
        return PLAIT_OK;
    }
    *taken = malloc(sizeof **taken);
    if (*taken == NULL) {
        return plait_fail_memory("the mark of a GPU call");
    }
    plait_status status = PLAIT_CU(cuEventCreate, &(*taken)->event, CU_EVENT_DISABLE_TIMING);
    if (status != PLAIT_OK) {
        free(*taken);
    }
    return status;
}

static void append(plait_nvidia_beacons *series, beacon *point)
{
    plait_lock_take(&series->lock);
    *(series->count > 0 ? &series->last->next : &series->first) = point;
    series->last = point;
    series->count++;
    plait_lock_give(&series->lock);
    if (lookout.is_dozing && atomic_exchange(&lookout.is_dozing, false)) {
        plait_doorbell_ring(&lookout.bell);
    }
}

plait_status plait_nvidia_beacons_place(plait_nvidia_beacons *beacons,
                                        const plait_cuda_target *target, uint32_t *word,
                                        uint32_t value)
{
    beacon *point = NULL;
    PLAIT_TRY(take_spare(beacons, &point));
    plait_status status = PLAIT_CU(cuEventRecord, point->event, target->stream);
    if (status != PLAIT_OK) {
        plait_cu.cuEventDestroy(point->event);
        free(point);
        return status;
    }
    *point = (beacon){.event = point->event, .stream_id = target->stream_id, .value = value};
    point->word = word;
    append(beacons, point);
    return PLAIT_OK;
}
