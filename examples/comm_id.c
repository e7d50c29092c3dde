/* With this variable every rank gets the same id, so none has to be sent:
 *
 *     NCCL_COMM_ID=node1:29500 PLAIT_SECRET=... ./comm_id RANK SIZE
 *     PLAIT_COMM_ID=<what print_id printed> ./comm_id RANK SIZE */
#include "example.h"

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("Usage: comm_id RANK SIZE\n", stderr);
        return EXIT_FAILURE;
    }
    plait_unique_id id;
    plait_comm *comm;
    check(plait_get_unique_id(&id));
    check(plait_comm_init(&comm, &id, number(argv[1]), number(argv[2]), NULL));
    sum_and_destroy(comm);
    return 0;
}
