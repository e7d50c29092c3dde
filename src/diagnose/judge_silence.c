/* Processes that say nothing: frozen ones, and those beyond a break in the network. */
#include "diagnose/limits.h"
#include "diagnose/roll.h"
#include "diagnose/wording.h"

#include <stdlib.h>
#include <string.h>

typedef struct complaint {
    const plait_portrait *observer;
    const plait_sighting *seen;
    uint64_t lasted_ns;
} complaint;

typedef struct complaints {
    size_t count;
    complaint *all;
    uint64_t longest_ns;
} complaints;

static bool began_with_longest(const complaints *found, uint64_t lasted_ns)
{
    return found->longest_ns - lasted_ns <= PLAIT_TOGETHER_NS;
}

/* A silence counts once it has lasted long enough itself, or if it began with the longest. */
static void drop_pauses(complaints *found)
{
    size_t kept = 0;
    for (size_t i = 0; i < found->count; i++) {
        uint64_t lasted_ns = found->all[i].lasted_ns;
        if (lasted_ns >= PLAIT_SILENCE_NS || began_with_longest(found, lasted_ns)) {
            found->all[kept++] = found->all[i];
        }
    }
    found->count = kept;
}

static complaints gather(plait_roll *roll, plait_sighting_kind kind)
{
    complaints found = {0};
    for (size_t i = 0; i < roll->process_count; i++) {
        const plait_portrait *observer = roll->processes[i];
        for (size_t s = 0; s < observer->sighting_count; s++) {
            const plait_sighting *seen = &observer->sightings[s];
            uint64_t lasted_ns = plait_portrait_age(observer, seen->since_ns);
            bool has_answered = !roll->final && kind == PLAIT_SEEN_SILENT &&
                                plait_roll_process(roll, seen->who.process_id) != NULL;
            if (seen->kind != kind || lasted_ns < PLAIT_FINAL_SILENCE_NS || has_answered) {
                continue;
            }
            complaint *added = plait_roll_check(roll, PLAIT_APPEND(found.all, found.count));
            if (added != NULL) {
                *added = (complaint){observer, seen, lasted_ns};
                found.longest_ns = plait_max(found.longest_ns, lasted_ns);
            }
        }
    }
    if (!roll->final && found.longest_ns < PLAIT_SILENCE_NS) {
        found.count = 0;
    }
    drop_pauses(&found);
    return found;
}

/* `longest_ns` has a place for each rank of the crowd. */
static void charge(const plait_crowd *crowd, const plait_who *who, uint64_t lasted_ns,
                   uint64_t *longest_ns)
{
    const plait_who *entry = plait_crowd_find(crowd, who->job_rank);
    if (entry != NULL) {
        longest_ns[entry - crowd->all] = plait_max(longest_ns[entry - crowd->all], lasted_ns);
    }
}

/* How long all of them have been silent. An observer may have missed the start of a silence, so
 * each rank is measured by the longest complaint about it. A cut tells of both its ends. */
static uint64_t common_silence_ns(plait_roll *roll, const complaints *found,
                                  const plait_crowd *crowd)
{
    uint64_t *longest_ns = plait_roll_check(roll, calloc(crowd->count, sizeof *longest_ns));
    if (longest_ns == NULL) {
        return 0;
    }
    for (size_t i = 0; i < found->count; i++) {
        const complaint *one = &found->all[i];
        charge(crowd, &one->seen->who, one->lasted_ns, longest_ns);
        if (one->seen->kind == PLAIT_SEEN_CUT_OFF) {
            charge(crowd, &one->observer->who, one->lasted_ns, longest_ns);
        }
    }
    uint64_t common_ns = found->longest_ns;
    for (size_t i = 0; i < crowd->count; i++) {
        common_ns = longest_ns[i] != 0 ? plait_min(common_ns, longest_ns[i]) : common_ns;
    }
    free(longest_ns);
    return common_ns;
}

static void describe_silence(const complaints *found, uint64_t common_ns, plait_text *text)
{
    plait_describe_span(text, common_ns);
    if (!began_with_longest(found, common_ns)) {
        plait_text_add(text, " or more");
    }
}

