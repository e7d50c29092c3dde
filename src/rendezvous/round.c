/* One round of a meeting at one rank: it listens, searches and waits until the round is over. A
 * rank that has no parent, yet or at all, decides for those below it. So the ranks of one host need
 * nobody else once all have come. */
#include "rendezvous/attendance.h"

#include "base/log.h"
#include "base/system.h"

/* Nearly every rank finds its parent sooner than this. Until then it does not ask a store, which
 * serves one rank at a time, for the id that it has just read there. */
#define FIRST_MOVE_CHECK_NS (50 * PLAIT_MS)

static void admit(void *context, const plait_caller *caller)
{
    plait_meeting *self = context;
    plait_tree_admit(&self->tree, caller);
}

static bool is_searching(const plait_meeting *self)
{
    return !self->has_opened && !plait_meeting_has_parent(self) && !self->is_over;
}

static void serve_callers(plait_meeting *self)
{
    plait_status status = plait_lobby_serve(&self->lobby, admit, self);
    if (status == PLAIT_ERR_SYSTEM) {
        plait_meeting_end_with(self, status);
    } else {
        plait_meeting_note_error(self, status);
    }
}

static void search_for_parent(plait_meeting *self)
{
    plait_reply parent;
    plait_status status = plait_search_step(&self->search, !self->tally.missing[0], &parent);
    if (status == PLAIT_ERR_SYSTEM) {
        plait_meeting_end_with(self, status);
    } else if (status != PLAIT_OK) {
        plait_meeting_note_error(self, status);
    } else if (parent.fd >= 0) {
        plait_meeting_attach(self, &parent);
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

static void check_for_exit(plait_meeting *self)
{
    plait_status status = plait_seat_check_exit(&self->seat);
    if (status != PLAIT_OK) {
        plait_meeting_end_with(self, status);
    }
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
    if (plait_meeting_has_parent(self)) {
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
    if (is_searching(self) && !plait_meeting_has_failed(self)) {
        plait_log(PLAIT_LOG_WARN, "set-up still waits for %s",
                  describe_wait(self, "to join", buffer));
    }
}

static void announce_cards(plait_meeting *self)
{
    if (plait_deck_pack(&self->deck, self->cards, (size_t)self->seat.size, self->card_bytes,
                        self->card_bytes)) {
        plait_meeting_announce(self);
    } else {
        plait_meeting_end_with(self, plait_fail_memory("the cards of all ranks"));
    }
}

static void announce_islands(plait_meeting *self)
{
    plait_random(&self->decision.nonce, sizeof self->decision.nonce);
    plait_tally_find_islands(&self->tally, self->decision.islands);
    plait_meeting_announce(self);
}

static void decide(plait_meeting *self)
{
    const plait_tally *tally = &self->tally;
    if (plait_meeting_has_failed(self)) {
        self->is_over = self->has_opened || tally->entries >= tally->largest_size ||
                        self->outcome.status == PLAIT_ERR_ABORTED;
        if (!self->is_over) {
            plait_meeting_dismiss_children(self);
        }
    } else if (tally->entries == tally->size && self->has_opened) {
        announce_cards(self);
    } else if (tally->entries == tally->size) {
        announce_islands(self);
    }
}

static uint64_t time_to_give_up(const plait_meeting *self)
{
    return self->deadline_ns + (plait_meeting_has_parent(self) ? PLAIT_MEETING_GRACE_NS : 0);
}

static void do_what_can_be_done(plait_meeting *self)
{
    plait_meeting_hear_parent(self);
    if (!self->is_over) {
        serve_callers(self);
    }
    plait_meeting_hear_children(self);
    if (!self->is_over && !plait_meeting_has_parent(self)) {
        decide(self);
    }
    if (is_searching(self)) {
        search_for_parent(self);
    }
    if (is_searching(self)) {
        check_for_move(self);
    }
    const plait_exit *exit = self->seat.exit;
    if (!self->is_over && (!self->has_opened || (exit != NULL && exit->outlasts_entry))) {
        check_for_exit(self);
    }
    if (!self->is_over && plait_now_ns() >= time_to_give_up(self)) {
        plait_meeting_end_with(self, fail_late(self));
    }
    warn_if_due(self);
}

static void wait_for_more(plait_meeting *self)
{
    plait_wait_start(&self->wait, plait_min(time_to_give_up(self), self->warn_ns));
    plait_wait_until(&self->wait, plait_seat_next_look_ns(&self->seat));
    plait_lobby_watch(&self->lobby, &self->wait);
    plait_tree_watch(&self->tree, &self->wait);
    if (is_searching(self)) {
        plait_search_watch(&self->search, &self->wait);
        if (self->seat.venue.has_moved != NULL) {
            plait_wait_until(&self->wait, self->move_check_ns);
        }
    }
    if (plait_wait_run(&self->wait) < 0) {
        plait_meeting_end_with(
            self, plait_fail_errno("rank %d cannot wait for the others", self->seat.rank));
    }
}

void plait_meeting_start_round(plait_meeting *self, uint64_t waited_ns)
{
    self->is_over = false;
    self->started_ns = plait_now_ns() - waited_ns;
    self->warn_ns = plait_time_to_warn(self->started_ns, self->timeout_ns);
    self->move_check_ns = plait_now_ns() + FIRST_MOVE_CHECK_NS;
    plait_meeting_set_deadline(self, self->started_ns + self->timeout_ns);
    plait_tally_start(&self->tally, self->seat.rank, self->seat.size);
}

plait_status plait_meeting_run_round(plait_meeting *self)
{
    while (!self->is_over) {
        do_what_can_be_done(self);
        if (!self->is_over) {
            wait_for_more(self);
        }
    }
    if (plait_meeting_has_failed(self)) {
        plait_meeting_stop_listening(self);
        plait_meeting_dismiss_children(self);
    }
    return plait_error_raise(&self->outcome);
}
