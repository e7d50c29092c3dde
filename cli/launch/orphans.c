#include "launch/orphans.h"

#include "base/clock.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define POLL_NS (2 * PLAIT_MS)

/* A process in an uninterruptible sleep, or of another user, outlasts SIGKILL. */
#define KILL_PATIENCE_NS (10 * PLAIT_SECOND)

void orphans_adopt(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

static bool has_child(idtype_t kind, id_t id)
{
    siginfo_t info;
    return waitid(kind, id, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

bool orphans_remain(void)
{
    return has_child(P_ALL, 0);
}

/* /proc only suggests numbers. The kernel confirms that each is a child, and a child's number
 * cannot pass to another process until it is reaped, so no stranger is ever hit. */
static void signal_children(int number)
{
    DIR *processes = opendir("/proc");
    if (processes == NULL) {
        return;
    }
    for (struct dirent *entry; (entry = readdir(processes)) != NULL;) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && has_child(P_PID, (id_t)pid)) {
            kill(pid, number);
        }
    }
    closedir(processes);
}

static bool remain_after_reaping(void)
{
    while (waitpid(-1, NULL, WNOHANG) > 0) {
    }
    return orphans_remain();
}

void orphans_end(uint64_t grace_ns)
{
    uint64_t kill_at = plait_now_ns() + grace_ns;
    if (grace_ns > 0 && remain_after_reaping()) {
        signal_children(SIGTERM);
    }
    while (remain_after_reaping() && plait_now_ns() < kill_at + KILL_PATIENCE_NS) {
        if (plait_now_ns() >= kill_at) {
            signal_children(SIGKILL);
        }
        plait_sleep_ns(POLL_NS);
    }
}
