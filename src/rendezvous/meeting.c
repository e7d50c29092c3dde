/* One rank's part in the two rounds of protocol.h. A rank that has no parent, yet or at all,
 * decides for those below it. So the ranks of one host need nobody else once all have come. */
#include "rendezvous/meeting.h"

#include "base/log.h"
#include "base/system.h"
#include "rendezvous/search.h"
#include "rendezvous/tally.h"
#include "rendezvous/tree.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The top answers at the earliest deadline, and knows who is missing: give its answer time. */
#define GRACE_NS PLAIT_SECOND

/* How long a rank stays after an error, to tell those who come later. It still returns within a
 * second of another's death. */
#define LINGER_NS (700 * PLAIT_MS)

/* For ranks that come twice. */
#define SPARE_CHILDREN 8

typedef struct islands_body {
    plait_secret nonce;
    int32_t islands[PLAIT_MAX_RANKS];
} islands_body;

struct plait_meeting {
    plait_seat seat;
    plait_settings settings;
    uint64_t timeout_ns;
    plait_secret secret;
    islands_body decision;

    /* Of the round that is under way. */
    bool has_opened;
    bool is_over;
    plait_error outcome;
    uint64_t started_ns;
    uint64_t deadline_ns; /* The earliest of any rank from here down. */
    uint64_t warn_ns;
    uint64_t move_check_ns;
    plait_tally tally;
    char *cards;
    size_t card_bytes;

    plait_lobby lobby;
    plait_search search;
    plait_tree tree;
    plait_wait_set wait;
    plait_branch children[];
};

static bool has_parent(const plait_meeting *self)
{
    return self->tree.parent.fd >= 0;
}

static bool has_failed(const plait_meeting *self)
{
    return self->outcome.status != PLAIT_OK;
}

static void set_deadline(plait_meeting *self, uint64_t deadline_ns)
{
    self->deadline_ns = deadline_ns;
    self->tree.until_ns = deadline_ns + GRACE_NS;
}

static void heed_patience(plait_meeting *self, uint64_t patience_ns)
{
    uint64_t deadline_ns = plait_now_ns() + plait_min(patience_ns, PLAIT_FOREVER_NS);
    set_deadline(self, plait_min(self->deadline_ns, deadline_ns));
}

static plait_notice start_notice(const plait_meeting *self, plait_notice_kind kind, size_t bytes)
{
    uint64_t now_ns = plait_now_ns();
    return (plait_notice){
        .kind = kind,
        .bytes = (uint32_t)bytes,
        .rank = self->seat.rank,
        .size = self->seat.size,
        .patience_ns = self->deadline_ns > now_ns ? self->deadline_ns - now_ns : 0,
    };
}

static void send_up(plait_meeting *self, const plait_notice *notice, const void *body)
{
    plait_tree_send(&self->tree, &self->tree.parent, notice, body);
}

/* ---- Errors --------------------------------------------------------------------------------- */

static void send_error(plait_meeting *self, const plait_branch *branch)
{
    plait_notice notice = start_notice(self, PLAIT_NOTICE_ERROR, sizeof self->outcome);
    plait_tree_send(&self->tree, branch, &notice, &self->outcome);
}

/* The first error stands, unless the top sends another. */
static void note_error(plait_meeting *self, plait_status status)
{
    if (status == PLAIT_OK || has_failed(self)) {
        return;
    }
    plait_error_keep(&self->outcome, status);
    send_error(self, &self->tree.parent);
    if (!has_parent(self)) {
        heed_patience(self, LINGER_NS);
    }
}

static void end_with(plait_meeting *self, plait_status status)
{
    note_error(self, status);
    self->is_over = true;
}

static void lose(plait_meeting *self, plait_branch *branch)
{
    bool is_parent = branch == &self->tree.parent;
    plait_branch_close(branch);
    /* A caller may give up just as it is taken in, and come again. */
    if (is_parent || branch->has_spoken) {
        note_error(self, plait_fail(PLAIT_ERR_DEAD, "rank %d went away during set-up",
                                    (int)branch->party.rank));
    }
    if (is_parent) {
        heed_patience(self, LINGER_NS);
        plait_search_resume(&self->search);
    }
}

