#include "link/shm/outbox.h"

#include "base/error.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Up to here each thread gets rings of its own, so that threads do not take each other's in turn.
 */
#define BUDGET_BYTES (8 * PLAIT_MIB)

/* Beyond the budget, a ring that nobody has written for this long goes back to the system. */
#define UNUSED_NS PLAIT_SECOND

/* A pocket has room for two payloads like its first, and is at most this part of a ring. */
#define LEAST_POCKET_BYTES (4 * PLAIT_KIB)
#define POCKETS_IN_A_RING 8

typedef struct plait_ring {
    struct plait_ring *next;
    struct plait_ring **link; /* What points to it in its list. */
    plait_extent extent;
    size_t capacity;
    plait_outbox *holder; /* Null if free. */
    pthread_t thread;     /* That took it last. */
    uint64_t head_seen;   /* The holder's, when plait_outbox_trim() last saw it change. */
    uint64_t seen_ns;
} ring;

static struct ring_pool {
    pthread_mutex_t mutex;
    ring *first;
    size_t bytes; /* Of those. */
    ring *first_pocket;
} pool = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void forget_in_child(void)
{
    pool = (struct ring_pool){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static uint64_t oldest_mark(const plait_channel *channel)
{
    if (channel->acknowledged == channel->sent) {
        return UINT64_MAX;
    }
    return channel->outbox_marks[channel->acknowledged % PLAIT_CHANNEL_DEPTH];
}

static int reader_at(const plait_outbox *outbox, int place)
{
    return outbox->readers != NULL ? outbox->readers[place] : place;
}

static uint64_t find_tail(plait_outbox *outbox)
{
    uint64_t tail = outbox->head;
    for (int i = 0; i < outbox->channel_count; i++) {
        plait_channel *channel = &outbox->channels[reader_at(outbox, i)];
        if (!plait_channel_is_drained(channel)) {
            tail = plait_min(tail, oldest_mark(channel));
        }
    }
    return tail;
}

int plait_outbox_laggard(const plait_outbox *outbox)
{
    int laggard = -1;
    uint64_t oldest = UINT64_MAX;
    for (int i = 0; i < outbox->channel_count; i++) {
        int reader = reader_at(outbox, i);
        if (oldest_mark(&outbox->channels[reader]) < oldest) {
            oldest = oldest_mark(&outbox->channels[reader]);
            laggard = reader;
        }
    }
    return laggard;
}

/* Takes a ring or pocket from an outbox whose guard is held, if no peer reads it. */
static bool take_if_idle(const ring *wanted)
{
    plait_outbox *holder = wanted->holder;
    if (find_tail(holder) != holder->head) {
        return false;
    }
    if (holder->ring.start == wanted->extent.start) {
        holder->ring.start = NULL;
        holder->limit = 0;
    }
    if (holder->pocket == wanted) {
        holder->pocket = NULL;
    }
    return true;
}

/* Takes a ring from its holder, if that is idle. The taker holds its own guard. */
static bool dispossess(ring *wanted, const plait_outbox *taker)
{
    plait_outbox *holder = wanted->holder;
    bool guarded = holder->guard == taker->guard;
    if (!guarded && !plait_lock_try(holder->guard)) {
        return false;
    }
    bool idle = take_if_idle(wanted);
    if (!guarded) {
        plait_lock_give(holder->guard);
    }
    return idle;
}

static ring *find_free(size_t capacity)
{
    ring *candidate = pool.first;
    while (candidate != NULL && (candidate->capacity != capacity || candidate->holder != NULL)) {
        candidate = candidate->next;
    }
    return candidate;
}

static ring *find_idle(const plait_outbox *taker)
{
    bool any_thread = pool.bytes + taker->capacity > BUDGET_BYTES;
    for (ring *candidate = pool.first; candidate != NULL; candidate = candidate->next) {
        bool allowed = any_thread || pthread_equal(candidate->thread, pthread_self());
        if (allowed && candidate->capacity == taker->capacity && dispossess(candidate, taker)) {
            return candidate;
        }
    }
    return NULL;
}

static plait_status add_ring(size_t capacity, ring **list)
{
    ring *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return plait_fail_memory("an outbox");
    }
    plait_status status = plait_arena_alloc(capacity, PLAIT_FOR_LIBRARY, &made->extent);
    if (status != PLAIT_OK) {
        free(made);
        return status;
    }
    /* Small messages would otherwise pay for a page fault now and then, for thousands of calls. */
    memset(made->extent.start, 0, capacity);
    made->capacity = capacity;
    made->next = *list;
    made->link = list;
    if (made->next != NULL) {
        made->next->link = &made->next;
    }
    *list = made;
    return PLAIT_OK;
}

static void hold(plait_outbox *outbox, ring *taken)
{
    taken->holder = outbox;
    taken->thread = pthread_self();
    outbox->ring = taken->extent;
    outbox->ring_bytes = taken->capacity;
}

static bool is_in_pocket(const plait_outbox *outbox)
{
    return outbox->pocket != NULL && outbox->ring.start == outbox->pocket->extent.start;
}

/* 0 if a ring is what it needs. */
static size_t new_pocket_bytes(const plait_outbox *outbox, size_t footprint)
{
    size_t bytes = LEAST_POCKET_BYTES;
    while (bytes < 2 * footprint) {
        bytes *= 2;
    }
    bool is_needed = outbox->pocket == NULL && pool.bytes + outbox->capacity > BUDGET_BYTES;
    return is_needed && bytes <= outbox->capacity / POCKETS_IN_A_RING ? bytes : 0;
}

static plait_status take_new(plait_outbox *outbox, size_t footprint)
{
    size_t pocket_bytes = new_pocket_bytes(outbox, footprint);
    if (pocket_bytes != 0) {
        PLAIT_TRY(add_ring(pocket_bytes, &pool.first_pocket));
        outbox->pocket = pool.first_pocket;
        hold(outbox, outbox->pocket);
        return PLAIT_OK;
    }
    PLAIT_TRY(add_ring(outbox->capacity, &pool.first));
    pool.bytes += outbox->capacity;
    hold(outbox, pool.first);
    return PLAIT_OK;
}

static plait_status take_ring(plait_outbox *outbox, size_t footprint)
{
    pthread_mutex_lock(&pool.mutex);
    ring *taken = find_free(outbox->capacity);
    if (taken == NULL) {
        taken = find_idle(outbox);
    }
    plait_status status = PLAIT_OK;
    if (taken != NULL) {
        hold(outbox, taken);
    } else {
        status = take_new(outbox, footprint);
    }
    pthread_mutex_unlock(&pool.mutex);
    return status;
}

/* What peers have yet to release of a pocket goes on counting, as if it lay in the ring. */
plait_status plait_outbox_make_room(plait_outbox *outbox, size_t footprint)
{
    uint64_t tail = find_tail(outbox);
    bool outgrows_pocket =
        is_in_pocket(outbox) &&
        (footprint > outbox->ring_bytes ||
         plait_outbox_next_start(outbox, footprint) + footprint > tail + outbox->ring_bytes);
    if (outbox->ring.start == NULL || outgrows_pocket) {
        PLAIT_TRY(take_ring(outbox, footprint));
    }
    outbox->limit = tail + outbox->ring_bytes;
    return PLAIT_OK;
}

/* Returns its capacity. */
static size_t remove_ring(ring **link)
{
    ring *removed = *link;
    size_t capacity = removed->capacity;
    *link = removed->next;
    if (removed->next != NULL) {
        removed->next->link = link;
    }
    plait_arena_free(removed->extent.start, PLAIT_FOR_LIBRARY);
    free(removed);
    return capacity;
}

/* Null if it holds none. */
static ring *ring_held_by(const plait_outbox *holder)
{
    ring *held = holder->ring.start != NULL ? pool.first : NULL;
    while (held != NULL && held->holder != holder) {
        held = held->next;
    }
    return held;
}

void plait_outbox_close(plait_outbox *outbox)
{
    pthread_mutex_lock(&pool.mutex);
    ring *held = ring_held_by(outbox);
    if (held != NULL) {
        held->holder = NULL;
        if (pool.bytes > BUDGET_BYTES) {
            pool.bytes -= remove_ring(held->link);
        }
    }
    if (outbox->pocket != NULL) {
        remove_ring(outbox->pocket->link);
        outbox->pocket = NULL;
    }
    pthread_mutex_unlock(&pool.mutex);
}

static bool take_if_unused(ring *candidate, uint64_t now_ns)
{
    plait_outbox *holder = candidate->holder;
    if (holder == NULL) {
        return true;
    }
    if (!plait_lock_try(holder->guard)) {
        return false;
    }
    if (candidate->seen_ns == 0 || candidate->head_seen != holder->head) {
        candidate->head_seen = holder->head;
        candidate->seen_ns = now_ns;
    }
    bool taken = now_ns - candidate->seen_ns >= UNUSED_NS && take_if_idle(candidate);
    plait_lock_give(holder->guard);
    return taken;
}

void plait_outbox_trim(uint64_t now_ns)
{
    pthread_mutex_lock(&pool.mutex);
    ring **link = &pool.first;
    while (*link != NULL && pool.bytes > BUDGET_BYTES) {
        if (take_if_unused(*link, now_ns)) {
            pool.bytes -= remove_ring(link);
        } else {
            link = &(*link)->next;
        }
    }
    link = &pool.first_pocket;
    while (*link != NULL) {
        if (take_if_unused(*link, now_ns)) {
            remove_ring(link);
        } else {
            link = &(*link)->next;
        }
    }
    pthread_mutex_unlock(&pool.mutex);
}
