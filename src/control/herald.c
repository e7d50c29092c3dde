#include "control/herald.h"

#include "base/log.h"
#include "base/system.h"
#include "control/archive.h"
#include "control/mesh.h"
#include "control/thread.h"
#include "diagnose/limits.h"
#include "link/shm/handout.h"
#include "record/format.h"
#include "record/scribe.h"
#include "record/soundness.h"

#include <pthread.h>
#include <stdlib.h>

#define REMEMBERED_INCIDENTS 16

/* Twice the time in which a bid has to cross the job. A stall's may get longer. */
#define BIDDING_NS (150 * PLAIT_MS)
#define LONGEST_BIDDING_NS (1500 * PLAIT_MS)

#define FORECAST_NS (2500 * PLAIT_MS)

/* While a stall lasts, a census confirms it more often than this. */
#define WARNING_NS (90 * PLAIT_SECOND)

/* Lower is better. */
#define PRINTED_AT_ONCE 0
#define SILENT UINT64_MAX

typedef struct bid {
    plait_note note;
    uint64_t id;
    uint64_t standing;
    uint64_t ends_calls;
    uint64_t round_trip_ns; /* Of news through the job, if the bidder knows; else 0. */
    plait_finding finding;
} bid;

_Static_assert(sizeof(bid) <= PLAIT_LETTER_BYTES, "a bid is one letter");

typedef struct incident {
    bid best; /* Its id is 0 if the slot is free. */
    uint64_t began_ns;
    uint64_t reached_ns;
    uint64_t ended_calls_ns;
    uint64_t confirmed_ns; /* Of a stall; 0 once a census has not found it. */
    uint64_t due_ns;       /* When the bidding ends; 0 once it has. */
    bool is_own;
    bool is_unsent;
    bool is_over;
    bool is_survived;
} incident;

/* What the latest census found. The standing of its bid is the round of that census. */
typedef struct bulletin {
    bid latest;
    uint64_t heard_ns;
} bulletin;

typedef struct memory {
    incident incidents[REMEMBERED_INCIDENTS];
    bulletin forecast;
    bulletin stall;
    plait_finding ending; /* The latest to end calls. Its incident may have named another rank. */
} memory;

static struct herald_state {
    pthread_mutex_t mutex;
    memory *kept;
    bool is_speaking; /* The control thread has taken something out, and has yet to act on it. */
} herald = {.mutex = PTHREAD_MUTEX_INITIALIZER};

#define EACH_INCIDENT(name)                       \
    for (incident *name = herald.kept->incidents; \
         (name) < herald.kept->incidents + REMEMBERED_INCIDENTS; (name)++)

plait_status plait_herald_open(void)
{
    herald.kept = herald.kept != NULL ? herald.kept : calloc(1, sizeof *herald.kept);
    return herald.kept != NULL ? PLAIT_OK : plait_fail_memory("verdicts");
}

