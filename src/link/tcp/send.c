/* Writes what the scheduler gives each connection. */
#include "link/tcp/state.h"

#include "base/socket.h"

#include <errno.h>
#include <sys/epoll.h>

/* Bulk is given out by readings that are no older than this. */
#define FRESH_NS (200 * PLAIT_US)

static plait_net *const net = &plait_the_net;

/* Never written, so it takes no memory. */
unsigned char plait_padding[PLAIT_STREAM_LONGEST_BYTES];

static plait_connection *connection_of(plait_carrier *carrier)
{
    return PLAIT_OWNER(carrier, plait_connection, carrier);
}

static void add_to_batch(plait_connection *connection, const plait_frame *frame, const void *body,
                         const plait_outgoing *source)
{
    plait_batched *added = &connection->batch.frames[connection->batch.count++];
    size_t body_bytes = plait_frame_body_bytes(frame);
    /* Without a body it needs nothing more of its message, and may outlast that. */
    *added = (plait_batched){*frame, body, body_bytes, body_bytes > 0 ? source : NULL, NULL};
    if (connection->checked) {
        if (frame->kind == PLAIT_FRAME_FRAGMENT) {
            added->frame.body_check = plait_frame_body_check(body, added->body_bytes);
        }
        added->frame.header_check = plait_frame_header_check(&added->frame);
    }
    connection->carrier.full = connection->batch.count == PLAIT_BATCH_FRAMES;
}

/* Null, with the connection given up, if there can be none. */
static void *copy_of(plait_connection *connection, const plait_outgoing *source, const void *body,
                     size_t bytes)
{
    void *copy = plait_payload_make(bytes);
    if (copy != NULL && plait_outgoing_copy_body(source, copy, body, bytes)) {
        return copy;
    }
    int cause = copy == NULL ? ENOMEM : ENODEV;
    plait_payload_drop(copy);
    if (connection->rdma != NULL) {
        plait_rdma_sever(connection, cause);
    } else {
        plait_connection_give_up_sending(connection, cause);
    }
    return NULL;
}

/* A socket or a checksum must be able to read the body. */
static void add_readable(plait_connection *connection, const plait_frame *frame, const void *body,
                         const plait_outgoing *source)
{
    bool is_read = connection->rdma == NULL || connection->checked;
    if (source == NULL || !source->is_on_gpu || !is_read) {
        add_to_batch(connection, frame, body, source);
        return;
    }
    void *copy = copy_of(connection, source, body, plait_frame_body_bytes(frame));
    if (copy != NULL) {
        add_to_batch(connection, frame, copy, NULL);
        connection->batch.frames[connection->batch.count - 1].copy = copy;
    }
}

static void add_piece(plait_piece *piece)
{
    plait_stream *stream = piece->stream;
    const plait_outgoing *outgoing = piece->outgoing;
    plait_frame frame = {
        .communicator = stream->name.communicator,
        .lane = stream->name.lane,
        .from_rank = stream->name.own_rank,
        .to_rank = stream->name.other_rank,
        .kind = outgoing != NULL ? PLAIT_FRAME_FRAGMENT : PLAIT_FRAME_RELEASE,
        .is_letter = stream == &stream->remote->letters,
        .released = stream->released_here,
    };
    /* Only a first copy counts as telling: it may arrive in place of a later one, which says more.
     */
    if (!piece->was_sent) {
        piece->was_sent = true;
        stream->release_told = stream->released_here;
        stream->untold_bytes = 0;
    }
    const unsigned char *body = NULL;
    if (outgoing != NULL) {
        frame.number = outgoing->number;
        frame.message_bytes = (uint32_t)outgoing->message.bytes;
        frame.fragment = piece->fragment;
        frame.cut = outgoing->cut;
        frame.prompt = outgoing->prompt;
        frame.placed = outgoing->message.placed;
        frame.label = outgoing->message.label;
        frame.whole_bytes = outgoing->message.whole_bytes;
        frame.word = outgoing->message.word;
        body = outgoing->message.payload;
    }
    if (frame.fragment > 0) {
        body += plait_fragment_offset(frame.cut, frame.fragment);
    }
    add_readable(connection_of(piece->parcel.carrier), &frame, body, outgoing);
}

void plait_batch_clear(plait_batch *batch)
{
    for (size_t i = batch->first; i < batch->count; i++) {
        plait_payload_drop(batch->frames[i].copy);
    }
    batch->count = 0;
    batch->first = 0;
    batch->first_sent_bytes = 0;
}

static size_t list_unsent(plait_batch *batch, struct iovec *parts)
{
    size_t count = 0;
    size_t skipped = batch->first_sent_bytes;
    for (size_t i = batch->first; i < batch->count; i++) {
        plait_batched *batched = &batch->frames[i];
        struct iovec both[] = {{&batched->frame, sizeof batched->frame},
                               {(void *)batched->body, batched->body_bytes}};
        for (size_t j = 0; j < PLAIT_COUNT_OF(both); j++) {
            if (both[j].iov_len > skipped) {
                parts[count++] =
                    (struct iovec){(char *)both[j].iov_base + skipped, both[j].iov_len - skipped};
            }
            skipped -= plait_min(skipped, both[j].iov_len);
        }
    }
    return count;
}

