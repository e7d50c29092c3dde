/* The kernels: each block finds its lane in the orders and runs its strands of the lane's tasks.
 *
 * Blocks take their strands in the order (task, strand). The least unfinished pair is then at the
 * front on every member, so members need not agree on how many blocks they use. */
#include "engine/cuda/kernel/beside_nccl.cuh"
#include "engine/cuda/kernel/porter.cuh"
#include "engine/cuda/kernel/sprint.cuh"

/* What a block adds to its lane's count of departures. */
constexpr uint32_t DEPARTED = 1;
constexpr uint32_t LEFT_WORK = 1 << 10;
constexpr uint32_t MET_FAILURE = 1 << 20;

template <typename T> DEVICE void fetch(T &to, const T &from)
{
    FOR_EACH(index, sizeof(T) / sizeof(uint64_t))
    {
        uint64_t word = reinterpret_cast<const uint64_t *>(&from)[index];
        memcpy(reinterpret_cast<char *>(&to) + index * sizeof word, &word, sizeof word);
    }
}

DEVICE const plait_cuda_lane_orders &lane_in(const char *orders)
{
    const auto *head = reinterpret_cast<const plait_cuda_orders *>(orders);
    const auto *lanes = reinterpret_cast<const plait_cuda_lane_orders *>(head + 1);
    unsigned index = 0;
    while (block_index() >= (unsigned)lanes[index].first_block + lanes[index].blocks) {
        index++;
    }
    return lanes[index];
}

DEVICE void join_lane(const char *orders)
{
    fetch(block.lane, lane_in(orders));
    if (is_leader()) {
        block.orders = orders;
        block.grace_ends_ns = 0;
    }
    sync_block();
    /* The last threads, since the leader has a trip to memory of its own to make. */
    FOR_EACH_FROM_LAST(member, block.lane.members)
    {
        block.contacts[member] = own_page()->contacts[rank_of(member)];
    }
}

/* Orders the pairs (task, strand), and is never 0. */
DEVICE uint32_t position_of(unsigned task, unsigned strand)
{
    return (task << 16 | strand) + 1;
}

/* Where a block's sprints have ended. The general code goes on from there. */
struct baton {
    uint32_t position;
    sprint_end end; /* Of the strand at that position. */
};

constexpr baton NO_BATON = {0, sprint_end::NOT_BEGUN};

DEVICE patience patience_of(const plait_cuda_orders &head, bool sweeps)
{
    if (head.yields != PLAIT_CUDA_NO_STRAND) {
        return head.yields == PLAIT_CUDA_FIRST_STRAND ? patience::USHER : patience::NONE;
    }
    bool may_leave = block.lane.shares_gpu && block.lane.blocks > 1 && !sweeps;
    return may_leave ? patience::LIMITED : patience::FULL;
}

/* Runs this block's own strands, or when it `sweeps`, those that any block left. Returns what to
 * add to the departures. After a failure it still visits every strand, to abandon it. */
DEVICE_APART uint32_t run_tasks(const char *orders, baton from, bool sweeps)
{
    const auto *head = reinterpret_cast<const plait_cuda_orders *>(orders);
    const auto *tasks = reinterpret_cast<const plait_cuda_task *>(orders + block.lane.tasks_at);
    unsigned blocks = block.lane.blocks;
    unsigned own = block_index() - block.lane.first_block;
    patience limit = patience_of(*head, sweeps);
    uint32_t ushered = head->resumes == PLAIT_CUDA_FIRST_STRAND ? position_of(0, 0) : 0;
    uint32_t suspended = from.end == sprint_end::SUSPENDED ? from.position : 0;
    bool resumes = !sweeps && head->resumes == PLAIT_CUDA_EVERY_STRAND;
    uint32_t departure = DEPARTED;
    for (unsigned task = 0; task < block.lane.task_count; task++) {
        for (unsigned strand = sweeps ? 0 : own; strand < tasks[task].strands;
             strand += sweeps ? 1 : blocks) {
            uint32_t position = position_of(task, strand);
            uint32_t left_at = sweeps ? saved_state(strand % blocks)->left_at : 0;
            if (sweeps ? left_at == 0 || position < left_at : position < from.position) {
                continue;
            }
            fetch(block.task, tasks[task]);
            if (is_leader()) {
                block.task_index = task;
                block.strand = strand;
            }
            sync_block();
            bool is_begun = position == left_at || position == ushered || position == suspended;
            outcome result = run_strand(resumes || is_begun, limit);
            sync_block();
            if (result == outcome::FAILED) {
                departure |= MET_FAILURE;
            } else if (result == outcome::SUSPENDED && limit == patience::LIMITED) {
                if (is_leader()) {
                    saved_state(own)->left_at = position;
                }
                return departure | LEFT_WORK;
            }
            if (limit == patience::USHER) {
                return departure;
            }
        }
    }
    return departure;
}

