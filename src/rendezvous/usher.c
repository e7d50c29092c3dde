#include "base/log.h"
#include "base/socket.h"
#include "base/text.h"
#include "rendezvous/protocol.h"

#include <errno.h>
#include <stdlib.h>

/* A guest writes all it has to say at once, and reads its answer as it comes. */
#define MESSAGE_NS (2 * PLAIT_SECOND)

/* Beyond the ranks: the listener, and connections that have yet to say who they are. */
#define SPARE_SEATS 64
#define STRANGER (-1)

typedef struct usher {
    const plait_round *meeting;
    uint64_t deadline_ns; /* The earliest of any rank that has come. */
    plait_error outcome;

    /* The listener comes first. A connection that is closed leaves -1, which poll() skips. */
    struct pollfd sockets[PLAIT_MAX_RANKS + SPARE_SEATS];
    int rank_at[PLAIT_MAX_RANKS + SPARE_SEATS];
    size_t socket_count;

    bool missing[PLAIT_MAX_RANKS];
    int missing_count;
} usher;

static void hang_up(usher *self, size_t at)
{
    plait_socket_close(self->sockets[at].fd);
    self->sockets[at].fd = -1;
}

/* A guest that cannot be told has died, which the others find when they try to reach it. */
static void answer(usher *self, size_t at)
{
    const plait_round *meeting = self->meeting;
    int fd = self->sockets[at].fd;
    uint64_t until_ns = plait_now_ns() + MESSAGE_NS;
    if (plait_socket_write(fd, &self->outcome, sizeof self->outcome, until_ns) == 0 &&
        self->outcome.status == PLAIT_OK) {
        size_t bytes = (size_t)meeting->seat.size * meeting->card_bytes;
        plait_socket_write(fd, meeting->cards, bytes, until_ns);
    }
    hang_up(self, at);
}

static void answer_guests(usher *self)
{
    for (size_t at = 1; at < self->socket_count; at++) {
        if (self->sockets[at].fd >= 0 && self->rank_at[at] != STRANGER) {
            answer(self, at);
        }
    }
}

/* The first error stands. */
static void note_error(usher *self, plait_status status)
{
    if (self->outcome.status == PLAIT_OK) {
        plait_error_keep(&self->outcome, status);
        self->deadline_ns = plait_min(self->deadline_ns, plait_now_ns() + PLAIT_MEETING_LINGER_NS);
    }
}

static void admit(usher *self)
{
    int fd = plait_socket_accept(self->sockets[0].fd);
    if (fd < 0) {
        if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
            note_error(self, plait_fail_errno("rank 0 cannot accept the other ranks"));
            hang_up(self, 0);
        }
        return;
    }
    size_t at = 1;
    while (at < self->socket_count && self->sockets[at].fd >= 0) {
        at++;
    }
    if (at == PLAIT_COUNT_OF(self->sockets) || !plait_socket_is_own_user(fd)) {
        plait_socket_close(fd);
        return;
    }
    self->sockets[at] = (struct pollfd){.fd = fd, .events = POLLIN};
    self->rank_at[at] = STRANGER;
    self->socket_count = plait_max(self->socket_count, at + 1);
}

static plait_status check_hello(const usher *self, const plait_hello *hello)
{
    if (hello->preamble.version != PLAIT_PROTOCOL_VERSION) {
        return plait_fail(PLAIT_ERR_UNSUPPORTED,
                          "rank %d speaks protocol version %u and rank 0 speaks %u: load the same "
                          "Plait on all ranks",
                          hello->rank, hello->preamble.version, PLAIT_PROTOCOL_VERSION);
    }
    if (hello->size != self->meeting->seat.size) {
        return plait_fail(PLAIT_ERR_MISMATCH,
                          "rank %d joined with size %d, and rank 0 with size %d", hello->rank,
                          hello->size, self->meeting->seat.size);
    }
    if (hello->rank >= hello->size || !self->missing[hello->rank]) {
        return plait_fail(PLAIT_ERR_MISMATCH, "rank %d joined twice: give each its own number",
                          hello->rank);
    }
    return PLAIT_OK;
}

static plait_status fail_gone(int rank)
{
    return plait_fail(PLAIT_ERR_DEAD, "rank %d went away during set-up", rank);
}