static bool read_error(plait_meeting *self, const plait_branch *branch, const plait_notice *notice,
                       plait_error *error)
{
    return plait_tree_read_body(&self->tree, branch, notice, error, sizeof *error) &&
           error->status != PLAIT_OK;
}

/* Those that have not spoken yet are still to be counted. */
static void dismiss_children(plait_meeting *self)
{
    for (size_t at = 0; at < self->tree.child_count; at++) {
        if (self->children[at].has_spoken || self->is_over) {
            send_error(self, &self->children[at]);
            plait_branch_close(&self->children[at]);
        }
    }
}

/* ---- Up the tree ---------------------------------------------------------------------------- */

static void take_entry(plait_meeting *self, const plait_notice *entry)
{
    heed_patience(self, entry->patience_ns);
    if (has_parent(self)) {
        send_up(self, entry, NULL);
    } else {
        note_error(self, plait_tally_enter(&self->tally, entry));
    }
}

static void take_card(plait_meeting *self, const plait_notice *notice)
{
    heed_patience(self, notice->patience_ns);
    if (has_parent(self)) {
        send_up(self, notice, self->cards + (size_t)notice->rank * self->card_bytes);
    } else {
        note_error(self, plait_tally_enter(&self->tally, notice));
    }
}

static bool hear_card(plait_meeting *self, plait_branch *child, const plait_notice *notice)
{
    if (notice->rank < 0 || notice->rank >= self->seat.size ||
        !plait_tree_read_body(&self->tree, child, notice,
                              self->cards + (size_t)notice->rank * self->card_bytes,
                              self->card_bytes)) {
        return false;
    }
    take_card(self, notice);
    return true;
}

static bool hear_child(plait_meeting *self, plait_branch *child, plait_notice *notice)
{
    plait_error error;
    switch (notice->kind) {
    case PLAIT_NOTICE_ENTRY:
        if (self->has_opened) {
            note_error(self,
                       plait_fail(PLAIT_ERR_MISMATCH,
                                  "rank %d joined twice: give each its own number", notice->rank));
            return true;
        }
        /* The steward is the last to do this, so its name stays. */
        notice->host = child->is_local ? self->lobby.self.name : notice->host;
        take_entry(self, notice);
        return notice->bytes == 0;
    case PLAIT_NOTICE_CARD:
        return self->has_opened && hear_card(self, child, notice);
    case PLAIT_NOTICE_ERROR:
        if (!read_error(self, child, notice, &error)) {
            return false;
        }
        note_error(self, plait_error_raise(&error));
        return true;
    default:
        return false;
    }
}

/* Tells a new parent all that this rank has gathered. */
static void attach(plait_meeting *self, const plait_reply *parent)
{
    const plait_tally *tally = &self->tally;
    self->tree.parent = (plait_branch){.fd = parent->fd, .party = parent->party};
    for (int rank = 0; rank < tally->size; rank++) {
        if (!tally->missing[rank]) {
            plait_notice entry = start_notice(self, PLAIT_NOTICE_ENTRY, 0);
            entry.rank = rank;
            entry.host = tally->host[rank];
            entry.island = tally->island[rank];
            send_up(self, &entry, NULL);
        }
    }
    if (has_failed(self)) {
        send_error(self, &self->tree.parent);
        self->is_over = true;
    }
}

/* ---- Down the tree -------------------------------------------------------------------------- */

/* Before any rank is told, so that one which uses the venue again cannot reach this meeting. */
static void stop_listening(plait_meeting *self)
{
    plait_lobby_close(&self->lobby);
    plait_search_stop(&self->search);
    if (self->has_opened || has_failed(self)) {
        plait_search_free_port(&self->search);
    }
}

static size_t decision_bytes(const plait_meeting *self)
{
    return offsetof(islands_body, islands) + (size_t)self->seat.size * sizeof(int32_t);
}

