/* What the targets for the link share: another process, with two connections and an open stream.
 * The network is never opened, so no address in a letter is dialled. */
#ifndef PLAIT_TESTS_FUZZ_FAR_END_H
#define PLAIT_TESTS_FUZZ_FAR_END_H

#include "fuzz/fuzz.h"

#include "link/tcp/state.h"

#define FAR_PROCESS_ID 7
#define FAR_CONNECTIONS 2
#define FAR_LONGEST_BYTES (4 * PLAIT_KIB)

/* Each may hold a message of the longest kind. */
#define FAR_MOST_DELIVERIES 24

/* The input is a row of these, each followed by its bytes. */
typedef struct delivery {
    uint16_t bytes;
    uint16_t zeros; /* That follow, so that a short input can have long bodies. */
    uint8_t connection;
    uint8_t action;      /* What the program does afterwards. */
    uint8_t packet_kind; /* This and the next are only for RDMA. */
    uint8_t card_mood;
} delivery;

typedef struct far_end {
    plait_remote *remote;
    plait_stream *stream;
    plait_connection connections[FAR_CONNECTIONS];
    plait_pairing pairing;
    bool has_ended[FAR_CONNECTIONS];
    void *berth;
} far_end;

/* `at` is the connection, which has not ended. Returns false if it ends now. */
typedef bool far_deliver(far_end *self, size_t at, delivery how, const unsigned char *start);

void far_end_set_up(far_end *self);
void far_end_play(far_end *self, fuzz_input input, far_deliver *deliver);
void far_end_tear_down(far_end *self);

/* ---- Seeds ---- */

typedef struct far_script {
    unsigned char start[FAR_LONGEST_BYTES];
    size_t bytes;
} far_script;

/* The delivery has `how.bytes` of `body`, and then its zeros. The second puts a header first. */
void far_script_add(far_script *self, delivery how, const void *body);
void far_script_add_frame(far_script *self, delivery how, plait_frame frame, const void *body);

/* The first fragment of a message of the open stream. */
plait_frame far_fragment(uint32_t number, uint32_t message_bytes);

/* The same for a message that lands in the stream's berth, in two fragments of one unit. */
plait_frame far_placed_fragment(void);

#endif
