#include "launch/rank.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static plait_status set_text(const char *name, const char *value)
{
    return setenv(name, value, 1) == 0 ? PLAIT_OK : plait_fail_errno("cannot set %s", name);
}

static plait_status set_number(const char *name, int value)
{
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    return set_text(name, text);
}

static plait_status set_unless_given(const char *name, const char *value)
{
    return getenv(name) != NULL ? PLAIT_OK : set_text(name, value);
}

/* Free on every address, since PyTorch's store listens on all. Nothing listens here. */
static plait_status find_free_port(int *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    socklen_t length = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool found = fd >= 0 && bind(fd, (struct sockaddr *)&address, length) == 0 &&
                 getsockname(fd, (struct sockaddr *)&address, &length) == 0;
    plait_status status = found ? PLAIT_OK : plait_fail_errno("cannot find a free port");
    if (fd >= 0) {
        close(fd);
    }
    *port = ntohs(address.sin_port);
    return status;
}

static plait_status set_fresh_run_id(void)
{
    uint64_t words[2];
    if (getrandom(words, sizeof words, 0) != (ssize_t)sizeof words) {
        return plait_fail_errno("cannot make an id for the job");
    }
    char id[33];
    snprintf(id, sizeof id, "%016" PRIx64 "%016" PRIx64, words[0], words[1]);
    return set_text("TORCHELASTIC_RUN_ID", id);
}

static plait_status set_job_variables(int ranks)
{
    static const char *const constants[][2] = {
        {"MASTER_ADDR", "127.0.0.1"},
        {"GROUP_RANK", "0"},
        {"GROUP_WORLD_SIZE", "1"},
        {"ROLE_NAME", "default"},
        {"TORCHELASTIC_RESTART_COUNT", "0"},
        {"TORCHELASTIC_MAX_RESTARTS", "0"},
        /* The launcher keeps no store, so PyTorch's rank 0 has to. */
        {"TORCHELASTIC_USE_AGENT_STORE", "False"},
    };
    for (size_t i = 0; i < PLAIT_COUNT_OF(constants); i++) {
        PLAIT_TRY(set_text(constants[i][0], constants[i][1]));
    }
    int port = 0;
    PLAIT_TRY(find_free_port(&port));
    PLAIT_TRY(set_number("MASTER_PORT", port));
    PLAIT_TRY(set_fresh_run_id());
    PLAIT_TRY(set_number("WORLD_SIZE", ranks));
    PLAIT_TRY(set_number("LOCAL_WORLD_SIZE", ranks));
    PLAIT_TRY(set_number("ROLE_WORLD_SIZE", ranks));
    PLAIT_TRY(set_unless_given("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1"));
    return ranks > 1 ? set_unless_given("OMP_NUM_THREADS", "1") : PLAIT_OK;
}

plait_status rank_setup_open(const launch_plan *plan, const sigset_t *signal_mask,
                             rank_setup *setup)
{
    *setup = (rank_setup){.plan = plan, .signal_mask = signal_mask};
    PLAIT_TRY(set_job_variables(plan->ranks));
    return binding_open(plan->bind, plan->ranks, &setup->binding);
}

void rank_setup_close(rank_setup *setup)
{
    binding_close(&setup->binding);
}

static plait_status close_input(void)
{
    return freopen("/dev/null", "r", stdin) != NULL ? PLAIT_OK
                                                    : plait_fail_errno("cannot open /dev/null");
}

static plait_status prepare(const rank_setup *setup, int rank, pid_t keeper)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != keeper) {
        return plait_fail(PLAIT_ERR_DEAD, "the launcher is gone");
    }
    PLAIT_TRY(set_number("RANK", rank));
    PLAIT_TRY(set_number("LOCAL_RANK", rank));
    PLAIT_TRY(set_number("ROLE_RANK", rank));
    PLAIT_TRY(binding_apply(&setup->binding, rank));
    sigprocmask(SIG_SETMASK, setup->signal_mask, NULL);
    return rank == 0 ? PLAIT_OK : close_input();
}

/* Returns only if it fails, with the exit status. */
static int become_rank(const rank_setup *setup, int rank, pid_t keeper)
{
    if (prepare(setup, rank, keeper) != PLAIT_OK) {
        return LAUNCH_EXIT_OWN_FAILURE;
    }
    char *const *command = setup->plan->command;
    execvp(command[0], command);
    int status = errno == ENOENT ? LAUNCH_EXIT_NOT_FOUND : LAUNCH_EXIT_CANNOT_RUN;
    plait_set_system_error("cannot run \"%s\"", command[0]);
    return status;
}

/* The child's end of `fd` closes at a successful exec, and else carries the reason. */
static int await_exec(int fd, pid_t pid)
{
    char reason[PLAIT_ERROR_BYTES] = {0};
    if (read(fd, reason, sizeof reason - 1) <= 0) {
        return 0;
    }
    plait_set_error("%s", reason);
    int status = 0;
    waitpid(pid, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : LAUNCH_EXIT_OWN_FAILURE;
}

int rank_start(const rank_setup *setup, int rank, pid_t *pid)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        plait_set_system_error("cannot start rank %d", rank);
        return LAUNCH_EXIT_OWN_FAILURE;
    }
    pid_t keeper = getpid();
    *pid = fork();
    if (*pid == 0) {
        int status = become_rank(setup, rank, keeper);
        dprintf(ends[1], "%s", cli_failure());
        _exit(status);
    }
    if (*pid < 0) {
        plait_set_system_error("cannot start rank %d", rank);
    }
    close(ends[1]);
    int status = *pid > 0 ? await_exec(ends[0], *pid) : LAUNCH_EXIT_OWN_FAILURE;
    close(ends[0]);
    return status;
}
