/* The processes that this one shares memory with, itself included. Communicators share them. */
#ifndef PLAIT_LINK_SHM_PEER_H
#define PLAIT_LINK_SHM_PEER_H

#include "link/shm/arena.h"
#include "link/shm/handout.h"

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

/* Prepares, without waiting, for a communicator of `ranks` that may all be on this host. */
void plait_peers_expect(int ranks);

typedef struct plait_peer_wish {
    const plait_peer_address *address;
    plait_peer **peer; /* Set, with a reference, if the wish is granted. */
} plait_peer_wish;

/* How many wishes a rank may have at once, while all of its island do so too. */
size_t plait_peers_most_wishes(int island_size);

/* Maps the arena of the first wish, unless it is mapped already. Others are granted if its process
 * has fetched those arenas and passes them on; an error concerns the first alone. */
plait_status plait_peers_get(const plait_peer_wish *wishes, size_t count, uint64_t deadline_ns);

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
