/* A fetch is one datagram with names, and its answer one with the descriptors that were found and
 * their names, in the same order. The answering side keeps no state, so no asker can hold it up; an
 * asker whose answer was dropped asks again. */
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
#define BUCKETS 64

static struct handout_state {
    pthread_mutex_t mutex;
    uint64_t process_id;
    uint64_t last_key;
    plait_handout *offers[BUCKETS]; /* Its own, and those that it passes on. */
} handout = {.mutex = PTHREAD_MUTEX_INITIALIZER};

typedef struct datagram {
    size_t name_count;
    size_t fd_count;
    plait_handout_name names[PLAIT_MOST_FETCHED];
    int fds[PLAIT_MOST_FETCHED];
    struct sockaddr_un address;
    socklen_t address_bytes; /* 0 on a connected socket. */
} datagram;

typedef union ancillary {
    struct cmsghdr alignment;
    char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(PLAIT_MOST_FETCHED * sizeof(int))];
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

static bool is_same(plait_handout_name a, plait_handout_name b)
{
    return a.process_id == b.process_id && a.key == b.key;
}

/* These three need the mutex. */

static plait_handout **bucket_for(plait_handout_name name)
{
    return &handout.offers[(name.process_id + name.key) % BUCKETS];
}

static void list_offer(plait_handout *offer)
{
    plait_handout **bucket = bucket_for(offer->name);
    offer->next = *bucket;
    *bucket = offer;
}

static plait_handout **find_offer(plait_handout_name name)
{
    plait_handout **link = bucket_for(name);
    while (*link != NULL && !is_same((*link)->name, name)) {
        link = &(*link)->next;
    }
    return link;
}

plait_status plait_handout_offer(int fd, uint64_t *key)
{
    plait_handout *made = malloc(sizeof *made);
    if (made == NULL) {
        return plait_fail_memory("an offered descriptor");
    }
    uint64_t process_id = plait_process_id();
    pthread_mutex_lock(&handout.mutex);
    *key = ++handout.last_key;
    *made = (plait_handout){.name = {process_id, *key}, .fd = fd};
    list_offer(made);
    pthread_mutex_unlock(&handout.mutex);
    return PLAIT_OK;
}

void plait_handout_withdraw(uint64_t key)
{
    pthread_mutex_lock(&handout.mutex);
    plait_handout **link = find_offer((plait_handout_name){handout.process_id, key});
    plait_handout *found = *link;
    if (found != NULL) {
        *link = found->next;
    }
    pthread_mutex_unlock(&handout.mutex);
    free(found);
}

void plait_handout_pass_on(plait_handout *fetched)
{
    pthread_mutex_lock(&handout.mutex);
    list_offer(fetched);
    pthread_mutex_unlock(&handout.mutex);
}

/* Another may have the same name. */
void plait_handout_take_back(plait_handout *fetched)
{
    pthread_mutex_lock(&handout.mutex);
    plait_handout **link = bucket_for(fetched->name);
    while (*link != fetched) {
        link = &(*link)->next;
    }
    *link = fetched->next;
    pthread_mutex_unlock(&handout.mutex);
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
    struct iovec body = {sent->names, sent->name_count * sizeof sent->names[0]};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    if (sent->address_bytes > 0) {
        message.msg_name = &sent->address;
        message.msg_namelen = sent->address_bytes;
    }
    if (sent->fd_count > 0) {
        size_t bytes = sent->fd_count * sizeof sent->fds[0];
        message.msg_control = &extra;
        message.msg_controllen = CMSG_SPACE(bytes);
        extra.alignment.cmsg_len = CMSG_LEN(bytes);
        extra.alignment.cmsg_level = SOL_SOCKET;
        extra.alignment.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&extra.alignment), sent->fds, bytes);
    }
    return sendmsg(socket_fd, &message, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

static void close_descriptors(datagram *got)
{
    for (; got->fd_count > 0; got->fd_count--) {
        close(got->fds[got->fd_count - 1]);
    }
}

/* False if one was lost. */
static bool take_descriptors(const struct cmsghdr *part, datagram *got)
{
    bool has_all = true;
    for (size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
        int fd = -1;
        memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
        fd = plait_avoid_standard_streams(fd);
        if (fd < 0) {
            has_all = false;
        } else if (got->fd_count < PLAIT_MOST_FETCHED) {
            got->fds[got->fd_count++] = fd;
        } else {
            close(fd);
        }
    }
    return has_all;
}

/* 0, EBADMSG if the sender is another user, or EMFILE if a descriptor did not fit. */
static int read_ancillary(struct msghdr *message, datagram *got)
{
    bool own_user = false;
    bool has_all = (message->msg_flags & MSG_CTRUNC) == 0;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_type == SCM_CREDENTIALS) {
            struct ucred sender;
            memcpy(&sender, CMSG_DATA(part), sizeof sender);
            own_user = sender.uid == getuid();
        } else if (part->cmsg_type == SCM_RIGHTS) {
            has_all &= take_descriptors(part, got);
        }
    }
    if (!own_user) {
        return EBADMSG;
    }
    return has_all ? 0 : EMFILE;
}

