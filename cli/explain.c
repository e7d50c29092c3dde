/* plait explain: the verdict on a job, from its flight records. */
#include "base/clock.h"
#include "commands.h"
#include "common/document.h"
#include "common/parse.h"
#include "common/words.h"
#include "report/crowds.h"
#include "report/summary.h"

#include <inttypes.h>
#include <stdlib.h>

#define PROGRAM "plait explain"
#define MOST_LISTED 10

enum {
    EXIT_VERDICT = 3,
    EXIT_INCOMPLETE = 4
};

static const char help[] =
    "Usage: plait explain DIR... [--afresh] [--job ID] [--json]\n"
    "\n"
    "Gives the verdict on a job from the flight records in DIR, its PLAIT_LOG_DIR, and then each\n"
    "rank's last call. Records may be missing or damaged, and files may stand in for folders.\n"
    "\n"
    "  --afresh  Judge only by what the ranks were doing, and ignore the job's own verdicts\n"
    "  --job ID  Explain this job or attempt, and not the latest\n"
    "  --json    Print JSON\n"
    "\n"
    "Exit status: 0 if nothing is wrong, 3 with a verdict, 4 with none but records that are\n"
    "missing or damaged, 1 if there are no records to read, 2 for bad usage.\n"
    "\n"
    "Example: plait explain /shared/logs/train\n";

typedef struct options {
    uint64_t job;
    bool afresh;
    bool wants_json;
    bool wants_help;
} options;

typedef struct explanation {
    cli_records records;
    cli_verdicts verdicts;
    plait_hosts excluded;
    int size;
    int missing_count;
    bool *missing;
    report_job job;
} explanation;

enum {
    FLAG_AFRESH = 256,
    FLAG_JOB,
    FLAG_JSON
};

static plait_status parse(int argc, char **argv, options *given)
{
    static const struct option flags[] = {
        {"afresh", no_argument, NULL, FLAG_AFRESH},
        {"job", required_argument, NULL, FLAG_JOB},
        {"json", no_argument, NULL, FLAG_JSON},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    for (int flag; (flag = cli_next_flag(argc, argv, ":h", flags)) != -1;) {
        if (flag == '?' || flag == ':') {
            return cli_refuse_flag(flag, argv);
        }
        if (flag == FLAG_JOB) {
            PLAIT_TRY(cli_records_parse_job(optarg, &given->job));
        }
        given->afresh |= flag == FLAG_AFRESH;
        given->wants_json |= flag == FLAG_JSON;
        given->wants_help |= flag == 'h';
    }
    if (optind == argc && !given->wants_help) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "give the folder that has the flight records");
    }
    return PLAIT_OK;
}

static plait_status work_out(explanation *self, bool afresh)
{
    plait_scene scene = {self->records.count, self->records.portraits, .final = true};
    PLAIT_TRY(cli_verdicts_find(&scene, afresh, &self->verdicts));
    PLAIT_TRY(report_job_make(&self->job, &self->records, false));
    self->missing = cli_records_find_missing(&self->records, &self->size);
    bool has_memory = self->missing != NULL;
    for (size_t i = 0; has_memory && i < self->verdicts.count; i++) {
        has_memory = plait_hosts_add_finding(&self->excluded, &self->verdicts.all[i].finding);
    }
    for (int rank = 0; has_memory && rank < self->size; rank++) {
        self->missing_count += self->missing[rank];
    }
    return has_memory ? PLAIT_OK : plait_fail_memory("the explanation");
}

static bool is_incomplete(const explanation *self)
{
    return self->missing_count > 0 || self->records.problem_count > 0;
}

/* ---- For people ---- */

static void print_verdicts(const explanation *self, bool afresh)
{
    for (size_t i = 0; i < self->verdicts.count; i++) {
        const cli_verdict *verdict = &self->verdicts.all[i];
        char buffer[PLAIT_VERDICT_TEXT_BYTES];
        plait_text text = plait_text_start(buffer, sizeof buffer);
        plait_finding_describe(&verdict->finding, &text);
        fputs("plait: ", stdout);
        cli_print_text(stdout, buffer);
        puts(verdict->was_recorded || afresh ? "" : " (Found from the records, not by the job.)");
    }
    if (self->verdicts.count == 0) {
        puts(is_incomplete(self) ? "No verdict: nothing is wrong in what is left of the records."
                                 : "No verdict: nothing is wrong in these records.");
    }
    for (size_t i = 0; i < self->excluded.count; i++) {
        printf("%s%s%s", i == 0 ? "Hosts to leave out: " : ",", self->excluded.names[i].text,
               i + 1 == self->excluded.count ? "\n" : "");
    }
}

static void print_job(const cli_job *job)
{
    char when[64] = "";
    time_t seconds = (time_t)(job->wall_ns / PLAIT_SECOND);
    struct tm parts;
    if (gmtime_r(&seconds, &parts) != NULL) {
        strftime(when, sizeof when, "%Y-%m-%d %H:%M:%S UTC", &parts);
    }
    printf("%016" PRIx64 ": %zu process%s, saved %s\n", job->id, job->process_count,
           job->process_count == 1 ? "" : "es", when);
}

static void print_rest(FILE *file, size_t count)
{
    if (count > MOST_LISTED) {
        fprintf(file, "  and %zu more\n", count - MOST_LISTED);
    }
}

static void print_problems(FILE *file, const cli_records *records)
{
    for (size_t i = 0; i < plait_min(records->problem_count, MOST_LISTED); i++) {
        fputs("  ", file);
        cli_print_text(file, records->problems[i].file);
        fprintf(file, " %s\n", records->problems[i].text);
    }
    print_rest(file, records->problem_count);
}

