#include "engine/cuda/launch.h"

#include "base/log.h"
#include "engine/cuda/idle.h"
#include "engine/cuda/recorder.h"

/* A stream holds only so much work before the next launch waits. A call that has further barriers
 * spins at those. */
#define MOST_STREAM_WAITS ((size_t)128)

static plait_cuda_lane *lane_of(const plait_cuda_queue *queue)
{
    return &queue->engine->lanes[queue->lane];
}

static plait_status examine_capture(CUstream stream, plait_cuda_target *target)
{
    *target = (plait_cuda_target){.stream = stream};
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    PLAIT_TRY(plait_cuda_check(
        plait_cu.capture_info(stream, &capture, &target->capture_id, &target->graph, NULL, NULL),
        "cuStreamGetCaptureInfo"));
    if (capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED) {
        return plait_fail(PLAIT_ERR_CUDA, "an earlier error has spoilt its capture");
    }
    target->captures = capture == CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return PLAIT_OK;
}

plait_status plait_cuda_examine_stream(CUstream stream, plait_cuda_target *target)
{
    PLAIT_TRY(examine_capture(stream, target));
    if (target->captures) {
        return PLAIT_OK;
    }
    target->capture_id = 0;
    return PLAIT_CU(cuStreamGetId, stream, &target->stream_id);
}

static CUstreamBatchMemOpParams wait_for(CUdeviceptr word, uint32_t least)
{
    CUstreamBatchMemOpParams wait;
    memset(&wait, 0, sizeof wait);
    wait.waitValue.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32;
    wait.waitValue.address = word;
    wait.waitValue.value = least;
    wait.waitValue.flags = CU_STREAM_WAIT_VALUE_GEQ;
    return wait;
}

/* Waiting for the page spares each call an event, and needs no stream that may be gone by now. */
static plait_status follow_last_launch(const plait_cuda_target *target,
                                       const plait_cuda_queue *queue)
{
    const plait_cuda *engine = queue->engine;
    plait_cuda_lane *lane = lane_of(queue);
    if (lane->stream_id != target->stream_id && !plait_cuda_lane_is_idle(engine, queue->lane)) {
        CUdeviceptr finished =
            plait_cuda_finished_on_gpu(engine) + (size_t)queue->lane * sizeof(uint64_t);
        /* The low halves do, since the wait compares them modulo 2^32. */
        CUstreamBatchMemOpParams wait = wait_for(finished, (uint32_t)lane->launched);
        PLAIT_TRY(PLAIT_CU(cuStreamBatchMemOp, target->stream, 1, &wait, 0));
    }
    lane->stream_id = target->stream_id;
    return PLAIT_OK;
}

static void CUDA_CB forget_graph(void *context)
{
    plait_cuda *engine = context;
    atomic_fetch_sub(&engine->graphs, 1);
}

