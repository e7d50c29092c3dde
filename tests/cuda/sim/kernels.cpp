/* The library's own kernels, compiled for the host, and those of diagnosis/tricks.c. */
#include "engine/cuda/kernel/kernels.cu"

template <unsigned BYTES, void (*KERNEL_FUNCTION)(orders_of<BYTES>)>
static void run_block(const void *argument)
{
    orders_of<BYTES> orders;
    memcpy(&orders, argument, sizeof orders);
    KERNEL_FUNCTION(orders);
}

template <typename T, void (*KERNEL_FUNCTION)(T)> static void run_with(const void *argument)
{
    T order;
    memcpy(&order, argument, sizeof order);
    KERNEL_FUNCTION(order);
}

static void dawdle(const void *argument)
{
    uint64_t span_ns = 0;
    memcpy(&span_ns, argument, sizeof span_ns);
    plait_sleep_ns(span_ns);
}

static void fail_assertion(const void *)
{
    sim_fail_assertion();
}

static void crash(const void *)
{
    sim_trap();
}

const sim_kernel sim_kernels[] = {
    {"plait_usual_orders", run_block<sizeof(plait_cuda_one_call), plait_usual_orders>,
     sizeof(plait_cuda_one_call)},
    {"plait_lone_orders", run_block<sizeof(plait_cuda_one_call), plait_lone_orders>,
     sizeof(plait_cuda_one_call)},
    {"plait_small_orders", run_block<PLAIT_CUDA_SMALL_ORDERS, plait_small_orders>,
     PLAIT_CUDA_SMALL_ORDERS},
    {"plait_large_orders", run_block<PLAIT_CUDA_LARGE_ORDERS, plait_large_orders>,
     PLAIT_CUDA_LARGE_ORDERS},
    {"plait_note_event", run_with<plait_nvidia_event_order, plait_note_event>,
     sizeof(plait_nvidia_event_order)},
    {"plait_fold", run_with<plait_nvidia_fold_order, plait_fold>, sizeof(plait_nvidia_fold_order)},
    {"test_dawdle", dawdle, sizeof(uint64_t)},
    {"test_assertion", fail_assertion, sizeof(uint64_t)},
    {"test_crash", crash, sizeof(uint64_t)},
    {nullptr, nullptr, 0},
};
