#include "fuzz/far_end.h"

#include <stdlib.h>
#include <string.h>

#define LABEL 5
#define BERTH_BYTES (3 * PLAIT_CUT_UNIT_BYTES)

enum {
    READS,
    WAITS,
    REVOKES,
    ACTIONS
};

static const plait_stream_name opened = {
    .communicator = 1, .lane = 2, .own_rank = 3, .other_rank = 4};
static plait_net *const net = &plait_the_net;

void far_end_set_up(far_end *self)
{
    net->due_ns = PLAIT_NEVER;
    plait_list_start(&net->pending);
    plait_list_start(&net->letters);
    *self = (far_end){.remote = plait_remote_find_or_make(FAR_PROCESS_ID, &(plait_secret){{1}}),
                      .berth = calloc(1, BERTH_BYTES)};
    FUZZ_REQUIRE(self->remote != NULL && self->berth != NULL);
    for (size_t i = 0; i < PLAIT_COUNT_OF(self->connections); i++) {
        self->connections[i] = (plait_connection){.fd = -1,
                                                  .phase = PLAIT_CONNECTION_GREETING,
                                                  .remote = self->remote,
                                                  .pairing = &self->pairing};
        plait_list_append(&self->remote->connections, &self->connections[i].link);
    }
    FUZZ_REQUIRE(plait_stream_open(self->remote, opened, &self->stream) == PLAIT_OK);
    plait_stream_expect(self->stream, (plait_berth){LABEL, self->berth, BERTH_BYTES});
    plait_message own = {.payload = "own", .bytes = 3};
    FUZZ_REQUIRE(plait_stream_send(self->stream, &own, PLAIT_PAYLOAD_COPIED) == PLAIT_OK);
}

static void discard_stream(plait_stream *stream)
{
    plait_stream_stop_sending(stream);
    stream->has_heard = false;
    plait_stream_close(stream);
}

/* The link itself would keep the remote for a minute or more. */
void far_end_tear_down(far_end *self)
{
    plait_remote *remote = self->remote;
    PLAIT_EACH (plait_stream, stream, &remote->streams) {
        discard_stream(stream);
    }
    plait_stream_stop_sending(&remote->letters);
    while (!plait_list_is_empty(&remote->letters.incoming)) {
        plait_incoming_free(plait_list_take(&remote->letters.incoming));
    }
    free(remote->graveyard.graves);
    free(remote->secrets.at);
    free(remote);
    net->remotes[FAR_PROCESS_ID] = NULL;
    free(self->berth);
}

static void read_all(far_end *self)
{
    static unsigned char letter[PLAIT_LETTER_BYTES];
    const plait_message *message;
    while ((message = plait_stream_peek(self->stream)) != NULL) {
        FUZZ_REQUIRE(message->bytes <= PLAIT_STREAM_LONGEST_BYTES);
        plait_frame_body_check(message->payload, message->bytes);
        plait_stream_release(self->stream);
    }
    plait_remote *sender = NULL;
    while (atomic_load(&net->letter_count) > 0) {
        plait_net_take_letter(letter, &sender);
    }
}

static void act(far_end *self, uint8_t action)
{
    if (action % ACTIONS == READS) {
        read_all(self);
    } else if (action % ACTIONS == REVOKES) {
        plait_stream_revoke(self->stream);
    }
}

void far_end_play(far_end *self, fuzz_input input, far_deliver *deliver)
{
    for (int i = 0; i < FAR_MOST_DELIVERIES && input.bytes > 0; i++) {
        delivery how;
        fuzz_take(&input, &how, sizeof how);
        how.bytes = (uint16_t)plait_min(how.bytes, input.bytes);
        size_t at = how.connection % FAR_CONNECTIONS;
        if (!self->has_ended[at] && !deliver(self, at, how, input.start)) {
            self->has_ended[at] = true;
            self->connections[at].intake.target = NULL;
        }
        act(self, how.action);
        input = (fuzz_input){input.start + how.bytes, input.bytes - how.bytes};
    }
    read_all(self);
}

/* ---- Seeds ---------------------------------------------------------------------------------- */

static void append(far_script *self, const void *start, size_t bytes)
{
    FUZZ_REQUIRE(bytes <= sizeof self->start - self->bytes);
    memcpy(self->start + self->bytes, start, bytes);
    self->bytes += bytes;
}

void far_script_add(far_script *self, delivery how, const void *body)
{
    append(self, &how, sizeof how);
    append(self, body, how.bytes);
}

void far_script_add_frame(far_script *self, delivery how, plait_frame frame, const void *body)
{
    size_t body_bytes = how.bytes;
    how.bytes += sizeof frame;
    append(self, &how, sizeof how);
    append(self, &frame, sizeof frame);
    append(self, body, body_bytes);
}

plait_frame far_fragment(uint32_t number, uint32_t message_bytes)
{
    return (plait_frame){.communicator = opened.communicator,
                         .lane = opened.lane,
                         .from_rank = opened.other_rank,
                         .to_rank = opened.own_rank,
                         .kind = PLAIT_FRAME_FRAGMENT,
                         .number = number,
                         .message_bytes = message_bytes};
}

plait_frame far_placed_fragment(void)
{
    plait_frame frame = far_fragment(0, 2 * PLAIT_CUT_UNIT_BYTES);
    frame.cut = 1;
    frame.placed = 1;
    frame.label = LABEL;
    frame.whole_bytes = BERTH_BYTES;
    frame.word = PLAIT_CUT_UNIT_BYTES;
    return frame;
}
