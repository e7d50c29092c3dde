/* All of Plait's sockets. Unix ones are in the abstract namespace, and leave no file behind.
 *
 * They never block, and neither exec() nor fork() passes them on: a copy in a child would keep a
 * name taken, and hide from the other end that this process has died. Functions that return an int
 * give -1 and set errno on failure. */
#ifndef PLAIT_BASE_SOCKET_H
#define PLAIT_BASE_SOCKET_H

#include "base/portable.h"

#include <poll.h>

int plait_socket_open_in(int domain, int type);
int plait_socket_open(int type);       /* In the Unix domain. */
int plait_socket_accept(int listener); /* EAGAIN if nobody calls. */

/* Whether this errno tells of a lack of descriptors or of memory. */
bool plait_socket_is_shortage(int cause);

/* Does nothing for -1. */
void plait_socket_close(int fd);

/* The socket's name is "plait-KIND-NUMBER". */
int plait_socket_bind(int fd, const char *kind, uint64_t number);
int plait_socket_connect(int fd, const char *kind, uint64_t number);

/* Anyone on the host can reach an abstract name, so each side asks who is at the other end. */
bool plait_socket_is_own_user(int fd);

/* As poll(), until a time on plait_now_ns()'s clock, and not cut short by signals. */
int plait_poll_until(struct pollfd *fds, size_t count, uint64_t deadline_ns);

/* Whether a send or a receive that failed with this errno may work later. The kernel's lack of
 * memory passes, and says nothing of the other end. */
bool plait_socket_may_retry(int cause);

/* Move all the bytes of a stream, or fail: ETIMEDOUT at the deadline, EPIPE if it was closed. */
int plait_socket_write(int fd, const void *buffer, size_t bytes, uint64_t deadline_ns);
int plait_socket_read(int fd, void *buffer, size_t bytes, uint64_t deadline_ns);

#endif
