/* A *portrait* is what one process knows of itself at one moment. Flight records hold one each,
 * `plait status` gathers them from a live job, and verdicts are reached from a set of them.
 *
 * Times are on that process's own monotonic clock, with 0 for "not yet" or "never". Clocks of
 * different hosts have nothing in common, so a verdict uses only differences within a portrait.
 * Arrays are made with PLAIT_APPEND(), and belong to the portrait. */
#ifndef PLAIT_DIAGNOSE_PORTRAIT_H
#define PLAIT_DIAGNOSE_PORTRAIT_H

#include "algo/signature.h"
#include "base/array.h"
#include "diagnose/verdict.h"
#include "plait.h"

#define PLAIT_GROUP_NAME_BYTES 64
#define PLAIT_ADDRESS_TEXT_BYTES 48
#define PLAIT_NOTE_BYTES 256
#define PLAIT_WHEREABOUTS_BYTES 320

typedef enum plait_detail {
    PLAIT_DETAIL_BRIEF,  /* What a live verdict needs: no past calls, counters or verdicts. */
    PLAIT_DETAIL_STATUS, /* Everything, but only the last few calls of each lane. */
    PLAIT_DETAIL_FULL
} plait_detail;

typedef enum plait_lane_kind {
    PLAIT_HOST_COLLECTIVES,
    PLAIT_HOST_TRANSFERS,
    PLAIT_GPU_COLLECTIVES,
    PLAIT_GPU_TRANSFERS,
    PLAIT_LANE_KIND_COUNT
} plait_lane_kind;

typedef struct plait_call_portrait {
    /* In its lane, from 1, counting only the program's calls. Collectives have the same number on
     * every rank. */
    uint64_t number;
    plait_signature signature;
    uint64_t bytes;
    int32_t peer; /* A transfer's other end; else the rank that it last waited for. Or -1. */
    int32_t tag;  /* Of a transfer. */
    uint64_t enqueued_ns;
    uint64_t started_ns; /* These two are the device's, for a GPU call. */
    uint64_t ended_ns;
} plait_call_portrait;

/* A call that has been made and has not ended. Of a lane's collectives only the first is one. */
typedef struct plait_wait_portrait {
    plait_lane_kind lane;
    plait_call_portrait call; /* Its `started_ns` is 0 while its stream has not reached it. */
    plait_who awaited;        /* Who `call.peer` is. */
    uint64_t since_ns;        /* When it came to the head of its lane. */
    uint64_t timeout_ns;
    bool matched; /* The other end has made its call too, so the data is moving. */

    /* The thread that waits for it or keeps testing it, or 0 if the program is doing other things.
     * It is 0 for a GPU call, which blocks its stream. */
    int32_t blocked_thread;
} plait_wait_portrait;

/* A group shows this many of its host transfers, the most telling first. Of the rest it shows one
 * *sample* for each peer and direction, up to as many again. */
#define PLAIT_TRANSFERS_SHOWN ((size_t)64)

/* A posted receive that nobody is waiting for may be meant to stay so for hours. */
static inline bool plait_wait_holds_up(const plait_wait_portrait *wait)
{
    return wait->lane != PLAIT_HOST_TRANSFERS || wait->blocked_thread != 0;
}

/* A run of collectives in which this rank kept the others waiting. */
typedef struct plait_lateness {
    uint32_t late_calls;
    uint32_t score;    /* It rises with each late call, and falls faster with each early one. */
    uint64_t late_ns;  /* In all. */
    uint64_t since_ns; /* The first of them, and the latest. */
    uint64_t latest_ns;
} plait_lateness;

typedef struct plait_lane_portrait {
    uint64_t enqueued; /* Counts of calls. */
    uint64_t started;
    uint64_t ended;
    plait_call_portrait latest; /* The last one enqueued; its number is 0 if there is none. */
    plait_lateness lateness;
    size_t call_count;
    plait_call_portrait *calls; /* The last ones, oldest first. */
} plait_lane_portrait;

/* The calls that have ended of one collective, with sizes from 2^size_class bytes up to twice that.
 */
typedef struct plait_call_counter {
    plait_lane_kind lane;
    plait_collective collective;
    uint32_t size_class;
    uint64_t calls;
    uint64_t bytes;
    uint64_t time_ns;
} plait_call_counter;

typedef struct plait_peer_counter {
    int32_t rank;
    int32_t job_rank;
    uint64_t sent_bytes;
    uint64_t received_bytes;
    uint64_t awaited_ns; /* How long calls were seen waiting for it. */
} plait_peer_counter;

