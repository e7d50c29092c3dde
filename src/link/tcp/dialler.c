/* Decides which connections to dial, and when. A remote gets one for small messages, a lookout if
 * it is watched, and several on every path once bulk flows or its one connection falls silent. */
#include "link/tcp/state.h"

#include <errno.h>

/* If the likeliest pairing has not connected by then, the next is tried beside it. */
#define HEAD_START_NS (20 * PLAIT_MS)

/* TCP repeats its first packet ever more rarely, so a fresh start finds a path's return sooner. */
#define CONNECT_NS (1500 * PLAIT_MS)
#define GREETING_NS (3500 * PLAIT_MS)
#define FIRST_RETRY_NS (5 * PLAIT_MS)
#define LONGEST_RETRY_NS PLAIT_SECOND

/* Both ends want the same connections, so the one with the higher id gives the other this long. */
#define COURTESY_NS (30 * PLAIT_MS)
#define STAYS_WIDE_NS (5 * PLAIT_SECOND)

/* After an orderly close: unless the process answers a new call by then, it has ended. */
#define DOUBT_NS (500 * PLAIT_MS)

/* Routes come and go with their links. */
#define ROUTES_HOLD_NS (2 * PLAIT_SECOND)

#define NEAR_CONNECTIONS 2
#define ROUTED_CONNECTIONS 4

static plait_net *const net = &plait_the_net;

static void dial_again_at(plait_remote *remote, uint64_t due_ns)
{
    remote->dial_due_ns = plait_min(remote->dial_due_ns, due_ns);
}

void plait_pairing_note_success(plait_connection *connection)
{
    plait_pairing *pairing = connection->pairing;
    pairing->failures = 0;
    pairing->is_unanswered = false;
    pairing->retry_ns = 0;
    pairing->refused_ns = 0;
    if (connection->shake.dialling) {
        pairing->attempts[connection->attempt].cause = 0;
        /* Only a call that began after the close shows that the process outlived it. */
        plait_remote *remote = connection->remote;
        if (!remote->said_goodbye && connection->dialled_ns + DOUBT_NS >= remote->ending_ns) {
            remote->ending_ns = 0;
            remote->port_is_gone = false;
        }
    }
}

void plait_pairing_note_failure(plait_remote *remote, plait_pairing *pairing, unsigned attempt,
                                int cause)
{
    pairing->attempts[attempt].cause = cause;
    pairing->attempts[attempt].refusals += cause == PLAIT_CAUSE_OTHER_PROCESS;
    if (attempt == pairing->next_attempt && pairing->attempt_count > 0) {
        pairing->next_attempt = (attempt + 1) % pairing->attempt_count;
    }
    pairing->failures++;
    pairing->refused_ns = cause == ECONNREFUSED ? net->now_ns : 0;
    pairing->is_unanswered = cause != PLAIT_CAUSE_NO_GREETING;
    /* One that timed out has waited already. */
    bool waited = cause == PLAIT_CAUSE_NO_ANSWER || cause == PLAIT_CAUSE_NO_GREETING;
    uint64_t pause_ns = FIRST_RETRY_NS << plait_min(pairing->failures - 1, 10);
    pairing->retry_ns = net->now_ns + (waited ? 0 : plait_min(pause_ns, LONGEST_RETRY_NS));
    dial_again_at(remote, pairing->retry_ns);
    bool is_another = cause == PLAIT_CAUSE_OTHER_PROCESS && remote->secrets.count == 1;
    if (remote->ending_ns != 0 && !plait_remote_has_ended(remote) &&
        (cause == ECONNREFUSED || is_another)) {
        remote->port_is_gone = true;
        remote->ending_ns = net->now_ns;
    }
}

