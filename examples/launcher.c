/* One call finds the job, whatever started it:
 *
 *     plait run -n 4 -- ./launcher
 *     torchrun --nnodes 2 --nproc-per-node 4 --rdzv-backend c10d --rdzv-endpoint node1 \
 *         --no-python ./launcher
 *     mpirun --host node1:4,node2:4 ./launcher
 *     srun -N 2 -n 8 ./launcher
 *     kubectl apply -f kubernetes.yaml */
#include "example.h"

int main(void)
{
    plait_comm *comm;
    check(plait_comm_init_env(&comm, NULL));
    sum_and_destroy(comm);
    return 0;
}
