/* How the command's code fails: with plait_fail() and PLAIT_TRY(), as the library's does.
 *
 * The command links libplait.so and a copy of the base layer. That copy's messages are kept here,
 * so that plait_last_error() remains the loaded library's. */
#ifndef PLAIT_CLI_FAILURE_H
#define PLAIT_CLI_FAILURE_H

#include "base/error.h"

enum {
    CLI_EXIT_OK = 0,
    CLI_EXIT_FAILED = 1,
    CLI_EXIT_USAGE = 2
};

/* The message of the latest plait_fail() in this program's own code. */
const char *cli_failure(void);

/* Print that message after the program's name, and return the exit status. */
int cli_report_failure(const char *program);
int cli_report_misuse(const char *program);

#endif
