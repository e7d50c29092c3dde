/* Buffers that peers use in place. */
#include "comm/comm.h"
#include "link/shm/arena.h"

static plait_status alloc_host(void **buffer, size_t bytes)
{
    plait_extent extent;
    PLAIT_TRY(plait_arena_open());
    PLAIT_TRY(plait_arena_alloc(bytes, PLAIT_FOR_USER, &extent));
    *buffer = extent.start;
    return PLAIT_OK;
}

static plait_status alloc(void **buffer, size_t bytes, int wanted)
{
    if (buffer == NULL) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "buffer is null");
    }
    *buffer = NULL;
    int device = PLAIT_DEVICE_NONE;
    PLAIT_TRY(plait_resolve_device("device", wanted, &device));
    /* An empty buffer has an address of its own too, so that it can be freed like any other. */
    bytes = plait_max(bytes, 1);
    return device == PLAIT_DEVICE_NONE ? alloc_host(buffer, bytes)
                                       : plait_cuda_alloc(buffer, bytes, device);
}

plait_status plait_alloc(void **buffer, size_t bytes, int device)
{
    return plait_refuse_in(__func__, alloc(buffer, bytes, device));
}

static plait_status free_buffer(void *buffer)
{
    bool found = false;
    PLAIT_TRY(plait_cuda_free(buffer, &found));
    if (found || plait_arena_free(buffer, PLAIT_FOR_USER)) {
        return PLAIT_OK;
    }
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "buffer %p did not come from plait_alloc() in this process, or is free",
                      buffer);
}

plait_status plait_free(void *buffer)
{
    return buffer != NULL ? plait_refuse_in(__func__, free_buffer(buffer)) : PLAIT_OK;
}
