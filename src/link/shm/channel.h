/* Ordered messages between two ranks of one lane, through shared memory.
 *
 * Each rank owns a *port* for the lane, with a ring of cells for each peer, and writes nothing but
 * its own port. A cell is one cache line that holds both the flag and a small payload, so a small
 * message costs one transfer. A larger payload lies elsewhere in the sender's arena. The caller
 * holds the lane's lock. */
#ifndef PLAIT_LINK_SHM_CHANNEL_H
#define PLAIT_LINK_SHM_CHANNEL_H

#include "link/shm/distance.h"
#include "link/shm/peer.h"

#define PLAIT_CHANNEL_DEPTH 16
#define PLAIT_INLINE_BYTES 48

typedef enum plait_cell_form {
    PLAIT_CELL_INLINE, /* The payload is in the cell. */
    PLAIT_CELL_STAGED, /* It was copied to the sender's outbox. */
    PLAIT_CELL_LENT    /* It is the user's own buffer, which the sender keeps until released. */
} plait_cell_form;

typedef struct plait_parcel {
    uint64_t offset; /* In the sender's arena. */
    uint64_t bytes;
    uint64_t whole_bytes; /* Of the block or message that this is a chunk of. */
    uint64_t word;        /* The engine's. */
} plait_parcel;

typedef struct plait_cell {
    _Atomic uint32_t turn; /* The message's number, from 1. Written last. */
    uint16_t released;     /* The sender's count for the other direction, cut short. */
    uint8_t form;
    uint8_t inline_bytes;
    uint64_t label; /* The engine's. */
    union {
        unsigned char data[PLAIT_INLINE_BYTES];
        plait_parcel parcel;
    };
} plait_cell;

_Static_assert(sizeof(plait_cell) == PLAIT_LINE_BYTES, "a cell is one cache line");

/* What a rank writes for one peer. Words with different habits are 128 bytes apart, since
 * processors fetch lines in pairs. */
typedef struct plait_port_slot {
    _Alignas(128) plait_cell cells[PLAIT_CHANNEL_DEPTH];
    _Alignas(128) _Atomic uint32_t released; /* How many of the peer's messages it is done with. */
} plait_port_slot;

typedef struct plait_port {
    _Alignas(128) _Atomic uint32_t sleepers; /* Threads that want the doorbell for this lane. */
    atomic_bool hoarding;                    /* It wants no more payload that it did not ask for. */
    plait_port_slot slots[];                 /* One a rank. As many beacons follow. */
} plait_port;

/* One rank's end, in private memory. The counts wrap. */
typedef struct plait_channel {
    plait_port_slot *own;
    const plait_port_slot *other;
    const plait_port *other_port;
    plait_peer *peer;
    uint32_t sent;
    uint32_t acknowledged; /* Of those sent, how many the peer is known to have released. */
    uint32_t received;
    const char *likely_payload; /* Where the peer will probably stage next; only to prefetch. */
    plait_distance distance;
    uint64_t outbox_marks[PLAIT_CHANNEL_DEPTH]; /* See outbox.h. */
} plait_channel;

/* Of the beacon for `peer`, from the start of the port. */
static inline size_t plait_port_beacon_offset(int ranks, int peer)
{
    return sizeof(plait_port) + (size_t)ranks * sizeof(plait_port_slot) +
           PLAIT_BEACON_MARGIN_BYTES + (size_t)peer * sizeof(plait_beacon);
}

static inline size_t plait_port_bytes(int ranks)
{
    return plait_port_beacon_offset(ranks, ranks) + PLAIT_BEACON_MARGIN_BYTES;
}

/* No fence comes before this load, so it can miss a sleeper that is just lying down. The sleeper
 * makes up for that by keeping its first sleep short; see progress/patience.h. */
