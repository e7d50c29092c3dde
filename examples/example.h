/* What the examples share. Each makes a communicator in its own way, and then sums over it. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <plait.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check(plait_status status)
{
    if (status != PLAIT_OK) {
        fprintf(stderr, "%s\n", plait_last_error());
        exit(EXIT_FAILURE);
    }
}

static inline int number(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

static inline void sum_and_destroy(plait_comm *comm)
{
    int32_t own = plait_comm_rank(comm) + 1;
    int32_t sum = 0;
    check(plait_allreduce(comm, &own, &sum, 1, PLAIT_INT32, PLAIT_SUM, NULL));
    printf("rank %d of %d: %d\n", plait_comm_rank(comm), plait_comm_size(comm), sum);
    check(plait_comm_destroy(comm));
}

#endif
