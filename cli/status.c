/* plait status: asks a live job how it is. */
#include "commands.h"
#include "common/parse.h"
#include "report/summary.h"
#include "report/views.h"
#include "status/look.h"
#include "status/question.h"
#include "status/screen.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PROGRAM "plait status"
#define USUAL_INTERVAL_NS (2 * PLAIT_SECOND)
#define LEAST_INTERVAL_NS (100 * PLAIT_MS)
#define CLEAR_SCREEN "\033[H\033[2J"

static const char help[] =
    "Usage: plait status [--pid PID] [--watch[=TIME]] [--json] [--metrics FILE]\n"
    "       plait status [--pid PID] --save\n"
    "\n"
    "Shows a running job from any of its hosts: the verdict, what the ranks are doing, who is\n"
    "awaited, and the paths between hosts. Only the job's user can ask.\n"
    "\n"
    "  --pid PID       Ask the job of this rank or launcher, where a host has several\n"
    "  --watch[=TIME]  Ask again every 2 seconds, or this often, until the job ends\n"
    "  --json          Print JSON; with --watch, a line each time\n"
    "  --metrics FILE  Write Prometheus metrics to FILE in one step, or print them for -\n"
    "  --save          Have the job write its flight records to its PLAIT_LOG_DIR\n"
    "\n"
    "Example: plait status --watch\n";

typedef struct options {
    int pid;
    uint64_t interval_ns; /* 0 to look once. */
    bool wants_json;
    const char *metrics;
    bool saves;
    bool wants_help;
} options;

enum {
    FLAG_PID = 256,
    FLAG_WATCH,
    FLAG_JSON,
    FLAG_METRICS,
    FLAG_SAVE
};

static plait_status parse_interval(const char *text, uint64_t *interval_ns)
{
    *interval_ns = USUAL_INTERVAL_NS;
    if (text != NULL) {
        PLAIT_TRY(cli_parse_duration("--watch", text, interval_ns));
    }
    if (*interval_ns < LEAST_INTERVAL_NS) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "--watch is \"%s\"; expected 100ms or more", text);
    }
    return PLAIT_OK;
}

static plait_status take_flag(int flag, char **argv, options *given)
{
    switch (flag) {
    case FLAG_PID:
        return cli_parse_int("--pid", optarg, 1, INT32_MAX, &given->pid);
    case FLAG_WATCH:
        return parse_interval(optarg, &given->interval_ns);
    case FLAG_JSON:
        given->wants_json = true;
        return PLAIT_OK;
    case FLAG_METRICS:
        given->metrics = optarg;
        return PLAIT_OK;
    case FLAG_SAVE:
        given->saves = true;
        return PLAIT_OK;
    case 'h':
        given->wants_help = true;
        return PLAIT_OK;
    default:
        return cli_refuse_flag(flag, argv);
    }
}

static plait_status parse(int argc, char **argv, options *given)
{
    static const struct option flags[] = {
        {"pid", required_argument, NULL, FLAG_PID},
        {"watch", optional_argument, NULL, FLAG_WATCH},
        {"json", no_argument, NULL, FLAG_JSON},
        {"metrics", required_argument, NULL, FLAG_METRICS},
        {"save", no_argument, NULL, FLAG_SAVE},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    for (int flag; (flag = cli_next_flag(argc, argv, ":h", flags)) != -1;) {
        PLAIT_TRY(take_flag(flag, argv, given));
    }
    if (optind < argc) {
        return plait_fail(PLAIT_ERR_ARGUMENT,
                          "\"%s\" is not a flag; write --pid PID, or --watch=TIME", argv[optind]);
    }
    if (given->saves && (given->interval_ns != 0 || given->wants_json || given->metrics != NULL)) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "--save goes only with --pid");
    }
    if (given->wants_json && cli_is_standard_output(given->metrics)) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "--json and --metrics - would both be printed");
    }
    return PLAIT_OK;
}

static plait_status print_json(const report_job *job, bool on_one_line)
{
    json_t *document = report_summary("plait-status", job, REPORT_ALL_PATHS);
    plait_status status = PLAIT_OK;
    if (on_one_line && document != NULL) {
        json_dumpf(document, stdout, JSON_COMPACT | JSON_REAL_PRECISION(6));
        putchar('\n');
    } else {
        status = cli_document_write(document, stdout, "standard output");
    }
    json_decref(document);
    return status;
}

