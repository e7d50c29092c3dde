/* The ranks that have entered a meeting, as far as one of them knows. */
#ifndef PLAIT_RENDEZVOUS_TALLY_H
#define PLAIT_RENDEZVOUS_TALLY_H

#include "rendezvous/protocol.h"

typedef struct plait_tally {
    int own_rank;
    int size;
    int entries;      /* Wrong ones too. */
    int largest_size; /* That any of them gave. */
    bool missing[PLAIT_MAX_RANKS];
    uint64_t host[PLAIT_MAX_RANKS];
    uint64_t island[PLAIT_MAX_RANKS];
} plait_tally;

void plait_tally_start(plait_tally *tally, int own_rank, int size);

/* An entry that contradicts the others is an error. */
plait_status plait_tally_enter(plait_tally *tally, const plait_notice *entry);

/* For each rank, the lowest rank of its island. */
void plait_tally_find_islands(const plait_tally *tally, int32_t *islands);

#endif
