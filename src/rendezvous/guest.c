#include "base/log.h"
#include "base/socket.h"
#include "rendezvous/protocol.h"

#include <errno.h>
#include <sys/socket.h>

#define FIRST_PAUSE_NS (200 * PLAIT_US)
#define LONGEST_PAUSE_NS (20 * PLAIT_MS)

/* The usher answers at this rank's deadline, and knows who is missing: give its answer time. */
#define ANSWER_GRACE_NS PLAIT_SECOND

static double seconds_waited(const plait_round *meeting)
{
    return plait_ns_to_seconds(meeting->deadline_ns - meeting->started_ns);
}

static int try_to_connect(const plait_venue *venue)
{
    int fd = plait_socket_open(SOCK_STREAM);
    if (fd >= 0 && plait_socket_connect(fd, PLAIT_VENUE_SOCKET, venue->name) < 0) {
        plait_socket_close(fd);
        return -1;
    }
    return fd;
}

static plait_status reach_usher(const plait_round *meeting, int *fd)
{
    uint64_t pause_ns = FIRST_PAUSE_NS;
    bool warned = false;
    while ((*fd = try_to_connect(&meeting->seat.venue)) < 0) {
        if (errno != ECONNREFUSED && errno != EAGAIN) {
            return plait_fail_errno("cannot connect to rank 0");
        }
        uint64_t now_ns = plait_now_ns();
        if (now_ns >= meeting->deadline_ns) {
            return plait_fail(PLAIT_ERR_TIMEOUT,
                              "set-up timed out after %g s: rank 0 did not join, or is not on this "
                              "host and in this network namespace",
                              seconds_waited(meeting));
        }
        if (!warned && now_ns - meeting->started_ns > PLAIT_MEETING_WARNING_NS) {
            plait_log(PLAIT_LOG_WARN, "rank %d still waits for rank 0 to join", meeting->seat.rank);
            warned = true;
        }
        plait_sleep_ns(pause_ns);
        pause_ns = plait_min(2 * pause_ns, LONGEST_PAUSE_NS);
    }
    return PLAIT_OK;
}

static plait_status fail_to_talk(const plait_round *meeting)
{
    if (errno == EPIPE) {
        return plait_fail(PLAIT_ERR_DEAD, "rank 0 went away during set-up");
    }
    if (errno == ETIMEDOUT) {
        return plait_fail(PLAIT_ERR_TIMEOUT, "set-up timed out after %g s: rank 0 does not answer",
                          seconds_waited(meeting));
    }
    return plait_fail_errno("cannot talk to rank 0");
}

static plait_status talk(const plait_round *meeting, int fd)
{
    if (!plait_socket_is_own_user(fd)) {
        return plait_fail(PLAIT_ERR_UNSUPPORTED,
                          "rank 0 runs as another user, and all ranks must run as one");
    }
    uint64_t now_ns = plait_now_ns();
    uint64_t until_ns = plait_max(meeting->deadline_ns, now_ns) + ANSWER_GRACE_NS;
    plait_hello hello = {
        .preamble = PLAIT_PREAMBLE_INIT,
        .token = meeting->seat.venue.token,
        .patience_ns = meeting->deadline_ns > now_ns ? meeting->deadline_ns - now_ns : 0,
        .rank = meeting->seat.rank,
        .size = meeting->seat.size,
    };
    /* If the usher hangs up early, its answer says why, so a write that fails is left to the read.
     */
    if (plait_socket_write(fd, &hello, sizeof hello, until_ns) == 0) {
        plait_socket_write(fd, meeting->own_card, meeting->card_bytes, until_ns);
    }
    plait_error outcome;
    if (plait_socket_read(fd, &outcome, sizeof outcome, until_ns) < 0) {
        return fail_to_talk(meeting);
    }
    outcome.text[sizeof outcome.text - 1] = '\0';
    PLAIT_TRY(plait_error_raise(&outcome));
    size_t bytes = (size_t)meeting->seat.size * meeting->card_bytes;
    if (plait_socket_read(fd, meeting->cards, bytes, until_ns + ANSWER_GRACE_NS) < 0) {
        return fail_to_talk(meeting);
    }
    return PLAIT_OK;
}

plait_status plait_meet_as_guest(const plait_round *meeting)
{
    int fd = -1;
    PLAIT_TRY(reach_usher(meeting, &fd));
    plait_status status = talk(meeting, fd);
    plait_socket_close(fd);
    return status;
}
