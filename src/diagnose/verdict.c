#include "diagnose/verdict.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    bool excludes_hosts;
    const char *advice;
} kinds[PLAIT_VERDICT_KIND_COUNT] = {
    [PLAIT_VERDICT_DEAD] =
        {"dead", true, "Look in its output, and in the kernel's log for an out-of-memory kill"},
    [PLAIT_VERDICT_FROZEN] =
        {"frozen", true, "See whether it is stopped, held by a debugger, or its host is swapping"},
    [PLAIT_VERDICT_UNREACHABLE] = {"unreachable", true,
                                   "Check that its host is up, and the network to it"},
    [PLAIT_VERDICT_ABSENT] = {"absent", false,
                              "See what it is doing instead, or raise PLAIT_TIMEOUT"},
    [PLAIT_VERDICT_MISMATCH] = {"mismatch", false,
                                "Make every rank call the same collectives in the same order"},
    [PLAIT_VERDICT_DEADLOCK] = {"deadlock", false,
                                "Make these calls in one order on all ranks, or group them"},
    [PLAIT_VERDICT_GPU_STALLED] = {"gpu-stalled", true,
                                   "Look for a kernel or an event that holds up its stream"},
    [PLAIT_VERDICT_GPU_FAULT] =
        {"gpu-fault", true,
         "Look in its output for a failed kernel, and in the kernel's log for an Xid"},
    [PLAIT_VERDICT_SLOW_RANK] =
        {"slow-rank", true,
         "Compare its input, its clock rates and its host's load with the others'"},
    [PLAIT_VERDICT_SLOW_LINK] = {"slow-link", false,
                                 "Check that link's speed, its errors and what else is using it"},
    [PLAIT_VERDICT_PATH_DOWN] = {"path-down", false,
                                 "The job goes on; check that path's NICs, cables and switches"},
};

const char *plait_verdict_name(plait_verdict_kind kind)
{
    return kinds[kind].name;
}

bool plait_verdict_is_fatal(plait_verdict_kind kind)
{
    return kind == PLAIT_VERDICT_DEAD || kind == PLAIT_VERDICT_MISMATCH ||
           kind == PLAIT_VERDICT_GPU_FAULT;
}

bool plait_verdict_is_stall(plait_verdict_kind kind)
{
    return !plait_verdict_is_fatal(kind) && kind != PLAIT_VERDICT_SLOW_RANK &&
           kind != PLAIT_VERDICT_SLOW_LINK && kind != PLAIT_VERDICT_PATH_DOWN;
}

void plait_finding_start(plait_finding *finding, plait_verdict_kind kind, const plait_who *suspect)
{
    memset(finding, 0, sizeof *finding);
    finding->kind = kind;
    finding->excludes_hosts = kinds[kind].excludes_hosts;
    finding->suspect_count = 1;
    finding->suspects[0] = *suspect;
    snprintf(finding->advice, sizeof finding->advice, "%s", kinds[kind].advice);
}

static bool is_suspect(const plait_finding *finding, const plait_who *who)
{
    for (int i = 0; i < finding->suspect_count; i++) {
        const plait_who *suspect = &finding->suspects[i];
        if (suspect->process_id == who->process_id && suspect->job_rank == who->job_rank) {
            return true;
        }
    }
    return false;
}

static bool host_comes_before(const plait_finding *finding, int place, const char *host)
{
    for (int i = 0; i < place; i++) {
        if (strcmp(finding->suspects[i].host, host) == 0) {
            return true;
        }
    }
    return false;
}

void plait_finding_add_suspect(plait_finding *finding, const plait_who *suspect)
{
    if (is_suspect(finding, suspect)) {
        return;
    }
    if (finding->suspect_count < PLAIT_MOST_SUSPECTS) {
        finding->suspects[finding->suspect_count++] = *suspect;
        return;
    }
    if (host_comes_before(finding, PLAIT_MOST_SUSPECTS, suspect->host)) {
        return;
    }
    for (int place = PLAIT_MOST_SUSPECTS - 1; place > 0; place--) {
        if (host_comes_before(finding, place, finding->suspects[place].host)) {
            finding->suspects[place] = *suspect;
            return;
        }
    }
}

bool plait_finding_upholds(const plait_finding *later, const plait_finding *earlier)
{
    return later->suspect_count == PLAIT_MOST_SUSPECTS || is_suspect(later, &earlier->suspects[0]);
}

void plait_finding_describe(const plait_finding *finding, plait_text *text)
{
    const plait_who *named = &finding->suspects[0];
    plait_text_add(text, "verdict %s: rank %d (host %s, pid %d): %s. %s.",
                   plait_verdict_name(finding->kind), named->job_rank, named->host, named->pid,
                   finding->evidence, finding->advice);
}

static bool share_a_suspect(const plait_finding *a, const plait_finding *b)
{
    for (int i = 0; i < a->suspect_count; i++) {
        if (is_suspect(b, &a->suspects[i])) {
            return true;
        }
    }
    return false;
}

static bool hosts_are_among(const plait_finding *some, const plait_finding *all)
{
    for (int i = 0; i < some->suspect_count; i++) {
        if (!host_comes_before(all, all->suspect_count, some->suspects[i].host)) {
            return false;
        }
    }
    return true;
}

/* Ranks that have heard different parts of a mismatch may name different odd ones, the two sides
 * of a partition see different parts of it, one deadlock has many cycles, and ranks may share a
 * GPU or a network card. */
bool plait_findings_are_alike(const plait_finding *a, const plait_finding *b)
{
    if (a->kind != b->kind) {
        return false;
    }
    switch (a->kind) {
    case PLAIT_VERDICT_MISMATCH:
        return a->group == b->group;
    case PLAIT_VERDICT_UNREACHABLE:
    case PLAIT_VERDICT_DEADLOCK:
    case PLAIT_VERDICT_GPU_FAULT:
        return true;
    case PLAIT_VERDICT_ABSENT:
    case PLAIT_VERDICT_GPU_STALLED:
        return a->group == b->group || share_a_suspect(a, b);
    case PLAIT_VERDICT_SLOW_LINK:
    case PLAIT_VERDICT_PATH_DOWN:
        return share_a_suspect(a, b) || hosts_are_among(a, b) || hosts_are_among(b, a);
    default:
        return share_a_suspect(a, b);
    }
}

/* The place of the first suspect that `earlier` lacks, or -1. */
static int first_new_suspect(const plait_finding *later, const plait_finding *earlier)
{
    for (int i = 0; i < later->suspect_count; i++) {
        if (!is_suspect(earlier, &later->suspects[i])) {
            return i;
        }
    }
    return -1;
}

bool plait_finding_accuses_more(const plait_finding *later, const plait_finding *earlier)
{
    return earlier->suspect_count < PLAIT_MOST_SUSPECTS && first_new_suspect(later, earlier) >= 0;
}

void plait_finding_lead_with_news(plait_finding *later, const plait_finding *earlier)
{
    int place = first_new_suspect(later, earlier);
    if (place > 0) {
        plait_who suspect = later->suspects[place];
        later->suspects[place] = later->suspects[0];
        later->suspects[0] = suspect;
    }
}
