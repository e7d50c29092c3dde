/* Prometheus's text format. Series grow with the ranks, never with pairs of them. Each counter is
 * one rank's, so that it does not fall when another rank fails to answer. */
#include "base/clock.h"
#include "common/failure.h"
#include "common/words.h"
#include "diagnose/mismatch.h"
#include "report/totals.h"
#include "report/views.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct writer writer;

typedef struct family {
    const char *name;
    const char *type;
    plait_status (*print)(const writer *self); /* The samples of one rank. */
    size_t field;                              /* The offset of its value in a sum, if it is one. */
    const char *help;
} family;

struct writer {
    FILE *file;
    const report_job *job;
    const family *family;
    int number;
    const report_rank *rank;
};

static void print_heading(FILE *file, const char *name, const char *type, const char *help)
{
    fprintf(file, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void print_label(FILE *file, const char *name, const char *value)
{
    static const cli_escape escapes[] = {{'"', "\\\""}, {'\\', "\\\\"}, {0}};
    fprintf(file, ",%s=\"", name);
    cli_print_escaped(file, value, escapes);
    fputc('"', file);
}

static void start_sample(const writer *self)
{
    fprintf(self->file, "%s{rank=\"%d\"", self->family->name, self->number);
    print_label(self->file, "host", report_host_of(self->rank));
}

static void end_with_count(const writer *self, uint64_t count)
{
    fprintf(self->file, "} %" PRIu64 "\n", count);
}

static void end_with_seconds(const writer *self, uint64_t ns)
{
    fprintf(self->file, "} %" PRIu64 ".%09" PRIu64 "\n", ns / PLAIT_SECOND, ns % PLAIT_SECOND);
}

static uint64_t field_of(const writer *self, const void *sum)
{
    return *(const uint64_t *)((const char *)sum + self->family->field);
}

static plait_status print_up(const writer *self)
{
    start_sample(self);
    end_with_count(self, self->rank->process != NULL);
    return PLAIT_OK;
}

static plait_status print_suspicion(const writer *self)
{
    unsigned kinds = 0;
    for (size_t i = 0; self->rank->is_suspect && i < self->job->verdict_count; i++) {
        const plait_finding *finding = &self->job->verdicts[i].present;
        for (int j = 0; !self->job->verdicts[i].is_over && j < finding->suspect_count; j++) {
            kinds |= finding->suspects[j].job_rank == self->number ? 1U << finding->kind : 0;
        }
    }
    for (int kind = 0; kind < PLAIT_VERDICT_KIND_COUNT; kind++) {
        if ((kinds >> kind & 1) != 0) {
            start_sample(self);
            print_label(self->file, "kind", plait_verdict_name((plait_verdict_kind)kind));
            end_with_count(self, 1);
        }
    }
    return PLAIT_OK;
}

static plait_status print_wait(const writer *self)
{
    const report_activity *activity = &self->rank->activity;
    if (activity->state != REPORT_MISSING) {
        bool waits = activity->state == REPORT_IN_CALL || activity->state == REPORT_QUEUED;
        start_sample(self);
        end_with_seconds(self, waits ? activity->lasted_ns : 0);
    }
    return PLAIT_OK;
}

static void print_group_labels(const writer *self, const plait_group_portrait *group)
{
    print_label(self->file, "group", group->name);
    fprintf(self->file, ",group_id=\"%016" PRIx64 "\",group_rank=\"%d\"", group->identity,
            group->rank);
}

static void print_group_calls(const writer *self, const plait_group_portrait *group)
{
    report_calls sums[REPORT_MEMORY_COUNT][PLAIT_COLLECTIVE_COUNT] = {0};
    for (size_t i = 0; i < group->counter_count; i++) {
        const plait_call_counter *counter = &group->counters[i];
        report_add_calls(&sums[report_memory_of(counter->lane)][counter->collective], counter);
    }
    for (report_memory memory = 0; memory < REPORT_MEMORY_COUNT; memory++) {
        for (int collective = 0; collective < PLAIT_COLLECTIVE_COUNT; collective++) {
            const report_calls *sum = &sums[memory][collective];
            if (sum->calls == 0) {
                continue;
            }
            start_sample(self);
            print_group_labels(self, group);
            print_label(self->file, "memory", report_memory_name(memory));
            print_label(self->file, "collective",
                        plait_collective_name((plait_collective)collective));
            if (self->family->field == offsetof(report_calls, time_ns)) {
                end_with_seconds(self, sum->time_ns);
            } else {
                end_with_count(self, field_of(self, sum));
            }
        }
    }
}

static plait_status print_calls(const writer *self)
{
    for (size_t i = 0; i < self->rank->group_count; i++) {
        print_group_calls(self, self->rank->groups[i]);
    }
    return PLAIT_OK;
}

static plait_status print_interfaces(const writer *self)
{
    if (!report_leads_process(self->job, self->rank)) {
        return PLAIT_OK;
    }
    report_interfaces interfaces = {0};
    plait_status status = report_add_paths(&interfaces, self->rank->process);
    for (size_t i = 0; i < interfaces.count; i++) {
        start_sample(self);
        print_label(self->file, "interface", interfaces.all[i].name);
        end_with_count(self, field_of(self, &interfaces.all[i]));
    }
    free(interfaces.all);
    return status;
}

#define OF_CALLS(field) print_calls, offsetof(report_calls, field)
#define OF_INTERFACES(field) print_interfaces, offsetof(report_interface, field)

static const family families[] = {
    {"plait_rank_up", "gauge", print_up, 0, "1 if the rank answered or left a record, else 0."},
    {"plait_rank_suspect", "gauge", print_suspicion, 0, "1 for each rank that a verdict names."},
    {"plait_rank_wait_seconds", "gauge", print_wait, 0,
     "How long the rank has been in its current call; 0 between calls."},
    {"plait_calls_total", "counter", OF_CALLS(calls), "Calls that have ended."},
    {"plait_call_bytes_total", "counter", OF_CALLS(bytes), "Their bytes."},
    {"plait_call_seconds_total", "counter", OF_CALLS(time_ns),
     "Their time, with the waiting for other ranks."},
    {"plait_network_sent_bytes_total", "counter", OF_INTERFACES(sent_bytes),
     "Bytes sent to other hosts."},
    {"plait_network_received_bytes_total", "counter", OF_INTERFACES(received_bytes),
     "Bytes received from other hosts."},
    {"plait_network_resent_bytes_total", "counter", OF_INTERFACES(resent_bytes),
     "Bytes that had to go again by another path."},
    {"plait_paths_active", "gauge", OF_INTERFACES(paths[PLAIT_PATH_IS_ACTIVE]),
     "Paths that carry traffic."},
    {"plait_paths_down", "gauge", OF_INTERFACES(lost_paths), "Paths that worked and now do not."},
    {"plait_paths_slow", "gauge", OF_INTERFACES(slow_paths), "Paths far under their usual rate."},
    {"plait_path_least_bytes_per_second", "gauge", OF_INTERFACES(least_rate),
     "The rate of the slowest active path; 0 if unknown."},
};

/* Every kind has a sample, so that an alert's series exists before the trouble does. */
static void print_verdicts(FILE *file, const report_job *job)
{
    print_heading(file, "plait_verdicts", "gauge", "Verdicts of each kind that hold now.");
    for (int kind = 0; kind < PLAIT_VERDICT_KIND_COUNT; kind++) {
        size_t count = 0;
        for (size_t i = 0; i < job->verdict_count; i++) {
            const report_verdict *verdict = &job->verdicts[i];
            count += !verdict->is_over && verdict->found.finding.kind == (plait_verdict_kind)kind;
        }
        fprintf(file, "plait_verdicts{kind=\"%s\"} %zu\n",
                plait_verdict_name((plait_verdict_kind)kind), count);
    }
}

plait_status report_metrics(FILE *file, const report_job *job)
{
    print_heading(file, "plait_job_up", "gauge", "1 if a job answered or left records, else 0.");
    fprintf(file, "plait_job_up %d\n", job != NULL);
    if (job == NULL) {
        return PLAIT_OK;
    }
    print_verdicts(file, job);
    for (size_t i = 0; i < PLAIT_COUNT_OF(families); i++) {
        print_heading(file, families[i].name, families[i].type, families[i].help);
        for (int rank = 0; rank < job->rank_count; rank++) {
            writer self = {file, job, &families[i], rank, &job->ranks[rank]};
            PLAIT_TRY(families[i].print(&self));
        }
    }
    return PLAIT_OK;
}
