/* The receiving half of a stream: puts messages together, in order, and drops second copies. */
#include "link/tcp/state.h"

#include <errno.h>
#include <stdlib.h>

/* The sender keeps what it has not heard to be released, so it hears by this much at the latest. */
#define MOST_UNTOLD_BYTES PLAIT_MIB
#define WORTH_TELLING_BYTES (64 * PLAIT_KIB)

static plait_net *const net = &plait_the_net;

void plait_incoming_free(plait_incoming *incoming)
{
    plait_payload_drop(incoming->held);
    free(incoming);
}

void plait_stream_expect(plait_stream *stream, plait_berth berth)
{
    plait_net_lock();
    stream->berth = berth;
    plait_net_unlock();
}

void plait_stream_expect_up_to(plait_stream *stream, plait_berth berth)
{
    plait_net_lock();
    if (stream->roomy_berths == NULL) {
        stream->roomy_berths = calloc(PLAIT_STREAM_BERTHS, sizeof berth);
    }
    if (stream->roomy_berths != NULL) {
        stream->roomy_berths[berth.label % PLAIT_STREAM_BERTHS] = berth;
    }
    plait_net_unlock();
}

static plait_berth berth_for(const plait_stream *stream, const plait_frame *frame)
{
    if (stream->roomy_berths == NULL) {
        return stream->berth;
    }
    plait_berth berth = stream->roomy_berths[frame->label % PLAIT_STREAM_BERTHS];
    berth.whole_bytes = plait_min(berth.whole_bytes, frame->whole_bytes);
    return berth;
}

/* Null if the message has none there. */
static void *place_in(const plait_berth *berth, const plait_frame *frame)
{
    bool belongs = frame->placed != 0 && berth->start != NULL && frame->label == berth->label &&
                   frame->whole_bytes == berth->whole_bytes;
    bool fits = frame->word <= berth->whole_bytes &&
                frame->message_bytes <= berth->whole_bytes - frame->word;
    return belongs && fits ? (unsigned char *)berth->start + frame->word : NULL;
}

static bool is_early(const plait_stream *stream, const plait_frame *frame)
{
    return stream->phase == PLAIT_STREAM_UNOPENED && !frame->is_letter;
}

/* For a message that has to wait for this process, and that no stream's depth holds back. */
static bool has_room_for(const plait_stream *stream, const plait_frame *frame)
{
    if (frame->is_letter) {
        return atomic_load(&net->letter_count) < PLAIT_MOST_KEPT_LETTERS;
    }
    return !is_early(stream, frame) || plait_early_has_room(frame->message_bytes);
}

static plait_incoming *make_incoming(plait_stream *stream, const plait_frame *frame)
{
    plait_incoming *incoming = malloc(sizeof *incoming);
    plait_berth berth = berth_for(stream, frame);
    void *place = place_in(&berth, frame);
    bool is_on_gpu = plait_gpu_memory_holds(&net->gpu, place, frame->message_bytes);
    bool lands_in_place = place != NULL && !is_on_gpu;
    void *held = lands_in_place ? NULL : plait_payload_make(frame->message_bytes);
    void *landing = lands_in_place ? place : held;
    if (incoming == NULL || landing == NULL) {
        free(incoming);
        plait_payload_drop(held);
        return NULL;
    }
    unsigned count = plait_fragment_count(frame->message_bytes, frame->cut);
    *incoming = (plait_incoming){
        .message = {frame->label, frame->whole_bytes, frame->word, is_on_gpu ? place : landing,
                    frame->message_bytes, frame->placed != 0},
        .landing = landing,
        .held = held,
        .gpu_place = is_on_gpu ? place : NULL,
        .sender = stream->remote,
        .number = frame->number,
        .missing = UINT32_MAX >> (PLAIT_MOST_FRAGMENTS - count),
        .cut = frame->cut,
        .prompt = frame->prompt != 0,
    };
    if (is_early(stream, frame)) {
        plait_early_add(stream, frame->message_bytes);
    }
    plait_remote_note_bulk(stream->remote, frame->message_bytes);
    return incoming;
}

/* Returns 0, or the cause for which there is none. */
static int find_or_make_incoming(plait_stream *stream, const plait_frame *frame,
                                 plait_incoming **incoming)
{
    plait_incoming *earlier = plait_list_last(&stream->incoming);
    while (earlier != NULL && (int32_t)(earlier->number - frame->number) > 0) {
        earlier = plait_list_before(&stream->incoming, earlier);
    }
    if (earlier != NULL && earlier->number == frame->number) {
        *incoming = earlier;
        return 0;
    }
    if (PLAIT_UNLIKELY(!has_room_for(stream, frame))) {
        return PLAIT_CAUSE_TOO_FAR_AHEAD;
    }
    *incoming = make_incoming(stream, frame);
    if (*incoming == NULL) {
        return ENOMEM;
    }
    plait_link_after(earlier != NULL ? &earlier->link : &stream->incoming.ends, &(*incoming)->link);
    return 0;
}

static int aim(plait_stream *stream, plait_intake *intake)
{
    const plait_frame *frame = &intake->frame;
    int32_t ahead = (int32_t)(frame->number - stream->released_here);
    if (ahead < 0) {
        return 0;
    }
    if (ahead >= (frame->is_letter ? PLAIT_LETTER_DEPTH : PLAIT_STREAM_DEPTH)) {
        return PLAIT_CAUSE_CORRUPT;
    }
    plait_incoming *incoming = NULL;
    int cause = find_or_make_incoming(stream, frame, &incoming);
    if (cause != 0) {
        return cause;
    }
    if (incoming->message.bytes != frame->message_bytes || incoming->cut != frame->cut) {
        return PLAIT_CAUSE_CORRUPT;
    }
    uint32_t bit = 1U << frame->fragment;
    if (incoming->missing & bit) {
        incoming->contested |= incoming->begun & bit;
        incoming->begun |= bit;
        intake->stream = stream;
        intake->target = incoming;
    }
    return 0;
}

