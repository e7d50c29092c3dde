#include "dedup/gather.h"

#include "dedup/stacks.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>

static const char *const direction_names[DEDUP_DIRECTIONS] = {"upload", "download", "array"};
static const char *const verdict_names[DEDUP_VERDICTS] = {"unjudged", "fresh", "duplicate",
                                                          "round_trip", "replaced"};

#define EVENT_NAME(id, name) name,
static const char *const event_names[DEDUP_EVENT_KINDS] = {DEDUP_EVENTS(EVENT_NAME)};

/* Each leaves about 2 KiB in the report. */
#define MOST_LEDGERS 32768

typedef struct gathering {
    dedup_namer namer;
    dedup_tally totals[DEDUP_DIRECTIONS][DEDUP_VERDICTS];
    uint64_t events[DEDUP_EVENT_KINDS];
    uint64_t peak_cache_bytes;
    int damaged_ledgers;
    json_t *processes;
    json_t *findings; /* By verdict and identity. */
} gathering;

static json_int_t whole(uint64_t value)
{
    return (json_int_t)plait_min(value, INT64_MAX);
}

static json_int_t number_in(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static bool is_finding(dedup_verdict verdict)
{
    return verdict >= DEDUP_DUPLICATE;
}

/* A needless copy would save all of its time. A replaced one has saved what it was measured to. */
static dedup_tally tally_of(const dedup_site *site, dedup_verdict verdict)
{
    dedup_tally tally = site->tallies[verdict];
    if (verdict != DEDUP_REPLACED) {
        tally.saved_ns = is_finding(verdict) ? whole(tally.spent_ns) : 0;
    }
    return tally;
}

static void add_tally(dedup_tally *sum, dedup_tally more)
{
    sum->copies += more.copies;
    sum->bytes += more.bytes;
    sum->spent_ns += more.spent_ns;
    sum->saved_ns = (int64_t)((uint64_t)sum->saved_ns + (uint64_t)more.saved_ns);
}

static json_t *describe_tally(dedup_tally tally)
{
    return json_pack("{s:I, s:I, s:I, s:I}", "copies", whole(tally.copies), "bytes",
                     whole(tally.bytes), "time_ns", whole(tally.spent_ns), "saving_ns",
                     (json_int_t)tally.saved_ns);
}

static dedup_tally tally_in(const json_t *object)
{
    return (dedup_tally){.copies = number_in(object, "copies"),
                         .bytes = number_in(object, "bytes"),
                         .spent_ns = number_in(object, "time_ns"),
                         .saved_ns = number_in(object, "saving_ns")};
}

static json_t *start_finding(gathering *all, const dedup_ledger *ledger, const dedup_site *site,
                             dedup_verdict verdict)
{
    const dedup_site *origin = dedup_ledger_site_at(ledger, site->tallies[verdict].origin);
    bool is_own_origin = origin != NULL && dedup_site_identity(&all->namer, origin) ==
                                               dedup_site_identity(&all->namer, site);
    json_t *described_origin =
        origin != NULL && !is_own_origin ? dedup_site_describe(&all->namer, origin) : json_null();
    return json_pack("{s:s, s:s, s:[], s:o, s:o}", "kind", verdict_names[verdict], "direction",
                     direction_names[site->direction], "pids", "site",
                     dedup_site_describe(&all->namer, site), "origin", described_origin);
}

static void add_to_finding(gathering *all, const dedup_ledger *ledger, const dedup_site *site,
                           dedup_verdict verdict)
{
    char key[32];
    snprintf(key, sizeof key, "%d %" PRIx64, verdict, dedup_site_identity(&all->namer, site));
    if (json_object_get(all->findings, key) == NULL) {
        json_object_set_new(all->findings, key, start_finding(all, ledger, site, verdict));
    }
    json_t *finding = json_object_get(all->findings, key);
    dedup_tally sum = tally_in(finding);
    add_tally(&sum, tally_of(site, verdict));
    json_object_update_new(finding, describe_tally(sum));

    json_t *pids = json_object_get(finding, "pids");
    if (json_integer_value(json_array_get(pids, json_array_size(pids) - 1)) != ledger->pid) {
        json_array_append_new(pids, json_integer(ledger->pid));
    }
}

static json_t *describe_process(const dedup_ledger *ledger, dedup_tally all, dedup_tally found)
{
    return json_pack("{s:i, s:o, s:o, s:o, s:o}", "pid", ledger->pid, "rank",
                     ledger->rank >= 0 ? json_integer(ledger->rank) : json_null(), "program",
                     cli_json_text(ledger->program), "all", describe_tally(all), "found",
                     describe_tally(found));
}

static void add_ledger(gathering *all, const dedup_ledger *ledger)
{
    dedup_tally copied = {0};
    dedup_tally found = {0};
    size_t offset = sizeof *ledger;
    for (const dedup_site *site; (site = dedup_ledger_site_at(ledger, offset)) != NULL;
         offset += dedup_site_record_bytes(site->text_bytes)) {
        for (int verdict = 0; verdict < DEDUP_VERDICTS; verdict++) {
            dedup_tally tally = tally_of(site, verdict);
            add_tally(&all->totals[site->direction][verdict], tally);
            add_tally(&copied, tally);
            if (is_finding(verdict) && tally.copies > 0) {
                add_tally(&found, tally);
                add_to_finding(all, ledger, site, verdict);
            }
        }
    }
    all->damaged_ledgers += offset != ledger->used_bytes;
    for (int event = 0; event < DEDUP_EVENT_KINDS; event++) {
        all->events[event] += ledger->events[event];
    }
    all->peak_cache_bytes = plait_max(all->peak_cache_bytes, ledger->peak_cache_bytes);
    json_array_append_new(all->processes, describe_process(ledger, copied, found));
}

/* Those past the limit count as damaged. */
static void add_folder(gathering *all, const char *folder, DIR *listing)
{
    for (struct dirent *file; (file = readdir(listing)) != NULL;) {
        char path[PATH_MAX + NAME_MAX + 2];
        snprintf(path, sizeof path, "%s/%s", folder, file->d_name);
        bool has_room = json_array_size(all->processes) < MOST_LEDGERS;
        dedup_ledger *ledger = file->d_name[0] != '.' && has_room ? dedup_ledger_read(path) : NULL;
        if (ledger != NULL) {
            add_ledger(all, ledger);
        }
        all->damaged_ledgers += ledger == NULL && file->d_name[0] != '.';
        free(ledger);
    }
}

static int compare_by(const void *one, const void *other, const char *name)
{
    json_int_t first = number_in(*(json_t *const *)one, name);
    json_int_t second = number_in(*(json_t *const *)other, name);
    return PLAIT_ORDER(first, second);
}

static int worst_first(const void *one, const void *other)
{
    int order = compare_by(one, other, "saving_ns");
    return -(order != 0 ? order : compare_by(one, other, "bytes"));
}

static int by_rank(const void *one, const void *other)
{
    int order = compare_by(one, other, "rank");
    return order != 0 ? order : compare_by(one, other, "pid");
}

/* Takes over `array`. */
static json_t *sorted(json_t *array, int (*compare)(const void *, const void *))
{
    size_t count = json_array_size(array);
    json_t **items = calloc(count + 1, sizeof(json_t *));
    json_t *result = items != NULL ? json_array() : NULL;
    for (size_t i = 0; result != NULL && i < count; i++) {
        items[i] = json_array_get(array, i);
    }
    if (result != NULL) {
        qsort(items, count, sizeof(json_t *), compare);
    }
    for (size_t i = 0; result != NULL && i < count; i++) {
        json_array_append(result, items[i]);
    }
    free(items);
    json_decref(array);
    return result;
}

static json_t *list_findings(const gathering *all)
{
    json_t *list = json_array();
    const char *key = NULL;
    json_t *finding = NULL;
    json_object_foreach (all->findings, key, finding) {
        json_array_append(list, finding);
    }
    return sorted(list, worst_first);
}

static json_t *describe_totals(const gathering *all)
{
    json_t *totals = json_object();
    for (int direction = 0; direction < DEDUP_DIRECTIONS; direction++) {
        json_t *by_verdict = json_object();
        dedup_tally sum = {0};
        for (int verdict = 0; verdict < DEDUP_VERDICTS; verdict++) {
            dedup_tally tally = all->totals[direction][verdict];
            json_object_set_new(by_verdict, verdict_names[verdict], describe_tally(tally));
            add_tally(&sum, tally);
        }
        json_object_set_new(by_verdict, "all", describe_tally(sum));
        json_object_set_new(totals, direction_names[direction], by_verdict);
    }
    return totals;
}

static json_t *describe_cache(const gathering *all)
{
    json_t *cache = json_pack("{s:I}", "peak_bytes", whole(all->peak_cache_bytes));
    for (int event = DEDUP_CACHED; event < DEDUP_EVENT_KINDS; event++) {
        json_object_set_new(cache, event_names[event], json_integer(whole(all->events[event])));
    }
    return cache;
}

static json_t *describe_command(char **command)
{
    json_t *words = json_array();
    for (; *command != NULL; command++) {
        json_array_append_new(words, cli_json_text(*command));
    }
    return words;
}

json_t *dedup_gather(const char *folder, char **command, bool fixes, const dedup_outcome *outcome)
{
    DIR *listing = opendir(folder);
    if (listing == NULL) {
        plait_set_system_error("the counts are lost: cannot read %s", folder);
        return NULL;
    }
    gathering all = {
        .namer = dedup_namer_open(), .processes = json_array(), .findings = json_object()};
    add_folder(&all, folder, listing);
    closedir(listing);

    json_t *report = cli_document_start("plait-dedup", 1);
    json_t *members = json_pack("{s:o, s:i, s:I, s:b, s:i, s:I, s:o, s:o, s:o, s:o}", "command",
                                describe_command(command), "status", outcome->status, "run_ns",
                                whole(outcome->run_ns), "has_symbols", all.namer.symbols != NULL,
                                "damaged_ledgers", all.damaged_ledgers, event_names[DEDUP_CAPTURED],
                                whole(all.events[DEDUP_CAPTURED]), "totals", describe_totals(&all),
                                "cache", fixes ? describe_cache(&all) : json_null(), "processes",
                                sorted(all.processes, by_rank), "findings", list_findings(&all));
    json_decref(all.findings);
    dedup_namer_close(&all.namer);
    if (json_object_update_new(report, members) != 0) {
        json_decref(report);
        plait_set_error("out of memory for the report");
        return NULL;
    }
    return report;
}
