#include "rendezvous/roster.h"

void plait_roster_start(plait_roster *roster, int own_rank, int size)
{
    roster->own_rank = own_rank;
    roster->size = size;
    roster->entries = 0;
    roster->largest_size = size;
    for (int rank = 0; rank < size; rank++) {
        roster->missing[rank] = true;
    }
}

plait_status plait_roster_enter(plait_roster *roster, const plait_message *entry)
{
    roster->entries++;
    if (entry->size != roster->size) {
        roster->largest_size = (int)plait_max(roster->largest_size, entry->size);
        return plait_fail(PLAIT_ERR_MISMATCH,
                          "rank %d joined with size %d, and rank %d with size %d", entry->rank,
                          entry->size, roster->own_rank, roster->size);
    }
    if (entry->rank < 0 || entry->rank >= roster->size || !roster->missing[entry->rank]) {
        return plait_fail(PLAIT_ERR_MISMATCH, "rank %d joined twice: give each its own number",
                          entry->rank);
    }
    roster->missing[entry->rank] = false;
    roster->host[entry->rank] = entry->host;
    roster->island[entry->rank] = entry->island;
    return PLAIT_OK;
}

/* A hash table of the islands' lowest ranks, which is never more than half full. */
void plait_roster_find_islands(const plait_roster *roster, int32_t *islands)
{
    int16_t lowest[2 * PLAIT_MAX_RANKS];
    for (size_t slot = 0; slot < PLAIT_COUNT_OF(lowest); slot++) {
        lowest[slot] = PLAIT_NO_RANK;
    }
    for (int rank = 0; rank < roster->size; rank++) {
        uint64_t host = roster->host[rank];
        uint64_t island = roster->island[rank];
        size_t slot = plait_mix(host, island) % PLAIT_COUNT_OF(lowest);
        while (lowest[slot] != PLAIT_NO_RANK &&
               (roster->host[lowest[slot]] != host || roster->island[lowest[slot]] != island)) {
            slot = (slot + 1) % PLAIT_COUNT_OF(lowest);
        }
        if (lowest[slot] == PLAIT_NO_RANK) {
            lowest[slot] = (int16_t)rank;
        }
        islands[rank] = lowest[slot];
    }
}
