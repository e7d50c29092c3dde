#include "link/shm/view.h"

#include "base/error.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

char *plait_view_map(plait_view *view, int region)
{
    if (region >= PLAIT_REGION_COUNT) {
        plait_set_error("a peer named shared memory that cannot exist");
        return NULL;
    }
    size_t bytes = plait_region_bytes(region);
    int access = view->writable ? PROT_READ | PROT_WRITE : PROT_READ;
    char *base = mmap(NULL, bytes, access, MAP_SHARED | MAP_NORESERVE, view->fd,
                      (off_t)plait_region_start(region));
    if (base == MAP_FAILED) {
        plait_set_system_error("cannot map %zu MiB of shared memory", bytes / PLAIT_MIB);
        return NULL;
    }
    /* A core dump would fill in every hole, for every peer. */
    madvise(base, bytes, MADV_DONTDUMP);

    char *earlier = NULL;
    if (!atomic_compare_exchange_strong(&view->regions[region], &earlier, base)) {
        munmap(base, bytes);
        return earlier;
    }
    return base;
}

bool plait_view_find(plait_view *view, const void *start, size_t bytes, uint64_t *offset)
{
    for (int region = 0; region < PLAIT_REGION_COUNT; region++) {
        const char *base = atomic_load_explicit(&view->regions[region], memory_order_acquire);
        uintptr_t inside = (uintptr_t)start - (uintptr_t)base;
        if (base != NULL && inside < plait_region_bytes(region)) {
            *offset = plait_region_start(region) + inside;
            return bytes <= plait_region_bytes(region) - inside;
        }
    }
    return false;
}

void plait_view_close(plait_view *view)
{
    for (int region = 0; region < PLAIT_REGION_COUNT; region++) {
        char *base = atomic_exchange(&view->regions[region], NULL);
        if (base != NULL) {
            munmap(base, plait_region_bytes(region));
        }
    }
    close(view->fd);
}
