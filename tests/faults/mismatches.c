/* Ranks that make calls which differ: an error that names the odd one, and never a hang, a wrong
 * result or a write out of bounds. */
#include "faults/faults.h"

#include "support/batch.h"
#include "support/random.h"

#define ODD_RANK 2
#define VERDICT(rank) "plait: verdict mismatch: rank " #rank " (host "

/* ---- The wording ---------------------------------------------------------------------------- */

typedef struct disagreement {
    call odd;
    call usual;
    const char *error;
} disagreement;

#define INTS(collective, elements, ...)                                         \
    {                                                                           \
        .kind = collective, .type = PLAIT_INT32, .count = elements, __VA_ARGS__ \
    }

static const disagreement disagreements[] = {
    {INTS(ALLREDUCE, 1000), INTS(ALLREDUCE, 998),
     "rank 2 called allreduce(1000 x int32, sum); ranks 0-1,3 called allreduce(998 x int32, sum); "
     "the count differs"},
    {INTS(ALLREDUCE, 0), INTS(ALLREDUCE, 300000),
     "rank 2 called allreduce(0 x int32, sum); ranks 0-1,3 called allreduce(300000 x int32, sum); "
     "the count differs"},
    {{.kind = ALLREDUCE, .type = PLAIT_FLOAT32, .count = 8},
     INTS(ALLREDUCE, 8),
     "rank 2 called allreduce(8 x float32, sum); ranks 0-1,3 called allreduce(8 x int32, sum); "
     "the type differs"},
    {INTS(ALLREDUCE, 8, .op = PLAIT_MAX), INTS(ALLREDUCE, 8),
     "rank 2 called allreduce(8 x int32, max); ranks 0-1,3 called allreduce(8 x int32, sum); "
     "the operator differs"},
    {INTS(BROADCAST, 8, .root = 2), INTS(BROADCAST, 8),
     "rank 2 called broadcast(8 x int32, root 2); ranks 0-1,3 called broadcast(8 x int32, root 0); "
     "the root differs"},
    {INTS(REDUCE, 8, .root = 0), INTS(REDUCE, 8, .root = 2),
     "rank 2 called reduce(8 x int32, sum, root 0); ranks 0-1,3 called reduce(8 x int32, sum, "
     "root 2); the root differs"},
    {INTS(ALLGATHER, 8), INTS(ALLTOALL, 8),
     "rank 2 called allgather(8 x int32); ranks 0-1,3 called alltoall(8 x int32); "
     "the collective differs"},
    {INTS(BARRIER, 0), INTS(REDUCE_SCATTER, 8),
     "rank 2 called barrier(); ranks 0-1,3 called reduce_scatter(8 x int32, sum); "
     "the collective differs"},
    {INTS(SCATTER, 8, .root = 1), INTS(GATHER, 8, .root = 1),
     "rank 2 called scatter(8 x int32, root 1); ranks 0-1,3 called gather(8 x int32, root 1); "
     "the collective differs"},
};

/* A rank that only sends may be done with the call, and then learns at its next. */
static plait_status then_barrier(plait_comm *comm, plait_status status)
{
    return status == PLAIT_OK ? plait_barrier(comm, NULL) : status;
}

static void check_outcome(test_rank *self, const staged_call *staged, plait_status status)
{
    if (status == PLAIT_OK) {
        call_check_result(self, staged);
    } else {
        call_check_guards(self, staged);
    }
}

static void expect_failed_for_good(test_rank *self, plait_comm *comm, const char *error)
{
    EXPECT_ERROR(self, plait_barrier(comm, NULL), PLAIT_ERR_MISMATCH, error);
    EXPECT_ERROR(self, plait_send(comm, "", 1, PLAIT_INT8, 0, 0, NULL), PLAIT_ERR_MISMATCH, error);
    EXPECT_ERROR(self, plait_comm_status(comm), PLAIT_ERR_MISMATCH, error);
    EXPECT_OK(self, plait_comm_destroy(comm));
}

static void the_error_names_the_ranks_their_calls_and_the_field(test_rank *self)
{
    batch *work = batch_open(self, false, 4 * MIB);
    for (size_t i = 0; i < COUNT_OF(disagreements); i++) {
        const disagreement *row = &disagreements[i];
        plait_comm *comm = join(self);
        staged_call *staged =
            batch_stage(work, comm, self->rank == ODD_RANK ? row->odd : row->usual);
        rank_barrier(self);
        plait_status status = call_issue(self, staged, NULL);
        EXPECT_ERROR(self, then_barrier(comm, status), PLAIT_ERR_MISMATCH, row->error);
        check_outcome(self, staged, status);
        batch_discard(work);
        expect_failed_for_good(self, comm, row->error);
    }
    batch_close(work);
}

