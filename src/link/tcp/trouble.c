/* Says what became of paths, in the log and in errors. */
#include "link/tcp/state.h"

#include "base/log.h"

#include <errno.h>
#include <string.h>

static plait_net *const net = &plait_the_net;

static const char *describe(int cause, char *buffer, size_t bytes)
{
    switch (cause) {
    case 0:
    case PLAIT_CAUSE_NO_ANSWER:
        return "no answer";
    case PLAIT_CAUSE_CLOSED:
    case EPIPE:
        return "closed by the other end";
    case PLAIT_CAUSE_SILENT:
        return "fell silent";
    case PLAIT_CAUSE_CONGESTED:
        return "far slower than the others of its path";
    case PLAIT_CAUSE_CORRUPT:
        return "corrupt data";
    case PLAIT_CAUSE_NO_GREETING:
        return "connects, but the process does not answer";
    case PLAIT_CAUSE_NOT_PLAIT:
        return "something other than Plait answers";
    case PLAIT_CAUSE_OTHER_PROCESS:
        return "another process answers";
    case PLAIT_CAUSE_OTHER_VERSION:
        return "another version of Plait answers";
    case PLAIT_CAUSE_UNWANTED:
        return "no longer needed";
    case PLAIT_CAUSE_CARD_GAVE_UP:
        return "the card gave up";
    case PLAIT_CAUSE_FAILED_THERE:
        return "it failed at the other end";
    case PLAIT_CAUSE_OVERTAKEN:
        return "a copy that was sent later came first";
    case PLAIT_CAUSE_REVOKED:
        return "it was using the memory of a call that has ended";
    case PLAIT_CAUSE_NO_ROOM:
        return "UCX has long had no room for it";
    case PLAIT_CAUSE_TOO_FAR_AHEAD:
        return "the other end has sent more than this process keeps for calls that it has yet to "
               "make";
    case EMFILE:
        return "too many open files: raise `ulimit -n`";
    default:
        return strerror_r(cause, buffer, bytes);
    }
}

static void log_connection(const plait_connection *connection, plait_log_level level,
                           const char *event, const char *detail)
{
    const plait_pairing *pairing = connection->pairing;
    if (connection->rdma != NULL) {
        plait_log(level, "the queue pair from %s to %s at %s %s%s",
                  net->adapters.cards[pairing->own_nic].name,
                  connection->remote->rdma.ports[pairing->other_nic].name,
                  plait_ip_text(pairing->other_ip).text, event, detail);
        return;
    }
    plait_log(level, "the connection from %s to %s %s%s",
              plait_endpoint_text(connection->own_end).text,
              plait_endpoint_text(connection->other_end).text, event, detail);
}

void plait_connection_report_open(plait_connection *connection)
{
    if (connection->rdma != NULL) {
        log_connection(connection, PLAIT_LOG_INFO, "is open", "");
        return;
    }
    plait_socket_own_end(connection->fd, &connection->own_end);
    plait_socket_other_end(connection->fd, &connection->other_end);
    bool carries = connection->role == PLAIT_ROLE_CARRIER;
    if (carries) {
        connection->pairing->own_ip = connection->own_end.ip;
        connection->pairing->other_ip = connection->other_end.ip;
    }
    log_connection(connection, PLAIT_LOG_INFO, carries ? "is open" : "is a lookout", "");
}

/* The job goes on, and a reset may only be a peer's exit, so most losses are no warning. Corruption
 * is one, once a path: that hardware needs looking at. So is a sender that is past a limit, once.
 */
void plait_connection_report_loss(const plait_connection *connection, int cause)
{
    if (connection->role != PLAIT_ROLE_CARRIER || cause == PLAIT_CAUSE_UNWANTED) {
        return;
    }
    bool warns = cause == PLAIT_CAUSE_CORRUPT && !connection->pairing->was_corrupt;
    connection->pairing->was_corrupt |= warns;
    if (cause == PLAIT_CAUSE_TOO_FAR_AHEAD) {
        warns = !connection->remote->was_too_far_ahead;
        connection->remote->was_too_far_ahead = true;
    }
    char buffer[128];
    log_connection(
        connection, warns ? PLAIT_LOG_WARN : PLAIT_LOG_INFO,
        "is dropped, and what it held is sent again: ", describe(cause, buffer, sizeof buffer));
}

static size_t add_attempts(const plait_remote *remote, plait_text *text)
{
    size_t count = 0;
    PLAIT_EACH (plait_pairing, pairing, &remote->pairings) {
        for (unsigned i = 0; i < pairing->attempt_count; i++) {
            const plait_attempt *attempt = &pairing->attempts[i];
            if (attempt->cause == 0 && i != pairing->next_attempt) {
                continue;
            }
            plait_endpoint to = {attempt->to, remote->card.port};
            plait_text_add(text, "%s%s", count++ == 0 ? "tried " : ", ",
                           plait_endpoint_text(to).text);
            if (attempt->from != NULL) {
                plait_text_add(text, " from %s on %s", plait_ip_text(attempt->from->ip).text,
                               attempt->from->name);
            }
            char buffer[128];
            int cause = attempt->cause != 0 ? attempt->cause : pairing->lost_for;
            plait_text_add(text, " (%s)", describe(cause, buffer, sizeof buffer));
        }
    }
    return count;
}

static void add_no_route(const plait_remote *remote, plait_text *text)
{
    plait_text_add(text, "this host has no route to its port %u at", remote->card.port);
    for (size_t i = 0; i < remote->card.count; i++) {
        plait_ip ip = remote->card.entries[i].ip;
        if (!plait_ip_is_loopback(ip)) {
            plait_text_add(text, " %s", plait_ip_text(ip).text);
        }
    }
    plait_text_add(text, " from");
    for (size_t i = 0; i < net->interfaces.count; i++) {
        plait_text_add(text, " %s", plait_ip_text(net->interfaces.at[i].ip).text);
    }
    plait_text_add(text, "; check the routes, PLAIT_SOCKET_IFNAME and PLAIT_SOCKET_FAMILY");
}

void plait_remote_describe_trouble(const plait_remote *remote, plait_text *text)
{
    plait_net_lock();
    if (plait_remote_has_ended(remote)) {
        plait_text_add(text, "its process has ended");
    } else if (remote->paired_ns == 0) {
        plait_text_add(text, "none of its addresses has been tried");
    } else if (add_attempts(remote, text) == 0) {
        add_no_route(remote, text);
    } else {
        plait_text_add(text, "; check the network, and any firewall: open some ports and name them "
                             "in PLAIT_PORT_RANGE");
    }
    plait_net_unlock();
}
