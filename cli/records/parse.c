#include "records/parse.h"

#include "base/lines.h"
#include "records/decode.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECKSUM_BYTES (sizeof PLAIT_CHECKSUM_KEY "01234567\"}" - 1)

/* The members of a line that say where it belongs, and those of a header that no portrait has. */
typedef struct envelope {
    char line[32];
    uint64_t record;
    uint64_t n;
    uint64_t group;
    char format[32];
    uint64_t version;
    char reason[PLAIT_REASON_BYTES];
    uint64_t job;
    uint64_t waiting_groups;
} envelope;

#define MEMBER(name, kind)                                                                        \
    {                                                                                             \
#name, PLAIT_FIELD_##kind, offsetof(envelope, name), sizeof(((envelope *)0)->name), NULL, \
            NULL                                                                                  \
    }

static const plait_field place_fields[] = {
    MEMBER(line, TEXT), MEMBER(record, ID), MEMBER(n, UNSIGNED), {0}};
static const plait_field group_index_fields[] = {MEMBER(group, UNSIGNED), {0}};
static const plait_field version_fields[] = {MEMBER(format, TEXT), MEMBER(version, UNSIGNED), {0}};
static const plait_field header_fields[] = {
    MEMBER(reason, TEXT), MEMBER(job, ID), MEMBER(waiting_groups, UNSIGNED), {0}};

/* The record that is being read. */
typedef struct reading {
    cli_save *save; /* Null between records. */
    envelope header;
    uint64_t next_n;
    uint64_t lost_lines;
    uint64_t unreadable_lines; /* Sound, but with a value that this version does not know. */
    bool has_ended;
    size_t index_count;
    uint64_t *indexes; /* By which other lines name each of the portrait's groups. */
} reading;

static bool starts_with(plait_span line, const char *prefix)
{
    return line.length >= strlen(prefix) && memcmp(line.start, prefix, strlen(prefix)) == 0;
}

static plait_span trimmed(plait_span line)
{
    while (line.length > 0 && isspace((unsigned char)line.start[line.length - 1])) {
        line.length--;
    }
    while (line.length > 0 && isspace((unsigned char)line.start[0])) {
        line = (plait_span){line.start + 1, line.length - 1};
    }
    return line;
}

static bool is_sound(plait_span line)
{
    if (line.length < CHECKSUM_BYTES) {
        return false;
    }
    size_t covered = line.length - CHECKSUM_BYTES;
    char ending[CHECKSUM_BYTES + 1];
    snprintf(ending, sizeof ending, PLAIT_CHECKSUM_KEY "%08" PRIx32 "\"}",
             plait_crc32(line.start, covered));
    return memcmp(line.start + covered, ending, CHECKSUM_BYTES) == 0;
}

static bool is_detail(plait_span line)
{
    return starts_with(line, "{\"line\":\"call\"") || starts_with(line, "{\"line\":\"counter\"") ||
           starts_with(line, "{\"line\":\"peer\"") || starts_with(line, "{\"line\":\"path\"");
}

static plait_group_portrait *group_of(const reading *open, const json_t *object)
{
    envelope place = {.group = UINT64_MAX};
    if (cli_decode_fields(object, group_index_fields, &place)) {
        for (size_t i = 0; i < open->index_count; i++) {
            if (open->indexes[i] == place.group) {
                return &open->save->portrait.groups[i];
            }
        }
    }
    return NULL;
}

/* `element` is the last of an array, or null, and is taken off again if it cannot be decoded. */
static bool fill(const json_t *object, const plait_field *fields, void *element, size_t *count)
{
    if (element == NULL) {
        return false;
    }
    bool is_decoded = cli_decode_fields(object, fields, element);
    *count -= !is_decoded;
    return is_decoded;
}

#define ADD(object, fields, array, count) fill(object, fields, PLAIT_APPEND(array, count), &(count))