static void rank_zero_can_be_the_odd_one(test_rank *self)
{
    plait_comm *comm = join(self);
    EXPECT_ERROR(self, sum_ranks(self, comm, self->rank == 0 ? 5 : 6), PLAIT_ERR_MISMATCH,
                 "rank 0 called allreduce(5 x int32, sum); ranks 1-2 called allreduce(6 x");
    EXPECT_OK(self, plait_comm_destroy(comm));
}

static void every_party_is_listed(test_rank *self)
{
    static const size_t counts[] = {7, 8, 7, 9, 8, 7};
    plait_comm *comm = join(self);
    EXPECT_ERROR(self, sum_ranks(self, comm, counts[self->rank]), PLAIT_ERR_MISMATCH,
                 "rank 3 called allreduce(9 x int32, sum); ranks 0,2,5 called allreduce(7 x int32, "
                 "sum); ranks 1,4 called allreduce(8 x int32, sum)");
    EXPECT_OK(self, plait_comm_destroy(comm));
}

/* ---- Calls that differ at random ------------------------------------------------------------ */

#define SIDE_BY_SIDE 12
#define RANDOM_ROUNDS (SANITIZED ? 3 : 12)

static bool has_root(call_kind kind)
{
    return kind == REDUCE || kind == BROADCAST || kind == GATHER || kind == SCATTER;
}

static bool is_uneven(call_kind kind)
{
    return kind == ALLGATHERV || kind == REDUCE_SCATTERV || kind == ALLTOALLV;
}

static size_t draw_count(uint64_t *random, int size)
{
    return random_below(random, ((size_t)1 << random_below(random, 18)) / (size_t)size + 1);
}

static call draw_call(uint64_t *random, int size)
{
    call drawn = {.type = PLAIT_INT32, .misaligned = SOMEWHERE, .own_memory = SOMEWHERE};
    drawn.kind = (call_kind)random_below(random, DATA_COLLECTIVES);
    drawn.count = draw_count(random, size);
    drawn.root = (int)random_below(random, (size_t)size);
    drawn.in_place = random_below(random, 4) == 0 ? EVERYWHERE : NOWHERE;
    drawn.seed = random_next(random);
    return drawn;
}

/* Changes one field that the collective has, and returns how the error speaks of it. */
static const char *alter(call *what, uint64_t *random, int size)
{
    size_t choice = random_below(random, 6);
    if (choice < 2 && !is_uneven(what->kind)) {
        size_t other = choice == 0 ? what->count : draw_count(random, size);
        what->count = other + (other == what->count);
        return "the count differs";
    }
    if (choice == 2 && call_reduces(what->kind)) {
        what->op = PLAIT_XOR;
        return "the operator differs";
    }
    if (choice == 3 && has_root(what->kind)) {
        what->root = (what->root + 1) % size;
        return "the root differs";
    }
    if (choice == 4) {
        what->type = random_below(random, 2) == 0 ? PLAIT_UINT32 : PLAIT_INT64;
        return "the type differs";
    }
    what->kind = (what->kind + 1 + random_below(random, BARRIER)) % (BARRIER + 1);
    return "the collective differs";
}

typedef struct trial {
    plait_comm *comm;
    staged_call *staged;
    plait_status issued; /* An error if the others had their verdict before this rank came. */
    plait_request *request;
    int odd_rank;
    const char *field;
} trial;

static trial prepare_trial(test_rank *self, batch *work, uint64_t *random)
{
    trial made = {.comm = join(self), .odd_rank = (int)random_below(random, (size_t)self->size)};
    call usual = draw_call(random, self->size);
    call odd = usual;
    made.field = alter(&odd, random, self->size);
    made.staged = batch_stage(work, made.comm, self->rank == made.odd_rank ? odd : usual);
    return made;
}

static void judge_trial(test_rank *self, const trial *tried)
{
    plait_status status =
        tried->issued != PLAIT_OK ? plait_comm_status(tried->comm) : plait_wait(tried->request);
    check_outcome(self, tried->staged, status);
    EXPECT_ERROR(self, then_barrier(tried->comm, status), PLAIT_ERR_MISMATCH, tried->field);
    EXPECT_ERROR(self, plait_comm_status(tried->comm), PLAIT_ERR_MISMATCH,
                 text_of("rank %d called", tried->odd_rank));
    EXPECT_OK(self, plait_comm_destroy(tried->comm));
}

