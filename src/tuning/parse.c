#include "base/lines.h"
#include "tuning/words.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define FORMAT_NAME "plait-tuning"
#define FORMAT_VERSION 1
#define MOST_QUOTED_BYTES 60

/* The entries that say what a section is for. All must be there. */
enum {
    KEY_HARDWARE,
    KEY_RANKS,
    KEY_HOSTS,
    KEY_SHARING,
    KEY_COUNT
};
static const char *const keys[] = {"hardware", "ranks", "hosts", "sharing", NULL};

typedef struct parser {
    const char *name;
    const char *text;
    size_t bytes;
    size_t line_start;
    size_t next_line;
    int line;
    plait_table *table;
    plait_section *section; /* The open one, which the table does not count yet; or null. */
    bool has_key[KEY_COUNT];
} parser;

/* ---- Words ---- */

static bool starts_with(plait_span text, const char *word)
{
    return text.length >= strlen(word) && strncasecmp(text.start, word, strlen(word)) == 0;
}

static plait_span after(plait_span text, size_t length)
{
    return (plait_span){text.start + length, text.length - length};
}

static plait_span before(plait_span text, const char *stop)
{
    return (plait_span){text.start, (size_t)(stop - text.start)};
}

/* The length of the blank that `text` starts with, or 0. Quotes mean nothing, so they count. */
static size_t blank_at(plait_span text)
{
    if (starts_with(text, PLAIT_NO_BREAK_SPACE)) {
        return strlen(PLAIT_NO_BREAK_SPACE);
    }
    return text.length > 0 && text.start[0] != '\0' && strchr(" \t\"'", text.start[0]) != NULL;
}

static plait_span trimmed(plait_span text)
{
    while (blank_at(text) > 0) {
        text = after(text, blank_at(text));
    }
    size_t length = 0;
    for (size_t at = 0; at < text.length;) {
        size_t blank = blank_at(after(text, at));
        at += plait_max(blank, 1);
        length = blank == 0 ? at : length;
    }
    return (plait_span){text.start, length};
}

static bool is_word(plait_span text, const char *word)
{
    return text.length == strlen(word) && starts_with(text, word);
}

/* Its position, or -1. */
static int find_word(plait_span text, const char *const *words)
{
    for (int i = 0; words[i] != NULL; i++) {
        if (is_word(text, words[i])) {
            return i;
        }
    }
    return -1;
}

/* Takes at most ten digits, so that nothing wraps, even times a GiB. */
static bool take_number(plait_span *text, uint64_t *number)
{
    size_t taken = 0;
    *number = 0;
    for (; taken < plait_min(text->length, 10) && isdigit((unsigned char)text->start[taken]);
         taken++) {
        *number = *number * 10 + (uint64_t)(text->start[taken] - '0');
    }
    *text = after(*text, taken);
    return taken > 0;
}

static bool parse_bytes(plait_span text, uint64_t *bytes)
{
    if (is_word(text, PLAIT_UNLIMITED_WORD)) {
        *bytes = PLAIT_UNLIMITED;
        return true;
    }
    if (!take_number(&text, bytes)) {
        return false;
    }
    text = trimmed(text);
    for (int power = 0; text.length > 0 && PLAIT_SIZE_LETTERS[power] != '\0'; power++) {
        if (toupper((unsigned char)text.start[0]) == PLAIT_SIZE_LETTERS[power]) {
            *bytes <<= 10 * (power + 1);
            text = after(text, starts_with(after(text, 1), "iB") ? 2 : 1);
            break;
        }
    }
    return text.length == 0 || is_word(text, "B");
}

/* ---- Errors ---- */

/* Quotes `found` in printable ASCII, since a damaged file may hold anything. */
static plait_status refuse(const parser *self, plait_span found, const char *expected)
{
    char quoted[MOST_QUOTED_BYTES + 1] = "";
    for (size_t i = 0; i < plait_min(found.length, MOST_QUOTED_BYTES); i++) {
        quoted[i] = found.start[i];
        if (quoted[i] < ' ' || quoted[i] > '~') {
            quoted[i] = '?';
        }
    }
    return plait_fail(PLAIT_ERR_SETTING, "%s, line %d: found \"%s\"; expected %s", self->name,
                      self->line, quoted, expected);
}

