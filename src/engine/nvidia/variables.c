#include "engine/nvidia/variables.h"

#include "base/portable.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NCCL obeys a longer file too, so its start still counts here. */
#define MOST_READ_BYTES (64 * PLAIT_KIB)
#define LINE_BYTES 1024

/* Keeps as much of the line as fits. False at the file's end, and for a line that does not end
 * within `*left_bytes`. */
static bool read_line(FILE *file, size_t *left_bytes, char line[LINE_BYTES])
{
    size_t length = 0;
    int byte;
    while ((byte = getc(file)) != EOF) {
        if (*left_bytes == 0) {
            return false;
        }
        --*left_bytes;
        if (byte == '\n') {
            break;
        }
        if (length < LINE_BYTES - 1) {
            line[length++] = (char)byte;
        }
    }
    line[length] = '\0';
    return byte != EOF || length > 0;
}

static bool read_from_file(const char *path, const char *name, char value[PLAIT_NCCL_VALUE_BYTES])
{
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return false;
    }
    char line[LINE_BYTES];
    size_t left_bytes = MOST_READ_BYTES;
    size_t length = strlen(name);
    bool is_found = false;
    while (!is_found && read_line(file, &left_bytes, line)) {
        is_found = strncmp(line, name, length) == 0 && line[length] == '=';
    }
    fclose(file);
    if (is_found) {
        const char *start = line + length + 1;
        snprintf(value, PLAIT_NCCL_VALUE_BYTES, "%.*s", (int)strcspn(start, " \t\r"), start);
    }
    return is_found;
}

const char *plait_nccl_read_variable(const char *name, char value[PLAIT_NCCL_VALUE_BYTES])
{
    const char *given = getenv(name);
    const char *named_file = getenv("NCCL_CONF_FILE");
    const char *home = getenv("HOME");
    char usual_file[PATH_MAX];
    snprintf(usual_file, sizeof usual_file, "%s/.nccl.conf", home != NULL ? home : "");
    snprintf(value, PLAIT_NCCL_VALUE_BYTES, "%s", given != NULL ? given : "");
    bool has_named_file = named_file != NULL && named_file[0] != '\0';
    if (given == NULL && !read_from_file(has_named_file ? named_file : usual_file, name, value)) {
        read_from_file("/etc/nccl.conf", name, value);
    }
    return value;
}
