/* Starts calls that are not simply run to their end: those of a group, and those with a request. */
#ifndef PLAIT_COMM_REQUEST_H
#define PLAIT_COMM_REQUEST_H

#include "comm/blocks.h"
#include "comm/comm.h"

/* A call that has passed its checks, and where it is to run. */
typedef struct plait_order {
    struct plait_order *next; /* In its group. */
    plait_comm *comm;
    bool on_gpu;
    plait_call call;
} plait_order;

/* The last check, made when nothing can cancel the call any more. */
static inline plait_status plait_order_confirm(const plait_order *order)
{
    if (order->call.signature.collective != PLAIT_ALLTOALLV) {
        return PLAIT_OK;
    }
    return plait_blocks_compare_own(&order->call, &order->comm->team);
}

/* Starts a list of orders together. With `request`, leaves them to the background. Without, returns
 * once the host calls are done and the GPU calls are on their streams. */
plait_status plait_orders_start(const plait_order *first, plait_request **request);

#endif