void plait_connection_note_sent(plait_connection *connection, size_t bytes)
{
    plait_batch *batch = &connection->batch;
    connection->written_bytes += bytes;
    batch->first_sent_bytes += bytes;
    while (batch->first < batch->count) {
        plait_batched *batched = &batch->frames[batch->first];
        size_t whole = sizeof batched->frame + batched->body_bytes;
        if (batch->first_sent_bytes < whole) {
            return;
        }
        batch->first_sent_bytes -= whole;
        plait_payload_drop(batched->copy);
        batch->first++;
    }
    plait_batch_clear(batch);
}

/* The connection may still hold bytes to read, so it is closed only when it is next tended. */
void plait_connection_give_up_sending(plait_connection *connection, int cause)
{
    connection->send_error = cause;
    connection->carrier.full = true;
    plait_batch_clear(&connection->batch);
    if (connection->remote != NULL) {
        plait_remote_plan(connection->remote, net->now_ns);
    }
}

void plait_connection_flush(plait_connection *connection)
{
    plait_batch *batch = &connection->batch;
    if (batch->count == 0) {
        return;
    }
    if (connection->rdma != NULL) {
        plait_rdma_flush(connection);
        return;
    }
    struct iovec parts[2 * PLAIT_BATCH_FRAMES];
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = list_unsent(batch, parts)};
    ssize_t sent = sendmsg(connection->fd, &message, MSG_NOSIGNAL);
    if (sent < 0 && !plait_socket_may_retry(errno)) {
        plait_connection_give_up_sending(connection, errno);
        return;
    }
    if (sent > 0) {
        plait_connection_note_sent(connection, (size_t)sent);
    }
    connection->carrier.full = batch->count > 0;
    plait_connection_await(connection, batch->count > 0 ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

static bool awaits_room(const plait_connection *connection)
{
    return (connection->events & EPOLLOUT) != 0;
}

void plait_remote_review(plait_remote *remote)
{
    if (remote->rdma.ports != NULL) {
        plait_rdma_poll();
    }
    /* The calls made since the mutex was taken may have lasted long enough to distort a rate. */
    net->now_ns = plait_now_ns();
    PLAIT_EACH (plait_connection, connection, &remote->connections) {
        if (plait_connection_carries(connection) && plait_carrier_owed(&connection->carrier) > 0) {
            plait_connection_read_gauge(connection);
        }
    }
    plait_scheduler_review(&remote->scheduler, net->now_ns);
}

static void fill_batches(plait_scheduler *scheduler)
{
    plait_parcel *parcel;
    while ((parcel = plait_scheduler_next(scheduler, net->now_ns)) != NULL) {
        add_piece(PLAIT_OWNER(parcel, plait_piece, parcel));
    }
    plait_carrier *carrier;
    while ((carrier = plait_scheduler_next_padding(scheduler, net->now_ns)) != NULL) {
        plait_frame frame = {.kind = PLAIT_FRAME_PADDING,
                             .message_bytes = PLAIT_PADDING_BYTES - sizeof frame};
        add_to_batch(connection_of(carrier), &frame, plait_padding, NULL);
    }
}

/* True if some connection took a whole batch, and so may take more. */
static bool flush_batches(plait_remote *remote)
{
    bool hungry = false;
    PLAIT_EACH (plait_connection, connection, &remote->connections) {
        if (connection->batch.count > 0 && !awaits_room(connection)) {
            bool was_full = connection->carrier.full;
            plait_connection_flush(connection);
            hungry |= was_full && !connection->carrier.full;
        }
    }
    return hungry;
}

void plait_remote_dispatch(plait_remote *remote)
{
    plait_scheduler *scheduler = &remote->scheduler;
    remote->needs_dispatch = false;
    if (net->exiting) {
        return;
    }
    if (!plait_list_is_empty(&scheduler->bulk) && net->now_ns > scheduler->reviewed_ns + FRESH_NS) {
        plait_remote_review(remote);
    }
    do {
        fill_batches(scheduler);
    } while (flush_batches(remote));

    bool backlog = scheduler->waiting_bytes > 0;
    PLAIT_EACH (plait_connection, connection, &remote->connections) {
        backlog |= connection->batch.count > 0;
    }
    if (backlog) {
        plait_net_thread_expect_backlog();
    }
    plait_remote_plan(remote, plait_scheduler_due_ns(scheduler));
}

/* A frame in a batch must be sent, and with its own bytes unless the other end will drop them. */
static void detach(plait_connection *connection, plait_batched *batched, bool delivered)
{
    const plait_outgoing *source = batched->source;
    batched->source = NULL;
    if (delivered) {
        batched->body = plait_padding;
        return;
    }
    void *copy = copy_of(connection, source, batched->body, batched->body_bytes);
    if (copy != NULL) {
        batched->copy = copy;
        batched->body = copy;
    }
}

void plait_remote_let_go_of(plait_remote *remote, const plait_outgoing *outgoing, bool delivered)
{
    PLAIT_EACH (plait_connection, connection, &remote->connections) {
        plait_batch *batch = &connection->batch;
        for (size_t i = batch->first; i < batch->count; i++) {
            if (batch->frames[i].source == outgoing) {
                detach(connection, &batch->frames[i], delivered);
            }
        }
    }
}

void plait_connection_say_goodbye(plait_connection *connection)
{
    plait_connection_flush(connection);
    if (connection->batch.count < PLAIT_BATCH_FRAMES && connection->send_error == 0) {
        add_to_batch(connection, &(plait_frame){.kind = PLAIT_FRAME_GOODBYE}, NULL, NULL);
        plait_connection_flush(connection);
    }
}
