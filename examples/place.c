/* A place that all ranks name alike:
 *
 *     ./place file:/shared/job7.id RANK SIZE
 *     PLAIT_SECRET=... ./place node1:29500 RANK SIZE
 *     PLAIT_SECRET=... ./place [fd00::1]:29500 RANK SIZE */
#include "example.h"

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("Usage: place PLACE RANK SIZE\n", stderr);
        return EXIT_FAILURE;
    }
    plait_comm *comm;
    check(plait_comm_init_at(&comm, argv[1], number(argv[2]), number(argv[3]), NULL));
    sum_and_destroy(comm);
    return 0;
}
