/* The processes that this one shares memory with, itself included. Communicators share them. */
#ifndef PLAIT_LINK_SHM_PEER_H
#define PLAIT_LINK_SHM_PEER_H

#include "link/shm/arena.h"

/* What a process tells others so that they can reach it. */
typedef struct plait_peer_address {
    uint64_t process_id;
    uint64_t arena_key;
    int32_t pid; /* As that process sees it. This and the host name are for messages only. */
    char host[68];
} plait_peer_address;

typedef struct plait_peer {
    plait_peer_address address;
    plait_view *view;
    plait_porch *porch;
} plait_peer;

/* The arena must be open. */
void plait_peer_own_address(plait_peer_address *address);

/* Maps that process's arena, unless it is mapped already, and counts a reference. */
plait_status plait_peer_get(const plait_peer_address *address, uint64_t deadline_ns,
                            plait_peer **peer);

/* Null is allowed. */
void plait_peer_put(plait_peer *peer);

/* Once this is true, all that the process ever wrote is visible. */
static inline bool plait_peer_has_ended(const plait_peer *peer)
{
    return (atomic_load(&peer->porch->pulse) & FUTEX_OWNER_DIED) != 0;
}

/* Makes the calling thread, which must never end before the process does, this process's pulse. */
plait_status plait_peer_start_pulse(void);

#endif
