/* What the link needs of the pool beyond plait_payload_make() and plait_payload_drop(). */
#ifndef PLAIT_LINK_TCP_POOL_H
#define PLAIT_LINK_TCP_POOL_H

#include "link/tcp/stream.h"

void *plait_payload_hold(const void *payload);

#endif
