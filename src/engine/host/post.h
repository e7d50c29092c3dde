/* Writes one message of a collective to a channel, or to a range of them. All have room. */
#ifndef PLAIT_ENGINE_HOST_POST_H
#define PLAIT_ENGINE_HOST_POST_H

#include "engine/host/payload.h"
#include "engine/host/walk.h"

PLAIT_PURE int plait_ranks_end(plait_ranks ranks)
{
    return ranks.first + ranks.count;
}

PLAIT_PURE plait_ranks plait_ranks_of(const plait_host_lane *lane)
{
    return (plait_ranks){.first = 0, .count = lane->size};
}

/* The longest block that travels in a cell, which has no room for a factor beside its data. */
PLAIT_PURE size_t plait_inline_limit(const plait_call *call)
{
    return call->signature.op == PLAIT_PREMUL_SUM ? 0 : PLAIT_INLINE_BYTES;
}

PLAIT_PURE void plait_post_inline_to(plait_walker *walker, int peer, uint64_t stamp,
                                     const void *data, size_t bytes)
{
    plait_channel *channel = &walker->base.channels[peer];
    plait_cell *cell = plait_channel_next(channel);
    cell->form = PLAIT_CELL_INLINE;
    cell->inline_bytes = (uint8_t)bytes;
    cell->label = stamp;
    plait_copy_short(cell->data, data, bytes);
    plait_channel_publish(channel, walker->outbox.head);
}

PLAIT_PURE void plait_post_parcel_to(plait_host_lane *lane, int peer, uint64_t stamp,
                                     plait_cell_form form, plait_parcel parcel,
                                     uint64_t outbox_mark)
{
    plait_cell *cell = plait_channel_next(&lane->channels[peer]);
    cell->form = (uint8_t)form;
    cell->label = stamp;
    cell->parcel = parcel;
    plait_channel_publish(&lane->channels[peer], outbox_mark);
}

/* These two leave this rank out. */

PLAIT_PURE void plait_post_inline(plait_walker *walker, plait_ranks to, uint64_t stamp,
                                  const void *data, size_t bytes)
{
    for (int peer = to.first; peer < plait_ranks_end(to); peer++) {
        if (peer != walker->base.rank) {
            plait_post_inline_to(walker, peer, stamp, data, bytes);
        }
    }
}

PLAIT_PURE void plait_post_parcel(plait_host_lane *lane, plait_ranks to, uint64_t stamp,
                                  plait_cell_form form, plait_parcel parcel, uint64_t outbox_mark)
{
    for (int peer = to.first; peer < plait_ranks_end(to); peer++) {
        if (peer != lane->rank) {
            plait_post_parcel_to(lane, peer, stamp, form, parcel, outbox_mark);
        }
    }
}

#endif