static plait_status refuse_value(const parser *self, plait_knob knob, plait_span found)
{
    const plait_knob_info *info = &plait_knob_table[knob];
    char buffer[128];
    plait_text expected = plait_text_start(buffer, sizeof buffer);
    plait_text_add(&expected, "%s", info->unit == 0 ? "" : "a size from ");
    plait_knob_describe(knob, info->least, &expected);
    plait_text_add(&expected, "%s", info->unit == 0 ? " or " : " to ");
    plait_knob_describe(knob, info->most, &expected);
    plait_text_add(&expected, "%s for %s", info->unit > 1 ? ", in whole K," : "", info->name);
    return refuse(self, found, buffer);
}

static plait_status refuse_section(const parser *self, const char *fault, const char *subject)
{
    return plait_fail(PLAIT_ERR_SETTING, "%s, line %d: this section %s %s", self->name,
                      self->section->line, fault, subject);
}

/* ---- Entries ---- */

static plait_status take_count(const parser *self, plait_span value, int *count)
{
    plait_span rest = value;
    uint64_t number = 0;
    if (!take_number(&rest, &number) || rest.length > 0 || number < 1 || number > INT32_MAX) {
        return refuse(self, value, "a whole number from 1 up");
    }
    *count = (int)number;
    return PLAIT_OK;
}

static plait_status take_key(const parser *self, int key, plait_span value)
{
    plait_setup *setup = &self->section->setup;
    if (key == KEY_HARDWARE) {
        plait_hardware_name(value.start, value.length, setup->hardware);
        return setup->hardware[0] != '\0' ? PLAIT_OK : refuse(self, value, "a name");
    }
    if (key != KEY_SHARING) {
        return take_count(self, value, key == KEY_RANKS ? &setup->ranks : &setup->hosts);
    }
    int sharing = find_word(value, plait_sharing_words);
    if (sharing < 0) {
        return refuse(self, value, "none, side-by-side or turns");
    }
    setup->sharing = (plait_sharing)sharing;
    return PLAIT_OK;
}

static bool parse_knob(const plait_knob_info *info, plait_span text, uint64_t *value)
{
    if (info->unit == 0) {
        int engine = find_word(text, plait_engine_words);
        *value = (uint64_t)engine;
        return engine >= 0;
    }
    return parse_bytes(text, value) && *value >= info->least && *value <= info->most &&
           *value % info->unit == 0;
}

static plait_status take_knob(const parser *self, plait_knob knob, plait_span text)
{
    uint64_t value = 0;
    if (!parse_knob(&plait_knob_table[knob], text, &value)) {
        return refuse_value(self, knob, text);
    }
    plait_tuning_set(&self->section->tuning, knob, value);
    return PLAIT_OK;
}

static plait_status take_entry(parser *self, plait_span line)
{
    static const char once[] = "each entry only once in a section";
    const char *equals = memchr(line.start, '=', line.length);
    if (self->section == NULL || equals == NULL) {
        return refuse(self, line, self->section == NULL ? "a heading" : "NAME = VALUE");
    }
    plait_span name = trimmed(before(line, equals));
    plait_span value = trimmed(after(line, (size_t)(equals - line.start) + 1));
    self->section->end = self->next_line;
    int key = find_word(name, keys);
    if (key >= 0) {
        bool is_repeated = self->has_key[key];
        self->has_key[key] = true;
        return is_repeated ? refuse(self, name, once) : take_key(self, key, value);
    }
    for (plait_knob knob = 0; knob < PLAIT_KNOB_COUNT; knob++) {
        if (is_word(name, plait_knob_name(knob))) {
            return self->section->tuning.is_set[knob] ? refuse(self, name, once)
                                                      : take_knob(self, knob, value);
        }
    }
    return refuse(self, name, "an entry that this version of Plait knows");
}

/* ---- Sections ---- */

static uint64_t digest_of(const plait_section *section)
{
    char buffer[PLAIT_SECTION_BYTES];
    plait_text text = plait_text_start(buffer, sizeof buffer);
    plait_section_write(&section->setup, &section->tuning, &text);
    uint64_t digest = 0;
    for (size_t i = 0; i < text.length; i++) {
        digest = plait_mix(digest, (uint64_t)tolower((unsigned char)buffer[i]));
    }
    return digest;
}

