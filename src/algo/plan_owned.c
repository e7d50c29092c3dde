/* Algorithms in which each block has an *owner*, and on every other island a *delegate*: the rank
 * at the owner's position there. Contributions flow from an island's ranks through its delegate to
 * the owner, and results flow back the same way. So a block crosses the network once for each
 * island, and an island's ranks share the work.
 *
 * The ranks of an island take the blocks in one order, in *batches* in which each is the delegate
 * at most once. Within a batch a rank sends before it receives, so that all work at the same time,
 * and no more than one message waits between two of them. */
#include "algo/draft.h"

#define NO_ISLAND (-1)

typedef struct ownership {
    plait_draft *draft;
    bool sliced; /* Else each rank owns the block with its number. */
    int outside; /* An island that owns nothing and takes no part, or NO_ISLAND. */
} ownership;

/* Some of the blocks that one island owns, by the positions of their owners. */
typedef struct batch {
    int island;
    int first;
    int end;
} batch;

static int owner_count(const ownership *blocks, int island)
{
    if (island == blocks->outside) {
        return 0;
    }
    const plait_draft *draft = blocks->draft;
    return blocks->sliced ? draft->terms.rails : plait_island_size(draft->atlas, island);
}

static int owner_at(const ownership *blocks, int island, int position)
{
    return plait_island_member(blocks->draft->atlas, island, position);
}

static int block_at(const ownership *blocks, int island, int position)
{
    if (!blocks->sliced) {
        return owner_at(blocks, island, position);
    }
    int islands_before = island - (blocks->outside != NO_ISLAND && island > blocks->outside);
    return islands_before * blocks->draft->terms.rails + position;
}

static int own_position(const ownership *blocks)
{
    return blocks->draft->atlas->position[blocks->draft->rank];
}

/* -1 if this rank owns none. */
static int own_block(const ownership *blocks)
{
    int island = blocks->draft->island;
    int position = own_position(blocks);
    return position < owner_count(blocks, island) ? block_at(blocks, island, position) : -1;
}

static batch own_islands_batch(const ownership *blocks)
{
    return (batch){blocks->draft->island, 0, owner_count(blocks, blocks->draft->island)};
}

/* Visits the other islands' blocks. Islands start with different ones, so that none is swamped. */
static void for_each_batch(const ownership *blocks, bool backwards,
                           void (*visit)(const ownership *, batch))
{
    const plait_draft *draft = blocks->draft;
    int islands = draft->atlas->island_count;
    int width = plait_island_size(draft->atlas, draft->island);
    for (int offset = 1; offset < islands; offset++) {
        int island = plait_draft_island_after(draft, backwards ? islands - offset : offset);
        int count = owner_count(blocks, island);
        for (int first = 0; first < count; first += width) {
            visit(blocks, (batch){island, first, first + width < count ? first + width : count});
        }
    }
}

static void deal_to_delegates(const ownership *blocks, batch some)
{
    plait_draft *draft = blocks->draft;
    for (int position = some.first; position < some.end; position++) {
        int delegate = owner_at(blocks, draft->island, position);
        if (delegate != draft->rank) {
            plait_draft_send_input(draft, block_at(blocks, some.island, position), delegate);
        }
    }
}

static void collect_from_delegates(const ownership *blocks, batch some)
{
    plait_draft *draft = blocks->draft;
    for (int position = some.first; position < some.end; position++) {
        int delegate = owner_at(blocks, draft->island, position);
        if (delegate != draft->rank) {
            plait_draft_receive(draft, delegate, block_at(blocks, some.island, position));
        }
    }
}

static void contribute_through_delegates(const ownership *blocks, batch some)
{
    plait_draft *draft = blocks->draft;
    int position = some.first + own_position(blocks);
    deal_to_delegates(blocks, some);
    if (position < some.end) {
        plait_draft_begin_hop(draft);
        plait_draft_from_island(draft, block_at(blocks, some.island, position));
        plait_draft_to(draft, owner_at(blocks, some.island, position));
        plait_draft_end_hop(draft);
    }
}

static void contribute_directly(const ownership *blocks, batch some)
{
    for (int position = some.first; position < some.end; position++) {
        plait_draft_send_input(blocks->draft, block_at(blocks, some.island, position),
                               owner_at(blocks, some.island, position));
    }
}

static void add_contributions(const ownership *blocks)
{
    plait_draft *draft = blocks->draft;
    const plait_atlas *atlas = draft->atlas;
    if (draft->terms.exact) {
        for (int rank = 0; rank < atlas->size; rank++) {
            plait_draft_from(draft, rank, own_block(blocks));
        }
        return;
    }
    for (int island = 0; island < atlas->island_count; island++) {
        if (island == draft->island) {
            plait_draft_from_island(draft, own_block(blocks));
        } else if (island != blocks->outside) {
            plait_draft_from_message(draft, owner_at(blocks, island, own_position(blocks)));
        }
    }
}