/* A verdict takes a moment, so several communicators wait for theirs together. */
static void random_differences_are_caught_and_harm_no_memory(test_rank *self)
{
    batch *work = batch_open(self, false, SIDE_BY_SIDE * 3 * MIB);
    uint64_t random = self->seed + (uint64_t)self->size;
    for (int round = 0; round < RANDOM_ROUNDS; round++) {
        trial trials[SIDE_BY_SIDE];
        for (int i = 0; i < SIDE_BY_SIDE; i++) {
            trials[i] = prepare_trial(self, work, &random);
        }
        rank_barrier(self);
        for (int i = 0; i < SIDE_BY_SIDE; i++) {
            trials[i].issued = call_issue(self, trials[i].staged, &trials[i].request);
        }
        for (int i = 0; i < SIDE_BY_SIDE; i++) {
            judge_trial(self, &trials[i]);
        }
        batch_discard(work);
    }
    batch_close(work);
}

/* ---- Calls out of step ---------------------------------------------------------------------- */

/* Calls are numbered as the user counts them. */
static void a_skipped_call_is_found_where_it_first_shows(test_rank *self)
{
    plait_comm *comm = join(self);
    plait_status status = PLAIT_OK;
    for (size_t step = 1; step <= 9 && status == PLAIT_OK; step++) {
        if (self->rank != ODD_RANK || step != 5) {
            status = sum_ranks(self, comm, 100 + step);
        }
    }
    EXPECT_ERROR(self, status, PLAIT_ERR_MISMATCH,
                 "rank 2 called allreduce(106 x int32, sum); ranks 0-1,3 called allreduce(105 x "
                 "int32, sum); the count differs, in host call 5");
    EXPECT_OK(self, plait_comm_destroy(comm));
}

static void a_rank_that_runs_far_ahead_is_still_named(test_rank *self)
{
    plait_comm *comm = join(self);
    int32_t values[2] = {0};
    plait_status status = PLAIT_OK;
    for (int step = 0; step < 1000 && status == PLAIT_OK; step++) {
        size_t count = self->rank == ODD_RANK && step == 3 ? 2 : 1;
        status = plait_reduce(comm, values, values, count, PLAIT_INT32, PLAIT_SUM, 0, NULL);
        if (self->rank == 0 && step == 0) {
            sleep_ms(100);
        }
    }
    EXPECT_ERROR(self, status, PLAIT_ERR_MISMATCH, "rank 2 called reduce(2 x int32, sum, root 0)");
    EXPECT_OK(self, plait_comm_destroy(comm));
}

/* Each rank takes itself for the root, so each only sends. */
static void a_difference_that_nobody_waits_for_is_found(test_rank *self)
{
    plait_comm *comm = join(self);
    int32_t value = 0;
    plait_status status = plait_broadcast(comm, &value, &value, 1, PLAIT_INT32, self->rank, NULL);
    if (variant_of(self) == 0) {
        EXPECT_ERROR(self, await_failure(comm), PLAIT_ERR_MISMATCH, "the root differs");
        EXPECT_OK(self, plait_comm_destroy(comm));
        return;
    }
    rank_barrier(self);
    plait_status last = plait_comm_destroy(comm);
    EXPECT_ERROR(self, status != PLAIT_OK ? status : last, PLAIT_ERR_MISMATCH, "the root differs");
}

/* The root only sends, and has left before the others make their call. */
static void a_rank_that_has_left_can_still_be_the_odd_one(test_rank *self)
{
    plait_comm *comm = join(self);
    int32_t values[2] = {0};
    if (self->rank == ODD_RANK) {
        EXPECT_OK(self, plait_broadcast(comm, values, values, 2, PLAIT_INT32, ODD_RANK, NULL));
        EXPECT_OK(self, plait_comm_destroy(comm));
        rank_barrier(self);
        return;
    }
    rank_barrier(self);
    EXPECT_ERROR(self, plait_broadcast(comm, NULL, values, 1, PLAIT_INT32, ODD_RANK, NULL),
                 PLAIT_ERR_MISMATCH,
                 "rank 2 called broadcast(2 x int32, root 2); ranks 0-1 called");
    EXPECT_OK(self, plait_comm_destroy(comm));
}

static void a_rank_that_has_not_come_delays_no_verdict(test_rank *self)
{
    plait_comm *comm = join(self);
    if (self->rank == 3) {
        rank_await_mark(self, 0, 3);
    }
    EXPECT_ERROR(self, sum_ranks(self, comm, self->rank == ODD_RANK ? 2 : 1), PLAIT_ERR_MISMATCH,
                 "rank 2 called allreduce(2 x int32, sum); ranks 0-1 called");
    rank_add_to_mark(self, 0, 1);
    EXPECT_OK(self, plait_comm_destroy(comm));
}

