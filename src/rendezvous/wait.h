/* What a loop is about to wait for. Each of its parts adds its own, and afterwards tries all that
 * it has in hand, which never blocks. */
#ifndef PLAIT_RENDEZVOUS_WAIT_H
#define PLAIT_RENDEZVOUS_WAIT_H

#include "base/clock.h"
#include "base/socket.h"

typedef struct plait_wait_set {
    uint64_t until_ns;
    size_t count;
    struct pollfd fds[PLAIT_MAX_RANKS + 256];
} plait_wait_set;

static inline void plait_wait_start(plait_wait_set *set, uint64_t until_ns)
{
    set->until_ns = until_ns;
    set->count = 0;
}

/* Ignores -1. */
static inline void plait_wait_for(plait_wait_set *set, int fd, short events)
{
    if (fd >= 0 && set->count < PLAIT_COUNT_OF(set->fds)) {
        set->fds[set->count++] = (struct pollfd){.fd = fd, .events = events};
    }
}

static inline void plait_wait_until(plait_wait_set *set, uint64_t time_ns)
{
    set->until_ns = plait_min(set->until_ns, time_ns);
}

static inline int plait_wait_run(plait_wait_set *set)
{
    return plait_poll_until(set->fds, set->count, set->until_ns);
}

/* A wait of half the time allowed, or of a minute, is worth a line that says for whom. One of under
 * a second is not. */
static inline uint64_t plait_time_to_warn(uint64_t started_ns, uint64_t timeout_ns)
{
    uint64_t half_ns = plait_min(timeout_ns / 2, 60 * PLAIT_SECOND);
    return half_ns >= PLAIT_SECOND ? started_ns + half_ns : UINT64_MAX;
}

/* Between two looks at a file or a store, which many ranks share. */
static inline uint64_t plait_pause_after(uint64_t waited_ns)
{
    return plait_min(2 * PLAIT_MS + waited_ns / 4, 250 * PLAIT_MS);
}

#endif
