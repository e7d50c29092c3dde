/* TCP sockets that neither block nor delay small writes. They come from base/socket.h: accept with
 * plait_socket_accept(), and close with plait_socket_close(). */
#ifndef PLAIT_LINK_IP_SOCKETS_H
#define PLAIT_LINK_IP_SOCKETS_H

#include "link/ip/interfaces.h"

typedef struct plait_listener {
    size_t count;
    int fds[PLAIT_MAX_ADDRESSES];
    uint16_t port;
} plait_listener;

/* Listens on one free port: at each address of a filtered list, or else at every address of the
 * list's family. On failure errno tells why, and is EADDRINUSE if no port was free. */
plait_status plait_listen(const plait_interfaces *interfaces, plait_ports ports,
                          plait_listener *listener);

/* A listener that is zeroed or closed is allowed. */
void plait_listener_close(plait_listener *listener);

/* Starts to connect, or returns -1 with errno set. Once the socket is writable the outcome is
 * known, and the first send() reports it. With a null `from` the kernel chooses the source. */
int plait_dial(const plait_ip *from, plait_endpoint to);

/* The same, but packets leave by the device of `from`, whatever the routes prefer. */
int plait_dial_through(const plait_interface *from, plait_endpoint to);

/* The kernel then tests the connection while it is idle, and ends it after 20 s of silence. */
void plait_socket_keep_alive(int fd);

/* The same, but it outlasts an hour of silence. Firewalls then remember it, and a reset that has
 * reached only the other end comes to light. */
void plait_socket_keep_alive_patiently(int fd);

/* The kernel then takes no more while it holds that many bytes that it has not sent. */
void plait_socket_limit_unsent(int fd, int bytes);

bool plait_socket_own_end(int fd, plait_endpoint *endpoint);
bool plait_socket_other_end(int fd, plait_endpoint *endpoint);

#endif
