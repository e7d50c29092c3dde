/* Short messages. One *leader* speaks for each island, and the leaders form a tree. The nodes are
 * numbered as in a heap, from the root's island. An all-reduce has several nodes at the top, which
 * exchange what they have, and so saves the last step up and the first step down. */
#include "algo/draft.h"

typedef struct tree {
    plait_draft *draft;
    int top_count;
    int node; /* This rank's island's. */
} tree;

static tree tree_with_top(plait_draft *draft, int top_count)
{
    const plait_atlas *atlas = draft->atlas;
    int first = atlas->island_of[draft->terms.root];
    return (tree){draft, top_count,
                  (draft->island - first + atlas->island_count) % atlas->island_count};
}

static int leader_of(const tree *shape, int node)
{
    const plait_atlas *atlas = shape->draft->atlas;
    int root = shape->draft->terms.root;
    int island = (atlas->island_of[root] + node) % atlas->island_count;
    return node == 0 ? root : plait_island_member(atlas, island, 0);
}

static bool is_leader(const tree *shape)
{
    return leader_of(shape, shape->node) == shape->draft->rank;
}

static bool is_at_top(const tree *shape)
{
    return is_leader(shape) && shape->node < shape->top_count;
}

/* Whom this rank sends to on the way up, and hears from on the way down. */
static int superior(const tree *shape)
{
    int above = (shape->node - shape->top_count) / PLAIT_TREE_RADIX;
    return leader_of(shape, is_leader(shape) ? above : shape->node);
}

static int first_child(const tree *shape)
{
    return shape->top_count + shape->node * PLAIT_TREE_RADIX;
}

static int children_end(const tree *shape)
{
    int end = first_child(shape) + PLAIT_TREE_RADIX;
    return end < shape->draft->atlas->island_count ? end : shape->draft->atlas->island_count;
}

/* Begins the hop that combines this rank's contribution with those of all below it. */
static void begin_combining(const tree *shape)
{
    plait_draft *draft = shape->draft;
    plait_draft_begin_hop(draft);
    if (!is_leader(shape)) {
        plait_draft_from(draft, draft->rank, 0);
        return;
    }
    plait_draft_from_island(draft, 0);
    for (int child = first_child(shape); child < children_end(shape); child++) {
        plait_draft_from_message(draft, leader_of(shape, child));
    }
}

/* Ends a hop by keeping its result and passing it to all below. */
static void end_by_passing_down(const tree *shape)
{
    plait_draft *draft = shape->draft;
    plait_draft_keep(draft, 0);
    if (is_leader(shape)) {
        for (int child = first_child(shape); child < children_end(shape); child++) {
            plait_draft_to(draft, leader_of(shape, child));
        }
        plait_draft_to_rest_of_island(draft);
    }
    plait_draft_end_hop(draft);
}

static void pass_up(const tree *shape)
{
    begin_combining(shape);
    plait_draft_to(shape->draft, superior(shape));
    plait_draft_end_hop(shape->draft);
}

static void pass_down(const tree *shape)
{
    plait_draft_begin_hop(shape->draft);
    plait_draft_from_message(shape->draft, superior(shape));
    end_by_passing_down(shape);
}

/* All at the top reduce the same sources in the same order, and so get the same bits. A leader
 * sends its own part to itself, unless that is just its input. */
static void exchange_at_top(const tree *shape)
{
    plait_draft *draft = shape->draft;
    begin_combining(shape);
    bool is_alone = draft->hop.from.count == 1;
    for (int i = 1; i < shape->top_count + !is_alone; i++) {
        plait_draft_to(draft, leader_of(shape, (shape->node + i) % shape->top_count));
    }
    plait_draft_end_hop(draft);

    plait_draft_begin_hop(draft);
    for (int node = 0; node < shape->top_count; node++) {
        if (is_alone) {
            plait_draft_from(draft, leader_of(shape, node), 0);
        } else {
            plait_draft_from_message(draft, leader_of(shape, node));
        }
    }
    end_by_passing_down(shape);
}

void plait_draft_tree_allreduce(plait_draft *draft)
{
    int islands = draft->atlas->island_count;
    tree shape = tree_with_top(draft, islands < PLAIT_TREE_RADIX ? islands : PLAIT_TREE_RADIX);
    if (is_at_top(&shape)) {
        exchange_at_top(&shape);
        return;
    }
    pass_up(&shape);
    pass_down(&shape);
}

void plait_draft_tree_reduce(plait_draft *draft)
{
    tree shape = tree_with_top(draft, 1);
    if (!is_at_top(&shape)) {
        pass_up(&shape);
        return;
    }
    begin_combining(&shape);
    plait_draft_keep(draft, 0);
    plait_draft_end_hop(draft);
}

void plait_draft_tree_broadcast(plait_draft *draft)
{
    tree shape = tree_with_top(draft, 1);
    if (!is_at_top(&shape)) {
        pass_down(&shape);
        return;
    }
    plait_draft_begin_hop(draft);
    plait_draft_from(draft, draft->rank, 0);
    end_by_passing_down(&shape);
}