static void a_split_is_a_collective_like_any_other(test_rank *self)
{
    plait_comm *comm = join(self);
    plait_comm *child = NULL;
    plait_status status = self->rank == ODD_RANK ? plait_comm_split(comm, 0, 0, &child, NULL)
                                                 : plait_barrier(comm, NULL);
    EXPECT_ERROR(self, status, PLAIT_ERR_MISMATCH,
                 "rank 2 called comm_split(); ranks 0-1 called barrier()");
    EXPECT(self, child == NULL);
    EXPECT_OK(self, plait_comm_destroy(comm));
}

static void other_communicators_are_unharmed(test_rank *self)
{
    plait_comm *parent = join(self);
    plait_comm *child = NULL;
    EXPECT_OK(self, plait_comm_split(parent, 0, 0, &child, NULL));
    EXPECT_ERROR(self, sum_ranks(self, child, self->rank == ODD_RANK ? 300000 : 400000),
                 PLAIT_ERR_MISMATCH, "rank 2 called");
    EXPECT_OK(self, sum_ranks(self, parent, 400000));
    EXPECT_OK(self, plait_comm_destroy(child));
    use_and_destroy(self, parent);
}

/* ---- Arrays of counts ----------------------------------------------------------------------- */

static void counts_with_the_same_sum_can_differ(test_rank *self)
{
    static const size_t usual[] = {1, 2, 3};
    static const size_t odd[] = {2, 1, 3};
    const size_t *counts = self->rank == ODD_RANK ? odd : usual;
    int32_t send[6] = {0};
    int32_t recv[6];
    plait_comm *comm = join(self);
    plait_status status =
        variant_of(self) == 0
            ? plait_allgatherv(comm, send, recv, counts, NULL, PLAIT_INT32, NULL)
            : plait_reduce_scatterv(comm, send, recv, counts, NULL, PLAIT_INT32, PLAIT_SUM, NULL);
    EXPECT_ERROR(self, status, PLAIT_ERR_MISMATCH, "the counts differ");
    expect_failed_for_good(self, comm, "rank 2 called");
}

/* ---- Messages of another length than expected ----------------------------------------------- */

static const struct {
    size_t sent;
    size_t expected;
} lengths[] = {
    {1000, 998},      {998, 1000}, {1, 0},      {0, 1},           {300000, 299999},
    {300000, 300001}, {300000, 1}, {1, 300000}, {262144, 131072}, {131072, 262144},
};

static void alltoallv_compares_each_pair(test_rank *self)
{
    arena pool = arena_open(self, variant_of(self) == 0 ? MEMORY_HOST : MEMORY_HOST_OWN, 4 * MIB);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        size_t sends[] = {1, 1, self->rank == 0 ? lengths[i].sent : 1};
        size_t receives[] = {self->rank == 2 ? lengths[i].expected : 1, 1, 1};
        pool.used = 0;
        buffer send = arena_take(&pool, (2 + sends[2]) * sizeof(int32_t), 0);
        buffer recv = arena_take(&pool, (2 + receives[0]) * sizeof(int32_t), 0);
        plait_comm *comm = join(self);
        plait_status status = plait_alltoallv(comm, send.memory, sends, NULL, recv.memory, receives,
                                              NULL, PLAIT_INT32, NULL);
        EXPECT(self, self->rank != 2 || status != PLAIT_OK);
        EXPECT_ERROR(self, then_barrier(comm, status), PLAIT_ERR_MISMATCH,
                     text_of("rank 2 called alltoallv(%zu x int32, from rank 0); rank 0 called "
                             "alltoallv(%zu x int32, to rank 2); the count differs",
                             lengths[i].expected, lengths[i].sent));
        buffer_check_guards(self, recv, "recv");
        EXPECT_OK(self, plait_comm_destroy(comm));
    }
    arena_close(&pool);
}

static void alltoallv_compares_a_rank_with_itself(test_rank *self)
{
    const size_t sends[] = {1, 1, self->rank == ODD_RANK ? 2 : 1};
    const size_t receives[] = {1, 1, 1};
    int32_t send[4] = {0};
    int32_t recv[3];
    plait_comm *comm = join(self);
    rank_barrier(self);
    EXPECT_ERROR(self,
                 plait_alltoallv(comm, send, sends, NULL, recv, receives, NULL, PLAIT_INT32, NULL),
                 PLAIT_ERR_MISMATCH, "alltoallv(2 x int32, to rank 2)");
    EXPECT_OK(self, plait_comm_destroy(comm));
}

