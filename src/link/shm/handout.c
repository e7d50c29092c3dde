/* A fetch is one datagram with the key, and its answer one with the descriptor. The answering side
 * keeps no state, so no asker can hold it up; an asker whose answer was dropped asks again. */
#include "link/shm/handout.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/socket.h"
#include "base/system.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_KIND "process"
#define ASK_AGAIN_NS (100 * PLAIT_MS)
#define ANSWERS_AT_ONCE 256

typedef struct offer {
    struct offer *next;
    uint64_t key;
    int fd;
} offer;

static struct handout_state {
    pthread_mutex_t mutex;
    uint64_t process_id;
    uint64_t last_key;
    offer *offers;
} handout = {.mutex = PTHREAD_MUTEX_INITIALIZER};

typedef struct datagram {
    uint64_t key;
    int fd; /* -1 for none. */
    struct sockaddr_un address;
    socklen_t address_bytes; /* 0 on a connected socket. */
} datagram;

typedef union ancillary {
    struct cmsghdr alignment;
    char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int))];
} ancillary;

static void forget_in_child(void)
{
    handout = (struct handout_state){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

uint64_t plait_process_id(void)
{
    pthread_mutex_lock(&handout.mutex);
    if (handout.process_id == 0) {
        handout.process_id = plait_random_id();
    }
    uint64_t id = handout.process_id;
    pthread_mutex_unlock(&handout.mutex);
    return id;
}

plait_status plait_handout_offer(int fd, uint64_t *key)
{
    offer *made = malloc(sizeof *made);
    if (made == NULL) {
        return plait_fail_memory("an offered descriptor");
    }
    pthread_mutex_lock(&handout.mutex);
    *key = ++handout.last_key;
    *made = (offer){.next = handout.offers, .key = *key, .fd = fd};
    handout.offers = made;
    pthread_mutex_unlock(&handout.mutex);
    return PLAIT_OK;
}

static offer **find_offer(uint64_t key)
{
    offer **link = &handout.offers;
    while (*link != NULL && (*link)->key != key) {
        link = &(*link)->next;
    }
    return link;
}

void plait_handout_withdraw(uint64_t key)
{
    pthread_mutex_lock(&handout.mutex);
    offer **link = find_offer(key);
    offer *found = *link;
    if (found != NULL) {
        *link = found->next;
    }
    pthread_mutex_unlock(&handout.mutex);
    free(found);
}

/* The kernel then adds the sender's user to each datagram, and names a socket that has no name. */
static int open_socket(void)
{
    int fd = plait_socket_open(SOCK_DGRAM);
    int on = 1;
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) < 0) {
        plait_socket_close(fd);
        return -1;
    }
    return fd;
}

static int send_datagram(int socket_fd, datagram *sent)
{
    ancillary extra = {0};
    struct iovec body = {&sent->key, sizeof sent->key};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    if (sent->address_bytes > 0) {
        message.msg_name = &sent->address;
        message.msg_namelen = sent->address_bytes;
    }
    if (sent->fd >= 0) {
        message.msg_control = &extra;
        message.msg_controllen = CMSG_SPACE(sizeof(int));
        extra.alignment.cmsg_len = CMSG_LEN(sizeof(int));
        extra.alignment.cmsg_level = SOL_SOCKET;
        extra.alignment.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&extra.alignment), &sent->fd, sizeof(int));
    }
    return sendmsg(socket_fd, &message, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

/* Takes the first descriptor, closes any others, and tells whether the sender is this user. */
static bool read_ancillary(struct msghdr *message, int *fd)
{
    bool own_user = false;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_type == SCM_CREDENTIALS) {
            struct ucred sender;
            memcpy(&sender, CMSG_DATA(part), sizeof sender);
            own_user = sender.uid == getuid();
        } else if (part->cmsg_type == SCM_RIGHTS) {
            memcpy(fd, CMSG_DATA(part), sizeof *fd);
            for (size_t at = sizeof *fd; CMSG_LEN(at) < part->cmsg_len; at += sizeof *fd) {
                int surplus = -1;
                memcpy(&surplus, CMSG_DATA(part) + at, sizeof surplus);
                close(surplus);
            }
        }
    }
    return own_user;
}

