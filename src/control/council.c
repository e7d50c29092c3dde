#include "control/council.h"

#include "agree/packing.h"
#include "base/log.h"
#include "control/contacts.h"
#include "control/courier.h"
#include "control/failure.h"
#include "control/herald.h"
#include "control/registry.h"
#include "control/rift.h"
#include "control/thread.h"
#include "control/will.h"

#include <stdlib.h>

/* All but the bell is under the registry's mutex. */
struct plait_council {
    plait_agreement agreement;
    uint64_t attended_epoch;
    plait_watch *ward;
    plait_rift_search rift_search;
    bool is_awaited;
    plait_doorbell bell; /* Rings when the wait for a decision is over. */
};

typedef struct motion {
    plait_note note;
    uint64_t reader_token;
    int32_t writer;
    int32_t is_question;
    plait_packed_knowledge packed; /* Last, and cut short. */
} motion;

_Static_assert(sizeof(motion) <= PLAIT_LETTER_BYTES, "a motion is one letter");

/* Null without memory. */
static plait_council *convene(plait_watch *watch)
{
    if (watch->council == NULL) {
        watch->council = calloc(1, sizeof *watch->council);
        if (watch->council != NULL) {
            plait_agreement_start(&watch->council->agreement, watch->rank, watch->size);
        }
    }
    return watch->council;
}

static const char *list_ranks(const plait_watch *watch, const plait_set *ranks, char *buffer)
{
    plait_text text = plait_text_start(buffer, PLAIT_ERROR_BYTES);
    plait_text_add_set(&text, ranks, watch->size);
    return buffer;
}

/* ---- Wills ---------------------------------------------------------------------------------- */

/* Of a member that is gone; null if it may have decided what this rank cannot learn. */
static const plait_decision *find_will(const plait_watch *watch, const plait_member *member,
                                       const plait_decision *last, plait_decision *room)
{
    if (!plait_member_is_remote(member)) {
        plait_will_read(member->board, watch->size, room);
        return room;
    }
    return plait_contact_ended_by_epoch(&member->contact, last->epoch) ? last : NULL;
}

static void note_departures(const plait_watch *watch)
{
    plait_agreement *agreement = &watch->council->agreement;
    PLAIT_EACH_MEMBER (member, watch) {
        int rank = member->rank;
        if (!plait_set_has(&agreement->known.proven, rank) && plait_member_is_gone(member)) {
            plait_decision room;
            plait_agreement_note_gone(agreement, rank,
                                      find_will(watch, member, &agreement->known.last, &room));
        }
    }
    if (atomic_load(&watch->is_abandoned)) {
        plait_agreement_dismiss(agreement, watch->rank);
    }
    plait_will_write(watch->board, watch->size, &agreement->known.last);
}

/* ---- The control thread's part -------------------------------------------------------------- */

void plait_council_hear(const plait_note_buffer *buffer, size_t bytes)
{
    const motion *heard = (const motion *)buffer;
    plait_knowledge known;
    if (bytes < offsetof(motion, packed) ||
        !plait_knowledge_unpack(&heard->packed, bytes - offsetof(motion, packed), &known)) {
        return;
    }
    plait_watch *watch = plait_registry_find(heard->reader_token);
    if (watch == NULL || !plait_watch_is_live(watch) || heard->writer < 0 ||
        heard->writer >= watch->size || !plait_knowledge_fits(&known, watch->size) ||
        convene(watch) == NULL) {
        return;
    }
    plait_agreement_hear(&watch->council->agreement, heard->writer, &known,
                         heard->is_question != 0);
}

static void send_motions(plait_watch *watch)
{
    plait_agreement *agreement = &watch->council->agreement;
    if (plait_set_at(&agreement->readers, 0) < 0) {
        return;
    }
    motion sent = {.note.subject = PLAIT_ABOUT_MOTION, .writer = watch->rank};
    size_t bytes = offsetof(motion, packed) + plait_knowledge_pack(&agreement->known, &sent.packed);
    bool is_question = false;
    int reader;
    while ((reader = plait_agreement_take_reader(agreement, &is_question)) >= 0) {
        const plait_member *member = plait_watch_meet(watch, reader);
        if (member == NULL) {
            continue;
        }
        sent.reader_token = member->token;
        sent.is_question = is_question;
        plait_courier_send(member->process.process_id, member->contact.remote, &sent.note, bytes);
    }
}

static bool is_upset(const plait_agreement *agreement)
{
    plait_set candidates = plait_agreement_candidates(agreement);
    return plait_agreement_is_out(agreement) ||
           !plait_set_covers(&candidates, &agreement->known.last.members) ||
           (agreement->known.offer.vetoes & PLAIT_VETO_UNREADY) != 0;
}

static bool is_wait_over(const plait_council *council)
{
    const plait_agreement *agreement = &council->agreement;
    return agreement->known.last.epoch > council->attended_epoch ||
           plait_agreement_is_out(agreement) || plait_agreement_is_hopeless(agreement);
}

