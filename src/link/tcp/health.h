/* Whether a path is down or slow, as its user is told. This outlasts the path's connections, and
 * has no say in what it carries. Like the rest of the scheduler it does no I/O and reads no clock.
 *
 * A wrong verdict is worse than a late one, so each rests on bounds: what the path once did at
 * least, and what it does now at most. Rates are in bytes a nanosecond. */
#ifndef PLAIT_LINK_TCP_HEALTH_H
#define PLAIT_LINK_TCP_HEALTH_H

#include "base/list.h"

/* What a path has done in some time. It was *pressed* while it had more in the kernel's hands than
 * it delivered, and enough to have shown a good rate. */
typedef struct plait_effort {
    uint64_t bytes;
    uint64_t pressed_bytes;
    uint64_t pressed_ns;
    uint64_t held_back_ns; /* By the receiver's window. */
} plait_effort;

/* The card at one end of a path, with the traffic of all processes. */
typedef struct plait_card_reading {
    uint64_t sent_bytes;
    uint64_t received_bytes;
    uint64_t best_rate; /* In bytes a second: the most that it was seen to move either way. */
} plait_card_reading;

/* Tells a slow path from one whose cards are full of other ranks' traffic. */
typedef struct plait_survey {
    plait_card_reading own;
    plait_card_reading other;
} plait_survey;

typedef struct plait_outage {
    uint64_t heard_ns;        /* When the other kernel last answered on this path. */
    uint64_t silent_since_ns; /* When an answer became due; 0 if none is. */
    uint64_t watched_ns;      /* For how much of the silence this process was looking. */
    uint64_t down_since_ns;   /* 0 unless it is down. */
    bool wants_probe; /* The driver clears this, and tries whether a new connection is accepted. */
    uint64_t returned_ns;
    uint64_t lasted_ns;
} plait_outage;

/* Bytes that were both given and acknowledged within it show a rate that the path really has. */
typedef struct plait_sprint {
    uint64_t start_ns;
    uint64_t start_bytes; /* Where its own begin, among all that the path delivers. */
    uint64_t backlog_bytes;
} plait_sprint;

typedef struct plait_slowness {
    double best_rate;
    double usual_rate; /* The same, or that of a sibling with the same speed class. */
    plait_sprint sprint;
    uint64_t loaded_ns; /* With no break, up to now. */

    /* The least since it was last acquitted, or 0. A throttle's queue is all that connections which
     * are made behind it ever see, and would pass for distance. */
    uint64_t delay_ns;

    plait_effort window;
    uint64_t window_start_ns;
    plait_effort lately;       /* In suspect windows. It fades. */
    uint64_t suspect_since_ns; /* 0 unless all windows since then were. */
    bool wants_survey;         /* The driver clears this, and asks the other end. */
    bool has_survey;
    plait_survey survey;
    uint64_t surveyed_ns;
    plait_effort since_survey;
    unsigned strikes;
    uint64_t slow_since_ns; /* 0 unless it is slow. */
} plait_slowness;

typedef struct plait_health {
    plait_link link; /* Listed from the path's first carrier on. */
    uint8_t
        speed_class; /* The driver's: that of the slower card, or 0 if there is none to go by. */
    uint64_t sent_bytes;     /* And acknowledged, with headers and padding. */
    uint64_t received_bytes; /* The driver's. */
    uint64_t resent_bytes;
    plait_outage outage;
    plait_slowness slowness;
} plait_health;

/* The other kernel has answered on the path. */
void plait_health_note_answer(plait_health *health, uint64_t now_ns);

void plait_health_take_survey(plait_health *health, plait_survey survey, uint64_t now_ns);

static inline bool plait_health_has_carried(const plait_health *health)
{
    return health->sent_bytes > 0 || health->received_bytes > 0;
}

#endif
