/* The small synchronisation tools that libc lacks. */
#ifndef PLAIT_BASE_SYNC_H
#define PLAIT_BASE_SYNC_H

#include "base/clock.h"
#include "base/portable.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

/* One turn of a spin loop. */
static inline void plait_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* Starts taking a cache line from whoever has read it, so that a later store need not wait. */
static inline void plait_prefetch_for_write(const void *address)
{
#if defined(__x86_64__)
    /* The builtin gives this instruction only under -mprfchw; processors without it ignore it. */
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* ThreadSanitizer refuses fences. Ours order only relaxed atomics, which it does not judge. */
static inline void plait_fence(memory_order order)
{
#ifdef __SANITIZE_THREAD__
    atomic_signal_fence(order);
#else
    atomic_thread_fence(order);
#endif
}

/* For short stretches that never wait for a peer. Unlocking is one store, and the last access. */
typedef struct plait_lock {
    atomic_bool held;
} plait_lock;

static inline bool plait_lock_try(plait_lock *lock)
{
    return !atomic_load_explicit(&lock->held, memory_order_relaxed) &&
           !atomic_exchange_explicit(&lock->held, true, memory_order_acquire);
}

static inline void plait_lock_take(plait_lock *lock)
{
    while (!plait_lock_try(lock)) {
        sched_yield();
    }
}

static inline void plait_lock_give(plait_lock *lock)
{
    atomic_store_explicit(&lock->held, false, memory_order_release);
}

/* Wakes sleepers, also in other processes. A sleeper listens, looks for work, and then sleeps on
 * what it heard; a ring at any point after listening ends the sleep. */
typedef struct plait_doorbell {
    _Atomic uint32_t rings;
} plait_doorbell;

static inline uint32_t plait_doorbell_listen(plait_doorbell *bell)
{
    return atomic_load(&bell->rings);
}

static inline void plait_doorbell_sleep(plait_doorbell *bell, uint32_t heard, uint64_t limit_ns)
{
    struct timespec limit = plait_timespec(limit_ns);
    syscall(SYS_futex, &bell->rings, FUTEX_WAIT, heard, &limit, NULL, 0);
}

static inline void plait_doorbell_ring(plait_doorbell *bell)
{
    atomic_fetch_add(&bell->rings, 1);
    syscall(SYS_futex, &bell->rings, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

#endif
