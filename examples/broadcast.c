/* The program's own broadcast, here MPI's, as a callback:  mpirun -n 4 ./broadcast */
#include "example.h"

#include <mpi.h>

static int broadcast(void *context, plait_unique_id *id)
{
    return MPI_Bcast(id, sizeof *id, MPI_BYTE, 0, *(MPI_Comm *)context);
}

int main(int argc, char **argv)
{
    int rank;
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);

    plait_comm *comm;
    check(plait_comm_init_broadcast(&comm, broadcast, &world, rank, size, NULL));
    sum_and_destroy(comm);
    MPI_Finalize();
    return 0;
}
