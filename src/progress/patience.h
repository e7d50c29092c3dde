/* How a thread waits: it spins, then yields, then sleeps. */
#ifndef PLAIT_PROGRESS_PATIENCE_H
#define PLAIT_PROGRESS_PATIENCE_H

#include "base/sync.h"

/* Some microseconds: long enough for a peer that is at work on a chunk. */
#define PLAIT_SPINS 400

/* Being woken costs the sleeper some 50 us and its peer a system call: a hundredth of this. */
#define PLAIT_YIELD_NS (5 * PLAIT_MS)

/* With more ranks than cores, those that yield for longer only delay the ones that have work. */
#define PLAIT_CROWDED_YIELD_NS (100 * PLAIT_US)

/* A sender looks for sleepers with no fence, which keeps one off the data path. So it can miss a
 * thread that lies down at that very moment, and the first sleep is short. The later ones end in
 * time to notice a deadline or a rank that is gone. */
#define PLAIT_FIRST_SLEEP_NS (200 * PLAIT_US)
#define PLAIT_SLEEP_NS (25 * PLAIT_MS)

typedef struct plait_patience {
    unsigned spins; /* Left. */
    uint64_t yield_ns;
    uint64_t since_ns; /* When the spinning ended; 0 before. */
} plait_patience;

/* With more ranks than cores the peer probably needs this very core, so there is no spinning.
 * Beside a look at the sockets a yield costs little, and the kernel's own work needs cores. */
static inline plait_patience plait_patience_start(bool crowded, bool networked)
{
    return (plait_patience){
        .spins = crowded || networked ? 0 : PLAIT_SPINS,
        .yield_ns = crowded && !networked ? PLAIT_CROWDED_YIELD_NS : PLAIT_YIELD_NS,
    };
}

/* Lets a moment pass. False, at once, when it is time to sleep instead. */
static inline bool plait_patience_pause(plait_patience *patience)
{
    if (patience->spins > 0) {
        patience->spins--;
        plait_relax();
        return true;
    }
    uint64_t now_ns = plait_now_ns();
    if (patience->since_ns == 0) {
        patience->since_ns = now_ns;
    }
    if (now_ns - patience->since_ns > patience->yield_ns) {
        return false;
    }
    sched_yield();
    return true;
}

#endif