/* Newcomers are in no roll call, so it takes a verdict to tell that one has fallen silent. One
 * from before the ward may be about a rank that has woken since, and is now coming back. */
static bool has_silent_rank(const plait_watch *ward, uint64_t now_ns)
{
    plait_finding warning;
    if (!atomic_load(&ward->attached) || !plait_herald_find_warning(now_ns, &warning)) {
        return false;
    }
    bool is_silence =
        warning.kind == PLAIT_VERDICT_FROZEN || warning.kind == PLAIT_VERDICT_UNREACHABLE;
    bool is_new = ward->opened_ns + warning.lasted_ns < now_ns + PLAIT_SECOND;
    for (int i = 0; is_silence && is_new && i < warning.suspect_count; i++) {
        if (plait_book_count_ranks(ward->book, warning.suspects[i].process_id) > 0) {
            return true;
        }
    }
    return false;
}

static bool must_fail_ward(const plait_watch *watch, uint64_t now_ns)
{
    const plait_watch *ward = watch->council->ward;
    if (ward == NULL || !plait_watch_is_live(ward)) {
        return false;
    }
    return is_upset(&watch->council->agreement) ||
           (ward->size > watch->size && has_silent_rank(ward, now_ns));
}

static void fail_ward(plait_watch *ward)
{
    plait_failure failure = {.status = PLAIT_ERR_DEAD,
                             .text = "set-up was given up, since a rank cannot go on with it"};
    plait_watch_conclude(ward, &failure);
}

/* No other rank learns why they are unwanted. */
static void tell_of_dismissals(const plait_watch *watch)
{
    char buffer[PLAIT_ERROR_BYTES];
    const plait_set *silent = plait_agreement_take_dismissed(&watch->council->agreement);
    if (silent != NULL) {
        plait_log(PLAIT_LOG_WARN,
                  "rank %d of %d: leaving out %.500s, after no answer to a roll call in %.0f s",
                  watch->rank, watch->size, list_ranks(watch, silent, buffer),
                  plait_ns_to_seconds(PLAIT_ROLL_CALL_NS));
    }
}

static uint64_t tend(plait_watch *watch, uint64_t now_ns)
{
    plait_council *council = watch->council;
    plait_agreement *agreement = &council->agreement;
    if (agreement->attends || agreement->known.ballot != 0 || council->ward != NULL) {
        note_departures(watch);
    }
    plait_rift_search_tend(&council->rift_search, watch, agreement, now_ns);
    uint64_t due_ns = plait_agreement_tend(agreement, now_ns);
    plait_will_write(watch->board, watch->size, &agreement->known.last);
    send_motions(watch);
    tell_of_dismissals(watch);
    if (must_fail_ward(watch, now_ns)) {
        fail_ward(council->ward);
        council->ward = NULL;
    }
    if (council->is_awaited && is_wait_over(council)) {
        council->is_awaited = false;
        plait_doorbell_ring(&council->bell);
    }
    return due_ns;
}

uint64_t plait_councils_tend(uint64_t now_ns)
{
    uint64_t due_ns = PLAIT_FOREVER_NS;
    for (plait_watch *watch = plait_registry_first(); watch != NULL; watch = watch->next) {
        if (watch->council != NULL && plait_watch_is_live(watch)) {
            due_ns = plait_min(due_ns, tend(watch, now_ns));
        }
    }
    return due_ns;
}

/* ---- Why a rank is out ---------------------------------------------------------------------- */

static const char *why_out(const plait_watch *watch)
{
    const plait_knowledge *known = &watch->council->agreement.known;
    if (plait_set_has(&known->offer.named, watch->rank) ||
        plait_set_has(&known->last.offer.named, watch->rank)) {
        return "another rank named it";
    }
    if (plait_set_has(&known->gone, watch->rank)) {
        return "another rank took it to have ended";
    }
    return "it missed a roll call or was cut off from some ranks";
}

static plait_status fail_out(const plait_watch *watch)
{
    char buffer[PLAIT_ERROR_BYTES];
    const plait_set *members = &watch->council->agreement.known.last.members;
    if (atomic_load(&watch->is_abandoned)) {
        return plait_fail(PLAIT_ERR_ABORTED, "rank %d has aborted the communicator or given it up",
                          watch->rank);
    }
    if (plait_set_has(members, watch->rank) || plait_set_count(members) == 0) {
        return plait_fail(PLAIT_ERR_EXCLUDED, "rank %d is left out: %s", watch->rank,
                          why_out(watch));
    }
    return plait_fail(PLAIT_ERR_EXCLUDED,
                      "rank %d is left out: %.500s went on without it, since %s", watch->rank,
                      list_ranks(watch, members, buffer), why_out(watch));
}

static plait_status fail_hopeless(const plait_watch *watch)
{
    char buffer[PLAIT_ERROR_BYTES];
    const plait_knowledge *known = &watch->council->agreement.known;
    plait_set doubtful = known->gone;
    plait_set_remove_all(&doubtful, &known->proven);
    return plait_fail(PLAIT_ERR_EXCLUDED,
                      "rank %d is left out: too few remain for a quorum, and before their end "
                      "%.500s may have gone on without it",
                      watch->rank, list_ranks(watch, &doubtful, buffer));
}

