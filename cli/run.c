/* plait run: the flags of the launcher. */
#include "commands.h"
#include "common/parse.h"
#include "launch/launch.h"

#include <getopt.h>
#include <stdio.h>

#define PROGRAM "plait run"

static const char help[] =
    "Usage: plait run -n RANKS [--bind WHAT] [--grace TIME] [--] COMMAND [ARGUMENT...]\n"
    "\n"
    "Starts COMMAND once for each rank on this host, with the variables that torchrun sets.\n"
    "Exits with the status of the rank that failed first, and leaves no process behind.\n"
    "\n"
    "  -n, -np RANKS  How many ranks to start\n"
    "  --bind WHAT    none (the default); core, one for each rank; numa, a share of the\n"
    "                 NUMA nodes; or auto, which is core if there are enough, else none\n"
    "  --grace TIME   How long ranks have to end by themselves once one has failed, and again\n"
    "                 between being asked to end and being killed (default 5s)\n";

enum {
    FLAG_BIND = 256,
    FLAG_GRACE
};

static plait_status take_flag(int flag, char **argv, launch_plan *plan)
{
    switch (flag) {
    case 'n':
        return cli_parse_int("-n", optarg, 1, LAUNCH_MOST_RANKS, &plan->ranks);
    case FLAG_BIND:
        return launch_parse_bind(optarg, &plan->bind);
    case FLAG_GRACE:
        return cli_parse_duration("--grace", optarg, &plan->grace_ns);
    default:
        return cli_refuse_flag(flag, argv);
    }
}

/* Leaves the plan without a command if help was asked for. */
static plait_status parse(int argc, char **argv, launch_plan *plan)
{
    static const struct option flags[] = {
        {"np", required_argument, NULL, 'n'},
        {"bind", required_argument, NULL, FLAG_BIND},
        {"grace", required_argument, NULL, FLAG_GRACE},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    /* The "only" form takes -np as one flag; the plus stops at the command. */
    for (int flag; (flag = getopt_long_only(argc, argv, "+:n:h", flags, NULL)) != -1;) {
        if (flag == 'h') {
            return PLAIT_OK;
        }
        PLAIT_TRY(take_flag(flag, argv, plan));
    }
    if (plan->ranks == 0) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "give the number of ranks with -n");
    }
    if (optind == argc) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "give a command to run");
    }
    plan->command = argv + optind;
    return PLAIT_OK;
}

int cli_run(int argc, char **argv)
{
    launch_plan plan = {.program = PROGRAM, .bind = LAUNCH_BIND_NONE, .grace_ns = LAUNCH_GRACE_NS};
    if (parse(argc, argv, &plan) != PLAIT_OK) {
        return cli_report_misuse(PROGRAM);
    }
    if (plan.command == NULL) {
        fputs(help, stdout);
        return CLI_EXIT_OK;
    }
    return launch_job(&plan);
}
