/* Inside the judge: a scene with its ranks indexed, and the findings so far. */
#ifndef PLAIT_DIAGNOSE_ROLL_H
#define PLAIT_DIAGNOSE_ROLL_H

#include "diagnose/judge.h"

/* One rank of one communicator. */
typedef struct plait_group_seat {
    const plait_portrait *process;
    const plait_group_portrait *group;
} plait_group_seat;

typedef struct plait_roll {
    bool final;
    size_t process_count;
    const plait_portrait **processes; /* By process id. */
    size_t seat_count;
    plait_group_seat *seats; /* By communicator, and then by rank. */
    plait_findings findings;
    bool lacks_memory;
} plait_roll;

/* False without memory. plait_roll_close() is due either way, and leaves the findings. */
bool plait_roll_open(plait_roll *roll, const plait_scene *scene);
void plait_roll_close(plait_roll *roll);

/* Each is null if there is no portrait of it. */
const plait_portrait *plait_roll_process(const plait_roll *roll, uint64_t process_id);
const plait_group_seat *plait_roll_seat(const plait_roll *roll, uint64_t identity, int rank);

/* The seat after the last one of the communicator that `seat` is in. */
const plait_group_seat *plait_roll_group_end(const plait_roll *roll, const plait_group_seat *seat);

plait_who plait_seat_who(const plait_group_seat *seat);

/* Notes a null `made` as a lack of memory, and returns it. */
void *plait_roll_check(plait_roll *roll, void *made);

void plait_roll_add_finding(plait_roll *roll, const plait_finding *finding);

/* Ranks to be named together. It starts as zeros, and `all` is to be freed. */
typedef struct plait_crowd {
    size_t count;
    plait_who *all;
} plait_crowd;

void plait_crowd_add(plait_roll *roll, plait_crowd *crowd, const plait_who *who);

/* Orders it by job rank, and drops second entries. */
void plait_crowd_settle(plait_crowd *crowd);

/* For a settled crowd: the entry of that job rank, or null. */
const plait_who *plait_crowd_find(const plait_crowd *crowd, int job_rank);

/* For a settled crowd: looks for a job rank; adds "rank 2" or "ranks 0-1,3"; makes all of it
 * suspects; counts hosts. */
bool plait_crowd_has_rank(const plait_crowd *crowd, int job_rank);
void plait_crowd_describe(const plait_crowd *crowd, plait_text *text);
void plait_crowd_accuse(const plait_crowd *crowd, plait_finding *finding);
size_t plait_crowd_count_hosts(plait_roll *roll, const plait_crowd *crowd);

/* The parts of the judge. Each adds what it finds. */
void plait_judge_gpus(plait_roll *roll);
void plait_judge_calls(plait_roll *roll);
void plait_judge_deaths(plait_roll *roll);
void plait_judge_silences(plait_roll *roll);
void plait_judge_partitions(plait_roll *roll);
void plait_judge_stalls(plait_roll *roll);
void plait_judge_paths(plait_roll *roll);
void plait_judge_lateness(plait_roll *roll);

#endif