static void describe_waiters(plait_roll *roll, plait_text *text)
{
    plait_crowd waiters = {0};
    for (size_t i = 0; i < roll->seat_count; i++) {
        const plait_group_seat *seat = &roll->seats[i];
        for (size_t w = 0; w < seat->group->wait_count; w++) {
            uint64_t since_ns = seat->group->waits[w].since_ns;
            plait_who who = plait_seat_who(seat);
            if (plait_portrait_age(seat->process, since_ns) >= PLAIT_FINAL_WAIT_NS) {
                plait_crowd_add(roll, &waiters, &who);
            }
        }
    }
    plait_crowd_settle(&waiters);
    if (waiters.count > 0) {
        plait_text_add(text, "; ");
        plait_crowd_describe(&waiters, text);
        plait_text_add(text, " %s waiting", waiters.count == 1 ? "is" : "are");
    }
    free(waiters.all);
}

void plait_judge_silences(plait_roll *roll)
{
    complaints found = gather(roll, PLAIT_SEEN_SILENT);
    plait_crowd frozen = {0};
    for (size_t i = 0; i < found.count; i++) {
        plait_crowd_add(roll, &frozen, &found.all[i].seen->who);
    }
    plait_crowd_settle(&frozen);
    if (frozen.count > 0) {
        plait_finding finding;
        plait_finding_start(&finding, PLAIT_VERDICT_FROZEN, &frozen.all[0]);
        plait_crowd_accuse(&frozen, &finding);
        finding.lasted_ns = common_silence_ns(roll, &found, &frozen);
        plait_text evidence = plait_finding_evidence(&finding);
        plait_crowd_describe(&frozen, &evidence);
        plait_text_add(&evidence, " %s been silent for ",
                       frozen.count == 1 ? "still exists, but has" : "still exist, but have");
        describe_silence(&found, finding.lasted_ns, &evidence);
        describe_waiters(roll, &evidence);
        plait_roll_add_finding(roll, &finding);
    }
    free(frozen.all);
    free(found.all);
}

/* ---- The two sides of a partition ---- */

typedef enum side {
    UNPLACED,
    NEAR,
    FAR
} side;

typedef struct placing {
    plait_who who;
    side side;
} placing;

typedef struct map {
    size_t count;
    placing *all; /* By process id. */
} map;

static int compare_placings(const void *left, const void *right)
{
    uint64_t a = ((const placing *)left)->who.process_id;
    uint64_t b = ((const placing *)right)->who.process_id;
    return PLAIT_ORDER(a, b);
}

/* Of a process's entries, every search finds the same one. */
static placing *placing_of(const map *sides, const plait_who *who)
{
    placing wanted = {.who = *who};
    return bsearch(&wanted, sides->all, sides->count, sizeof *sides->all, compare_placings);
}

/* Puts the two ends of each complaint on opposite sides. Returns whether it placed any. */
static bool spread(const map *sides, const complaints *cuts)
{
    bool placed = false;
    for (size_t i = 0; i < cuts->count; i++) {
        placing *observer = placing_of(sides, &cuts->all[i].observer->who);
        placing *target = placing_of(sides, &cuts->all[i].seen->who);
        if ((observer->side == UNPLACED) != (target->side == UNPLACED)) {
            placing *known = observer->side != UNPLACED ? observer : target;
            placing *other = observer->side != UNPLACED ? target : observer;
            other->side = known->side == NEAR ? FAR : NEAR;
            placed = true;
        }
    }
    return placed;
}

/* Containers may share a host name, so the name decides only if the near side lacks it. */
static side side_of_host(const map *sides, const char *host)
{
    side found = NEAR;
    for (size_t i = 0; i < sides->count; i++) {
        if (sides->all[i].side != UNPLACED && strcmp(sides->all[i].who.host, host) == 0) {
            if (sides->all[i].side == NEAR) {
                return NEAR;
            }
            found = FAR;
        }
    }
    return found;
}

