#include "link/ip/sockets.h"

#include "base/error.h"
#include "base/socket.h"
#include "base/system.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>

/* A port that the kernel picks for one address may be taken at another. */
#define TRIES_OF_ANY_PORT 32

#define KEEPALIVE_IDLE_S 10
#define KEEPALIVE_INTERVAL_S 2
#define KEEPALIVE_COUNT 5

#define PATIENT_INTERVAL_S 30
#define PATIENT_COUNT 127 /* The most that Linux takes. */

static const plait_ip any_ipv4 = {.bytes = {[10] = 0xff, [11] = 0xff}};
static const plait_ip any_ipv6;

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static int open_for(plait_ip ip)
{
    int domain = plait_ip_family(ip) == PLAIT_FAMILY_IPV4 ? AF_INET : AF_INET6;
    int fd = plait_socket_open_in(domain, SOCK_STREAM);
    if (fd >= 0) {
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
        /* A port on which an earlier job's connections linger is free for listening. */
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    }
    return fd;
}

static bool bind_to(int fd, plait_endpoint endpoint)
{
    plait_sockaddr address;
    socklen_t length = plait_endpoint_to_sockaddr(endpoint, &address);
    return bind(fd, &address.any, length) == 0;
}

static bool listen_at(plait_listener *listener, plait_ip ip, plait_family_choice family)
{
    int fd = open_for(ip);
    if (fd < 0) {
        return false;
    }
    listener->fds[listener->count++] = fd;
    if (plait_ip_family(ip) == PLAIT_FAMILY_IPV6) {
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, family == PLAIT_FAMILY_IPV6);
        /* A new address cannot be bound otherwise until the kernel has found it to be unique. */
        set_option(fd, IPPROTO_IP, IP_FREEBIND, 1);
    }
    plait_endpoint own = {ip, listener->port};
    if (!bind_to(fd, own) || listen(fd, SOMAXCONN) != 0 || !plait_socket_own_end(fd, &own)) {
        return false;
    }
    listener->port = own.port;
    return true;
}

static bool listen_everywhere(plait_listener *listener, plait_family_choice family)
{
    if (family == PLAIT_FAMILY_IPV4) {
        return listen_at(listener, any_ipv4, family);
    }
    if (listen_at(listener, any_ipv6, family)) {
        return true;
    }
    return errno == EAFNOSUPPORT && family == PLAIT_FAMILY_AUTO &&
           listen_at(listener, any_ipv4, family);
}

static bool listen_on_port(const plait_interfaces *interfaces, plait_listener *listener)
{
    if (!interfaces->filtered) {
        return listen_everywhere(listener, interfaces->family);
    }
    for (size_t i = 0; i < interfaces->count; i++) {
        const plait_interface *interface = &interfaces->at[i];
        bool repeated = plait_interfaces_with(interfaces, interface->ip) != interface;
        if (!repeated && !listen_at(listener, interface->ip, PLAIT_FAMILY_IPV6)) {
            return false;
        }
    }
    return true;
}

static plait_status fail_to_listen(plait_ports ports)
{
    int cause = errno;
    if (ports.first == 0) {
        plait_set_system_error("cannot listen for connections");
    } else if (ports.first == ports.last) {
        plait_set_system_error("cannot listen on port %u", ports.first);
    } else {
        plait_set_system_error("cannot listen on any port from %u to %u (each process needs one; "
                               "see PLAIT_PORT_RANGE)",
                               ports.first, ports.last);
    }
    errno = cause;
    return PLAIT_ERR_SYSTEM;
}

plait_status plait_listen(const plait_interfaces *interfaces, plait_ports ports,
                          plait_listener *listener)
{
    size_t tries = ports.first == 0 ? TRIES_OF_ANY_PORT : (size_t)(ports.last - ports.first) + 1;
    /* The processes of a host start at different ports, so that they seldom collide. */
    size_t start = plait_random_id() % tries;
    for (size_t i = 0; i < tries; i++) {
        *listener = (plait_listener){0};
        if (ports.first != 0) {
            listener->port = (uint16_t)(ports.first + (start + i) % tries);
        }
        if (listen_on_port(interfaces, listener)) {
            return PLAIT_OK;
        }
        plait_listener_close(listener);
        if (errno != EADDRINUSE && errno != EACCES) {
            break;
        }
    }
    return fail_to_listen(ports);
}

void plait_listener_close(plait_listener *listener)
{
    while (listener->count > 0) {
        plait_socket_close(listener->fds[--listener->count]);
    }
}

static int dial(const plait_ip *from, const char *device, plait_endpoint to)
{
    int fd = open_for(to.ip);
    if (fd < 0) {
        return -1;
    }
    if (device != NULL) {
        /* Before Linux 5.7 this takes a privilege. Without it, the routes decide. */
        setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device, (socklen_t)strlen(device));
    }
    if (from != NULL) {
        set_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    }
    plait_sockaddr address;
    socklen_t length = plait_endpoint_to_sockaddr(to, &address);
    if ((from != NULL && !bind_to(fd, (plait_endpoint){.ip = *from})) ||
        (connect(fd, &address.any, length) != 0 && errno != EINPROGRESS)) {
        plait_socket_close(fd);
        return -1;
    }
    return fd;
}

int plait_dial(const plait_ip *from, plait_endpoint to)
{
    return dial(from, NULL, to);
}

int plait_dial_through(const plait_interface *from, plait_endpoint to)
{
    return dial(&from->ip, from->name, to);
}

static void probe_while_idle(int fd, int idle_s, int interval_s, int count)
{
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, idle_s);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval_s);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, count);
}

void plait_socket_keep_alive(int fd)
{
    probe_while_idle(fd, KEEPALIVE_IDLE_S, KEEPALIVE_INTERVAL_S, KEEPALIVE_COUNT);
}

void plait_socket_keep_alive_patiently(int fd)
{
    probe_while_idle(fd, KEEPALIVE_IDLE_S, PATIENT_INTERVAL_S, PATIENT_COUNT);
}

void plait_socket_limit_unsent(int fd, int bytes)
{
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, bytes);
}

bool plait_socket_own_end(int fd, plait_endpoint *endpoint)
{
    plait_sockaddr address = {0};
    socklen_t length = sizeof address;
    return getsockname(fd, &address.any, &length) == 0 &&
           plait_endpoint_from_sockaddr(&address.any, endpoint);
}

bool plait_socket_other_end(int fd, plait_endpoint *endpoint)
{
    plait_sockaddr address = {0};
    socklen_t length = sizeof address;
    return getpeername(fd, &address.any, &length) == 0 &&
           plait_endpoint_from_sockaddr(&address.any, endpoint);
}
