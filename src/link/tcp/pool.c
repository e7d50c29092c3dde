/* Payloads. Freed ones are kept by size, since fresh memory costs a fault for every page, and the
 * one freed last is still in the cache. */
#include "link/tcp/pool.h"

#include "base/sync.h"

#include <pthread.h>
#include <stdlib.h>

#define SMALLEST_BITS 6
#define SIZES 15

#ifdef __SANITIZE_ADDRESS__
#define MOST_KEPT_BYTES 0 /* So that a use after the last drop is seen. */
#else
#define MOST_KEPT_BYTES (32 * PLAIT_MIB)
#endif

typedef struct block {
    _Alignas(PLAIT_LINE_BYTES) struct block *next;
    atomic_uint holds;
    unsigned size;
} block;

static struct pool_state {
    plait_lock lock;
    block *kept[SIZES];
    size_t kept_bytes;
} pool;

static void forget_in_child(void)
{
    pool = (struct pool_state){0};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static size_t bytes_of(unsigned size)
{
    return (size_t)1 << (SMALLEST_BITS + size);
}

static block *take_kept(unsigned size)
{
    plait_lock_take(&pool.lock);
    block *taken = pool.kept[size];
    if (taken != NULL) {
        pool.kept[size] = taken->next;
        pool.kept_bytes -= bytes_of(size);
    }
    plait_lock_give(&pool.lock);
    return taken;
}

static bool keep(block *freed)
{
    plait_lock_take(&pool.lock);
    size_t total = pool.kept_bytes + bytes_of(freed->size);
    bool has_room = total <= MOST_KEPT_BYTES;
    if (has_room) {
        freed->next = pool.kept[freed->size];
        pool.kept[freed->size] = freed;
        pool.kept_bytes = total;
    }
    plait_lock_give(&pool.lock);
    return has_room;
}

void *plait_payload_make(size_t bytes)
{
    unsigned size = 0;
    while (size < SIZES && bytes_of(size) < bytes) {
        size++;
    }
    block *made = size < SIZES ? take_kept(size) : NULL;
    if (made == NULL) {
        size_t room = size < SIZES ? bytes_of(size) : plait_round_up(bytes, sizeof(block));
        made = aligned_alloc(sizeof(block), sizeof(block) + room);
    }
    if (made == NULL) {
        return NULL;
    }
    made->size = size;
    atomic_init(&made->holds, 1);
    return made + 1;
}

void *plait_payload_hold(const void *payload)
{
    block *held = (block *)payload - 1;
    atomic_fetch_add_explicit(&held->holds, 1, memory_order_relaxed);
    return held + 1;
}

void plait_payload_drop(void *payload)
{
    if (payload == NULL) {
        return;
    }
    block *held = (block *)payload - 1;
    if (atomic_fetch_sub_explicit(&held->holds, 1, memory_order_acq_rel) == 1 &&
        (held->size == SIZES || !keep(held))) {
        free(held);
    }
}