/* Stages 0 and 1. On an owner it returns true, having begun the hop that reduces its block. */
static bool bring_to_owners(const ownership *blocks)
{
    plait_draft *draft = blocks->draft;
    for_each_batch(blocks, false,
                   draft->terms.exact ? contribute_directly : contribute_through_delegates);
    draft->stage++;
    deal_to_delegates(blocks, own_islands_batch(blocks));
    if (own_block(blocks) < 0) {
        return false;
    }
    plait_draft_begin_hop(draft);
    add_contributions(blocks);
    return true;
}

static void pass_on_as_delegate(const ownership *blocks, batch some)
{
    plait_draft *draft = blocks->draft;
    int position = some.first + own_position(blocks);
    if (position < some.end) {
        plait_draft_begin_hop(draft);
        plait_draft_from_message(draft, owner_at(blocks, some.island, position));
        plait_draft_keep(draft, block_at(blocks, some.island, position));
        plait_draft_to_rest_of_island(draft);
        plait_draft_end_hop(draft);
    }
    collect_from_delegates(blocks, some);
}

/* This stage and the next. An owner has begun the hop that yields its block. */
static void spread_from_owners(const ownership *blocks)
{
    plait_draft *draft = blocks->draft;
    if (own_block(blocks) >= 0) {
        plait_draft_keep(draft, own_block(blocks));
        for (int offset = 1; offset < draft->atlas->island_count; offset++) {
            int island = plait_draft_island_after(draft, offset);
            if (island != blocks->outside) {
                plait_draft_to(draft, owner_at(blocks, island, own_position(blocks)));
            }
        }
        plait_draft_to_rest_of_island(draft);
        plait_draft_end_hop(draft);
    }
    collect_from_delegates(blocks, own_islands_batch(blocks));
    draft->stage++;
    for_each_batch(blocks, true, pass_on_as_delegate);
}

void plait_draft_sliced_allreduce(plait_draft *draft)
{
    ownership blocks = {draft, true, NO_ISLAND};
    bring_to_owners(&blocks);
    spread_from_owners(&blocks);
}

void plait_draft_reduce_scatter(plait_draft *draft)
{
    ownership blocks = {draft, false, NO_ISLAND};
    bring_to_owners(&blocks);
    plait_draft_keep(draft, 0);
    plait_draft_end_hop(draft);
}

void plait_draft_allgather(plait_draft *draft)
{
    ownership blocks = {draft, false, NO_ISLAND};
    plait_draft_begin_hop(draft);
    plait_draft_from(draft, draft->rank, 0);
    spread_from_owners(&blocks);
}

/* With a root, the other islands own the slices, so that the root's link carries each just once. */

static void deal_from_root(const ownership *blocks, batch some)
{
    plait_draft *draft = blocks->draft;
    for (int position = some.first; position < some.end; position++) {
        int block = block_at(blocks, some.island, position);
        plait_draft_begin_hop(draft);
        plait_draft_from(draft, draft->terms.root, block);
        plait_draft_keep(draft, block);
        if (draft->rank == draft->terms.root) {
            plait_draft_to(draft, owner_at(blocks, some.island, position));
            plait_draft_to_rest_of_island(draft);
        }
        plait_draft_end_hop(draft);
    }
}

void plait_draft_sliced_broadcast(plait_draft *draft)
{
    ownership blocks = {draft, true, draft->atlas->island_of[draft->terms.root]};
    if (draft->island == blocks.outside) {
        for_each_batch(&blocks, false, deal_from_root);
        return;
    }
    draft->stage = 1;
    if (own_block(&blocks) >= 0) {
        plait_draft_begin_hop(draft);
        plait_draft_from_message(draft, draft->terms.root);
    }
    spread_from_owners(&blocks);
}

static void finish_at_root(const ownership *blocks, batch some)
{
    plait_draft *draft = blocks->draft;
    for (int position = some.first; position < some.end; position++) {
        int block = block_at(blocks, some.island, position);
        if (draft->rank != draft->terms.root) {
            plait_draft_send_input(draft, block, draft->terms.root);
            continue;
        }
        plait_draft_begin_hop(draft);
        plait_draft_from_island(draft, block);
        plait_draft_from_message(draft, owner_at(blocks, some.island, position));
        plait_draft_keep(draft, block);
        plait_draft_end_hop(draft);
    }
}

/* The whole message is one slice, and the root owns it. */
static void reduce_exactly(plait_draft *draft)
{
    int root = draft->terms.root;
    draft->stage = plait_atlas_is_local(draft->atlas, draft->rank, root);
    if (draft->rank != root) {
        plait_draft_send_input(draft, 0, root);
        return;
    }
    plait_draft_begin_hop(draft);
    for (int rank = 0; rank < draft->atlas->size; rank++) {
        plait_draft_from(draft, rank, 0);
    }
    plait_draft_keep(draft, 0);
    plait_draft_end_hop(draft);
}

void plait_draft_sliced_reduce(plait_draft *draft)
{
    ownership blocks = {draft, true, draft->atlas->island_of[draft->terms.root]};
    if (draft->terms.exact) {
        reduce_exactly(draft);
    } else if (draft->island == blocks.outside) {
        draft->stage = 2;
        for_each_batch(&blocks, false, finish_at_root);
    } else if (bring_to_owners(&blocks)) {
        plait_draft_to(draft, draft->terms.root);
        plait_draft_end_hop(draft);
    }
}
