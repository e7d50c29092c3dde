/* Each call of the library's that can fail, with an error that Linux may give for it. The build
 * reads the names from the lines that start with MAY_FAIL or WRAP. */
#include "injection/saboteur.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

/* Leaves the wrapper open for its body. */
#define WRAP(type, name, parameters) \
    type __real_##name parameters;   \
    type __wrap_##name parameters;   \
    type __wrap_##name parameters

#define MAY_FAIL(type, name, failure, cause, parameters, arguments)                             \
    WRAP(type, name, parameters)                                                                \
    {                                                                                           \
        return saboteur_strikes(CALLEE_LIBC, #name, cause) ? failure : __real_##name arguments; \
    }

/* clang-format off */

/* ---- Memory and threads --------------------------------------------------------------------- */

MAY_FAIL(void *, malloc, NULL, ENOMEM, (size_t bytes), (bytes))
MAY_FAIL(void *, calloc, NULL, ENOMEM, (size_t count, size_t bytes), (count, bytes))
MAY_FAIL(void *, realloc, NULL, ENOMEM, (void *old, size_t bytes), (old, bytes))
MAY_FAIL(void *, reallocarray, NULL, ENOMEM, (void *old, size_t count, size_t bytes),
         (old, count, bytes))
MAY_FAIL(void *, aligned_alloc, NULL, ENOMEM, (size_t step, size_t bytes), (step, bytes))
MAY_FAIL(void *, mmap, MAP_FAILED, ENOMEM,
         (void *at, size_t bytes, int access, int flags, int fd, off_t offset),
         (at, bytes, access, flags, fd, offset))
MAY_FAIL(int, mprotect, -1, ENOMEM, (void *at, size_t bytes, int access), (at, bytes, access))
MAY_FAIL(int, madvise, -1, ENOMEM, (void *at, size_t bytes, int advice), (at, bytes, advice))
MAY_FAIL(int, memfd_create, -1, EMFILE, (const char *name, unsigned flags), (name, flags))
MAY_FAIL(int, ftruncate, -1, ENOSPC, (int fd, off_t bytes), (fd, bytes))
MAY_FAIL(int, fallocate, -1, ENOSPC, (int fd, int mode, off_t offset, off_t bytes),
         (fd, mode, offset, bytes))
MAY_FAIL(int, posix_fallocate, ENOSPC, ENOSPC, (int fd, off_t offset, off_t bytes),
         (fd, offset, bytes))
MAY_FAIL(int, pthread_create, EAGAIN, EAGAIN,
         (pthread_t *thread, const pthread_attr_t *how, void *(*run)(void *), void *argument),
         (thread, how, run, argument))
MAY_FAIL(int, sched_getaffinity, -1, EINVAL, (pid_t pid, size_t bytes, cpu_set_t *set),
         (pid, bytes, set))
MAY_FAIL(int, sysinfo, -1, EPERM, (struct sysinfo *facts), (facts))
MAY_FAIL(ssize_t, getrandom, -1, ENOSYS, (void *buffer, size_t bytes, unsigned flags),
         (buffer, bytes, flags))

/* ---- Sockets and waiting -------------------------------------------------------------------- */

MAY_FAIL(int, socket, -1, EMFILE, (int domain, int type, int protocol), (domain, type, protocol))
MAY_FAIL(int, bind, -1, ENOMEM, (int fd, const struct sockaddr *address, socklen_t bytes),
         (fd, address, bytes))
MAY_FAIL(int, listen, -1, ENOMEM, (int fd, int backlog), (fd, backlog))
MAY_FAIL(int, connect, -1, ENOBUFS, (int fd, const struct sockaddr *address, socklen_t bytes),
         (fd, address, bytes))
MAY_FAIL(int, accept4, -1, EMFILE, (int fd, struct sockaddr *address, socklen_t *bytes, int flags),
         (fd, address, bytes, flags))
MAY_FAIL(int, getsockname, -1, ENOBUFS, (int fd, struct sockaddr *address, socklen_t *bytes),
         (fd, address, bytes))
MAY_FAIL(int, getpeername, -1, ENOBUFS, (int fd, struct sockaddr *address, socklen_t *bytes),
         (fd, address, bytes))
MAY_FAIL(int, setsockopt, -1, ENOMEM,
         (int fd, int level, int name, const void *value, socklen_t bytes),
         (fd, level, name, value, bytes))
MAY_FAIL(ssize_t, send, -1, ENOBUFS, (int fd, const void *buffer, size_t bytes, int flags),
         (fd, buffer, bytes, flags))
MAY_FAIL(ssize_t, sendmsg, -1, ENOBUFS, (int fd, const struct msghdr *message, int flags),
         (fd, message, flags))
MAY_FAIL(ssize_t, recv, -1, ENOMEM, (int fd, void *buffer, size_t bytes, int flags),
         (fd, buffer, bytes, flags))
MAY_FAIL(ssize_t, recvmsg, -1, ENOMEM, (int fd, struct msghdr *message, int flags),
         (fd, message, flags))
MAY_FAIL(int, getifaddrs, -1, EMFILE, (struct ifaddrs **list), (list))
MAY_FAIL(int, getaddrinfo, EAI_SYSTEM, EMFILE,
         (const char *name, const char *service, const struct addrinfo *hints,
          struct addrinfo **list),
         (name, service, hints, list))
MAY_FAIL(unsigned, if_nametoindex, 0, EMFILE, (const char *name), (name))
MAY_FAIL(char *, if_indextoname, NULL, EMFILE, (unsigned index, char *name), (index, name))
MAY_FAIL(int, gethostname, -1, EPERM, (char *name, size_t bytes), (name, bytes))
MAY_FAIL(int, eventfd, -1, EMFILE, (unsigned count, int flags), (count, flags))
MAY_FAIL(int, epoll_create1, -1, EMFILE, (int flags), (flags))
MAY_FAIL(int, epoll_wait, -1, EINTR, (int fd, struct epoll_event *events, int most, int wait_ms),
         (fd, events, most, wait_ms))
MAY_FAIL(int, poll, -1, ENOMEM, (struct pollfd *fds, nfds_t count, int wait_ms),
         (fds, count, wait_ms))
MAY_FAIL(int, ppoll, -1, ENOMEM,
         (struct pollfd *fds, nfds_t count, const struct timespec *wait, const sigset_t *mask),
         (fds, count, wait, mask))

/* ---- Files ---------------------------------------------------------------------------------- */

MAY_FAIL(FILE *, fopen, NULL, EMFILE, (const char *path, const char *mode), (path, mode))
MAY_FAIL(ssize_t, read, -1, EIO, (int fd, void *buffer, size_t bytes), (fd, buffer, bytes))
MAY_FAIL(ssize_t, write, -1, ENOSPC, (int fd, const void *buffer, size_t bytes),
         (fd, buffer, bytes))
MAY_FAIL(int, fstat, -1, ENOMEM, (int fd, struct stat *facts), (fd, facts))
MAY_FAIL(int, stat, -1, ENOMEM, (const char *path, struct stat *facts), (path, facts))
MAY_FAIL(int, flock, -1, ENOLCK, (int fd, int operation), (fd, operation))
MAY_FAIL(int, mkdir, -1, EROFS, (const char *path, mode_t mode), (path, mode))
MAY_FAIL(int, rename, -1, ENOSPC, (const char *from, const char *to), (from, to))
MAY_FAIL(int, renameat, -1, ENOSPC, (int from_fd, const char *from, int to_fd, const char *to),
         (from_fd, from, to_fd, to))
MAY_FAIL(char *, getcwd, NULL, ENOMEM, (char *path, size_t bytes), (path, bytes))

/* clang-format on */

/* Only a new entry takes memory. */
WRAP(int, epoll_ctl, (int set, int operation, int fd, struct epoll_event *event))
{
    bool fails = operation == EPOLL_CTL_ADD && saboteur_strikes(CALLEE_LIBC, "epoll_ctl", ENOSPC);
    return fails ? -1 : __real_epoll_ctl(set, operation, fd, event);
}

/* A Unix socket always knows who is at its other end. */
WRAP(int, getsockopt, (int fd, int level, int name, void *value, socklen_t *bytes))
{
    bool may_fail = level != SOL_SOCKET || name != SO_PEERCRED;
    bool fails = may_fail && saboteur_strikes(CALLEE_LIBC, "getsockopt", ENOMEM);
    return fails ? -1 : __real_getsockopt(fd, level, name, value, bytes);
}

static mode_t mode_for(int flags, va_list arguments)
{
    return flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
}

WRAP(int, open, (const char *path, int flags, ...))
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = mode_for(flags, arguments);
    va_end(arguments);
    return saboteur_strikes(CALLEE_LIBC, "open", EMFILE) ? -1 : __real_open(path, flags, mode);
}

WRAP(int, openat, (int folder, const char *path, int flags, ...))
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = mode_for(flags, arguments);
    va_end(arguments);
    return saboteur_strikes(CALLEE_LIBC, "openat", EMFILE)
               ? -1
               : __real_openat(folder, path, flags, mode);
}

WRAP(int, asprintf, (char **text, const char *format, ...))
{
    if (saboteur_strikes(CALLEE_LIBC, "asprintf", ENOMEM)) {
        return -1;
    }
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(text, format, arguments);
    va_end(arguments);
    return length;
}
