/* Shared memory: all processes are in one address space, so a view is just a pointer. Each process
 * has one communicator, and so allocates once. */
#include "scale/sim/link.h"

#include "base/socket.h"
#include "link/shm/handout.h"
#include "link/shm/outbox.h"
#include "link/shm/peer.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define PROCESS_ID 1
#define FIRST_PID 4000

typedef struct arena {
    plait_porch porch;
    plait_view view;
    plait_peer peer;
} arena;

static arena *arenas; /* By rank. */

static void *map_zeros(size_t bytes)
{
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
        sim_fail("the simulator is out of memory");
    }
    return start;
}

static arena *own_arena(void)
{
    return &arenas[world.current->rank];
}

void sim_arenas_open(void)
{
    arenas = map_zeros((size_t)world.size * sizeof *arenas);
}

void sim_arena_note_death(void)
{
    atomic_fetch_or(&own_arena()->porch.pulse, FUTEX_OWNER_DIED);
}

uint64_t plait_process_id(void)
{
    return sim_id_of(world.current, PROCESS_ID);
}

plait_status plait_arena_open(void)
{
    arena *own = own_arena();
    own->peer = (plait_peer){.view = &own->view, .porch = &own->porch};
    return PLAIT_OK;
}

plait_porch *plait_arena_porch(void)
{
    return &own_arena()->porch;
}

plait_status plait_arena_alloc(size_t bytes, plait_arena_use use, plait_extent *extent)
{
    (void)use;
    *extent = (plait_extent){map_zeros(bytes), 0};
    atomic_store(&own_arena()->view.regions[0], (char *)extent->start);
    return PLAIT_OK;
}

bool plait_arena_free(void *start, plait_arena_use use)
{
    (void)start;
    (void)use;
    return true;
}

char *plait_view_map(plait_view *view, int region)
{
    (void)view;
    sim_fail("region %d of an arena is not simulated", region);
}

void plait_peer_own_address(plait_peer_address *address)
{
    *address = (plait_peer_address){plait_process_id(), 1, FIRST_PID + world.current->rank, ""};
    snprintf(address->host, sizeof address->host, "host%d", world.current->host->number);
}

void plait_peers_expect(int ranks)
{
    (void)ranks;
}

/* No process passes on the arenas of others here. */
size_t plait_peers_most_wishes(int island_size)
{
    (void)island_size;
    return 1;
}

plait_status plait_peers_get(const plait_peer_wish *wishes, size_t count, uint64_t deadline_ns)
{
    (void)count;
    (void)deadline_ns;
    sim_spend(MODEL_CONNECTION_NS, 0);
    *wishes->peer = &arenas[sim_process_with(wishes->address->process_id)->rank].peer;
    return PLAIT_OK;
}

void plait_peer_put(plait_peer *peer)
{
    (void)peer;
}

plait_status plait_peer_start_pulse(void)
{
    return PLAIT_OK;
}

/* Nobody calls there, but it is a socket to count and to poll. */
plait_status plait_handout_listen(int *listener)
{
    *listener = plait_socket_open(SOCK_STREAM);
    return PLAIT_OK;
}

void plait_handout_serve(int listener)
{
    (void)listener;
}

void plait_outbox_trim(uint64_t now_ns)
{
    (void)now_ns;
}