static bool add_group(reading *open, const json_t *object)
{
    plait_portrait *portrait = &open->save->portrait;
    plait_group_portrait group = {0};
    envelope place = {0};
    if (cli_decode_fields(object, group_index_fields, &place) && cli_decode_group(object, &group)) {
        uint64_t *index = PLAIT_APPEND(open->indexes, open->index_count);
        if (index != NULL && PLAIT_APPEND(portrait->groups, portrait->group_count) != NULL) {
            *index = place.group;
            portrait->groups[portrait->group_count - 1] = group;
            return true;
        }
        open->index_count = portrait->group_count;
    }
    free(group.waits);
    return false;
}

static bool add_verdict(plait_portrait *portrait, const json_t *object)
{
    plait_verdict_portrait verdict = {0};
    if (!cli_decode_finding(object, &verdict.finding) ||
        PLAIT_APPEND(portrait->verdicts, portrait->verdict_count) == NULL) {
        return false;
    }
    verdict.reached_ns = (uint64_t)json_integer_value(json_object_get(object, "reached_ns"));
    portrait->verdicts[portrait->verdict_count - 1] = verdict;
    return true;
}

static bool add_call(plait_group_portrait *group, const json_t *object)
{
    const char *name = json_string_value(json_object_get(object, "lane"));
    for (unsigned kind = 0; name != NULL && kind < PLAIT_LANE_KIND_COUNT; kind++) {
        if (strcmp(name, plait_lane_word(kind)) == 0) {
            plait_lane_portrait *lane = &group->lanes[kind];
            return ADD(object, plait_call_fields, lane->calls, lane->call_count);
        }
    }
    return false;
}

/* If the group's own line is lost, that has been counted. */
static bool add_to_group(plait_group_portrait *group, const char *kind, const json_t *object)
{
    if (group == NULL) {
        return true;
    }
    if (strcmp(kind, "call") == 0) {
        return add_call(group, object);
    }
    if (strcmp(kind, "counter") == 0) {
        return ADD(object, plait_counter_fields, group->counters, group->counter_count);
    }
    if (strcmp(kind, "peer") == 0) {
        return ADD(object, plait_peer_fields, group->peers, group->peer_count);
    }
    return true;
}

static bool add_line(reading *open, const char *kind, const json_t *object)
{
    plait_portrait *portrait = &open->save->portrait;
    if (strcmp(kind, "verdict") == 0) {
        return add_verdict(portrait, object);
    }
    if (strcmp(kind, "sighting") == 0) {
        return ADD(object, plait_sighting_fields, portrait->sightings, portrait->sighting_count);
    }
    if (strcmp(kind, "gpu") == 0) {
        return ADD(object, plait_gpu_fields, portrait->gpus, portrait->gpu_count);
    }
    if (strcmp(kind, "path") == 0) {
        return ADD(object, plait_path_fields, portrait->paths, portrait->path_count);
    }
    if (strcmp(kind, "group") == 0) {
        return add_group(open, object);
    }
    open->has_ended |= strcmp(kind, "end") == 0;
    return add_to_group(group_of(open, object), kind, object);
}

/* In its other groups the process would seem to be idle, and be blamed for not coming. */
static void drop_groups_unless_waits_are_whole(const reading *open)
{
    plait_portrait *portrait = &open->save->portrait;
    uint64_t waiting = 0;
    for (size_t i = 0; i < portrait->group_count; i++) {
        waiting += portrait->groups[i].wait_count > 0;
    }
    if (waiting < open->header.waiting_groups) {
        plait_portrait groups = {.groups = portrait->groups, .group_count = portrait->group_count};
        plait_portrait_clear(&groups);
        portrait->groups = NULL;
        portrait->group_count = 0;
        open->save->lacks_waits = true;
    }
}

static void add_clause(plait_text *text, const char *before, uint64_t lines, const char *after)
{
    plait_text_add(text, "%s%s %" PRIu64 " line%s%s", text->length > 0 ? ", and " : "", before,
                   lines, lines == 1 ? "" : "s", after);
}

