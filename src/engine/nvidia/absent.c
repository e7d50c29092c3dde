/* The engine of a build without CUDA, where no rank has a GPU and so none is ever opened. */
#include "engine/nvidia/engine.h"

static plait_status fail_absent(void)
{
    return plait_fail(PLAIT_ERR_UNSUPPORTED, "this build of Plait has no CUDA");
}

plait_status plait_nvidia_open(const plait_team *team, int device, plait_nvidia **engine)
{
    (void)team, (void)device;
    *engine = NULL;
    return fail_absent();
}

void *plait_nvidia_handle(const plait_nvidia *engine)
{
    (void)engine;
    return NULL;
}

void plait_nvidia_examine(plait_nvidia *engine)
{
    (void)engine;
}

void plait_nvidia_drain(plait_nvidia *engine)
{
    (void)engine;
}

bool plait_nvidia_has_graphs(plait_nvidia *engine)
{
    (void)engine;
    return false;
}

void plait_nvidia_release(plait_nvidia *engine)
{
    (void)engine;
}

void plait_nvidia_wind_down(plait_nvidia *engine)
{
    (void)engine;
}

void plait_nvidia_close(plait_nvidia *engine)
{
    (void)engine;
}

plait_status plait_nvidia_check(const plait_nvidia_job *jobs, size_t count, bool wants_ticket)
{
    (void)jobs, (void)count, (void)wants_ticket;
    return fail_absent();
}

plait_status plait_nvidia_enqueue(const plait_nvidia_job *jobs, size_t count,
                                  plait_nvidia_ticket **ticket)
{
    (void)jobs, (void)count, (void)ticket;
    return fail_absent();
}

plait_status plait_nvidia_ticket_test(plait_nvidia_ticket *ticket, bool *done)
{
    (void)ticket;
    *done = true;
    return fail_absent();
}

void plait_nvidia_ticket_free(plait_nvidia_ticket *ticket)
{
    (void)ticket;
}
