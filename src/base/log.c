#include "base/log.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PATIENCE_NS (200 * PLAIT_MS)
#define MOST_UNWRITTEN_LINES 64

typedef struct pending_line {
    sem_t written;
    atomic_int holders;
    char text[PLAIT_ERROR_BYTES + sizeof "plait: \n"];
} pending_line;

static _Atomic plait_log_level threshold = PLAIT_LOG_WARN;
static atomic_int unwritten_lines;

void plait_log_set_level(plait_log_level level)
{
    atomic_store(&threshold, level);
}

/* Host names and settings are other people's text, and must not forge a line or move the cursor. */
static void replace_control_characters(char *text)
{
    for (; *text != '\0'; text++) {
        if ((unsigned char)*text < ' ' || *text == '\x7f') {
            *text = '?';
        }
    }
}

static void drop_line(pending_line *line)
{
    if (atomic_fetch_sub(&line->holders, 1) == 1) {
        sem_destroy(&line->written);
        free(line);
    }
}

static void *write_line(void *argument)
{
    pending_line *line = argument;
    while (write(STDERR_FILENO, line->text, strlen(line->text)) < 0 && errno == EINTR) {
    }
    atomic_fetch_sub(&unwritten_lines, 1);
    sem_post(&line->written);
    drop_line(line);
    return NULL;
}

/* Standard error may be a full pipe, a broken one or a file on a dead server. None of these may
 * hold up or end the caller, so a thread that takes no signals does the writing. */
static void write_aside(pending_line *line)
{
    plait_error before;
    plait_error_keep(&before, PLAIT_ERR_SYSTEM);
    if (atomic_fetch_add(&unwritten_lines, 1) >= MOST_UNWRITTEN_LINES ||
        plait_thread_start("plait-log", write_line, line) != PLAIT_OK) {
        atomic_fetch_sub(&unwritten_lines, 1);
        atomic_fetch_sub(&line->holders, 1);
        plait_error_raise(&before);
        return;
    }
    struct timespec until = plait_timespec(plait_now_ns() + PATIENCE_NS);
    while (sem_clockwait(&line->written, CLOCK_MONOTONIC, &until) < 0 && errno == EINTR) {
    }
}

void plait_log(plait_log_level level, const char *format, ...)
{
    if (level > atomic_load(&threshold)) {
        return;
    }
    char message[PLAIT_ERROR_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    replace_control_characters(message);

    pending_line *line = malloc(sizeof *line);
    if (line == NULL) {
        return;
    }
    snprintf(line->text, sizeof line->text, "plait: %s\n", message);
    sem_init(&line->written, 0, 0);
    atomic_init(&line->holders, 2);
    write_aside(line);
    drop_line(line);
}