static void place_all(const map *sides, const complaints *cuts)
{
    for (size_t i = 0; i < cuts->count; i++) {
        placing *observer = placing_of(sides, &cuts->all[i].observer->who);
        if (observer->side == UNPLACED) {
            observer->side = side_of_host(sides, observer->who.host);
            while (spread(sides, cuts)) {
            }
        }
    }
}

/* If the far side has no portraits, those without complaints could speak because they are near. */
static void divide(plait_roll *roll, const complaints *cuts, plait_crowd *near, plait_crowd *far)
{
    map sides = {2 * cuts->count, plait_roll_check(roll, calloc(2 * cuts->count, sizeof(placing)))};
    if (sides.all == NULL) {
        return;
    }
    for (size_t i = 0; i < cuts->count; i++) {
        sides.all[2 * i].who = cuts->all[i].observer->who;
        sides.all[2 * i + 1].who = cuts->all[i].seen->who;
    }
    qsort(sides.all, sides.count, sizeof *sides.all, compare_placings);
    place_all(&sides, cuts);
    bool far_has_spoken = false;
    for (size_t i = 0; i < sides.count; i++) {
        const placing *placed = &sides.all[i];
        if (placed->side != UNPLACED) {
            plait_crowd_add(roll, placed->side == NEAR ? near : far, &placed->who);
        }
        far_has_spoken = far_has_spoken ||
                         (placed->side == FAR && plait_roll_process(roll, placed->who.process_id));
    }
    for (size_t i = 0; i < roll->process_count && !far_has_spoken; i++) {
        plait_crowd_add(roll, near, &roll->processes[i]->who);
    }
    plait_crowd_settle(near);
    plait_crowd_settle(far);
    free(sides.all);
}

/* Each side works this out alone, and both must come to the same answer. */
static bool is_lesser(plait_roll *roll, const plait_crowd *a, const plait_crowd *b)
{
    size_t hosts_of_a = plait_crowd_count_hosts(roll, a);
    size_t hosts_of_b = plait_crowd_count_hosts(roll, b);
    if (hosts_of_a != hosts_of_b) {
        return hosts_of_a < hosts_of_b;
    }
    return a->count != b->count ? a->count < b->count : a->all[0].job_rank > b->all[0].job_rank;
}

static void find_unreachable(plait_roll *roll, const complaints *cuts, const plait_crowd *lost,
                             const plait_crowd *rest)
{
    plait_finding finding;
    plait_finding_start(&finding, PLAIT_VERDICT_UNREACHABLE, &lost->all[0]);
    plait_crowd_accuse(lost, &finding);
    finding.witness = rest->all[0].process_id;
    finding.lasted_ns = cuts->longest_ns; /* A cut that widens is one incident. */
    const complaint *example = &cuts->all[0];
    for (size_t i = 1; i < cuts->count; i++) {
        if (cuts->all[i].observer->who.job_rank < example->observer->who.job_rank) {
            example = &cuts->all[i];
        }
    }
    plait_text evidence = plait_finding_evidence(&finding);
    plait_crowd_describe(lost, &evidence);
    plait_text_add(&evidence, " %s been cut off from ", lost->count == 1 ? "has" : "have");
    plait_crowd_describe(rest, &evidence);
    plait_text_add(&evidence, " for ");
    describe_silence(cuts, common_silence_ns(roll, cuts, lost), &evidence);
    plait_text_add(&evidence, "; rank %d cannot reach rank %d: %s", example->observer->who.job_rank,
                   example->seen->who.job_rank, example->seen->note);
    plait_roll_add_finding(roll, &finding);
}

void plait_judge_partitions(plait_roll *roll)
{
    complaints cuts = gather(roll, PLAIT_SEEN_CUT_OFF);
    plait_crowd near = {0};
    plait_crowd far = {0};
    if (cuts.count > 0) {
        divide(roll, &cuts, &near, &far);
    }
    if (near.count > 0 && far.count > 0) {
        bool near_is_lost = is_lesser(roll, &near, &far);
        find_unreachable(roll, &cuts, near_is_lost ? &near : &far, near_is_lost ? &far : &near);
    }
    free(near.all);
    free(far.all);
    free(cuts.all);
}