/* Fails with EBADMSG for a datagram that is not ours, EMFILE if its descriptor did not fit. */
static int receive_datagram(int socket_fd, datagram *got)
{
    *got = (datagram){.fd = -1};
    ancillary extra;
    struct iovec body = {&got->key, sizeof got->key};
    struct msghdr message = {
        .msg_name = &got->address,
        .msg_namelen = sizeof got->address,
        .msg_iov = &body,
        .msg_iovlen = 1,
        .msg_control = &extra,
        .msg_controllen = sizeof extra,
    };
    ssize_t bytes = recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC);
    if (bytes < 0) {
        return -1;
    }
    got->address_bytes = message.msg_namelen;
    bool ours = read_ancillary(&message, &got->fd) && bytes == sizeof got->key;
    if (ours && (message.msg_flags & MSG_CTRUNC) == 0) {
        bool has_fd = got->fd >= 0;
        got->fd = plait_avoid_standard_streams(got->fd);
        return has_fd && got->fd < 0 ? -1 : 0;
    }
    if (got->fd >= 0) {
        close(got->fd);
    }
    errno = ours ? EMFILE : EBADMSG;
    return -1;
}

plait_status plait_handout_listen(int *listener)
{
    *listener = open_socket();
    if (*listener < 0 || plait_socket_bind(*listener, SOCKET_KIND, plait_process_id()) < 0) {
        plait_socket_close(*listener);
        return plait_fail_errno("cannot open the socket that shares memory with other ranks");
    }
    return PLAIT_OK;
}

static void answer(int listener, datagram *asked)
{
    if (asked->fd >= 0) {
        close(asked->fd);
    }
    pthread_mutex_lock(&handout.mutex);
    const offer *found = *find_offer(asked->key);
    asked->fd = found != NULL ? found->fd : -1;
    send_datagram(listener, asked);
    pthread_mutex_unlock(&handout.mutex);
}

void plait_handout_serve(int listener)
{
    for (int i = 0; i < ANSWERS_AT_ONCE; i++) {
        datagram asked;
        if (receive_datagram(listener, &asked) == 0) {
            answer(listener, &asked);
        } else if (errno == EAGAIN) {
            return;
        }
    }
}

/* One question and its answer. Fails with EAGAIN if it is worth asking again. */
static int ask(int socket_fd, uint64_t key, datagram *reply)
{
    datagram question = {.key = key, .fd = -1};
    bool sent = send_datagram(socket_fd, &question) == 0;
    if (!sent && errno != EAGAIN) {
        return -1;
    }
    struct pollfd wanted = {.fd = socket_fd, .events = sent ? POLLIN : POLLIN | POLLOUT};
    plait_poll_until(&wanted, 1, plait_now_ns() + ASK_AGAIN_NS);
    return receive_datagram(socket_fd, reply);
}

static plait_status explain_fetch_failure(void)
{
    if (errno == ECONNREFUSED || errno == ECONNRESET || errno == ENOTCONN) {
        return plait_fail(PLAIT_ERR_DEAD, "its process is gone");
    }
    if (errno == EAGAIN) {
        return plait_fail(PLAIT_ERR_TIMEOUT, "its process does not answer; it may be stopped");
    }
    return plait_fail_errno("cannot fetch a descriptor from its process");
}

plait_status plait_handout_fetch(uint64_t process_id, uint64_t key, uint64_t deadline_ns, int *fd)
{
    datagram reply = {.fd = -1};
    int socket_fd = open_socket();
    int result = socket_fd < 0 ? -1 : plait_socket_connect(socket_fd, SOCKET_KIND, process_id);
    if (result == 0) {
        do {
            result = ask(socket_fd, key, &reply);
        } while (result < 0 && errno == EAGAIN && plait_now_ns() < deadline_ns);
    }
    plait_socket_close(socket_fd);
    if (result < 0) {
        return explain_fetch_failure();
    }
    if (reply.fd < 0) {
        return plait_fail(PLAIT_ERR_USAGE, "its process no longer offers that memory");
    }
    *fd = reply.fd;
    return PLAIT_OK;
}
