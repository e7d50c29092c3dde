#include "control/concern.h"

#include "base/log.h"
#include "control/census.h"
#include "control/herald.h"
#include "control/painting.h"
#include "diagnose/judge.h"
#include "diagnose/lateness.h"
#include "diagnose/limits.h"
#include "record/soundness.h"

#include <stdlib.h>

#define LOOK_INTERVAL_NS (250 * PLAIT_MS)

/* Between censuses: the least, with more for each rank; and while nothing new happens. */
#define LEAST_GAP_NS (200 * PLAIT_MS)
#define GAP_A_RANK_NS (200 * PLAIT_US)
#define FIRST_REPEAT_NS PLAIT_SECOND
#define LONGEST_REPEAT_NS (60 * PLAIT_SECOND)

/* However large the job, one has to end before a deadline that is near. */
#define URGENT_GAP_NS (PLAIT_FORECAST_LEAD_NS / 2)

static struct concern_state {
    uint64_t look_due_ns;
    uint64_t path_changes;
    uint64_t paths_changed_ns;
    uint64_t late_since_ns;
    uint64_t warned_of_cut_ns;
    uint64_t stall_news_ns;
    uint64_t relieved_ns; /* When a stall here ended, which may be the end of a warning. */
} concern;

void plait_concern_reset(void)
{
    concern = (struct concern_state){0};
}

void plait_concern_raise(void)
{
    concern.look_due_ns = 0;
}

static bool has_deadline_near(const plait_portrait *process)
{
    for (size_t g = 0; g < process->group_count; g++) {
        for (size_t w = 0; w < process->groups[g].wait_count; w++) {
            if (plait_wait_is_near_deadline(process, &process->groups[g].waits[w])) {
                return true;
            }
        }
    }
    return false;
}

/* ---- The outcome of a census ---- */

static bool has_portrait(const plait_scene *scene, uint64_t process_id)
{
    for (size_t i = 0; i < scene->count; i++) {
        if (scene->portraits[i].who.process_id == process_id) {
            return true;
        }
    }
    return false;
}

/* Both sides of a partition reach the verdict, and the greater one prints it. In case that side is
 * gone too, the lesser says what it sees. */
static plait_voice choose_voice(const plait_scene *scene, const plait_finding *finding)
{
    if (finding->kind != PLAIT_VERDICT_UNREACHABLE || has_portrait(scene, finding->witness)) {
        return PLAIT_VOICE_BID;
    }
    uint64_t now_ns = plait_now_ns();
    uint64_t began_ns = now_ns - plait_min(finding->lasted_ns, now_ns);
    if (!plait_herald_has_warning() && began_ns > concern.warned_of_cut_ns) {
        concern.warned_of_cut_ns = now_ns;
        plait_log(PLAIT_LOG_WARN, "still trying: %s", finding->evidence);
    }
    return PLAIT_VOICE_NONE;
}

/* The fatal kinds are left to the ranks whose calls they fail. */
static void warn(const plait_scene *scene)
{
    plait_findings findings = {0};
    if (plait_judge(scene, &findings) != PLAIT_OK) {
        return;
    }
    for (size_t i = 0; i < findings.count; i++) {
        const plait_finding *finding = &findings.all[i];
        if (!plait_verdict_is_fatal(finding->kind)) {
            plait_herald_warn(finding, choose_voice(scene, finding), plait_census_round_trip_ns());
        }
    }
    bool is_stalled = findings.count > 0 && plait_verdict_is_stall(findings.all[0].kind);
    if (is_stalled || plait_herald_has_warning()) {
        plait_herald_confirm(is_stalled ? &findings.all[0] : NULL, plait_census_round());
    }
    free(findings.all);
}

static void forecast(plait_scene scene)
{
    bool is_needed = false;
    for (size_t i = 0; i < scene.count; i++) {
        is_needed = is_needed || has_deadline_near(&scene.portraits[i]);
    }
    plait_findings findings = {0};
    scene.final = true;
    if (is_needed && plait_judge(&scene, &findings) == PLAIT_OK && findings.count > 0 &&
        plait_verdict_is_stall(findings.all[0].kind)) {
        plait_herald_forecast(&findings.all[0], plait_census_round());
    }
    free(findings.all);
}

static void judge_replies(void *unused, const plait_census_reply *replies, size_t count)
{
    (void)unused;
    plait_portrait *portraits = calloc(count + 1, sizeof *portraits);
    plait_scene scene = {.portraits = portraits};
    for (size_t i = 0; portraits != NULL && i < count; i++) {
        scene.count +=
            plait_portrait_receive(replies[i].content, replies[i].bytes, &portraits[scene.count]);
    }
    if (portraits != NULL) {
        warn(&scene);
        forecast(scene);
    }
    for (size_t i = 0; portraits != NULL && i < scene.count; i++) {
        plait_portrait_clear(&portraits[i]);
    }
    free(portraits);
}

