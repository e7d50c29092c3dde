#include "base/socket.h"
#include "rendezvous/protocol.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* Ranks meet on one host, so all are of rank 0's island and no secret is needed. */
struct plait_meeting {
    plait_round round;
    plait_secret secret;
    int32_t islands[];
};

static int listen_at(const plait_venue *venue)
{
    int fd = plait_socket_open(SOCK_STREAM);
    if (fd >= 0 &&
        (plait_socket_bind(fd, PLAIT_VENUE_SOCKET, venue->name) < 0 || listen(fd, SOMAXCONN) < 0)) {
        plait_socket_close(fd);
        return -1;
    }
    return fd;
}

static plait_status meet(const plait_round *meeting)
{
    if (meeting->seat.rank != 0) {
        return plait_meet_as_guest(meeting);
    }
    memcpy(meeting->cards, meeting->own_card, meeting->card_bytes);
    if (meeting->seat.size == 1) {
        return PLAIT_OK;
    }
    int listener = listen_at(&meeting->seat.venue);
    if (listener >= 0) {
        return plait_meet_as_usher(meeting, listener);
    }
    if (errno != EADDRINUSE) {
        return plait_fail_errno("cannot open a socket for the other ranks");
    }
    /* There is another rank 0. As its guest, this one lets every rank know. */
    return plait_meet_as_guest(meeting);
}

plait_status plait_meeting_open(const plait_seat *seat, const plait_settings *settings,
                                uint64_t timeout_ns, plait_meeting **meeting)
{
    (void)settings;
    plait_meeting *made = calloc(1, sizeof *made + (size_t)seat->size * sizeof made->islands[0]);
    if (made == NULL) {
        return plait_fail_memory("set-up");
    }
    made->round.seat = *seat;
    made->round.started_ns = plait_now_ns();
    made->round.deadline_ns = made->round.started_ns + timeout_ns;
    *meeting = made;
    return PLAIT_OK;
}

const int32_t *plait_meeting_islands(const plait_meeting *meeting)
{
    return meeting->islands;
}

const plait_secret *plait_meeting_secret(const plait_meeting *meeting)
{
    return &meeting->secret;
}

plait_status plait_meeting_exchange(plait_meeting *meeting, plait_status own_status,
                                    const void *own_card, void *cards, size_t card_bytes)
{
    PLAIT_TRY(own_status);
    meeting->round.own_card = own_card;
    meeting->round.cards = cards;
    meeting->round.card_bytes = card_bytes;
    return meet(&meeting->round);
}

void plait_meeting_close(plait_meeting *meeting)
{
    free(meeting);
}
