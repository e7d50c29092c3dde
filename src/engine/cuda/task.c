/* The algorithm and the number of strands follow from what all members agree on. The rest may
 * differ between them, and is settled at the handshake. */
#include "engine/cuda/task.h"

#include "algo/select.h"
#include "base/log.h"
#include "engine/cuda/loans.h"

/* A strand is worth its block if it has this much to stage. */
#define STRAND_BYTES (16 * PLAIT_KIB)

/* No rank knows how long an alltoallv's longest block is, so all plan for this. */
#define ALLTOALLV_BLOCK_BYTES (4 * PLAIT_MIB)

#define CLAIMABLE_UNITS (PLAIT_CUDA_COMMON_UNITS - PLAIT_CUDA_UNITS_PER_WORD)

/* The longest message that goes in one hop. The first row that matches wins. */
static size_t one_shot_limit(const plait_cuda *engine, plait_collective collective)
{
    static const struct {
        int max_ranks;
        size_t max_bytes;
        size_t max_bytes_time_sliced; /* A second hop then costs a turn of every rank. */
    } rules[] = {
        {2, 8 * PLAIT_MIB, SIZE_MAX},
        {4, 1 * PLAIT_MIB, SIZE_MAX},
        {8, 256 * PLAIT_KIB, 32 * PLAIT_MIB},
        {PLAIT_CUDA_MAX_RANKS, 32 * PLAIT_KIB, 8 * PLAIT_MIB},
    };
    if (engine->algo != PLAIT_ALGO_AUTO) {
        return engine->algo == PLAIT_ALGO_ONE_SHOT ? SIZE_MAX : 0;
    }
    size_t row = 0;
    while (engine->size > rules[row].max_ranks) {
        row++;
    }
    size_t usual =
        engine->survey.streams_wait ? rules[row].max_bytes_time_sliced : rules[row].max_bytes;
    if (collective == PLAIT_REDUCE && engine->size == 2) {
        usual = SIZE_MAX; /* As much reaches the root either way, and slices are copied twice. */
    }
    return plait_tuned(&engine->tuning, plait_one_shot_knob(collective), usual);
}

static void describe_buffer(const void *address, plait_layout layout, plait_cuda_buffer *buffer,
                            plait_cuda_annex *annex)
{
    *buffer = (plait_cuda_buffer){.address = (uint64_t)address,
                                  .block_bytes = layout.block_bytes,
                                  .total_bytes = layout.total_bytes};
    annex->spans = layout.spans;
    annex->has_addresses = false;
}

static void describe_collective(const plait_call *call, plait_cuda_draft *draft)
{
    plait_cuda_task *task = &draft->task;
    draft->lane = PLAIT_CUDA_COLLECTIVE_LANE;
    draft->member = draft->engine->rank;
    draft->members = draft->engine->size;
    plait_collective collective = (plait_collective)call->signature.collective;
    bool one_shot = call->input_layout.total_bytes <= one_shot_limit(draft->engine, collective);
    task->algorithm = plait_algorithm_for(collective, one_shot);
    describe_buffer(call->input, call->input_layout, &task->input, &draft->input);
    describe_buffer(call->output, call->output_layout, &task->output, &draft->output);
}

/* A transfer is a gather between two members, to which the receiver brings nothing. */
static void describe_transfer(const plait_call *call, plait_cuda_draft *draft)
{
    plait_cuda_task *task = &draft->task;
    bool sends = call->signature.collective == PLAIT_SEND;
    int peer = plait_cuda_island_rank(draft->engine, call->peer);
    draft->lane = sends ? plait_cuda_send_lane(peer) : plait_cuda_receive_lane(peer);
    draft->member = sends ? PLAIT_CUDA_SENDER : PLAIT_CUDA_RECEIVER;
    draft->members = 2;
    task->algorithm = PLAIT_GATHER_DIRECT;
    task->signature.root = PLAIT_CUDA_RECEIVER;
    task->signature.counts_hash = (uint64_t)(int64_t)call->tag;
    plait_layout none = {0};
    describe_buffer(call->input, sends ? call->input_layout : none, &task->input, &draft->input);
    describe_buffer(call->output, sends ? none : call->output_layout, &task->output,
                    &draft->output);
}

static size_t longest_block(const plait_cuda_draft *draft)
{
    const plait_cuda_task *task = &draft->task;
    size_t bytes = plait_max(task->input.block_bytes, task->output.block_bytes);
    plait_layout whole = plait_layout_even(bytes, 1);
    return plait_layout_for(task->algorithm, whole, draft->members).block_bytes;
}

