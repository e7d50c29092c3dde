#include "conf.h"

#include "variables.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LARGEST_FILE_BYTES ((size_t)64 << 10)

/* This and take_line() restate src/base/lines.h, which is no part of the public API. */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static char *trim(char *text)
{
    while (isspace((unsigned char)*text)) {
        text++;
    }
    char *end = text + strlen(text);
    while (end > text && isspace((unsigned char)end[-1])) {
        *--end = '\0';
    }
    return text;
}

/* NCCL reads a number only as far as its digits go, so a comment after one does no harm there. */
static char *bare_value(char *text)
{
    char *start = text + strspn(text, DROPIN_SPACES);
    char *closing = *start == '"' || *start == '\'' ? strchr(start + 1, *start) : NULL;
    if (closing != NULL) {
        char next = closing[1 + strspn(closing + 1, DROPIN_SPACES)];
        if (next == '\0' || next == '#') {
            *closing = '\0';
            return start + 1;
        }
    }
    char *end = text;
    while (*end != '\0' && !(isspace((unsigned char)end[0]) && end[1] == '#')) {
        end++;
    }
    *end = '\0';
    return trim(text);
}

static bool is_name(const char *text)
{
    const char *end = text;
    while (isalnum((unsigned char)*end) || *end == '_') {
        end++;
    }
    return end > text && *end == '\0';
}

/* Returns false if it is neither an assignment, a comment nor blank. */
static bool load_line(char *line, const char *path, dropin_conf_fn *taken, void *context)
{
    if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0) {
        line += strlen(BYTE_ORDER_MARK);
    }
    line += strspn(line, DROPIN_SPACES);
    if (line[0] == '\0' || line[0] == '#') {
        return true;
    }
    char *equals = strchr(line, '=');
    if (equals == NULL) {
        return false;
    }
    *equals = '\0';
    const char *name = trim(line);
    if (!is_name(name)) {
        return false;
    }
    if (getenv(name) == NULL && setenv(name, bare_value(equals + 1), 0) == 0 && taken != NULL) {
        taken(name, path, context);
    }
    return true;
}

/* The drop-in's log will not do for these warnings, since the file may be what turns it on. */
static bool may_warn(void)
{
    const char *level = getenv("PLAIT_DEBUG");
    return level == NULL || !(dropin_is_word(level, "none") || dropin_is_word(level, "off"));
}

/* Takes the first line off `*rest`. Lines end in LF, CRLF or CR, and `end` has room for a zero. */
static char *take_line(char **rest, const char *end)
{
    char *line = *rest;
    char *at = line;
    while (at < end && *at != '\n' && *at != '\r') {
        at++;
    }
    *rest = at + 1 + (at + 1 < end && at[0] == '\r' && at[1] == '\n');
    *at = '\0';
    return line;
}

static void load_text(char *text, size_t bytes, const char *path, dropin_conf_fn *taken,
                      void *context)
{
    const char *end = text + bytes;
    size_t first_bad = 0;
    for (size_t number = 1; text < end; number++) {
        if (!load_line(take_line(&text, end), path, taken, context) && first_bad == 0) {
            first_bad = number;
        }
    }
    if (first_bad > 0 && may_warn()) {
        dprintf(STDERR_FILENO,
                "plait: line %zu of %s has no effect: expected NAME=VALUE in UTF-8\n", first_bad,
                path);
    }
}

/* As fopen(), which would wait for ever for a pipe's first writer. Such a pipe reads as empty. */
static FILE *open_at_once(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    FILE *file = fd >= 0 && fcntl(fd, F_SETFL, 0) == 0 ? fdopen(fd, "r") : NULL;
    if (fd >= 0 && file == NULL) {
        int error = errno;
        close(fd);
        errno = error;
    }
    return file;
}

/* Returns 0, or why the file cannot be read. */
static int load_file(const char *path, dropin_conf_fn *taken, void *context)
{
    FILE *file = open_at_once(path);
    if (file == NULL) {
        return errno;
    }
    char *text = malloc(LARGEST_FILE_BYTES + 1);
    size_t bytes = text != NULL ? fread(text, 1, LARGEST_FILE_BYTES + 1, file) : 0;
    int error = text == NULL || ferror(file) ? errno : 0;
    fclose(file);
    if (text != NULL && bytes <= LARGEST_FILE_BYTES) {
        load_text(text, bytes, path, taken, context);
    } else if (text != NULL && may_warn()) {
        dprintf(STDERR_FILENO, "plait: %s has no effect: it is over 64 KiB long\n", path);
    }
    free(text);
    return error;
}

void dropin_conf_load(dropin_conf_fn *taken, void *context)
{
    char path[PATH_MAX];
    const char *chosen = dropin_variable_read(DROPIN_NCCL_CONF_FILE);
    const char *home = getenv("HOME");
    if (chosen[0] != '\0') {
        snprintf(path, sizeof path, "%s", chosen);
        int error = load_file(path, taken, context);
        if (error != 0 && may_warn()) {
            errno = error;
            dprintf(STDERR_FILENO, "plait: cannot read NCCL_CONF_FILE \"%s\": %m\n", path);
        }
    } else if (home != NULL) {
        snprintf(path, sizeof path, "%s/.nccl.conf", home);
        load_file(path, taken, context);
    }
    load_file("/etc/nccl.conf", taken, context);
}
