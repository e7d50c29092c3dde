#include "comm/submit.h"

#include "base/types.h"
#include "comm/group.h"
#include "comm/sized.h"
#include "record/ranges.h"

static const plait_options default_options = PLAIT_OPTIONS_INIT;

static plait_status check_memory_kind(const char *name, plait_memory memory)
{
    if ((unsigned)memory > PLAIT_MEMORY_CUDA) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "options.%s is %d, which is no plait_memory", name,
                          (int)memory);
    }
    return PLAIT_OK;
}

static plait_status check_options(const plait_options *options)
{
    if (PLAIT_UNLIKELY(options->size != sizeof *options)) {
        PLAIT_TRY(plait_check_sized(options, options->size, sizeof *options, "options",
                                    "PLAIT_OPTIONS_INIT"));
    }
    if (options->request != NULL) {
        *options->request = NULL;
    }
    PLAIT_TRY(check_memory_kind("memory", options->memory));
    return check_memory_kind("scalar_memory", options->scalar_memory);
}

/* Asking the loader takes its lock, and a third of a small call's time. It takes far longer than a
 * tick of the coarse clock to load the driver and get a buffer from it, so once a tick will do. */
static bool may_have_gpu_buffers(plait_comm *comm)
{
    if (plait_gpu_is_open(&comm->gpu)) {
        return true;
    }
    uint64_t now_ns = plait_coarse_now_ns();
    if (now_ns == atomic_load_explicit(&comm->no_driver_at_ns, memory_order_relaxed)) {
        return false;
    }
    if (plait_cuda_in_use()) {
        return true;
    }
    atomic_store_explicit(&comm->no_driver_at_ns, now_ns, memory_order_relaxed);
    return false;
}

/* A guess could have the host read GPU memory. But a communicator without a GPU must work whatever
 * the driver's state, and one that has failed must return its own error. */
static plait_status locate(plait_comm *comm, const void *pointer, bool *on_gpu)
{
    plait_status status = plait_cuda_locate(pointer, on_gpu);
    if (PLAIT_LIKELY(status == PLAIT_OK) || !plait_gpu_is_open(&comm->gpu) ||
        plait_watch_status(comm->team.watch) != PLAIT_OK) {
        return PLAIT_OK;
    }
    return plait_fail(status, "cannot tell GPU memory from the host's: %s", plait_last_error());
}

/* A rank with nothing to move must still end up in the same lane as the others. */
static plait_status find_memory_of_empty(plait_order *order, const plait_arguments *arguments,
                                         const void *stream)
{
    order->on_gpu = stream != NULL;
    if (!order->on_gpu) {
        PLAIT_TRY(locate(order->comm, arguments->send, &order->on_gpu));
    }
    return order->on_gpu ? PLAIT_OK : locate(order->comm, arguments->recv, &order->on_gpu);
}

static plait_status find_memory(plait_order *order, const plait_arguments *arguments,
                                const void *stream)
{
    const plait_call *call = &order->call;
    bool has_buffers = call->input != NULL || call->output != NULL;
    if (!may_have_gpu_buffers(order->comm)) {
        order->on_gpu = !has_buffers && stream != NULL;
        return PLAIT_OK;
    }
    if (!has_buffers) {
        return find_memory_of_empty(order, arguments, stream);
    }
    PLAIT_TRY(
        locate(order->comm, call->input != NULL ? call->input : call->output, &order->on_gpu));
    bool output_on_gpu = order->on_gpu;
    if (call->input != NULL && call->output != NULL && !call->in_place) {
        PLAIT_TRY(locate(order->comm, call->output, &output_on_gpu));
    }
    if (output_on_gpu != order->on_gpu) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "%s is in GPU memory and %s is not",
                          order->on_gpu ? "send" : "recv", order->on_gpu ? "recv" : "send");
    }
    return PLAIT_OK;
}

static plait_status check_gpu_call(const plait_order *order)
{
    if (!plait_gpu_is_open(&order->comm->gpu)) {
        return plait_fail(PLAIT_ERR_USAGE,
                          "this is a GPU call, but rank %d had no device when the communicator was "
                          "made: set config.device, or make a CUDA context current first",
                          order->comm->rank_without_device);
    }
    if (order->call.peer == PLAIT_ANY_PEER) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "peer is PLAIT_ANY_PEER, which is for host buffers");
    }
    if (order->call.envelope != NULL) {
        return plait_fail(PLAIT_ERR_ARGUMENT,
                          "envelope is for host buffers, and must be null here");
    }
    return PLAIT_OK;
}