/* Votes start anew with each ballot, so those of the one before count too. */
static plait_status fail_late(const plait_watch *watch, uint64_t timeout_ns)
{
    char buffer[PLAIT_ERROR_BYTES];
    const plait_agreement *agreement = &watch->council->agreement;
    const plait_knowledge *known = &agreement->known;
    double seconds = plait_ns_to_seconds(timeout_ns);
    plait_set voters = known->votes;
    plait_set_add_all(&voters, &agreement->earlier_votes);
    plait_set missing = plait_agreement_candidates(agreement);
    plait_set_remove_all(&missing, &known->arrived);
    if (plait_set_count(&missing) > 0 &&
        plait_knowledge_has_quorum(known, &voters, &known->proven)) {
        return plait_fail(PLAIT_ERR_TIMEOUT,
                          "the agreement timed out after %.4g s: %.500s did not make the call",
                          seconds, list_ranks(watch, &missing, buffer));
    }
    missing = known->last.members;
    plait_set_remove_all(&missing, &voters);
    return plait_fail(PLAIT_ERR_TIMEOUT,
                      "the agreement timed out after %.4g s: rank %d has no quorum without %.500s",
                      seconds, watch->rank, list_ranks(watch, &missing, buffer));
}

/* ---- The caller's part ---------------------------------------------------------------------- */

static plait_status attend(plait_watch *watch, plait_decision *last, plait_set *candidates)
{
    if (convene(watch) == NULL) {
        return plait_fail_memory("an agreement");
    }
    plait_agreement *agreement = &watch->council->agreement;
    note_departures(watch);
    if (plait_agreement_is_out(agreement)) {
        return fail_out(watch);
    }
    plait_agreement_attend(agreement);
    watch->council->attended_epoch = agreement->known.last.epoch;
    *last = agreement->known.last;
    *candidates = plait_agreement_candidates(agreement);
    return PLAIT_OK;
}

plait_status plait_council_attend(plait_watch *watch, plait_decision *last, plait_set *candidates)
{
    plait_registry_lock();
    plait_status status = attend(watch, last, candidates);
    plait_registry_unlock();
    plait_control_wake();
    return status;
}

/* A member of the decision gets it, even if it is unwanted by now. */
static plait_status conclude(plait_watch *watch, uint64_t timeout_ns, plait_decision *decision)
{
    plait_agreement *agreement = &watch->council->agreement;
    *decision = agreement->known.last;
    plait_will_write(watch->board, watch->size, decision);
    if (decision->epoch > watch->council->attended_epoch &&
        plait_set_has(&decision->members, watch->rank)) {
        return PLAIT_OK;
    }
    if (plait_agreement_is_out(agreement) || atomic_load(&watch->is_abandoned)) {
        return fail_out(watch);
    }
    plait_status status = plait_agreement_is_hopeless(agreement) ? fail_hopeless(watch)
                                                                 : fail_late(watch, timeout_ns);
    plait_council_abandon(watch);
    return status;
}

plait_status plait_council_decide(plait_watch *watch, const plait_offer *offer, uint64_t timeout_ns,
                                  const plait_exit *exit, plait_decision *decision)
{
    plait_council *council = watch->council;
    uint64_t deadline_ns = plait_now_ns() + timeout_ns;
    plait_registry_lock();
    if (!is_wait_over(council)) {
        plait_agreement_arrive(&council->agreement, offer);
        plait_control_wake();
    }
    while (!is_wait_over(council) && plait_now_ns() < deadline_ns) {
        uint32_t heard = plait_doorbell_listen(&council->bell);
        council->is_awaited = true;
        plait_registry_unlock();
        if (exit->is_wanted != NULL && exit->is_wanted(exit->context) != 0) {
            plait_council_abandon(watch);
        }
        plait_doorbell_sleep(&council->bell, heard, PLAIT_TICK_NS);
        plait_registry_lock();
    }
    plait_status status = conclude(watch, timeout_ns, decision);
    plait_registry_unlock();
    return status;
}

bool plait_council_is_upset(plait_watch *watch)
{
    plait_registry_lock();
    bool upset = watch->council == NULL || is_upset(&watch->council->agreement);
    plait_registry_unlock();
    return upset;
}

void plait_council_guard(plait_watch *watch, plait_watch *ward)
{
    plait_registry_lock();
    watch->council->ward = ward;
    plait_registry_unlock();
}

void plait_council_search_for_rifts(plait_watch *watch, uint64_t timeout_ns)
{
    plait_registry_lock();
    watch->council->rift_search = plait_rift_search_start(watch->size, timeout_ns);
    plait_registry_unlock();
}

void plait_council_end_search(plait_watch *watch)
{
    plait_registry_lock();
    watch->council->rift_search.is_on = false;
    plait_registry_unlock();
}

void plait_council_abandon(plait_watch *watch)
{
    atomic_store(&watch->is_abandoned, true);
    plait_control_wake();
}
