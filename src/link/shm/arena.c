#include "link/shm/arena.h"

#include "base/error.h"
#include "base/system.h"
#include "link/shm/handout.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

/* A signal undoes an fallocate(), so one call must be short enough to fit between two. */
#define BACKING_PIECE_BYTES (2 * PLAIT_MIB)

/* An extent, or a *gap* between them. Each lies within one region. */
typedef struct stretch {
    struct stretch *next; /* Of gaps, by rising offset. */
    uint64_t offset;
    uint64_t bytes;
    plait_arena_use use;
} stretch;

static struct arena_state {
    pthread_mutex_t mutex;
    plait_view view;
    plait_porch *porch; /* Null until the arena is open. */
    uint64_t key;
    uint64_t file_bytes;
    int regions_in_use;
    stretch *gaps; /* In those. */
    void *extents; /* A tree of tsearch(). */
} arena = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* The mappings stay, since the child may use buffers that it inherited. */
static void forget_in_child(void)
{
    if (arena.porch != NULL) {
        close(arena.view.fd);
    }
    arena = (struct arena_state){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

__attribute__((destructor)) static void note_orderly_exit(void)
{
    if (arena.porch != NULL) {
        atomic_store(&arena.porch->exited, true);
    }
}

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static plait_status grow_file(uint64_t bytes)
{
    if (bytes <= arena.file_bytes) {
        return PLAIT_OK;
    }
    /* Past this limit the kernel would end the process with SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
        return plait_fail(PLAIT_ERR_MEMORY,
                          "shared memory needs a file size limit of %zu KiB; "
                          "raise `ulimit -f`",
                          (size_t)bytes / PLAIT_KIB);
    }
    if (ftruncate(arena.view.fd, (off_t)bytes) < 0) {
        return plait_fail_errno("cannot grow shared memory");
    }
    arena.file_bytes = bytes;
    return PLAIT_OK;
}

static plait_status back_with_memory(uint64_t offset, uint64_t bytes)
{
    for (uint64_t done = 0; done < bytes;) {
        uint64_t piece = plait_min(bytes - done, BACKING_PIECE_BYTES);
        if (fallocate(arena.view.fd, 0, (off_t)(offset + done), (off_t)piece) == 0) {
            done += piece;
        } else if (errno != EINTR) {
            plait_set_system_error("cannot get %zu bytes of shared memory", (size_t)bytes);
            return PLAIT_ERR_MEMORY;
        }
    }
    return PLAIT_OK;
}

static plait_status open_porch(void)
{
    if (fcntl(arena.view.fd, F_ADD_SEALS, F_SEAL_SHRINK) < 0) {
        return plait_fail_errno("cannot seal shared memory");
    }
    PLAIT_TRY(grow_file(page_bytes()));
    PLAIT_TRY(back_with_memory(0, page_bytes()));
    plait_porch *porch = plait_view_at(&arena.view, 0);
    if (porch == NULL) {
        return PLAIT_ERR_MEMORY;
    }
    PLAIT_TRY(plait_handout_offer(arena.view.fd, &arena.key));
    arena.porch = porch;
    return PLAIT_OK;
}

static plait_status create(void)
{
    arena.view.fd =
        plait_avoid_standard_streams(memfd_create("plait", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (arena.view.fd < 0) {
        return plait_fail_errno("cannot create shared memory");
    }
    arena.view.writable = true;
    arena.file_bytes = 0;
    plait_status status = open_porch();
    if (status != PLAIT_OK) {
        plait_view_close(&arena.view);
    }
    return status;
}

plait_status plait_arena_open(void)
{
    pthread_mutex_lock(&arena.mutex);
    plait_status status = arena.porch == NULL ? create() : PLAIT_OK;
    pthread_mutex_unlock(&arena.mutex);
    return status;
}

plait_view *plait_arena_view(void)
{
    return &arena.view;
}

plait_porch *plait_arena_porch(void)
{
    return arena.porch;
}

uint64_t plait_arena_key(void)
{
    return arena.key;
}

static int compare_offsets(const void *left, const void *right)
{
    return PLAIT_ORDER(((const stretch *)left)->offset, ((const stretch *)right)->offset);
}

static plait_status add_region(stretch **last_link)
{
    if (arena.regions_in_use == PLAIT_REGION_COUNT) {
        return plait_fail(PLAIT_ERR_MEMORY, "shared memory is used up");
    }
    stretch *gap = malloc(sizeof *gap);
    if (gap == NULL) {
        return plait_fail_memory("the list of shared memory");
    }
    int region = arena.regions_in_use++;
    uint64_t offset = plait_max(plait_region_start(region), page_bytes());
    *gap = (stretch){.offset = offset, .bytes = plait_region_start(region + 1) - offset};
    *last_link = gap;
    return PLAIT_OK;
}

/* Gives `extent` the start of the first gap that fits it. */
static plait_status place(stretch *extent)
{
    stretch **link = &arena.gaps;
    while (*link == NULL || (*link)->bytes < extent->bytes) {
        if (*link == NULL) {
            PLAIT_TRY(add_region(link));
        } else {
            link = &(*link)->next;
        }
    }
    stretch *gap = *link;
    extent->offset = gap->offset;
    PLAIT_TRY(grow_file(extent->offset + extent->bytes));
    if (plait_view_at(&arena.view, extent->offset) == NULL) {
        return PLAIT_ERR_MEMORY;
    }
    if (tsearch(extent, &arena.extents, compare_offsets) == NULL) {
        return plait_fail_memory("the list of shared memory");
    }
    gap->offset += extent->bytes;
    gap->bytes -= extent->bytes;
    if (gap->bytes == 0) {
        *link = gap->next;
        free(gap);
    }
    return PLAIT_OK;
}

static void join_with_next(stretch *gap)
{
    stretch *next = gap->next;
    if (next != NULL && gap->offset + gap->bytes == next->offset &&
        plait_region_of(gap->offset) == plait_region_of(next->offset)) {
        gap->bytes += next->bytes;
        gap->next = next->next;
        free(next);
    }
}

static void turn_into_gap(stretch *extent)
{
    tdelete(extent, &arena.extents, compare_offsets);
    stretch *before = NULL;
    stretch **link = &arena.gaps;
    while (*link != NULL && (*link)->offset < extent->offset) {
        before = *link;
        link = &before->next;
    }
    extent->next = *link;
    *link = extent;
    join_with_next(extent);
    if (before != NULL) {
        join_with_next(before);
    }
}

/* Backing more than this would only wake the out-of-memory killer. */
static bool exceeds_machine(size_t bytes)
{
    struct sysinfo machine;
    if (bytes > plait_region_bytes(PLAIT_REGION_COUNT - 1)) {
        return true;
    }
    return sysinfo(&machine) == 0 &&
           bytes / machine.mem_unit > machine.totalram + machine.totalswap;
}

plait_status plait_arena_alloc(size_t bytes, plait_arena_use use, plait_extent *extent)
{
    if (exceeds_machine(bytes)) {
        return plait_fail(PLAIT_ERR_MEMORY, "%zu bytes are more memory than this host has", bytes);
    }
    stretch *made = malloc(sizeof *made);
    if (made == NULL) {
        return plait_fail_memory("the list of shared memory");
    }
    uint64_t rounded = plait_round_up(plait_max(bytes, 1), page_bytes());
    *made = (stretch){.bytes = rounded, .use = use};

    pthread_mutex_lock(&arena.mutex);
    plait_status status = place(made);
    uint64_t offset = made->offset;
    pthread_mutex_unlock(&arena.mutex);
    if (status != PLAIT_OK) {
        free(made);
        return status;
    }
    void *start = plait_view_at(&arena.view, offset);
    status = back_with_memory(offset, rounded);
    if (status != PLAIT_OK) {
        plait_arena_free(start, use);
        return status;
    }
    *extent = (plait_extent){.start = start, .offset = offset};
    return PLAIT_OK;
}

static stretch *find_extent(uint64_t offset, plait_arena_use use)
{
    stretch **found =
        (stretch **)tfind(&(stretch){.offset = offset}, &arena.extents, compare_offsets);
    return found != NULL && (*found)->use == use ? *found : NULL;
}

/* The extent stays listed while its pages are dropped, so that nobody is given them meanwhile, and
 * the mutex is not held for the time that this takes. */
bool plait_arena_free(void *start, plait_arena_use use)
{
    uint64_t offset = 0;
    if (!plait_view_find(&arena.view, start, 1, &offset)) {
        return false;
    }
    pthread_mutex_lock(&arena.mutex);
    stretch *found = find_extent(offset, use);
    if (found != NULL) {
        found->use = PLAIT_FOR_LIBRARY;
    }
    pthread_mutex_unlock(&arena.mutex);
    if (found == NULL) {
        return false;
    }
    int mode = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    if (fallocate(arena.view.fd, mode, (off_t)offset, (off_t)found->bytes) < 0) {
        return true; /* Pages that are not zero again must never be handed out. */
    }
    /* Caches of RDMA registrations see this call, and not the hole. */
    madvise(start, found->bytes, MADV_DONTNEED);
    pthread_mutex_lock(&arena.mutex);
    turn_into_gap(found);
    pthread_mutex_unlock(&arena.mutex);
    return true;
}
