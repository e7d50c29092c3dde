#include "base/socket.h"
#include "rendezvous/protocol.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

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

plait_status plait_meet(const plait_meeting *meeting)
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