void plait_herald_reset(void)
{
    free(herald.kept);
    herald = (struct herald_state){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

/* Trouble of this kind that begins so soon after a verdict is the same trouble again. */
static uint64_t relapse_ns(plait_verdict_kind kind)
{
    switch (kind) {
    case PLAIT_VERDICT_DEAD:
    case PLAIT_VERDICT_MISMATCH:
        return PLAIT_FOREVER_NS;
    case PLAIT_VERDICT_GPU_FAULT:
        return PLAIT_AFTERMATH_NS;
    case PLAIT_VERDICT_SLOW_RANK:
    case PLAIT_VERDICT_SLOW_LINK:
        return 60 * PLAIT_SECOND;
    default:
        return PLAIT_SECOND;
    }
}

static uint64_t bidding_ns(const bid *offered)
{
    return plait_min(plait_max(offered->round_trip_ns, BIDDING_NS), LONGEST_BIDDING_NS);
}

static uint64_t beginning_of(const plait_finding *finding, uint64_t now_ns)
{
    return now_ns - plait_min(finding->lasted_ns, now_ns);
}

/* A rank may freeze after the verdict on another, which is still frozen, has been given. */
static bool has_spread(const incident *known, const plait_finding *finding)
{
    return finding->kind == PLAIT_VERDICT_FROZEN && known->due_ns == 0 &&
           plait_finding_accuses_more(finding, &known->best.finding);
}

static bool is_same(const incident *known, const plait_finding *finding, uint64_t now_ns)
{
    /* A rank that once left a communicator too early may be killed days later. */
    bool is_worse = finding->kind == PLAIT_VERDICT_DEAD && finding->excludes_hosts &&
                    !known->best.finding.excludes_hosts;
    return known->best.id != 0 && !is_worse && !has_spread(known, finding) &&
           plait_findings_are_alike(&known->best.finding, finding) &&
           beginning_of(finding, now_ns) <= known->reached_ns + relapse_ns(finding->kind);
}

static bool is_cause(const incident *known, const plait_finding *finding, uint64_t now_ns)
{
    return (finding->kind == PLAIT_VERDICT_DEAD || finding->kind == PLAIT_VERDICT_ABSENT) &&
           known->ended_calls_ns != 0 && !known->is_survived &&
           beginning_of(finding, now_ns) <= known->ended_calls_ns + PLAIT_AFTERMATH_NS;
}

static incident *find_incident(const bid *offered, uint64_t now_ns)
{
    EACH_INCIDENT (known) {
        if (known->best.id == offered->id || is_same(known, &offered->finding, now_ns)) {
            return known;
        }
    }
    EACH_INCIDENT (known) {
        if (is_cause(known, &offered->finding, now_ns)) {
            return known;
        }
    }
    return NULL;
}

/* Null if there is no room. A fresh incident that was forgotten would be news again when its echo
 * came, and go round the job for ever; so only a failure of this process's own calls replaces one.
 */
static incident *open_incident(const bid *offered, bool is_own, uint64_t now_ns)
{
    incident *oldest = herald.kept->incidents;
    EACH_INCIDENT (known) {
        oldest = known->reached_ns < oldest->reached_ns ? known : oldest;
    }
    bool is_fresh = oldest->best.id != 0 && now_ns < oldest->reached_ns + PLAIT_AFTERMATH_NS;
    if (is_fresh && !(is_own && offered->ends_calls != 0)) {
        return NULL;
    }
    *oldest = (incident){.best = *offered,
                         .began_ns = beginning_of(&offered->finding, now_ns),
                         .reached_ns = now_ns,
                         .confirmed_ns = now_ns,
                         .due_ns = now_ns + bidding_ns(offered)};
    return oldest;
}

static void take_bid(const bid *offered, bool is_own)
{
    uint64_t now_ns = plait_now_ns();
    pthread_mutex_lock(&herald.mutex);
    incident *known = find_incident(offered, now_ns);
    bool wins = known == NULL || (known->due_ns != 0 && offered->standing < known->best.standing &&
                                  offered->finding.kind == known->best.finding.kind &&
                                  (!is_own || known->best.standing == SILENT));
    known = known != NULL ? known : open_incident(offered, is_own, now_ns);
    if (known != NULL && wins) {
        known->best = *offered;
        known->is_own = is_own;
        known->is_unsent = true;
        known->due_ns = now_ns + (offered->standing == PRINTED_AT_ONCE ? 0 : bidding_ns(offered));
    }
    if (known != NULL && offered->ends_calls != 0 && known->ended_calls_ns == 0) {
        herald.kept->ending = offered->finding;
        known->ended_calls_ns = now_ns;
        known->is_unsent = true;
    }
    /* The program may exit soon after its calls have ended. */
    if (known != NULL && known->ended_calls_ns != 0) {
        known->due_ns = plait_min(known->due_ns, now_ns + BIDDING_NS);
    }
    pthread_mutex_unlock(&herald.mutex);
}

/* A rank that was killed explains those that exited, so a verdict against a host goes first. */
static uint64_t standing_of(const plait_finding *finding, plait_voice voice)
{
    if (voice == PLAIT_VOICE_NONE) {
        return SILENT;
    }
    if (voice == PLAIT_VOICE_ISLAND && !plait_mesh_spans_islands()) {
        return PRINTED_AT_ONCE;
    }
    return (uint64_t)!finding->excludes_hosts << 63 | plait_process_id() >> 2 | 1;
}

static void name_the_latest_to_freeze(plait_finding *finding)
{
    pthread_mutex_lock(&herald.mutex);
    EACH_INCIDENT (known) {
        if (known->best.id != 0 && has_spread(known, finding) &&
            plait_findings_are_alike(&known->best.finding, finding)) {
            plait_finding_lead_with_news(finding, &known->best.finding);
        }
    }
    pthread_mutex_unlock(&herald.mutex);
}

static void propose(const plait_finding *finding, plait_voice voice, bool ends_calls,
                    uint64_t round_trip_ns)
{
    bid own = {.note.subject = PLAIT_ABOUT_BID,
               .id = plait_random_id(),
               .standing = standing_of(finding, voice),
               .ends_calls = ends_calls,
               .round_trip_ns = round_trip_ns,
               .finding = *finding};
    /* The errors of calls that end have named a rank already. */
    if (!ends_calls) {
        name_the_latest_to_freeze(&own.finding);
    }
    take_bid(&own, true);
    plait_control_wake();
}

void plait_herald_propose(const plait_finding *finding, plait_voice voice)
{
    propose(finding, voice, true, 0);
}

/* The other kinds are promised too soon for a longer wait. */
void plait_herald_warn(const plait_finding *finding, plait_voice voice, uint64_t round_trip_ns)
{
    propose(finding, voice, false, plait_verdict_is_stall(finding->kind) ? round_trip_ns : 0);
}

bool plait_herald_find_cause(const plait_finding *dead, plait_finding *cause)
{
    bid offered = {.id = plait_random_id(), .finding = *dead};
    uint64_t now_ns = plait_now_ns();
    pthread_mutex_lock(&herald.mutex);
    const incident *known = find_incident(&offered, now_ns);
    bool found = known != NULL && !is_same(known, dead, now_ns);
    if (found) {
        *cause = known->best.finding;
    }
    pthread_mutex_unlock(&herald.mutex);
    return found;
}

bool plait_herald_find_forecast(plait_finding *finding)
{
    uint64_t now_ns = plait_now_ns();
    pthread_mutex_lock(&herald.mutex);
    bool found = herald.kept->forecast.heard_ns != 0 &&
                 now_ns < herald.kept->forecast.heard_ns + FORECAST_NS;
    if (found) {
        *finding = herald.kept->forecast.latest.finding;
        finding->lasted_ns += now_ns - plait_min(herald.kept->forecast.heard_ns, now_ns);
    }
    pthread_mutex_unlock(&herald.mutex);
    return found;
}

/* A census no longer sees the calls that a stall has ended, but it still explains older waits. */
static bool explains(const incident *known, uint64_t waiting_since_ns)
{
    if (known->best.id == 0 || !plait_verdict_is_stall(known->best.finding.kind)) {
        return false;
    }
    return known->ended_calls_ns >= waiting_since_ns ||
           (known->confirmed_ns != 0 && plait_now_ns() < known->confirmed_ns + WARNING_NS);
}

/* The rank that a warning names may have woken while others stay frozen. */
static void recall(const incident *known, plait_finding *finding)
{
    const bulletin *stall = &herald.kept->stall;
    const plait_finding *present = &stall->latest.finding;
    *finding = known->best.finding;
    finding->lasted_ns = plait_now_ns() - known->began_ns;
    if (finding->kind == PLAIT_VERDICT_FROZEN && stall->heard_ns > known->reached_ns &&
        plait_findings_are_alike(present, finding) && !plait_finding_upholds(present, finding)) {
        *finding = *present;
        finding->lasted_ns += plait_now_ns() - stall->heard_ns;
    }
}

bool plait_herald_has_warning(void)
{
    plait_finding warning;
    return plait_herald_find_warning(PLAIT_FOREVER_NS, &warning);
}

bool plait_herald_find_warning(uint64_t waiting_since_ns, plait_finding *finding)
{
    const incident *latest = NULL;
    pthread_mutex_lock(&herald.mutex);
    EACH_INCIDENT (known) {
        if (explains(known, waiting_since_ns) &&
            (latest == NULL || known->reached_ns > latest->reached_ns)) {
            latest = known;
        }
    }
    if (latest != NULL) {
        recall(latest, finding);
    }
    pthread_mutex_unlock(&herald.mutex);
    return latest != NULL;
}

void plait_herald_hurry(void)
{
    uint64_t latest_ns = plait_now_ns() + BIDDING_NS;
    pthread_mutex_lock(&herald.mutex);
    EACH_INCIDENT (known) {
        known->due_ns = plait_min(known->due_ns, latest_ns);
    }
    pthread_mutex_unlock(&herald.mutex);
}

bool plait_herald_is_settled(uint64_t since_ns)
{
    pthread_mutex_lock(&herald.mutex);
    bool is_busy = herald.is_speaking;
    bool has_come = since_ns == 0;
    EACH_INCIDENT (known) {
        is_busy = is_busy || known->due_ns != 0 || known->is_unsent;
        has_come = has_come || (known->ended_calls_ns != 0 &&
                                known->ended_calls_ns + PLAIT_AFTERMATH_NS >= since_ns);
    }
    pthread_mutex_unlock(&herald.mutex);
    return has_come && !is_busy;
}

void plait_herald_note_recovery(void)
{
    pthread_mutex_lock(&herald.mutex);
    EACH_INCIDENT (known) {
        known->is_survived = known->best.id != 0;
    }
    pthread_mutex_unlock(&herald.mutex);
}

static void confirm_only(const plait_finding *stall, uint64_t now_ns)
{
    EACH_INCIDENT (known) {
        bool stands =
            stall->suspect_count > 0 && plait_findings_are_alike(&known->best.finding, stall);
        known->confirmed_ns = stands ? now_ns : 0;
    }
}

/* Only one of a later round is passed on. */
static void take_bulletin(bid *offered)
{
    bulletin *known =
        offered->note.subject == PLAIT_ABOUT_STALL ? &herald.kept->stall : &herald.kept->forecast;
    pthread_mutex_lock(&herald.mutex);
    uint64_t now_ns = plait_now_ns();
    bool is_stale = offered->standing <= known->latest.standing &&
                    now_ns < known->heard_ns + PLAIT_AFTERMATH_NS && offered->note.sender != 0;
    if (!is_stale) {
        *known = (bulletin){*offered, now_ns};
    }
    if (!is_stale && known == &herald.kept->stall) {
        confirm_only(&offered->finding, now_ns);
    }
    pthread_mutex_unlock(&herald.mutex);
    if (!is_stale) {
        plait_mesh_spread(&offered->note, sizeof *offered);
    }
}

void plait_herald_forecast(const plait_finding *finding, uint64_t round)
{
    bid own = {.note.subject = PLAIT_ABOUT_FORECAST, .standing = round, .finding = *finding};
    take_bulletin(&own);
}

void plait_herald_confirm(const plait_finding *stall, uint64_t round)
{
    bid own = {.note.subject = PLAIT_ABOUT_STALL, .standing = round};
    if (stall != NULL) {
        own.finding = *stall;
    }
    take_bulletin(&own);
}

void plait_herald_hear(plait_note_buffer *buffer, size_t bytes)
{
    bid *offered = (bid *)buffer;
    if (bytes != sizeof *offered || !plait_finding_is_sound(&offered->finding)) {
        return;
    }
    if (offered->note.subject == PLAIT_ABOUT_BID) {
        take_bid(offered, false);
    } else {
        take_bulletin(offered);
    }
}

static void proclaim(const incident *settled)
{
    const plait_finding *finding = &settled->best.finding;
    bool prints = settled->is_own && settled->best.standing != SILENT;
    if (prints) {
        char line[PLAIT_VERDICT_TEXT_BYTES];
        plait_text text = plait_text_start(line, sizeof line);
        plait_finding_describe(finding, &text);
        plait_log(PLAIT_LOG_WARN, "%s", line);
    }
    plait_archive_save("verdict");
    plait_scribe_announce(finding, prints);
}

/* Whether a warning that is out has just ended calls. */
static bool has_ended_calls_since(const incident *known)
{
    return known->is_unsent && known->due_ns == 0 &&
           plait_findings_are_alike(&known->best.finding, &herald.kept->ending);
}

/* Printing may wait, so it is done on a copy, without the mutex. */
static uint64_t tend_incident(incident *known, uint64_t now_ns)
{
    pthread_mutex_lock(&herald.mutex);
    bool is_due = known->due_ns != 0 && now_ns >= known->due_ns;
    uint64_t due_ns = known->due_ns != 0 && !is_due ? known->due_ns : PLAIT_FOREVER_NS;
    if (!is_due && !known->is_unsent) {
        pthread_mutex_unlock(&herald.mutex);
        return due_ns;
    }
    incident taken = *known;
    bool amends = has_ended_calls_since(known);
    if (amends) {
        taken.best.finding = herald.kept->ending;
        taken.began_ns = beginning_of(&taken.best.finding, taken.ended_calls_ns);
    }
    known->is_unsent = false;
    known->due_ns = is_due ? 0 : known->due_ns;
    herald.is_speaking = true;
    pthread_mutex_unlock(&herald.mutex);
    if (amends) {
        plait_scribe_amend(&taken.best.finding);
    }
    if (taken.is_unsent) {
        taken.best.ends_calls = taken.ended_calls_ns != 0;
        taken.best.finding.lasted_ns = plait_max(now_ns, taken.began_ns) - taken.began_ns;
        plait_mesh_spread(&taken.best.note, sizeof taken.best);
    }
    if (is_due) {
        proclaim(&taken);
    }
    pthread_mutex_lock(&herald.mutex);
    herald.is_speaking = false;
    pthread_mutex_unlock(&herald.mutex);
    return due_ns;
}

uint64_t plait_herald_tend(uint64_t now_ns)
{
    uint64_t due_ns = PLAIT_FOREVER_NS;
    EACH_INCIDENT (known) {
        due_ns = plait_min(due_ns, tend_incident(known, now_ns));
    }
    return due_ns;
}

static bool close_outage(uint64_t witness, const plait_path_portrait *path)
{
    const uint64_t slack_ns = 2 * PLAIT_SECOND;
    uint64_t down_ns = path->returned_ns - plait_min(path->outage_ns, path->returned_ns);
    bool found = false;
    pthread_mutex_lock(&herald.mutex);
    EACH_INCIDENT (known) {
        const plait_finding *finding = &known->best.finding;
        if (!found && known->best.id != 0 && finding->kind == PLAIT_VERDICT_PATH_DOWN &&
            finding->witness == witness && !known->is_over && known->due_ns == 0 &&
            down_ns < known->began_ns + slack_ns && known->began_ns < down_ns + slack_ns) {
            known->is_over = found = true;
        }
    }
    pthread_mutex_unlock(&herald.mutex);
    return found;
}

void plait_herald_note_return(const plait_who *own, const plait_path_portrait *path)
{
    if (path->returned_ns == 0 || path->down_since_ns != 0 ||
        !close_outage(own->process_id, path)) {
        return;
    }
    char span[32];
    plait_text text = plait_text_start(span, sizeof span);
    plait_describe_span(&text, path->outage_ns);
    plait_log(PLAIT_LOG_WARN, "the path from rank %d (%s, %s) to rank %d (%s) is back, after %s",
              own->job_rank, path->interface, path->own_address, path->remote.job_rank,
              path->remote_address, span);
    plait_archive_save("path returned");
}

void plait_herald_paint(plait_portrait *portrait)
{
    pthread_mutex_lock(&herald.mutex);
    EACH_INCIDENT (known) {
        plait_verdict_portrait *verdict =
            known->best.id != 0 ? PLAIT_APPEND(portrait->verdicts, portrait->verdict_count) : NULL;
        if (verdict != NULL) {
            *verdict = (plait_verdict_portrait){known->best.finding, known->reached_ns};
        }
    }
    pthread_mutex_unlock(&herald.mutex);
}