void plait_pairing_note_loss(plait_connection *lost, int cause)
{
    plait_remote *remote = lost->remote;
    plait_pairing *pairing = lost->pairing;
    pairing->lost_for = cause;
    if (lost->role == PLAIT_ROLE_CARRIER) {
        pairing->carrier_lost_ns = net->now_ns;
    }
    /* A path that breaks every connection at once must not keep a core busy. */
    pairing->retry_ns = lost->since_ns + FIRST_RETRY_NS;
    if (cause == PLAIT_CAUSE_CLOSED && remote->ending_ns == 0) {
        remote->ending_ns = net->now_ns + DOUBT_NS;
    }
    if (cause == PLAIT_CAUSE_SILENT) {
        pairing->failures++;
    }
}

/* Whatever broke a carrier may have broken the idle lookout beside it, with no sign at this end. It
 * is kept until there is a new one, since the carrier may have ended with the process. */
static bool is_doubtful_lookout(const plait_connection *connection)
{
    return connection->role == PLAIT_ROLE_LOOKOUT && connection->phase == PLAIT_CONNECTION_OPEN &&
           connection->since_ns < connection->pairing->carrier_lost_ns;
}

typedef struct census {
    unsigned open;
    unsigned coming;
    uint64_t hopeful_until_ns; /* One that is coming is likely to arrive. */
} census;

/* Of one pairing, or with null of all. */
static census count(const plait_remote *remote, const plait_pairing *pairing, plait_role role)
{
    census found = {0};
    PLAIT_EACH (plait_connection, connection, &remote->connections) {
        if (connection->role != role || (pairing != NULL && connection->pairing != pairing)) {
            continue;
        }
        if (connection->phase == PLAIT_CONNECTION_OPEN) {
            found.open += !is_doubtful_lookout(connection);
            continue;
        }
        found.coming++;
        /* A process that is slow to greet may only be busy, so that gets longer. */
        bool connected = connection->phase == PLAIT_CONNECTION_GREETING;
        uint64_t until_ns = connection->since_ns + (connected ? 15 : 1) * HEAD_START_NS;
        found.hopeful_until_ns = plait_max(found.hopeful_until_ns, until_ns);
    }
    return found;
}

static void dial_if_due(plait_remote *remote, plait_pairing *pairing, plait_role role)
{
    if (pairing->attempt_count == 0) {
        return;
    }
    if (pairing->retry_ns > net->now_ns) {
        dial_again_at(remote, pairing->retry_ns);
    } else {
        plait_connection_dial(remote, pairing, role);
    }
}

static bool is_hopeful(plait_remote *remote, const plait_pairing *pairing, plait_role role)
{
    uint64_t until_ns = count(remote, pairing, role).hopeful_until_ns;
    if (pairing->failures > 0 || until_ns <= net->now_ns) {
        return false;
    }
    dial_again_at(remote, until_ns);
    return true;
}

static void seek_one(plait_remote *remote, plait_role role)
{
    PLAIT_EACH (plait_pairing, pairing, &remote->pairings) {
        if (count(remote, pairing, role).coming == 0) {
            dial_if_due(remote, pairing, role);
        }
        if (is_hopeful(remote, pairing, role)) {
            return;
        }
    }
}

static bool is_working(const plait_pairing *pairing)
{
    return plait_link_is_listed(&pairing->path.link) && pairing->failures == 0 &&
           pairing->path.troubled_ns + STAYS_WIDE_NS < net->now_ns;
}

static unsigned connections_for(const plait_pairing *pairing)
{
    uint64_t chosen = net->settings.value[PLAIT_SETTING_CONNECTIONS];
    if (chosen != PLAIT_NUMBER_AUTO) {
        return (unsigned)chosen;
    }
    return pairing->routed ? ROUTED_CONNECTIONS : NEAR_CONNECTIONS;
}

static bool has_room(const plait_remote *remote, plait_room needed)
{
    return remote->other_room <= needed && plait_own_room() <= needed;
}

