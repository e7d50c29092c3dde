#include "common/document.h"

#include <stdlib.h>
#include <string.h>

json_t *cli_document_start(const char *format, int version)
{
    return json_pack("{s:s, s:i}", "format", format, "version", version);
}

static json_t *ascii_only(const char *text)
{
    char *copy = strdup(text);
    for (char *at = copy; at != NULL && *at != '\0'; at++) {
        if ((unsigned char)*at > 127) {
            *at = '?';
        }
    }
    json_t *string = json_string(copy);
    free(copy);
    return string;
}

json_t *cli_json_text(const char *text)
{
    if (text == NULL) {
        return json_null();
    }
    json_t *string = json_string(text);
    return string != NULL ? string : ascii_only(text);
}

plait_status cli_document_write(const json_t *document, FILE *file, const char *file_name)
{
    if (document == NULL) {
        return plait_fail_memory("the JSON output");
    }
    if (json_dumpf(document, file, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) != 0) {
        return plait_fail_errno("cannot write to %s", file_name);
    }
    fputc('\n', file);
    return cli_flush(file, file_name);
}

plait_status cli_flush(FILE *file, const char *file_name)
{
    if (fflush(file) != 0 || ferror(file)) {
        return plait_fail_errno("cannot write to %s", file_name);
    }
    return PLAIT_OK;
}
