/* A fuzz target gives any bytes to one of Plait's parsers, and uses what comes out as Plait would.
 * seeded.c runs each for a moment; guided.c hands one to libFuzzer. No target opens a connection.
 */
#ifndef PLAIT_TESTS_FUZZ_H
#define PLAIT_TESTS_FUZZ_H

#include "base/portable.h"

#include <stdio.h>

typedef struct fuzz_input {
    const unsigned char *start;
    size_t bytes;
} fuzz_input;

/* Takes a copy. */
typedef void fuzz_sow(const void *seed, size_t bytes);

typedef struct fuzz_target {
    const char *name;
    void (*run)(fuzz_input input);
    void (*make_seeds)(fuzz_sow *sow);
    size_t longest_bytes;
    int rounds; /* For the seeded run: what takes a fraction of a second. */
} fuzz_target;

extern const fuzz_target fuzz_conf, fuzz_exclude, fuzz_facts, fuzz_frames, fuzz_handshake,
    fuzz_hosts, fuzz_id_file, fuzz_ids, fuzz_ledger, fuzz_messages, fuzz_notes, fuzz_notices,
    fuzz_packets, fuzz_places, fuzz_portraits, fuzz_records, fuzz_settings, fuzz_tuning;

/* Ends with null. */
extern const fuzz_target *const fuzz_targets[];

/* Null if there is none of that name. */
const fuzz_target *fuzz_find(const char *name);

/* Before any target: empties the environment, and silences the library. */
void fuzz_prepare(void);

/* What must hold of any input. */
#define FUZZ_REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

/* Takes up to `bytes` off the front, and fills the rest of `to` with zeros. */
void fuzz_take(fuzz_input *input, void *to, size_t bytes);

/* A copy that ends in a zero, for free(). */
char *fuzz_text(fuzz_input input);

/* For texts, in which flipped bits seldom make a telling number: puts an extreme one in the place
 * of the first at or after `at`. `choice` is any. Returns the new length, which fits `room`. */
size_t fuzz_change_number(unsigned char *text, size_t bytes, size_t room, size_t at, size_t choice);

/* `texts` ends with null. */
void fuzz_sow_texts(fuzz_sow *sow, const char *const *texts);

/* A path at which the input can be read, until the next call. */
const char *fuzz_file(fuzz_input input);

/* A folder in which the input is the file `name`. It is the same each time, and goes at exit. */
const char *fuzz_folder_with(const char *name, fuzz_input input);

/* Takes any output. */
FILE *fuzz_sink(void);

#endif
