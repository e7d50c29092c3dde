#include "report/job.h"

#include "common/failure.h"
#include "report/clocks.h"
#include "report/order.h"

#include <stdlib.h>
#include <string.h>

static void make_room_for(report_job *job, int32_t job_rank)
{
    if (job_rank >= job->rank_count && job_rank < REPORT_MOST_RANKS) {
        job->rank_count = job_rank + 1;
    }
}

static void count_ranks(report_job *job)
{
    for (size_t i = 0; i < job->records->count; i++) {
        const plait_portrait *process = &job->records->portraits[i];
        make_room_for(job, process->job_size > 0 ? process->job_size - 1 : -1);
        make_room_for(job, process->who.job_rank);
        for (size_t j = 0; j < process->group_count; j++) {
            make_room_for(job, process->groups[j].job_rank);
        }
    }
}

static void claim_rank(report_job *job, int32_t job_rank, const plait_portrait *process)
{
    report_rank *rank = report_rank_at(job, job_rank);
    if (rank != NULL && (rank->process == NULL || process->wall_ns > rank->process->wall_ns)) {
        rank->process = process;
        rank->who = &process->who;
    }
}

static void seat_processes(report_job *job)
{
    for (size_t i = 0; i < job->records->count; i++) {
        const plait_portrait *process = &job->records->portraits[i];
        job->wall_ns = plait_max(job->wall_ns, process->wall_ns);
        claim_rank(job, process->who.job_rank, process);
        for (size_t j = 0; j < process->group_count; j++) {
            claim_rank(job, process->groups[j].job_rank, process);
        }
    }
    for (size_t i = 0; i < job->records->count; i++) {
        const plait_portrait *process = &job->records->portraits[i];
        const report_rank *rank = report_rank_at(job, process->who.job_rank);
        job->hidden_count += rank == NULL || rank->process != process;
    }
}

static void hear_of(report_job *job, const plait_who *who)
{
    report_rank *rank = report_rank_at(job, who->job_rank);
    if (rank != NULL && rank->who == NULL && who->process_id != 0) {
        rank->who = who;
    }
}

/* The host of a rank that left no portrait matters most of all. */
static void hear_of_missing_ranks(report_job *job, const plait_portrait *process)
{
    for (size_t i = 0; i < process->sighting_count; i++) {
        hear_of(job, &process->sightings[i].who);
    }
    for (size_t i = 0; i < process->path_count; i++) {
        hear_of(job, &process->paths[i].remote);
    }
    for (size_t i = 0; i < process->group_count; i++) {
        for (size_t j = 0; j < process->groups[i].wait_count; j++) {
            hear_of(job, &process->groups[i].waits[j].awaited);
        }
    }
}

static void mark_suspects(report_job *job)
{
    for (size_t i = 0; i < job->verdict_count; i++) {
        const plait_finding *finding = &job->verdicts[i].present;
        for (int j = 0; j < finding->suspect_count; j++) {
            report_rank *rank = report_rank_at(job, finding->suspects[j].job_rank);
            if (rank != NULL) {
                rank->is_suspect |= !job->verdicts[i].is_over;
                hear_of(job, &finding->suspects[j]);
            }
        }
    }
}

static bool has_group(const report_rank *rank, const plait_group_portrait *group)
{
    for (size_t i = 0; i < rank->group_count; i++) {
        if (rank->groups[i]->identity == group->identity && rank->groups[i]->rank == group->rank) {
            return true;
        }
    }
    return false;
}

static plait_status add_span(report_rank *rank, report_span span)
{
    if (span.start_ns == 0 || span.end_ns < span.start_ns) {
        return PLAIT_OK;
    }
    report_span *added = PLAIT_APPEND(rank->spans, rank->span_count);
    if (added == NULL) {
        return plait_fail_memory("the calls");
    }
    *added = span;
    return PLAIT_OK;
}

static uint64_t start_of(const plait_call_portrait *call)
{
    return call->started_ns != 0 ? call->started_ns : call->enqueued_ns;
}

