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
    uint32_t *copy = engine->desk->finished;
    size_t bytes = sizeof engine->desk->finished;
    if (engine->medium == PLAIT_CUDA_ON_HOST) {
        const plait_cuda_page *page = plait_cuda_plot_on_host(engine->own_page);
        for (int lane = 0; lane < PLAIT_CUDA_MAX_LANES; lane++) {
            copy[lane] = PLAIT_CUDA_READ(page->finished[lane]);
        }
    } else {
        CUdeviceptr from = plait_cuda_finished_on_gpu(engine);
        engine->is_asking = plait_cu.cuMemcpyDtoHAsync(copy, from, bytes, stream) == CUDA_SUCCESS;
    }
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
