/* Plait asks mpirun for the job before MPI starts, or with an argument while it runs. */
#include "../../examples/example.h"

#include <mpi.h>

int main(int argc, char **argv)
{
    plait_comm *comm = NULL;
    if (argc == 1) {
        check(plait_comm_init_env(&comm, NULL));
    }
    MPI_Init(&argc, &argv);
    if (comm == NULL) {
        check(plait_comm_init_env(&comm, NULL));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    sum_and_destroy(comm);
    MPI_Finalize();
    return 0;
}
