/* The ranks that have entered a meeting, as far as one of them knows. */
#ifndef PLAIT_RENDEZVOUS_ROSTER_H
#define PLAIT_RENDEZVOUS_ROSTER_H

#include "rendezvous/protocol.h"

typedef struct plait_roster {
    int own_rank;
    int size;
    int entries;      /* Wrong ones too. */
    int largest_size; /* That any of them gave. */
    bool missing[PLAIT_MAX_RANKS];
    uint64_t host[PLAIT_MAX_RANKS];
    uint64_t island[PLAIT_MAX_RANKS];
} plait_roster;

void plait_roster_start(plait_roster *roster, int own_rank, int size);

/* An entry that contradicts the others is an error. */
plait_status plait_roster_enter(plait_roster *roster, const plait_message *entry);

/* For each rank, the lowest rank of its island. */
void plait_roster_find_islands(const plait_roster *roster, int32_t *islands);

#endif
