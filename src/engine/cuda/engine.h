/* The CUDA engine, as `comm` sees it. In a build without CUDA, or on a machine without a driver,
 * no pointer is a device pointer and no thread has a device. */
#ifndef PLAIT_ENGINE_CUDA_ENGINE_H
#define PLAIT_ENGINE_CUDA_ENGINE_H

#include "engine/call.h"
#include "engine/team.h"

typedef struct plait_cuda plait_cuda;

/* Whether the program has loaded the CUDA driver. Never loads or starts it. */
bool plait_cuda_in_use(void);

/* Whether `pointer` is device or managed memory. `*on_gpu` is false after an error. */
plait_status plait_cuda_locate(const void *pointer, bool *on_gpu);

/* Turns a device number or PLAIT_DEVICE_* into a valid device number, or PLAIT_DEVICE_NONE.
 * Loads the driver only for a number. */
plait_status plait_cuda_resolve_device(int wanted, int *device);

/* `device` is a number from plait_cuda_resolve_device(). */
plait_status plait_cuda_device_name(int device, char *name, size_t capacity);

/* Collective: every rank calls it, each with a device. After an error the caller fails the watch,
 * which ends the set-up of the other ranks. The thread's current context is left as it was. */
plait_status plait_cuda_open(const plait_team *team, int device, plait_cuda **engine);

/* Fails the watch if the GPU has failed, and brings the flight record up to date. It calls no CUDA
 * itself, and waits only briefly for the thread that does. */
void plait_cuda_examine(plait_cuda *engine);

/* Waits until the calls enqueued so far are done or the communicator fails. */
void plait_cuda_drain(plait_cuda *engine);

/* Whether a graph that captured its calls still exists. */
bool plait_cuda_has_graphs(const plait_cuda *engine);

/* Lets the streams go that failed calls hold, and those of later graph replays. The watch has
 * failed. Safe from any thread at any time before plait_cuda_close(); waits for no peer. */
void plait_cuda_release(plait_cuda *engine);

/* Gives released kernels a moment to end, so that the caller can free or reuse their buffers. */
void plait_cuda_wind_down(plait_cuda *engine);

/* After plait_cuda_drain() and, if the watch has failed, plait_cuda_release(). Waits for no peer,
 * and lets peers finish the calls that this rank finished. */
void plait_cuda_close(plait_cuda *engine);

typedef struct plait_cuda_job {
    plait_cuda *engine;
    const plait_call *call; /* Valid during plait_cuda_enqueue() only, spans included. */
} plait_cuda_job;

/* Marks the end of enqueued work. It stays valid after its engines are closed. */
typedef struct plait_cuda_ticket plait_cuda_ticket;

/* Orders one call, or the GPU calls of a group, on their streams, without waiting for any peer.
 * With `ticket`, also makes one for all of them. Any thread may call it. An error that leaves the
 * ranks out of step fails the watch too. */
plait_status plait_cuda_enqueue(const plait_cuda_job *jobs, size_t count,
                                plait_cuda_ticket **ticket);

/* Does not block. `*done` once the work has finished, or as soon as it has failed. */
plait_status plait_cuda_ticket_test(plait_cuda_ticket *ticket, bool *done);
void plait_cuda_ticket_free(plait_cuda_ticket *ticket);

/* Device memory for plait_alloc(). `*found` tells whether the buffer came from here. */
plait_status plait_cuda_alloc(void **buffer, size_t bytes, int device);
plait_status plait_cuda_free(void *buffer, bool *found);

#endif
