#include "harness/report.h"

#include "base/text.h"

#include <string.h>

double bench_algorithm_gb_s(const bench_row *row, const bench_sample *sample)
{
    return sample->time_us > 0 ? (double)row->bytes / sample->time_us / 1000 : 0;
}

double bench_bus_gb_s(const bench_report *report, const bench_row *row, const bench_sample *sample)
{
    return bench_algorithm_gb_s(row, sample) *
           bench_bus_factor(row->collective, report->meeting->ranks);
}

bool bench_ranks_share_gpu(const bench_meeting *meeting)
{
    for (int rank = 0; rank < meeting->ranks; rank++) {
        const bench_gpu_facts *gpu = &bench_meeting_member(meeting, rank)->gpu;
        for (int other = 0; gpu->device != PLAIT_DEVICE_NONE && other < rank; other++) {
            const bench_gpu_facts *theirs = &bench_meeting_member(meeting, other)->gpu;
            if (memcmp(gpu->uuid, theirs->uuid, sizeof gpu->uuid) == 0) {
                return true;
            }
        }
    }
    return false;
}

void bench_describe_cpus(const cpu_set_t *cpus, char *buffer, size_t capacity)
{
    plait_text text = plait_text_start(buffer, capacity);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus)) {
            continue;
        }
        if (cpu == 0 || !CPU_ISSET(cpu - 1, cpus)) {
            plait_text_add(&text, "%s%d", text.length > 0 ? "," : "", cpu);
        } else if (cpu + 1 == CPU_SETSIZE || !CPU_ISSET(cpu + 1, cpus)) {
            plait_text_add(&text, "-%d", cpu);
        }
    }
}

static bool prints_table(const bench_report *report)
{
    return report->meeting->rank == 0 && !report->options->prints_json;
}

plait_status bench_report_begin(bench_report *report)
{
    const bench_options *options = report->options;
    if (report->meeting->rank != 0) {
        return PLAIT_OK;
    }
    if (options->json_path != NULL) {
        /* Opened now, to fail before the work; emptied only once there is something to write. */
        report->json_file = fopen(options->json_path, "ae");
        if (report->json_file == NULL) {
            return plait_fail_errno("cannot write to %s", options->json_path);
        }
    }
    if (options->prints_json || options->json_path != NULL) {
        report->document = bench_json_begin(report);
    }
    if (prints_table(report)) {
        bench_table_begin(report);
    }
    return cli_flush(stdout, "standard output");
}

plait_status bench_report_row(bench_report *report, const bench_row *row)
{
    if (report->document != NULL) {
        bench_json_row(report, row);
    }
    if (prints_table(report)) {
        bench_table_row(report, row);
    }
    for (size_t form = 0; form < PLAIT_COUNT_OF(row->samples); form++) {
        const bench_sample *sample = &row->samples[form];
        report->wrong += sample->wrong;
        report->sample_count += sample->iterations > 0;
        report->bus_gb_s_sum += bench_bus_gb_s(report, row, sample);
    }
    report->previous = *row;
    return cli_flush(stdout, "standard output");
}

static plait_status write_json_file(bench_report *report)
{
    const char *path = report->options->json_path;
    report->json_file = freopen(path, "we", report->json_file);
    if (report->json_file == NULL) {
        return plait_fail_errno("cannot write to %s", path);
    }
    return cli_document_write(report->document, report->json_file, path);
}

plait_status bench_report_end(bench_report *report)
{
    if (prints_table(report)) {
        bench_table_end(report);
    } else if (report->meeting->rank == 0) {
        PLAIT_TRY(cli_document_write(report->document, stdout, "standard output"));
    }
    PLAIT_TRY(cli_flush(stdout, "standard output"));
    return report->json_file != NULL ? write_json_file(report) : PLAIT_OK;
}

void bench_report_free(bench_report *report)
{
    json_decref(report->document);
    if (report->json_file != NULL) {
        fclose(report->json_file);
    }
}
