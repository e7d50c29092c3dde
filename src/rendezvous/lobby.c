#include "rendezvous/lobby.h"

#include <errno.h>

/* A caller with a sound greeting keeps its place in a full lobby for this long. */
#define FAIR_TIME_NS PLAIT_SECOND

void plait_lobby_start(plait_lobby *lobby, plait_party self, const plait_secret *secret)
{
    *lobby = (plait_lobby){.self = self, .secret = *secret, .local_fd = -1};
}

static void forget(plait_lobby *lobby, size_t at)
{
    lobby->callers[at] = lobby->callers[--lobby->caller_count];
}

static void drop(plait_lobby *lobby, size_t at)
{
    plait_socket_close(lobby->callers[at].fd);
    forget(lobby, at);
}

void plait_lobby_close(plait_lobby *lobby)
{
    plait_socket_close(lobby->local_fd);
    lobby->local_fd = -1;
    plait_listener_close(&lobby->door);
    lobby->network_count = 0;
    while (lobby->caller_count > 0) {
        drop(lobby, 0);
    }
}

bool plait_lobby_listen_locally(plait_lobby *lobby, const char *kind, uint64_t name)
{
    int fd = plait_socket_open(SOCK_STREAM);
    if (fd < 0 || plait_socket_bind(fd, kind, name) < 0 || listen(fd, SOMAXCONN) < 0) {
        plait_socket_close(fd);
        return false;
    }
    plait_socket_close(lobby->local_fd);
    lobby->local_fd = fd;
    return true;
}

void plait_lobby_add(plait_lobby *lobby, const plait_listener *listener)
{
    for (size_t i = 0; i < listener->count; i++) {
        lobby->network_fds[lobby->network_count++] = listener->fds[i];
    }
}

/* The families take turns, since a door has little room and a caller may have only one of them. */
static void name_addresses(const plait_interfaces *interfaces, bool loopback, plait_door *door)
{
    size_t next[] = {[PLAIT_FAMILY_IPV4] = 0, [PLAIT_FAMILY_IPV6] = 0};
    for (size_t turn = 0; turn < 2 * interfaces->count; turn++) {
        plait_family_choice family = turn % 2 == 0 ? PLAIT_FAMILY_IPV4 : PLAIT_FAMILY_IPV6;
        while (next[family] < interfaces->count && door->count < PLAIT_DOOR_ADDRESSES) {
            plait_ip ip = interfaces->at[next[family]++].ip;
            if (plait_ip_family(ip) == family && plait_ip_is_loopback(ip) == loopback) {
                door->ips[door->count++] = ip;
                break;
            }
        }
    }
}

plait_status plait_lobby_open_door(plait_lobby *lobby, const plait_settings *settings,
                                   plait_door *door)
{
    plait_interfaces interfaces;
    *door = (plait_door){0};
    PLAIT_TRY(plait_interfaces_allowed(settings, &interfaces));
    if (interfaces.count == 0) {
        return PLAIT_OK;
    }
    plait_ports ports = plait_ports_from(settings->value[PLAIT_SETTING_PORT_RANGE]);
    PLAIT_TRY(plait_listen(&interfaces, ports, &lobby->door));
    plait_lobby_add(lobby, &lobby->door);
    door->port = lobby->door.port;
    name_addresses(&interfaces, false, door);
    if (door->count == 0) {
        name_addresses(&interfaces, true, door);
    }
    return PLAIT_OK;
}

/* The caller that a full lobby would drop first, and from when on it may. */
static size_t weakest(const plait_lobby *lobby, uint64_t *droppable_ns)
{
    size_t found = 0;
    *droppable_ns = UINT64_MAX;
    for (size_t at = 0; at < lobby->caller_count; at++) {
        const plait_caller *caller = &lobby->callers[at];
        bool has_greeted = caller->shake.step > 0;
        uint64_t from_ns = caller->since_ns + (has_greeted ? FAIR_TIME_NS : 0);
        if (from_ns < *droppable_ns) {
            *droppable_ns = from_ns;
            found = at;
        }
    }
    return found;
}

