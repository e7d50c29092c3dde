/* All that the simulator assumes of hardware. */
#ifndef PLAIT_TESTS_SIM_MODEL_H
#define PLAIT_TESTS_SIM_MODEL_H

#include "base/clock.h"

/* A host has one link, and the network between the links is never the limit. */
#define MODEL_LINK_BYTES_A_US 12500
#define MODEL_LATENCY_NS (25 * PLAIT_US)
#define MODEL_LOCAL_LATENCY_NS PLAIT_US

/* A rank has one core, which its threads share. Whatever is not listed here takes it no time. */
#define MODEL_WAKE_NS (10 * PLAIT_US)
#define MODEL_MESSAGE_NS (5 * PLAIT_US) /* At each end of a socket. */
#define MODEL_LOCAL_MESSAGE_NS 200      /* The same through shared memory. */
#define MODEL_COPY_BYTES_A_US 4000
#define MODEL_CONNECTION_NS (50 * PLAIT_US) /* At each end, with its handshake. */
#define MODEL_JUDGING_NS (5 * PLAIT_US)     /* For each portrait. */
#define MODEL_MOTION_NS (10 * PLAIT_US)     /* To take in a note of an agreement. */

/* As Linux has them: how many calls wait to be accepted, and when one that is dropped is repeated.
 */
#define MODEL_BACKLOG 4096
#define MODEL_REDIAL_NS PLAIT_SECOND

/* Until the link gives up the connections that a cut has silenced. */
#define MODEL_CUT_NOTICED_NS (2 * PLAIT_SECOND)

#endif
