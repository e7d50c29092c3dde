/* A newcomer finds a reception, on its own host or over the network, and waits there. */
#include "rendezvous/reception.h"

#include "base/log.h"
#include "base/socket.h"
#include "base/system.h"
#include "rendezvous/curfew.h"
#include "rendezvous/dialler.h"
#include "rendezvous/host.h"
#include "rendezvous/id.h"

#include <stdlib.h>
#include <string.h>

#define TURN_NS (50 * PLAIT_MS)
#define POST_CHECK_NS (250 * PLAIT_MS)

/* How long each way is tried before the other has its turn. Never both at once, or one process
 * could be counted twice. */
#define LOCAL_TRY_NS PLAIT_SECOND
#define NETWORK_TRY_NS (2 * PLAIT_SECOND)

typedef struct newcomer {
    const plait_entrance *entrance;
    const plait_settings *settings;
    plait_seat seat; /* For its exit. */
    uint64_t deadline_ns;
    uint64_t warn_ns;
    plait_unique_id id; /* What the post held when the latest call began. */
    uint64_t checked_ns;
    char state[PLAIT_ERROR_BYTES / 2]; /* What it is waiting for, for messages. */
    plait_dialler dialler;
    plait_wait_set wait;
} newcomer;

static plait_text describe_state(newcomer *self)
{
    return plait_text_start(self->state, sizeof self->state);
}

/* Sleeps on what the wait set has. */
static plait_status take_turn(newcomer *self)
{
    const char *place = self->entrance->text;
    if (plait_seat_check_exit(&self->seat) != PLAIT_OK) {
        return plait_fail(PLAIT_ERR_ABORTED, "gave up joining the job at %.300s", place);
    }
    if (plait_now_ns() >= self->deadline_ns) {
        return plait_fail(PLAIT_ERR_TIMEOUT, "joining the job at %.300s timed out: %s", place,
                          self->state);
    }
    if (plait_now_ns() >= self->warn_ns) {
        self->warn_ns = UINT64_MAX;
        plait_log(PLAIT_LOG_WARN, "still waits to join the job at %.300s: %s", place, self->state);
    }
    return plait_wait_run(&self->wait) >= 0 ? PLAIT_OK : plait_fail_errno("cannot wait to join");
}

static void start_turn(newcomer *self)
{
    plait_wait_start(&self->wait, plait_now_ns() + TURN_NS);
}

/* The post follows the job's rank 0, and the one before may be frozen or cut off. */
static bool has_moved(newcomer *self)
{
    const plait_post *post = &self->entrance->post;
    if (!plait_entrance_is_posted(self->entrance) ||
        plait_now_ns() < self->checked_ns + POST_CHECK_NS) {
        return false;
    }
    self->checked_ns = plait_now_ns();
    plait_unique_id found = {0};
    return post->get(post, &found) == PLAIT_OK && memcmp(&found, &self->id, sizeof found) != 0;
}

/* Leaves `*fd` at -1 if nobody answers in time. */
static plait_status dial(newcomer *self, uint64_t span_ns, int *fd)
{
    static const plait_knock knock;
    uint64_t until_ns = plait_now_ns() + span_ns;
    plait_reply reply = {.fd = -1};
    plait_status status = PLAIT_OK;
    while (status == PLAIT_OK && plait_now_ns() < until_ns && !has_moved(self)) {
        status = plait_dialler_step(&self->dialler, &knock, &reply);
        if (status != PLAIT_OK || reply.fd >= 0 || plait_dialler_is_idle(&self->dialler)) {
            break;
        }
        start_turn(self);
        plait_dialler_watch(&self->dialler, &self->wait);
        status = take_turn(self);
    }
    plait_dialler_hang_up(&self->dialler);
    *fd = reply.fd;
    return status;
}

static void add_named_host(newcomer *self, const plait_host_address *address, plait_text *state)
{
    plait_host host;
    if (plait_host_find(address, self->settings, &host) != PLAIT_OK) {
        plait_text_add(state, ": %s", plait_last_error());
    }
    for (size_t i = 0; i < host.count; i++) {
        plait_dialler_add(&self->dialler, (plait_endpoint){host.ips[i], address->ports[0]});
    }
}

