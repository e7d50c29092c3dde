#include "engine/nvidia/variables.h"

#include "base/portable.h"
#include "engine/nvidia/library.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* NCCL obeys a longer file too, so its start still counts here. */
#define MOST_READ_BYTES (64 * PLAIT_KIB)
#define LINE_BYTES 1024
#define ACCOUNT_BYTES (16 * PLAIT_KIB)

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

/* Older releases ask the password database, whatever HOME says. */
static bool read_from_home(const char *name, char value[PLAIT_NCCL_VALUE_BYTES])
{
    const char *home = getenv("HOME");
    char texts[ACCOUNT_BYTES];
    if (plait_nccl.version != 0 && plait_nccl.version < PLAIT_NCCL_WITH_HOME_VARIABLE) {
        struct passwd account;
        struct passwd *found = NULL;
        getpwuid_r(getuid(), &account, texts, sizeof texts, &found);
        home = found != NULL ? found->pw_dir : NULL;
    }
    char path[PATH_MAX];
    return home != NULL && snprintf(path, sizeof path, "%s/.nccl.conf", home) < PATH_MAX &&
           read_from_file(path, name, value);
}

const char *plait_nccl_read_variable(const char *name, char value[PLAIT_NCCL_VALUE_BYTES])
{
    const char *given = getenv(name);
    const char *named_file = getenv("NCCL_CONF_FILE");
    snprintf(value, PLAIT_NCCL_VALUE_BYTES, "%s", given != NULL ? given : "");
    bool has_named_file = named_file != NULL && named_file[0] != '\0';
    if (given == NULL &&
        !(has_named_file ? read_from_file(named_file, name, value) : read_from_home(name, value))) {
        read_from_file("/etc/nccl.conf", name, value);
    }
    return value;
}