static plait_status close_section(parser *self)
{
    const plait_section *section = self->section;
    if (section == NULL) {
        return PLAIT_OK;
    }
    for (int key = 0; key < KEY_COUNT; key++) {
        if (!self->has_key[key]) {
            return refuse_section(self, "lacks", keys[key]);
        }
    }
    for (plait_knob knob = 0; knob < PLAIT_KNOB_COUNT; knob++) {
        if (section->tuning.is_set[knob] && !plait_knob_suits(knob, &section->setup)) {
            return refuse_section(self, "has no use for", plait_knob_name(knob));
        }
    }
    if (plait_table_find(self->table, &section->setup) != NULL) {
        return refuse_section(self, "is for the same ranks as", "an earlier one");
    }
    /* A sum, so that the order of the sections does not matter. It stays odd, and so is never 0. */
    self->table->digest += digest_of(section) << 1;
    self->table->count++;
    self->section = NULL;
    return PLAIT_OK;
}

static plait_status open_section(parser *self, plait_span line)
{
    PLAIT_TRY(close_section(self));
    bool is_closed = line.length > 1 && line.start[line.length - 1] == ']';
    int buffers = -1;
    if (is_closed) {
        buffers =
            find_word(trimmed((plait_span){line.start + 1, line.length - 2}), plait_buffers_words);
    }
    if (buffers < 0) {
        return refuse(self, line, "[host buffers] or [GPU buffers]");
    }
    if (self->table->count == PLAIT_TABLE_MOST_SECTIONS) {
        return plait_fail(PLAIT_ERR_SETTING, "%s has more than %d sections", self->name,
                          PLAIT_TABLE_MOST_SECTIONS);
    }
    self->section = &self->table->sections[self->table->count];
    *self->section = (plait_section){
        .setup.buffers = (plait_buffers)buffers, .line = self->line, .start = self->line_start};
    memset(self->has_key, 0, sizeof self->has_key);
    return PLAIT_OK;
}

/* ---- Lines ---- */

static plait_span take_any_line(parser *self)
{
    plait_span rest = after((plait_span){self->text, self->bytes}, self->next_line);
    plait_span line = plait_span_take_line(&rest);
    self->line_start = self->next_line;
    self->next_line = self->bytes - rest.length;
    self->line++;
    return line;
}

/* The next line that says anything, without its comment. Empty at the end of the text. */
static plait_span take_line(parser *self)
{
    plait_span line = {self->text, 0};
    while (line.length == 0 && self->next_line < self->bytes) {
        line = take_any_line(self);
        const char *comment = memchr(line.start, '#', line.length);
        line = trimmed(comment != NULL ? before(line, comment) : line);
    }
    return line;
}

static plait_status take_first_line(parser *self)
{
    plait_span whole = {self->text, self->bytes};
    if (plait_span_is_utf_16(whole)) {
        return plait_fail(PLAIT_ERR_SETTING, "%s is in UTF-16; save it as UTF-8", self->name);
    }
    self->next_line = whole.length - plait_span_unmarked(whole).length;
    plait_span line = take_line(self);
    if (line.length == 0) {
        return plait_fail(PLAIT_ERR_SETTING, "%s is empty", self->name);
    }
    if (!starts_with(line, FORMAT_NAME)) {
        return refuse(self, line, "a tuning table, which starts with " PLAIT_TABLE_FIRST_LINE);
    }
    plait_span rest = trimmed(after(line, strlen(FORMAT_NAME)));
    uint64_t version = 0;
    if (!take_number(&rest, &version) || rest.length > 0 || version != FORMAT_VERSION) {
        return refuse(self, line, PLAIT_TABLE_FIRST_LINE ", the latest that this Plait knows");
    }
    return PLAIT_OK;
}

plait_status plait_table_parse(const char *text, size_t bytes, const char *name, plait_table *table)
{
    parser self = {.name = name, .text = text, .bytes = bytes, .table = table};
    table->digest = 1;
    table->count = 0;
    PLAIT_TRY(take_first_line(&self));
    plait_span line = take_line(&self);
    for (; !is_word(line, PLAIT_TABLE_LAST_LINE); line = take_line(&self)) {
        if (line.length == 0) {
            return plait_fail(PLAIT_ERR_SETTING, "%s is cut short: its last line is not \"%s\"",
                              name, PLAIT_TABLE_LAST_LINE);
        }
        PLAIT_TRY(line.start[0] == '[' ? open_section(&self, line) : take_entry(&self, line));
    }
    table->last_line = self.line_start;
    PLAIT_TRY(close_section(&self));
    line = take_line(&self);
    return line.length == 0 ? PLAIT_OK : refuse(&self, line, "nothing after the end");
}
