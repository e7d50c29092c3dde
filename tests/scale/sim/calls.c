/* Names, addresses and connecting: the C library's calls, and link/ip/sockets.h. Each host has
 * one interface, with an address that holds its number. */
#include "scale/sim/sockets.h"

#include "base/error.h"
#include "base/socket.h"
#include "link/ip/sockets.h"

#include <errno.h>
#include <unistd.h>

#define FIRST_FREE_PORT 32768

static sim_socket **bound; /* By host. */

void sim_calls_open(void)
{
    bound = (sim_socket **)sim_alloc((size_t)world.host_count * sizeof(sim_socket *));
}

/* From 198.18.0.0/15, which is set aside for benchmarks. */
plait_ip sim_host_ip(const sim_host *host)
{
    return (plait_ip){
        {[10] = 0xff, 0xff, 198, 18, (uint8_t)(host->number >> 8), (uint8_t)host->number}};
}

static sim_host *host_at(plait_ip ip)
{
    return &world.hosts[ip.bytes[14] << 8 | ip.bytes[15]];
}

plait_status __wrap_plait_interfaces_find(const char *filter, plait_family_choice family,
                                          plait_interfaces *found)
{
    (void)filter;
    *found = (plait_interfaces){.count = 1, .family = family};
    found->at[0].ip = sim_host_ip(world.current->host);
    return PLAIT_OK;
}

plait_status __wrap_plait_interfaces_allowed(const plait_settings *settings,
                                             plait_interfaces *found)
{
    (void)settings;
    return __wrap_plait_interfaces_find(NULL, PLAIT_FAMILY_AUTO, found);
}

/* ---- Names ---- */

static uint64_t name_of(const struct sockaddr *address, socklen_t length)
{
    uint64_t name = 0;
    for (socklen_t at = 0; at < length; at++) {
        name = plait_mix(name, ((const unsigned char *)address)[at]);
    }
    return name;
}

static sim_socket *find_bound(const sim_host *host, uint64_t name)
{
    sim_socket *found = bound[host->number];
    while (found != NULL && found->name != name) {
        found = found->next_bound;
    }
    return found;
}

int __wrap_socket(int domain, int type, int protocol)
{
    (void)protocol;
    if (domain != AF_UNIX && domain != AF_INET) {
        sim_fail("a socket of domain %d is not simulated", domain);
    }
    return sim_socket_add(sim_socket_make(world.current, type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)));
}

/* A TCP socket's name is its port. */
static int take_name(int fd, uint64_t name)
{
    const sim_host *host = world.current->host;
    if (find_bound(host, name) != NULL) {
        errno = EADDRINUSE;
        return -1;
    }
    sim_socket *socket = sim_socket_at(fd);
    socket->name = name;
    socket->next_bound = bound[host->number];
    bound[host->number] = socket;
    return 0;
}

int __wrap_bind(int fd, const struct sockaddr *address, socklen_t length)
{
    return take_name(fd, name_of(address, length));
}

void sim_socket_unbind(sim_socket *socket)
{
    sim_socket **link = &bound[socket->owner->host->number];
    while (*link != NULL && *link != socket) {
        link = &(*link)->next_bound;
    }
    if (*link != NULL) {
        *link = socket->next_bound;
    }
}

int __wrap_listen(int fd, int backlog)
{
    (void)fd;
    (void)backlog;
    return 0;
}

plait_status plait_listen(const plait_interfaces *interfaces, plait_ports ports,
                          plait_listener *listener)
{
    (void)interfaces;
    int fd = plait_socket_open_in(AF_INET, SOCK_STREAM);
    int last = ports.first != 0 ? ports.last : UINT16_MAX;
    for (int port = ports.first != 0 ? ports.first : FIRST_FREE_PORT; port <= last; port++) {
        if (take_name(fd, (uint64_t)port) == 0) {
            *listener = (plait_listener){.count = 1, .fds = {fd}, .port = (uint16_t)port};
            return PLAIT_OK;
        }
    }
    plait_socket_close(fd);
    return plait_fail_errno("cannot listen");
}

void plait_listener_close(plait_listener *listener)
{
    while (listener->count > 0) {
        plait_socket_close(listener->fds[--listener->count]);
    }
}

/* ---- Connecting ---- */

static void join(sim_socket *caller, sim_socket *listener)
{
    sim_socket *call = sim_socket_make(listener->owner, listener->type);
    call->other_end = caller;
    caller->other_end = call;
    *(listener->first_call == NULL ? &listener->first_call : &listener->last_call->next_call) =
        call;
    listener->last_call = call;
    listener->call_count++;
    sim_thread_wake(listener->waiter);
}

/* Only Unix sockets come here. */
int __wrap_connect(int fd, const struct sockaddr *address, socklen_t length)
{
    sim_socket *listener = find_bound(world.current->host, name_of(address, length));
    if (listener == NULL) {
        errno = ECONNREFUSED;
        return -1;
    }
    sim_spend(MODEL_CONNECTION_NS, 0);
    join(sim_socket_at(fd), listener);
    return 0;
}

/* A round trip after the call. Its `name` is the one that it wants. */
static void end_dialling(void *subject)
{
    sim_socket *caller = subject;
    sim_socket *listener = find_bound(caller->dialled_host, caller->name);
    if (caller->is_closed) {
        return;
    }
    if (listener != NULL && listener->call_count >= MODEL_BACKLOG) {
        sim_schedule(world.now_ns + MODEL_REDIAL_NS, end_dialling, caller);
        return;
    }
    if (listener != NULL) {
        join(caller, listener);
    }
    caller->error = listener != NULL ? 0 : ECONNREFUSED;
    caller->dialled_host = NULL;
    sim_thread_wake(caller->waiter);
}

int plait_dial(const plait_ip *from, plait_endpoint to)
{
    (void)from;
    int fd = plait_socket_open_in(AF_INET, SOCK_STREAM);
    sim_socket *caller = sim_socket_at(fd);
    caller->dialled_host = host_at(to.ip);
    caller->name = to.port;
    sim_spend(MODEL_CONNECTION_NS, 0);
    sim_schedule(sim_now_ns() + 2 * MODEL_LATENCY_NS, end_dialling, caller);
    return fd;
}

/* A connection here is never forgotten or reset. */
void plait_socket_keep_alive_patiently(int fd)
{
    (void)fd;
}

int __wrap_accept4(int listener, struct sockaddr *address, const socklen_t *length, int flags)
{
    (void)address;
    (void)length;
    (void)flags;
    sim_socket *socket = sim_socket_at(listener);
    sim_socket *call = socket->first_call;
    if (call == NULL) {
        errno = EAGAIN;
        return -1;
    }
    socket->first_call = call->next_call;
    socket->call_count--;
    sim_spend(MODEL_CONNECTION_NS, 0);
    return sim_socket_add(call);
}

/* The library asks only who is at the other end. */
int __wrap_getsockopt(int fd, int level, int name, struct ucred *other, const socklen_t *length)
{
    (void)fd;
    (void)length;
    if (level != SOL_SOCKET || name != SO_PEERCRED) {
        sim_fail("socket option %d is not simulated", name);
    }
    *other = (struct ucred){.uid = geteuid()};
    return 0;
}
