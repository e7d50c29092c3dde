#include "engine/host/gang.h"

#include "base/clock.h"
#include "base/sync.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

/* Parts are multiples of this, so no two threads write one pair of lines in a ring. */
#define PART_UNIT_BYTES (4 * PLAIT_KIB)

/* More would get no part of the longest move. */
#define MOST_HANDS 31

/* Threads that are awake come within this many looks, a few µs. */
#define ARRIVAL_LOOKS 100

/* A wait this long means that the other thread has no core. */
#define LOOKS_BEFORE_YIELDING 4096

/* Threads that are asleep or have no cores cost far more than they save. So a gang keeps an
 * account. Once that is overdrawn it rests, for so long that its losses stay near 1%. */
#define MOST_SAVED_NS ((int64_t)(20 * PLAIT_MS))
#define MOST_LOST_NS ((int64_t)PLAIT_MS)
#define REST_FOR_LOSS 100
#define LONGEST_REST_NS (10 * PLAIT_SECOND)

static _Thread_local struct gang {
    int count;
    plait_fan_out *fan_out;
    void *context;
    int64_t saved_ns;
    uint64_t rests_until_ns;
} gang;

/* The foreman sets `work` last, with release. The hand clears it so, once its part is written. */
typedef struct hand {
    _Alignas(2 * PLAIT_LINE_BYTES) _Atomic(const plait_gang_work *) work;
    size_t offset;
    size_t bytes;
} hand;

struct plait_shift {
    hand hands[MOST_HANDS];
    atomic_int arrivals; /* Each takes the next place, and stays until the shift is over. */
    atomic_bool is_over;

    /* The foreman's own. */
    _Alignas(2 * PLAIT_LINE_BYTES) plait_foreman *foreman;
    void *argument;
    int expected;
    int64_t saved_ns;
    uint64_t led_ns;
};

/* A child has none of its parent's other threads. */
static void forget_in_child(void)
{
    gang.count = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

void plait_gang_lend(int count, plait_fan_out *fan_out, void *context)
{
    gang.count = fan_out != NULL ? count : 0;
    gang.fan_out = fan_out;
    gang.context = context;
}

bool plait_gang_is_ready(void)
{
    return gang.count > 1 && plait_now_ns() >= gang.rests_until_ns;
}

/* ---- Parts ---------------------------------------------------------------------------------- */

static plait_target target_at(plait_target whole, size_t offset)
{
    char *start = whole.start != NULL ? (char *)whole.start + offset : NULL;
    return (plait_target){start, whole.streaming};
}

static void compute(const plait_gang_work *work, size_t offset, size_t bytes)
{
    plait_reduction part = work->whole;
    part.first = target_at(part.first, offset);
    part.second = target_at(part.second, offset);
    if (work->reduce == NULL) {
        work->copy(part.first, part.second, (const char *)part.sources[0] + offset, bytes);
        return;
    }
    const void *sources[PLAIT_MAX_ISLAND_RANKS];
    for (int i = 0; i < part.source_count; i++) {
        sources[i] = (const char *)part.sources[i] + offset;
    }
    part.sources = sources;
    part.count = bytes >> work->type_shift;
    work->reduce(&part);
}

static void idle(unsigned looks)
{
    if (looks < LOOKS_BEFORE_YIELDING) {
        plait_relax();
    } else {
        sched_yield();
    }
}

static void serve(plait_shift *shift)
{
    int place = atomic_fetch_add(&shift->arrivals, 1);
    if (place >= MOST_HANDS) {
        return;
    }
    hand *self = &shift->hands[place];
    for (unsigned looks = 0; !atomic_load(&shift->is_over); looks++) {
        const plait_gang_work *work = atomic_load_explicit(&self->work, memory_order_acquire);
        if (work != NULL) {
            compute(work, self->offset, self->bytes);
            atomic_store_explicit(&self->work, NULL, memory_order_release);
            looks = 0;
        }
        idle(looks);
    }
}

/* The first part is the foreman's. Returns how many hands have one. */
static size_t deal(plait_shift *shift, const plait_gang_work *work, size_t bytes, size_t part_bytes)
{
    size_t count = 0;
    for (size_t offset = part_bytes; offset < bytes; offset += part_bytes) {
        hand *next = &shift->hands[count++];
        next->offset = offset;
        next->bytes = plait_min(bytes - offset, part_bytes);
        atomic_store_explicit(&next->work, work, memory_order_release);
    }
    return count;
}

static void await(const hand *busy)
{
    for (unsigned looks = 0; atomic_load_explicit(&busy->work, memory_order_acquire) != NULL;) {
        idle(looks++);
    }
}

/* What the foreman's part took, times the other parts, is taken to be what one thread would add. */
void plait_shift_share(plait_shift *shift, const plait_gang_work *work)
{
    size_t bytes = work->whole.count << work->type_shift;
    size_t threads = 1 + plait_min((size_t)atomic_load(&shift->arrivals), MOST_HANDS);
    size_t part_bytes = plait_round_up(plait_divide_up(bytes, threads), PART_UNIT_BYTES);
    size_t busy = deal(shift, work, bytes, part_bytes);
    uint64_t started_ns = plait_now_ns();
    compute(work, 0, plait_min(bytes, part_bytes));
    uint64_t ended_ns = plait_now_ns();
    for (size_t i = 0; i < busy; i++) {
        await(&shift->hands[i]);
    }
    /* A part that took a millisecond was interrupted. */
    uint64_t own_ns = ended_ns - started_ns < PLAIT_MS ? ended_ns - started_ns : 0;
    shift->saved_ns += (int64_t)(own_ns * busy) - (int64_t)(plait_now_ns() - ended_ns);
}

/* ---- Shifts --------------------------------------------------------------------------------- */

static void lead(plait_shift *shift)
{
    for (int i = 0; i < ARRIVAL_LOOKS && atomic_load(&shift->arrivals) < shift->expected; i++) {
        plait_relax();
    }
    uint64_t started_ns = plait_now_ns();
    shift->foreman(shift, shift->argument);
    atomic_store(&shift->is_over, true);
    shift->led_ns = plait_now_ns() - started_ns;
}

static void take_part(void *shift, int index)
{
    if (index == 0) {
        lead(shift);
    } else {
        serve(shift);
    }
}

static void keep_account(int64_t saved_ns, uint64_t now_ns)
{
    gang.saved_ns += saved_ns;
    if (gang.saved_ns > MOST_SAVED_NS) {
        gang.saved_ns = MOST_SAVED_NS;
    } else if (gang.saved_ns < -MOST_LOST_NS) {
        uint64_t rest_ns = REST_FOR_LOSS * (uint64_t)-gang.saved_ns;
        gang.rests_until_ns = now_ns + plait_min(rest_ns, LONGEST_REST_NS);
        gang.saved_ns = 0;
    }
}

void plait_gang_muster(plait_foreman *foreman, void *argument)
{
    plait_shift shift = {.foreman = foreman, .argument = argument, .expected = gang.count - 1};
    uint64_t started_ns = plait_now_ns();
    gang.fan_out(gang.context, gang.count, take_part, &shift);
    uint64_t now_ns = plait_now_ns();
    keep_account(shift.saved_ns - (int64_t)(now_ns - started_ns - shift.led_ns), now_ns);
}