static plait_status call(newcomer *self, const plait_venue *venue, int *fd)
{
    bool is_by_post = venue->kind == PLAIT_VENUE_DIRECTORY;
    const plait_secret *secret = is_by_post ? &venue->directory.secret : &venue->secret;
    plait_party party = {plait_random_id(), .rank = PLAIT_NO_RANK};
    plait_dialler_start(&self->dialler, party, secret, 0);
    plait_dialler_add_socket(&self->dialler, PLAIT_RECEPTION_SOCKET, plait_secret_name(secret));
    PLAIT_TRY(dial(self, LOCAL_TRY_NS, fd));
    if (*fd >= 0) {
        return PLAIT_OK;
    }
    char buffer[sizeof self->state];
    plait_text state = plait_text_start(buffer, sizeof buffer);
    plait_text_add(&state, "no member answers");
    plait_dialler_start(&self->dialler, party, secret, 0);
    if (is_by_post) {
        plait_dialler_add_door(&self->dialler, &venue->directory.door);
    } else {
        add_named_host(self, &venue->host, &state);
    }
    PLAIT_TRY(dial(self, NETWORK_TRY_NS, fd));
    if (self->dialler.line_count > 0) {
        plait_dialler_describe(&self->dialler, &state);
    }
    memcpy(self->state, buffer, state.length + 1);
    return PLAIT_OK;
}

static plait_status look_and_call(newcomer *self, int *fd)
{
    const plait_post *post = &self->entrance->post;
    if (!plait_entrance_is_posted(self->entrance)) {
        return call(self, &self->entrance->place.venue, fd);
    }
    plait_venue venue;
    self->id = (plait_unique_id){0};
    PLAIT_TRY(post->get(post, &self->id));
    plait_status status = plait_venue_from_id(&self->id, &venue);
    if (status != PLAIT_OK) {
        plait_text state = describe_state(self);
        plait_text_add(&state, "%s",
                       status == PLAIT_ERR_UNSUPPORTED
                           ? plait_last_error()
                           : "it holds no id. Check that the job runs and calls "
                             "plait_comm_admit(), and that all hosts see the same");
        return PLAIT_OK;
    }
    return call(self, &venue, fd);
}

/* Leaves `*got` short if the reception has closed or moved. */
static plait_status wait_there(newcomer *self, int fd, plait_ticket *ticket, size_t *got)
{
    plait_text state = describe_state(self);
    plait_text_add(&state, "a member has answered, but the job has not called plait_comm_admit()");
    while (plait_receive_part(fd, ticket, sizeof *ticket, got) && *got < sizeof *ticket &&
           !has_moved(self)) {
        start_turn(self);
        plait_wait_for(&self->wait, fd, POLLIN);
        PLAIT_TRY(take_turn(self));
    }
    return PLAIT_OK;
}

static bool is_past_curfew(void)
{
    const char *number = getenv(PLAIT_CURFEW_VARIABLE);
    int fd = number != NULL ? plait_socket_open(SOCK_STREAM) : -1;
    bool has_ended =
        fd >= 0 && plait_socket_connect(fd, PLAIT_CURFEW_SOCKET, strtoull(number, NULL, 16)) == 0 &&
        plait_socket_is_own_user(fd);
    plait_socket_close(fd);
    return has_ended;
}

/* Set-up sizes its tables by these, as it does by a program's own after checking them. */
static plait_status check_ticket(const newcomer *self, const plait_ticket *ticket)
{
    if (ticket->rank >= 0 && ticket->rank < ticket->size && ticket->size <= PLAIT_MAX_RANKS) {
        return PLAIT_OK;
    }
    return plait_fail(PLAIT_ERR_MISMATCH, "the job at %.300s offers rank %d of %d, which cannot be",
                      self->entrance->text, (int)ticket->rank, (int)ticket->size);
}

/* `*fd` is to be closed after an error too. */
static plait_status obtain(newcomer *self, plait_ticket *ticket, int *fd)
{
    for (;;) {
        size_t got = 0;
        PLAIT_TRY(look_and_call(self, fd));
        if (*fd >= 0) {
            PLAIT_TRY(wait_there(self, *fd, ticket, &got));
        }
        if (got == sizeof *ticket && ticket->size != 0) {
            return check_ticket(self, ticket);
        }
        if (got == sizeof *ticket || is_past_curfew()) {
            return plait_fail(PLAIT_ERR_EXCLUDED, "the job at %.300s has ended",
                              self->entrance->text);
        }
        plait_socket_close(*fd);
        *fd = -1;
        start_turn(self);
        PLAIT_TRY(take_turn(self));
    }
}

plait_status plait_ticket_await(const plait_entrance *entrance, const plait_settings *settings,
                                uint64_t deadline_ns, plait_exit *exit, plait_ticket *ticket,
                                int *fd)
{
    newcomer *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return plait_fail_memory("joining");
    }
    uint64_t now_ns = plait_now_ns();
    self->entrance = entrance;
    self->settings = settings;
    self->seat.exit = exit;
    self->deadline_ns = deadline_ns;
    self->warn_ns = plait_time_to_warn(now_ns, plait_max(deadline_ns, now_ns) - now_ns);
    plait_text state = describe_state(self);
    plait_text_add(&state, "no member answers");
    *fd = -1;
    plait_status status = obtain(self, ticket, fd);
    if (status != PLAIT_OK) {
        plait_socket_close(*fd);
    }
    free(self);
    return status;
}