/* The first connection shows that there is a path. Only then do the others follow. */
static void fill(plait_remote *remote, plait_pairing *pairing, bool bulk)
{
    census found = count(remote, pairing, PLAIT_ROLE_CARRIER);
    unsigned wanted = bulk && found.open > 0 ? connections_for(pairing) : 1;
    plait_room needed = found.open > 0 ? PLAIT_ROOM_FOR_ALL : PLAIT_ROOM_FOR_PATHS;
    if (found.coming == 0 && found.open < wanted && (!bulk || has_room(remote, needed))) {
        dial_if_due(remote, pairing, PLAIT_ROLE_CARRIER);
    }
}

/* A pairing is worth dialling if it brings in a NIC that no earlier one is using. */
static void widen(plait_remote *remote, bool bulk)
{
    uint64_t own_used = 0;
    uint64_t other_used = 0;
    PLAIT_EACH (plait_pairing, pairing, &remote->pairings) {
        uint64_t own = (uint64_t)1 << pairing->own_nic % 64;
        uint64_t other = (uint64_t)1 << pairing->other_nic % 64;
        bool adds_nic = !(own_used & own) || !(other_used & other);
        if (plait_link_is_listed(&pairing->path.link) ||
            (adds_nic && (remote->scheduler.multipath || !bulk))) {
            fill(remote, pairing, bulk);
        }
        if (is_working(pairing) || is_hopeful(remote, pairing, PLAIT_ROLE_CARRIER)) {
            own_used |= own;
            other_used |= other;
        }
    }
}

/* Only a call shows whether a path that has lost its carriers is down, and when it is back. */
static bool is_lost(const plait_remote *remote, const plait_pairing *pairing)
{
    return remote->references > 0 && !plait_link_is_listed(&pairing->path.link) &&
           plait_link_is_listed(&pairing->path.health.link) &&
           plait_health_has_carried(&pairing->path.health);
}

static bool has_lost_a_path(const plait_remote *remote)
{
    PLAIT_EACH (plait_pairing, pairing, &remote->pairings) {
        if (is_lost(remote, pairing)) {
            return true;
        }
    }
    return false;
}

static void call_lost_paths(plait_remote *remote)
{
    PLAIT_EACH (plait_pairing, pairing, &remote->pairings) {
        if (is_lost(remote, pairing)) {
            fill(remote, pairing, false);
        }
    }
}

static void pair_anew(plait_remote *remote)
{
    plait_remote_pair(remote);
    remote->paired_ns = net->now_ns;
    PLAIT_EACH (plait_pairing, pairing, &remote->pairings) {
        pairing->path.health.speed_class = plait_pairing_speed_class(remote, pairing);
    }
}

static bool is_recent(uint64_t time_ns)
{
    return time_ns != 0 && time_ns + STAYS_WIDE_NS > net->now_ns;
}

static bool wants_to_widen(plait_remote *remote)
{
    uint64_t from_ns = remote->widened_ns;
    from_ns += net->card.process_id > remote->card.process_id ? COURTESY_NS : 0;
    if (is_recent(remote->bulk_ns) && from_ns > net->now_ns) {
        dial_again_at(remote, from_ns);
        return false;
    }
    return is_recent(remote->bulk_ns);
}

static void place_lookout(plait_remote *remote)
{
    const plait_carrier *favourite = remote->scheduler.favourite;
    plait_pairing *known = favourite ? PLAIT_OWNER(favourite->path, plait_pairing, path) : NULL;
    if (known == NULL || known->attempt_count == 0) {
        seek_one(remote, PLAIT_ROLE_LOOKOUT);
    } else if (count(remote, known, PLAIT_ROLE_LOOKOUT).coming == 0) {
        dial_if_due(remote, known, PLAIT_ROLE_LOOKOUT);
    }
}

static bool is_opening_socket(const plait_connection *connection)
{
    return connection->rdma == NULL && connection->phase != PLAIT_CONNECTION_OPEN;
}

