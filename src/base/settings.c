#include "base/settings.h"

#include "base/clock.h"
#include "base/error.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define NO_BREAK_SPACE "\xc2\xa0"

const plait_setting_info plait_setting_table[PLAIT_SETTING_COUNT] = {
#define LIST(...) __VA_ARGS__
#define ROW(id, aliases, kind, choices, fallback, must_agree, help) \
    {"PLAIT_" #id, {LIST aliases}, PLAIT_KIND_##kind, choices, fallback, must_agree, help},
    PLAIT_SETTINGS(ROW)
#undef ROW
#undef LIST
};

static const struct {
    const char *name;
    uint64_t ns;
} units[] = {
    {"h", 3600 * PLAIT_SECOND},
    {"m", 60 * PLAIT_SECOND},
    {"s", PLAIT_SECOND},
    {"ms", PLAIT_MS},
};

/* A piece of a longer string. */
typedef struct span {
    const char *start;
    size_t length;
} span;

/* The length of the blank at the start of `text`, or at its end; 0 if there is none. */
static size_t blank_at(span text, bool at_end)
{
    size_t wide = strlen(NO_BREAK_SPACE);
    if (text.length >= wide &&
        memcmp(text.start + (at_end ? text.length - wide : 0), NO_BREAK_SPACE, wide) == 0) {
        return wide;
    }
    return text.length > 0 && isspace((unsigned char)text.start[at_end ? text.length - 1 : 0]);
}

/* Files written on Windows, and pasted lines, leave carriage returns and spaces around a value. */
static span trimmed(const char *start, size_t length)
{
    span text = {start, length};
    for (size_t blank; (blank = blank_at(text, false)) > 0;) {
        text = (span){text.start + blank, text.length - blank};
    }
    for (size_t blank; (blank = blank_at(text, true)) > 0;) {
        text.length -= blank;
    }
    return text;
}

static span variable(const char *name)
{
    const char *text = getenv(name);
    return text != NULL ? trimmed(text, strlen(text)) : (span){"", 0};
}

static bool same_word(span a, span b)
{
    return a.length == b.length && strncasecmp(a.start, b.start, a.length) == 0;
}

/* The word at `index` in "a|b|c"; empty past the end. */
static span choice_at(const char *choices, uint64_t index)
{
    for (; index > 0 && *choices != '\0'; index--) {
        choices += strcspn(choices, "|");
        choices += *choices == '|';
    }
    return (span){choices, strcspn(choices, "|")};
}

static bool parse_choice(const char *choices, span text, uint64_t *value)
{
    for (*value = 0; choice_at(choices, *value).length > 0; ++*value) {
        if (same_word(choice_at(choices, *value), text)) {
            return true;
        }
    }
    return false;
}

static bool means_nothing(span word)
{
    uint64_t position = 0;
    return parse_choice("off|none", word, &position);
}

/* "off" and "none" stand for each other, and come first where they are a choice. */
static bool parse_word(const char *choices, span text, uint64_t *value)
{
    span first = choice_at(choices, 0);
    return parse_choice(choices, means_nothing(text) && means_nothing(first) ? first : text, value);
}

static bool parse_switch(span text, uint64_t *value)
{
    bool known = parse_choice("0|1|off|on|false|true|no|yes", text, value);
    *value %= 2;
    return known;
}

bool plait_switch_is_on(const char *text)
{
    uint64_t value = 0;
    return parse_switch(trimmed(text, strlen(text)), &value) && value != 0;
}

/* Takes the digits at the start of `text`, at most ten so that nothing wraps; returns how many. */
static size_t take_digits(span *text, uint64_t *value)
{
    size_t taken = 0;
    for (*value = 0; taken < text->length && taken < 10; taken++) {
        if (!isdigit((unsigned char)text->start[taken])) {
            break;
        }
        *value = *value * 10 + (uint64_t)(text->start[taken] - '0');
    }
    text->start += taken;
    text->length -= taken;
    return taken;
}

/* An alias is read as NCCL reads it, in C's notation. Elsewhere a leading 0 does not mean octal. */
static bool parse_whole(span text, bool is_alias, uint64_t *value)
{
    bool is_hex = text.length > 1 && tolower((unsigned char)text.start[1]) == 'x';
    char *end = NULL;
    *value = strtoull(text.start, &end, is_alias || is_hex ? 0 : 10);
    return isdigit((unsigned char)text.start[0]) && end == text.start + text.length;
}

/* Each count has 0 for no choice, which may be spelt as a number's is. */
static bool parse_count(span text, bool is_alias, uint64_t *value)
{
    if (parse_choice("auto|-1", text, value)) {
        *value = 0;
        return true;
    }
    return parse_whole(text, is_alias, value) && *value <= INT32_MAX;
}

/* NCCL has -1 for no choice. */
static bool parse_number(const char *range, span text, bool is_alias, uint64_t *value)
{
    if (parse_choice("auto|-1", text, value)) {
        *value = PLAIT_NUMBER_AUTO;
        return true;
    }
    char *dash = NULL;
    uint64_t least = strtoull(range, &dash, 10);
    uint64_t most = strtoull(dash + 1, NULL, 10);
    return parse_whole(text, is_alias, value) && least <= *value && *value <= most;
}

/* Not strtod(), whose decimal point follows the locale of the program that loaded us. */
static bool take_decimal(span *text, double *number)
{
    uint64_t digits = 0;
    size_t taken = take_digits(text, &digits);
    *number = (double)digits;
    if (text->length == 0 || text->start[0] != '.') {
        return taken > 0;
    }
    text->start++;
    text->length--;
    size_t places = take_digits(text, &digits);
    double scale = 1;
    for (size_t place = 0; place < places; place++) {
        scale *= 10;
    }
    *number += (double)digits / scale;
    return taken + places > 0;
}

static bool parse_duration(span text, uint64_t *value)
{
    double number = 0;
    if (!take_decimal(&text, &number)) {
        return false;
    }
    span unit = text.length > 0 ? trimmed(text.start, text.length) : (span){"s", 1};
    for (size_t i = 0; i < PLAIT_COUNT_OF(units); i++) {
        if (same_word(unit, (span){units[i].name, strlen(units[i].name)})) {
            double ns = number * (double)units[i].ns;
            *value = ns < (double)PLAIT_FOREVER_NS ? (uint64_t)ns : PLAIT_FOREVER_NS;
            return *value >= PLAIT_MS;
        }
    }
    return false;
}

static bool take_port(span *text, uint64_t *port)
{
    return take_digits(text, port) > 0 && *port >= 1 && *port <= UINT16_MAX;
}

static bool parse_ports(span text, uint64_t *value)
{
    if (parse_choice("any", text, value)) {
        return true;
    }
    uint64_t first = 0;
    if (!take_port(&text, &first)) {
        return false;
    }
    uint64_t last = first;
    if (text.length > 0 && text.start[0] == '-') {
        text = (span){text.start + 1, text.length - 1};
        if (!take_port(&text, &last)) {
            return false;
        }
    }
    *value = first << 16 | last;
    return text.length == 0 && first <= last;
}

static bool is_text(const plait_setting_info *info)
{
    return info->kind == PLAIT_KIND_TEXT || info->kind == PLAIT_KIND_PLACE ||
           info->kind == PLAIT_KIND_SECRET;
}

/* Returns null, or what was expected instead. */
static const char *parse(const plait_setting_info *info, span text, bool is_alias, uint64_t *value)
{
    switch (info->kind) {
    case PLAIT_KIND_CHOICE:
        return parse_word(info->choices, text, value) ? NULL : info->choices;
    case PLAIT_KIND_SWITCH:
        return parse_switch(text, value) ? NULL : "0 or 1";
    case PLAIT_KIND_COUNT:
        return parse_count(text, is_alias, value) ? NULL : "a whole number from 0 to 2147483647";
    case PLAIT_KIND_NUMBER:
        return parse_number(info->choices, text, is_alias, value) ? NULL : info->choices;
    case PLAIT_KIND_PORTS:
        return parse_ports(text, value) ? NULL : "ports from 1 to 65535, such as 40000-40099";
    default:
        return parse_duration(text, value) ? NULL : "a duration from 1ms up, such as 30s or 10m";
    }
}

/* NCCL's numbers have -2 for "unset". */
static bool is_unset(const char *alias)
{
    span text = variable(alias);
    return text.length == 0 ||
           (strncmp(alias, "NCCL_", 5) == 0 && same_word(text, (span){"-2", 2}));
}

const char *plait_setting_source(plait_setting setting)
{
    const plait_setting_info *info = &plait_setting_table[setting];
    if (variable(info->name).length > 0) {
        return info->name;
    }
    const char *const *alias = info->aliases;
    while (*alias != NULL && is_unset(*alias)) {
        alias++;
    }
    return *alias;
}

/* The error does not quote the text, which may be a secret. */
static plait_status check_text(const char *source, span text, uint64_t *is_set)
{
    *is_set = text.length > 0;
    if (text.length >= PLAIT_SETTING_TEXT_BYTES) {
        return plait_fail(PLAIT_ERR_SETTING, "%s has %zu bytes; expected at most %d", source,
                          text.length, PLAIT_SETTING_TEXT_BYTES - 1);
    }
    return PLAIT_OK;
}

/* Scripts set ACCL_C4_STATS_MODE for another library, so no value of it is an error here. */
static uint64_t parse_foreign_stats(span text)
{
    uint64_t position = 0;
    if (parse_choice("off|none|0", text, &position)) {
        return PLAIT_STATS_OFF;
    }
    return parse_choice("conn|qp", text, &position) ? PLAIT_STATS_PATHS : PLAIT_STATS_CALLS;
}

/* TORCH_UCC_TLS lists transports, which torch-ucc finds by substring. These use shared memory. */
static bool lists_shared_memory(span text)
{
    static const char *const names[] = {"all", "shm", "hier", "ucx", "ucp", "nccl"};
    for (size_t i = 0; i < PLAIT_COUNT_OF(names); i++) {
        if (memmem(text.start, text.length, names[i], strlen(names[i])) != NULL) {
            return true;
        }
    }
    return false;
}

plait_status plait_setting_read(plait_setting setting, uint64_t *value)
{
    const plait_setting_info *info = &plait_setting_table[setting];
    const char *source = plait_setting_source(setting);
    span text = source != NULL ? variable(source) : (span){info->fallback, strlen(info->fallback)};
    if (is_text(info)) {
        return check_text(source, text, value);
    }
    if (setting == PLAIT_SETTING_STATS && source == info->aliases[0]) {
        *value = parse_foreign_stats(text);
        return PLAIT_OK;
    }
    if (setting == PLAIT_SETTING_SHM_DISABLE && source == info->aliases[1]) {
        *value = !lists_shared_memory(text);
        return PLAIT_OK;
    }
    const char *expected = parse(info, text, source != NULL && source != info->name, value);
    if (expected != NULL) {
        return plait_fail(PLAIT_ERR_SETTING, "%s is \"%.*s\"; expected %s",
                          source != NULL ? source : info->name, (int)plait_min(text.length, 200),
                          text.start, expected);
    }
    return PLAIT_OK;
}

plait_status plait_settings_read(plait_settings *settings)
{
    for (int setting = 0; setting < PLAIT_SETTING_COUNT; setting++) {
        PLAIT_TRY(plait_setting_read((plait_setting)setting, &settings->value[setting]));
    }
    return PLAIT_OK;
}

const char *plait_variable_text(const char *name, char buffer[PLAIT_SETTING_TEXT_BYTES])
{
    span text = name != NULL ? variable(name) : (span){"", 0};
    snprintf(buffer, PLAIT_SETTING_TEXT_BYTES, "%.*s", (int)text.length, text.start);
    return buffer;
}

const char *plait_setting_text(plait_setting setting, char buffer[PLAIT_SETTING_TEXT_BYTES])
{
    return plait_variable_text(plait_setting_source(setting), buffer);
}

static void describe_text(plait_setting setting, plait_text *text)
{
    char buffer[PLAIT_SETTING_TEXT_BYTES];
    plait_setting_kind kind = plait_setting_table[setting].kind;
    const char *value = plait_setting_text(setting, buffer);
    bool is_public =
        kind == PLAIT_KIND_TEXT || (kind == PLAIT_KIND_PLACE && strchr(value, ':') != NULL);
    plait_text_add(text, "%s", is_public || value[0] == '\0' ? value : "(hidden)");
}

static void describe_ports(plait_ports ports, plait_text *text)
{
    if (ports.first == 0) {
        plait_text_add(text, "any");
    } else {
        plait_text_add(text, "%u-%u", ports.first, ports.last);
    }
}

void plait_setting_describe(plait_setting setting, uint64_t value, plait_text *text)
{
    const plait_setting_info *info = &plait_setting_table[setting];
    if (info->kind == PLAIT_KIND_CHOICE) {
        span word = choice_at(info->choices, value);
        plait_text_add(text, "%.*s", (int)word.length, word.start);
    } else if (info->kind == PLAIT_KIND_DURATION) {
        size_t unit = 0;
        while (unit + 1 < PLAIT_COUNT_OF(units) && value % units[unit].ns != 0) {
            unit++;
        }
        plait_text_add(text, "%" PRIu64 "%s", value / units[unit].ns, units[unit].name);
    } else if (info->kind == PLAIT_KIND_PORTS) {
        describe_ports(plait_ports_from(value), text);
    } else if (info->kind == PLAIT_KIND_NUMBER && value == PLAIT_NUMBER_AUTO) {
        plait_text_add(text, "auto");
    } else if (is_text(info)) {
        describe_text(setting, text);
    } else {
        plait_text_add(text, "%" PRIu64, value);
    }
}
