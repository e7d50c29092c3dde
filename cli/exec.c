/* plait exec: runs a command with the drop-in in the place of NCCL. */
#include "base/settings.h"
#include "commands.h"
#include "common/parse.h"
#include "launch/preload.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PROGRAM "plait exec"
#define LOADER "libplait-exec.so"
#define DROP_IN "libnccl.so.2"

static const char help[] =
    "Usage: plait exec [--replace-gloo] [--] COMMAND [ARGUMENT...]\n"
    "\n"
    "Runs COMMAND, and every process that it starts, with Plait's libnccl.so.2 in the place of\n"
    "NVIDIA's. COMMAND may be a launcher. For ranks that a launcher starts on other hosts, put\n"
    "'plait exec --' after the launcher. NCCL_DEBUG=VERSION shows which library a job has.\n"
    "\n"
    "  --replace-gloo  Also serve PyTorch's backend \"gloo\", in a Python that has Plait's "
    "package\n"
    "\n"
    "Example: plait exec -- torchrun --nproc-per-node 8 train.py\n";

enum {
    FLAG_REPLACE_GLOO = 256
};

/* Leaves `*command` null if help was asked for. */
static plait_status parse(int argc, char **argv, char ***command, bool *replaces_gloo)
{
    static const struct option flags[] = {
        {"help", no_argument, NULL, 'h'},
        {"replace-gloo", no_argument, NULL, FLAG_REPLACE_GLOO},
        {NULL, 0, NULL, 0},
    };
    for (int flag; (flag = cli_next_flag(argc, argv, "+:h", flags)) != -1;) {
        if (flag != FLAG_REPLACE_GLOO) {
            return flag == 'h' ? PLAIT_OK : cli_refuse_flag(flag, argv);
        }
        *replaces_gloo = true;
    }
    if (optind == argc) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "give a command to run");
    }
    *command = argv + optind;
    return PLAIT_OK;
}

/* Another NCCL goes. */
static plait_status set_preloads(void)
{
    static const char *const added[] = {LOADER, DROP_IN, NULL};
    static const char *const replaced[] = {LOADER, "libnccl.so", NULL};
    return cli_preload(added, replaced);
}

/* Only a program that loads NCCL by itself is sure to get the one that it would without Plait. */
static plait_status preload_unless_disabled(void)
{
    uint64_t is_disabled = 0;
    PLAIT_TRY(plait_setting_read(PLAIT_SETTING_DISABLE, &is_disabled));
    return is_disabled ? PLAIT_OK : set_preloads();
}

/* The Python package looks at this when PyTorch is imported. */
static plait_status ask_to_replace_gloo(void)
{
    const char *name = plait_setting_table[PLAIT_SETTING_REPLACE_GLOO].name;
    return setenv(name, "1", 1) == 0 ? PLAIT_OK : plait_fail_errno("cannot set %s", name);
}

int cli_exec(int argc, char **argv)
{
    char **command = NULL;
    bool replaces_gloo = false;
    if (parse(argc, argv, &command, &replaces_gloo) != PLAIT_OK) {
        return cli_report_misuse(PROGRAM);
    }
    if (command == NULL) {
        fputs(help, stdout);
        return CLI_EXIT_OK;
    }
    if (preload_unless_disabled() != PLAIT_OK ||
        (replaces_gloo && ask_to_replace_gloo() != PLAIT_OK)) {
        return cli_report_failure(PROGRAM);
    }
    execvp(command[0], command);
    return cli_report_unrunnable(PROGRAM, command[0], errno);
}
