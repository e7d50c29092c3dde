/* A connection's life: dialled or accepted, through the handshake, open, and closed. */
#include "link/tcp/state.h"

#include "base/socket.h"

#include <errno.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

/* More would only grow cold in the cache, and keep small parcels waiting. */
#define MOST_UNSENT_BYTES (512 * PLAIT_KIB)
#define RECEIVED_A_TURN_BYTES (512 * PLAIT_KIB)

/* The note of a data connection's handshake. */
typedef struct introduction {
    uint64_t process_id;
    uint8_t checked;
    uint8_t room;
    uint8_t role; /* This and the rest are only the dialler's. */
    uint8_t own_nic;
    uint8_t other_nic;
    uint8_t unused[3];
    uint64_t wanted_process_id;
    uint64_t dialled_ns;
} introduction;

_Static_assert(sizeof(introduction) == sizeof(plait_note), "an introduction is a note");

static plait_net *const net = &plait_the_net;

plait_room plait_own_room(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || net->connection_count < limit.rlim_cur / 4) {
        return PLAIT_ROOM_FOR_ALL;
    }
    return net->connection_count < limit.rlim_cur / 3 ? PLAIT_ROOM_FOR_PATHS : PLAIT_ROOM_FOR_NEEDS;
}

static plait_note note_of(introduction said)
{
    said.process_id = net->card.process_id;
    said.checked = net->settings.value[PLAIT_SETTING_CHECKSUM] != 0;
    said.room = (uint8_t)plait_own_room();
    plait_note note;
    memcpy(&note, &said, sizeof note);
    return note;
}

static introduction introduction_in(const plait_greeting *greeting)
{
    introduction said;
    memcpy(&said, &greeting->note, sizeof said);
    return said;
}

plait_note plait_own_note(void)
{
    return note_of((introduction){0});
}

/* Always with a reset, since an orderly close tells the other end that this process has ended. */
static void close_socket(int fd)
{
    struct linger at_once = {.l_onoff = 1};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    plait_socket_close(fd);
}

plait_connection *plait_connection_adopt(int fd, plait_list *list)
{
    plait_connection *connection = calloc(1, sizeof *connection);
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = connection};
    if (connection == NULL || epoll_ctl(net->epoll_fd, EPOLL_CTL_ADD, fd, &event) != 0) {
        free(connection);
        close_socket(fd);
        return NULL;
    }
    net->connection_count++;
    connection->fd = fd;
    connection->events = EPOLLIN;
    connection->since_ns = net->now_ns;
    plait_list_append(list, &connection->link);
    return connection;
}

void plait_connection_await(plait_connection *connection, uint32_t events)
{
    if (connection->events != events) {
        connection->events = events;
        struct epoll_event event = {.events = events, .data.ptr = connection};
        epoll_ctl(net->epoll_fd, EPOLL_CTL_MOD, connection->fd, &event);
    }
}

void plait_connection_dial(plait_remote *remote, plait_pairing *pairing, plait_role role)
{
    const plait_attempt *attempt = &pairing->attempts[pairing->next_attempt];
    plait_endpoint to = {attempt->to, remote->card.port};
    int fd = attempt->through_device
                 ? plait_dial_through(attempt->from, to)
                 : plait_dial(attempt->from != NULL ? &attempt->from->ip : NULL, to);
    plait_connection *connection = fd < 0 ? NULL : plait_connection_adopt(fd, &remote->connections);
    if (connection == NULL) {
        plait_pairing_note_failure(remote, pairing, pairing->next_attempt, errno);
        return;
    }
    connection->role = role;
    connection->dialled_ns = net->now_ns;
    connection->remote = remote;
    connection->pairing = pairing;
    connection->attempt = pairing->next_attempt;
    plait_note note = note_of((introduction){
        .wanted_process_id = remote->card.process_id,
        .dialled_ns = net->now_ns,
        .role = (uint8_t)role,
        .own_nic = pairing->own_nic,
        .other_nic = pairing->other_nic,
    });
    const plait_secret *secret =
        plait_keys_choose(&net->keys, &remote->secrets, attempt->refusals, net->now_ns);
    plait_handshake_dial(&connection->shake, PLAIT_PURPOSE_DATA, &note, secret);
    plait_connection_await(connection, EPOLLOUT);
}

/* A receiver that is short of memory shuts its window on packets that are already sent, and then
 * answers their repeats in place of probes. Only from Linux 5.4 can that be told from a loss. */
