#include "common/parse.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Far beyond any memory or patience, and far from where sums and products of such values wrap. */
#define LARGEST_QUANTITY 0x1p56

typedef struct unit {
    const char *name;
    double scale;
} unit;

static const unit byte_units[] = {
    {"", 1},        {"B", 1},        {"K", 0x1p10}, {"KB", 0x1p10}, {"KiB", 0x1p10}, {"M", 0x1p20},
    {"MB", 0x1p20}, {"MiB", 0x1p20}, {"G", 0x1p30}, {"GB", 0x1p30}, {"GiB", 0x1p30}, {NULL, 0},
};

static const unit time_units[] = {
    {"", 1e9}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}, {NULL, 0},
};

static bool parse_quantity(const char *text, const unit *units, uint64_t *value)
{
    char *end = NULL;
    double number = strtod(text, &end);
    if (end == text || end != text + strspn(text, "0123456789.")) {
        return false;
    }
    for (; units->name != NULL; units++) {
        if (strcasecmp(end, units->name) == 0 && number * units->scale <= LARGEST_QUANTITY) {
            *value = (uint64_t)(number * units->scale);
            return true;
        }
    }
    return false;
}

plait_status cli_parse_int(const char *flag, const char *text, int least, int most, int *value)
{
    char *end = NULL;
    long long number = strtoll(text, &end, 10);
    if (end == text || *end != '\0' || number < least || number > most) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "%s is \"%s\"; expected a whole number from %d to %d",
                          flag, text, least, most);
    }
    *value = (int)number;
    return PLAIT_OK;
}

plait_status cli_parse_bytes(const char *flag, const char *text, size_t *bytes)
{
    uint64_t value = 0;
    if (!parse_quantity(text, byte_units, &value)) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "%s is \"%s\"; expected a size such as 8, 64K or 1G",
                          flag, text);
    }
    *bytes = value;
    return PLAIT_OK;
}

plait_status cli_parse_duration(const char *flag, const char *text, uint64_t *ns)
{
    if (!parse_quantity(text, time_units, ns)) {
        return plait_fail(PLAIT_ERR_ARGUMENT,
                          "%s is \"%s\"; expected a duration such as 20ms, 30s or 10m", flag, text);
    }
    return PLAIT_OK;
}

plait_status cli_parse_word(const char *flag, const char *text, const char *const *words,
                            int *position)
{
    char buffer[PLAIT_ERROR_BYTES / 2];
    plait_text known = plait_text_start(buffer, sizeof buffer);
    for (int i = 0; words[i] != NULL; i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *position = i;
            return PLAIT_OK;
        }
        plait_text_add(&known, "%s%s", i > 0 ? ", " : "", words[i]);
    }
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s is \"%.200s\"; expected one of %s", flag, text,
                      buffer);
}

/* `word` is the long flag that getopt has matched, if any. A refusal is left as getopt leaves one.
 */
static int refuse_if_misspelt(int flag, const struct option *word, char **argv)
{
    if (word == NULL) {
        return flag;
    }
    int at = optind - (optarg == argv[optind - 1] ? 2 : 1);
    size_t dashes = strcmp(word->name, "np") == 0 ? 1 : 2;
    if (strspn(argv[at], "-") == dashes && strcspn(argv[at], "=") == dashes + strlen(word->name)) {
        return flag;
    }
    optind = at + 1;
    optopt = 0;
    return '?';
}

int cli_next_flag(int argc, char **argv, const char *letters, const struct option *words)
{
    int index = -1;
    int flag = getopt_long(argc, argv, letters, words, &index);
    return refuse_if_misspelt(flag, index >= 0 ? &words[index] : NULL, argv);
}

int cli_next_flag_or_np(int argc, char **argv, const char *letters, const struct option *words)
{
    int index = -1;
    int flag = getopt_long_only(argc, argv, letters, words, &index);
    return refuse_if_misspelt(flag, index >= 0 ? &words[index] : NULL, argv);
}

void cli_describe_bad_flag(int result, char *const *argv)
{
    const char *typed = argv[optind - 1];
    if (result == ':') {
        plait_set_error("%s needs a value", typed);
    } else if (optopt == 'n' || strcmp(typed, "-n") == 0) {
        plait_set_error("there is no flag -n; where a command takes ranks, they are -np");
    } else if (optopt > 0 && optopt < 128) {
        plait_set_error("there is no flag -%c", optopt);
    } else if (optopt != 0) {
        plait_set_error("%.*s takes no value", (int)strcspn(typed, "="), typed);
    } else {
        plait_set_error("there is no flag %s", typed);
    }
}
