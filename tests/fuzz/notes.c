/* What control threads say to each other: boards, censuses, bids and motions.
 *
 * This process holds both ranks of a communicator on two hosts, and this thread is its control
 * thread. Nothing is sent: the seeds are what the two ranks would have sent. The input is a row of
 * notes, each after eight bytes of which the first two are its length. */
#include "fuzz/fuzz.h"

#include "base/clock.h"
#include "control/archive.h"
#include "control/board.h"
#include "control/census.h"
#include "control/council.h"
#include "control/herald.h"
#include "control/letters.h"
#include "control/members.h"
#include "control/mesh.h"
#include "control/painting.h"
#include "control/registry.h"
#include "control/thread.h"
#include "record/format.h"
#include "record/sample.h"
#include "record/soundness.h"

#include <stdlib.h>
#include <string.h>

#define RANKS 2
#define HEAD_BYTES 8
#define LONGEST_BYTES (3 * PLAIT_LETTER_BYTES)

static uint64_t ids_drawn;
static fuzz_sow *listener; /* Null unless seeds are being made. */
static plait_note_buffer last_sent;
static size_t last_sent_bytes;

plait_status __wrap_plait_control_start(void);
uint64_t __wrap_plait_random_id(void);
void __wrap_plait_remote_watch(plait_remote *remote);
bool __wrap_plait_remote_send_letter(plait_remote *remote, const void *letter, size_t bytes);
void __wrap_plait_courier_send(uint64_t process_id, plait_remote *remote, plait_note *note,
                               size_t bytes);

plait_status __wrap_plait_control_start(void)
{
    static bool has_started;
    plait_status status = has_started ? PLAIT_OK : plait_peer_start_pulse();
    has_started = true;
    return status;
}

/* So that the tokens in a seed are right in every run. */
uint64_t __wrap_plait_random_id(void)
{
    return ++ids_drawn;
}

void __wrap_plait_remote_watch(plait_remote *remote)
{
    (void)remote;
}

bool __wrap_plait_remote_send_letter(plait_remote *remote, const void *letter, size_t bytes)
{
    (void)remote;
    FUZZ_REQUIRE(bytes <= PLAIT_LETTER_BYTES);
    if (listener != NULL) {
        unsigned char seed[HEAD_BYTES + PLAIT_LETTER_BYTES] = {bytes & 0xff, bytes >> 8};
        memcpy(seed + HEAD_BYTES, letter, bytes);
        listener(seed, HEAD_BYTES + bytes);
        memmove(&last_sent, letter, bytes);
        last_sent_bytes = bytes;
    }
    return true;
}

void __wrap_plait_courier_send(uint64_t process_id, plait_remote *remote, plait_note *note,
                               size_t bytes)
{
    (void)process_id;
    note->sender = 1;
    __wrap_plait_remote_send_letter(remote, note, bytes);
}

/* ---- The communicator ----------------------------------------------------------------------- */

typedef struct rig {
    plait_atlas *atlas;
    plait_watch *watches[RANKS];
} rig;

static void set_up(rig *self)
{
    FUZZ_REQUIRE(plait_arena_open() == PLAIT_OK && __wrap_plait_control_start() == PLAIT_OK);
    FUZZ_REQUIRE(plait_herald_open() == PLAIT_OK);
    self->atlas = plait_atlas_make((const int32_t[RANKS]){0, 1}, RANKS);
    FUZZ_REQUIRE(self->atlas != NULL);
    plait_board_address addresses[RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        plait_introduction own = {.job_rank = rank, .job_size = RANKS, .diagnoses = true};
        ids_drawn = 100 * (1 + (uint64_t)rank);
        FUZZ_REQUIRE(plait_watch_open(rank, self->atlas, &own, 0, &self->watches[rank]) ==
                     PLAIT_OK);
        addresses[rank] = *plait_watch_address(self->watches[rank]);
        addresses[rank].net.process_id = 1 + (uint64_t)rank;
    }
    for (int rank = 0; rank < RANKS; rank++) {
        plait_board_address seen[RANKS] = {addresses[0], addresses[1]};
        seen[1 - rank].process.process_id++;
        plait_book *book = plait_book_make(seen, sizeof *seen, RANKS);
        FUZZ_REQUIRE(book != NULL &&
                     plait_watch_attach(self->watches[rank], book, &(plait_secret){{1}}, false,
                                        PLAIT_FOREVER_NS) == PLAIT_OK);
        plait_signature call = {.collective = PLAIT_ALLREDUCE, .count = 8};
        plait_record_start(plait_watch_host_calls(self->watches[rank]), 1, 1, &call);
    }
    ids_drawn = 1000;
    plait_registry_lock();
    plait_mesh_refresh();
}

