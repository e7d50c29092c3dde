/* The parent of the ranks: starts them, names the first to fail, and ends the rest. */
#ifndef PLAIT_CLI_KEEPER_H
#define PLAIT_CLI_KEEPER_H

#include "launch/launch.h"

#include <signal.h>
#include <sys/types.h>

/* Adds the signals that must be blocked before the keeper is forked. */
void keeper_add_signals(sigset_t *set);

/* Runs in a child of `launcher`. The ranks start with `users_mask`. Returns the exit status. */
int keeper_run(const launch_plan *plan, pid_t launcher, const sigset_t *users_mask);

/* From the launcher: it got signal `number`, which the keeper passes on unless the ranks have it.
 */
void keeper_tell(pid_t keeper, int number, bool ranks_have_it);

#endif
