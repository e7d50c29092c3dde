/* Algorithms in which each block has one sender and one receiver, and so goes straight there. */
#include "algo/draft.h"

static int rank_after(const plait_draft *draft, int offset)
{
    return (draft->rank + offset) % draft->atlas->size;
}

static bool is_local(const plait_draft *draft, int other)
{
    return plait_atlas_is_local(draft->atlas, draft->rank, other);
}

static void deal(plait_draft *draft, bool locally)
{
    for (int offset = 1; offset < draft->atlas->size; offset++) {
        int peer = rank_after(draft, offset);
        if (is_local(draft, peer) == locally) {
            plait_draft_send_input(draft, peer, peer);
        }
    }
}

static void collect(plait_draft *draft, bool locally)
{
    for (int offset = draft->atlas->size - 1; offset > 0; offset--) {
        int peer = rank_after(draft, offset);
        if (is_local(draft, peer) == locally) {
            plait_draft_receive(draft, peer, peer);
        }
    }
}

static void copy_own(plait_draft *draft, int input_block, int output_block)
{
    plait_draft_begin_hop(draft);
    plait_draft_from(draft, draft->rank, input_block);
    plait_draft_keep(draft, output_block);
    plait_draft_end_hop(draft);
}

void plait_draft_alltoall(plait_draft *draft)
{
    deal(draft, false);
    deal(draft, true);
    copy_own(draft, draft->rank, draft->rank);
    collect(draft, true);
    draft->stage = 1;
    collect(draft, false);
}

void plait_draft_gather(plait_draft *draft)
{
    if (draft->rank != draft->terms.root) {
        plait_draft_send_input(draft, 0, draft->terms.root);
        return;
    }
    copy_own(draft, 0, draft->rank);
    collect(draft, true);
    draft->stage = 1;
    collect(draft, false);
}

void plait_draft_scatter(plait_draft *draft)
{
    if (draft->rank != draft->terms.root) {
        draft->stage = !is_local(draft, draft->terms.root);
        plait_draft_receive(draft, draft->terms.root, 0);
        return;
    }
    deal(draft, false);
    deal(draft, true);
    copy_own(draft, draft->rank, 0);
}
