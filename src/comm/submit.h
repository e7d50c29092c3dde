/* The way from a public function to an engine: the options, the choice of engine, and the start. */
#ifndef PLAIT_COMM_SUBMIT_H
#define PLAIT_COMM_SUBMIT_H

#include "comm/request.h"

/* The arguments that every call has. `send` and `recv` are as given, used or not. */
typedef struct plait_arguments {
    plait_comm *comm;
    const void *send;
    void *recv;
    const plait_options *options;
} plait_arguments;

/* `described` is the outcome of checking the call's other arguments and describing them in
 * `order->call`, which otherwise has just its collective set and is zero. */
plait_status plait_submit(plait_order *order, const plait_arguments *arguments,
                          plait_status described);

#endif
