#include "injection/life.h"

#include "base/error.h"
#include "support/board.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Enough for a path to get its further connections. */
#define COUNT ((size_t)400000)

/* For each of the two lives. */
#define MARK_HAS_ID 0
#define MARK_QUITTERS 2

#define LOOPBACK "127.0.0.1"
#define PORT "29500"

#define NEWCOMER (LIFE_RANKS - 1)
#define STEP_MS 5

const char *const life_names[LIFE_KINDS] = {"work",          "mismatch",        "shrink",  "launch",
                                            "admit by file", "admit at a port", "GPU work"};

static int32_t sent[COUNT];
static int32_t got[COUNT + 1];

/* A rank that fails before it has said a word cannot be told from a late one. Its launcher would
 * end the job. */
static int has_a_rank_quit(void *context)
{
    const life *self = context;
    return rank_mark(self->rank, MARK_QUITTERS + self->plan.number) > 0;
}

plait_status life_join_by_id(life *self, int size)
{
    test_rank *rank = self->rank;
    plait_unique_id *id = &rank->board->id;
    if (rank->rank == 0) {
        plait_status status = plait_get_unique_id(id);
        rank_add_to_mark(rank, MARK_HAS_ID + self->plan.number, status == PLAIT_OK ? 2 : 1);
        PLAIT_TRY(status);
    }
    if (rank_await_mark(rank, MARK_HAS_ID + self->plan.number, 1) == 1) {
        return PLAIT_ERR_ABORTED;
    }
    return plait_comm_init(&self->comm, id, rank->rank, size, &self->config);
}

static plait_status join_by_file(life *self)
{
    char place[PATH_MAX];
    snprintf(place, sizeof place, "file:%s/id", self->plan.folder);
    return plait_comm_init_at(&self->comm, place, self->rank->rank, self->rank->size,
                              &self->config);
}

static plait_status sum(life *self, plait_comm *comm, const void *input, size_t count)
{
    int size = plait_comm_size(comm);
    memset(got, 0, sizeof got);
    PLAIT_TRY(plait_allreduce(comm, input, got, count, PLAIT_INT32, PLAIT_SUM, NULL));
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++) {
        wrong += got[i] != size * (size + 1) / 2;
    }
    EXPECT(self->rank, wrong == 0);
    return PLAIT_OK;
}

/* The short message comes first and is received last, so it has to be put aside. */
static plait_status pass_round(life *self)
{
    int next = (self->rank->rank + 1) % LIFE_RANKS;
    int previous = (self->rank->rank + LIFE_RANKS - 1) % LIFE_RANKS;
    plait_request *request = NULL;
    PLAIT_TRY(plait_group_begin());
    plait_send(self->comm, sent, 1, PLAIT_INT32, next, 0, NULL);
    plait_send(self->comm, sent, COUNT, PLAIT_INT32, next, 1, NULL);
    plait_recv(self->comm, got, COUNT, PLAIT_INT32, previous, 1, NULL, NULL);
    PLAIT_TRY(plait_group_end(&request));
    PLAIT_TRY(plait_wait(request));
    PLAIT_TRY(plait_recv(self->comm, got + COUNT, 1, PLAIT_INT32, previous, 0, NULL, NULL));
    EXPECT(self->rank, got[COUNT - 1] == previous + 1 && got[COUNT] == previous + 1);
    return PLAIT_OK;
}

static plait_status work(life *self)
{
    PLAIT_TRY(life_join_by_id(self, LIFE_RANKS));
    PLAIT_TRY(sum(self, self->comm, sent, 1));
    PLAIT_TRY(plait_comm_split(self->comm, 0, 0, &self->child, NULL));
    PLAIT_TRY(plait_alloc(&self->own_memory, sizeof sent, PLAIT_DEVICE_NONE));
    memcpy(self->own_memory, sent, sizeof sent);
    PLAIT_TRY(sum(self, self->child, self->own_memory, COUNT));
    PLAIT_TRY(sum(self, self->comm, sent, COUNT));
    PLAIT_TRY(pass_round(self));
    return plait_barrier(self->comm, NULL);
}

static plait_status mismatch(life *self)
{
    PLAIT_TRY(join_by_file(self));
    plait_status status = sum(self, self->comm, sent, self->rank->rank == 1 ? 2 : 1);
    EXPECT(self->rank, status != PLAIT_OK);
    return status == PLAIT_ERR_MISMATCH ? plait_save_records() : status;
}

