/* plait dedup: runs a command with dedup/ preloaded, and reports on the ledgers that it leaves. */
#include "base/text.h"
#include "commands.h"
#include "common/output.h"
#include "common/parse.h"
#include "dedup/books/ledger.h"
#include "dedup/child.h"
#include "dedup/gather.h"
#include "dedup/options.h"
#include "dedup/views.h"
#include "launch/preload.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROGRAM "plait dedup"
#define LIBRARY "libplait-dedup.so"

#define USUAL_GPU_LIMIT_BYTES (2048 * PLAIT_MIB)
#define USUAL_HOST_LIMIT_BYTES (4096 * PLAIT_MIB)

static const char help[] =
    "Usage: plait dedup [FLAG...] [--] COMMAND [ARGUMENT...]\n"
    "\n"
    "Runs COMMAND, and shows on standard error which of its CUDA copies move bytes that were\n"
    "already moved, where in the code, and at what cost. That covers every process that it starts\n"
    "on this host. Its output and its exit status stay as they are.\n"
    "\n"
    "  --fix              Serve repeated uploads from a cache on the GPU, and show those instead\n"
    "  --gpu-cache SIZE   The cache's limit in each CUDA context (default 2G)\n"
    "  --host-cache SIZE  The limit on its copy in each process's memory (default 4G)\n"
    "  --json             Print JSON in place of the summary\n"
    "  --output FILE      Write the JSON to FILE as well\n"
    "  --html FILE        Write a page that needs no network, with whole stacks\n"
    "\n"
    "A FILE of - is standard output. In a FILE, %r stands for the rank that a launcher gave this\n"
    "command, or else for its process id.\n"
    "\n"
    "Example: plait dedup --html copies.html -- python train.py\n";

typedef struct options {
    dedup_options for_library;
    const char *limit_flag; /* The latest that was given. */
    bool has_json_for_summary;
    char json_path[PATH_MAX];
    char page_path[PATH_MAX];
    char **command; /* Null if help was asked for. */
} options;

enum {
    FLAG_FIX = 256,
    FLAG_GPU_CACHE,
    FLAG_HOST_CACHE,
    FLAG_JSON,
    FLAG_OUTPUT,
    FLAG_HTML
};

/* Better now than after a run of hours. */
static plait_status check_writable(const char *path)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && S_ISDIR(old.st_mode)) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "cannot write to %s, which is a folder", path);
    }
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    bool is_device = exists && !S_ISREG(old.st_mode);
    if (!cli_is_standard_output(path) && access(is_device ? path : dirname(copy), W_OK) != 0) {
        return plait_fail_errno("cannot write to %s", path);
    }
    return PLAIT_OK;
}

static plait_status take_path(const char *flag, const char *given, char path[PATH_MAX])
{
    int rank = dedup_own_rank();
    plait_text text = plait_text_start(path, PATH_MAX);
    for (const char *mark; (mark = strstr(given, "%r")) != NULL; given = mark + 2) {
        plait_text_add(&text, "%.*s%d", (int)(mark - given), given, rank >= 0 ? rank : getpid());
    }
    plait_text_add(&text, "%s", given);
    if (text.length == 0 || text.length >= PATH_MAX - 1) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "%s takes the name of a file", flag);
    }
    return check_writable(path);
}

static plait_status take_flag(int flag, char **argv, options *given)
{
    switch (flag) {
    case FLAG_FIX:
        given->for_library.fixes = true;
        return PLAIT_OK;
    case FLAG_GPU_CACHE:
        given->limit_flag = "--gpu-cache";
        return cli_parse_bytes(given->limit_flag, optarg, &given->for_library.gpu_limit_bytes);
    case FLAG_HOST_CACHE:
        given->limit_flag = "--host-cache";
        return cli_parse_bytes(given->limit_flag, optarg, &given->for_library.host_limit_bytes);
    case FLAG_JSON:
        given->has_json_for_summary = true;
        return PLAIT_OK;
    case FLAG_OUTPUT:
        return take_path("--output", optarg, given->json_path);
    case FLAG_HTML:
        return take_path("--html", optarg, given->page_path);
    default:
        return cli_refuse_flag(flag, argv);
    }
}