/* Whether the block goes through the spare scratch in one round. */
static bool try_spare(plait_cuda_draft *draft, plait_cuda_lane_geometry lane, size_t block_bytes)
{
    plait_cuda_task *task = &draft->task;
    bool transfers = draft->lane != PLAIT_CUDA_COLLECTIVE_LANE;
    uint32_t half_bytes = plait_cuda_spare_half(0, transfers, lane.narrow_bytes);
    task->cell_bytes =
        plait_cuda_cell_within(half_bytes, plait_cuda_cell_count(task->algorithm, draft->members));
    size_t strands = plait_max(plait_divide_up(block_bytes, task->cell_bytes), 1);
    task->strands = (uint16_t)strands;
    return strands <= plait_min(lane.strands, PLAIT_CUDA_WIDE_STRANDS);
}

/* The most units for each strand. Where a barrier costs a turn on the GPU, cells are as large as
 * the pool allows. */
static size_t unit_budget(const plait_cuda_draft *draft)
{
    const plait_cuda *engine = draft->engine;
    size_t units = CLAIMABLE_UNITS / engine->survey.per_context;
    if (!engine->survey.streams_wait) {
        size_t cached_bytes = engine->survey.cached_bytes / engine->survey.side_by_side;
        units = plait_min(units, cached_bytes / plait_cuda_unit_bytes(engine->medium));
    }
    if (draft->lane != PLAIT_CUDA_COLLECTIVE_LANE) {
        units /= (size_t)engine->size; /* A group may send to every rank at once. */
    }
    return plait_min(units / draft->task.strands, PLAIT_CUDA_UNITS_PER_WORD);
}

static void use_pool(plait_cuda_draft *draft, plait_cuda_lane_geometry lane, size_t block_bytes)
{
    plait_cuda_task *task = &draft->task;
    unsigned cells = plait_cuda_cell_count(task->algorithm, draft->members);
    size_t worthwhile = plait_divide_up(block_bytes * cells, STRAND_BYTES);
    task->strands = plait_max(plait_min(worthwhile, lane.strands), 1);

    size_t wanted_bytes = plait_cuda_share_bytes(block_bytes, task->strands) * cells;
    size_t budget = unit_budget(draft);
    uint32_t half_bytes = plait_cuda_unit_bytes(draft->engine->medium) / 2;
    task->units = 1;
    while (half_bytes < wanted_bytes && 2U * task->units <= budget) {
        task->units *= 2;
        half_bytes *= 2;
    }
    task->cell_bytes = plait_cuda_cell_within(half_bytes, cells);
}

static void choose_scratch(plait_cuda_draft *draft)
{
    plait_cuda_task *task = &draft->task;
    plait_cuda_lane_geometry lane = plait_cuda_geometry_of(&draft->engine->geometry, draft->lane);
    size_t own_bytes = longest_block(draft);
    size_t agreed_bytes =
        task->signature.collective == PLAIT_ALLTOALLV ? ALLTOALLV_BLOCK_BYTES : own_bytes;
    if (!try_spare(draft, lane, agreed_bytes)) {
        use_pool(draft, lane, agreed_bytes);
    }
    if (draft->engine->survey.streams_wait) {
        size_t share_bytes = plait_cuda_share_bytes(own_bytes, task->strands);
        size_t rounds = plait_cuda_round_count(task->algorithm, share_bytes, task->cell_bytes);
        /* From the pool, a call also has a closing barrier, and may need a second handshake. */
        draft->barriers = rounds - 1 + (task->units != 0 ? 2 : 0);
    }
}

static bool sends_anything(const plait_cuda_draft *draft)
{
    plait_shape shape = {draft->member, draft->members, draft->task.signature.root};
    for (int index = 0; index < PLAIT_MAX_STEPS; index++) {
        plait_step step = plait_algorithm_step(draft->task.algorithm, shape, index);
        if (plait_step_move_count(shape, step) > 0) {
            plait_ranks to = plait_step_move(shape, step, 0).to;
            if (to.count > (plait_ranks_hold(to, shape.rank) ? 1 : 0)) {
                return true;
            }
        }
    }
    return false;
}

/* Fills in the rank of each member, and tells whether they are all in this rank's context. */
static bool list_members(const plait_cuda_draft *draft, int *ranks)
{
    bool in_context = true;
    for (int member = 0; member < draft->members; member++) {
        if (draft->lane == PLAIT_CUDA_COLLECTIVE_LANE) {
            ranks[member] = member;
        } else {
            ranks[member] =
                member == draft->member ? draft->engine->rank : plait_cuda_lane_peer(draft->lane);
        }
        in_context &= draft->engine->peers[ranks[member]].in_context;
    }
    return in_context;
}

