#include "base/socket.h"

#include "base/clock.h"
#include "base/system.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define SHORTAGE_PAUSE_NS PLAIT_MS

/* The mutex is held across fork(), and from the making of a socket until it is listed. */
static struct {
    pthread_mutex_t mutex;
    int *fds;
    size_t count;
} open_sockets = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void lock_sockets(void)
{
    pthread_mutex_lock(&open_sockets.mutex);
}

static void unlock_sockets(void)
{
    pthread_mutex_unlock(&open_sockets.mutex);
}

static void close_in_child(void)
{
    while (open_sockets.count > 0) {
        close(open_sockets.fds[--open_sockets.count]);
    }
    unlock_sockets();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_sockets, unlock_sockets, close_in_child);
}

static int list_socket(int opened)
{
    int fd = plait_avoid_standard_streams(opened);
    if (fd < 0) {
        return -1;
    }
    int *fds = realloc(open_sockets.fds, (open_sockets.count + 1) * sizeof *fds);
    if (fds == NULL) {
        close(fd);
        errno = ENOMEM;
        return -1;
    }
    fds[open_sockets.count++] = fd;
    open_sockets.fds = fds;
    return fd;
}

int plait_socket_open_in(int domain, int type)
{
    lock_sockets();
    int fd = list_socket(socket(domain, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    unlock_sockets();
    return fd;
}

int plait_socket_open(int type)
{
    return plait_socket_open_in(AF_UNIX, type);
}

static bool is_short_of_memory(int cause)
{
    return cause == ENOBUFS || cause == ENOMEM;
}

bool plait_socket_is_shortage(int cause)
{
    return cause == EMFILE || cause == ENFILE || is_short_of_memory(cause);
}

int plait_socket_accept(int listener)
{
    /* With no descriptor free, accept() fails even if nobody calls. */
    struct pollfd waiting = {.fd = listener, .events = POLLIN};
    if (poll(&waiting, 1, 0) <= 0) {
        errno = EAGAIN;
        return -1;
    }
    lock_sockets();
    int fd = list_socket(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    unlock_sockets();
    return fd;
}

void plait_socket_close(int fd)
{
    int cause = errno;
    lock_sockets();
    for (size_t i = 0; i < open_sockets.count; i++) {
        if (open_sockets.fds[i] == fd) {
            open_sockets.fds[i] = open_sockets.fds[--open_sockets.count];
            close(fd);
            break;
        }
    }
    unlock_sockets();
    errno = cause;
}

static socklen_t make_address(struct sockaddr_un *address, const char *kind, uint64_t number)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                          "plait-%s-%016" PRIx64, kind, number);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

int plait_socket_bind(int fd, const char *kind, uint64_t number)
{
    struct sockaddr_un address;
    socklen_t length = make_address(&address, kind, number);
    return bind(fd, (const struct sockaddr *)&address, length);
}

int plait_socket_connect(int fd, const char *kind, uint64_t number)
{
    struct sockaddr_un address;
    socklen_t length = make_address(&address, kind, number);
    return connect(fd, (const struct sockaddr *)&address, length);
}

bool plait_socket_is_own_user(int fd)
{
    struct ucred other;
    socklen_t length = sizeof other;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &length) == 0 && other.uid == geteuid();
}

int plait_poll_until(struct pollfd *fds, size_t count, uint64_t deadline_ns)
{
    for (;;) {
        uint64_t now = plait_now_ns();
        struct timespec left = plait_timespec(deadline_ns > now ? deadline_ns - now : 0);
        int ready = ppoll(fds, count, &left, NULL);
        if (ready >= 0 || errno != EINTR) {
            return ready;
        }
    }
}

bool plait_socket_may_retry(int cause)
{
    return cause == EAGAIN || cause == EINTR || is_short_of_memory(cause);
}

/* Decides what follows a send() or recv() that moved nothing: 0 to try again. */
static int wait_after(ssize_t result, struct pollfd wanted, uint64_t deadline_ns)
{
    if (result == 0 || errno == ECONNRESET) {
        errno = EPIPE;
        return -1;
    }
    if (!plait_socket_may_retry(errno)) {
        return -1;
    }
    int ready = is_short_of_memory(errno) ? -1 : plait_poll_until(&wanted, 1, deadline_ns);
    if (ready < 0 && is_short_of_memory(errno) && plait_now_ns() < deadline_ns) {
        plait_sleep_ns(SHORTAGE_PAUSE_NS);
        return 0;
    }
    if (ready == 0) {
        errno = ETIMEDOUT;
    }
    return ready > 0 ? 0 : -1;
}

int plait_socket_write(int fd, const void *buffer, size_t bytes, uint64_t deadline_ns)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t sent = send(fd, (const char *)buffer + done, bytes - done, MSG_NOSIGNAL);
        if (sent > 0) {
            done += (size_t)sent;
        } else if (wait_after(sent, (struct pollfd){fd, POLLOUT, 0}, deadline_ns) < 0) {
            return -1;
        }
    }
    return 0;
}

int plait_socket_read(int fd, void *buffer, size_t bytes, uint64_t deadline_ns)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got = recv(fd, (char *)buffer + done, bytes - done, 0);
        if (got > 0) {
            done += (size_t)got;
        } else if (wait_after(got, (struct pollfd){fd, POLLIN, 0}, deadline_ns) < 0) {
            return -1;
        }
    }
    return 0;
}
