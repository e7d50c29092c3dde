/* Makes one report of all ledgers. docs/formats.md has its format. */
#ifndef PLAIT_CLI_DEDUP_GATHER_H
#define PLAIT_CLI_DEDUP_GATHER_H

#include "common/document.h"
#include "dedup/child.h"
#include "dedup/ledgers.h"

/* Null after a plait_fail(). */
json_t *dedup_gather(const char *folder, char **command, bool fixes, const dedup_outcome *outcome);

#endif
