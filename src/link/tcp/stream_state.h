/* The part of link/tcp/state.h that is about streams and their messages. */
#ifndef PLAIT_LINK_TCP_STREAM_STATE_H
#define PLAIT_LINK_TCP_STREAM_STATE_H

#include "link/tcp/scheduler.h"
#include "link/tcp/stream.h"

#include <stdatomic.h>

#define PLAIT_LETTER_DEPTH 1024

/* Of all processes' letters, those that the control thread has yet to take. */
#define PLAIT_MOST_KEPT_LETTERS 131072

/* Of one process: for ten thousand communicators, every lane of which is ahead of this one. */
#define PLAIT_MOST_UNOPENED_STREAMS 65536

typedef struct plait_outgoing plait_outgoing;

/* A fragment of a message, or with no message, word of how many the stream has released. */
typedef struct plait_piece {
    plait_parcel parcel;
    plait_stream *stream;
    plait_outgoing *outgoing;
    uint8_t fragment;
    bool was_sent;
} plait_piece;

struct plait_outgoing {
    plait_link link;
    plait_message message;
    void *held; /* The payload, unless it is lent. */
    uint64_t posted_ns;
    uint32_t number;
    bool prompt;
    bool is_on_gpu;
    uint8_t cut;
    uint8_t piece_count;
    plait_piece pieces[];
};

typedef struct plait_incoming {
    plait_link link;
    plait_message message;
    void *landing;
    void *held;               /* The same, unless that is in a berth. */
    unsigned char *gpu_place; /* If its berth is in GPU memory. Then `landing` is only a stop. */
    plait_remote *sender;
    uint32_t number;
    uint32_t missing; /* These three have a bit for each fragment. */
    uint32_t begun;
    uint32_t contested; /* More than one copy has begun. */
    uint8_t cut;
    bool prompt;
} plait_incoming;

typedef enum plait_stream_phase {
    PLAIT_STREAM_UNOPENED, /* The other end has sent something first. */
    PLAIT_STREAM_OPEN,
    PLAIT_STREAM_REVOKED,
    PLAIT_STREAM_CLOSED /* It stays until what it sent is no longer needed. */
} plait_stream_phase;

struct plait_stream {
    plait_link link;
    plait_stream *next_in_bucket;
    plait_remote *remote;
    plait_stream_name name;
    plait_stream_phase phase;

    plait_list outgoing; /* By number, as is `incoming`. */
    uint32_t sent;
    _Atomic uint32_t released_there;
    bool unheard; /* The other end reads no more. */

    plait_list incoming;
    size_t early_bytes; /* Its share of the network's. */
    plait_berth berth;
    plait_berth *roomy_berths; /* Null, or PLAIT_STREAM_BERTHS of them. */
    plait_incoming *_Atomic ready;
    uint32_t released_here;
    uint32_t release_told;
    size_t untold_bytes;
    plait_piece release;
    bool release_is_awaited; /* Some message was lent. */
    bool has_heard;
    bool close_told;
};

/* The name of a stream that is gone, so that a late frame does not bring it back. */
typedef struct plait_grave {
    plait_stream_name name;
    bool told;
} plait_grave;

typedef struct plait_graveyard {
    plait_grave *graves;
    size_t count; /* Ever dug; the oldest are reused. */
} plait_graveyard;

#endif