static plait_status add_spans(report_rank *rank, const plait_group_portrait *group)
{
    for (int lane = 0; lane < PLAIT_LANE_KIND_COUNT; lane++) {
        for (size_t i = 0; i < group->lanes[lane].call_count; i++) {
            const plait_call_portrait *call = &group->lanes[lane].calls[i];
            PLAIT_TRY(add_span(rank, (report_span){group, (plait_lane_kind)lane, call, NULL,
                                                   start_of(call), call->ended_ns}));
        }
    }
    for (size_t i = 0; i < group->wait_count; i++) {
        const plait_wait_portrait *wait = &group->waits[i];
        uint64_t start_ns = start_of(&wait->call) != 0 ? start_of(&wait->call) : wait->since_ns;
        PLAIT_TRY(add_span(rank, (report_span){group, wait->lane, &wait->call, wait, start_ns,
                                               rank->process->taken_ns}));
    }
    return PLAIT_OK;
}

static plait_status deal_groups(report_job *job, const plait_portrait *process)
{
    for (size_t i = 0; i < process->group_count; i++) {
        const plait_group_portrait *group = &process->groups[i];
        report_rank *rank = report_rank_at(job, group->job_rank);
        if (rank == NULL || rank->process != process || has_group(rank, group)) {
            continue;
        }
        /* NOLINTNEXTLINE(bugprone-sizeof-expression): the elements are pointers. */
        const plait_group_portrait **added = PLAIT_APPEND(rank->groups, rank->group_count);
        if (added == NULL) {
            return plait_fail_memory("the communicators");
        }
        *added = group;
        PLAIT_TRY(add_spans(rank, group));
    }
    return PLAIT_OK;
}

static int by_start(const void *a, const void *b)
{
    return PLAIT_ORDER(((const report_span *)a)->start_ns, ((const report_span *)b)->start_ns);
}

static int by_value(const void *a, const void *b)
{
    return PLAIT_ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

static size_t count_distinct(uint64_t *keys, size_t count)
{
    report_sort(keys, count, sizeof *keys, by_value);
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++) {
        distinct += i == 0 || keys[i] != keys[i - 1];
    }
    return distinct;
}

static plait_status count_hosts_and_groups(report_job *job)
{
    size_t room = 1;
    for (int i = 0; i < job->rank_count; i++) {
        room += 1 + job->ranks[i].group_count;
    }
    uint64_t *keys = calloc(room, sizeof *keys);
    if (keys == NULL) {
        return plait_fail_memory("the communicators");
    }
    size_t count = 0;
    for (int i = 0; i < job->rank_count; i++) {
        if (job->ranks[i].who != NULL) {
            keys[count++] = plait_mix_text(0, job->ranks[i].who->host);
        }
    }
    job->host_count = count_distinct(keys, count);
    count = 0;
    for (int i = 0; i < job->rank_count; i++) {
        for (size_t j = 0; j < job->ranks[i].group_count; j++) {
            keys[count++] = job->ranks[i].groups[j]->identity;
        }
    }
    job->group_count = count_distinct(keys, count);
    free(keys);
    return PLAIT_OK;
}

static plait_status arrange(report_job *job)
{
    count_ranks(job);
    job->ranks = calloc((size_t)job->rank_count + 1, sizeof *job->ranks);
    if (job->ranks == NULL) {
        job->rank_count = 0;
        return plait_fail_memory("the ranks");
    }
    seat_processes(job);
    mark_suspects(job);
    for (size_t i = 0; i < job->records->count; i++) {
        hear_of_missing_ranks(job, &job->records->portraits[i]);
        PLAIT_TRY(deal_groups(job, &job->records->portraits[i]));
    }
    for (int i = 0; i < job->rank_count; i++) {
        report_rank *rank = &job->ranks[i];
        report_sort(rank->spans, rank->span_count, sizeof *rank->spans, by_start);
        rank->activity = report_activity_of(rank->process, rank->groups, rank->group_count);
        job->missing_count += rank->process == NULL;
    }
    PLAIT_TRY(count_hosts_and_groups(job));
    return report_align(job);
}

plait_status report_job_make(report_job *job, const cli_records *records, bool is_live)
{
    *job = (report_job){.records = records, .is_live = is_live};
    plait_status status =
        report_find_verdicts(records, is_live, &job->verdicts, &job->verdict_count);
    if (status == PLAIT_OK) {
        status = arrange(job);
    }
    if (status != PLAIT_OK) {
        report_job_clear(job);
    }
    return status;
}

void report_job_clear(report_job *job)
{
    for (int i = 0; i < job->rank_count; i++) {
        free(job->ranks[i].groups);
        free(job->ranks[i].spans);
    }
    free(job->ranks);
    free(job->verdicts);
    *job = (report_job){0};
}
