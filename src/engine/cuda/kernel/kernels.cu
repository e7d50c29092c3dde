/* The kernels: each block finds its lane in the orders and runs its strands of the lane's tasks.
 *
 * Blocks take their strands in the order (task, strand). The least unfinished pair is then at the
 * front on every member, so members need not agree on how many blocks they use. */
#include "engine/cuda/kernel/strand.cuh"

/* What a block adds to its lane's count of departures. */
constexpr uint32_t DEPARTED = 1;
constexpr uint32_t LEFT_WORK = 1 << 10;
constexpr uint32_t MET_FAILURE = 1 << 20;

template <typename T> DEVICE void fetch(T &to, const char *from)
{
    FOR_EACH(index, sizeof(T) / sizeof(uint64_t))
    {
        memcpy(reinterpret_cast<char *>(&to) + index * sizeof(uint64_t),
               __builtin_assume_aligned(from + index * sizeof(uint64_t), 8), sizeof(uint64_t));
    }
}

DEVICE void join_lane(const char *orders)
{
    const auto *head = reinterpret_cast<const plait_cuda_orders *>(orders);
    const auto *lanes = reinterpret_cast<const plait_cuda_lane_orders *>(head + 1);
    unsigned index = 0;
    while (block_index() >= (unsigned)lanes[index].first_block + lanes[index].blocks) {
        index++;
    }
    fetch(block.lane, reinterpret_cast<const char *>(&lanes[index]));
    if (is_leader()) {
        block.orders = orders;
        block.grace_ends_ns = 0;
    }
    sync_block();
    /* The last threads, since the leader has a trip to memory of its own to make. */
    for (int member = (int)(thread_count() - 1 - thread_index()); member < block.lane.members;
         member += (int)thread_count()) {
        block.contacts[member] = own_page()->contacts[rank_of(member)];
    }
}

/* Orders the pairs (task, strand), and is never 0. */
DEVICE uint32_t position_of(unsigned task, unsigned strand)
{
    return (task << 16 | strand) + 1;
}

/* Runs this block's own strands, or when it `sweeps`, those that any block left. Returns what to
 * add to the departures. After a failure it still visits every strand, to abandon it. */
DEVICE uint32_t run_tasks(const char *orders, bool sweeps)
{
    const auto *head = reinterpret_cast<const plait_cuda_orders *>(orders);
    const auto *tasks = reinterpret_cast<const plait_cuda_task *>(orders + block.lane.tasks_at);
    unsigned blocks = block.lane.blocks;
    unsigned own = block_index() - block.lane.first_block;
    bool may_leave = block.lane.shares_gpu && blocks > 1 && !sweeps;
    patience limit = head->yields ? patience::NONE : may_leave ? patience::LIMITED : patience::FULL;
    uint32_t departure = DEPARTED;
    for (unsigned task = 0; task < block.lane.task_count; task++) {
        for (unsigned strand = sweeps ? 0 : own; strand < tasks[task].strands;
             strand += sweeps ? 1 : blocks) {
            uint32_t position = position_of(task, strand);
            uint32_t left_at = sweeps ? saved_state(strand % blocks)->left_at : 0;
            if (sweeps && (left_at == 0 || position < left_at)) {
                continue;
            }
            fetch(block.task, reinterpret_cast<const char *>(&tasks[task]));
            if (is_leader()) {
                block.task_index = task;
                block.strand = strand;
            }
            sync_block();
            outcome result = run_strand(head->resumes || position == left_at, limit);
            sync_block();
            if (result == outcome::FAILED) {
                departure |= MET_FAILURE;
            } else if (result == outcome::SUSPENDED && limit == patience::LIMITED) {
                if (is_leader()) {
                    saved_state(own)->left_at = position;
                }
                return departure | LEFT_WORK;
            }
        }
    }
    return departure;
}

/* For the leader. Returns the sum of all departures to the lane's last block, and 0 to others. */
DEVICE uint32_t depart(uint32_t departure)
{
    if (block.lane.blocks == 1) {
        return departure;
    }
    uint32_t *count = &own_page()->departures[block.lane.index];
    fence_gpu();
    uint32_t all = atomic_add(count, departure) + departure;
    if (all % LEFT_WORK != block.lane.blocks) {
        return 0;
    }
    store_relaxed(count, 0U);
    fence_gpu();
    return all;
}

/* For the leader of the last block. */
DEVICE void end_launch(bool failed, bool yields)
{
    plait_cuda_lane_news &news = own_board()->lanes[block.lane.index];
    if (failed) {
        if (load_relaxed(&news.spoiled) == 0) {
            store_relaxed(&news.spoiled, block.lane.number);
        }
        fence_system();
        hold_stream();
    }
    if (yields) {
        return;
    }
    atomic_add(&own_page()->calls[block.lane.index], (uint64_t)block.lane.task_count);
    if (block.lane.number != 0) {
        fence_gpu();
        store_relaxed(&news.finished, block.lane.number);
    }
}

DEVICE void run_orders(const char *orders)
{
    join_lane(orders);
    uint32_t all = 0;
    bool sweeps = false;
    do {
        uint32_t departure = run_tasks(orders, sweeps);
        if (sweeps) {
            all |= departure & MET_FAILURE;
            sync_block();
            FOR_EACH(index, block.lane.blocks)
            {
                saved_state((unsigned)index)->left_at = 0;
            }
            sync_block();
            break;
        }
        all = leaders(is_leader() ? depart(departure) : 0);
        sweeps = all % MET_FAILURE >= LEFT_WORK;
    } while (sweeps);
    if (all != 0 && is_leader()) {
        end_launch(all >= MET_FAILURE, reinterpret_cast<const plait_cuda_orders *>(orders)->yields);
    }
}

template <unsigned BYTES> struct alignas(16) orders_of {
    char bytes[BYTES];
};

KERNEL(PLAIT_CUDA_THREADS, PLAIT_CUDA_BLOCKS_PER_MULTIPROCESSOR)
void plait_small_orders(KERNEL_ARGUMENT orders_of<PLAIT_CUDA_SMALL_ORDERS> orders)
{
    run_orders(orders.bytes);
}

KERNEL(PLAIT_CUDA_THREADS, PLAIT_CUDA_BLOCKS_PER_MULTIPROCESSOR)
void plait_large_orders(KERNEL_ARGUMENT orders_of<PLAIT_CUDA_LARGE_ORDERS> orders)
{
    run_orders(orders.bytes);
}
