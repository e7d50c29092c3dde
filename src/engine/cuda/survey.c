#include "engine/cuda/survey.h"

#include "engine/cuda/geometry.h"

#include <string.h>

/* Between GPUs the link sets the rate, and further blocks would only be lost to the model. Ranks
 * that share a GPU move data at the rate of its memory, which takes all the blocks that fit. */
#define BLOCKS_ON_OWN_GPU 32U

bool plait_cuda_same_gpu(const plait_cuda_seat *a, const plait_cuda_seat *b)
{
    return memcmp(a->uuid, b->uuid, sizeof a->uuid) == 0;
}

bool plait_cuda_same_context(const plait_cuda_seat *a, const plait_cuda_seat *b)
{
    return a->process_id == b->process_id && a->context_id == b->context_id;
}

typedef struct company {
    unsigned on_gpu;
    unsigned side_by_side;
    unsigned in_context;
} company;

/* The rank itself counts. */
static company company_of(const plait_cuda_seat *own, const plait_cuda_seat *seats, int size)
{
    company found = {0};
    for (const plait_cuda_seat *other = seats; other < seats + size; other++) {
        if (plait_cuda_same_gpu(own, other)) {
            bool in_context = plait_cuda_same_context(own, other);
            found.on_gpu++;
            found.in_context += in_context;
            found.side_by_side += in_context || (own->under_mps && other->under_mps);
        }
    }
    return found;
}

plait_cuda_survey plait_cuda_survey_of(const plait_cuda_seat *seats, int size,
                                       const plait_settings *settings)
{
    plait_cuda_survey survey = {.side_by_side = 1, .per_context = 1, .cached_bytes = SIZE_MAX};
    bool shared = false;
    size_t fitting = PLAIT_CUDA_MAX_STRANDS;
    for (int rank = 0; rank < size; rank++) {
        company near = company_of(&seats[rank], seats, size);
        survey.time_sliced |= near.side_by_side < near.on_gpu;
        shared |= near.on_gpu > 1;
        survey.one_gpu = near.on_gpu == (unsigned)size;
        survey.side_by_side = plait_max(survey.side_by_side, near.side_by_side);
        survey.per_context = plait_max(survey.per_context, near.in_context);
        survey.cached_bytes = plait_min(survey.cached_bytes, seats[rank].cache_bytes / 3 * 2);
        size_t room = (size_t)seats[rank].multiprocessors * PLAIT_CUDA_BLOCKS_PER_MULTIPROCESSOR;
        fitting = plait_min(fitting, room / plait_max(near.side_by_side, 1));
    }
    uint64_t wait = settings->value[PLAIT_SETTING_CUDA_WAIT];
    survey.streams_wait =
        size > 1 &&
        (wait == PLAIT_CUDA_WAIT_AUTO ? survey.time_sliced : wait == PLAIT_CUDA_WAIT_STREAM);
    uint64_t wanted = settings->value[PLAIT_SETTING_CUDA_MAX_BLOCKS];
    if (wanted == 0) {
        wanted = shared ? PLAIT_CUDA_MAX_STRANDS : BLOCKS_ON_OWN_GPU;
    }
    survey.blocks = plait_max(plait_min(wanted, fitting), 1);
    return survey;
}
