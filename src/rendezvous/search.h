/* How a rank finds its parent in a meeting's tree.
 *
 * The first rank of a host to bind the meeting's abstract socket is that host's *steward*, and the
 * others call it there, which proves that they can share memory. Only a steward uses the network.
 * It may turn out to be the top of the tree, and then has no parent. */
#ifndef PLAIT_RENDEZVOUS_SEARCH_H
#define PLAIT_RENDEZVOUS_SEARCH_H

#include "rendezvous/dialler.h"
#include "rendezvous/host.h"
#include "rendezvous/lobby.h"

typedef struct plait_search {
    const plait_seat *seat;
    const plait_settings *settings;
    plait_lobby *lobby;
    plait_knock knock;
    bool is_steward;
    uint64_t steward_socket;

    plait_dialler entrance;     /* To the steward, the directory or the address. */
    plait_dialler referral;     /* To the rank that one of those named. */
    uint64_t referral_until_ns; /* 0 unless it is being followed. */
    plait_party referred_to;
    bool referred_by_rank;
    uint64_t resume_ns;

    bool is_top;
    int directory_fd; /* Kept open by the top. */

    plait_host host;
    bool has_tried_door;
    plait_listener at_address;
    uint64_t next_look_ns;
    plait_error hindrance; /* Which matters only if ranks turn out to be missing. */
} plait_search;

void plait_search_start(plait_search *search, const plait_seat *seat,
                        const plait_settings *settings, plait_lobby *lobby);

/* May be called again. */
void plait_search_stop(plait_search *search);

/* Frees the address's port, once the lobby is closed. Held until the ranks have opened their data
 * ports, it cannot become one of those, and is free for the next meeting. */
void plait_search_free_port(plait_search *search);

/* After the parent has gone away. */
void plait_search_resume(plait_search *search);

void plait_search_watch(const plait_search *search, plait_wait_set *set);

/* Sets `parent->fd` to -1 unless a parent has taken this rank in. Rank 0 is known to be on this
 * host if `has_rank_zero`. */
plait_status plait_search_step(plait_search *search, bool has_rank_zero, plait_reply *parent);

/* Adds what may keep the other ranks away, if anything. */
void plait_search_describe(const plait_search *search, plait_text *text);

#endif