static bool is_window_shut(const struct tcp_info *info, socklen_t known_bytes)
{
    bool knows_window = known_bytes > offsetof(struct tcp_info, tcpi_snd_wnd);
    if (knows_window && info->tcpi_snd_wnd >= info->tcpi_snd_mss) {
        return false;
    }
    if (info->tcpi_unacked > 0) {
        return knows_window &&
               info->tcpi_last_ack_recv * PLAIT_MS <= 2 * (info->tcpi_rto * PLAIT_US);
    }
    return info->tcpi_notsent_bytes > 0 && info->tcpi_probes < 3;
}

void plait_connection_read_gauge(plait_connection *connection)
{
    if (connection->rdma != NULL) {
        plait_rdma_read_gauge(connection);
        return;
    }
    struct tcp_info info = {0};
    socklen_t length = sizeof info;
    int unacked_bytes;
    if (getsockopt(connection->fd, IPPROTO_TCP, TCP_INFO, &info, &length) != 0 ||
        ioctl(connection->fd, SIOCOUTQ, &unacked_bytes) != 0 || info.tcpi_snd_cwnd == 0) {
        return;
    }
    plait_reading *reading = &connection->carrier.reading;
    /* The end of the handshake may be unacknowledged too, and is not counted as written. */
    uint64_t owed = plait_min((size_t)unacked_bytes, connection->written_bytes);
    reading->written_bytes = connection->written_bytes;
    reading->held_back_ns = info.tcpi_rwnd_limited * PLAIT_US;
    reading->acked_bytes = plait_max(reading->acked_bytes, connection->written_bytes - owed);
    reading->round_trip_ns = info.tcpi_rtt * PLAIT_US;
    reading->least_round_trip_ns = plait_min(info.tcpi_min_rtt, info.tcpi_rtt) * PLAIT_US;
    reading->lone_packet = info.tcpi_unacked <= 1 && info.tcpi_notsent_bytes == 0;
    reading->window_shut = is_window_shut(&info, length);
}

static void open_up(plait_connection *connection)
{
    const plait_handshake *shake = &connection->shake;
    plait_remote *remote = connection->remote;
    connection->phase = PLAIT_CONNECTION_OPEN;
    connection->since_ns = net->now_ns;
    remote->other_room = (plait_room)introduction_in(&shake->other).room;
    plait_socket_keep_alive(connection->fd);
    plait_socket_limit_unsent(connection->fd, MOST_UNSENT_BYTES);
    plait_connection_await(connection, EPOLLIN);
    if (connection->role == PLAIT_ROLE_CARRIER) {
        connection->carrier.key =
            introduction_in(shake->dialling ? &shake->own : &shake->other).dialled_ns;
        plait_connection_read_gauge(connection);
        plait_scheduler_add(&remote->scheduler, &connection->pairing->path, &connection->carrier,
                            net->now_ns);
        remote->had_carrier = true;
    }
    plait_connection_report_open(connection);
    plait_pairing_note_success(connection);
    plait_remote_note_change(remote);
    plait_remote_dispatch(remote);
}

/* Returns 0, or why it is turned away. */
static int let_in(plait_connection *stranger)
{
    introduction said = introduction_in(&stranger->shake.other);
    if (said.wanted_process_id != net->card.process_id || said.role > PLAIT_ROLE_LOOKOUT) {
        return PLAIT_CAUSE_OTHER_PROCESS;
    }
    plait_remote *remote = plait_remote_find_or_make(said.process_id, &stranger->shake.secret);
    if (remote == NULL || plait_remote_has_ended(remote)) {
        return PLAIT_CAUSE_UNWANTED;
    }
    stranger->pairing = plait_remote_pairing(remote, said.other_nic, said.own_nic);
    if (stranger->pairing == NULL) {
        return ENOMEM;
    }
    stranger->remote = remote;
    stranger->role = (plait_role)said.role;
    net->stranger_count--;
    plait_link_remove(&stranger->link);
    plait_list_append(&remote->connections, &stranger->link);
    return 0;
}

