/* The JSON that the command writes. */
#ifndef PLAIT_CLI_DOCUMENT_H
#define PLAIT_CLI_DOCUMENT_H

#include "common/failure.h"

#include <jansson.h>
#include <stdio.h>

/* An object that names its format and version. The version rises when a field is dropped or
 * changes its meaning, not when one is added. */
json_t *cli_document_start(const char *format, int version);

/* A string of any bytes, or JSON's null for null. Text that is not UTF-8 keeps only its ASCII. */
json_t *cli_json_text(const char *text);

plait_status cli_document_write(const json_t *document, FILE *file, const char *file_name);

/* Fails if anything written to `file` was lost, as on a full disk. */
plait_status cli_flush(FILE *file, const char *file_name);

#endif
