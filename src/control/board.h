/* Inside `control`: what a rank shows the others, and what a watch consists of. */
#ifndef PLAIT_CONTROL_BOARD_H
#define PLAIT_CONTROL_BOARD_H

#include "control/membership.h"

#include <pthread.h>

/* One for each rank of a communicator, in its arena. The engines' room follows it. */
typedef struct plait_board {
    /* Random while the rank is a member, then 0. The memory is reused only after all peers have
     * left too, and even then a peer that asks whether this rank has left gets the right answer. */
    _Atomic uint64_t token;
    _Atomic plait_status failure; /* Set once, after the text. */
    char failure_text[PLAIT_ERROR_BYTES];
    plait_record host_calls;
} plait_board;

typedef struct plait_member {
    plait_peer *peer;
    const plait_board *board; /* Null until attached. */
    uint64_t token;
    _Atomic uint64_t killed_since_ns; /* 0 until the control thread has seen it so. */
} plait_member;

struct plait_watch {
    int rank;
    int size;
    plait_board *board;
    plait_board_address address;
    pthread_mutex_t failing;         /* Held while the failure is posted and its verdict printed. */
    atomic_bool attached;            /* Publishes `members`. */
    _Atomic uint64_t own_host_calls; /* Finished, and made by Plait for itself. */

    /* The rest is under the registry's mutex. */
    struct plait_watch *next;
    uint64_t differing_since_ns; /* 0 while calls agree. */
    uint64_t left_ns;            /* 0 while a member. */
    const plait_watch *parent;
    plait_watch_hook *hook;
    void *hook_context;
    plait_watch_dispose *dispose; /* Set once the watch is closed. */
    void *dispose_context;

    plait_member members[];
};

/* Messages count the host calls that the user made, and the record counts Plait's own too. */
static inline uint64_t plait_watch_users_number(const plait_watch *watch, uint64_t recorded)
{
    return recorded - atomic_load(&watch->own_host_calls);
}

static inline bool plait_member_has_left(const plait_member *member)
{
    return atomic_load(&member->board->token) != member->token;
}

static inline bool plait_member_is_gone(const plait_member *member)
{
    return plait_peer_has_ended(member->peer) || plait_member_has_left(member);
}

/* Its process ended while it was a member, and ran no exit handlers. */
static inline bool plait_member_was_killed(const plait_member *member)
{
    return plait_peer_has_ended(member->peer) && !plait_member_has_left(member) &&
           !atomic_load(&member->peer->porch->exited);
}

/* Takes over the failure of any rank that has posted one. Returns whether the watch has failed. */
bool plait_watch_adopt_failure(plait_watch *watch);

void plait_watch_adopt_abort(plait_watch *watch, const plait_watch *other);

/* Fails the watch if host calls differ. Unless `final`, first gives ranks that have yet to make
 * that call a moment, since they may change who the odd one is. Returns whether calls differ. */
bool plait_watch_compare_calls(plait_watch *watch, uint64_t now_ns, bool final);

/* One tick's look at an attached watch. */
void plait_watch_examine(plait_watch *watch, uint64_t now_ns);

#endif
