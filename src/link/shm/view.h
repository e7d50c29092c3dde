/* A process's shared memory is one sparse memfd, its *arena*; a view maps an arena.
 *
 * Ranks name shared memory by its offset in the owner's arena. The arena is cut into regions that
 * double in size, each mapped on first use and kept. So an offset becomes an address with no lock
 * and no message, and the address space taken stays in proportion to the memory used. */
#ifndef PLAIT_LINK_SHM_VIEW_H
#define PLAIT_LINK_SHM_VIEW_H

#include "base/portable.h"

#include <stdatomic.h>

#define PLAIT_REGION_COUNT 20
#define PLAIT_FIRST_REGION_SHIFT 23

typedef struct plait_view {
    int fd;
    bool writable;
    char *_Atomic regions[PLAIT_REGION_COUNT];
} plait_view;

static inline uint64_t plait_region_bytes(int region)
{
    return (uint64_t)1 << (PLAIT_FIRST_REGION_SHIFT + region);
}

static inline uint64_t plait_region_start(int region)
{
    return plait_region_bytes(region) - plait_region_bytes(0);
}

static inline int plait_region_of(uint64_t offset)
{
    return 63 - __builtin_clzll((offset >> PLAIT_FIRST_REGION_SHIFT) + 1);
}

/* Null on failure, with the reason in plait_last_error(). */
char *plait_view_map(plait_view *view, int region);

/* The address of `offset`; null as for plait_view_map(). Nothing allocated spans two regions. */
static inline void *plait_view_at(plait_view *view, uint64_t offset)
{
    int region = plait_region_of(offset);
    char *base = NULL;
    if (PLAIT_LIKELY(region < PLAIT_REGION_COUNT)) {
        base = atomic_load_explicit(&view->regions[region], memory_order_acquire);
    }
    if (PLAIT_UNLIKELY(base == NULL)) {
        base = plait_view_map(view, region);
    }
    return base != NULL ? base + (offset - plait_region_start(region)) : NULL;
}

/* Whether the range lies in mapped memory of this view, and at which offset. */
bool plait_view_find(plait_view *view, const void *start, size_t bytes, uint64_t *offset);

/* Unmaps everything and closes the descriptor. */
void plait_view_close(plait_view *view);

#endif