static int judge_handshake(plait_connection *connection)
{
    switch (connection->shake.state) {
    case PLAIT_HANDSHAKE_DONE:
        if (!connection->shake.dialling) {
            return let_in(connection);
        }
        uint64_t answered = introduction_in(&connection->shake.other).process_id;
        return answered == connection->remote->card.process_id ? 0 : PLAIT_CAUSE_OTHER_PROCESS;
    case PLAIT_HANDSHAKE_OTHER_VERSION:
        return PLAIT_CAUSE_OTHER_VERSION;
    case PLAIT_HANDSHAKE_WRONG_SECRET:
        return PLAIT_CAUSE_OTHER_PROCESS;
    case PLAIT_HANDSHAKE_JUNK:
        return PLAIT_CAUSE_NOT_PLAIT;
    default:
        return errno;
    }
}

/* A stopped process does not greet, but its kernel has shown that the path works. */
static void note_connected(plait_connection *connection)
{
    if (connection->phase == PLAIT_CONNECTION_DIALLING) {
        plait_health_note_answer(&connection->pairing->path.health, net->now_ns);
        plait_remote_note_health(connection->remote);
    }
}

static void go_on_greeting(plait_connection *connection)
{
    plait_handshake *shake = &connection->shake;
    plait_keyring keyring = plait_keys_ring(&net->keys, net->now_ns);
    plait_handshake_state state = plait_handshake_drive(shake, connection->fd, keyring);
    connection->checked =
        introduction_in(&shake->own).checked || introduction_in(&shake->other).checked;
    if (state == PLAIT_HANDSHAKE_GOING) {
        if (shake->step > PLAIT_STEP_CALL) {
            note_connected(connection);
            connection->phase = PLAIT_CONNECTION_GREETING;
        }
        bool reading = plait_handshake_events(shake) == POLLIN;
        plait_connection_await(connection, reading ? EPOLLIN : EPOLLOUT);
        return;
    }
    int cause = judge_handshake(connection);
    if (cause == 0) {
        open_up(connection);
    } else {
        plait_connection_close(connection, cause);
    }
}

static void end_probe(plait_connection *probe, uint32_t events)
{
    if (events == EPOLLOUT) {
        note_connected(probe);
    }
    plait_connection_close(probe, PLAIT_CAUSE_UNWANTED);
}

void plait_connection_serve(plait_connection *connection, uint32_t events)
{
    if (connection->phase == PLAIT_CONNECTION_CLOSED) {
        return;
    }
    if (connection->rdma != NULL) {
        plait_rdma_turn();
        return;
    }
    if (connection->role == PLAIT_ROLE_PROBE) {
        end_probe(connection, events);
        return;
    }
    if (connection->phase != PLAIT_CONNECTION_OPEN) {
        go_on_greeting(connection);
        return;
    }
    plait_remote *remote = connection->remote;
    if (events & EPOLLOUT) {
        plait_connection_flush(connection);
        remote->needs_dispatch = true;
    }
    if (events & ~(uint32_t)EPOLLOUT) {
        plait_connection_receive(connection, RECEIVED_A_TURN_BYTES);
    }
    if (remote->needs_dispatch) {
        plait_remote_dispatch(remote);
    }
}

void plait_connection_bury(plait_connection *connection)
{
    plait_batch_clear(&connection->batch);
    connection->phase = PLAIT_CONNECTION_CLOSED;
    plait_link_remove(&connection->link);
    plait_list_append(&net->closed, &connection->link);
}

void plait_connection_close(plait_connection *connection, int cause)
{
    if (connection->rdma != NULL) {
        plait_rdma_close(connection, cause);
        return;
    }
    plait_remote *remote = connection->remote;
    bool was_open = connection->phase == PLAIT_CONNECTION_OPEN;
    if (plait_connection_carries(connection)) {
        plait_scheduler_remove(&remote->scheduler, &connection->carrier, net->now_ns);
    }
    if (was_open) {
        plait_connection_report_loss(connection, cause);
    }
    /* A child between fork() and its handlers may hold the socket, and so keep it watched. */
    epoll_ctl(net->epoll_fd, EPOLL_CTL_DEL, connection->fd, NULL);
    close_socket(connection->fd);
    net->connection_count--;
    plait_connection_bury(connection);
    if (remote == NULL) {
        net->stranger_count--;
        plait_door_note_refusal();
        return;
    }
    if (connection->role == PLAIT_ROLE_PROBE) {
        return;
    }
    if (was_open) {
        plait_pairing_note_loss(connection, cause);
    } else {
        plait_pairing_note_failure(remote, connection->pairing, connection->attempt, cause);
    }
    plait_remote_note_change(remote);
}
