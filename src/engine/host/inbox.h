/* The next message from any rank, whether it comes by channel or by stream. */
#ifndef PLAIT_ENGINE_HOST_INBOX_H
#define PLAIT_ENGINE_HOST_INBOX_H

#include "engine/host/payload.h"
#include "engine/host/wire.h"

static inline bool plait_peek_stream(plait_host_lane *lane, int peer, plait_message *message)
{
    const plait_stream *stream = plait_wire_stream(lane, peer);
    const plait_message *next = stream != NULL ? plait_stream_peek(stream) : NULL;
    if (next != NULL) {
        *message = *next;
    }
    return next != NULL;
}

/* False if there is none, or if it cannot be read, which has failed the communicator. The `word` of
 * a message that fits in its cell means nothing. */
static inline bool plait_peek_message(plait_host_lane *lane, int peer, plait_message *message)
{
    if (plait_is_remote(lane, peer)) {
        return plait_peek_stream(lane, peer, message);
    }
    const plait_channel *channel = &lane->channels[peer];
    const plait_cell *cell = plait_channel_peek(channel);
    if (cell == NULL) {
        return false;
    }
    *message = (plait_message){
        .label = cell->label,
        .whole_bytes = plait_cell_whole_bytes(cell),
        .word = cell->parcel.word,
        .payload = plait_channel_payload(channel, cell),
        .bytes = plait_cell_bytes(cell),
    };
    if (message->payload == NULL) {
        plait_host_lane_break(lane, PLAIT_ERR_SYSTEM);
    }
    return message->payload != NULL;
}

/* Whether what was just read of that message counts; see plait_loan_held(). */
static inline bool plait_message_held(const plait_host_lane *lane, int peer)
{
    return plait_is_remote(lane, peer) ||
           plait_channel_awaited(&lane->channels[peer])->form != PLAIT_CELL_LENT ||
           plait_loan_held(lane, peer);
}

static inline void plait_release_message(plait_host_lane *lane, int peer, size_t bytes)
{
    if (plait_is_remote(lane, peer)) {
        plait_stream_release(lane->wires[peer].stream);
    } else {
        plait_release_payload(&lane->channels[peer], bytes);
    }
}

#endif
