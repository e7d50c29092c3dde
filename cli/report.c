/* plait report: flight records as a page, a trace, metrics or JSON. */
#include "commands.h"
#include "common/parse.h"
#include "report/problems.h"
#include "report/summary.h"
#include "report/views.h"

#include <stdlib.h>

#define PROGRAM "plait report"
#define USUAL_PAGE "plait-report.html"

static const char help[] =
    "Usage: plait report DIR... [--html FILE] [--trace FILE] [--metrics FILE] [--json] [--job ID]\n"
    "\n"
    "Shows the flight records in DIR, a job's PLAIT_LOG_DIR, as one HTML page that needs no\n"
    "network: the verdict, a timeline, lateness by rank, the links, and bandwidth by size.\n"
    "\n"
    "  --html FILE     Write the page there (default " USUAL_PAGE ", unless another\n"
    "                  form is asked for)\n"
    "  --trace FILE    Write a Chrome trace, which Perfetto opens\n"
    "  --metrics FILE  Write Prometheus metrics\n"
    "  --json          Print JSON\n"
    "  --job ID        Show this job, as 'plait explain' lists them, and not the latest\n"
    "\n"
    "A FILE of - is standard output.\n"
    "\n"
    "Example: plait report /shared/logs/train --trace trace.json\n";

typedef enum form {
    FORM_PAGE,
    FORM_TRACE,
    FORM_METRICS,
    FORM_JSON,
    FORM_COUNT
} form;

typedef struct options {
    const char *paths[FORM_COUNT]; /* Null for those not asked for. */
    uint64_t job;
    bool wants_help;
} options;

enum {
    FLAG_HTML = 256,
    FLAG_TRACE,
    FLAG_METRICS,
    FLAG_JSON,
    FLAG_JOB
};

static plait_status take_flag(int flag, char **argv, options *given)
{
    switch (flag) {
    case FLAG_HTML:
        given->paths[FORM_PAGE] = optarg;
        return PLAIT_OK;
    case FLAG_TRACE:
        given->paths[FORM_TRACE] = optarg;
        return PLAIT_OK;
    case FLAG_METRICS:
        given->paths[FORM_METRICS] = optarg;
        return PLAIT_OK;
    case FLAG_JSON:
        given->paths[FORM_JSON] = "-";
        return PLAIT_OK;
    case FLAG_JOB:
        return cli_records_parse_job(optarg, &given->job);
    case 'h':
        given->wants_help = true;
        return PLAIT_OK;
    default:
        return cli_refuse_flag(flag, argv);
    }
}

static plait_status settle_paths(options *given)
{
    bool has_any = false;
    for (int i = 0; i < FORM_COUNT; i++) {
        const char *path = given->paths[i];
        for (int j = 0; path != NULL && j < i; j++) {
            if (given->paths[j] != NULL && strcmp(given->paths[j], path) == 0) {
                return plait_fail(PLAIT_ERR_ARGUMENT, "two forms would both go to %s",
                                  cli_is_standard_output(path) ? "standard output" : path);
            }
        }
        has_any |= path != NULL;
    }
    if (!has_any) {
        given->paths[FORM_PAGE] = USUAL_PAGE;
    }
    return PLAIT_OK;
}

static plait_status parse(int argc, char **argv, options *given)
{
    static const struct option flags[] = {
        {"html", required_argument, NULL, FLAG_HTML},
        {"trace", required_argument, NULL, FLAG_TRACE},
        {"metrics", required_argument, NULL, FLAG_METRICS},
        {"json", no_argument, NULL, FLAG_JSON},
        {"job", required_argument, NULL, FLAG_JOB},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    for (int flag; (flag = cli_next_flag(argc, argv, ":h", flags)) != -1;) {
        PLAIT_TRY(take_flag(flag, argv, given));
    }
    if (optind == argc && !given->wants_help) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "give the folder that has the flight records");
    }
    return settle_paths(given);
}

static plait_status print_json(FILE *file, const report_job *job)
{
    json_t *document = report_summary("plait-report", job, REPORT_ALL_PATHS);
    plait_status status = cli_document_write(document, file, "standard output");
    json_decref(document);
    return status;
}

static plait_status write_forms(const options *given, const report_job *job)
{
    static report_view *const views[FORM_COUNT] = {
        [FORM_PAGE] = report_page,
        [FORM_TRACE] = report_trace,
        [FORM_METRICS] = report_metrics,
        [FORM_JSON] = print_json,
    };
    for (int i = 0; i < FORM_COUNT; i++) {
        if (given->paths[i] == NULL) {
            continue;
        }
        PLAIT_TRY(report_write(given->paths[i], views[i], job));
        if (i == FORM_PAGE && !cli_is_standard_output(given->paths[i])) {
            fprintf(stderr, PROGRAM ": wrote %s\n", given->paths[i]);
        }
    }
    return PLAIT_OK;
}

int cli_report(int argc, char **argv)
{
    options given = {.job = CLI_LATEST_JOB};
    if (parse(argc, argv, &given) != PLAIT_OK) {
        return cli_report_misuse(PROGRAM);
    }
    if (given.wants_help) {
        fputs(help, stdout);
        return CLI_EXIT_OK;
    }
    cli_records records;
    report_job job = {0};
    plait_status status =
        cli_records_read(argv + optind, (size_t)(argc - optind), given.job, &records);
    if (status == PLAIT_OK) {
        status = report_job_make(&job, &records, false);
    }
    if (status == PLAIT_OK) {
        report_print_problems(stderr, PROGRAM ": ", &job);
        status = write_forms(&given, &job);
    }
    report_job_clear(&job);
    cli_records_free(&records);
    return status == PLAIT_OK ? CLI_EXIT_OK : cli_report_failure(PROGRAM);
}
