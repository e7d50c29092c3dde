#include "link/shm/distance.h"

#include "base/clock.h"

/* On an EPYC a line comes from the same die in 20 to 60 ns, and from another in about 140. */
#define FAR_NS 100
#define MESSAGES_BETWEEN_SAMPLES 7

void plait_distance_sample(plait_distance *distance)
{
    const _Atomic uint32_t *beacon = &distance->other_beacon->word;
    uint64_t before = plait_now_ns();
    uint64_t start = plait_now_ns();
    /* The offset is 0. Depending on it keeps the load from starting ahead of the clock. */
    uint32_t value = atomic_load_explicit(beacon + (start >> 63), memory_order_acquire);
    uint64_t end = plait_now_ns();
    if (value == distance->beacon_seen) {
        return; /* The line was in this core's cache still. */
    }
    distance->beacon_seen = value;

    bool far = end - start > start - before + FAR_NS;
    if (far && distance->score < PLAIT_DISTANCE_MAX_SCORE) {
        distance->score++;
    } else if (!far && distance->score > 0) {
        distance->score--;
    } else {
        distance->rest = MESSAGES_BETWEEN_SAMPLES;
    }
}
