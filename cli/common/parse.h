/* Flags and their values. A bad value fails with a message that names `flag` and what it takes. */
#ifndef PLAIT_CLI_PARSE_H
#define PLAIT_CLI_PARSE_H

#include "common/failure.h"

#include <getopt.h>

plait_status cli_parse_int(const char *flag, const char *text, int least, int most, int *value);

/* Such as "8", "64K", "1.5M" or "2GiB". The units are powers of 1024. */
plait_status cli_parse_bytes(const char *flag, const char *text, size_t *bytes);

/* Such as "0", "2.5" (seconds), "20ms", "30s", "10m" or "1h". */
plait_status cli_parse_duration(const char *flag, const char *text, uint64_t *ns);

/* The position of `text` among `words`, which end with null. */
plait_status cli_parse_word(const char *flag, const char *text, const char *const *words,
                            int *position);

/* As getopt_long(), but a flag must be spelt out: scripts that abridged one would break when a
 * later release added a similar flag. The second takes the word "np" after one dash. */
int cli_next_flag(int argc, char **argv, const char *letters, const struct option *words);
int cli_next_flag_or_np(int argc, char **argv, const char *letters, const struct option *words);

/* Describes what one of those just refused by returning `result`, '?' or ':'. */
void cli_describe_bad_flag(int result, char *const *argv);
#define cli_refuse_flag(result, argv) (cli_describe_bad_flag(result, argv), PLAIT_ERR_ARGUMENT)

#endif
