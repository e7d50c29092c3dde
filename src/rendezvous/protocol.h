/* What a guest and the usher say to each other: a hello and the guest's card one way; an outcome
 * and, if that is PLAIT_OK, all the cards the other way. */
#ifndef PLAIT_RENDEZVOUS_PROTOCOL_H
#define PLAIT_RENDEZVOUS_PROTOCOL_H

#include "base/clock.h"
#include "base/error.h"
#include "rendezvous/meeting.h"

#define PLAIT_MAGIC 0x74696c70U
#define PLAIT_VENUE_SOCKET "meet"

/* Covers all that ranks share: cards, boards and the engines' memory as well as these messages.
 * The hello and the outcome keep their layout, so that any two versions can tell each other so. */
#define PLAIT_PROTOCOL_VERSION 1U

/* A wait this long at set-up is worth a line that says for whom. */
#define PLAIT_MEETING_WARNING_NS (60 * PLAIT_SECOND)

/* How long the usher stays after an error, to tell those who come later. It still returns within
 * a second of a rank's death. */
#define PLAIT_MEETING_LINGER_NS (700 * PLAIT_MS)

typedef struct plait_preamble {
    uint32_t magic;
    uint32_t version;
} plait_preamble;

#define PLAIT_PREAMBLE_INIT                 \
    {                                       \
        PLAIT_MAGIC, PLAIT_PROTOCOL_VERSION \
    }

typedef struct plait_hello {
    plait_preamble preamble;
    uint64_t token;
    uint64_t patience_ns; /* What is left of the guest's time. */
    int32_t rank;
    int32_t size;
} plait_hello;

/* One gathering of the ranks, in which each learns the cards of all. */
typedef struct plait_round {
    plait_seat seat;
    uint64_t started_ns;
    uint64_t deadline_ns;
    size_t card_bytes;
    const void *own_card;
    void *cards;
} plait_round;

/* Takes over `listener`, which listens at the venue, and closes it. */
plait_status plait_meet_as_usher(const plait_round *meeting, int listener);
plait_status plait_meet_as_guest(const plait_round *meeting);

#endif
