/* A peer's side of loans. */
#include "engine/cuda/loans.h"

#include "base/log.h"

#include <stdlib.h>

/* An owner that is stopped is asked again later. */
#define FETCH_NS (100 * PLAIT_MS)

typedef struct plait_cuda_borrowed {
    struct plait_cuda_borrowed *next;
    const plait_cuda_loan *loan;
    plait_cuda_region *region;
} borrowed;

static plait_status map_loan(plait_cuda *engine, const plait_cuda_loan *loan, uint64_t *address)
{
    borrowed *made = malloc(sizeof *made);
    if (made == NULL) {
        return plait_fail_memory("a record of a peer's buffer");
    }
    *made = (borrowed){.next = engine->borrowed, .loan = loan};
    plait_status status = plait_cuda_region_map(engine->device, &loan->name,
                                                plait_now_ns() + FETCH_NS, &made->region);
    if (status != PLAIT_OK) {
        free(made);
        return status;
    }
    engine->borrowed = made;
    *address = made->region->address;
    return PLAIT_OK;
}

/* After a mapping, and before the answer. */
static void show_drafted(plait_cuda *engine)
{
    for (int lane = 0; lane < plait_cuda_lane_count(engine->size); lane++) {
        atomic_store(&engine->desk->drafted_unmapped[lane],
                     atomic_load(&engine->lanes[lane].drafted));
    }
}

/* False if the owner did not answer. */
static bool take(plait_cuda *engine, int owner, plait_cuda_loan *loan)
{
    uint64_t answer = PLAIT_CUDA_REFUSED;
    plait_status status = map_loan(engine, loan, &answer);
    if (status == PLAIT_ERR_TIMEOUT) {
        return false;
    }
    if (status != PLAIT_OK) {
        plait_log(PLAIT_LOG_INFO, "rank %d cannot map a buffer of rank %d: %s",
                  plait_cuda_team_rank(engine, engine->rank), plait_cuda_team_rank(engine, owner),
                  plait_last_error());
    }
    show_drafted(engine);
    /* If it has been withdrawn meanwhile, there is a new notice. */
    uint64_t offered = PLAIT_CUDA_OFFERED;
    atomic_compare_exchange_strong(&loan->answers[engine->rank], &offered, answer);
    return true;
}

static void unmap_first(borrowed **link)
{
    borrowed *first = *link;
    *link = first->next;
    plait_cuda_region_drop(first->region);
    free(first);
}

static void give_back(plait_cuda *engine, plait_cuda_loan *loan)
{
    borrowed **link = &engine->borrowed;
    while (*link != NULL && (*link)->loan != loan) {
        link = &(*link)->next;
    }
    if (*link != NULL) {
        unmap_first(link);
    }
    atomic_store(&loan->answers[engine->rank], PLAIT_CUDA_VACANT);
}

static bool answer_owner(plait_cuda *engine, int owner)
{
    plait_cuda_loan *loans = plait_cuda_desk_of(engine, owner)->loans;
    for (plait_cuda_loan *loan = loans; loan < loans + PLAIT_CUDA_MAX_LOANS; loan++) {
        uint64_t state = atomic_load(&loan->answers[engine->rank]);
        if (state == PLAIT_CUDA_WITHDRAWN) {
            give_back(engine, loan);
        } else if (state == PLAIT_CUDA_OFFERED && !take(engine, owner, loan)) {
            return false;
        }
    }
    return true;
}

void plait_cuda_loans_answer(plait_cuda *engine)
{
    if (!atomic_exchange(&engine->desk->has_notice, false) ||
        PLAIT_CUDA_READ(engine->desk->board.failed) != 0) {
        return;
    }
    bool finished = true;
    for (int owner = 0; owner < engine->size; owner++) {
        finished &= answer_owner(engine, owner);
    }
    if (!finished) {
        atomic_store(&engine->desk->has_notice, true);
    }
}

void plait_cuda_loans_give_back(plait_cuda *engine)
{
    while (engine->borrowed != NULL) {
        unmap_first(&engine->borrowed);
    }
}
