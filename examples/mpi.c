/* An id sent by MPI_Bcast:  mpirun -n 4 ./mpi */
#include "example.h"

#include <mpi.h>

int main(int argc, char **argv)
{
    int rank;
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    plait_unique_id id;
    if (rank == 0) {
        check(plait_get_unique_id(&id));
    }
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);

    plait_comm *comm;
    check(plait_comm_init(&comm, &id, rank, size, NULL));
    sum_and_destroy(comm);
    MPI_Finalize();
    return 0;
}
