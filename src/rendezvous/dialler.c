#include "rendezvous/dialler.h"

#include "link/ip/sockets.h"

#include <errno.h>
#include <string.h>

#define FIRST_PAUSE_NS (200 * PLAIT_US)
#define LONGEST_LOCAL_PAUSE_NS (20 * PLAIT_MS)
#define LONGEST_PAUSE_NS (200 * PLAIT_MS)

/* Whoever is there is none of this job, and is left in peace for longer. */
#define STRANGER_PAUSE_NS (500 * PLAIT_MS)

/* The kernel would go on with ever longer gaps, and miss the moment when a host comes up. */
#define TRY_NS (5 * PLAIT_SECOND)

#define MOST_LINES_DESCRIBED 6

static void close_line(plait_line *line)
{
    plait_socket_close(line->fd);
    line->fd = -1;
    line->next_ns = 0;
}

void plait_dialler_hang_up(plait_dialler *dialler)
{
    for (size_t i = 0; i < dialler->line_count; i++) {
        close_line(&dialler->lines[i]);
    }
    dialler->knocking = NULL;
}

void plait_dialler_start(plait_dialler *dialler, plait_party self, const plait_secret *secret,
                         uint64_t wanted)
{
    plait_dialler_hang_up(dialler);
    dialler->self = self;
    dialler->secret = *secret;
    dialler->wanted = wanted;
    dialler->socket_kind = NULL;
    dialler->line_count = 0;
}

void plait_dialler_add(plait_dialler *dialler, plait_endpoint endpoint)
{
    if (dialler->line_count < PLAIT_DIALLER_LINES) {
        dialler->lines[dialler->line_count++] =
            (plait_line){.endpoint = endpoint, .fd = -1, .pause_ns = FIRST_PAUSE_NS};
    }
}

void plait_dialler_add_socket(plait_dialler *dialler, const char *kind, uint64_t name)
{
    dialler->socket_kind = kind;
    dialler->socket_name = name;
    plait_dialler_add(dialler, (plait_endpoint){.port = 0});
}

void plait_dialler_add_door(plait_dialler *dialler, const plait_door *door)
{
    for (size_t i = 0; i < plait_min(door->count, PLAIT_DOOR_ADDRESSES); i++) {
        plait_dialler_add(dialler, (plait_endpoint){door->ips[i], door->port});
    }
}

void plait_dialler_watch(const plait_dialler *dialler, plait_wait_set *set)
{
    if (dialler->knocking != NULL) {
        plait_wait_for(set, dialler->knocking->fd, POLLIN);
        return;
    }
    for (size_t i = 0; i < dialler->line_count; i++) {
        const plait_line *line = &dialler->lines[i];
        plait_wait_for(set, line->fd, plait_handshake_events(&line->shake));
        plait_wait_until(set, line->next_ns);
    }
}

static void fail_line(plait_dialler *dialler, plait_line *line, plait_snag snag)
{
    line->snag = snag;
    line->cause = errno;
    close_line(line);
    bool is_local = dialler->socket_kind != NULL;
    bool is_stranger = snag != PLAIT_SNAG_SYSTEM && snag != PLAIT_SNAG_SILENCE;
    line->next_ns = plait_now_ns() + (is_stranger ? STRANGER_PAUSE_NS : line->pause_ns);
    line->pause_ns =
        plait_min(2 * line->pause_ns, is_local ? LONGEST_LOCAL_PAUSE_NS : LONGEST_PAUSE_NS);
    dialler->knocking = NULL;
}

static int connect_locally(const plait_dialler *dialler)
{
    int fd = plait_socket_open(SOCK_STREAM);
    if (fd >= 0 && plait_socket_connect(fd, dialler->socket_kind, dialler->socket_name) < 0) {
        plait_socket_close(fd);
        return -1;
    }
    return fd;
}