/* ---- Whether to call one ---- */

/* Raises `*news_ns` to the moment at which trouble that began at `since_ns` reached `limit_ns`. */
static void note_limit(const plait_portrait *own, uint64_t since_ns, uint64_t limit_ns,
                       uint64_t *news_ns)
{
    if (since_ns != 0 && since_ns + limit_ns <= own->taken_ns) {
        *news_ns = plait_max(*news_ns, since_ns + limit_ns);
    }
}

/* When the latest of this process's waits and sightings became grave enough for a verdict, or 0. */
static uint64_t find_news_of_stalls(const plait_portrait *own)
{
    uint64_t news_ns = 0;
    for (size_t g = 0; g < own->group_count; g++) {
        const plait_group_portrait *group = &own->groups[g];
        for (size_t w = 0; w < group->wait_count; w++) {
            if (plait_wait_holds_up(&group->waits[w])) {
                note_limit(own, group->waits[w].since_ns, PLAIT_DEADLOCK_NS, &news_ns);
                note_limit(own, group->waits[w].since_ns, PLAIT_ABSENCE_NS, &news_ns);
            }
        }
    }
    for (size_t s = 0; s < own->sighting_count; s++) {
        note_limit(own, own->sightings[s].since_ns, PLAIT_SILENCE_NS, &news_ns);
    }
    return news_ns;
}

static bool is_late_step_after_step(const plait_portrait *own)
{
    for (size_t g = 0; g < own->group_count; g++) {
        for (int lane = 0; lane < PLAIT_LANE_KIND_COUNT; lane++) {
            if (plait_lateness_is_grave(&own->groups[g].lanes[lane].lateness, own->taken_ns)) {
                return true;
            }
        }
    }
    return false;
}

/* The same for all its troubles. */
static uint64_t find_news(const plait_portrait *own)
{
    uint64_t news_ns = find_news_of_stalls(own);
    if (news_ns < concern.stall_news_ns && plait_herald_has_warning()) {
        concern.relieved_ns = own->taken_ns;
    }
    concern.stall_news_ns = news_ns;
    bool is_late = is_late_step_after_step(own);
    if (!is_late || concern.late_since_ns == 0) {
        concern.late_since_ns = is_late ? own->taken_ns : 0;
    }
    note_limit(own, concern.late_since_ns, 0, &news_ns);
    for (size_t p = 0; p < own->path_count; p++) {
        if (own->paths[p].down_since_ns != 0 || own->paths[p].slow_since_ns != 0) {
            note_limit(own, concern.paths_changed_ns, 0, &news_ns);
        }
    }
    return news_ns;
}

/* A census that began after the news has seen it. Later ones catch what that one missed, and grow
 * rarer, since a slow rank or a dead path may last for weeks. */
static bool calls_for_census(const plait_portrait *own)
{
    uint64_t news_ns = find_news(own);
    uint64_t latest_ns = plait_census_latest_ns();
    uint64_t gap_ns = plait_portrait_age(own, latest_ns);
    uint64_t least_ns = LEAST_GAP_NS + (uint64_t)own->job_size * GAP_A_RANK_NS;
    bool is_urgent = has_deadline_near(own);
    if (latest_ns != 0 && gap_ns < (is_urgent ? plait_min(least_ns, URGENT_GAP_NS) : least_ns)) {
        return false;
    }
    uint64_t repeat_ns = plait_max(plait_portrait_age(own, news_ns) / 2, FIRST_REPEAT_NS);
    return is_urgent || news_ns > latest_ns || concern.relieved_ns > latest_ns ||
           (news_ns != 0 && gap_ns >= plait_min(repeat_ns, LONGEST_REPEAT_NS));
}

void plait_concern_tend(uint64_t now_ns)
{
    uint64_t path_changes = plait_net_path_news();
    if (path_changes != concern.path_changes) {
        concern.path_changes = path_changes;
        concern.paths_changed_ns = now_ns;
    } else if (now_ns < concern.look_due_ns) {
        return;
    }
    concern.look_due_ns = now_ns + LOOK_INTERVAL_NS;
    plait_portrait own;
    plait_paint(PLAIT_DETAIL_BRIEF, &own);
    for (size_t p = 0; p < own.path_count; p++) {
        plait_herald_note_return(&own.who, &own.paths[p]);
    }
    if (own.group_count > 0 && calls_for_census(&own)) {
        plait_census_start(PLAIT_DETAIL_BRIEF, judge_replies, NULL);
    }
    plait_portrait_clear(&own);
}
