/* Inside the CUDA engine: what one rank keeps for one communicator. */
#ifndef PLAIT_ENGINE_CUDA_STATE_H
#define PLAIT_ENGINE_CUDA_STATE_H

#include "base/sync.h"
#include "engine/cuda/engine.h"
#include "engine/cuda/geometry.h"
#include "engine/cuda/stock.h"
#include "engine/cuda/survey.h"
#include "engine/cuda/usher.h"
#include "engine/cuda/vitals.h"

#include <pthread.h>

/* ---- In pinned host memory, which peers map too ---- */

#define PLAIT_CUDA_DESK_BYTES (56 * PLAIT_KIB)
#define PLAIT_CUDA_MAX_LOANS 96

/* A buffer from plait_alloc() that its owner asks its peers to map; see loans.h. */
typedef struct plait_cuda_loan {
    plait_cuda_region_name name;
    _Atomic uint64_t answers[PLAIT_CUDA_MAX_RANKS];
} plait_cuda_loan;

/* The board, and after it what only hosts use. */
typedef struct plait_cuda_desk {
    plait_cuda_board board;
    uint64_t finished[PLAIT_CUDA_MAX_LANES]; /* The latest copy of the page's. */
    atomic_bool has_notice;                  /* Some peer has offered or withdrawn a loan. */
    atomic_bool
        closed[PLAIT_CUDA_MAX_RANKS]; /* That rank will not touch this one's memory again. */
    plait_cuda_loan loans[PLAIT_CUDA_MAX_LOANS];

    /* What each lane had drafted when this rank last mapped a peer's buffer. */
    _Atomic uint64_t drafted_unmapped[PLAIT_CUDA_MAX_LANES];
} plait_cuda_desk;

_Static_assert(sizeof(plait_cuda_desk) <= PLAIT_CUDA_DESK_BYTES, "a desk must fit its plot");

/* Kernels share the board, so its fields cannot be declared atomic. */
#define PLAIT_CUDA_READ(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define PLAIT_CUDA_WRITE(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELEASE)

/* ---- Private ---- */

/* A rank's memory, as this one has it mapped. This rank is among its own peers. */
typedef struct plait_cuda_peer {
    plait_cuda_plot desk;
    plait_cuda_plot bell;
    plait_cuda_plot page;
    plait_cuda_plot pool;
    bool in_context; /* It sees every buffer where this rank does. */
} plait_cuda_peer;

typedef struct plait_cuda_lane {
    pthread_mutex_t mutex;        /* Held from numbering a launch until it is on its stream. */
    _Atomic uint64_t launched;    /* The number of the latest launch outside a graph, or 0. */
    unsigned long long stream_id; /* Of that launch. */
    _Atomic uint64_t drafted;     /* The count of its calls, captured ones too. */
    plait_cuda_wariness wariness;
    bool has_had_usher;

    /* The latest capture of this lane, and where in it the lane's latest call ends. */
    bool was_captured;
    cuuint64_t capture_id;
    CUevent captured;

    /* The control thread's: what it saw at the last tick. */
    uint64_t seen_parked_at;
    uint64_t parked_since_ns;
} plait_cuda_lane;

typedef struct plait_cuda_steward plait_cuda_steward;
typedef struct plait_cuda_recorder plait_cuda_recorder;

/* An engine covers one island, and what it calls a rank is a position there. */
struct plait_cuda {
    int rank;
    int size;
    int team_size;
    int team_ranks[PLAIT_CUDA_MAX_RANKS];
    struct plait_cuda_crossing *crossing; /* To other islands; null if there are none. */
    plait_algo_choice algo;
    plait_tuning tuning;
    const plait_cuda_device *device;
    plait_cuda_steward *steward;
    plait_cuda_vitals *vitals;
    plait_cuda_recorder *recorder;
    plait_cuda_survey survey;
    plait_cuda_geometry geometry;
    plait_cuda_medium medium;
    unsigned place_in_context; /* Among the ranks that share this one's pool. */

    plait_cuda_plot own_desk;
    plait_cuda_plot own_page;
    plait_cuda_desk *desk;
    plait_cuda_contact contact;
    plait_cuda_peer peers[PLAIT_CUDA_MAX_RANKS];

    /* Tickets outlive the watch, so they ask under this mutex. */
    pthread_mutex_t watching;
    plait_watch *watch;  /* Null once closed. */
    plait_error outcome; /* The watch's last word. */

    /* The engine's memory stays while any of these does. */
    _Atomic unsigned tickets;
    _Atomic unsigned graphs;

    /* Under the steward's mutex. */
    struct plait_cuda *next;
    struct plait_cuda_borrowed *borrowed;
    bool published; /* Peers may know where its plots are. */
    bool is_open;
    bool has_left; /* It has let go of its peers' memory. */

    atomic_bool has_lent;
    atomic_bool is_consulted; /* Somebody waits for the steward to fetch its journal. */

    bool is_asking; /* A copy to the desk may be under way. For whoever closes the engine. */

    plait_cuda_lane lanes[];
};

/* The number by which the user and the watch know a rank of this island. */
static inline int plait_cuda_team_rank(const plait_cuda *engine, int rank)
{
    return engine->team_ranks[rank];
}

/* The reverse; -1 for a rank of another island. */
static inline int plait_cuda_island_rank(const plait_cuda *engine, int team_rank)
{
    for (int rank = 0; rank < engine->size; rank++) {
        if (engine->team_ranks[rank] == team_rank) {
            return rank;
        }
    }
    return -1;
}

static inline int plait_cuda_lane_count(int size)
{
    return 1 + 2 * size;
}

static inline void *plait_cuda_plot_on_host(plait_cuda_plot plot)
{
    return plot.region->host + plot.offset;
}

static inline uint64_t plait_cuda_plot_on_gpu(plait_cuda_plot plot)
{
    return plot.region->address + plot.offset;
}

static inline plait_cuda_desk *plait_cuda_desk_of(const plait_cuda *engine, int rank)
{
    return plait_cuda_plot_on_host(engine->peers[rank].desk);
}

static inline CUdeviceptr plait_cuda_finished_on_gpu(const plait_cuda *engine)
{
    return engine->contact.page + offsetof(plait_cuda_page, finished);
}

/* Whether every launch outside a graph is known to have ended; see plait_cuda_find_idle(). */
static inline bool plait_cuda_lane_is_idle(const plait_cuda *engine, int lane)
{
    uint64_t launched = atomic_load(&engine->lanes[lane].launched);
    return PLAIT_CUDA_READ(engine->desk->board.lanes[lane].finished) == launched ||
           PLAIT_CUDA_READ(engine->desk->finished[lane]) == launched;
}

#endif
