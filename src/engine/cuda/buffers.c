/* GPU buffers from plait_alloc(), and the owner's side of their loans. */
#include "engine/cuda/loans.h"

#include <stdlib.h>

/* More than any GPU has, and far from wrapping when it is rounded up. */
#define MOST_BYTES ((size_t)1 << 48)

/* That a buffer is on offer in one communicator. */
typedef struct offer {
    struct offer *next;
    plait_cuda *engine;
    plait_cuda_loan *loan;
} offer;

typedef struct own_buffer {
    struct own_buffer *next;
    plait_cuda_region *region;
    offer *offers;
} own_buffer;

static struct buffer_list {
    pthread_mutex_t mutex;
    own_buffer *first;
} buffers = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void forget_in_child(void)
{
    buffers = (struct buffer_list){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static void tell_peers(const plait_cuda *engine, plait_cuda_loan *loan, uint64_t state)
{
    for (int rank = 0; rank < engine->size; rank++) {
        if (!engine->peers[rank].in_context) {
            atomic_store(&loan->answers[rank], state);
            atomic_store(&plait_cuda_desk_of(engine, rank)->has_notice, true);
            plait_doorbell_ring(plait_cuda_plot_on_host(engine->peers[rank].bell));
        }
    }
}

static bool is_vacant(const plait_cuda *engine, const plait_cuda_loan *loan)
{
    for (int rank = 0; rank < engine->size; rank++) {
        if (atomic_load(&loan->answers[rank]) != PLAIT_CUDA_VACANT) {
            return false;
        }
    }
    return true;
}

/* Without room for the offer, the buffer goes through scratch like any other. */
static void make_offer(plait_cuda *engine, own_buffer *buffer)
{
    plait_cuda_loan *loan = engine->desk->loans;
    while (!is_vacant(engine, loan)) {
        if (++loan == engine->desk->loans + PLAIT_CUDA_MAX_LOANS) {
            return;
        }
    }
    offer *made = malloc(sizeof *made);
    if (made != NULL) {
        *made = (offer){.next = buffer->offers, .engine = engine, .loan = loan};
        buffer->offers = made;
        loan->name = buffer->region->name;
        tell_peers(engine, loan, PLAIT_CUDA_OFFERED);
    }
}

/* Peers unmap a buffer that is `still_needed` when they close. So it is after a failure too, when
 * their kernels may be behind this rank's. */
static void withdraw_first(offer **link, bool still_needed)
{
    offer *first = *link;
    *link = first->next;
    if (!still_needed && PLAIT_CUDA_READ(first->engine->desk->board.failed) == 0) {
        tell_peers(first->engine, first->loan, PLAIT_CUDA_WITHDRAWN);
    }
    free(first);
}

static offer **find_offer(own_buffer *buffer, const plait_cuda *engine)
{
    offer **link = &buffer->offers;
    while (*link != NULL && (*link)->engine != engine) {
        link = &(*link)->next;
    }
    return link;
}

static own_buffer *find_buffer(uint64_t address, size_t bytes)
{
    for (own_buffer *buffer = buffers.first; buffer != NULL; buffer = buffer->next) {
        uint64_t offset = address - buffer->region->address;
        uint64_t capacity = buffer->region->name.bytes;
        if (offset < capacity && bytes <= capacity - offset) {
            return buffer;
        }
    }
    return NULL;
}

static bool read_answers(const offer *made, uint64_t own_start, uint64_t offset, const int *ranks,
                         int count, uint64_t *addresses)
{
    for (int i = 0; i < count; i++) {
        bool in_context = made->engine->peers[ranks[i]].in_context;
        uint64_t start = in_context ? own_start : atomic_load(&made->loan->answers[ranks[i]]);
        if (start <= PLAIT_CUDA_REFUSED) {
            return false;
        }
        addresses[i] = start + offset;
    }
    return true;
}

static bool find_locked(plait_cuda *engine, uint64_t address, size_t bytes, const int *ranks,
                        int count, uint64_t *addresses)
{
    own_buffer *buffer = find_buffer(address, bytes);
    if (buffer == NULL) {
        return false;
    }
    offer *made = *find_offer(buffer, engine);
    if (made == NULL) {
        make_offer(engine, buffer);
        return false;
    }
    uint64_t start = buffer->region->address;
    return read_answers(made, start, address - start, ranks, count, addresses);
}

bool plait_cuda_loans_find(plait_cuda *engine, uint64_t address, size_t bytes, const int *ranks,
                           int count, uint64_t *addresses)
{
    pthread_mutex_lock(&buffers.mutex);
    bool found = find_locked(engine, address, bytes, ranks, count, addresses);
    pthread_mutex_unlock(&buffers.mutex);
    return found;
}

bool plait_cuda_loans_cover(uint64_t address)
{
    pthread_mutex_lock(&buffers.mutex);
    bool found = find_buffer(address, 0) != NULL;
    pthread_mutex_unlock(&buffers.mutex);
    return found;
}

void plait_cuda_loans_end(plait_cuda *engine)
{
    pthread_mutex_lock(&buffers.mutex);
    for (own_buffer *buffer = buffers.first; buffer != NULL; buffer = buffer->next) {
        offer **link = find_offer(buffer, engine);
        if (*link != NULL) {
            withdraw_first(link, engine->graphs > 0);
        }
    }
    pthread_mutex_unlock(&buffers.mutex);
}

static plait_status make_region(int number, size_t bytes, plait_cuda_region **region)
{
    if (bytes > MOST_BYTES) {
        return plait_fail(PLAIT_ERR_MEMORY, "no GPU has that much");
    }
    plait_cuda_device *device = NULL;
    plait_cuda_visit visit;
    PLAIT_TRY(plait_cuda_device_get(number, &device));
    PLAIT_TRY(plait_cuda_enter(device, &visit));
    plait_status status =
        plait_cuda_region_make(device, PLAIT_CUDA_ON_GPU, plait_max(bytes, 1), region);
    plait_cuda_leave(&visit);
    return status;
}

plait_status plait_cuda_alloc(void **buffer, size_t bytes, int device)
{
    *buffer = NULL;
    own_buffer *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return plait_fail_memory("a record of a GPU buffer");
    }
    plait_status status = make_region(device, bytes, &made->region);
    if (status != PLAIT_OK) {
        free(made);
        return plait_fail(status, "cannot allocate %zu bytes on GPU %d: %s", bytes, device,
                          plait_last_error());
    }
    *buffer = (void *)made->region->address;
    pthread_mutex_lock(&buffers.mutex);
    made->next = buffers.first;
    buffers.first = made;
    pthread_mutex_unlock(&buffers.mutex);
    return PLAIT_OK;
}

/* Returns its region, or null if no buffer starts there. */
static plait_cuda_region *forget_buffer(uint64_t address)
{
    own_buffer **link = &buffers.first;
    while (*link != NULL && (*link)->region->address != address) {
        link = &(*link)->next;
    }
    own_buffer *buffer = *link;
    if (buffer == NULL) {
        return NULL;
    }
    *link = buffer->next;
    while (buffer->offers != NULL) {
        withdraw_first(&buffer->offers, false);
    }
    plait_cuda_region *region = buffer->region;
    free(buffer);
    return region;
}

plait_status plait_cuda_free(void *buffer, bool *found)
{
    pthread_mutex_lock(&buffers.mutex);
    plait_cuda_region *region = forget_buffer((uint64_t)buffer);
    pthread_mutex_unlock(&buffers.mutex);
    *found = region != NULL;
    if (region == NULL) {
        return PLAIT_OK;
    }
    plait_cuda_visit visit;
    PLAIT_TRY(plait_cuda_enter(region->device, &visit));
    plait_cuda_region_drop(region);
    plait_cuda_leave(&visit);
    return PLAIT_OK;
}
