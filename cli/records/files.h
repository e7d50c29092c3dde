/* Lists and reads the files that may hold flight records. */
#ifndef PLAIT_CLI_RECORDS_FILES_H
#define PLAIT_CLI_RECORDS_FILES_H

#include "common/failure.h"

typedef struct cli_file {
    char *path;
    char *text; /* Kept only if it cannot be read twice, as a pipe's. */
    size_t bytes;
} cli_file;

typedef struct cli_files {
    size_t count;
    cli_file *all;
    size_t total_bytes;
} cli_files;

/* Adds a file, or those of a folder that are named as records are. Fails if the list would
 * have too many, or too much to read. */
plait_status cli_files_add(cli_files *list, const char *path);

/* The caller frees it. Null, with errno set, if it cannot be read. */
char *cli_read_whole(const char *path, size_t *bytes);

#endif
