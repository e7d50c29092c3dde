/* Tells the host which points its streams have passed, at no cost to those streams.
 *
 * A stream could write a word itself, but would wait for the kernel before it to do so, for 3 us,
 * and hold up all streams that share its hardware queue meanwhile. So it records an event. One
 * thread, the lookout, asks for the events and writes the words, which others then read without
 * calling CUDA. */
#ifndef PLAIT_ENGINE_NVIDIA_BEACONS_H
#define PLAIT_ENGINE_NVIDIA_BEACONS_H

#include "engine/cuda/launch.h"

/* A series of points. It lasts as long as the process. */
typedef struct plait_nvidia_beacons plait_nvidia_beacons;

plait_status plait_nvidia_beacons_make(const plait_cuda_device *device,
                                       plait_nvidia_beacons **beacons);

/* `word` gets the value once the stream has come here, and all earlier points have been passed.
 * The device has been entered, and one thread at a time calls this. */
plait_status plait_nvidia_beacons_place(plait_nvidia_beacons *beacons,
                                        const plait_cuda_target *target, uint32_t *word,
                                        uint32_t value);

/* Has the lookout look now, and waits that long for it. The driver may hold up whoever asks it, so
 * this calls CUDA itself only during an exit, when that thread has stopped. */
void plait_nvidia_beacons_catch_up(plait_nvidia_beacons *beacons, uint64_t patience_ns);

/* Names the first look that starts after now. */
uint64_t plait_nvidia_beacons_next_look(const plait_nvidia_beacons *beacons);

/* Whether that look is still to come, and may change a word. */
bool plait_nvidia_beacons_owe_look(const plait_nvidia_beacons *beacons, uint64_t look);

/* Their context is gone, so no word will change again. */
bool plait_nvidia_beacons_are_lost(const plait_nvidia_beacons *beacons);

/* Whether the process is so far into its exit that the lookout has stopped. */
bool plait_nvidia_lookout_is_dismissed(void);

/* Whether the words are out of date, since the driver has long kept the lookout waiting. */
bool plait_nvidia_beacons_are_stale(uint64_t now_ns);

#endif