static inline void plait_channel_wake(const plait_channel *channel)
{
    if (PLAIT_UNLIKELY(
            atomic_load_explicit(&channel->other_port->sleepers, memory_order_relaxed))) {
        plait_doorbell_ring(&channel->peer->porch->doorbell);
    }
}

/* Pairs with the release in plait_channel_release(): the peer's reads are over. */
static inline void plait_channel_refresh(plait_channel *channel)
{
    channel->acknowledged = atomic_load_explicit(&channel->other->released, memory_order_acquire);
}

/* Whether the peer has released the first `count` messages. */
static inline bool plait_channel_has_released(plait_channel *channel, uint32_t count)
{
    if ((int32_t)(channel->acknowledged - count) < 0) {
        plait_channel_refresh(channel);
    }
    return (int32_t)(channel->acknowledged - count) >= 0;
}

static inline bool plait_channel_is_drained(plait_channel *channel)
{
    return plait_channel_has_released(channel, channel->sent);
}

static inline bool plait_channel_has_room(plait_channel *channel)
{
    return plait_channel_has_released(channel, channel->sent + 1 - PLAIT_CHANNEL_DEPTH);
}

/* The cell to fill in before plait_channel_publish(). The channel has room. */
static inline plait_cell *plait_channel_next(const plait_channel *channel)
{
    return &channel->own->cells[channel->sent % PLAIT_CHANNEL_DEPTH];
}

static inline void plait_channel_publish(plait_channel *channel, uint64_t outbox_mark)
{
    plait_cell *cell = plait_channel_next(channel);
    cell->released = (uint16_t)channel->received;
    /* Pairs with the acquire in plait_channel_peek(): who sees the turn sees the payload. */
    atomic_store_explicit(&cell->turn, channel->sent + 1, memory_order_release);
    channel->outbox_marks[channel->sent % PLAIT_CHANNEL_DEPTH] = outbox_mark;
    channel->sent++;
    plait_channel_wake(channel);
}

/* Where the peer's next message will appear. */
static inline const plait_cell *plait_channel_awaited(const plait_channel *channel)
{
    return &channel->other->cells[channel->received % PLAIT_CHANNEL_DEPTH];
}

/* The peer's next message, or null. It stays valid until plait_channel_release(). */
static inline const plait_cell *plait_channel_peek(const plait_channel *channel)
{
    const plait_cell *cell = plait_channel_awaited(channel);
    uint32_t turn = atomic_load_explicit(&cell->turn, memory_order_acquire);
    return turn == channel->received + 1 ? cell : NULL;
}

/* Learns from the message at hand what its sender had released, which saves a look at the count.
 * The cell has only the low bits, so this is for lanes in which a rank cannot send thousands of
 * messages while one lies unread. */
static inline void plait_channel_take_hint(plait_channel *channel)
{
    uint16_t news = (uint16_t)(plait_channel_awaited(channel)->released - channel->acknowledged);
    if (news <= PLAIT_CHANNEL_DEPTH) {
        channel->acknowledged += news;
    }
}

static inline void plait_channel_release(plait_channel *channel)
{
    channel->received++;
    atomic_store_explicit(&channel->own->released, channel->received, memory_order_release);
    plait_channel_wake(channel);
}

static inline size_t plait_cell_bytes(const plait_cell *cell)
{
    return cell->form == PLAIT_CELL_INLINE ? cell->inline_bytes : cell->parcel.bytes;
}

static inline size_t plait_cell_whole_bytes(const plait_cell *cell)
{
    return cell->form == PLAIT_CELL_INLINE ? cell->inline_bytes : cell->parcel.whole_bytes;
}

/* Null if the payload cannot be mapped, with the reason in plait_last_error(). */
static inline const void *plait_channel_payload(const plait_channel *channel,
                                                const plait_cell *cell)
{
    if (cell->form == PLAIT_CELL_INLINE) {
        return cell->data;
    }
    return plait_view_at(channel->peer->view, cell->parcel.offset);
}

#endif