static void a_receive_of_another_length_gives_both(test_rank *self)
{
    arena pool = arena_open(self, variant_of(self) == 0 ? MEMORY_HOST : MEMORY_HOST_OWN, 4 * MIB);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        size_t count = self->rank == 0 ? lengths[i].sent : lengths[i].expected;
        pool.used = 0;
        buffer message = arena_take(&pool, count * sizeof(int32_t), 0);
        plait_comm *comm = join(self);
        plait_status status = PLAIT_OK;
        if (self->rank == 0) {
            status = plait_send(comm, message.memory, count, PLAIT_INT32, 2, 7, NULL);
        } else if (self->rank == 2) {
            status = plait_recv(comm, message.memory, count, PLAIT_INT32, 0, 7, NULL, NULL);
            EXPECT(self, status != PLAIT_OK);
        }
        EXPECT_ERROR(self, then_barrier(comm, status), PLAIT_ERR_MISMATCH,
                     text_of("rank 2 called recv(%zu x int32, from rank 0, tag 7); rank 0 called "
                             "send(%zu x int32, to rank 2, tag 7); the count differs",
                             lengths[i].expected, lengths[i].sent));
        buffer_check_guards(self, message, "the message");
        EXPECT_OK(self, plait_comm_destroy(comm));
    }
    arena_close(&pool);
}

static void an_envelope_excuses_no_longer_message_and_no_other_type(test_rank *self)
{
    bool longer = variant_of(self) == 0;
    int32_t values[4] = {0};
    plait_envelope envelope;
    plait_comm *comm = join(self);
    plait_status status = self->rank == 0
                              ? plait_send(comm, values, longer ? 4 : 3,
                                           longer ? PLAIT_INT32 : PLAIT_FLOAT32, 1, 0, NULL)
                              : plait_recv(comm, values, 3, PLAIT_INT32, PLAIT_ANY_PEER,
                                           PLAIT_ANY_TAG, &envelope, NULL);
    EXPECT_ERROR(self, then_barrier(comm, status), PLAIT_ERR_MISMATCH,
                 longer ? "send(4 x int32, to rank 1, tag 0); the count differs"
                        : "send(3 x float32, to rank 1, tag 0); the type differs");
    EXPECT_OK(self, plait_comm_destroy(comm));
}

const fault_case fault_cases[] = {
    CASE(the_error_names_the_ranks_their_calls_and_the_field, 4, .threads_too = true,
         .prints = VERDICT(2), .lines = COUNT_OF(disagreements)),
    CASE(rank_zero_can_be_the_odd_one, 3, .prints = VERDICT(0)),
    CASE(every_party_is_listed, 6, .prints = VERDICT(3)),
    CASE(random_differences_are_caught_and_harm_no_memory, 2, .muted = true),
    CASE(random_differences_are_caught_and_harm_no_memory, 3, .muted = true, .threads_too = true),
    CASE(random_differences_are_caught_and_harm_no_memory, 5, .muted = true),
    CASE(a_skipped_call_is_found_where_it_first_shows, 4, .prints = VERDICT(2)),
    CASE(a_rank_that_runs_far_ahead_is_still_named, 3, .prints = VERDICT(2)),
    CASE(a_difference_that_nobody_waits_for_is_found, 2, .variants = 2, .prints = VERDICT(1)),
    CASE(a_rank_that_has_left_can_still_be_the_odd_one, 3, .prints = VERDICT(2)),
    CASE(a_rank_that_has_not_come_delays_no_verdict, 4, .prints = VERDICT(2)),
    CASE(a_split_is_a_collective_like_any_other, 3, .prints = VERDICT(2)),
    CASE(other_communicators_are_unharmed, 3, .threads_too = true, .prints = VERDICT(2)),
    CASE(counts_with_the_same_sum_can_differ, 3, .variants = 2, .prints = VERDICT(2)),
    CASE(alltoallv_compares_each_pair, 3, .variants = 2, .prints = VERDICT(2),
         .lines = COUNT_OF(lengths)),
    CASE(alltoallv_compares_a_rank_with_itself, 3, .prints = VERDICT(2)),
    CASE(a_receive_of_another_length_gives_both, 3, .variants = 2, .prints = VERDICT(2),
         .lines = COUNT_OF(lengths)),
    CASE(an_envelope_excuses_no_longer_message_and_no_other_type, 2, .variants = 2,
         .threads_too = true, .prints = VERDICT(1)),
    {0},
};
