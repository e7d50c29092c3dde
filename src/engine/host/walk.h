/* Runs one collective: walks its algorithm's steps once for each chunk, as algo/schedule.h lays
 * out. A walk never waits. It stops where it is blocked, and goes on from there. */
#ifndef PLAIT_ENGINE_HOST_WALK_H
#define PLAIT_ENGINE_HOST_WALK_H

#include "engine/host/gang.h"
#include "engine/host/payload.h"

/* Two rounds are in flight; as much again lets the sender run on, and covers the ring's wrap. */
#define PLAIT_ROUND_BYTES (256 * PLAIT_KIB)
#define PLAIT_COLLECTIVE_OUTBOX_BYTES (4 * PLAIT_ROUND_BYTES)

typedef struct plait_walk {
    const plait_call *call;
    uint64_t stamp;
    plait_algorithm algorithm;
    plait_layout input; /* As the algorithm sees them. */
    plait_layout output;
    uint64_t input_offset; /* In the arena if peers are to read there, else PLAIT_PRIVATE. */
    uint64_t output_offset;
    size_t chunk_bytes;
    size_t rounds;
    bool streams_output;

    bool has_lent;
    size_t round;
    int step;
    int move;
    int awaited; /* The rank that it was last blocked on. */
} plait_walk;

/* The gaps between blocks take no room in a cache. */
static inline bool plait_walk_should_stream(const plait_walk *walk, const plait_host_lane *lane)
{
    size_t bytes = plait_min(walk->output.total_bytes, plait_call_bytes(walk->call));
    int next = (lane->rank + 1) % lane->size;
    return !walk->call->in_place && plait_should_stream_output(lane, next, bytes);
}

/* A lane, and what its walks share. */
typedef struct plait_walker {
    plait_host_lane base;
    plait_outbox outbox;
    const void **sources; /* One for each rank. */
    uint64_t *scalars;
    plait_shift *shift; /* Null unless a gang is at work. */
} plait_walker;

/* Between calls, takes back the lines that the next call will write first, in the belief that it
 * stages `bytes` too. That call then costs one trip of a line between cores instead of two. */
static inline void plait_walker_prepare(const plait_walker *walker, size_t bytes)
{
    const plait_host_lane *lane = &walker->base;
    for (int peer = 0; peer < lane->size; peer++) {
        plait_prefetch_for_write(plait_channel_next(&lane->channels[peer]));
    }
    plait_prepare_staging(&walker->outbox, bytes);
}

void plait_walk_begin(plait_walk *walk, const plait_walker *walker, const plait_call *call,
                      plait_algorithm algorithm, uint64_t stamp);

/* Fails the communicator: `sender` has a block of `sent_bytes` where this rank expects another
 * length. Stamps rule that out in all but an alltoallv. */
plait_outcome plait_walk_refuse(const plait_walk *walk, plait_host_lane *lane, int sender,
                                size_t sent_bytes, size_t expected_bytes);

/* As plait_move_compute(), in the walker's shift. */
void plait_walk_share(const plait_walk *walk, const plait_walker *walker, plait_move move,
                      size_t bytes, plait_target first, plait_target second);

/* Does at most one round, or one shift. Where it is blocked, it looks again up to `spins` times. */
plait_outcome plait_walk_on(plait_walk *walk, plait_walker *walker, unsigned spins);

#endif
