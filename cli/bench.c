/* plait bench: the measuring harness on Plait, as one rank, or as the launcher of all. */
#include "commands.h"
#include "harness/harness.h"
#include "launch/self.h"
#include "libraries/plait_library.h"
#include "rendezvous/launcher.h"

#include <stdio.h>
#include <string.h>

#define PROGRAM "plait bench"

/* Whoever knows `plait run -n 4` and gives no other number of ranks means four ranks. */
static plait_status refuse_n_for_ranks(char **argv, const launch_plan *plan)
{
    int rank = 0;
    int ranks = 0;
    if (plan->ranks > 0 || plait_launch_rank(&rank, &ranks)) {
        return PLAIT_OK;
    }
    for (; *argv != NULL; argv++) {
        if (strncmp(*argv, "-n", 2) == 0) {
            return plait_fail(PLAIT_ERR_ARGUMENT,
                              "-n counts iterations, as in nccl-tests; give the number of ranks "
                              "with -np, or run this under a launcher");
        }
    }
    return PLAIT_OK;
}

int cli_bench(int argc, char **argv)
{
    launch_plan plan = {.program = PROGRAM, .bind = LAUNCH_BIND_AUTO, .grace_ns = LAUNCH_GRACE_NS};
    bench_options options;
    if (launch_take_flags(&argc, argv, &plan) != PLAIT_OK ||
        bench_options_parse(argc, argv, &options) != PLAIT_OK) {
        return cli_report_misuse(PROGRAM);
    }
    if (options.wants_help) {
        bench_options_print_help(PROGRAM);
        printf("%s\nExample: plait bench allreduce -np 2 -b 8 -e 1M -f 8\n", launch_flags_help);
        return CLI_EXIT_OK;
    }
    if (refuse_n_for_ranks(argv, &plan) != PLAIT_OK) {
        return cli_report_misuse(PROGRAM);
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
    return launch_self(&plan, argc, argv);
}