/* For the leader. Returns the sum of all departures to the lane's last block, and 0 to others. */
DEVICE uint32_t depart(const plait_cuda_lane_orders &lane, uint32_t departure)
{
    if (lane.blocks == 1) {
        return departure;
    }
    uint32_t *count = &page_of(lane)->departures[lane.index];
    fence_gpu();
    uint32_t all = atomic_add(count, departure) + departure;
    if (all % LEFT_WORK != lane.blocks) {
        return 0;
    }
    store_relaxed(count, 0U);
    return all;
}

/* For the leader of the last block. Whoever sees the number also sees what all blocks wrote. */
DEVICE void end_launch(const plait_cuda_lane_orders &lane, bool tells_host)
{
    atomic_add(&page_of(lane)->calls[lane.index], (uint64_t)lane.task_count);
    if (lane.number == 0) {
        return;
    }
    if (tells_host) {
        fence_system();
    } else {
        fence_gpu();
    }
    store_relaxed(&page_of(lane)->finished[lane.index], lane.number);
    if (tells_host) {
        auto *board = reinterpret_cast<plait_cuda_board *>(lane.own.board);
        store_relaxed(&board->lanes[lane.index].finished, lane.number);
    }
}

/* For the leader of the last block. */
DEVICE void end_failed_launch()
{
    plait_cuda_lane_news &news = own_board()->lanes[block.lane.index];
    if (load_relaxed(&news.spoiled) == 0) {
        store_relaxed(&news.spoiled, block.lane.number);
    }
    fence_system();
    hold_stream();
}

/* For the last block, when others have left their strands. Returns what to add to the departures.
 */
DEVICE uint32_t sweep(const char *orders)
{
    fence_gpu();
    sync_block();
    uint32_t departure = run_tasks(orders, NO_BATON, true);
    sync_block();
    FOR_EACH(index, block.lane.blocks)
    {
        saved_state((unsigned)index)->left_at = 0;
    }
    sync_block();
    return departure & MET_FAILURE;
}

DEVICE bool is_lone(unsigned sprints)
{
    return sprints == PLAIT_CUDA_LONE_SPRINT || sprints == PLAIT_CUDA_USUAL_SPRINT;
}

/* `all` is 0, unless this block has departed already and was the last. */
DEVICE_APART void run_orders(const char *orders, baton from, uint32_t all)
{
    const auto *head = reinterpret_cast<const plait_cuda_orders *>(orders);
    const auto *porters = reinterpret_cast<const plait_porter_orders *>(orders + head->porters_at);
    if (head->porters_at != 0 && block_index() >= porters->first_block) {
        return run_porter(*porters);
    }
    join_lane(orders);
    wait_for_previous_kernel();
    if (all == 0) {
        bool skips = head->is_phase &&
                     leaders(is_leader() ? load_acquire(&own_board()->runs_phases) : 0) == 0;
        uint32_t departure = skips ? DEPARTED : run_tasks(orders, from, false);
        /* Were the last block to be one that sprints, it would leave the end to this one. */
        if (is_lone(head->sprints) && block_index() == 0 && departure == DEPARTED && is_leader()) {
            note_task_end();
        }
        all = leaders(is_leader() ? depart(block.lane, departure) : 0);
    }
    if (all % MET_FAILURE >= LEFT_WORK) {
        all |= sweep(orders);
    }
    if (all == 0 || !is_leader()) {
        return;
    }
    bool failed = all >= MET_FAILURE;
    if (failed) {
        end_failed_launch();
    }
    if (head->yields == PLAIT_CUDA_NO_STRAND) {
        if (!failed) {
            note_task_end();
        }
        end_launch(block.lane, failed || block.lane.tells_host);
    }
}

/* Returns what is left for run_orders(): 0, or the departures if other blocks have left work or
 * met a failure. */