static size_t table_bytes(const plait_meeting *self)
{
    return (size_t)self->seat.size * self->card_bytes;
}

static void announce(plait_meeting *self)
{
    stop_listening(self);
    if (self->has_opened) {
        plait_notice table = start_notice(self, PLAIT_NOTICE_TABLE, table_bytes(self));
        plait_tree_send_down(&self->tree, &table, self->cards);
    } else {
        plait_notice islands = start_notice(self, PLAIT_NOTICE_ISLANDS, decision_bytes(self));
        plait_tree_send_down(&self->tree, &islands, &self->decision);
    }
    self->is_over = true;
}

static bool are_islands(const int32_t *islands, int size)
{
    for (int rank = 0; rank < size; rank++) {
        if (islands[rank] < 0 || islands[rank] > rank || islands[islands[rank]] != islands[rank]) {
            return false;
        }
    }
    return true;
}

/* An error that this rank has sent up may have come too late for the top. After the first round the
 * top still hears of it. After the second, the communicator finds a death by itself. */
static bool hear_parent(plait_meeting *self, plait_branch *parent, plait_notice *notice)
{
    plait_error error;
    switch (notice->kind) {
    case PLAIT_NOTICE_ISLANDS:
        if (self->has_opened ||
            !plait_tree_read_body(&self->tree, parent, notice, &self->decision,
                                  decision_bytes(self)) ||
            !are_islands(self->decision.islands, self->seat.size)) {
            return false;
        }
        if (!has_failed(self)) {
            announce(self);
        }
        return true;
    case PLAIT_NOTICE_TABLE:
        if (!self->has_opened ||
            !plait_tree_read_body(&self->tree, parent, notice, self->cards, table_bytes(self))) {
            return false;
        }
        self->outcome.status = PLAIT_OK;
        announce(self);
        return true;
    case PLAIT_NOTICE_ERROR:
        if (!read_error(self, parent, notice, &error)) {
            return false;
        }
        self->outcome = error;
        self->is_over = true;
        return true;
    default:
        return false;
    }
}

/* ---- A round -------------------------------------------------------------------------------- */

typedef bool hear_fn(plait_meeting *self, plait_branch *branch, plait_notice *notice);

static void drain(plait_meeting *self, plait_branch *branch, hear_fn *hear)
{
    while (!self->is_over) {
        plait_notice notice;
        plait_heard heard = plait_tree_listen(&self->tree, branch, &notice);
        if (heard == PLAIT_HEARD_NOTHING) {
            return;
        }
        if (heard == PLAIT_HEARD_END || !hear(self, branch, &notice)) {
            lose(self, branch);
        }
    }
}

static void admit(void *context, const plait_caller *caller)
{
    plait_meeting *self = context;
    plait_tree_admit(&self->tree, caller);
}

static bool is_searching(const plait_meeting *self)
{
    return !self->has_opened && !has_parent(self) && !self->is_over;
}

static void serve_callers(plait_meeting *self)
{
    plait_status status = plait_lobby_serve(&self->lobby, admit, self);
    if (status == PLAIT_ERR_SYSTEM) {
        end_with(self, status);
    } else {
        note_error(self, status);
    }
}

static void search_for_parent(plait_meeting *self)
{
    plait_reply parent;
    plait_status status = plait_search_step(&self->search, !self->tally.missing[0], &parent);
    if (status == PLAIT_ERR_SYSTEM) {
        end_with(self, status);
    } else if (status != PLAIT_OK) {
        note_error(self, status);
    } else if (parent.fd >= 0) {
        attach(self, &parent);
    }
}

static void check_for_move(plait_meeting *self)
{
    const plait_venue *venue = &self->seat.venue;
    if (venue->has_moved == NULL || plait_now_ns() < self->move_check_ns) {
        return;
    }
    if (venue->has_moved(venue->context)) {
        plait_error_keep(
            &self->outcome,
            plait_fail(
                PLAIT_ERR_ABORTED,
                "the id was replaced during set-up: give each job a file or a key of its own"));
        self->is_over = true;
    }
    uint64_t now_ns = plait_now_ns();
    self->move_check_ns = now_ns + plait_pause_after(now_ns - self->started_ns);
}

