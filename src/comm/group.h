/* The calling thread's open group. */
#ifndef PLAIT_COMM_GROUP_H
#define PLAIT_COMM_GROUP_H

#include "comm/request.h"

bool plait_group_is_open(void);

/* Keeps a copy of the order for the end of the group. */
plait_status plait_group_add(const plait_order *order);

/* A call could not join. If a group is open, its end will return this error and start nothing. */
void plait_group_spoil(plait_status status);

#endif
