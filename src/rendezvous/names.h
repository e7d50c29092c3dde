/* The first host of a job, from what a scheduler tells its tasks. */
#ifndef PLAIT_RENDEZVOUS_NAMES_H
#define PLAIT_RENDEZVOUS_NAMES_H

#include "rendezvous/venue.h"

/* Of a Slurm node list such as "gpu[007-009,012],login". False if it is none. */
bool plait_first_of_node_list(const char *list, char name[PLAIT_HOST_NAME_BYTES]);

/* The pods of an indexed Kubernetes Job are named JOB-INDEX.SUBDOMAIN. False if `own` is not. */
bool plait_first_of_indexed_job(const char *own, int index, char name[PLAIT_HOST_NAME_BYTES]);

/* With its domain, if it has one. */
void plait_own_host_name(char name[PLAIT_HOST_NAME_BYTES]);

#endif
