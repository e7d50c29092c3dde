/* A failure is described once, where it happens; callers only pass the status on. */
#ifndef PLAIT_BASE_ERROR_H
#define PLAIT_BASE_ERROR_H

#include "base/portable.h"
#include "plait.h"

#define PLAIT_ERROR_BYTES 1024

/* Sets this thread's plait_last_error(). The arguments may point into the previous message. */
void plait_set_error(const char *format, ...) PLAIT_PRINTF(1, 2) __attribute__((cold));

/* As plait_set_error(), followed by the description of errno. */
void plait_set_system_error(const char *format, ...) PLAIT_PRINTF(1, 2) __attribute__((cold));

/* These are macros so that static analysis sees which status comes back. */
#define plait_fail(status, ...) (plait_set_error(__VA_ARGS__), (status))
#define plait_fail_errno(...) (plait_set_system_error(__VA_ARGS__), PLAIT_ERR_SYSTEM)
#define plait_fail_memory(what) plait_fail(PLAIT_ERR_MEMORY, "out of memory for %s", (what))

/* Returns from the calling function if `call` fails. Only for where nothing needs undoing. */
#define PLAIT_TRY(call)                           \
    do {                                          \
        plait_status tried_ = (call);             \
        if (PLAIT_UNLIKELY(tried_ != PLAIT_OK)) { \
            return tried_;                        \
        }                                         \
    } while (0)

/* An error in a form that can be kept, or handed to another thread or process. */
typedef struct plait_error {
    plait_status status;
    char text[PLAIT_ERROR_BYTES];
} plait_error;

/* Keeps `status` and, unless that is PLAIT_OK, this thread's message. */
void plait_error_keep(plait_error *error, plait_status status);

/* Makes a kept error this thread's again, and returns its status. */
plait_status plait_error_raise(const plait_error *error);

#endif