static void print_records(const explanation *self)
{
    const cli_records *records = &self->records;
    for (size_t i = 0; i < records->job_count; i++) {
        if (records->jobs[i].id == records->job) {
            fputs("\nJob ", stdout);
            print_job(&records->jobs[i]);
        }
    }
    if (self->missing_count > 0) {
        char buffer[PLAIT_ERROR_BYTES];
        plait_text text = plait_text_start(buffer, sizeof buffer);
        plait_text_add_ranks(&text, self->missing, self->size);
        printf("  No record of %s (%d of %d)\n", buffer, self->missing_count, self->size);
    }
    print_problems(stdout, records);
}

static void print_other_jobs(const cli_records *records)
{
    size_t others = 0;
    for (size_t i = 0; i < records->job_count; i++) {
        if (records->jobs[i].id != records->job && others++ < MOST_LISTED) {
            fputs(others == 1 ? "\nOther jobs here, for --job:\n  " : "  ", stdout);
            print_job(&records->jobs[i]);
        }
    }
    print_rest(stdout, others);
}

static plait_status print_text(const explanation *self, bool afresh)
{
    print_verdicts(self, afresh);
    print_records(self);
    puts("\nWhat each rank was doing:");
    PLAIT_TRY(report_print_crowds(stdout, &self->job));
    print_other_jobs(&self->records);
    return cli_flush(stdout, "standard output");
}

/* ---- For programs ---- */

static json_t *id_json(uint64_t id)
{
    return json_sprintf("%016" PRIx64, id);
}

/* The document keeps the array. */
static json_t *add_array(json_t *document, const char *name)
{
    json_object_set_new(document, name, json_array());
    return json_object_get(document, name);
}

/* These two count the values that there was no memory for. */
static int add_findings(json_t *document, const explanation *self)
{
    int lost = 0;
    json_t *verdicts = add_array(document, "verdicts");
    for (size_t i = 0; i < self->verdicts.count; i++) {
        lost -= json_array_append_new(verdicts, cli_verdict_json(&self->verdicts.all[i]));
    }
    json_t *hosts = add_array(document, "exclude_hosts");
    for (size_t i = 0; i < self->excluded.count; i++) {
        lost -= json_array_append_new(hosts, json_string(self->excluded.names[i].text));
    }
    json_t *missing = add_array(document, "missing_ranks");
    for (int rank = 0; rank < self->size; rank++) {
        lost -= self->missing[rank] ? json_array_append_new(missing, json_integer(rank)) : 0;
    }
    return lost - json_object_set_new(document, "ranks", report_describe_ranks(&self->job));
}

static int add_sources(json_t *document, const cli_records *records)
{
    int lost = 0;
    json_t *problems = add_array(document, "problems");
    for (size_t i = 0; i < records->problem_count; i++) {
        const cli_problem *problem = &records->problems[i];
        lost -= json_array_append_new(problems,
                                      json_pack("{s:o, s:o}", "file", cli_json_text(problem->file),
                                                "text", cli_json_text(problem->text)));
    }
    json_t *jobs = add_array(document, "jobs");
    for (size_t i = 0; i < records->job_count; i++) {
        const cli_job *job = &records->jobs[i];
        lost -= json_array_append_new(jobs, json_pack("{s:o, s:I, s:I}", "id", id_json(job->id),
                                                      "processes", (json_int_t)job->process_count,
                                                      "wall_ns", (json_int_t)job->wall_ns));
    }
    return lost;
}

static plait_status print_json(const explanation *self)
{
    json_t *document = cli_document_start("plait-explain", 1);
    int lost = -json_object_set_new(document, "job", id_json(self->records.job));
    lost -= json_object_set_new(document, "size", json_integer(self->size));
    lost += add_findings(document, self) + add_sources(document, &self->records);
    plait_status status =
        cli_document_write(lost == 0 ? document : NULL, stdout, "standard output");
    json_decref(document);
    return status;
}

static int explain(explanation *self, char *const *paths, size_t count, const options *given)
{
    if (cli_records_read(paths, count, given->job, &self->records) != PLAIT_OK) {
        fputs(PROGRAM ": ", stderr);
        cli_print_text(stderr, cli_failure());
        fputc('\n', stderr);
        print_problems(stderr, &self->records);
        return CLI_EXIT_FAILED;
    }
    plait_status status = work_out(self, given->afresh);
    if (status == PLAIT_OK) {
        status = given->wants_json ? print_json(self) : print_text(self, given->afresh);
    }
    if (status != PLAIT_OK) {
        return cli_report_failure(PROGRAM);
    }
    if (self->verdicts.count > 0) {
        return EXIT_VERDICT;
    }
    return is_incomplete(self) ? EXIT_INCOMPLETE : CLI_EXIT_OK;
}

int cli_explain(int argc, char **argv)
{
    options given = {.job = CLI_LATEST_JOB};
    if (parse(argc, argv, &given) != PLAIT_OK) {
        return cli_report_misuse(PROGRAM);
    }
    if (given.wants_help) {
        fputs(help, stdout);
        return CLI_EXIT_OK;
    }
    explanation self = {0};
    int status = explain(&self, argv + optind, (size_t)(argc - optind), &given);
    report_job_clear(&self.job);
    cli_records_free(&self.records);
    free(self.verdicts.all);
    free(self.excluded.names);
    free(self.missing);
    return status;
}
