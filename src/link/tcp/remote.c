/* The processes that this one knows. oblivion.c frees the records of those that have gone. */
#include "link/tcp/state.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

/* A remote gets more paths and connections once this much bulk has passed. */
#define WIDEN_AFTER_BYTES PLAIT_MIB
#define BULK_NOTICE_NS (100 * PLAIT_MS)

static plait_net *const net = &plait_the_net;

plait_remote *plait_remote_find_or_make(uint64_t process_id, const plait_secret *secret)
{
    plait_remote **bucket = &net->remotes[process_id % PLAIT_REMOTE_BUCKETS];
    for (plait_remote *known = *bucket; known != NULL; known = known->next_in_bucket) {
        if (known->card.process_id == process_id) {
            return plait_secrets_add(&known->secrets, secret) ? known : NULL;
        }
    }
    plait_remote *remote = calloc(1, sizeof *remote);
    if (remote == NULL || !plait_secrets_add(&remote->secrets, secret)) {
        free(remote);
        return NULL;
    }
    remote->card.process_id = process_id;
    remote->due_ns = PLAIT_NEVER;
    remote->dial_due_ns = PLAIT_NEVER;
    remote->unused_since_ns = net->now_ns;
    plait_list_start(&remote->pairings);
    plait_list_start(&remote->rdma.pairings);
    plait_list_start(&remote->connections);
    plait_list_start(&remote->streams);
    plait_scheduler_start(&remote->scheduler, net->settings.value[PLAIT_SETTING_MULTIPATH] != 0);
    remote->scheduler.takes_turns = net->settings.value[PLAIT_SETTING_IB_QPS_LOAD_BALANCE] == 0;
    plait_stream_start(&remote->letters, remote, (plait_stream_name){0});
    remote->next_in_bucket = *bucket;
    *bucket = remote;
    return remote;
}

void plait_remote_learn_card(plait_remote *remote, const plait_net_card *card)
{
    bool is_news = !remote->has_card || (remote->card.is_abridged && !card->is_abridged);
    if (is_news && card->process_id == remote->card.process_id &&
        card->count <= PLAIT_MAX_ADDRESSES) {
        remote->card = *card;
        remote->has_card = true;
    }
}

plait_status plait_remote_get(const plait_net_address *address, const plait_secret *secret,
                              plait_remote **remote)
{
    plait_net_card card;
    memcpy(&card, address, sizeof card);
    plait_net_lock();
    *remote = plait_remote_find_or_make(card.process_id, secret);
    if (*remote != NULL) {
        plait_remote_learn_card(*remote, &card);
        (*remote)->references++;
    }
    plait_net_unlock();
    return *remote != NULL ? PLAIT_OK : plait_fail_memory("a process on another host");
}

void plait_remote_hold(plait_remote *remote)
{
    plait_net_lock();
    remote->references++;
    plait_net_unlock();
}

void plait_remote_put(plait_remote *remote)
{
    if (remote == NULL) {
        return;
    }
    plait_net_lock();
    if (--remote->references == 0) {
        remote->watched = false;
        remote->unused_since_ns = net->now_ns;
    }
    plait_net_unlock();
}

void plait_remote_watch(plait_remote *remote)
{
    plait_net_lock();
    if (!remote->watched) {
        remote->watched = true;
        plait_remote_note_change(remote);
    }
    plait_net_unlock();
}

plait_remote_state plait_remote_state_of(const plait_remote *remote)
{
    return atomic_load(&remote->state);
}

bool plait_remote_has_surely_ended(const plait_remote *remote)
{
    plait_remote_state state = plait_remote_state_of(remote);
    return state == PLAIT_REMOTE_EXITED || (state == PLAIT_REMOTE_KILLED && remote->port_is_gone);
}

bool plait_remote_is_yet_to_greet(const plait_remote *remote)
{
    bool is_awaited = false;
    plait_net_lock();
    PLAIT_EACH (plait_connection, connection, &remote->connections) {
        is_awaited |= connection->rdma == NULL && connection->phase == PLAIT_CONNECTION_GREETING;
    }
    plait_net_unlock();
    return is_awaited;
}

uint64_t plait_remote_bytes_heard(const plait_remote *remote)
{
    return atomic_load_explicit(&remote->heard_bytes, memory_order_relaxed);
}

bool plait_remote_has_ended(const plait_remote *remote)
{
    return atomic_load_explicit(&remote->state, memory_order_relaxed) >= PLAIT_REMOTE_EXITED;
}

void plait_remote_plan(plait_remote *remote, uint64_t due_ns)
{
    if (due_ns >= remote->due_ns) {
        return;
    }
    remote->due_ns = due_ns;
    if (!plait_link_is_listed(&remote->link)) {
        plait_list_append(&net->pending, &remote->link);
    }
    plait_net_plan(due_ns);
}

