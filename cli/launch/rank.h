/* Starts one rank: its variables, its cores, its standard input. */
#ifndef PLAIT_CLI_RANK_H
#define PLAIT_CLI_RANK_H

#include "launch/binding.h"

#include <signal.h>
#include <sys/types.h>

typedef struct rank_setup {
    const launch_plan *plan;
    const sigset_t *signal_mask;
    launch_binding binding;
} rank_setup;

/* Also puts the variables that all ranks share into this process's environment. */
plait_status rank_setup_open(const launch_plan *plan, const sigset_t *signal_mask,
                             rank_setup *setup);
void rank_setup_close(rank_setup *setup);

/* Returns 0 once the command runs; else a LAUNCH_EXIT_ status, with the reason in cli_failure(). */
int rank_start(const rank_setup *setup, int rank, pid_t *pid);

#endif
