/* Failing a communicator, and the verdict that goes with each way to fail. */
#include "control/failure.h"

#include "base/system.h"
#include "control/archive.h"
#include "control/herald.h"
#include "control/letters.h"
#include "control/members.h"
#include "control/registry.h"
#include "record/scribe.h"

#include <stdio.h>

/* A caller that gets an error may end the process next, so it is held back until the verdict is
 * printed and the record written; but only this long, since a disk or a pipe may hang. */
#define SETTLING_NS (500 * PLAIT_MS)

static _Atomic uint64_t latest_failure_ns;

uint64_t plait_latest_failure_ns(void)
{
    return atomic_load(&latest_failure_ns);
}

static bool has_failed(const plait_board *board)
{
    return atomic_load(&board->failure) != PLAIT_OK;
}

static void await_settling(plait_watch *watch)
{
    uint64_t failed_ns = atomic_load(&watch->failed_ns);
    uint64_t deadline_ns = failed_ns + SETTLING_NS;
    bool expects_verdict = atomic_load(&watch->board->has_verdict) && watch->introduction.diagnoses;
    while (
        plait_now_ns() < deadline_ns &&
        !(plait_herald_is_settled(expects_verdict ? failed_ns : 0) && plait_archive_is_settled())) {
        plait_herald_hurry();
        plait_sleep_ns(PLAIT_MS);
    }
    (void)plait_scribe_wait(deadline_ns);
    atomic_store(&watch->is_settled, true);
}

plait_status plait_watch_status(plait_watch *watch)
{
    if (!has_failed(watch->board)) {
        return PLAIT_OK;
    }
    /* Whoever posted the failure has told the herald by the time it lets go. */
    pthread_mutex_lock(&watch->failing);
    pthread_mutex_unlock(&watch->failing);
    if (!atomic_load(&watch->is_settled) && !plait_thread_is_background() &&
        !plait_registry_is_held_here()) {
        await_settling(watch);
    }
    return plait_fail(atomic_load(&watch->board->failure), "%s", watch->board->failure_text);
}

/* Several ranks may reach a verdict at once. The first of an island to claim it speaks for all. */
static bool claim(const plait_watch *watch, const plait_failure *failure)
{
    const plait_member *gone = failure->gone;
    bool is_about_process = gone != NULL && plait_member_fate(gone) != PLAIT_LEFT;
    if (is_about_process && !plait_member_is_remote(gone)) {
        return !atomic_exchange(&gone->peer->porch->death_reported, true);
    }
    int first = plait_island_member(watch->atlas, watch->atlas->island_of[watch->rank], 0);
    uint64_t incident = is_about_process ? gone->process.process_id : plait_watch_identity(watch);
    plait_porch *porch = plait_watch_peer(watch, first)->porch;
    return atomic_exchange(&porch->last_incident, incident) != incident;
}

/* Ranks of other communicators may be reaching the same verdict, unless it is about one process's
 * end or one communicator's calls. */
static plait_voice choose_voice(const plait_watch *watch, const plait_failure *failure)
{
    plait_verdict_kind kind = failure->finding->kind;
    if (kind != PLAIT_VERDICT_GPU_FAULT && !claim(watch, failure)) {
        return PLAIT_VOICE_NONE;
    }
    return kind == PLAIT_VERDICT_DEAD || kind == PLAIT_VERDICT_MISMATCH ? PLAIT_VOICE_ISLAND
                                                                        : PLAIT_VOICE_BID;
}

static void post(plait_watch *watch, const plait_failure *failure)
{
    plait_board *board = watch->board;
    pthread_mutex_lock(&watch->failing);
    if (!has_failed(board)) {
        const plait_finding *finding = failure->finding;
        snprintf(board->failure_text, PLAIT_ERROR_BYTES, "%.*s", PLAIT_ERROR_BYTES - 1,
                 failure->text);
        uint64_t now_ns = plait_now_ns();
        if (atomic_load(&watch->waiting_since_ns) != 0) {
            atomic_store(&latest_failure_ns, now_ns);
        }
        atomic_store(&watch->failed_ns, now_ns);
        atomic_store(&watch->missed, failure->gone);
        atomic_store(&board->has_verdict, finding != NULL || failure->is_adopted_with_verdict);
        atomic_store(&board->failure, failure->status);
        plait_doorbell_ring(&plait_arena_porch()->doorbell);
        plait_letters_tell_neighbours(watch);
        if (finding != NULL) {
            plait_herald_propose(finding, choose_voice(watch, failure));
        }
        bool is_news = finding != NULL && plait_verdict_is_fatal(finding->kind);
        plait_archive_note_failure(!failure->is_adopted && !is_news);
    }
    pthread_mutex_unlock(&watch->failing);
}

static void adopt(plait_watch *watch, const plait_board *board)
{
    plait_failure failure = {.status = atomic_load(&board->failure),
                             .text = board->failure_text,
                             .is_adopted = true,
                             .is_adopted_with_verdict = atomic_load(&board->has_verdict)};
    post(watch, &failure);
}

bool plait_watch_adopt_failure(plait_watch *watch)
{
    PLAIT_EACH_MEMBER (member, watch) {
        if (has_failed(watch->board)) {
            break;
        }
        const plait_board *board = member->board;
        if (board != NULL && has_failed(board)) {
            adopt(watch, board);
        }
    }
    return has_failed(watch->board);
}

void plait_watch_adopt_abort(plait_watch *watch, const plait_watch *other)
{
    if (atomic_load(&other->board->failure) == PLAIT_ERR_ABORTED) {
        adopt(watch, other->board);
    }
}

/* A failure that some rank has posted already is the cause of whatever this one has met. */
plait_status plait_watch_conclude(plait_watch *watch, const plait_failure *failure)
{
    plait_watch_adopt_failure(watch);
    post(watch, failure);
    return plait_watch_status(watch);
}