static void close_record(reading *open)
{
    if (open->save != NULL) {
        drop_groups_unless_waits_are_whole(open);
        plait_text text = plait_text_start(open->save->problem, sizeof open->save->problem);
        if (!open->has_ended) {
            add_clause(&text, "is cut short after", open->next_n, "");
        }
        if (open->lost_lines > 0) {
            add_clause(&text, "has", open->lost_lines, " damaged or missing");
        }
        if (open->unreadable_lines > 0) {
            add_clause(&text, "has", open->unreadable_lines, " that this version cannot read");
        }
        if (open->save->lacks_waits) {
            plait_text_add(&text, "; what it was waiting for is lost");
        }
    }
    free(open->indexes);
    *open = (reading){0};
}

static plait_status open_record(reading *open, cli_saves *saves, envelope header,
                                const json_t *object, const char *file)
{
    close_record(open);
    cli_save save = {.file = file, .record = header.record};
    if (!cli_decode_fields(object, header_fields, &header) ||
        !cli_decode_fields(object, plait_portrait_fields, &save.portrait)) {
        return PLAIT_OK;
    }
    cli_save *added = PLAIT_APPEND(saves->all, saves->count);
    if (added == NULL) {
        return plait_fail_memory("flight records");
    }
    save.job = header.job;
    memcpy(save.reason, header.reason, sizeof save.reason);
    *added = save;
    *open = (reading){.save = added, .header = header, .next_n = 1};
    return PLAIT_OK;
}

/* False if the line is not the open record's. One that comes again is, but is not taken twice. */
static bool continue_record(reading *open, const envelope *place, const json_t *object)
{
    if (open->save == NULL || place->record != open->header.record) {
        return false;
    }
    if (place->n >= open->next_n && !open->has_ended) {
        open->lost_lines += place->n - open->next_n;
        open->next_n = place->n + 1;
        open->unreadable_lines += !add_line(open, place->line, object);
    }
    return true;
}

static plait_status take_object(reading *open, cli_saves *saves, const json_t *object,
                                const char *file, size_t *stray_lines)
{
    envelope place = {0};
    bool is_header = cli_decode_fields(object, version_fields, &place) &&
                     strcmp(place.format, PLAIT_RECORD_FORMAT) == 0;
    if (is_header && place.version > PLAIT_RECORD_VERSION) {
        return plait_fail(PLAIT_ERR_UNSUPPORTED,
                          "%s is in version %" PRIu64 " of the format " PLAIT_RECORD_FORMAT
                          ", and this Plait reads up to version %d: use the one that wrote it",
                          file, place.version, PLAIT_RECORD_VERSION);
    }
    bool has_place = cli_decode_fields(object, place_fields, &place);
    if (has_place && is_header) {
        return open_record(open, saves, place, object, file);
    }
    *stray_lines += !has_place || !continue_record(open, &place, object);
    return PLAIT_OK;
}

plait_status cli_saves_parse(cli_saves *saves, const char *text, size_t bytes, const char *file,
                             bool briefly, size_t *stray_lines)
{
    reading open = {0};
    plait_status status = PLAIT_OK;
    *stray_lines = 0;
    for (plait_span rest = {text, bytes}; rest.length > 0 && status == PLAIT_OK;) {
        /* Files that an editor has marked may have been joined. */
        plait_span line = trimmed(plait_span_unmarked(plait_span_take_line(&rest)));
        if (line.length == 0 || (briefly && is_detail(line))) {
            continue;
        }
        json_t *object = is_sound(line) ? json_loadb(line.start, line.length, 0, NULL) : NULL;
        if (object != NULL) {
            status = take_object(&open, saves, object, file, stray_lines);
        } else if (open.save == NULL || open.has_ended) {
            ++*stray_lines;
        }
        json_decref(object);
    }
    close_record(&open);
    return status;
}

void cli_saves_free(cli_saves *saves)
{
    for (size_t i = 0; i < saves->count; i++) {
        plait_portrait_clear(&saves->all[i].portrait);
    }
    free(saves->all);
    *saves = (cli_saves){0};
}
