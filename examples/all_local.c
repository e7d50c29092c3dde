/* One call makes all the ranks, and one thread drives them by a group. */
#include "example.h"

#define RANKS 4

int main(void)
{
    plait_comm *comms[RANKS];
    int32_t values[RANKS];
    check(plait_comm_init_all(comms, RANKS, NULL, NULL));

    check(plait_group_begin());
    for (int rank = 0; rank < RANKS; rank++) {
        int32_t *value = &values[rank];
        *value = rank + 1;
        check(plait_allreduce(comms[rank], value, value, 1, PLAIT_INT32, PLAIT_SUM, NULL));
    }
    check(plait_group_end(NULL));

    for (int rank = 0; rank < RANKS; rank++) {
        printf("rank %d of %d: %d\n", rank, RANKS, values[rank]);
        check(plait_comm_destroy(comms[rank]));
    }
    return 0;
}