/* One rank of one communicator. A process may hold several ranks of the same one. */
typedef struct plait_group_portrait {
    uint64_t identity; /* The same on all its ranks. */
    char name[PLAIT_GROUP_NAME_BYTES];
    int32_t rank;
    int32_t size;
    int32_t job_rank;
    int32_t host_count;
    int32_t thread; /* That made its latest call, or else the communicator. */
    bool has_left;
    plait_status failure;
    char failure_text[PLAIT_NOTE_BYTES];
    plait_lane_portrait lanes[PLAIT_LANE_KIND_COUNT];
    size_t wait_count;
    plait_wait_portrait *waits;
    size_t counter_count;
    plait_call_counter *counters;
    size_t peer_count;
    plait_peer_counter *peers;
} plait_group_portrait;

typedef enum plait_path_role {
    PLAIT_PATH_IS_NEW,
    PLAIT_PATH_IS_ACTIVE,
    PLAIT_PATH_IS_STANDBY,
    PLAIT_PATH_IS_DOWN
} plait_path_role;

/* One network path to one other process. Rates are in bytes a second, and 0 if unknown. */
typedef struct plait_path_portrait {
    plait_who remote; /* The link gives the process's id, and `control` the rest. */
    char interface[16];
    char own_address[PLAIT_ADDRESS_TEXT_BYTES];
    char remote_address[PLAIT_ADDRESS_TEXT_BYTES];
    plait_path_role role;
    uint64_t sent_bytes;
    uint64_t received_bytes;
    uint64_t resent_bytes; /* That it held, and that had to go another way. */
    uint64_t rate;
    uint64_t usual_rate; /* Its own in the past, or its siblings'. */
    uint64_t round_trip_ns;

    /* The first two are 0 unless that holds now. */
    uint64_t down_since_ns; /* It had worked, it does not, and another path to that process does. */
    uint64_t slow_since_ns; /* It is far under `usual_rate`. */
    uint64_t returned_ns;   /* When it last came back, */
    uint64_t outage_ns;     /* and after how long. */
} plait_path_portrait;

typedef enum plait_sighting_kind {
    PLAIT_SEEN_SILENT,  /* Its host answers, and the process does not. */
    PLAIT_SEEN_CUT_OFF, /* No path to it works. */
    PLAIT_SEEN_LEFT,    /* These three only if a call needed it. */
    PLAIT_SEEN_EXITED,
    PLAIT_SEEN_KILLED
} plait_sighting_kind;

/* Trouble that this process sees in another, which cannot speak for itself. */
typedef struct plait_sighting {
    plait_who who;
    plait_sighting_kind kind;
    bool is_local; /* It shares memory with this process. */
    uint64_t since_ns;
    char note[PLAIT_NOTE_BYTES]; /* Such as the addresses that were tried. */
} plait_sighting;

typedef struct plait_gpu_portrait {
    char uuid[48];    /* As nvidia-smi prints it. */
    int32_t job_rank; /* Of a rank that uses it. */
    uint64_t faulted_ns;
    bool is_hardware; /* The fault is the device's, and not the program's. */
    char fault[PLAIT_NOTE_BYTES];
} plait_gpu_portrait;

/* A verdict that this process has reached or heard of. */
typedef struct plait_verdict_portrait {
    plait_finding finding;
    uint64_t reached_ns;
} plait_verdict_portrait;

typedef struct plait_portrait {
    plait_who who;    /* With the lowest of its job ranks. */
    int32_t job_size; /* Its best guess: its largest communicator, or the launcher's count. */
    uint64_t taken_ns;
    uint64_t wall_ns; /* The same moment, since 1970. */

    /* When a failure last ended one of its long waits. Only a brief portrait has it, since that
     * leaves out communicators that have failed. */
    uint64_t failed_ns;

    /* When the program last said what it is doing, and what it said. */
    uint64_t whereabouts_ns;
    char whereabouts[PLAIT_WHEREABOUTS_BYTES];

    size_t group_count;
    plait_group_portrait *groups;
    size_t path_count;
    plait_path_portrait *paths;
    size_t sighting_count;
    plait_sighting *sightings;
    size_t gpu_count;
    plait_gpu_portrait *gpus;
    size_t verdict_count;
    plait_verdict_portrait *verdicts;
} plait_portrait;

/* Frees the arrays, and leaves it empty. */
void plait_portrait_clear(plait_portrait *portrait);

/* How long before the portrait was taken `then_ns` was; 0 for 0 or a later time. */
static inline uint64_t plait_portrait_age(const plait_portrait *portrait, uint64_t then_ns)
{
    return then_ns != 0 && then_ns < portrait->taken_ns ? portrait->taken_ns - then_ns : 0;
}

#endif
