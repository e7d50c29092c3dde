#include "doctor/host_list.h"

#include "base/lines.h"
#include "link/ip/address.h"

#include <ctype.h>
#include <stdlib.h>

#define SEPARATORS " \t,;\"'"
#define DIGITS "0123456789"
#define NAME_BYTES 256
#define MOST_DIGITS 9
#define MOST_FILE_BYTES PLAIT_MIB

/* A name may come once for each of its host's ranks. Ranges multiply, so repeats count too. */
#define MOST_MENTIONS (16 * DOCTOR_MOST_RANKS)

typedef struct reading {
    json_t *names;
    int mentions;
} reading;

/* Each returns null, or what is wrong. */
static const char *expand(const char *done, const char *rest, reading *list);

static const char *mention(const char *name, reading *list)
{
    doctor_add_once(list->names, name);
    if (json_array_size(list->names) > DOCTOR_MOST_RANKS) {
        return "makes more than 1024 hosts";
    }
    return ++list->mentions > MOST_MENTIONS ? "makes more than 16384 names, with repeats" : NULL;
}

static const char *add_name(const char *name, reading *list)
{
    for (const char *at = name; *at != '\0'; at++) {
        if (!isalnum((unsigned char)*at) && (at == name || strchr("-_.", *at) == NULL)) {
            return "is not the name of a host";
        }
    }
    return mention(name, list);
}

static bool take_number(const char **text, long *number)
{
    size_t digits = strspn(*text, DIGITS);
    *number = strtol(*text, NULL, 10);
    *text += digits;
    return digits > 0 && digits <= MOST_DIGITS;
}

/* `ranges` follows a "[". */
static const char *expand_ranges(const char *done, const char *ranges, reading *list)
{
    static const char bad[] = "has a bad range; expected one such as gpu[01-04,07]";
    const char *end = strchr(ranges, ']');
    if (end == NULL) {
        return bad;
    }
    do {
        ranges += strspn(ranges, " ");
        int width = (int)strspn(ranges, DIGITS);
        long first = 0;
        bool is_sound = take_number(&ranges, &first);
        long last = first;
        if (*ranges == '-') {
            ranges++;
            is_sound &= take_number(&ranges, &last);
        }
        if (!is_sound || last < first || (*ranges != ',' && ranges != end)) {
            return bad;
        }
        for (long number = first; number <= last; number++) {
            const char *fault =
                expand(doctor_say("%s%0*ld", done, width, number).text, end + 1, list);
            if (fault != NULL) {
                return fault;
            }
        }
    } while (ranges++ != end);
    return NULL;
}

static const char *expand(const char *done, const char *rest, reading *list)
{
    int plain = (int)strcspn(rest, "[");
    doctor_phrase longer = doctor_say("%s%.*s", done, plain, rest);
    if (strlen(longer.text) >= NAME_BYTES) {
        return "is too long for the name of a host";
    }
    return rest[plain] == '[' ? expand_ranges(longer.text, rest + plain + 1, list)
                              : add_name(longer.text, list);
}

/* "slots=8" is Open MPI's, "node1:8" and "node1:8:binding=rr" MPICH's, and "user@node1" ssh's. */
static const char *take_word(char *word, reading *list)
{
    plait_ip ip;
    if (strchr(word, '=') != NULL) {
        char *end = word + strcspn(word, ":=");
        if (*end == '=') {
            return NULL;
        }
        *end = '\0';
    }
    word = strchr(word, '@') != NULL ? strchr(word, '@') + 1 : word;
    char *colon = strchr(word, ':');
    if (colon != NULL && colon[1 + strspn(colon + 1, DIGITS)] == '\0') {
        *colon = '\0';
    }
    if (plait_ip_parse(word, &ip)) {
        return mention(plait_ip_text(ip).text, list);
    }
    if (word[strspn(word, DIGITS)] == '\0') {
        return "is not the name of a host; for a count, write node1 slots=8";
    }
    return expand("", word, list);
}

static size_t word_length(const char *text)
{
    size_t length = 0;
    for (bool is_in_range = false; text[length] != '\0'; length++) {
        if (!is_in_range && strchr(SEPARATORS, text[length]) != NULL) {
            break;
        }
        is_in_range = text[length] == '[' || (is_in_range && text[length] != ']');
    }
    return length;
}

static void blank_out(char *text, const char *mark)
{
    while ((text = strstr(text, mark)) != NULL) {
        memset(text, ' ', strlen(mark));
    }
}

static plait_status parse_line(char *line, size_t number, const char *source, reading *list)
{
    line[strcspn(line, "#")] = '\0';
    blank_out(line, PLAIT_BYTE_ORDER_MARK);
    blank_out(line, PLAIT_NO_BREAK_SPACE);
    for (line += strspn(line, SEPARATORS); *line != '\0'; line += strspn(line, SEPARATORS)) {
        char *word = line;
        line += word_length(line);
        if (*line != '\0') {
            *line++ = '\0';
        }
        const char *fault = take_word(word, list);
        if (fault != NULL) {
            return plait_fail(PLAIT_ERR_ARGUMENT, "line %zu of %s: \"%.100s\" %s", number, source,
                              word, fault);
        }
    }
    return PLAIT_OK;
}

plait_status doctor_parse_hosts(const char *text, const char *source, json_t *names)
{
    reading list = {.names = names};
    plait_span rest = {text, strlen(text)};
    char *line = doctor_alloc(rest.length + 1, 1);
    plait_status status = PLAIT_OK;
    for (size_t number = 1; rest.length > 0 && status == PLAIT_OK; number++) {
        plait_span taken = plait_span_take_line(&rest);
        memcpy(line, taken.start, taken.length);
        line[taken.length] = '\0';
        status = parse_line(line, number, source, &list);
    }
    free(line);
    if (status == PLAIT_OK && json_array_size(names) == 0) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "%s names no host", source);
    }
    return status;
}

static plait_status read_text(FILE *file, const char *path, char *text)
{
    size_t bytes = fread(text, 1, MOST_FILE_BYTES, file);
    if (ferror(file)) {
        return plait_fail_errno("cannot read %s", path);
    }
    if (bytes == MOST_FILE_BYTES) {
        return plait_fail(PLAIT_ERR_ARGUMENT,
                          "%s is too long for a list of hosts: it has 1 MiB or more", path);
    }
    if (strlen(text) != bytes) {
        return plait_fail(PLAIT_ERR_ARGUMENT,
                          "%s has zero bytes in it, as UTF-16 does: save it as UTF-8", path);
    }
    return PLAIT_OK;
}

plait_status doctor_read_hosts(const char *path, json_t *names)
{
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return plait_fail_errno("cannot read %s", path);
    }
    char *text = doctor_alloc(MOST_FILE_BYTES + 1, 1);
    plait_status status = read_text(file, path, text);
    fclose(file);
    if (status == PLAIT_OK) {
        status = doctor_parse_hosts(text, path, names);
    }
    free(text);
    return status;
}
