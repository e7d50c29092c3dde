/* A block that copies for the relay's thread until that sends it away; see relay/hatch.h. Deadlines
 * and failures are the thread's business, so a porter waits for nothing else. */
#pragma once

#include "engine/cuda/kernel/copy.cuh"

constexpr uint64_t HATCH_IS_TAKEN = 1;

/* After so many looks in vain, the call is waiting for a peer. The bus then gets some rest. */
constexpr unsigned EAGER_LOOKS = 4 * POLLS_AT_ONCE;
constexpr unsigned PORTER_NAP_NS = 4000;

struct porter_state {
    plait_hatch *hatch;
    uint64_t *claim;
    uint64_t came_ns;
    uint64_t turn; /* Of the chore in hand. */
    uint64_t from;
    uint64_t to;
    uint32_t bytes;
    uint32_t kind;
};

BLOCK_SHARED porter_state porter;

/* For the leader. Pairs with the acquire in the thread's receive_porters(). */
DEVICE void arrive(const plait_porter_orders &orders)
{
    auto *dock = reinterpret_cast<plait_dock *>(orders.dock);
    auto *claims = reinterpret_cast<uint64_t *>(orders.claims);
    auto hatch = (unsigned)((orders.manifest / 16 + block_index()) % PLAIT_HATCH_COUNT);
    const auto *busy = reinterpret_cast<const uint64_t *>(orders.busy_address);
    uint64_t busy_ns = busy != nullptr ? load_relaxed(busy) : 0;
    uint64_t claim = 0;
    while (((claim = atomic_or(&claims[hatch], HATCH_IS_TAKEN)) & HATCH_IS_TAKEN) != 0) {
        hatch = (hatch + 1) % PLAIT_HATCH_COUNT;
    }
    porter.hatch = &dock->hatches[hatch];
    porter.claim = &claims[hatch];
    porter.turn = claim >> 1;
    porter.came_ns = now_ns();
    store_relaxed(&porter.hatch->busy_ns, busy_ns);
    store_release(&dock->arrivals[hatch], orders.manifest, false);
}

/* For the leader. Pairs with the release in plait_hatch_post(). */
DEVICE void await_chore()
{
    const plait_chore &chore = porter.hatch->chores[++porter.turn % PLAIT_HATCH_DEPTH];
    for (unsigned looks = 0; load_acquire(&chore.turn) != porter.turn;) {
        if (looks < EAGER_LOOKS) {
            looks++;
            between_polls();
        } else {
            nap_ns(PORTER_NAP_NS);
        }
    }
    porter.from = load_relaxed(&chore.from);
    porter.to = load_relaxed(&chore.to);
    porter.bytes = load_relaxed(&chore.bytes);
    porter.kind = load_relaxed(&chore.kind);
}

/* For the leader. Pairs with the acquire in the thread's turn_done(). */
DEVICE void acknowledge()
{
    store_release(&porter.hatch->done, porter.turn, false);
}

/* For the leader. */
DEVICE void leave(const plait_porter_orders &orders)
{
    if (porter.kind == PLAIT_CHORE_TRAP) {
        trap();
    }
    if (orders.busy_address != 0 && block_index() == orders.first_block) {
        add_relaxed(reinterpret_cast<uint64_t *>(orders.busy_address),
                    plait_cuda_span_ns(porter.came_ns, now_ns()));
    }
    /* The thread looks at this only to count the room, so it needs no fence of its own. */
    store_relaxed(&porter.hatch->done, porter.turn);
    store_release(porter.claim, porter.turn << 1, false);
}

DEVICE void copy_chore()
{
    unsigned warps = thread_count() / WARP_THREADS;
    NOT_UNROLLED
    for (unsigned at = thread_index() / WARP_THREADS * PIECE_BYTES; at < porter.bytes;
         at += warps * PIECE_BYTES) {
        piece work = {reinterpret_cast<const char *>(porter.from + at), nullptr,
                      reinterpret_cast<char *>(porter.to + at),
                      (unsigned)plait_min(porter.bytes - at, PIECE_BYTES), true};
        copy_any(work);
    }
}

DEVICE_APART void run_porter(const plait_porter_orders &orders)
{
    wait_for_previous_kernel();
    if (is_leader()) {
        arrive(orders);
        await_chore();
    }
    for (sync_block(); porter.kind == PLAIT_CHORE_COPY; sync_block()) {
        copy_chore();
        sync_block();
        if (is_leader()) {
            acknowledge();
            await_chore();
        }
    }
    if (is_leader()) {
        leave(orders);
    }
}