/* An idle lookout may not have noticed that its path is gone. */
static bool shows_a_way(const plait_connection *connection)
{
    bool is_in_doubt = connection->remote->had_carrier || connection->pairing->is_unanswered;
    return connection->phase == PLAIT_CONNECTION_OPEN &&
           (connection->role == PLAIT_ROLE_CARRIER || !is_in_doubt);
}

static plait_remote_state state_by_connections(const plait_remote *remote)
{
    PLAIT_EACH (plait_connection, connection, &remote->connections) {
        if (shows_a_way(connection)) {
            return PLAIT_REMOTE_UP;
        }
    }
    bool has_answered = plait_remote_state_of(remote) >= PLAIT_REMOTE_UP;
    return has_answered ? PLAIT_REMOTE_DOWN : PLAIT_REMOTE_CONNECTING;
}

void plait_remote_note_change(plait_remote *remote)
{
    if (!plait_remote_has_ended(remote)) {
        atomic_store(&remote->state, state_by_connections(remote));
        remote->dial_due_ns = net->now_ns;
        plait_remote_plan(remote, net->now_ns);
    }
}

void plait_remote_note_bulk(plait_remote *remote, size_t bytes)
{
    plait_net_note_traffic(bytes);
    if (bytes < PLAIT_BULK_BYTES) {
        return;
    }
    remote->bulk_bytes += bytes;
    if (remote->bulk_bytes >= WIDEN_AFTER_BYTES && net->now_ns > remote->bulk_ns + BULK_NOTICE_NS) {
        remote->bulk_ns = net->now_ns;
        remote->widened_ns = remote->widened_ns != 0 ? remote->widened_ns : net->now_ns;
        plait_remote_note_change(remote);
    }
}

/* Its last words may be on any connection, even one whose handshake this end has yet to finish. */
static void hear_out(plait_remote *remote)
{
    PLAIT_EACH (plait_connection, stranger, &net->strangers) {
        plait_connection_serve(stranger, EPOLLIN);
    }
    PLAIT_EACH (plait_connection, connection, &remote->connections) {
        if (connection->phase == PLAIT_CONNECTION_OPEN) {
            plait_connection_receive(connection, SIZE_MAX);
        }
    }
}

void plait_remote_wind_up(plait_remote *remote)
{
    atomic_store(&remote->state, remote->said_goodbye ? PLAIT_REMOTE_EXITED : PLAIT_REMOTE_KILLED);
    net->has_news = true;
    PLAIT_EACH (plait_connection, connection, &remote->connections) {
        plait_connection_close(connection, PLAIT_CAUSE_UNWANTED);
    }
    plait_stream_stop_sending(&remote->letters);
    plait_scheduler_withdraw(&remote->scheduler, &remote->letters.release.parcel);
    PLAIT_EACH (plait_stream, stream, &remote->streams) {
        plait_stream_stop_sending(stream);
        plait_scheduler_withdraw(&remote->scheduler, &stream->release.parcel);
        plait_stream_wind_up(stream);
    }
}

static int cause_to_close(const plait_connection *connection)
{
    if (connection->send_error != 0) {
        return connection->send_error;
    }
    switch (plait_carrier_fate(&connection->remote->scheduler, &connection->carrier)) {
    case PLAIT_CARRIER_DEAD:
        return PLAIT_CAUSE_SILENT;
    case PLAIT_CARRIER_CONGESTED:
        return PLAIT_CAUSE_CONGESTED;
    default:
        return 0;
    }
}

static void close_failed_carriers(plait_remote *remote)
{
    PLAIT_EACH (plait_connection, connection, &remote->connections) {
        int cause = plait_connection_carries(connection) ? cause_to_close(connection) : 0;
        if (cause != 0) {
            plait_connection_receive(connection, SIZE_MAX);
        }
        if (cause != 0 && connection->phase == PLAIT_CONNECTION_OPEN) {
            plait_connection_close(connection, cause);
        }
    }
}

void plait_remote_tend(plait_remote *remote)
{
    if (plait_remote_has_ended(remote)) {
        return;
    }
    if (remote->ending_ns != 0 && remote->ending_ns <= net->now_ns) {
        hear_out(remote);
        plait_remote_wind_up(remote);
        return;
    }
    if (remote->scheduler.reviewed_ns < net->now_ns) {
        plait_remote_review(remote);
    }
    close_failed_carriers(remote);
    if (remote->dial_due_ns <= net->now_ns || remote->scheduler.worried_ns == net->now_ns) {
        plait_remote_dial(remote);
    }
    /* A call that fails at once, as with no route, has closed no connection. */
    if (plait_remote_state_of(remote) == PLAIT_REMOTE_UP) {
        atomic_store(&remote->state, state_by_connections(remote));
    }
    plait_rdma_tend(remote);
    plait_remote_probe(remote);
    plait_remote_ask_for_surveys(remote);
    plait_remote_note_health(remote);
    plait_remote_dispatch(remote);
    plait_remote_plan(remote, remote->dial_due_ns);
    plait_remote_plan(remote, remote->ending_ns != 0 ? remote->ending_ns : PLAIT_NEVER);
}
