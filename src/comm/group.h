/* The calling thread's open group. */
#ifndef PLAIT_COMM_GROUP_H
#define PLAIT_COMM_GROUP_H

#include "comm/request.h"

/* Of all threads. While it is 0, a call saves the look at thread-local storage. */
extern _Atomic size_t plait_open_group_count;

bool plait_thread_has_group(void);

static inline bool plait_group_is_open(void)
{
    return atomic_load_explicit(&plait_open_group_count, memory_order_relaxed) != 0 &&
           plait_thread_has_group();
}

/* Keeps a copy of the order for the end of the group. */
plait_status plait_group_add(const plait_order *order);

/* A call could not join. If a group is open, its end will return this error and start nothing. */
void plait_group_spoil(plait_status status);

#endif
