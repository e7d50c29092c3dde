/* What Plait asks of the operating system about this process. */
#ifndef PLAIT_BASE_SYSTEM_H
#define PLAIT_BASE_SYSTEM_H

#include "base/portable.h"
#include "plait.h"

/* Starts a detached thread that takes none of the program's signals. */
plait_status plait_thread_start(const char *name, void *(*run)(void *), void *argument);

/* Fills `bytes` from the kernel's generator. */
void plait_random(void *buffer, size_t bytes);

/* Random and never 0. */
uint64_t plait_random_id(void);

/* How many cores' worth of time the container may use; INT32_MAX without a limit. */
int plait_cpu_quota(void);

#endif