static plait_status show(const options *given, const report_job *job, const report_job *before)
{
    if (given->metrics != NULL) {
        PLAIT_TRY(report_write(given->metrics, report_metrics, job));
    }
    if (given->wants_json) {
        PLAIT_TRY(print_json(job, given->interval_ns != 0));
    } else if (given->metrics == NULL) {
        if (given->interval_ns != 0) {
            fputs(isatty(STDOUT_FILENO) ? CLEAR_SCREEN : before != NULL ? "\n" : "", stdout);
        }
        PLAIT_TRY(status_print(stdout, job, before));
    }
    return cli_flush(stdout, "standard output");
}

/* Metrics that were left as they are would show a healthy job for ever. */
static plait_status show_no_job(const options *given)
{
    return given->metrics != NULL ? report_write(given->metrics, report_metrics, NULL) : PLAIT_OK;
}

static plait_status look_again(const options *given, status_look *look)
{
    status_look next = {0};
    plait_status status = status_look_again(look, &next);
    if (status == PLAIT_OK) {
        status = show(given, &next.job, &look->job);
        status_look_clear(look);
        *look = next;
        return status;
    }
    status_look_clear(&next);
    if (status != PLAIT_ERR_TIMEOUT) {
        return status;
    }
    cli_report_failure(PROGRAM);
    return show_no_job(given);
}

/* A scheduler ends the watcher with its job, and the file of metrics has to say so first. Returns
 * the signals that are now kept for the next pause. */
static sigset_t defer_endings(const options *given)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGTERM};
    bool keeps_file = given->metrics != NULL && !cli_is_standard_output(given->metrics);
    sigset_t deferred;
    sigemptyset(&deferred);
    for (size_t i = 0; keeps_file && i < PLAIT_COUNT_OF(endings); i++) {
        struct sigaction action;
        if (sigaction(endings[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
            sigaddset(&deferred, endings[i]);
        }
    }
    sigprocmask(SIG_BLOCK, &deferred, NULL);
    return deferred;
}

static void pause_or_end(const options *given, const sigset_t *deferred)
{
    struct timespec interval = plait_timespec(given->interval_ns);
    int ending = sigtimedwait(deferred, NULL, &interval);
    if (ending > 0) {
        show_no_job(given);
        (void)raise(ending);
        sigprocmask(SIG_UNBLOCK, deferred, NULL);
    }
}

static plait_status watch(const options *given, status_look *look)
{
    sigset_t deferred = defer_endings(given);
    plait_status status = show(given, &look->job, NULL);
    while (status == PLAIT_OK) {
        pause_or_end(given, &deferred);
        status = look_again(given, look);
    }
    if (status != STATUS_NO_JOB) {
        return status;
    }
    fputs(PROGRAM ": the job has ended on this host\n", stderr);
    return show_no_job(given);
}

static plait_status take_receipt(const status_question *question)
{
    if (question->outcome == STATUS_ANSWERED) {
        PLAIT_TRY(status_check_refusal(question));
    }
    if (question->outcome != STATUS_ANSWERED || strcmp(question->answer, "ok\n") != 0) {
        return plait_fail(PLAIT_ERR_TIMEOUT, "process %d did not say that it saved", question->pid);
    }
    puts("The job is writing its flight records to PLAIT_LOG_DIR on each of its hosts.");
    return PLAIT_OK;
}

static plait_status save(const status_look *look)
{
    status_question question;
    plait_status status = status_ask(&question, look->answer->process_id, "save\n");
    if (status == PLAIT_OK) {
        status = status_await(&question);
    }
    if (status == PLAIT_OK) {
        status = take_receipt(&question);
    }
    status_drop(&question);
    return status;
}

static plait_status run(const options *given, status_look *look)
{
    plait_status status = status_look_first(given->pid, look);
    if (status != PLAIT_OK) {
        show_no_job(given);
        return status;
    }
    if (given->saves) {
        return save(look);
    }
    return given->interval_ns != 0 ? watch(given, look) : show(given, &look->job, NULL);
}

int cli_status(int argc, char **argv)
{
    options given = {0};
    if (parse(argc, argv, &given) != PLAIT_OK) {
        return cli_report_misuse(PROGRAM);
    }
    if (given.wants_help) {
        fputs(help, stdout);
        return CLI_EXIT_OK;
    }
    status_look look = {0};
    plait_status status = run(&given, &look);
    status_look_clear(&look);
    return status == PLAIT_OK ? CLI_EXIT_OK : cli_report_failure(PROGRAM);
}
