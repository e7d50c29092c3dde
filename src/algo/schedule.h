/* Pipelining on the host. Blocks are cut into chunks, and an algorithm runs once for each chunk. In
 * round t a step works on chunk t - stage * lag, so a message has `lag` rounds to arrive. */
#ifndef PLAIT_ALGO_SCHEDULE_H
#define PLAIT_ALGO_SCHEDULE_H

#include "algo/algorithms.h"

#define PLAIT_LAG 1

/* No rank waits for ever, provided that it can have the messages of this many rounds outstanding.
 * The rank that is furthest behind, in round t, needs those of round t - lag to have been sent and
 * those up to round t - lag - 1 to have been received; every other rank is past both. */
#define PLAIT_ROUNDS_IN_FLIGHT (PLAIT_LAG + 1)

/* An empty block still makes one message, which carries the call's stamp. */
PLAIT_PURE size_t plait_chunk_count(size_t block_bytes, size_t chunk_bytes)
{
    return block_bytes <= chunk_bytes ? 1 : plait_divide_up(block_bytes, chunk_bytes);
}

/* The rounds of a rank whose longest block has `chunks`. Some steps of the first and the last
 * rounds have nothing to do. */
PLAIT_PURE size_t plait_round_count(size_t chunks)
{
    return chunks + (size_t)(PLAIT_MAX_STEPS - 1) * PLAIT_LAG;
}

/* The chunk that a step works on in a round. Before the step's first round this wraps round to a
 * number past the end of any block. */
PLAIT_PURE size_t plait_chunk_in_round(size_t round, int stage)
{
    return round - (size_t)stage * PLAIT_LAG;
}

#endif
