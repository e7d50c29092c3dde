/* Network paths that are down or slow. Many processes see each, and one NIC may explain many. */
#include "base/clock.h"
#include "diagnose/roll.h"
#include "diagnose/wording.h"

#include <stdlib.h>
#include <string.h>

/* More than this many separate faults of one kind say nothing new. */
#define MOST_FINDINGS 8
#define MOST_LINKS 256

/* A job meets all the paths of one fault within a step, which is taken to be shorter than this. */
#define ONSET_NS (60 * PLAIT_SECOND)

typedef struct complaint {
    const plait_portrait *observer;
    const plait_path_portrait *path;
    uint64_t lasted_ns;
    int incident; /* From 1; 0 until it belongs to one. */
} complaint;

typedef struct complaints {
    plait_verdict_kind kind;
    size_t count;
    complaint *all;
} complaints;

static int compare_complaints(const void *left, const void *right)
{
    const complaint *a = left;
    const complaint *b = right;
    int32_t rank_of_a = a->observer->who.job_rank;
    int32_t rank_of_b = b->observer->who.job_rank;
    if (a->lasted_ns != b->lasted_ns) {
        return a->lasted_ns > b->lasted_ns ? -1 : 1;
    }
    return PLAIT_ORDER(rank_of_a, rank_of_b);
}

static complaints gather(plait_roll *roll, plait_verdict_kind kind)
{
    complaints found = {.kind = kind};
    for (size_t i = 0; i < roll->process_count; i++) {
        const plait_portrait *observer = roll->processes[i];
        for (size_t p = 0; p < observer->path_count; p++) {
            const plait_path_portrait *path = &observer->paths[p];
            uint64_t since_ns =
                kind == PLAIT_VERDICT_PATH_DOWN ? path->down_since_ns : path->slow_since_ns;
            if (since_ns == 0 || (kind == PLAIT_VERDICT_SLOW_LINK && path->down_since_ns != 0)) {
                continue;
            }
            complaint *added = plait_roll_check(roll, PLAIT_APPEND(found.all, found.count));
            if (added != NULL) {
                *added = (complaint){observer, path, plait_portrait_age(observer, since_ns), 0};
            }
        }
    }
    if (found.count > 0) {
        qsort(found.all, found.count, sizeof *found.all, compare_complaints);
    }
    return found;
}

/* The address at the other end from `address`, or null if neither end has it. */
static const char *opposite(const complaint *about, const char *address)
{
    if (strcmp(about->path->own_address, address) == 0) {
        return about->path->remote_address;
    }
    return strcmp(about->path->remote_address, address) == 0 ? about->path->own_address : NULL;
}

static bool is_same_path(const complaint *a, const complaint *b)
{
    const char *other_end = opposite(a, b->path->own_address);
    return other_end != NULL && strcmp(other_end, b->path->remote_address) == 0;
}

static void describe_rate(plait_text *text, uint64_t bytes_a_second)
{
    double megabits = (double)bytes_a_second * 8 / 1e6;
    if (megabits >= 1000) {
        plait_text_add(text, "%.3g Gbit/s", megabits / 1000);
    } else {
        plait_text_add(text, "%.*f Mbit/s", megabits < 10 ? 1 : 0, megabits);
    }
}

static void describe(plait_text *text, plait_verdict_kind kind, const complaint *about)
{
    const plait_path_portrait *path = about->path;
    plait_text_add(text, "the path from rank %d (%s, %s) to rank %d (%s) ",
                   about->observer->who.job_rank, path->interface, path->own_address,
                   path->remote.job_rank, path->remote_address);
    if (kind == PLAIT_VERDICT_PATH_DOWN) {
        plait_text_add(text, "went down ");
        plait_describe_span(text, about->lasted_ns);
        plait_text_add(text, " ago, and its traffic has moved");
        return;
    }
    plait_text_add(text, "carries ");
    describe_rate(text, path->rate);
    plait_text_add(text, ", against a usual ");
    describe_rate(text, path->usual_rate);
}

static bool share_an_address(const complaint *a, const complaint *b)
{
    return opposite(a, b->path->own_address) != NULL ||
           opposite(a, b->path->remote_address) != NULL;
}

static bool is_linked(const complaint *candidate, const complaint *const *links, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (share_an_address(candidate, links[i])) {
            return true;
        }
    }
    return false;
}

/* Marks anew as one incident the complaints of `least_ns` or more that a chain of addresses joins
 * to `first`, as when a switch fails. So many links reach any network that is not in pieces. */
