#include "records/files.h"

#include "base/array.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SUFFIX ".jsonl"
#define LARGEST_FILE_BYTES (4096 * PLAIT_MIB)

/* So that what is no record at all is refused long before that. */
#define LONGEST_UNBROKEN_BYTES (16 * PLAIT_MIB)

/* Eight attempts of the largest job, with 512 KiB for each rank. */
#define MOST_FILES 131072
#define MOST_TOTAL_GIB 64

static bool is_too_large(FILE *stream)
{
    struct stat facts;
    return fstat(fileno(stream), &facts) == 0 && (size_t)facts.st_size >= LARGEST_FILE_BYTES;
}

static bool ends_unbroken(const char *text, size_t bytes)
{
    return bytes >= LONGEST_UNBROKEN_BYTES &&
           memrchr(text + bytes - LONGEST_UNBROKEN_BYTES, '\n', LONGEST_UNBROKEN_BYTES) == NULL;
}

char *cli_read_whole(const char *path, size_t *bytes)
{
    FILE *stream = fopen(path, "re");
    if (stream == NULL) {
        return NULL;
    }
    char *text = NULL;
    int cause = is_too_large(stream) ? EFBIG : 0;
    *bytes = 0;
    for (size_t room = 64 * PLAIT_KIB; cause == 0 && !feof(stream); room *= 2) {
        char *grown = room <= LARGEST_FILE_BYTES ? realloc(text, room) : NULL;
        if (grown == NULL) {
            cause = room <= LARGEST_FILE_BYTES ? ENOMEM : EFBIG;
            break;
        }
        text = grown;
        *bytes += fread(text + *bytes, 1, room - *bytes, stream);
        cause = ferror(stream) ? errno : ends_unbroken(text, *bytes) ? EFBIG : 0;
    }
    fclose(stream);
    if (cause != 0) {
        free(text);
        errno = cause;
        return NULL;
    }
    return text;
}

static plait_status count_bytes(cli_files *list, size_t bytes)
{
    list->total_bytes += bytes;
    if (list->total_bytes > MOST_TOTAL_GIB * PLAIT_KIB * PLAIT_MIB) {
        return plait_fail(
            PLAIT_ERR_ARGUMENT,
            "the records have more than %d GiB; give only the files of the job in question",
            MOST_TOTAL_GIB);
    }
    return PLAIT_OK;
}

/* One that is too large is never read. */
static size_t bytes_to_read(const char *path)
{
    struct stat facts;
    bool is_read = stat(path, &facts) == 0 && S_ISREG(facts.st_mode) &&
                   (size_t)facts.st_size < LARGEST_FILE_BYTES;
    return is_read ? (size_t)facts.st_size : 0;
}

/* Takes over `path`, which is null without memory. */
static plait_status add_file(cli_files *list, char *path)
{
    if (list->count == MOST_FILES) {
        free(path);
        return plait_fail(
            PLAIT_ERR_ARGUMENT,
            "there are more than %d files of records; give only those of the job in question",
            MOST_FILES);
    }
    cli_file *added = path != NULL ? PLAIT_APPEND(list->all, list->count) : NULL;
    if (added == NULL) {
        free(path);
        return plait_fail_memory("the names of files");
    }
    added->path = path;
    return count_bytes(list, bytes_to_read(path));
}

static bool is_record_name(const struct dirent *entry)
{
    const char *dot = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && dot != NULL && strcmp(dot, SUFFIX) == 0;
}

static int compare_paths(const void *one, const void *other)
{
    return strcmp(((const cli_file *)one)->path, ((const cli_file *)other)->path);
}

static plait_status add_entries(cli_files *list, const char *folder, DIR *listing)
{
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (entry == NULL) {
            return errno == 0 ? PLAIT_OK : plait_fail_errno("cannot read %s", folder);
        }
        if (is_record_name(entry)) {
            char *path = NULL;
            bool has_path = asprintf(&path, "%s%s%s", folder, slash, entry->d_name) >= 0;
            PLAIT_TRY(add_file(list, has_path ? path : NULL));
        }
    }
}

static plait_status add_folder(cli_files *list, const char *folder)
{
    DIR *listing = opendir(folder);
    if (listing == NULL) {
        return plait_fail_errno("cannot read %s", folder);
    }
    size_t first = list->count;
    plait_status status = add_entries(list, folder, listing);
    closedir(listing);
    if (list->count > first) {
        qsort(list->all + first, list->count - first, sizeof *list->all, compare_paths);
    }
    return status;
}

plait_status cli_files_add(cli_files *list, const char *path)
{
    struct stat facts;
    if (stat(path, &facts) < 0) {
        return plait_fail_errno("cannot read %s", path);
    }
    if (S_ISDIR(facts.st_mode)) {
        return add_folder(list, path);
    }
    PLAIT_TRY(add_file(list, strdup(path)));
    cli_file *added = &list->all[list->count - 1];
    if (!S_ISREG(facts.st_mode) && (added->text = cli_read_whole(path, &added->bytes)) == NULL) {
        return plait_fail_errno("cannot read %s", path);
    }
    return count_bytes(list, added->bytes);
}