static const char *describe_wait(const plait_meeting *self, const char *verb, char *buffer)
{
    plait_text text = plait_text_start(buffer, PLAIT_ERROR_BYTES);
    plait_text_add_ranks(&text, self->tally.missing, self->seat.size);
    plait_text_add(&text, " %s", verb);
    if (!self->has_opened) {
        plait_search_describe(&self->search, &text);
    }
    return buffer;
}

static plait_status fail_late(const plait_meeting *self)
{
    char buffer[PLAIT_ERROR_BYTES];
    double seconds = plait_ns_to_seconds(self->deadline_ns - self->started_ns);
    if (has_parent(self)) {
        return plait_fail(PLAIT_ERR_TIMEOUT,
                          "set-up timed out after %.4g s: rank %d does not answer", seconds,
                          (int)self->tree.parent.party.rank);
    }
    const char *verb = self->has_opened ? "joined, but did not go on" : "did not join";
    return plait_fail(PLAIT_ERR_TIMEOUT, "set-up timed out after %.4g s: %s", seconds,
                      describe_wait(self, verb, buffer));
}

static void warn_if_due(plait_meeting *self)
{
    char buffer[PLAIT_ERROR_BYTES];
    if (plait_now_ns() < self->warn_ns) {
        return;
    }
    self->warn_ns = UINT64_MAX;
    if (is_searching(self) && !has_failed(self)) {
        plait_log(PLAIT_LOG_WARN, "set-up still waits for %s",
                  describe_wait(self, "to join", buffer));
    }
}

static void decide(plait_meeting *self)
{
    const plait_tally *tally = &self->tally;
    if (has_failed(self)) {
        self->is_over = self->has_opened || tally->entries >= tally->largest_size ||
                        self->outcome.status == PLAIT_ERR_ABORTED;
        if (!self->is_over) {
            dismiss_children(self);
        }
    } else if (tally->entries == tally->size) {
        if (!self->has_opened) {
            plait_random(&self->decision.nonce, sizeof self->decision.nonce);
            plait_tally_find_islands(tally, self->decision.islands);
        }
        announce(self);
    }
}

static uint64_t time_to_give_up(const plait_meeting *self)
{
    return self->deadline_ns + (has_parent(self) ? GRACE_NS : 0);
}

static void do_what_can_be_done(plait_meeting *self)
{
    drain(self, &self->tree.parent, hear_parent);
    if (!self->is_over) {
        serve_callers(self);
    }
    for (size_t at = 0; at < self->tree.child_count; at++) {
        drain(self, &self->children[at], hear_child);
    }
    if (!self->is_over && !has_parent(self)) {
        decide(self);
    }
    if (is_searching(self)) {
        search_for_parent(self);
    }
    if (is_searching(self)) {
        check_for_move(self);
    }
    if (!self->is_over && plait_now_ns() >= time_to_give_up(self)) {
        end_with(self, fail_late(self));
    }
    warn_if_due(self);
}

static void wait_for_more(plait_meeting *self)
{
    plait_wait_start(&self->wait, plait_min(time_to_give_up(self), self->warn_ns));
    plait_lobby_watch(&self->lobby, &self->wait);
    plait_tree_watch(&self->tree, &self->wait);
    if (is_searching(self)) {
        plait_search_watch(&self->search, &self->wait);
        if (self->seat.venue.has_moved != NULL) {
            plait_wait_until(&self->wait, self->move_check_ns);
        }
    }
    if (plait_wait_run(&self->wait) < 0) {
        end_with(self, plait_fail_errno("rank %d cannot wait for the others", self->seat.rank));
    }
}

static void start_round(plait_meeting *self, uint64_t waited_ns)
{
    self->is_over = false;
    self->started_ns = plait_now_ns() - waited_ns;
    self->warn_ns = plait_time_to_warn(self->started_ns, self->timeout_ns);
    set_deadline(self, self->started_ns + self->timeout_ns);
    plait_tally_start(&self->tally, self->seat.rank, self->seat.size);
}

