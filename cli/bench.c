/* plait bench: the measuring harness on Plait, as one rank, or as the launcher of all. */
#include "commands.h"
#include "common/parse.h"
#include "harness/harness.h"
#include "launch/launch.h"
#include "libraries/plait_library.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PROGRAM "plait bench"

static const char launch_help[] =
    "\n"
    "Ranks:\n"
    "  -np RANKS               Start that many on this host. Without it, this process is one\n"
    "                          rank of the job that plait run, torchrun, mpirun or srun started\n"
    "  --bind WHAT             With -np: auto (the default), core, numa or none, as in plait run\n";

/* If argv[*at] is `flag`, as "flag value" or "flag=value", moves to its value and returns that. */
static const char *take_value(char **argv, int *at, const char *flag)
{
    size_t length = strlen(flag);
    const char *word = argv[*at];
    if (strncmp(word, flag, length) != 0) {
        return NULL;
    }
    if (word[length] == '\0') {
        return argv[*at + 1] != NULL ? argv[++*at] : "";
    }
    return word[length] == '=' ? word + length + 1 : NULL;
}

/* Moves the launcher's flags into the plan, and leaves in argv what each rank is to get. */
static plait_status take_launch_flags(int *argc, char **argv, launch_plan *plan)
{
    const char *ranks = NULL;
    const char *bind = NULL;
    int kept = 1;
    for (int at = 1; at < *argc; at++) {
        const char *value =
            take_value(argv, &at, argv[at][0] && argv[at][1] == '-' ? "--np" : "-np");
        if (value != NULL) {
            ranks = value;
            continue;
        }
        value = take_value(argv, &at, "--bind");
        if (value != NULL) {
            bind = value;
            continue;
        }
        argv[kept++] = argv[at];
    }
    argv[kept] = NULL;
    *argc = kept;
    if (ranks == NULL) {
        return bind == NULL ? PLAIT_OK : plait_fail(PLAIT_ERR_ARGUMENT, "--bind needs -np");
    }
    PLAIT_TRY(cli_parse_int("-np", ranks, 1, LAUNCH_MOST_RANKS, &plan->ranks));
    return bind == NULL ? PLAIT_OK : launch_parse_bind(bind, &plan->bind);
}

static int launch_ranks(launch_plan *plan, int argc, char **argv)
{
    char self[PATH_MAX] = {0};
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) {
        plait_set_system_error("cannot find this program through /proc/self/exe");
        return cli_report_failure(PROGRAM);
    }
    char **command = calloc((size_t)argc + 2, sizeof *command);
    if (command == NULL) {
        plait_set_error("out of memory for the ranks' arguments");
        return cli_report_failure(PROGRAM);
    }
    command[0] = self;
    memcpy(command + 1, argv, (size_t)argc * sizeof *argv);
    plan->command = command;
    int status = launch_job(plan);
    free(command);
    return status;
}

int cli_bench(int argc, char **argv)
{
    launch_plan plan = {.program = PROGRAM, .bind = LAUNCH_BIND_AUTO, .grace_ns = LAUNCH_GRACE_NS};
    bench_options options;
    if (take_launch_flags(&argc, argv, &plan) != PLAIT_OK ||
        bench_options_parse(argc, argv, &options) != PLAIT_OK) {
        return cli_report_misuse(PROGRAM);
    }
    if (options.wants_help) {
        bench_options_print_help(PROGRAM);
        fputs(launch_help, stdout);
        return CLI_EXIT_OK;
    }
    if (plan.ranks == 0) {
        return bench_run(PROGRAM, &bench_plait, &options);
    }
    /* What every rank would refuse is said once, here. */
    if (bench_options_suit_ranks(&options, plan.ranks) != PLAIT_OK) {
        return cli_report_misuse(PROGRAM);
    }
    if (bench_can_start(&options) != PLAIT_OK) {
        return cli_report_failure(PROGRAM);
    }
    return launch_ranks(&plan, argc, argv);
}
