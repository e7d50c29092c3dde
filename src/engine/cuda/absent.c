/* The CUDA engine of a build without CUDA: no pointer is a device pointer and no rank has a GPU. */
#include "engine/cuda/engine.h"

static plait_status fail_absent(void)
{
    return plait_fail(PLAIT_ERR_UNSUPPORTED,
                      "this build of Plait has no CUDA engine; build it again where nvcc is found");
}

bool plait_cuda_in_use(void)
{
    return false;
}

plait_status plait_cuda_locate(const void *pointer, bool *on_gpu)
{
    (void)pointer;
    *on_gpu = false;
    return PLAIT_OK;
}

plait_status plait_cuda_resolve_device(int wanted, int *device)
{
    *device = PLAIT_DEVICE_NONE;
    return wanted == PLAIT_DEVICE_NONE || wanted == PLAIT_DEVICE_CURRENT ? PLAIT_OK : fail_absent();
}

plait_status plait_cuda_device_name(int device, char *name, size_t capacity)
{
    (void)device;
    (void)capacity;
    name[0] = '\0';
    return fail_absent();
}

plait_status plait_cuda_open(const plait_team *team, int device, plait_cuda **engine)
{
    (void)team;
    (void)device;
    *engine = NULL;
    return fail_absent();
}

void plait_cuda_examine(plait_cuda *engine)
{
    (void)engine;
}

void plait_cuda_drain(plait_cuda *engine)
{
    (void)engine;
}

bool plait_cuda_has_graphs(const plait_cuda *engine)
{
    (void)engine;
    return false;
}

void plait_cuda_wind_down(plait_cuda *engine)
{
    (void)engine;
}

void plait_cuda_release(plait_cuda *engine)
{
    (void)engine;
}

void plait_cuda_close(plait_cuda *engine)
{
    (void)engine;
}

plait_status plait_cuda_enqueue(const plait_cuda_job *jobs, size_t count,
                                plait_cuda_ticket **ticket)
{
    (void)jobs;
    (void)count;
    (void)ticket;
    return fail_absent();
}

plait_status plait_cuda_ticket_test(plait_cuda_ticket *ticket, bool *done)
{
    (void)ticket;
    *done = true;
    return fail_absent();
}

void plait_cuda_ticket_free(plait_cuda_ticket *ticket)
{
    (void)ticket;
}

plait_status plait_cuda_alloc(void **buffer, size_t bytes, int device)
{
    (void)bytes;
    (void)device;
    *buffer = NULL;
    return fail_absent();
}

plait_status plait_cuda_free(void *buffer, bool *found)
{
    (void)buffer;
    *found = false;
    return PLAIT_OK;
}
