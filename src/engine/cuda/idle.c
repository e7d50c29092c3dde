#include "engine/cuda/idle.h"

static bool is_known_idle(const plait_cuda *engine)
{
    for (int lane = 0; lane < plait_cuda_lane_count(engine->size); lane++) {
        if (!plait_cuda_lane_is_idle(engine, lane)) {
            return false;
        }
    }
    return true;
}

/* One copy at a time, and none is left under way that could land on a desk's next user. */
static bool ask(plait_cuda *engine)
{
    CUstream stream = engine->device->stream;
    if (engine->is_asking && plait_cu.cuStreamQuery(stream) != CUDA_SUCCESS) {
        return false;
    }
    engine->is_asking = false;
    if (is_known_idle(engine)) {
        return true;
    }
    /* With the page in host memory, every launch tells. */
    engine->is_asking =
        engine->medium == PLAIT_CUDA_ON_GPU &&
        plait_cu.cuMemcpyDtoHAsync(engine->desk->finished, plait_cuda_finished_on_gpu(engine),
                                   sizeof engine->desk->finished, stream) == CUDA_SUCCESS;
    return false;
}

bool plait_cuda_find_idle(plait_cuda *engine)
{
    if (!engine->is_asking && is_known_idle(engine)) {
        return true;
    }
    plait_cuda_visit visit;
    if (plait_cuda_enter(engine->device, &visit) != PLAIT_OK) {
        return false;
    }
    bool idle = ask(engine);
    plait_cuda_leave(&visit);
    return idle;
}

void plait_cuda_end_broken_launch(const plait_cuda *engine, int lane, uint64_t number,
                                  CUstream stream)
{
    CUstreamBatchMemOpParams write;
    memset(&write, 0, sizeof write);
    write.writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
    write.writeValue.address = engine->contact.board + offsetof(plait_cuda_board, lanes) +
                               (size_t)lane * sizeof(plait_cuda_lane_news) +
                               offsetof(plait_cuda_lane_news, finished);
    write.writeValue.value = (uint32_t)number;
    if (number != 0 && number <= UINT32_MAX) {
        plait_cu.cuStreamBatchMemOp(stream, 1, &write, 0);
    }
}
