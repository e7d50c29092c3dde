/* exclude.txt, as somebody has left it. A verdict adds its hosts once and loses nothing, or else
 * leaves the file alone. */
#include "fuzz/fuzz.h"

#include "base/lines.h"
#include "record/folder.h"
#include "record/sample.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define NAME "exclude.txt"
#define SEPARATORS ", \t\r\n"
#define LONGEST_BYTES 512

static plait_host_name blamed[] = {{"n1"}, {"gpu-7.rack"}};

typedef struct list {
    char text[2 * LONGEST_BYTES];
    size_t bytes;
} list;

static bool write_verdict(const char *folder, list *after)
{
    plait_finding finding = sample_finding(PLAIT_VERDICT_DEAD, 1, blamed[0].text);
    plait_hosts hosts = {PLAIT_COUNT_OF(blamed), blamed};
    plait_status status = plait_folder_write_verdict(folder, &finding, &hosts, 1, 1);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" NAME, folder);
    FILE *file = fopen(path, "re");
    FUZZ_REQUIRE(file != NULL);
    after->bytes = fread(after->text, 1, sizeof after->text - 1, file);
    after->text[after->bytes] = '\0';
    fclose(file);
    return status == PLAIT_OK;
}

static size_t count_word(const char *text, const char *word)
{
    size_t count = 0;
    for (text = plait_span_unmarked((plait_span){text, strlen(text)}).start; *text != '\0';) {
        size_t length = strcspn(text, SEPARATORS);
        count += length == strlen(word) && memcmp(text, word, length) == 0;
        text += length + strspn(text + length, SEPARATORS);
    }
    return count;
}

static void check_extension(const char *before, const char *after)
{
    size_t kept = 0;
    while (before[kept] != '\0' && before[kept] == after[kept]) {
        kept++;
    }
    FUZZ_REQUIRE(strspn(before + kept, SEPARATORS) == strlen(before + kept));
    for (size_t i = 0; i < PLAIT_COUNT_OF(blamed); i++) {
        size_t count = count_word(before, blamed[i].text);
        FUZZ_REQUIRE(count_word(after, blamed[i].text) == plait_max(count, 1));
    }
}

static void run(fuzz_input input)
{
    list after;
    char *before = fuzz_text(input);
    bool is_readable =
        strlen(before) == input.bytes && !plait_span_is_utf_16((plait_span){before, input.bytes});
    FUZZ_REQUIRE(write_verdict(fuzz_folder_with(NAME, input), &after) == is_readable);
    if (is_readable) {
        check_extension(before, after.text);
    } else {
        FUZZ_REQUIRE(after.bytes == input.bytes && memcmp(after.text, before, input.bytes) == 0);
    }
    free(before);
}

static void make_seeds(fuzz_sow *sow)
{
    static const char *const texts[] = {"gpu[1,2,3],n10,an1\r\n", "n2 n1\ngpu-7.rack,\n",
                                        "\xef\xbb\xbfn1", "\xff\xfe", NULL};
    fuzz_sow_texts(sow, texts);
}

const fuzz_target fuzz_exclude = {"exclude", run, make_seeds, LONGEST_BYTES, 300};
