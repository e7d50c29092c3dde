/* The process that the user started: it hands signals to the keeper and waits for it. */
#include "launch/launch.h"

#include "launch/keeper.h"
#include "launch/orphans.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Leaves out what the user chose to ignore, as nohup does with SIGHUP. */
static sigset_t signals_to_pass_on(void)
{
    static const int passed[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < PLAIT_COUNT_OF(passed); i++) {
        struct sigaction action;
        if (sigaction(passed[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
            sigaddset(&set, passed[i]);
        }
    }
    return set;
}

/* Returns the keeper's wait status. */
static int relay_signals(pid_t keeper, const sigset_t *awaited, bool *interrupted)
{
    int status = 0;
    while (waitpid(keeper, &status, WNOHANG) == 0) {
        siginfo_t info;
        int number = sigwaitinfo(awaited, &info);
        if (number > 0 && number != SIGCHLD) {
            /* The terminal sends these two to the whole group. */
            bool ranks_have_it =
                info.si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
            keeper_tell(keeper, number, ranks_have_it);
            *interrupted |= number == SIGINT;
        }
    }
    return status;
}

/* A shell stops its script or loop only if the program itself dies of the interrupt. */
static void die_of_interrupt(void)
{
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    raise(SIGINT);
    sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
}

int launch_job(const launch_plan *plan)
{
    sigset_t awaited = signals_to_pass_on();
    sigaddset(&awaited, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigset_t blocked = awaited;
    keeper_add_signals(&blocked);
    sigset_t users_mask;
    sigprocmask(SIG_BLOCK, &blocked, &users_mask);

    /* Children from before an exec are not the job's, and could not be told from its orphans. */
    bool all_children_are_ours = !orphans_remain();
    orphans_adopt();
    pid_t launcher = getpid();
    fflush(NULL);
    pid_t keeper = fork();
    if (keeper < 0) {
        plait_set_system_error("cannot start a process");
        cli_report_failure(plan->program);
        return LAUNCH_EXIT_OWN_FAILURE;
    }
    if (keeper == 0) {
        _exit(keeper_run(plan, launcher, &users_mask));
    }

    bool interrupted = false;
    int status = relay_signals(keeper, &awaited, &interrupted);
    if (WIFSIGNALED(status)) {
        fprintf(stderr, "%s: the ranks' parent (pid %d) was killed by signal %d (%s)\n",
                plan->program, keeper, WTERMSIG(status), strsignal(WTERMSIG(status)));
        if (all_children_are_ours) {
            orphans_end(0);
        }
        return LAUNCH_EXIT_SIGNAL + WTERMSIG(status);
    }
    if (interrupted && WEXITSTATUS(status) == LAUNCH_EXIT_SIGNAL + SIGINT) {
        die_of_interrupt();
    }
    return WEXITSTATUS(status);
}
