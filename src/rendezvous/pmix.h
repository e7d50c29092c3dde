/* Open MPI's mpirun puts the hosts of a job in no variable, but tells them through PMIx. */
#ifndef PLAIT_RENDEZVOUS_PMIX_H
#define PLAIT_RENDEZVOUS_PMIX_H

#include "rendezvous/venue.h"

/* The host of rank 0. False if there is no PMIx server, or no library to ask it with. */
bool plait_pmix_first_host(char name[PLAIT_HOST_NAME_BYTES]);

#endif
