/* A stream is a thread that runs its operations in order. */
#include "streams.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct CUevent_st {
    CUstream stream;
    uint32_t position;
    CUgraph capture;
};

static CUstream _Atomic all_streams;
static CUstream default_stream;

static CUresult health(void)
{
    return (CUresult)sim_error();
}

/* Null once the stream is destroyed and has nothing left. */
static sim_operation *take(CUstream stream)
{
    pthread_mutex_lock(&stream->mutex);
    while (stream->operations.first == NULL && !stream->destroyed) {
        pthread_cond_wait(&stream->has_work, &stream->mutex);
    }
    sim_operation *first = stream->operations.first;
    if (first != NULL) {
        stream->operations.first = first->next;
    }
    pthread_mutex_unlock(&stream->mutex);
    return first;
}

static void *serve(void *context)
{
    CUstream stream = context;
    for (sim_operation *next = take(stream); next != NULL; next = take(stream)) {
        if (!sim_has_trapped()) {
            next->run(next);
        }
        free(next);
        stream->finished++;
    }
    return NULL;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
    static _Atomic unsigned long long last_id;
    CUstream stream = sim_alloc(sizeof *stream);
    stream->id = ++last_id;
    pthread_mutex_init(&stream->mutex, NULL);
    pthread_cond_init(&stream->has_work, NULL);
    stream->next = atomic_exchange(&all_streams, stream);
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, stream) != 0) {
        abort();
    }
    pthread_detach(thread);
    *phStream = stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream)
{
    pthread_mutex_lock(&hStream->mutex);
    hStream->destroyed = true;
    pthread_cond_signal(&hStream->has_work);
    pthread_mutex_unlock(&hStream->mutex);
    return CUDA_SUCCESS;
}

static void make_default_stream(void)
{
    cuStreamCreate(&default_stream, 0);
}

CUstream sim_stream(CUstream handle)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (handle != NULL) {
        return handle;
    }
    pthread_once(&once, make_default_stream);
    return default_stream;
}

CUresult sim_submit(CUstream handle, const sim_operation *operation, const void *data)
{
    CUdevice device;
    if (cuCtxGetDevice(&device) != CUDA_SUCCESS) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    sim_operation *made = sim_alloc(sizeof *made + operation->data_bytes);
    *made = *operation;
    made->next = NULL;
    if (data != NULL) {
        memcpy(made->data, data, operation->data_bytes);
    }
    CUstream stream = sim_stream(handle);
    pthread_mutex_lock(&stream->mutex);
    sim_list *list = stream->capture != NULL ? &stream->capture->operations : &stream->operations;
    *(list->first != NULL ? &list->last->next : &list->first) = made;
    list->last = made;
    stream->added += stream->capture == NULL;
    pthread_cond_signal(&stream->has_work);
    pthread_mutex_unlock(&stream->mutex);
    return health();
}

static uint32_t position_of(CUstream stream)
{
    pthread_mutex_lock(&stream->mutex);
    uint32_t added = stream->added;
    pthread_mutex_unlock(&stream->mutex);
    return added;
}

CUresult cuStreamQuery(CUstream hStream)
{
    CUstream stream = sim_stream(hStream);
    bool idle = stream->finished == position_of(stream);
    return idle || sim_has_trapped() ? health() : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    CUstream stream = sim_stream(hStream);
    uint32_t position = position_of(stream);
    while (stream->finished < position) {
        sched_yield();
    }
    return health();
}

CUresult cuStreamGetId(CUstream hStream, unsigned long long *streamId)
{
    *streamId = sim_stream(hStream)->id;
    return health();
}

static void run_wait(const sim_operation *wait)
{
    const _Atomic uint32_t *word = wait->from;
    while ((int32_t)(*word - (uint32_t)wait->amount) < 0 && !sim_has_trapped()) {
        sched_yield();
    }
}

static void run_write(const sim_operation *write)
{
    *(_Atomic uint32_t *)write->to = (uint32_t)write->amount;
}

static CUresult submit_memory_operation(CUstream stream, const CUstreamBatchMemOpParams *given)
{
    if (given->operation == CU_STREAM_MEM_OP_WRITE_VALUE_32 &&
        given->writeValue.flags == CU_STREAM_WRITE_VALUE_DEFAULT) {
        sim_operation write = {.run = run_write,
                               .to = (void *)given->writeValue.address,
                               .amount = given->writeValue.value};
        return sim_submit(stream, &write, NULL);
    }
    if (given->operation != CU_STREAM_MEM_OP_WAIT_VALUE_32 ||
        given->waitValue.flags != CU_STREAM_WAIT_VALUE_GEQ) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    sim_operation wait = {.run = run_wait,
                          .from = (void *)given->waitValue.address,
                          .amount = given->waitValue.value};
    return sim_submit(stream, &wait, NULL);
}

