/* Threads that share an id. */
#include "example.h"

#include <pthread.h>

#define RANKS 4

static plait_unique_id id;

static void *run(void *rank)
{
    plait_comm *comm;
    check(plait_comm_init(&comm, &id, *(int *)rank, RANKS, NULL));
    sum_and_destroy(comm);
    return NULL;
}

int main(void)
{
    pthread_t threads[RANKS];
    int ranks[RANKS];
    check(plait_get_unique_id(&id));
    for (int rank = 0; rank < RANKS; rank++) {
        ranks[rank] = rank;
        if (pthread_create(&threads[rank], NULL, run, &ranks[rank]) != 0) {
            exit(EXIT_FAILURE);
        }
    }
    for (int rank = 0; rank < RANKS; rank++) {
        pthread_join(threads[rank], NULL);
    }
    return 0;
}