static int begin_for_stream(plait_remote *remote, plait_intake *intake)
{
    const plait_frame *frame = &intake->frame;
    bool is_fragment = frame->kind == PLAIT_FRAME_FRAGMENT;
    plait_stream_name name = {frame->communicator, frame->lane, frame->to_rank, frame->from_rank};
    plait_stream *stream = frame->is_letter ? &remote->letters : plait_stream_find(remote, name);
    if (stream == NULL) {
        if (!is_fragment || plait_stream_answer_if_buried(remote, name)) {
            return 0;
        }
        if (!plait_early_allows_stream(remote)) {
            return PLAIT_CAUSE_TOO_FAR_AHEAD;
        }
        stream = plait_stream_make(remote, name);
    }
    if (stream == NULL) {
        return ENOMEM;
    }
    stream->has_heard |= is_fragment;
    plait_stream_take_release(stream, frame->released);
    if (stream->phase >= PLAIT_STREAM_REVOKED) {
        plait_stream_wind_up(stream);
        return 0;
    }
    return is_fragment ? aim(stream, intake) : 0;
}

int plait_intake_begin(plait_remote *remote, plait_intake *intake)
{
    intake->target = NULL;
    if (intake->frame.kind == PLAIT_FRAME_GOODBYE) {
        remote->said_goodbye = true;
        remote->ending_ns = net->now_ns;
        plait_remote_plan(remote, net->now_ns);
        return 0;
    }
    return intake->frame.kind == PLAIT_FRAME_PADDING ? 0 : begin_for_stream(remote, intake);
}

static void show_next(plait_stream *stream)
{
    plait_incoming *first = plait_list_first(&stream->incoming);
    bool is_ready = first != NULL && first->number == stream->released_here && first->missing == 0;
    /* Pairs with plait_stream_peek(): whoever sees the message also sees its payload. */
    atomic_store_explicit(&stream->ready, is_ready ? first : NULL, memory_order_release);
}

/* A stalled connection may be halfway through the same fragment. It must write no more. */
static void stop_rivals(plait_remote *remote, const plait_intake *winner)
{
    plait_rdma_stop_rivals(winner);
    PLAIT_EACH (plait_connection, connection, &remote->connections) {
        plait_intake *other = &connection->intake;
        if (other != winner && plait_intakes_are_rivals(other, winner)) {
            other->target = NULL;
        }
    }
}

void plait_intake_finish(plait_remote *remote, plait_intake *intake)
{
    plait_incoming *incoming = intake->target;
    plait_stream *stream = intake->stream;
    if (plait_intake_has_rival(intake)) {
        stop_rivals(remote, intake);
    }
    intake->target = NULL;
    incoming->missing &= ~(1U << intake->frame.fragment);
    if (incoming->missing != 0 || incoming->number != stream->released_here) {
        return;
    }
    show_next(stream);
    net->has_news = true;
    if (stream == &remote->letters) {
        plait_remote_sort_letters(remote);
    }
}

static void tell_release(plait_stream *stream)
{
    plait_remote *remote = stream->remote;
    if (plait_remote_has_ended(remote)) {
        return;
    }
    plait_scheduler_withdraw(&remote->scheduler, &stream->release.parcel);
    stream->release.was_sent = false;
    plait_scheduler_push(&remote->scheduler, &stream->release.parcel, net->now_ns);
    remote->needs_dispatch = true;
}

plait_incoming *plait_stream_take_ready(plait_stream *stream)
{
    if (atomic_load_explicit(&stream->ready, memory_order_relaxed) == NULL) {
        return NULL;
    }
    plait_incoming *taken = plait_list_take(&stream->incoming);
    stream->released_here++;
    stream->release_is_awaited |= taken->prompt;
    stream->untold_bytes += taken->message.bytes;
    show_next(stream);
    if (taken->prompt || stream->untold_bytes >= MOST_UNTOLD_BYTES ||
        stream->released_here - stream->release_told >= PLAIT_STREAM_DEPTH / 2) {
        tell_release(stream);
    }
    return taken;
}

void plait_stream_report_releases(plait_stream *stream)
{
    plait_net_lock();
    if (stream->untold_bytes >= WORTH_TELLING_BYTES) {
        tell_release(stream);
    }
    if (stream->remote->needs_dispatch) {
        plait_remote_dispatch(stream->remote);
    }
    plait_net_unlock();
}

void plait_stream_stop_receiving(plait_stream *stream)
{
    plait_rdma_stop_receiving(stream);
    PLAIT_EACH (plait_connection, connection, &stream->remote->connections) {
        if (connection->intake.stream == stream) {
            connection->intake.target = NULL;
        }
    }
    atomic_store_explicit(&stream->ready, NULL, memory_order_relaxed);
}

const plait_message *plait_stream_peek(const plait_stream *stream)
{
    const plait_incoming *ready = atomic_load_explicit(&stream->ready, memory_order_acquire);
    return ready != NULL ? &ready->message : NULL;
}

void plait_stream_release(plait_stream *stream)
{
    plait_net_lock();
    plait_incoming *taken = plait_stream_take_ready(stream);
    if (stream->remote->needs_dispatch) {
        plait_remote_dispatch(stream->remote);
    }
    plait_net_unlock();
    if (taken != NULL) {
        plait_incoming_free(taken);
    }
}
