/* A result on standard output. */
#ifndef PLAIT_CLI_TUNE_PRINT_H
#define PLAIT_CLI_TUNE_PRINT_H

#include "tune/search.h"

plait_status tune_print_table(const tune_result *result);

/* The format "plait-tune", which docs/formats.md describes. */
plait_status tune_print_json(const tune_result *result, const char *path);

#endif