int plait_cuda_lane_at_peers(const plait_cuda_draft *draft)
{
    if (draft->lane == PLAIT_CUDA_COLLECTIVE_LANE) {
        return draft->lane;
    }
    int rank = draft->engine->rank;
    return draft->member == PLAIT_CUDA_SENDER ? plait_cuda_receive_lane(rank)
                                              : plait_cuda_send_lane(rank);
}

/* Whether each member launches this call after its mappings. Their answers have been read. */
static bool follows_mappings(const plait_cuda_draft *draft, const int *ranks)
{
    int lane = plait_cuda_lane_at_peers(draft);
    for (int member = 0; member < draft->members; member++) {
        const plait_cuda_desk *desk = plait_cuda_desk_of(draft->engine, ranks[member]);
        if (member != draft->member &&
            draft->number <= atomic_load(&desk->drafted_unmapped[lane])) {
            return false;
        }
    }
    return true;
}

static bool lend_buffer(const plait_cuda_draft *draft, const int *ranks,
                        const plait_cuda_buffer *buffer, plait_cuda_annex *annex)
{
    if (buffer->address == 0 || buffer->total_bytes == 0) {
        return true;
    }
    annex->has_addresses =
        plait_cuda_loans_find(draft->engine, buffer->address, buffer->total_bytes, ranks,
                              draft->members, annex->addresses) &&
        follows_mappings(draft, ranks);
    return annex->has_addresses;
}

static void tell_of_first_loan(plait_cuda *engine)
{
    if (!atomic_load(&engine->has_lent) && !atomic_exchange(&engine->has_lent, true)) {
        plait_log(PLAIT_LOG_INFO, "rank %d: peers now use its GPU buffers in place",
                  plait_cuda_team_rank(engine, engine->rank));
    }
}

/* Peers read the input, and write the output too if each of them reduces a slice. */
static bool lend(plait_cuda_draft *draft, bool in_place)
{
    const plait_cuda_task *task = &draft->task;
    plait_algorithm direct = plait_cuda_direct_algorithm(task->algorithm);
    if (draft->engine->medium != PLAIT_CUDA_ON_GPU ||
        (in_place && !plait_algorithm_lends_in_place(direct))) {
        return false;
    }
    int ranks[PLAIT_CUDA_MAX_RANKS];
    if (list_members(draft, ranks)) {
        return true;
    }
    bool lends = lend_buffer(draft, ranks, &task->input, &draft->input);
    if (plait_algorithm_slices(direct)) {
        lends &= lend_buffer(draft, ranks, &task->output, &draft->output);
    }
    if (lends) {
        tell_of_first_loan(draft->engine);
    }
    return lends;
}

/* A member that sends nothing takes it that the others' buffers are of the same kind as its own.
 * A wrong guess costs only time. */
static bool expects_loans(const plait_cuda_draft *draft)
{
    int ranks[PLAIT_CUDA_MAX_RANKS];
    return draft->engine->medium == PLAIT_CUDA_ON_GPU &&
           (list_members(draft, ranks) || plait_cuda_loans_cover(draft->task.output.address));
}

void plait_cuda_draft_task(plait_cuda *engine, const plait_call *call, plait_cuda_draft *draft)
{
    bool scalar_is_address = call->device_scalar != NULL;
    draft->engine = engine;
    draft->stream = call->stream;
    draft->crossing = NULL;
    draft->barriers = 0;
    draft->task = (plait_cuda_task){
        .signature = call->signature,
        .scalar = scalar_is_address ? (uint64_t)call->device_scalar : call->scalar,
        .scalar_is_address = scalar_is_address,
        .timeout_ns = call->timeout_ns,
    };
    if (plait_collective_is_transfer(call->signature.collective)) {
        describe_transfer(call, draft);
    } else {
        describe_collective(call, draft);
    }
    draft->number = atomic_fetch_add(&engine->lanes[draft->lane].drafted, 1) + 1;
    choose_scratch(draft);
    draft->cell_bytes = draft->task.cell_bytes;
    bool sends = sends_anything(draft);
    if (!sends) {
        draft->task.cell_bytes = PLAIT_CUDA_EITHER;
    }
    /* A call that fits the spare scratch is quicker there: it needs no closing barrier. */
    if (draft->task.units != 0) {
        draft->task.lends = sends ? lend(draft, call->in_place) : expects_loans(draft);
    }
}

void plait_cuda_withdraw_draft(const plait_cuda_draft *draft)
{
    atomic_fetch_sub(&draft->engine->lanes[draft->lane].drafted, 1);
}