static plait_status run_round(plait_meeting *self)
{
    while (!self->is_over) {
        do_what_can_be_done(self);
        if (!self->is_over) {
            wait_for_more(self);
        }
    }
    if (has_failed(self)) {
        stop_listening(self);
        dismiss_children(self);
    }
    return plait_error_raise(&self->outcome);
}

/* ---- The two rounds ------------------------------------------------------------------------- */

/* Process numbers repeat between containers, and a random number is inherited by fork(). */
static uint64_t process_name(void)
{
    static _Atomic uint64_t drawn;
    uint64_t none = 0;
    atomic_compare_exchange_strong(&drawn, &none, plait_random_id());
    return plait_mix(atomic_load(&drawn), (uint64_t)getpid());
}

/* The settings can divide a host further. */
static uint64_t island_within_host(const plait_settings *settings)
{
    if (settings->value[PLAIT_SETTING_SHM_DISABLE] != 0) {
        return process_name();
    }
    char buffer[PLAIT_SETTING_TEXT_BYTES];
    return plait_mix_text(0, plait_setting_text(PLAIT_SETTING_HOST_ID, buffer));
}

/* Fresh for each meeting, so that no process of an earlier one at this venue knows it. */
static void derive_secret(plait_meeting *self)
{
    plait_secret parts[] = {self->seat.venue.secret, self->decision.nonce};
    plait_secret_derive("plait job", parts, sizeof parts, &self->secret);
}

plait_status plait_meeting_open(const plait_seat *seat, const plait_settings *settings,
                                uint64_t timeout_ns, plait_meeting **meeting)
{
    size_t most_children = (size_t)seat->size + SPARE_CHILDREN;
    plait_meeting *self = calloc(1, sizeof *self + most_children * sizeof self->children[0]);
    if (self == NULL) {
        return plait_fail_memory("set-up");
    }
    self->seat = *seat;
    self->settings = *settings;
    self->timeout_ns = timeout_ns;
    self->tree =
        (plait_tree){.parent.fd = -1, .children = self->children, .capacity = most_children};
    plait_lobby_start(&self->lobby, (plait_party){plait_random_id(), seat->rank},
                      &seat->venue.secret);
    plait_search_start(&self->search, &self->seat, &self->settings, &self->lobby);

    start_round(self, seat->waited_ns);
    plait_notice entry = start_notice(self, PLAIT_NOTICE_ENTRY, 0);
    entry.host = self->lobby.self.name;
    entry.island = island_within_host(settings);
    take_entry(self, &entry);
    plait_status status = run_round(self);
    if (status != PLAIT_OK) {
        plait_meeting_close(self);
        return status;
    }
    derive_secret(self);
    self->has_opened = true;
    *meeting = self;
    return PLAIT_OK;
}

const int32_t *plait_meeting_islands(const plait_meeting *meeting)
{
    return meeting->decision.islands;
}

const plait_secret *plait_meeting_secret(const plait_meeting *meeting)
{
    return &meeting->secret;
}

plait_status plait_meeting_exchange(plait_meeting *meeting, plait_status own_status,
                                    const void *own_card, void *cards, size_t card_bytes)
{
    int rank = meeting->seat.rank;
    start_round(meeting, 0);
    if (own_status != PLAIT_OK) {
        if (meeting->seat.size > 1) {
            plait_set_error("rank %d cannot join: %s", rank, plait_last_error());
        }
        end_with(meeting, own_status);
        return run_round(meeting);
    }
    meeting->cards = cards;
    meeting->card_bytes = card_bytes;
    memcpy(meeting->cards + (size_t)rank * card_bytes, own_card, card_bytes);
    plait_notice notice = start_notice(meeting, PLAIT_NOTICE_CARD, card_bytes);
    take_card(meeting, &notice);
    return run_round(meeting);
}

void plait_meeting_close(plait_meeting *meeting)
{
    stop_listening(meeting);
    plait_tree_close(&meeting->tree);
    free(meeting);
}
