/* NVIDIA's NCCL as an engine for GPU calls, as `comm` sees it. NCCL moves the data. This engine
 * records the calls, compares them between ranks, and judges their waits. Its functions do what
 * those of engine/cuda/engine.h do, but where they say otherwise. */
#ifndef PLAIT_ENGINE_NVIDIA_ENGINE_H
#define PLAIT_ENGINE_NVIDIA_ENGINE_H

#include "engine/call.h"
#include "engine/team.h"

typedef struct plait_nvidia plait_nvidia;

/* Collective. Leaves `*engine` null, on all ranks, if Plait's own engine is to be used. */
plait_status plait_nvidia_open(const plait_team *team, int device, plait_nvidia **engine);

/* NCCL's communicator. */
void *plait_nvidia_handle(const plait_nvidia *engine);

void plait_nvidia_examine(plait_nvidia *engine);
void plait_nvidia_drain(plait_nvidia *engine);
bool plait_nvidia_has_graphs(plait_nvidia *engine);
void plait_nvidia_release(plait_nvidia *engine);
void plait_nvidia_wind_down(plait_nvidia *engine);
void plait_nvidia_close(plait_nvidia *engine);

typedef struct plait_nvidia_job {
    plait_nvidia *engine;
    const plait_call *call;
} plait_nvidia_job;

typedef struct plait_nvidia_ticket plait_nvidia_ticket;

/* Refuses what plait_nvidia_enqueue() would, and has no other effect. */
plait_status plait_nvidia_check(const plait_nvidia_job *jobs, size_t count, bool wants_ticket);

/* NCCL connects two ranks in the first call that needs them, and so this may wait for peers. */
plait_status plait_nvidia_enqueue(const plait_nvidia_job *jobs, size_t count,
                                  plait_nvidia_ticket **ticket);

plait_status plait_nvidia_ticket_test(plait_nvidia_ticket *ticket, bool *done);
void plait_nvidia_ticket_free(plait_nvidia_ticket *ticket);

#endif
