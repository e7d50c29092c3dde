#include "tune/store.h"

#include "common/output.h"
#include "tuning/file.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char new_table[] = PLAIT_TABLE_FIRST_LINE
    "\n"
    "# A job loads this with PLAIT_TUNING=FILE. A knob that is left out keeps its default.\n"
    "\n" PLAIT_TABLE_LAST_LINE "\n";

/* A file that is missing or empty gives a table without sections. */
static plait_status read_or_start(const char *path, plait_table_file **file)
{
    struct stat facts;
    bool exists = stat(path, &facts) == 0;
    if (exists ? !S_ISREG(facts.st_mode) || facts.st_size > 0 : errno != ENOENT) {
        return plait_table_read(path, file);
    }
    *file = malloc(sizeof **file);
    if (*file == NULL) {
        return plait_fail_memory("a tuning table");
    }
    (*file)->bytes = strlen(new_table);
    memcpy((*file)->text, new_table, sizeof new_table);
    return plait_table_parse(new_table, (*file)->bytes, path, &(*file)->table);
}

plait_status tune_store_check(const char *path)
{
    plait_table_file *file = NULL;
    plait_status status = read_or_start(path, &file);
    free(file);
    if (status != PLAIT_OK) {
        return plait_fail(status, "%s. Mend it, or name another file with --output", cli_failure());
    }
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    return access(dirname(folder), W_OK) == 0 ? PLAIT_OK
                                              : plait_fail_errno("cannot write to %s", path);
}

/* The old text, with the bytes from `start` to `end` replaced. */
typedef struct edit {
    const plait_table_file *old;
    size_t start;
    size_t end;
    char section[PLAIT_SECTION_BYTES];
} edit;

static plait_status write_edited(FILE *file, const void *subject)
{
    const edit *it = subject;
    fwrite(it->old->text, 1, it->start, file);
    fputs(it->section, file);
    fwrite(it->old->text + it->end, 1, it->old->bytes - it->end, file);
    return PLAIT_OK;
}

static plait_status store_in(const plait_table_file *old, const char *path,
                             const tune_result *result)
{
    edit change = {.old = old, .start = old->table.last_line, .end = old->table.last_line};
    plait_text text = plait_text_start(change.section, sizeof change.section);
    plait_section_write(&result->setup, &result->tuning, &text);
    const plait_section *replaced = plait_table_find(&old->table, &result->setup);
    if (replaced != NULL) {
        change.start = replaced->start;
        change.end = replaced->end;
    } else {
        plait_text_add(&text, "\n");
    }
    if ((replaced == NULL && old->table.count == PLAIT_TABLE_MOST_SECTIONS) ||
        old->bytes - (change.end - change.start) + text.length > PLAIT_TABLE_MOST_BYTES) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "%s has no room for another section", path);
    }
    return cli_write_file(path, write_edited, &change);
}

plait_status tune_store(const char *path, const tune_result *result)
{
    plait_table_file *old = NULL;
    plait_status status = read_or_start(path, &old);
    if (status == PLAIT_OK) {
        status = store_in(old, path, result);
    }
    free(old);
    return status;
}