static void greet(usher *self, size_t at)
{
    const plait_round *meeting = self->meeting;
    int fd = self->sockets[at].fd;
    uint64_t now_ns = plait_now_ns();
    plait_hello hello;
    if (plait_socket_read(fd, &hello, sizeof hello, now_ns + MESSAGE_NS) < 0 ||
        hello.preamble.magic != PLAIT_MAGIC || hello.token != meeting->seat.venue.token ||
        hello.rank < 0) {
        hang_up(self, at);
        return;
    }
    self->rank_at[at] = hello.rank;
    self->missing_count--;
    plait_status status = check_hello(self, &hello);
    if (status != PLAIT_OK) {
        note_error(self, status);
        return;
    }
    self->missing[hello.rank] = false;
    if (self->deadline_ns > now_ns && hello.patience_ns < self->deadline_ns - now_ns) {
        self->deadline_ns = now_ns + hello.patience_ns;
    }
    char *card = (char *)meeting->cards + (size_t)hello.rank * meeting->card_bytes;
    if (plait_socket_read(fd, card, meeting->card_bytes, now_ns + MESSAGE_NS) < 0) {
        note_error(self, fail_gone(hello.rank));
    }
}

static void serve(usher *self)
{
    for (size_t at = 1; at < self->socket_count; at++) {
        if (self->sockets[at].fd < 0 || self->sockets[at].revents == 0) {
            continue;
        }
        if (self->rank_at[at] == STRANGER) {
            greet(self, at);
        } else {
            /* A guest has nothing more to say, so this is the end of its stream. */
            note_error(self, fail_gone(self->rank_at[at]));
            hang_up(self, at);
        }
    }
    if (self->sockets[0].revents != 0) {
        admit(self);
    }
}

static const char *name_missing(const usher *self, char *buffer, size_t capacity)
{
    plait_text text = plait_text_start(buffer, capacity);
    plait_text_add_ranks(&text, self->missing, self->meeting->seat.size);
    return buffer;
}

static void gather(usher *self)
{
    char names[PLAIT_ERROR_BYTES / 2];
    uint64_t warn_ns = self->meeting->started_ns + PLAIT_MEETING_WARNING_NS;
    while (self->missing_count > 0) {
        uint64_t until_ns = plait_min(self->deadline_ns, warn_ns);
        int ready = plait_poll_until(self->sockets, self->socket_count, until_ns);
        if (ready < 0) {
            note_error(self, plait_fail_errno("rank 0 cannot wait for the other ranks"));
            return;
        }
        if (ready > 0) {
            serve(self);
        } else if (until_ns < self->deadline_ns) {
            plait_log(PLAIT_LOG_WARN, "set-up still waits for %s to join",
                      name_missing(self, names, sizeof names));
            warn_ns = UINT64_MAX;
        } else {
            double seconds = plait_ns_to_seconds(until_ns - self->meeting->started_ns);
            note_error(self, plait_fail(PLAIT_ERR_TIMEOUT,
                                        "set-up timed out after %.4g s: %s did not join", seconds,
                                        name_missing(self, names, sizeof names)));
            return;
        }
        if (self->outcome.status != PLAIT_OK) {
            answer_guests(self);
        }
    }
}

plait_status plait_meet_as_usher(const plait_round *meeting, int listener)
{
    usher *self = calloc(1, sizeof *self);
    if (self == NULL) {
        plait_socket_close(listener);
        return plait_fail_memory("set-up");
    }
    self->meeting = meeting;
    self->deadline_ns = meeting->deadline_ns;
    self->sockets[0] = (struct pollfd){.fd = listener, .events = POLLIN};
    self->socket_count = 1;
    self->missing_count = meeting->seat.size - 1;
    for (int rank = 1; rank < meeting->seat.size; rank++) {
        self->missing[rank] = true;
    }
    gather(self);

    /* The listener goes first: a guest that uses the id again must not reach this meeting. */
    hang_up(self, 0);
    answer_guests(self);
    for (size_t at = 1; at < self->socket_count; at++) {
        hang_up(self, at);
    }
    plait_status status = plait_error_raise(&self->outcome);
    free(self);
    return status;
}