static void close_overdue(plait_remote *remote)
{
    PLAIT_EACH (plait_connection, connection, &remote->connections) {
        if (!is_opening_socket(connection)) {
            if (is_doubtful_lookout(connection) &&
                count(remote, NULL, PLAIT_ROLE_LOOKOUT).open > 0) {
                plait_connection_close(connection, PLAIT_CAUSE_UNWANTED);
            }
            continue;
        }
        bool connected = connection->phase == PLAIT_CONNECTION_GREETING;
        if (connection->since_ns + (connected ? GREETING_NS : CONNECT_NS) <= net->now_ns) {
            plait_connection_close(connection,
                                   connected ? PLAIT_CAUSE_NO_GREETING : PLAIT_CAUSE_NO_ANSWER);
        }
    }
}

static void plan_deadlines(plait_remote *remote)
{
    PLAIT_EACH (plait_connection, connection, &remote->connections) {
        if (is_opening_socket(connection)) {
            bool connected = connection->phase == PLAIT_CONNECTION_GREETING;
            dial_again_at(remote, connection->since_ns + (connected ? GREETING_NS : CONNECT_NS));
        }
    }
}

bool plait_remote_is_given_up(const plait_remote *remote)
{
    return remote->references == 0 && remote->scheduler.favourite == NULL &&
           remote->unused_since_ns + PLAIT_AFTERLIFE_NS <= net->now_ns;
}

static bool needs_carrier(const plait_remote *remote)
{
    return (remote->references > 0 && remote->had_carrier) ||
           (remote->scheduler.waiting_bytes > 0 && !plait_remote_is_given_up(remote));
}

static void dial_what_is_needed(plait_remote *remote)
{
    bool has_carrier = remote->scheduler.favourite != NULL;
    bool bulk = wants_to_widen(remote);
    bool worried = is_recent(remote->scheduler.worried_ns);
    bool seeks_carrier = !has_carrier && needs_carrier(remote);
    bool seeks_path = has_carrier && has_lost_a_path(remote);
    bool seeks_lookout =
        remote->ending_ns != 0 ||
        ((remote->watched || (bulk && has_carrier && has_room(remote, PLAIT_ROOM_FOR_ALL))) &&
         count(remote, NULL, PLAIT_ROLE_LOOKOUT).open == 0);
    bool is_stale = remote->paired_ns == 0 || remote->paired_ns + ROUTES_HOLD_NS <= net->now_ns;
    if (is_stale && (seeks_carrier || seeks_lookout || bulk || worried || seeks_path)) {
        pair_anew(remote);
    }
    if (seeks_carrier || seeks_lookout) {
        dial_again_at(remote, remote->paired_ns + ROUTES_HOLD_NS);
    }
    if (seeks_carrier) {
        seek_one(remote, PLAIT_ROLE_CARRIER);
    }
    if (has_carrier && bulk && !plait_scheduler_uses_rdma(&remote->scheduler)) {
        widen(remote, true);
    }
    if (has_carrier && worried) {
        widen(remote, false);
    }
    if (seeks_path) {
        call_lost_paths(remote);
    }
    if (seeks_lookout) {
        place_lookout(remote);
    }
}

void plait_remote_probe(plait_remote *remote)
{
    PLAIT_EACH (plait_pairing, pairing, &remote->pairings) {
        plait_outage *outage = &pairing->path.health.outage;
        if (outage->wants_probe && pairing->attempt_count > 0 && remote->references > 0 &&
            plait_own_room() < PLAIT_ROOM_FOR_NEEDS) {
            plait_connection_dial(remote, pairing, PLAIT_ROLE_PROBE);
            dial_again_at(remote, net->now_ns + CONNECT_NS);
        }
        outage->wants_probe = false;
    }
}

void plait_remote_dial(plait_remote *remote)
{
    close_overdue(remote);
    remote->dial_due_ns = PLAIT_NEVER;
    if (remote->has_card && !remote->said_goodbye) {
        dial_what_is_needed(remote);
    }
    plan_deadlines(remote);
}