DEVICE uint32_t end_sprint(const plait_cuda_lane_orders &lane, plait_cuda_sprints kind)
{
    sync_block();
    if (is_leader()) {
        uint32_t all = depart(lane, DEPARTED);
        if (all == lane.blocks) {
            if (!is_lone(kind)) {
                end_latest(lane);
            }
            end_launch(lane, lane.tells_host);
        }
        block.decision = all >= LEFT_WORK ? all : 0;
    }
    sync_block();
    return block.decision;
}

/* This block's strands of all the lane's tasks, up to the first that does not go straight through.
 */
DEVICE baton sprint_tasks(const char *orders, const plait_cuda_lane_orders &lane)
{
    const auto *tasks = reinterpret_cast<const plait_cuda_task *>(orders + lane.tasks_at);
    const auto *routes = reinterpret_cast<const plait_cuda_route *>(orders + lane.routes_at);
    unsigned own = block_index() - lane.first_block;
    NOT_UNROLLED
    for (unsigned task = 0; task < lane.task_count; task++) {
        NOT_UNROLLED
        for (unsigned strand = own; strand < tasks[task].strands; strand += lane.blocks) {
            bool is_last = strand + lane.blocks >= tasks[task].strands;
            bool ends_launch = is_last && task + 1 == lane.task_count;
            bool ends_call = is_last && own == 0 && !ends_launch;
            sprint_end end = sprint(leg{orders, lane, tasks[task], routes[task], strand,
                                        PLAIT_CUDA_ALL_SPRINT, ends_call, ends_launch});
            if (end != sprint_end::DONE) {
                return baton{position_of(task, strand), end};
            }
            sync_block();
        }
    }
    return baton{0, sprint_end::DONE};
}

/* Departs if the sprints are done, and leaves whatever remains to the general code. */
DEVICE void follow_sprints(const char *orders, const plait_cuda_lane_orders &lane, baton from,
                           plait_cuda_sprints kind)
{
    uint32_t all = from.end == sprint_end::DONE ? end_sprint(lane, kind) : 0;
    if (from.end != sprint_end::DONE || all != 0) {
        run_orders(orders, from, all);
    }
}

DEVICE void run_lone(const char *orders, plait_cuda_sprints kind)
{
    const auto &call = *reinterpret_cast<const plait_cuda_one_call *>(orders);
    unsigned strand = block_index();
    leg only = {orders, call.lane, call.task, call.route, strand, kind, strand == 0, true};
    follow_sprints(orders, call.lane, baton{position_of(0, strand), sprint(only)}, kind);
}

DEVICE void run_any(const char *orders)
{
    if (reinterpret_cast<const plait_cuda_orders *>(orders)->sprints == PLAIT_CUDA_ALL_SPRINT) {
        const plait_cuda_lane_orders &lane = lane_in(orders);
        follow_sprints(orders, lane, sprint_tasks(orders, lane), PLAIT_CUDA_ALL_SPRINT);
    } else {
        run_orders(orders, NO_BATON, 0);
    }
}

template <unsigned BYTES> struct alignas(16) orders_of {
    char bytes[BYTES];
};

KERNEL(PLAIT_CUDA_THREADS, PLAIT_CUDA_BLOCKS_PER_MULTIPROCESSOR)
void plait_usual_orders(KERNEL_ARGUMENT orders_of<sizeof(plait_cuda_one_call)> orders)
{
    run_lone(orders.bytes, PLAIT_CUDA_USUAL_SPRINT);
}

KERNEL(PLAIT_CUDA_THREADS, PLAIT_CUDA_BLOCKS_PER_MULTIPROCESSOR)
void plait_lone_orders(KERNEL_ARGUMENT orders_of<sizeof(plait_cuda_one_call)> orders)
{
    run_lone(orders.bytes, PLAIT_CUDA_LONE_SPRINT);
}

KERNEL(PLAIT_CUDA_THREADS, PLAIT_CUDA_BLOCKS_PER_MULTIPROCESSOR)
void plait_small_orders(KERNEL_ARGUMENT orders_of<PLAIT_CUDA_SMALL_ORDERS> orders)
{
    run_any(orders.bytes);
}

KERNEL(PLAIT_CUDA_THREADS, PLAIT_CUDA_BLOCKS_PER_MULTIPROCESSOR)
void plait_large_orders(KERNEL_ARGUMENT orders_of<PLAIT_CUDA_LARGE_ORDERS> orders)
{
    run_any(orders.bytes);
}
