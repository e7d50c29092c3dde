/* The sending side of transfers.h. */
#include "engine/host/payload.h"
#include "engine/host/transfers.h"

#define EAGER_BYTES (32 * PLAIT_KIB)
#define STAGED_CHUNK_BYTES (32 * PLAIT_KIB)
#define LENT_CHUNK_BYTES (256 * PLAIT_KIB)

void plait_sends_add(plait_transfers *transfers, plait_transfer *send)
{
    const plait_call *call = send->job.call;
    plait_route *route = &transfers->routes[call->peer];
    send->bytes = call->input_layout.total_bytes;
    route->transfers++;
    plait_route_put(route, PLAIT_UNSENT, send);
}

void plait_sends_grant(plait_route *route, uint64_t offer)
{
    plait_job_queue *offered = &route->queues[PLAIT_OFFERED];
    plait_job *previous = NULL;
    for (plait_job *job = offered->first; job != NULL; previous = job, job = job->next) {
        plait_transfer *send = (plait_transfer *)job;
        if (send->offer == offer) {
            plait_job_queue_remove(offered, previous, job);
            send->shared_offset = plait_shared_offset(job->call->input, send->bytes);
            plait_route_put(route, PLAIT_SENDING, send);
            return;
        }
    }
}

static plait_cell *next_cell(const plait_route *route, const plait_transfer *send, plait_note note,
                             plait_cell_form form)
{
    const plait_call *call = send->job.call;
    plait_cell *cell = plait_channel_next(route->outbox.channels);
    cell->form = (uint8_t)form;
    cell->label = plait_label(note, (plait_type)call->signature.type, call->tag);
    return cell;
}

/* The next four need room in the channel. This one returns false without room in the outbox. */
static bool post_staged(plait_host_lane *lane, plait_route *route, plait_transfer *send,
                        plait_note note, size_t bytes)
{
    plait_channel *channel = route->outbox.channels;
    plait_claim claim;
    plait_status status = plait_outbox_claim(&route->outbox, bytes, &claim);
    if (status != PLAIT_OK) {
        plait_host_lane_break(lane, status);
    }
    if (claim.start == NULL) {
        return false;
    }
    plait_target staged = {claim.start, plait_should_stream(lane, channel, bytes)};
    plait_copy(lane, staged, (const char *)send->job.call->input + send->moved, bytes);
    plait_cell *cell = next_cell(route, send, note, PLAIT_CELL_STAGED);
    cell->parcel = (plait_parcel){claim.offset, bytes, send->bytes, 0};
    plait_channel_publish(channel, claim.mark);
    send->moved += bytes;
    return true;
}

static void post_inline(plait_route *route, const plait_transfer *send)
{
    plait_cell *cell = next_cell(route, send, PLAIT_NOTE_EAGER, PLAIT_CELL_INLINE);
    cell->inline_bytes = (uint8_t)send->bytes;
    plait_copy_short(cell->data, send->job.call->input, send->bytes);
    plait_channel_publish(route->outbox.channels, route->outbox.head);
}

static void post_offer(plait_route *route, plait_transfer *send)
{
    plait_cell *cell = next_cell(route, send, PLAIT_NOTE_OFFER, PLAIT_CELL_STAGED);
    send->offer = ++route->offers;
    cell->parcel = (plait_parcel){.whole_bytes = send->bytes, .word = send->offer};
    plait_channel_publish(route->outbox.channels, route->outbox.head);
}

static void post_lent(plait_route *route, plait_transfer *send)
{
    plait_channel *channel = route->outbox.channels;
    size_t bytes = plait_min(send->bytes - send->moved, LENT_CHUNK_BYTES);
    plait_cell *cell = next_cell(route, send, PLAIT_NOTE_DATA, PLAIT_CELL_LENT);
    cell->parcel = (plait_parcel){send->shared_offset + send->moved, bytes, send->bytes, 0};
    plait_channel_publish(channel, route->outbox.head);
    send->moved += bytes;
    send->last_message = channel->sent;
}

static bool announce_next(plait_host_lane *lane, plait_route *route)
{
    plait_channel *channel = route->outbox.channels;
    plait_transfer *send = plait_route_first(route, PLAIT_UNSENT);
    if (send == NULL || !plait_channel_has_room(channel)) {
        return false;
    }
    bool hoarding = atomic_load_explicit(&channel->other_port->hoarding, memory_order_relaxed);
    if (send->bytes > EAGER_BYTES || hoarding) {
        post_offer(route, send);
        plait_route_put(route, PLAIT_OFFERED, plait_route_take(route, PLAIT_UNSENT));
        return true;
    }
    if (send->bytes <= PLAIT_INLINE_BYTES) {
        post_inline(route, send);
    } else if (!post_staged(lane, route, send, PLAIT_NOTE_EAGER, send->bytes)) {
        return false;
    }
    plait_prefetch_for_write(plait_channel_next(channel));
    plait_prepare_staging(&route->outbox, send->bytes);
    plait_route_finish(route, plait_route_take(route, PLAIT_UNSENT), false);
    return true;
}

/* An empty message has no data to follow its grant. */
static bool send_next_chunk(plait_host_lane *lane, plait_route *route)
{
    plait_transfer *send = plait_route_first(route, PLAIT_SENDING);
    if (send == NULL || !plait_channel_has_room(route->outbox.channels)) {
        return false;
    }
    size_t left = send->bytes - send->moved;
    bool lends = left > 0 && send->shared_offset != PLAIT_PRIVATE;
    if (lends) {
        post_lent(route, send);
    } else if (left > 0 && !post_staged(lane, route, send, PLAIT_NOTE_DATA,
                                        plait_min(left, STAGED_CHUNK_BYTES))) {
        return false;
    }
    if (send->moved < send->bytes) {
        return true;
    }
    plait_route_take(route, PLAIT_SENDING);
    if (lends) {
        plait_route_put(route, PLAIT_ON_LOAN, send);
    } else {
        plait_route_finish(route, send, false);
    }
    return true;
}

static bool recall_next_loan(plait_route *route)
{
    const plait_transfer *send = plait_route_first(route, PLAIT_ON_LOAN);
    if (send == NULL || !plait_channel_has_released(route->outbox.channels, send->last_message)) {
        return false;
    }
    plait_route_finish(route, plait_route_take(route, PLAIT_ON_LOAN), false);
    return true;
}

bool plait_sends_serve(plait_transfers *transfers, int peer)
{
    plait_route *route = &transfers->routes[peer];
    bool moved = announce_next(&transfers->base, route);
    moved |= send_next_chunk(&transfers->base, route);
    moved |= recall_next_loan(route);
    return moved;
}