static plait_status read_scalar(plait_order *order, const plait_options *options)
{
    if (options->scalar == NULL) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "options.scalar is null, and op needs a factor");
    }
    bool on_gpu = options->scalar_memory == PLAIT_MEMORY_CUDA;
    if (options->scalar_memory == PLAIT_MEMORY_AUTO) {
        PLAIT_TRY(locate(order->comm, options->scalar, &on_gpu));
    }
    if (on_gpu && !order->on_gpu) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "options.scalar is in GPU memory, in a host call");
    }
    if (on_gpu) {
        order->call.device_scalar = options->scalar;
    } else {
        size_t bytes = plait_type_size((plait_type)order->call.signature.type);
        memcpy(&order->call.scalar, options->scalar, bytes);
    }
    return PLAIT_OK;
}

static plait_status apply_options(plait_order *order, const plait_arguments *arguments,
                                  const plait_options *options)
{
    plait_call *call = &order->call;
    order->comm = arguments->comm;
    order->on_gpu = options->memory == PLAIT_MEMORY_CUDA;
    call->stream = options->stream;
    call->timeout_ns = options->timeout_ms != 0 ? plait_ms_to_ns(options->timeout_ms)
                                                : order->comm->team.timeout_ns;
    if (options->memory == PLAIT_MEMORY_AUTO) {
        PLAIT_TRY(find_memory(order, arguments, options->stream));
    }
    if (order->on_gpu) {
        PLAIT_TRY(check_gpu_call(order));
    }
    return call->signature.op == PLAIT_PREMUL_SUM ? read_scalar(order, options) : PLAIT_OK;
}

static plait_status refuse(const plait_order *order, plait_status status)
{
    const char *name = plait_collective_name((plait_collective)order->call.signature.collective);
    plait_set_error("plait_%s: %s", name, plait_last_error());
    plait_group_spoil(status);
    return status;
}

static plait_status join_group(const plait_order *order, const plait_options *options)
{
    if (options->request != NULL) {
        return refuse(order, plait_fail(PLAIT_ERR_USAGE, "options.request is set inside a group: "
                                                         "ask plait_group_end() for the request"));
    }
    plait_status status = plait_watch_status(order->comm->team.watch);
    if (status == PLAIT_OK) {
        status = plait_group_add(order);
    }
    if (status != PLAIT_OK) {
        plait_group_spoil(status);
    }
    return status;
}

static plait_status start(plait_order *order, const plait_options *options)
{
    plait_comm *comm = order->comm;
    if (plait_group_is_open()) {
        return join_group(order, options);
    }
    PLAIT_TRY(plait_order_confirm(order));
    if (options->request != NULL) {
        PLAIT_TRY(plait_watch_status(comm->team.watch));
        return plait_orders_start(order, options->request);
    }
    if (order->on_gpu) {
        PLAIT_TRY(plait_watch_status(comm->team.watch));
        return plait_gpu_enqueue(&comm->gpu, &order->call);
    }
    if (plait_collective_is_transfer((plait_collective)order->call.signature.collective)) {
        return plait_host_run_transfer(comm->host, &order->call);
    }
    return plait_host_run_collective(comm->host, &order->call);
}

plait_status plait_submit(plait_order *order, const plait_arguments *arguments,
                          plait_status described)
{
    const plait_options *options = arguments->options;
    plait_status status = PLAIT_OK;
    if (options == NULL) {
        options = &default_options;
    } else {
        status = check_options(options);
    }
    if (status == PLAIT_OK) {
        status = described == PLAIT_OK ? apply_options(order, arguments, options) : described;
    }
    if (PLAIT_UNLIKELY(status != PLAIT_OK)) {
        return refuse(order, status);
    }
    const plait_call *call = &order->call;
    status = PLAIT_IN_RANGE(plait_collective_name((plait_collective)call->signature.collective),
                            plait_call_bytes(call), start(order, options));
    return plait_comm_return(order->comm, status);
}
