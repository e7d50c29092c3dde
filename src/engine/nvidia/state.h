/* What an engine consists of, and what its files ask of each other. */
#ifndef PLAIT_ENGINE_NVIDIA_STATE_H
#define PLAIT_ENGINE_NVIDIA_STATE_H

#include "engine/cuda/steward.h"
#include "engine/nvidia/audit.h"
#include "engine/nvidia/choice.h"
#include "engine/nvidia/engine.h"
#include "engine/nvidia/pairs.h"
#include "engine/nvidia/tracker.h"

#include <pthread.h>

/* NCCL's error is seldom the cause, so the control thread gets this long to find one. */
#define PLAIT_NVIDIA_CAUSE_NS (500 * PLAIT_MS)

typedef void *plait_nvidia_ending(void *engine);

struct plait_nvidia {
    plait_link link; /* Among the monitor's. */
    int rank;
    int size;
    const plait_cuda_device *device;
    plait_cuda_steward *steward;
    plait_cuda_guest guest;
    atomic_int holders; /* The communicator, tickets, and the thread that ends NCCL's. */

    /* NCCL's communicator takes one thread's calls at a time. */
    plait_nccl_comm *comm;
    pthread_mutex_t calling;
    _Atomic uint64_t calling_since_ns; /* 0 while no thread is inside NCCL. */
    _Atomic uint64_t feeding_since_ns; /* 0 while none puts work on a stream, NCCL's or other. */
    pthread_mutex_t ending;            /* Held to set the next, or to ask NCCL for its error. */
    atomic_bool is_ending;
    _Atomic(plait_nvidia_ending *) owed_ending; /* While no thread could be started for it. */
    atomic_bool awaits_graphs;                  /* The thread that ends it does, outside NCCL. */
    atomic_bool has_ended;
    uint64_t wound_down_ns; /* How long callers have waited for that, one at a time. */

    /* The watch may be used by its hook and painter, by the monitor while `is_open`, by the
     * communicator's callers, and by anyone who holds `watching`. Then only `outcome` is left. */
    plait_watch *watch;
    pthread_mutex_t watching;
    plait_error outcome;
    plait_nvidia_pairs *pairs; /* It uses the watch. Its notes are made under `calling`. */

    /* Whoever holds this asks the watch for nothing that waits, since the painter takes it too. */
    pthread_mutex_t mutex;
    plait_nvidia_tracker tracker;
    plait_nvidia_audit audit;
    bool is_capturing;   /* The latest calls were captured, */
    plait_call captured; /* and this was the first. Its buffers and spans may be gone. */

    uint64_t deserted_since_ns; /* The hook's. */

    /* The monitor's. */
    bool is_open;
    uint64_t nccl_failed_ns;
};

/* It does not wait for a verdict to be printed, as plait_watch_status() may. */
static inline bool plait_nvidia_has_failed(const plait_nvidia *engine)
{
    return atomic_load(plait_watch_alarm_of(engine->watch, engine->rank)) != PLAIT_OK;
}

/* engine.c: whether the streams have left all calls outside graphs, done or not. */
bool plait_nvidia_is_quiet(plait_nvidia *engine);

/* faults.c: what the control thread is about to fail the communicator for. They use the watch. */
bool plait_nvidia_calls_differ(plait_nvidia *engine);
bool plait_nvidia_is_about_to_fail(plait_nvidia *engine);

/* faults.c: fails the watch if a rank is gone, and that can explain this error of NCCL's. */
void plait_nvidia_blame_absentee(plait_nvidia *engine, plait_status status);

/* faults.c. The context of the last two is the engine. */
plait_status plait_nvidia_status(plait_nvidia *engine); /* Also once closed. */
void plait_nvidia_tick(void *context, uint64_t now_ns);
plait_painter plait_nvidia_paint;

/* comm.c: NCCL's communicator. Making and ending it can hang, so threads of their own do that. */
plait_status plait_nvidia_comm_make(plait_nvidia *engine, const plait_team *team,
                                    const plait_nvidia_choice *choice);
void plait_nvidia_comm_end(plait_nvidia *engine, bool aborts); /* Only the first counts. */
void plait_nvidia_comm_resume_ending(plait_nvidia *engine);    /* If one is owed. */

/* One of NCCL's results. It is "in progress" from when the communicator is ending. */
int plait_nvidia_comm_state(plait_nvidia *engine);

/* NCCL_COMM_BLOCKING=0 makes any of NCCL's calls return early. `calling` is held. */
plait_status plait_nvidia_comm_await(plait_nvidia *engine);

/* ticket.c. The first gives null without memory, and free() takes one that is still empty. */
plait_nvidia_ticket *plait_nvidia_ticket_make(size_t batches);
void plait_nvidia_ticket_add(plait_nvidia_ticket *ticket, plait_nvidia *engine, uint64_t number);

/* monitor.c */
plait_status plait_nvidia_monitor_start(const plait_cuda_device *device,
                                        plait_nvidia_occupancy **occupancy);
void plait_nvidia_monitor_adopt(plait_nvidia *engine);
void plait_nvidia_monitor_alert(void); /* After a call has been enqueued or captured. */

/* From now on an exit waits for communicators that NCCL is freeing. It takes no lock. */
void plait_nvidia_monitor_guard_exit(void);

/* Aborts a communicator that no engine got, unless the process has begun to exit. An exit waits for
 * this too. */
void plait_nvidia_monitor_abort_stray(plait_nccl_comm *comm);

/* Ends `awaits_graphs`, unless the process has begun to exit. */
bool plait_nvidia_monitor_lets_free(plait_nvidia *engine);

/* Whether that exit keeps NCCL's communicator from ever being freed. */
bool plait_nvidia_monitor_holds_back(const plait_nvidia *engine);

/* It leaves the watch alone from now on, and frees the engine once nothing needs that. */
void plait_nvidia_monitor_retire(plait_nvidia *engine);

#endif
