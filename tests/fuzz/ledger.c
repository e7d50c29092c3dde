/* A ledger of plait dedup, which is then reported in each form. */
#include "fuzz/fuzz.h"

#include "dedup/gather.h"
#include "dedup/symbols.h"
#include "dedup/views.h"

#include <string.h>

#define LONGEST_BYTES (4 * PLAIT_KIB)

dedup_symbols *__wrap_dedup_symbols_open(void);

/* elfutils would open whatever file a frame names. */
dedup_symbols *__wrap_dedup_symbols_open(void)
{
    return NULL;
}

static void report_on(const char *folder, bool fixes)
{
    json_t *report = dedup_gather(folder, (char *[]){"train", NULL}, fixes, &(dedup_outcome){0});
    FUZZ_REQUIRE(report != NULL);
    bool is_counted = json_array_size(json_object_get(report, "processes")) == 1;
    bool is_damaged = json_integer_value(json_object_get(report, "damaged_ledgers")) == 1;
    FUZZ_REQUIRE(is_counted || is_damaged);
    FUZZ_REQUIRE(dedup_page(fuzz_sink(), report) == PLAIT_OK);
    FUZZ_REQUIRE(cli_document_write(report, fuzz_sink(), "the sink") == PLAIT_OK);
    dedup_print(fuzz_sink(), report);
    json_decref(report);
}

static void run(fuzz_input input)
{
    const char *folder = fuzz_folder_with("ledger", input);
    report_on(folder, false);
    report_on(folder, true);
}

/* ---- Seeds ---------------------------------------------------------------------------------- */

/* `text` has a bar for each of its nulls. */
static dedup_site_id add_site(dedup_ledger *ledger, dedup_site site, const char *text)
{
    dedup_site_id id = (dedup_site_id)ledger->used_bytes;
    site.text_bytes = (uint32_t)strlen(text);
    ledger->used_bytes += dedup_site_record_bytes(site.text_bytes);
    FUZZ_REQUIRE(ledger->used_bytes <= LONGEST_BYTES);
    *dedup_ledger_site(ledger, id) = site;
    char *strings = (char *)ledger + id + sizeof site;
    for (size_t i = 0; i < site.text_bytes; i++) {
        strings[i] = (char)(text[i] == '|' ? '\0' : text[i]);
    }
    return id;
}

static void make_seeds(fuzz_sow *sow)
{
    static union {
        dedup_ledger head;
        unsigned char bytes[LONGEST_BYTES];
    } seed = {.head = {.used_bytes = sizeof(dedup_ledger),
                       .pid = 100,
                       .program = "train",
                       .events = {1, 2, 3}}};
    dedup_ledger *ledger = &seed.head;
    memcpy(ledger->magic, DEDUP_LEDGER_MAGIC, sizeof ledger->magic);
    dedup_tally tally = {.copies = 2, .bytes = 4096, .spent_ns = 9000, .saved_ns = -5};
    tally.origin =
        add_site(ledger, (dedup_site){.direction = DEDUP_DOWN, .tallies[DEDUP_DUPLICATE] = tally},
                 "cuMemcpyDtoH|c4096|/lib/libcuda.so||c512|/opt/train||");
    sow(seed.bytes, ledger->used_bytes);
    add_site(ledger,
             (dedup_site){.direction = DEDUP_UP, .tallies = {tally, tally, tally, tally, tally}},
             "cuMemcpyHtoD|c64|/opt/train||p7|/lib/python3/io.py|load|p12|train.py|step|"
             "p40|train.py|<module>|");
    sow(seed.bytes, ledger->used_bytes);
}

const fuzz_target fuzz_ledger = {"ledger", run, make_seeds, LONGEST_BYTES, 300};
