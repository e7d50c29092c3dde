/* plait run: the flags of the launcher. */
#include "commands.h"
#include "common/parse.h"
#include "launch/nodes.h"

#include <stdio.h>

#define PROGRAM "plait run"

static const char help[] =
    "Usage: plait run -n RANKS [FLAG...] [--] COMMAND [ARGUMENT...]\n"
    "\n"
    "Starts COMMAND once for each rank on this host, with the variables that torchrun sets.\n"
    "Exits with the status of the rank that failed first, and leaves no process behind.\n"
    "\n"
    "  -n, -np RANKS  How many ranks to start\n"
    "  --bind WHAT    none (the default); core, one for each rank; numa, a share of the\n"
    "                 NUMA nodes; or auto, which is core if there are enough, else none\n"
    "  --grace TIME   How long ranks have to end by themselves once one has failed, and again\n"
    "                 between being asked to end and being killed (default 5s)\n"
    "\n"
    "On several nodes, run it once on each:\n"
    "  --nodes COUNT         How many there are; each starts the same number of ranks\n"
    "  --node-rank NUMBER    This one's, from 0 (default: Slurm's)\n"
    "  --master HOST[:PORT]  That of node 0 (default: the first of the Slurm step, and 29500)\n"
    "\n"
    "For programs that recover, by plait_comm_shrink() and plait_comm_admit():\n"
    "  --respawn[=TIMES]     The others go on when a rank fails, and it is replaced, up to\n"
    "                        TIMES in all on this node (default 10)\n"
    "  --join                The ranks join the job that runs at PLAIT_JOIN_AT\n"
    "\n"
    "Example: plait run -n 4 --bind core -- python train.py\n";

#define DEFAULT_RESPAWNS 10

enum {
    FLAG_BIND = 256,
    FLAG_GRACE,
    FLAG_NODES,
    FLAG_NODE_RANK,
    FLAG_MASTER,
    FLAG_RESPAWN,
    FLAG_JOIN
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
    case FLAG_NODES:
        return cli_parse_int("--nodes", optarg, 1, LAUNCH_MOST_NODES, &plan->nodes);
    case FLAG_NODE_RANK:
        return cli_parse_int("--node-rank", optarg, 0, LAUNCH_MOST_NODES - 1, &plan->node_rank);
    case FLAG_MASTER:
        return nodes_parse_master(optarg, plan);
    case FLAG_RESPAWN:
        plan->survives = true;
        plan->respawns = DEFAULT_RESPAWNS;
        return optarg != NULL ? cli_parse_int("--respawn", optarg, 0, INT32_MAX, &plan->respawns)
                              : PLAIT_OK;
    case FLAG_JOIN:
        plan->joins = true;
        return PLAIT_OK;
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
        {"nodes", required_argument, NULL, FLAG_NODES},
        {"node-rank", required_argument, NULL, FLAG_NODE_RANK},
        {"master", required_argument, NULL, FLAG_MASTER},
        {"respawn", optional_argument, NULL, FLAG_RESPAWN},
        {"join", no_argument, NULL, FLAG_JOIN},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    /* The plus stops at the command. */
    for (int flag; (flag = cli_next_flag_or_np(argc, argv, "+:n:h", flags)) != -1;) {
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
    return nodes_settle(plan);
}

int cli_run(int argc, char **argv)
{
    launch_plan plan = {.program = PROGRAM,
                        .bind = LAUNCH_BIND_NONE,
                        .grace_ns = LAUNCH_GRACE_NS,
                        .nodes = 1,
                        .node_rank = -1};
    if (parse(argc, argv, &plan) != PLAIT_OK) {
        return cli_report_misuse(PROGRAM);
    }
    if (plan.command == NULL) {
        fputs(help, stdout);
        return CLI_EXIT_OK;
    }
    return launch_job(&plan);
}