static void dial(plait_dialler *dialler, plait_line *line)
{
    bool is_local = dialler->socket_kind != NULL;
    line->fd = is_local ? connect_locally(dialler) : plait_dial(NULL, line->endpoint);
    if (line->fd < 0) {
        fail_line(dialler, line, PLAIT_SNAG_SYSTEM);
        return;
    }
    if (is_local && !plait_socket_is_own_user(line->fd)) {
        fail_line(dialler, line, PLAIT_SNAG_OTHER_USER);
        return;
    }
    if (!is_local) {
        plait_socket_keep_alive_patiently(line->fd);
    }
    plait_note note = plait_party_to_note(dialler->self);
    plait_handshake_dial(&line->shake, PLAIT_PURPOSE_MEETING, &note, &dialler->secret);
    line->next_ns = is_local ? UINT64_MAX : plait_now_ns() + TRY_NS;
}

/* Two hosts may have the same address, so even a party that knows the secret can be the wrong one.
 */
static void knock_on(plait_dialler *dialler, plait_line *line, const plait_knock *knock)
{
    plait_party other = plait_party_from_note(line->shake.other.note);
    if (other.name == dialler->self.name) {
        fail_line(dialler, line, PLAIT_SNAG_SELF);
    } else if (plait_attempts_differ(other, dialler->self)) {
        fail_line(dialler, line, PLAIT_SNAG_OTHER_ATTEMPT);
    } else if (dialler->wanted != 0 && other.name != dialler->wanted) {
        fail_line(dialler, line, PLAIT_SNAG_OTHER_PARTY);
    } else if (!plait_send_now(line->fd, knock, sizeof *knock)) {
        fail_line(dialler, line, PLAIT_SNAG_SYSTEM);
    } else {
        int fd = line->fd;
        line->fd = -1;
        plait_dialler_hang_up(dialler);
        line->fd = fd;
        line->snag = PLAIT_SNAG_SILENCE;
        dialler->knocking = line;
        dialler->answer_bytes = 0;
    }
}

static plait_status advance(plait_dialler *dialler, plait_line *line, const plait_knock *knock)
{
    switch (plait_handshake_drive(&line->shake, line->fd, (plait_keyring){NULL, 0})) {
    case PLAIT_HANDSHAKE_GOING:
        if (plait_now_ns() >= line->next_ns) {
            fail_line(dialler, line, PLAIT_SNAG_SILENCE);
        }
        break;
    case PLAIT_HANDSHAKE_DONE:
        knock_on(dialler, line, knock);
        break;
    case PLAIT_HANDSHAKE_OTHER_VERSION:
        fail_line(dialler, line, PLAIT_SNAG_OTHER_PARTY);
        return plait_fail_other_version(&line->shake);
    case PLAIT_HANDSHAKE_WRONG_SECRET:
        fail_line(dialler, line, PLAIT_SNAG_SECRET);
        break;
    case PLAIT_HANDSHAKE_JUNK:
        fail_line(dialler, line, PLAIT_SNAG_JUNK);
        break;
    default:
        fail_line(dialler, line, PLAIT_SNAG_SYSTEM);
    }
    return PLAIT_OK;
}

static void await_answer(plait_dialler *dialler, plait_reply *reply)
{
    plait_line *line = dialler->knocking;
    if (!plait_receive_part(line->fd, &dialler->answer, sizeof dialler->answer,
                            &dialler->answer_bytes)) {
        errno = EPIPE;
        fail_line(dialler, line, PLAIT_SNAG_SYSTEM);
    } else if (dialler->answer_bytes == sizeof dialler->answer) {
        *reply =
            (plait_reply){line->fd, plait_party_from_note(line->shake.other.note), dialler->answer};
        line->fd = -1;
        dialler->knocking = NULL;
    }
}

plait_status plait_dialler_step(plait_dialler *dialler, const plait_knock *knock,
                                plait_reply *reply)
{
    reply->fd = -1;
    for (size_t i = 0; i < dialler->line_count && dialler->knocking == NULL; i++) {
        plait_line *line = &dialler->lines[i];
        if (line->fd < 0 && plait_now_ns() >= line->next_ns) {
            dial(dialler, line);
        }
        if (line->fd >= 0) {
            PLAIT_TRY(advance(dialler, line, knock));
        }
    }
    if (dialler->knocking != NULL) {
        await_answer(dialler, reply);
    }
    return PLAIT_OK;
}