/* Fails with EBADMSG for a datagram that is not ours, EMFILE if its descriptors did not fit. */
static int receive_datagram(int socket_fd, datagram *got)
{
    ancillary extra;
    struct iovec body = {got->names, sizeof got->names};
    struct msghdr message = {
        .msg_name = &got->address,
        .msg_namelen = sizeof got->address,
        .msg_iov = &body,
        .msg_iovlen = 1,
        .msg_control = &extra,
        .msg_controllen = sizeof extra,
    };
    got->fd_count = 0;
    ssize_t bytes = recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC);
    if (bytes < 0) {
        return -1;
    }
    got->address_bytes = message.msg_namelen;
    got->name_count = (size_t)bytes / sizeof got->names[0];
    int cause = read_ancillary(&message, got);
    if (cause == 0 && (size_t)bytes % sizeof got->names[0] == 0) {
        return 0;
    }
    close_descriptors(got);
    errno = cause != 0 ? cause : EBADMSG;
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

/* The question becomes the answer. */
static void answer(int listener, datagram *asked)
{
    close_descriptors(asked);
    pthread_mutex_lock(&handout.mutex);
    for (size_t i = 0; i < asked->name_count; i++) {
        const plait_handout *found = *find_offer(asked->names[i]);
        if (found != NULL) {
            asked->names[asked->fd_count] = found->name;
            asked->fds[asked->fd_count++] = found->fd;
        }
    }
    asked->name_count = asked->fd_count;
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
static int ask(int socket_fd, const plait_handout *wanted, size_t count, datagram *reply)
{
    datagram question = {.name_count = count};
    for (size_t i = 0; i < count; i++) {
        question.names[i] = wanted[i].name;
    }
    bool sent = send_datagram(socket_fd, &question) == 0;
    if (!sent && errno != EAGAIN) {
        return -1;
    }
    struct pollfd awaited = {.fd = socket_fd, .events = sent ? POLLIN : POLLIN | POLLOUT};
    plait_poll_until(&awaited, 1, plait_now_ns() + ASK_AGAIN_NS);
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

/* Takes over the descriptors of a reply that has the first of those wanted. */
static void share_out(const datagram *reply, plait_handout *wanted, size_t count)
{
    size_t taken = 0;
    for (size_t i = 0; i < count && taken < reply->fd_count; i++) {
        if (is_same(wanted[i].name, reply->names[taken])) {
            wanted[i].fd = reply->fds[taken++];
        }
    }
    while (taken < reply->fd_count) {
        close(reply->fds[taken++]);
    }
}

plait_status plait_handout_fetch_several(plait_handout *wanted, size_t count, uint64_t deadline_ns)
{
    for (size_t i = 0; i < count; i++) {
        wanted[i].fd = -1;
    }
    datagram reply = {0};
    uint64_t process_id = wanted[0].name.process_id;
    int socket_fd = open_socket();
    int result = socket_fd < 0 ? -1 : plait_socket_connect(socket_fd, SOCKET_KIND, process_id);
    if (result == 0) {
        do {
            result = ask(socket_fd, wanted, count, &reply);
            /* The kernel may have refused to send so many descriptors. */
            count = result == 0 ? count : 1;
        } while (result < 0 && errno == EAGAIN && plait_now_ns() < deadline_ns);
    }
    plait_socket_close(socket_fd);
    if (result < 0) {
        return explain_fetch_failure();
    }
    if (reply.fd_count == 0 || !is_same(reply.names[0], wanted[0].name)) {
        close_descriptors(&reply);
        return plait_fail(PLAIT_ERR_USAGE, "its process no longer offers that memory");
    }
    share_out(&reply, wanted, count);
    return PLAIT_OK;
}

plait_status plait_handout_fetch(uint64_t process_id, uint64_t key, uint64_t deadline_ns, int *fd)
{
    plait_handout wanted = {.name = {process_id, key}};
    PLAIT_TRY(plait_handout_fetch_several(&wanted, 1, deadline_ns));
    *fd = wanted.fd;
    return PLAIT_OK;
}
