/* Ends what the ranks started, however deep, and whatever session or group it has moved to. */
#ifndef PLAIT_CLI_ORPHANS_H
#define PLAIT_CLI_ORPHANS_H

#include "base/portable.h"

/* From now on, a descendant whose parent ends becomes a child of this process. */
void orphans_adopt(void);

/* Whether this process has any child. */
bool orphans_remain(void);

/* Sends every child SIGTERM, and after `grace_ns` SIGKILL, to those and the ones they leave. */
void orphans_end(uint64_t grace_ns);

#endif
