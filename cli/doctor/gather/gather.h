/* What is so on this host. Nothing here judges, and nothing changes the host. */
#ifndef PLAIT_CLI_DOCTOR_GATHER_H
#define PLAIT_CLI_DOCTOR_GATHER_H

#include "base/settings.h"
#include "doctor/values.h"

#define DOCTOR_MOST_GPUS 64

/* What is read first, before the doctor alters its own environment or limits. */
typedef struct doctor_start {
    plait_settings settings; /* A bad one is 0 here. */
    json_t *facts;           /* Those of the settings and the system. */
    const char *program;     /* Or null. */
} doctor_start;

void doctor_begin(doctor_start *start, const char *program);

/* All facts. Call it while no other thread of the doctor runs. */
json_t *doctor_gather(const doctor_start *start);

/* ---- The parts ---- */

json_t *doctor_gather_settings(plait_settings *settings);
json_t *doctor_gather_system(void);
json_t *doctor_gather_name(const void *name);
json_t *doctor_gather_network(const plait_settings *settings);
json_t *doctor_gather_rdma(void);
json_t *doctor_gather_gpus(const void *unused);
json_t *doctor_gather_program(const void *program);

/* Adds `numa_node`, `nics` and `nics_by` to each GPU that hwloc finds. */
void doctor_gather_nearness(json_t *devices);

/* ---- What they share ---- */

/* The first line of a file in a folder, without its end; "" if it cannot be read. */
doctor_phrase doctor_read_line(const char *folder, const char *file);
int64_t doctor_read_number(const char *folder, const char *file);

/* A driver, a name server or a file system may never answer, so each is asked by a child process
 * that can be given up. */
typedef struct doctor_errand {
    int pid;
    int fd;
    uint64_t patience_ns;
    uint64_t deadline_ns;
} doctor_errand;

typedef json_t *doctor_gatherer(const void *argument);
doctor_errand doctor_errand_start(doctor_gatherer *gather, const void *argument,
                                  uint64_t patience_ns);

/* The child's facts; or an object with `unanswered`, which says why there are none, and `hangs`. */
json_t *doctor_errand_finish(doctor_errand errand);

#endif
