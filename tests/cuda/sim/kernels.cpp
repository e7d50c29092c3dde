/* The library's own kernels, compiled for the host. */
#include "engine/cuda/kernel/kernels.cu"

template <unsigned BYTES, void (*KERNEL_FUNCTION)(orders_of<BYTES>)>
static void run_block(const void *argument)
{
    orders_of<BYTES> orders;
    memcpy(&orders, argument, sizeof orders);
    KERNEL_FUNCTION(orders);
}

const sim_kernel sim_kernels[] = {
    {"plait_small_orders", run_block<PLAIT_CUDA_SMALL_ORDERS, plait_small_orders>,
     PLAIT_CUDA_SMALL_ORDERS},
    {"plait_large_orders", run_block<PLAIT_CUDA_LARGE_ORDERS, plait_large_orders>,
     PLAIT_CUDA_LARGE_ORDERS},
    {nullptr, nullptr, 0},
};
