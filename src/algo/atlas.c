#include "algo/atlas.h"

#include <stdlib.h>

/* Until the members are listed, `members` has the first rank of each island. */
static void number_islands(plait_atlas *atlas, const int32_t *labels)
{
    for (int rank = 0; rank < atlas->size; rank++) {
        int island = 0;
        while (island < atlas->island_count && labels[atlas->members[island]] != labels[rank]) {
            island++;
        }
        if (island == atlas->island_count) {
            atlas->members[atlas->island_count++] = rank;
        }
        atlas->island_of[rank] = island;
        atlas->position[rank] = atlas->starts[island + 1]++;
    }
}

/* Before this, `starts` has the size of each island, one entry on. */
static void list_members(plait_atlas *atlas)
{
    atlas->smallest = atlas->size;
    for (int island = 0; island < atlas->island_count; island++) {
        int count = atlas->starts[island + 1];
        atlas->smallest = count < atlas->smallest ? count : atlas->smallest;
        atlas->largest = count > atlas->largest ? count : atlas->largest;
        atlas->starts[island + 1] += atlas->starts[island];
    }
    for (int rank = 0; rank < atlas->size; rank++) {
        atlas->members[atlas->starts[atlas->island_of[rank]] + atlas->position[rank]] = rank;
    }
}

plait_atlas *plait_atlas_make(const int32_t *labels, int size)
{
    plait_atlas *atlas = calloc(1, sizeof *atlas + (4 * (size_t)size + 1) * sizeof(int));
    if (atlas == NULL) {
        return NULL;
    }
    atlas->size = size;
    atlas->island_of = (int *)(atlas + 1);
    atlas->position = atlas->island_of + size;
    atlas->members = atlas->position + size;
    atlas->starts = atlas->members + size;
    number_islands(atlas, labels);
    list_members(atlas);
    return atlas;
}