static uint64_t time_of_room(const plait_lobby *lobby)
{
    uint64_t time_ns = 0;
    if (lobby->caller_count == PLAIT_LOBBY_CALLERS) {
        weakest(lobby, &time_ns);
    }
    return time_ns;
}

void plait_lobby_watch(const plait_lobby *lobby, plait_wait_set *set)
{
    for (size_t at = 0; at < lobby->caller_count; at++) {
        const plait_handshake *shake = &lobby->callers[at].shake;
        bool going = shake->state == PLAIT_HANDSHAKE_GOING;
        plait_wait_for(set, lobby->callers[at].fd, going ? plait_handshake_events(shake) : POLLIN);
    }
    if (time_of_room(lobby) > plait_now_ns()) {
        plait_wait_until(set, time_of_room(lobby));
        return;
    }
    plait_wait_for(set, lobby->local_fd, POLLIN);
    for (size_t i = 0; i < lobby->network_count; i++) {
        plait_wait_for(set, lobby->network_fds[i], POLLIN);
    }
}

static plait_status accept_one(plait_lobby *lobby, int listener)
{
    if (time_of_room(lobby) > plait_now_ns()) {
        return PLAIT_OK;
    }
    int fd = plait_socket_accept(listener);
    if (fd < 0) {
        return plait_socket_is_shortage(errno)
                   ? plait_fail_errno("rank %d cannot accept the other ranks",
                                      (int)lobby->self.rank)
                   : PLAIT_OK;
    }
    if (lobby->caller_count == PLAIT_LOBBY_CALLERS) {
        uint64_t droppable_ns = 0;
        drop(lobby, weakest(lobby, &droppable_ns));
    }
    plait_caller *caller = &lobby->callers[lobby->caller_count++];
    *caller = (plait_caller){
        .fd = fd, .is_local = listener == lobby->local_fd, .since_ns = plait_now_ns()};
    if (!caller->is_local) {
        plait_socket_keep_alive_patiently(fd);
    }
    plait_note note = plait_party_to_note(lobby->self);
    plait_handshake_answer(&caller->shake, PLAIT_PURPOSE_MEETING, &note);
    return PLAIT_OK;
}

static plait_status hear(plait_lobby *lobby, size_t at, plait_admit_fn *admit, void *context)
{
    plait_caller *caller = &lobby->callers[at];
    plait_handshake_state state =
        plait_handshake_drive(&caller->shake, caller->fd, (plait_keyring){&lobby->secret, 1});
    if (state == PLAIT_HANDSHAKE_GOING) {
        return PLAIT_OK;
    }
    if (state != PLAIT_HANDSHAKE_DONE ||
        !plait_receive_part(caller->fd, &caller->knock, sizeof caller->knock,
                            &caller->knock_bytes)) {
        lobby->refused_a_secret |= state == PLAIT_HANDSHAKE_WRONG_SECRET;
        plait_status status = state == PLAIT_HANDSHAKE_OTHER_VERSION
                                  ? plait_fail_other_version(&caller->shake)
                                  : PLAIT_OK;
        drop(lobby, at);
        return status;
    }
    if (caller->knock_bytes == sizeof caller->knock) {
        admit(context, caller);
        forget(lobby, at);
    }
    return PLAIT_OK;
}

plait_status plait_lobby_serve(plait_lobby *lobby, plait_admit_fn *admit, void *context)
{
    PLAIT_TRY(accept_one(lobby, lobby->local_fd));
    for (size_t i = 0; i < lobby->network_count; i++) {
        PLAIT_TRY(accept_one(lobby, lobby->network_fds[i]));
    }
    for (size_t at = lobby->caller_count; at > 0; at--) {
        PLAIT_TRY(hear(lobby, at - 1, admit, context));
    }
    return PLAIT_OK;
}