static void mark_linked(complaints *found, complaint *first, int incident, uint64_t least_ns)
{
    for (complaint *other = found->all; other < found->all + found->count; other++) {
        other->incident = other->incident == incident ? 0 : other->incident;
    }
    const complaint *links[MOST_LINKS] = {first};
    size_t link_count = 1;
    first->incident = incident;
    for (bool grew = true; grew;) {
        grew = false;
        for (complaint *other = found->all; other < found->all + found->count; other++) {
            if (other->incident == 0 && other->lasted_ns >= least_ns &&
                is_linked(other, links, link_count)) {
                other->incident = incident;
                if (link_count < MOST_LINKS && !is_same_path(other, first)) {
                    links[link_count++] = other;
                    grew = true;
                }
            }
        }
    }
}

/* The one address that all the incident's paths have, or null. One path has two. */
static const char *find_common_address(const complaints *found, const complaint *first,
                                       bool *has_others)
{
    bool all_have_own = true;
    bool all_have_remote = true;
    for (const complaint *other = found->all; other < found->all + found->count; other++) {
        if (other->incident == first->incident) {
            all_have_own = all_have_own && opposite(other, first->path->own_address) != NULL;
            all_have_remote =
                all_have_remote && opposite(other, first->path->remote_address) != NULL;
        }
    }
    *has_others = !all_have_own || !all_have_remote;
    if (all_have_own == all_have_remote) {
        return NULL;
    }
    return all_have_own ? first->path->own_address : first->path->remote_address;
}

/* A card may stay broken for weeks, and must not hide the next one that fails on its network. So a
 * path that fails after the onset belongs to the incident only if that explains it. */
static void mark_incident(complaints *found, complaint *first, int incident)
{
    mark_linked(found, first, incident, first->lasted_ns - plait_min(first->lasted_ns, ONSET_NS));
    bool has_others = false;
    const char *blamed = find_common_address(found, first, &has_others);
    if (blamed == NULL && has_others) {
        mark_linked(found, first, incident, 0);
        return;
    }
    for (complaint *other = found->all; other < found->all + found->count; other++) {
        if (other->incident == 0 &&
            (blamed != NULL ? opposite(other, blamed) != NULL : is_same_path(other, first))) {
            other->incident = incident;
        }
    }
}

/* An address that fails towards several others is at fault. Otherwise all ends are suspects, and no
 * host is to be left out. */
static void explain(plait_roll *roll, const complaints *found, const complaint *first)
{
    bool has_others = false;
    const char *blamed = find_common_address(found, first, &has_others);
    plait_finding finding;
    plait_finding_start(&finding, found->kind,
                        blamed == first->path->own_address ? &first->observer->who
                                                           : &first->path->remote);
    finding.witness = first->observer->who.process_id;
    finding.lasted_ns = first->lasted_ns;
    finding.excludes_hosts = blamed != NULL && found->kind == PLAIT_VERDICT_SLOW_LINK;
    for (const complaint *other = found->all; other < found->all + found->count; other++) {
        if (other->incident != first->incident) {
            continue;
        }
        if (blamed == NULL || strcmp(other->path->own_address, blamed) == 0) {
            plait_finding_add_suspect(&finding, &other->observer->who);
        }
        if (blamed == NULL || strcmp(other->path->remote_address, blamed) == 0) {
            plait_finding_add_suspect(&finding, &other->path->remote);
        }
    }
    plait_text evidence = plait_finding_evidence(&finding);
    describe(&evidence, found->kind, first);
    if (blamed != NULL) {
        plait_text_add(&evidence, "; other paths of %s fare the same", blamed);
    } else if (has_others) {
        plait_text_add(&evidence, "; paths between other hosts on that network fare the same");
    }
    plait_roll_add_finding(roll, &finding);
}

static void judge_kind(plait_roll *roll, plait_verdict_kind kind)
{
    complaints found = gather(roll, kind);
    int findings = 0;
    for (size_t i = 0; i < found.count && findings < MOST_FINDINGS; i++) {
        if (found.all[i].incident == 0) {
            mark_incident(&found, &found.all[i], ++findings);
            explain(roll, &found, &found.all[i]);
        }
    }
    free(found.all);
}

void plait_judge_paths(plait_roll *roll)
{
    judge_kind(roll, PLAIT_VERDICT_SLOW_LINK);
    judge_kind(roll, PLAIT_VERDICT_PATH_DOWN);
}
