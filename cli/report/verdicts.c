#include "report/verdicts.h"

#include <stdlib.h>
#include <string.h>

/* An incident may come again in the same words, so this is the age of the latest. */
static uint64_t age_of(const cli_records *records, const plait_finding *finding)
{
    uint64_t age_ns = UINT64_MAX;
    for (size_t i = 0; i < records->count; i++) {
        const plait_portrait *process = &records->portraits[i];
        for (size_t j = 0; j < process->verdict_count; j++) {
            const plait_verdict_portrait *held = &process->verdicts[j];
            if (plait_findings_are_alike(&held->finding, finding) &&
                strcmp(held->finding.evidence, finding->evidence) == 0) {
                age_ns = plait_min(age_ns, plait_portrait_age(process, held->reached_ns));
            }
        }
    }
    return age_ns == UINT64_MAX ? 0 : age_ns;
}

/* Whether each suspect is in trouble by itself, and can recover while the others do not. */
static bool is_personal(plait_verdict_kind kind)
{
    return kind == PLAIT_VERDICT_SLOW_RANK ||
           (plait_verdict_is_stall(kind) && kind != PLAIT_VERDICT_DEADLOCK);
}

static bool bears_out(const plait_finding *later, const plait_finding *earlier)
{
    return plait_findings_are_alike(later, earlier) &&
           (!is_personal(earlier->kind) || plait_finding_upholds(later, earlier));
}

/* The finding of the present that bears this one out, or null. */
static const plait_finding *find_proof(const cli_verdicts *now, const plait_finding *finding)
{
    for (size_t i = 0; i < now->count; i++) {
        if (bears_out(&now->all[i].finding, finding)) {
            return &now->all[i].finding;
        }
    }
    return NULL;
}

/* A verdict on a rank that freezes also lists those that were frozen already. */
static bool repeats(const plait_finding *later, const plait_finding *earlier)
{
    return bears_out(later, earlier) &&
           (earlier->kind != PLAIT_VERDICT_FROZEN ||
            later->suspects[0].job_rank == earlier->suspects[0].job_rank);
}

static bool has_come_again(const report_verdict *verdicts, size_t count, const report_verdict *old)
{
    for (size_t i = 0; i < count; i++) {
        if (verdicts[i].age_ns < old->age_ns &&
            repeats(&verdicts[i].found.finding, &old->found.finding)) {
            return true;
        }
    }
    return false;
}

/* A failure stays, whatever the portraits show now. */
static void mark_those_over(const cli_verdicts *now, report_verdict *verdicts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        report_verdict *verdict = &verdicts[i];
        const plait_finding *finding = &verdict->found.finding;
        if (!verdict->found.was_recorded || plait_verdict_is_fatal(finding->kind)) {
            continue;
        }
        const plait_finding *proof = find_proof(now, finding);
        verdict->is_over = proof == NULL || has_come_again(verdicts, count, verdict);
        if (!verdict->is_over && is_personal(finding->kind)) {
            verdict->present = *proof;
        }
    }
}

static bool is_told(const report_verdict *verdicts, size_t count, const plait_finding *finding)
{
    for (size_t i = 0; i < count; i++) {
        if (!verdicts[i].is_over && plait_findings_are_alike(&verdicts[i].found.finding, finding)) {
            return true;
        }
    }
    return false;
}

static plait_status add(report_verdict **verdicts, size_t *count, const cli_verdict *found,
                        uint64_t age_ns)
{
    report_verdict *added = PLAIT_APPEND(*verdicts, *count);
    if (added == NULL) {
        return plait_fail_memory("verdicts");
    }
    *added = (report_verdict){.found = *found, .present = found->finding, .age_ns = age_ns};
    return PLAIT_OK;
}

/* The rank that a verdict names may recover, and leave the other suspects without one. */
static plait_status bring_up_to_date(const plait_scene *scene, report_verdict **verdicts,
                                     size_t *count)
{
    cli_verdicts now = {0};
    plait_status status = cli_verdicts_find(scene, true, &now);
    mark_those_over(&now, *verdicts, *count);
    for (size_t i = 0; status == PLAIT_OK && i < now.count; i++) {
        const plait_finding *finding = &now.all[i].finding;
        if (is_personal(finding->kind) && !is_told(*verdicts, *count, finding)) {
            status = add(verdicts, count, &now.all[i], 0);
        }
    }
    free(now.all);
    return status;
}

plait_status report_find_verdicts(const cli_records *records, bool is_live,
                                  report_verdict **verdicts, size_t *count)
{
    plait_scene scene = {records->count, records->portraits, .final = !is_live};
    cli_verdicts found = {0};
    plait_status status = cli_verdicts_find(&scene, false, &found);
    *count = 0;
    *verdicts = NULL;
    for (size_t i = 0; status == PLAIT_OK && i < found.count; i++) {
        const cli_verdict *verdict = &found.all[i];
        uint64_t age_ns = verdict->was_recorded ? age_of(records, &verdict->finding) : 0;
        status = add(verdicts, count, verdict, age_ns);
    }
    free(found.all);
    return status == PLAIT_OK && is_live ? bring_up_to_date(&scene, verdicts, count) : status;
}