bool plait_dialler_is_idle(const plait_dialler *dialler)
{
    for (size_t i = 0; i < dialler->line_count; i++) {
        if (dialler->lines[i].fd >= 0) {
            return false;
        }
    }
    return true;
}

/* ---- What to tell the user ------------------------------------------------------------------ */

/* Ordered by how much each says of the cause. */
typedef enum finding {
    FOUND_NO_ROUTE,
    FOUND_NOBODY,
    FOUND_SILENCE,
    FOUND_JUNK,
    FOUND_OTHER_JOB
} finding;

static const char *const advice[] = {
    [FOUND_NO_ROUTE] = "Check that the hosts share a network, and choose it with "
                       "PLAIT_SOCKET_IFNAME",
    [FOUND_NOBODY] = "Nothing listens there: check the address, that the process is running, and "
                     "that no firewall rejects the port (see PLAIT_PORT_RANGE)",
    [FOUND_SILENCE] = "A firewall may block the port: open a range and set PLAIT_PORT_RANGE to "
                      "it. Or the address is wrong, or the process is stopped",
    [FOUND_JUNK] = "Another program has the port: choose a free one",
    [FOUND_OTHER_JOB] = "Give all ranks the same PLAIT_SECRET, end what is left of an earlier "
                        "attempt, or choose another port",
};

static finding describe_line(const plait_line *line, plait_text *text)
{
    char buffer[128];
    plait_text_add(text, "%s (", plait_endpoint_text(line->endpoint).text);
    switch (line->snag) {
    case PLAIT_SNAG_SILENCE:
        plait_text_add(text, "no answer)");
        return FOUND_SILENCE;
    case PLAIT_SNAG_SECRET:
        plait_text_add(text, "Plait with another secret)");
        return FOUND_OTHER_JOB;
    case PLAIT_SNAG_OTHER_ATTEMPT:
        plait_text_add(text, "Plait of another run, by its launcher's variables)");
        return FOUND_OTHER_JOB;
    case PLAIT_SNAG_JUNK:
        plait_text_add(text, "not Plait)");
        return FOUND_JUNK;
    case PLAIT_SNAG_SYSTEM:
        if (line->cause == EPIPE || line->cause == ECONNRESET) {
            plait_text_add(text, "hung up)");
            return FOUND_JUNK;
        }
        plait_text_add(text, "%s)", strerror_r(line->cause, buffer, sizeof buffer));
        return line->cause == ECONNREFUSED ? FOUND_NOBODY : FOUND_NO_ROUTE;
    default:
        plait_text_add(text, "another process)");
        return FOUND_NO_ROUTE;
    }
}

void plait_dialler_describe(const plait_dialler *dialler, plait_text *text)
{
    if (dialler->socket_kind != NULL) {
        plait_text_add(text, " on this host. Its process may be stopped");
        return;
    }
    if (dialler->line_count == 0) {
        plait_text_add(text, ", which has no network address. The ranks must then be on its host "
                             "and in its network namespace");
        return;
    }
    finding best = FOUND_NO_ROUTE;
    for (size_t i = 0; i < dialler->line_count; i++) {
        char unseen[128];
        plait_text elsewhere = plait_text_start(unseen, sizeof unseen);
        plait_text *where = i < MOST_LINES_DESCRIBED ? text : &elsewhere;
        plait_text_add(where, i == 0 ? " at " : ", ");
        best = (finding)plait_max(best, describe_line(&dialler->lines[i], where));
    }
    if (dialler->line_count > MOST_LINES_DESCRIBED) {
        plait_text_add(text, " and %zu more", dialler->line_count - MOST_LINES_DESCRIBED);
    }
    plait_text_add(text, ". %s", advice[best]);
}
