/* Lines on standard error. At the default level nothing is printed while all is well. */
#ifndef PLAIT_BASE_LOG_H
#define PLAIT_BASE_LOG_H

#include "base/portable.h"

typedef enum plait_log_level {
    PLAIT_LOG_NONE,
    PLAIT_LOG_WARN,
    PLAIT_LOG_INFO
} plait_log_level;

void plait_log_set_level(plait_log_level level);

/* Prints "plait: " and the message as one line, in one write, so that ranks do not interleave.
 * Waits for the write only a moment. */
void plait_log(plait_log_level level, const char *format, ...) PLAIT_PRINTF(2, 3);

#endif
