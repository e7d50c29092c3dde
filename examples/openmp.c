/* An OpenMP team that shares an id:  OMP_NUM_THREADS=4 ./openmp */
#include "example.h"

#include <omp.h>

int main(void)
{
    plait_unique_id id;
    check(plait_get_unique_id(&id));
#pragma omp parallel
    {
        plait_comm *comm;
        check(plait_comm_init(&comm, &id, omp_get_thread_num(), omp_get_num_threads(), NULL));
        sum_and_destroy(comm);
    }
    return 0;
}