static void dispose(void *context)
{
    (void)context;
}

static void tear_down(rig *self)
{
    plait_census_tend(plait_now_ns() + 60 * PLAIT_SECOND);
    plait_census_reset();
    plait_herald_reset();
    plait_archive_reset();
    plait_registry_note_change();
    plait_registry_unlock();
    for (int rank = 0; rank < RANKS; rank++) {
        atomic_store(&self->watches[rank]->board->token, 0);
        plait_watch_close(self->watches[rank], dispose, NULL);
    }
    FUZZ_REQUIRE(plait_registry_first() == NULL);
    free(self->atlas);
}

/* A second on, when whatever waits for others has waited long enough. */
static void tend(const rig *self)
{
    uint64_t then_ns = plait_now_ns() + PLAIT_SECOND;
    for (int rank = 0; rank < RANKS; rank++) {
        plait_watch_examine(self->watches[rank], then_ns);
    }
    plait_councils_tend(then_ns);
    plait_herald_tend(then_ns);
}

static void attend(plait_watch *watch)
{
    plait_decision last;
    plait_set candidates;
    plait_registry_unlock();
    FUZZ_REQUIRE(plait_council_attend(watch, &last, &candidates) == PLAIT_OK);
    plait_registry_lock();
}

static void take_replies(void *context, const plait_census_reply *replies, size_t count)
{
    (void)context;
    for (size_t i = 0; i < count; i++) {
        fwrite(replies[i].content, 1, replies[i].bytes, fuzz_sink());
    }
}

/* What this process would now write or tell the others. */
static void check_portrait(void)
{
    plait_portrait own;
    plait_paint(PLAIT_DETAIL_FULL, &own);
    FUZZ_REQUIRE(plait_portrait_is_sound(&own));
    plait_portrait_clear(&own);
}

static void hear(const rig *self, plait_note_buffer *note, size_t bytes)
{
    plait_remote *sender = NULL;
    FUZZ_REQUIRE(plait_watch_remote(self->watches[0], 1, &sender) == PLAIT_OK);
    plait_control_hear(note, bytes, sender, plait_now_ns());
    tend(self);
}

static void run(fuzz_input input)
{
    rig self;
    set_up(&self);
    attend(self.watches[0]);
    FUZZ_REQUIRE(plait_census_start(PLAIT_DETAIL_BRIEF, take_replies, NULL));
    while (input.bytes > 0) {
        unsigned char head[HEAD_BYTES];
        plait_note_buffer note;
        fuzz_take(&input, head, sizeof head);
        size_t bytes = plait_min(head[0] | (size_t)head[1] << 8, sizeof note);
        memset(&note, 0xff, sizeof note);
        fuzz_take(&input, &note, bytes);
        if (bytes >= sizeof(plait_note)) {
            hear(&self, &note, bytes);
        }
    }
    check_portrait();
    tear_down(&self);
}

/* ---- Seeds ---------------------------------------------------------------------------------- */

/* A call, and the reply of a process that hears it. */
static void sow_census(const rig *self)
{
    FUZZ_REQUIRE(plait_census_start(PLAIT_DETAIL_BRIEF, take_replies, NULL));
    plait_census_reset();
    plait_note_buffer call = last_sent;
    hear(self, &call, last_sent_bytes);
    plait_census_tend(plait_now_ns() + PLAIT_SECOND);
}

/* A motion, and the answer to it. */
static void sow_motions(const rig *self)
{
    attend(self->watches[0]);
    attend(self->watches[1]);
    tend(self);
    plait_councils_tend(plait_now_ns() + 2 * PLAIT_SECOND);
    FUZZ_REQUIRE(last_sent.note.subject == PLAIT_ABOUT_MOTION);
    plait_note_buffer motion = last_sent;
    hear(self, &motion, last_sent_bytes);
}

static void make_seeds(fuzz_sow *sow)
{
    rig self;
    set_up(&self);
    listener = sow;
    sow_census(&self);
    sow_motions(&self);
    plait_letters_ask(self.watches[1], plait_watch_meet(self.watches[1], 0));
    plait_letters_tell_neighbours(self.watches[1]);
    plait_finding finding = sample_finding(PLAIT_VERDICT_ABSENT, 1, "node1");
    plait_herald_forecast(&finding, 1);
    plait_herald_confirm(&finding, 1);
    plait_herald_propose(&finding, PLAIT_VOICE_ISLAND);
    tend(&self);
    plait_watch_fail(self.watches[1], plait_fail(PLAIT_ERR_SYSTEM, "a failure"));
    plait_letters_tell_neighbours(self.watches[1]);
    listener = NULL;
    tear_down(&self);
}

const fuzz_target fuzz_notes = {"notes", run, make_seeds, LONGEST_BYTES, 1000};
