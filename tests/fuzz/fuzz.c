#include "fuzz/fuzz.h"

#include "base/log.h"
#include "dedup/ledgers.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

const fuzz_target *const fuzz_targets[] = {
    &fuzz_handshake, &fuzz_frames, &fuzz_packets,  &fuzz_notices, &fuzz_notes,
    &fuzz_portraits, &fuzz_ids,    &fuzz_places,   &fuzz_id_file, &fuzz_settings,
    &fuzz_conf,      &fuzz_hosts,  &fuzz_facts,    &fuzz_records, &fuzz_tuning,
    &fuzz_exclude,   &fuzz_ledger, &fuzz_messages, NULL,
};

const fuzz_target *fuzz_find(const char *name)
{
    const fuzz_target *const *target = fuzz_targets;
    while (*target != NULL && strcmp((*target)->name, name) != 0) {
        target++;
    }
    return *target;
}

void fuzz_prepare(void)
{
    static char *nothing[] = {NULL};
    environ = nothing;
    plait_log_set_level(PLAIT_LOG_NONE);
}

void fuzz_fail(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: %s does not hold\n", file, line, condition);
    abort();
}

void fuzz_take(fuzz_input *input, void *to, size_t bytes)
{
    size_t taken = plait_min(bytes, input->bytes);
    memset(to, 0, bytes);
    if (taken > 0) {
        memcpy(to, input->start, taken);
        *input = (fuzz_input){input->start + taken, input->bytes - taken};
    }
}

char *fuzz_text(fuzz_input input)
{
    char *text = malloc(input.bytes + 1);
    FUZZ_REQUIRE(text != NULL);
    fuzz_take(&input, text, input.bytes + 1);
    return text;
}

size_t fuzz_change_number(unsigned char *text, size_t bytes, size_t room, size_t at, size_t choice)
{
    static const char *const numbers[] = {
        "0",
        "1",
        "2",
        "-1",
        "64",
        "1024",
        "1048575",
        "2147483647",
        "-2147483648",
        "4294967295",
        "4611686018427387903",
        "-4611686018427387903",
        "9223372036854775807",
        "-9223372036854775808",
    };
    const char *number = numbers[choice % PLAIT_COUNT_OF(numbers)];
    size_t length = strlen(number);
    while (at < bytes && !isdigit(text[at])) {
        at++;
    }
    size_t end = at;
    while (end < bytes && isdigit(text[end])) {
        end++;
    }
    if (at + length + bytes - end > room) {
        return bytes;
    }
    memmove(text + at + length, text + end, bytes - end);
    for (size_t i = 0; i < length; i++) {
        text[at + i] = (unsigned char)number[i];
    }
    return at + length + bytes - end;
}

void fuzz_sow_texts(fuzz_sow *sow, const char *const *texts)
{
    for (; *texts != NULL; texts++) {
        sow(*texts, strlen(*texts));
    }
}

const char *fuzz_file(fuzz_input input)
{
    static int fd = -1;
    static char path[32];
    if (fd < 0) {
        fd = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    }
    FUZZ_REQUIRE(ftruncate(fd, 0) == 0);
    FUZZ_REQUIRE(pwrite(fd, input.start, input.bytes, 0) == (ssize_t)input.bytes);
    return path;
}

static char folder[PATH_MAX];

static void remove_folder(void)
{
    dedup_folder_remove(folder);
}

const char *fuzz_folder_with(const char *name, fuzz_input input)
{
    if (folder[0] == '\0') {
        FUZZ_REQUIRE(dedup_folder_make(folder) == PLAIT_OK && atexit(remove_folder) == 0);
    }
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    unlink(path); /* A file system may flush a file that is truncated. */
    FILE *file = fopen(path, "we");
    FUZZ_REQUIRE(file != NULL && fwrite(input.start, 1, input.bytes, file) == input.bytes);
    FUZZ_REQUIRE(fclose(file) == 0);
    return folder;
}

FILE *fuzz_sink(void)
{
    static FILE *sink;
    sink = sink != NULL ? sink : fopen("/dev/null", "we");
    FUZZ_REQUIRE(sink != NULL);
    return sink;
}