plait_status plait_watch_conclude_with_verdict(plait_watch *watch, plait_status status,
                                               plait_text *text, const plait_finding *finding)
{
    plait_text_add(text, "%s", text->length > 0 ? ": " : "");
    plait_finding_describe(finding, text);
    return plait_watch_conclude(
        watch, &(plait_failure){.status = status, .text = text->buffer, .finding = finding});
}

static plait_status fail_for(plait_watch *watch, plait_status status, const plait_finding *finding)
{
    char buffer[PLAIT_ERROR_BYTES];
    plait_text text = plait_text_start(buffer, sizeof buffer);
    return plait_watch_conclude_with_verdict(watch, status, &text, finding);
}

plait_status plait_watch_fail(plait_watch *watch, plait_status status)
{
    char buffer[PLAIT_ERROR_BYTES];
    plait_text text = plait_text_start(buffer, sizeof buffer);
    plait_text_add(&text, "rank %d: %s", watch->rank, plait_last_error());
    return plait_watch_conclude(watch, &(plait_failure){.status = status, .text = buffer});
}

/* A watchdog that gives up on a stalled call is owed the reason for the stall. */
plait_status plait_watch_abort(plait_watch *watch, const char *deed)
{
    char buffer[PLAIT_ERROR_BYTES];
    plait_text text = plait_text_start(buffer, sizeof buffer);
    plait_text_add(&text, "rank %d %s the communicator", watch->rank, deed);
    uint64_t waiting_since_ns = atomic_load(&watch->waiting_since_ns);
    plait_finding warning;
    if (waiting_since_ns != 0 && plait_herald_find_warning(waiting_since_ns, &warning)) {
        return plait_watch_conclude_with_verdict(watch, PLAIT_ERR_ABORTED, &text, &warning);
    }
    return plait_watch_conclude(watch,
                                &(plait_failure){.status = PLAIT_ERR_ABORTED, .text = buffer});
}

plait_status plait_watch_fail_mismatch(plait_watch *watch, const char *lane_name, uint64_t number,
                                       const plait_testimony *calls)
{
    int odd = plait_odd_rank(calls, watch->size);
    plait_who who = plait_watch_who(watch, odd >= 0 ? odd : watch->rank);
    plait_group_label group = plait_watch_label(watch);
    plait_finding finding;
    plait_find_mismatch(&finding, &who, &group, lane_name, number, calls, watch->size);
    if (odd < 0) {
        plait_failure unexplained = {.status = PLAIT_ERR_MISMATCH, .text = finding.evidence};
        return plait_watch_conclude(watch, &unexplained);
    }
    return fail_for(watch, PLAIT_ERR_MISMATCH, &finding);
}

plait_status plait_watch_fail_message(plait_watch *watch, const plait_message_mismatch *mismatch)
{
    plait_who receiver = plait_watch_who(watch, mismatch->receiver.rank);
    plait_group_label group = plait_watch_label(watch);
    plait_finding finding;
    plait_find_message_mismatch(&finding, &receiver, &group, mismatch);
    return fail_for(watch, PLAIT_ERR_MISMATCH, &finding);
}

plait_status plait_watch_fail_gpu(plait_watch *watch, const char *uuid, const char *fault,
                                  bool is_hardware)
{
    plait_gpu_portrait gpu = {.is_hardware = is_hardware};
    snprintf(gpu.uuid, sizeof gpu.uuid, "%s", uuid);
    snprintf(gpu.fault, sizeof gpu.fault, "%s", fault);
    plait_who own = plait_watch_who(watch, watch->rank);
    plait_finding finding;
    plait_find_gpu_fault(&finding, &own, &gpu);
    return fail_for(watch, PLAIT_ERR_CUDA, &finding);
}

/* A launcher that sees one rank die kills the rest, so of those that were killed the first counts.
 */
static int find_cause_of_leaving(const plait_watch *watch, int gone)
{
    int cause = gone;
    uint64_t earliest_ns = 0;
    for (int i = 0; i < watch->size; i++) {
        int rank = (gone + i) % watch->size;
        if (!plait_watch_was_killed(watch, rank)) {
            continue;
        }
        uint64_t since_ns = atomic_load(&plait_watch_member(watch, rank)->killed_since_ns);
        since_ns = since_ns != 0 ? since_ns : UINT64_MAX;
        if (earliest_ns == 0 || since_ns < earliest_ns) {
            cause = rank;
            earliest_ns = since_ns;
        }
    }
    return cause;
}

plait_status plait_watch_fail_gone(plait_watch *watch, int rank)
{
    rank = find_cause_of_leaving(watch, rank);
    const plait_member *member = plait_watch_meet(watch, rank);
    if (member == NULL) {
        return plait_watch_fail(watch, plait_fail(PLAIT_ERR_DEAD, "rank %d is gone", rank));
    }
    plait_who who = plait_member_who(member);
    plait_finding dead;
    plait_find_dead(&dead, &who, plait_sighting_of(plait_member_fate(member)));
    char buffer[PLAIT_ERROR_BYTES];
    plait_text text = plait_text_start(buffer, sizeof buffer);
    plait_finding cause;
    if (plait_herald_find_cause(&dead, &cause)) {
        plait_text_add(&text, "%s, after ", dead.evidence);
        plait_finding_describe(&cause, &text);
    } else {
        plait_finding_describe(&dead, &text);
        if (rank != who.job_rank) {
            plait_text_add(&text, " It was rank %d of this communicator.", rank);
        }
    }
    plait_failure failure = {
        .status = PLAIT_ERR_DEAD, .text = buffer, .finding = &dead, .gone = member};
    return plait_watch_conclude(watch, &failure);
}