static plait_status parse(int argc, char **argv, options *given)
{
    static const struct option flags[] = {
        {"fix", no_argument, NULL, FLAG_FIX},
        {"gpu-cache", required_argument, NULL, FLAG_GPU_CACHE},
        {"host-cache", required_argument, NULL, FLAG_HOST_CACHE},
        {"json", no_argument, NULL, FLAG_JSON},
        {"output", required_argument, NULL, FLAG_OUTPUT},
        {"html", required_argument, NULL, FLAG_HTML},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    for (int flag; (flag = cli_next_flag(argc, argv, "+:h", flags)) != -1;) {
        if (flag == 'h') {
            return PLAIT_OK;
        }
        PLAIT_TRY(take_flag(flag, argv, given));
    }
    if (optind == argc) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "give a command to run");
    }
    if (given->limit_flag != NULL && !given->for_library.fixes) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "%s needs --fix", given->limit_flag);
    }
    if (given->json_path[0] != '\0' && strcmp(given->json_path, given->page_path) == 0) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "the JSON and the page would both go to %s",
                          given->json_path);
    }
    given->command = argv + optind;
    return PLAIT_OK;
}

static plait_status set_environment(const dedup_options *given, const char *folder)
{
    char value[PATH_MAX + 64];
    snprintf(value, sizeof value, DEDUP_VARIABLE_FORMAT, given->fixes, given->gpu_limit_bytes,
             given->host_limit_bytes, folder);
    if (setenv(DEDUP_VARIABLE, value, 1) != 0) {
        return plait_fail_errno("cannot set " DEDUP_VARIABLE);
    }
    static const char *const libraries[] = {LIBRARY, NULL};
    return cli_preload(libraries, libraries);
}

static plait_status write_json(FILE *file, const void *report)
{
    return cli_document_write(report, file, "the JSON's file");
}

/* A form that fails does not keep the others from being written. */
static void write_forms(const options *given, const json_t *report)
{
    if (given->has_json_for_summary) {
        write_json(stderr, report);
    } else {
        dedup_print_at_once(stderr, report);
    }
    if (given->json_path[0] != '\0' &&
        cli_write_file(given->json_path, write_json, report) != PLAIT_OK) {
        cli_report_failure(PROGRAM);
    }
    if (given->page_path[0] != '\0' &&
        cli_write_file(given->page_path, dedup_page, report) != PLAIT_OK) {
        cli_report_failure(PROGRAM);
    }
}

static void report_on(const options *given, const char *folder, const dedup_outcome *outcome)
{
    json_t *report = dedup_gather(folder, given->command, given->for_library.fixes, outcome);
    dedup_folder_remove(folder);
    if (report != NULL) {
        write_forms(given, report);
    } else {
        cli_report_failure(PROGRAM);
    }
    json_decref(report);
}

int cli_dedup(int argc, char **argv)
{
    options given = {.for_library = {.gpu_limit_bytes = USUAL_GPU_LIMIT_BYTES,
                                     .host_limit_bytes = USUAL_HOST_LIMIT_BYTES}};
    if (parse(argc, argv, &given) != PLAIT_OK) {
        return cli_report_misuse(PROGRAM);
    }
    if (given.command == NULL) {
        fputs(help, stdout);
        return CLI_EXIT_OK;
    }
    char folder[PATH_MAX];
    if (dedup_folder_make(folder) != PLAIT_OK) {
        return cli_report_failure(PROGRAM);
    }
    dedup_outcome outcome;
    if (set_environment(&given.for_library, folder) != PLAIT_OK ||
        dedup_child_run(given.command, &outcome) != PLAIT_OK) {
        dedup_folder_remove(folder);
        return cli_report_failure(PROGRAM);
    }
    if (outcome.exec_errno != 0) {
        dedup_folder_remove(folder);
        return cli_report_unrunnable(PROGRAM, given.command[0], outcome.exec_errno);
    }
    report_on(&given, folder, &outcome);
    return dedup_child_end_likewise(&outcome);
}