plait_status plait_cuda_tie_to_graph(CUgraph graph, CUhostFn forget, void *context)
{
    CUuserObject tie = NULL;
    plait_status status =
        PLAIT_CU(cuUserObjectCreate, &tie, context, forget, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    if (status != PLAIT_OK) {
        forget(context);
        return status;
    }
    status = PLAIT_CU(cuGraphRetainUserObject, graph, tie, 1, CU_GRAPH_USER_OBJECT_MOVE);
    if (status != PLAIT_OK) {
        plait_cu.cuUserObjectRelease(tie, 1);
    }
    return status;
}

plait_status plait_cuda_follow_capture(const plait_cuda_target *target, plait_cuda *engine,
                                       plait_cuda_lane *lane)
{
    if (lane->was_captured && lane->capture_id == target->capture_id) {
        return PLAIT_CU(cuStreamWaitEvent, target->stream, lane->captured, 0);
    }
    if (lane->captured == NULL) {
        PLAIT_TRY(PLAIT_CU(cuEventCreate, &lane->captured, CU_EVENT_DISABLE_TIMING));
    }
    atomic_fetch_add(&engine->graphs, 1);
    return plait_cuda_tie_to_graph(target->graph, forget_graph, engine);
}

plait_status plait_cuda_note_capture(const plait_cuda_target *target, plait_cuda_lane *lane)
{
    PLAIT_TRY(PLAIT_CU(cuEventRecord, lane->captured, target->stream));
    lane->was_captured = true;
    lane->capture_id = target->capture_id;
    return PLAIT_OK;
}

static CUfunction kernel_for(const plait_cuda_device *device, const plait_cuda_argument *argument)
{
    if (argument->head.sprints == PLAIT_CUDA_USUAL_SPRINT) {
        return device->usual_kernel;
    }
    if (argument->head.sprints == PLAIT_CUDA_LONE_SPRINT) {
        return device->lone_kernel;
    }
    return argument->used_bytes <= PLAIT_CUDA_SMALL_ORDERS ? device->small_kernel
                                                           : device->large_kernel;
}

/* An early start hides the launch behind the kernel before it. A graph has no such gap to hide. */
static plait_status start_kernel(const plait_cuda_device *device, const plait_cuda_target *target,
                                 plait_cuda_argument *argument)
{
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {
        .gridDimX = argument->blocks,
        .gridDimY = 1,
        .gridDimZ = 1,
        .blockDimX = PLAIT_CUDA_THREADS,
        .blockDimY = 1,
        .blockDimZ = 1,
        .hStream = target->stream,
        .attrs = &early,
        .numAttrs = device->starts_early && !target->captures &&
                    argument->head.resumes == PLAIT_CUDA_NO_STRAND,
    };
    void *parameters[] = {argument->bytes};
    return PLAIT_CU(cuLaunchKernelEx, &config, kernel_for(device, argument), parameters, NULL);
}

/* Returns how many there are. */
static unsigned list_gates(const plait_cuda_draft *draft, CUstreamBatchMemOpParams *waits)
{
    CUdeviceptr gates = draft->engine->contact.board + offsetof(plait_cuda_board, gates);
    unsigned count = 0;
    for (int member = 0; member < draft->members; member++) {
        if (member != draft->member) {
            int gate = plait_cuda_gate_index(draft->lane, member);
            waits[count++] = wait_for(gates + (size_t)gate * sizeof(plait_cuda_gate), 1);
        }
    }
    return count;
}

/* Each kernel goes as far as it can without waiting, and between them the stream waits, which
 * hands the GPU to a peer. Gates stay open once the call is done, so a launch too many costs
 * little. The last one spins for whatever is left. */
static plait_status start_with_waits(const plait_cuda_draft *draft, const plait_cuda_target *target,
                                     plait_cuda_argument *argument)
{
    const plait_cuda_device *device = draft->engine->device;
    CUstreamBatchMemOpParams waits[PLAIT_CUDA_MAX_RANKS];
    unsigned gates = list_gates(draft, waits);
    argument->head.yields = PLAIT_CUDA_EVERY_STRAND;
    for (size_t i = 0; i < plait_min(draft->barriers, MOST_STREAM_WAITS); i++) {
        PLAIT_TRY(start_kernel(device, target, argument));
        PLAIT_TRY(PLAIT_CU(cuStreamBatchMemOp, target->stream, gates, waits, 0));
        argument->head.resumes = PLAIT_CUDA_EVERY_STRAND;
    }
    argument->head.yields = PLAIT_CUDA_NO_STRAND;
    return start_kernel(device, target, argument);
}

/* Only a launch of one lane can wait for its peers first: one lane must not hold up another. */
static bool may_crowd(const plait_cuda *engine, const plait_cuda_argument *argument)
{
    const plait_cuda_orders *head = &argument->head;
    unsigned harmless = (unsigned)engine->device->multiprocessors / PLAIT_CUDA_HARMLESS_SHARE;
    return engine->survey.side_by_side > 1 && argument->blocks > harmless &&
           head->lane_count == 1 && head->porters_at == 0 && !head->is_phase;
}

static bool wants_usher(const plait_cuda_queue *queue)
{
    const plait_cuda_lane_news *news = &queue->engine->desk->board.lanes[queue->lane];
    return plait_cuda_wants_usher(&lane_of(queue)->wariness, PLAIT_CUDA_READ(news->kept_waiting));
}

static plait_status start_with_usher(const plait_cuda_device *device,
                                     const plait_cuda_target *target, plait_cuda_argument *argument)
{
    plait_cuda_lane_orders *lane = &argument->one_call.lane;
    uint16_t blocks = lane->blocks;
    argument->head.sprints = PLAIT_CUDA_NO_SPRINT;
    argument->head.yields = PLAIT_CUDA_FIRST_STRAND;
    argument->blocks = lane->blocks = 1;
    PLAIT_TRY(start_kernel(device, target, argument));
    argument->head.yields = PLAIT_CUDA_NO_STRAND;
    argument->head.resumes = PLAIT_CUDA_FIRST_STRAND;
    argument->blocks = lane->blocks = blocks;
    return start_kernel(device, target, argument);
}

static plait_status start_spinning(const plait_cuda_queue *first, const plait_cuda_target *target,
                                   plait_cuda_argument *argument)
{
    const plait_cuda_device *device = first->engine->device;
    argument->one_call.lane.may_crowd = may_crowd(first->engine, argument);
    if (!argument->one_call.lane.may_crowd || !wants_usher(first)) {
        return start_kernel(device, target, argument);
    }
    if (!lane_of(first)->has_had_usher) {
        lane_of(first)->has_had_usher = true;
        plait_log(PLAIT_LOG_INFO, "rank %d often waits on a shared GPU, and so waits in one block",
                  plait_cuda_team_rank(first->engine, first->engine->rank));
    }
    return start_with_usher(device, target, argument);
}

/* Launches the front of each queue. None is empty. A stream can wait for all of several gates but
 * not for any of them, and one lane must not hold up another: so several lanes spin. */
static plait_status launch_wave(const plait_cuda_target *target, plait_cuda_queue *queues,
                                size_t count, const plait_porter_orders *porters)
{
    bool stream_waits = count == 1 && porters == NULL && queues[0].engine->survey.streams_wait;
    size_t depth = stream_waits ? 1 : plait_cuda_fitting_depth(queues, count);
    if (depth == 0) {
        return plait_fail(PLAIT_ERR_UNSUPPORTED, "the group has too many GPU calls for one device");
    }
    /* Counted first: after an error some kernels may be queued, and the lane must not seem idle. */
    for (size_t i = 0; i < count; i++) {
        queues[i].number = target->captures ? 0 : ++lane_of(&queues[i])->launched;
    }
    plait_cuda_argument argument;
    plait_cuda_compose(queues, count, depth, porters, &argument);
    PLAIT_TRY(stream_waits ? start_with_waits(queues[0].drafts[0], target, &argument)
                           : start_spinning(&queues[0], target, &argument));
    for (size_t i = 0; i < count; i++) {
        size_t taken = plait_min(queues[i].count, depth);
        queues[i].drafts += taken;
        queues[i].count -= taken;
    }
    return PLAIT_OK;
}

/* Moves the queues that are not empty to the front, and returns how many those are. */
static size_t keep_pending(plait_cuda_queue *queues, size_t count)
{
    size_t pending = 0;
    for (size_t i = 0; i < count; i++) {
        if (queues[i].count > 0) {
            plait_cuda_queue kept = queues[i];
            queues[i] = queues[pending];
            queues[pending++] = kept;
        }
    }
    return pending;
}

static void record(const plait_cuda_queue *queues, size_t count)
{
    uint64_t ticks = plait_ticks();
    for (const plait_cuda_queue *queue = queues; queue < queues + count; queue++) {
        bool is_recorded = plait_cuda_lane_is_recorded(queue->engine, queue->lane);
        for (size_t i = 0; is_recorded && i < queue->count; i++) {
            plait_cuda_recorder_add(queue->engine, queue->lane, &queue->drafts[i]->task, ticks);
        }
    }
}

static plait_status launch_locked(const plait_cuda_target *target, plait_cuda_queue *queues,
                                  size_t count, const plait_porter_orders *porters)
{
    for (size_t i = 0; i < count; i++) {
        PLAIT_TRY(target->captures
                      ? plait_cuda_follow_capture(target, queues[i].engine, lane_of(&queues[i]))
                      : follow_last_launch(target, &queues[i]));
    }
    if (!target->captures) {
        record(queues, count);
    }
    for (size_t pending = count; pending > 0; pending = keep_pending(queues, pending)) {
        PLAIT_TRY(launch_wave(target, queues, pending, porters));
        porters = NULL;
    }
    for (size_t i = 0; i < count && target->captures; i++) {
        PLAIT_TRY(plait_cuda_note_capture(target, lane_of(&queues[i])));
    }
    return PLAIT_OK;
}

plait_status plait_cuda_launch(const plait_cuda_target *target, plait_cuda_queue *queues,
                               size_t count, const plait_porter_orders *porters)
{
    for (size_t i = 0; i < count; i++) {
        pthread_mutex_lock(&lane_of(&queues[i])->mutex);
    }
    plait_status status = launch_locked(target, queues, count, porters);
    for (size_t i = 0; i < count; i++) {
        if (PLAIT_UNLIKELY(status != PLAIT_OK)) {
            plait_cuda_end_broken_launch(queues[i].engine, queues[i].lane, queues[i].number,
                                         target->stream);
        }
        pthread_mutex_unlock(&lane_of(&queues[i])->mutex);
    }
    return status;
}

plait_status plait_cuda_launch_porters(const plait_cuda_target *target,
                                       const plait_cuda_device *device,
                                       const plait_porter_orders *porters)
{
    plait_cuda_argument argument;
    plait_cuda_compose(NULL, 0, 0, porters, &argument);
    return start_kernel(device, target, &argument);
}