static plait_status shrink(life *self)
{
    static const int last = LIFE_RANKS - 1;
    PLAIT_TRY(life_join_by_id(self, LIFE_RANKS));
    uint32_t flags = 1;
    plait_status agreed = plait_comm_agree(self->comm, &flags);
    /* The last rank may hear of the shrink before it has heard of this agreement. */
    if (self->rank->rank == last) {
        return agreed == PLAIT_ERR_EXCLUDED ? PLAIT_OK : agreed;
    }
    PLAIT_TRY(agreed);
    PLAIT_TRY(plait_comm_revoke(self->comm));
    PLAIT_TRY(plait_comm_shrink(self->comm, &last, 1, &self->child, &self->config));
    return sum(self, self->child, sent, 1);
}

/* The lives that set variables come first in a process, so no thread of Plait's reads them yet. */
static void set_variable(life *self, const char *name, const char *value)
{
    EXPECT(self->rank, setenv(name, value, 1) == 0);
}

static void set_number(life *self, const char *name, int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    set_variable(self, name, text);
}

static plait_status launch(life *self)
{
    set_number(self, "RANK", self->rank->rank);
    set_number(self, "WORLD_SIZE", LIFE_RANKS);
    set_variable(self, "MASTER_ADDR", LOOPBACK);
    set_variable(self, "MASTER_PORT", PORT);
    PLAIT_TRY(plait_comm_init_env(&self->comm, &self->config));
    return sum(self, self->comm, sent, 1);
}

/* The members must stop at the same step, and the newcomer quits at its deadline at the latest. */
static plait_status admit_until_one_quits(life *self)
{
    for (int32_t has_quit = 0; !has_quit; sleep_ms(STEP_MS)) {
        PLAIT_TRY(plait_comm_admit(self->comm, &self->child, &self->config));
        if (self->child != NULL) {
            return PLAIT_OK;
        }
        has_quit = has_a_rank_quit(self);
        PLAIT_TRY(
            plait_allreduce(self->comm, &has_quit, &has_quit, 1, PLAIT_INT32, PLAIT_MAX, NULL));
    }
    return PLAIT_ERR_ABORTED;
}

static plait_status admit_at(life *self, const char *entrance)
{
    set_variable(self, "PLAIT_JOIN_AT", entrance);
    if (self->rank->rank == NEWCOMER) {
        set_number(self, "PLAIT_NEWCOMER", 1);
        PLAIT_TRY(plait_comm_init_env(&self->child, &self->config));
    } else {
        PLAIT_TRY(life_join_by_id(self, LIFE_RANKS - 1));
        PLAIT_TRY(admit_until_one_quits(self));
    }
    EXPECT(self->rank, plait_comm_size(self->child) == LIFE_RANKS);
    return sum(self, self->child, sent, 1);
}

static plait_status admit_by_file(life *self)
{
    char entrance[PATH_MAX];
    snprintf(entrance, sizeof entrance, "file:%s/join", self->plan.folder);
    return admit_at(self, entrance);
}

static plait_status admit_at_port(life *self)
{
    set_variable(self, "PLAIT_SECRET", "sesame");
    return admit_at(self, LOOPBACK ":" PORT);
}

static void note_error(life *self, plait_status status, life_end *end)
{
    if (status != PLAIT_OK && end->status == PLAIT_OK) {
        end->status = status;
        snprintf(end->error, sizeof end->error, "%s", plait_last_error());
        rank_add_to_mark(self->rank, MARK_QUITTERS + self->plan.number, 1);
    }
}

static void abort_if_failed(life *self, plait_comm *comm, const life_end *end)
{
    if (end->status != PLAIT_OK && comm != NULL) {
        EXPECT_OK(self->rank, plait_comm_abort(comm));
    }
}

life_end live(test_rank *self, life_plan plan)
{
    static plait_status (*const bodies[LIFE_KINDS])(life *) = {
        work, mismatch, shrink, launch, admit_by_file, admit_at_port, life_work_on_gpu};
    life own = {.rank = self, .plan = plan, .config = PLAIT_CONFIG_INIT};
    own.config.timeout_ms = plan.timeout_ms;
    own.config.device = PLAIT_DEVICE_NONE;
    own.config.gives_up = has_a_rank_quit;
    own.config.context = &own;
    for (size_t i = 0; i < COUNT; i++) {
        sent[i] = self->rank + 1;
    }
    life_end end = {.status = PLAIT_OK};
    note_error(&own, bodies[plan.kind](&own), &end);
    abort_if_failed(&own, own.child, &end);
    abort_if_failed(&own, own.comm, &end);
    note_error(&own, plait_comm_destroy(own.child), &end);
    note_error(&own, plait_comm_destroy(own.comm), &end);
    if (plan.kind == LIFE_GPU) {
        life_clear_gpu(&own);
    }
    note_error(&own, plait_free(own.own_memory), &end);
    return end;
}
