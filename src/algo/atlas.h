/* Which ranks share memory. Those that do form an *island*; between islands lies the network. */
#ifndef PLAIT_ALGO_ATLAS_H
#define PLAIT_ALGO_ATLAS_H

#include "base/portable.h"

/* Islands are numbered in the order of their lowest ranks. */
typedef struct plait_atlas {
    int size;
    int island_count;
    int smallest; /* Of the islands' sizes. */
    int largest;
    int *island_of; /* These two are by rank. */
    int *position;  /* Among the ranks of its island. */
    int *members;   /* The ranks in order, island after island. */
    int *starts;    /* Of each island in `members`, and then the end. */
} plait_atlas;

/* Ranks with equal `labels` share an island. Null without memory; free() frees it. */
plait_atlas *plait_atlas_make(const int32_t *labels, int size);

PLAIT_PURE int plait_island_size(const plait_atlas *atlas, int island)
{
    return atlas->starts[island + 1] - atlas->starts[island];
}

/* Positions wrap round, so that each rank has a counterpart on every island. */
PLAIT_PURE int plait_island_member(const plait_atlas *atlas, int island, int position)
{
    return atlas->members[atlas->starts[island] + position % plait_island_size(atlas, island)];
}

PLAIT_PURE bool plait_atlas_is_local(const plait_atlas *atlas, int rank, int other)
{
    return atlas->island_of[rank] == atlas->island_of[other];
}

#endif
