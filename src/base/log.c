#include "base/log.h"

#include "base/error.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static _Atomic plait_log_level threshold = PLAIT_LOG_WARN;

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

/* Standard error may be a pipe that nobody reads any more, which must not end the program. */
static void write_without_signal(const char *line, size_t length)
{
    sigset_t broken_pipe;
    sigset_t blocked;
    sigset_t pending;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &blocked);
    sigpending(&pending);
    ssize_t written = 0;
    do {
        written = write(STDERR_FILENO, line, length);
    } while (written < 0 && errno == EINTR);
    if (written < 0 && errno == EPIPE && !sigismember(&pending, SIGPIPE)) {
        sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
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

    char line[sizeof message + sizeof "plait: \n"];
    int length = snprintf(line, sizeof line, "plait: %s\n", message);
    write_without_signal(line, (size_t)length);
}