CUresult cuStreamBatchMemOp(CUstream stream, unsigned count, CUstreamBatchMemOpParams *paramArray,
                            unsigned flags)
{
    sim_own_tally()->memory_batches++;
    CUresult result = count > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    for (unsigned i = 0; i < count && result == CUDA_SUCCESS; i++) {
        result = submit_memory_operation(stream, &paramArray[i]);
    }
    return result;
}

static void run_host_function(const sim_operation *call)
{
    ((CUhostFn)call->from)(call->to);
}

CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void *userData)
{
    sim_operation call = {.run = run_host_function, .to = userData, .from = (const void *)fn};
    return sim_submit(hStream, &call, NULL);
}

CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream)
{
    return cuMemAlloc(dptr, bytesize);
}

static void free_memory(void *memory)
{
    cuMemFree((CUdeviceptr)memory);
}

/* A graph keeps its memory from one launch to the next. */
CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream)
{
    CUgraph graph = sim_stream(hStream)->capture;
    if (graph == NULL) {
        return cuLaunchHostFunc(hStream, free_memory, (void *)dptr);
    }
    CUuserObject tie = NULL;
    cuUserObjectCreate(&tie, (void *)dptr, free_memory, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    return cuGraphRetainUserObject(graph, tie, 1, CU_GRAPH_USER_OBJECT_MOVE);
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    *phEvent = sim_alloc(sizeof **phEvent);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent)
{
    free(hEvent);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    CUstream stream = sim_stream(hStream);
    sim_own_tally()->event_records++;
    *hEvent = (struct CUevent_st){stream, position_of(stream), stream->capture};
    return health();
}

static atomic_bool holds_event_queries;

void sim_hold_event_queries(bool holds)
{
    holds_event_queries = holds;
}

CUresult cuEventQuery(CUevent hEvent)
{
    while (holds_event_queries) {
        usleep(1000);
    }
    if (hEvent->capture != NULL) {
        return CUDA_ERROR_CAPTURED_EVENT;
    }
    /* In this order: after a trap a stream counts what it skips. */
    bool is_passed = (int32_t)(hEvent->stream->finished - hEvent->position) >= 0;
    CUresult result = health();
    return result != CUDA_SUCCESS || is_passed ? result : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
    CUstream stream = sim_stream(hStream);
    if (hEvent->capture != NULL && stream->capture == NULL) {
        sim_join_capture(stream, hEvent->capture);
    }
    if (stream->capture != NULL) {
        return stream->capture == hEvent->capture ? CUDA_SUCCESS
                                                  : CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
    }
    sim_operation wait = {
        .run = run_wait, .from = &hEvent->stream->finished, .amount = hEvent->position};
    return sim_submit(stream, &wait, NULL);
}

static void run_copy(const sim_operation *copy)
{
    memcpy(copy->to, copy->from, copy->amount);
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream)
{
    sim_operation copy = {
        .run = run_copy, .to = (void *)dst, .from = (void *)src, .amount = ByteCount};
    return sim_submit(hStream, &copy, NULL);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream)
{
    return cuMemcpyAsync(dstDevice, (CUdeviceptr)srcHost, ByteCount, hStream);
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
    return cuMemcpyAsync((CUdeviceptr)dstHost, srcDevice, ByteCount, hStream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream)
{
    return cuMemcpyAsync(dstDevice, srcDevice, ByteCount, hStream);
}

static void run_fill(const sim_operation *fill)
{
    memset(fill->to, fill->data[0], fill->amount);
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream)
{
    sim_operation fill = {.run = run_fill, .to = (void *)dstDevice, .amount = N, .data_bytes = 1};
    return sim_submit(hStream, &fill, &uc);
}

static void run_launch(const sim_operation *launch)
{
    sim_run_kernel(launch->from, (unsigned)launch->amount, launch->data);
}

/* More blocks than fit at once could wait for each other on a GPU, so they are refused. */
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams,
                          void **extra)
{
    const sim_kernel *kernel = (const sim_kernel *)f;
    if (config->gridDimX == 0 || config->gridDimX > 2 * SIM_MULTIPROCESSORS) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    sim_operation launch = {.run = run_launch,
                            .from = kernel,
                            .amount = config->gridDimX,
                            .data_bytes = kernel->argument_bytes};
    return sim_submit(config->hStream, &launch, kernelParams[0]);
}
