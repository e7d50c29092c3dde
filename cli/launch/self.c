#include "launch/self.h"

#include "common/parse.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char launch_flags_help[] =
    "\n"
    "Ranks:\n"
    "  -np RANKS               Start that many on this host. Under plait run, torchrun, mpirun\n"
    "                          or srun, leave it out: this process is then one rank of that job\n"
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

plait_status launch_take_flags(int *argc, char **argv, launch_plan *plan)
{
    const char *ranks = NULL;
    const char *bind = NULL;
    int kept = 1;
    for (int at = 1; at < *argc; at++) {
        const char *value = take_value(argv, &at, "-np");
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

int launch_self(launch_plan *plan, int argc, char **argv)
{
    char self[PATH_MAX] = {0};
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) {
        plait_set_system_error("cannot find this program through /proc/self/exe");
        return cli_report_failure(plan->program);
    }
    char **command = calloc((size_t)argc + 2, sizeof *command);
    if (command == NULL) {
        plait_set_error("out of memory for the ranks' arguments");
        return cli_report_failure(plan->program);
    }
    command[0] = self;
    memcpy(command + 1, argv, (size_t)argc * sizeof *argv);
    plan->command = command;
    int status = launch_job(plan);
    free(command);
    return status;
}
