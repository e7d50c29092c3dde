/* Waits for a rank that is alive but does not come: deadlines, aborts, and what waiting costs. */
#include "faults/faults.h"

#include "faults/process.h"

#include <stdlib.h>
#include <string.h>

#define DEADLINE_MS 150
#define ABSENT(rank) "plait: verdict absent: rank " #rank " (host "

typedef enum wait_kind {
    IN_SHORT_COLLECTIVE,
    IN_LONG_COLLECTIVE,
    IN_RECEIVE,
    IN_RECEIVE_FROM_ANYONE,
    IN_LONG_SEND,
    IN_REQUEST,
    IN_GROUP,
    WAIT_KINDS
} wait_kind;

static plait_status wait_in_request(plait_comm *comm, plait_options options)
{
    plait_request *request = NULL;
    options.request = &request;
    plait_status status = plait_barrier(comm, &options);
    return status == PLAIT_OK ? plait_wait(request) : status;
}

static plait_status wait_in_group(plait_comm *comm, int32_t *values, const plait_options *options)
{
    plait_group_begin();
    plait_send(comm, values, 1, PLAIT_INT32, 1, 0, options);
    plait_recv(comm, values + 1, 1, PLAIT_INT32, 1, 0, NULL, options);
    return plait_group_end(NULL);
}

static plait_status wait_with(plait_comm *comm, wait_kind kind, int32_t *values,
                              const plait_options *options)
{
    switch (kind) {
    case IN_SHORT_COLLECTIVE:
        return plait_allreduce(comm, values, values, 1, PLAIT_INT32, PLAIT_SUM, options);
    case IN_LONG_COLLECTIVE:
        return plait_allreduce(comm, values, values, LONG_COUNT, PLAIT_INT32, PLAIT_SUM, options);
    case IN_RECEIVE:
        return plait_recv(comm, values, 1, PLAIT_INT32, 1, 0, NULL, options);
    case IN_RECEIVE_FROM_ANYONE:
        return plait_recv(comm, values, 1, PLAIT_INT32, PLAIT_ANY_PEER, 0, NULL, options);
    case IN_LONG_SEND:
        return plait_send(comm, values, LONG_COUNT, PLAIT_INT32, 1, 0, options);
    case IN_REQUEST:
        return wait_in_request(comm, *options);
    default:
        return wait_in_group(comm, values, options);
    }
}

static plait_status wait_for_rank_1(test_rank *self, plait_comm *comm, wait_kind kind,
                                    uint64_t timeout_ms)
{
    plait_options options = PLAIT_OPTIONS_INIT;
    options.timeout_ms = timeout_ms;
    int32_t *values = allocate(self, LONG_COUNT * sizeof *values);
    plait_status status = wait_with(comm, kind, values, &options);
    free(values);
    return status;
}

/* ---- Deadlines ------------------------------------------------------------------------------ */

static void expect_deadline(test_rank *self, plait_comm *comm, wait_kind kind, uint64_t timeout_ms)
{
    if (self->rank == 0) {
        uint64_t started_ms = clock_ms();
        note_fault(self);
        EXPECT_ERROR(self, wait_for_rank_1(self, comm, kind, timeout_ms), PLAIT_ERR_TIMEOUT,
                     kind == IN_RECEIVE_FROM_ANYONE ? "timed out" : "rank 1");
        EXPECT(self, clock_ms() - started_ms >= DEADLINE_MS);
        expect_prompt(self);
    }
    EXPECT_ERROR(self, await_failure(comm), PLAIT_ERR_TIMEOUT, "timed out after");
    EXPECT_OK(self, plait_comm_destroy(comm));
}

static void every_wait_ends_at_the_deadline_of_its_call(test_rank *self)
{
    expect_deadline(self, join(self), (wait_kind)variant_of(self), DEADLINE_MS);
}

/* The deadline covers set-up too, which a busy machine may not finish in time. */
static plait_comm *join_in_a_hurry(test_rank *self, const plait_config *config)
{
    for (uint64_t failures = 0;; failures = rank_mark(self, 0)) {
        plait_unique_id id = rank_share_id(self, 0);
        plait_comm *comm = NULL;
        plait_status status = plait_comm_init(&comm, &id, self->rank, self->size, config);
        rank_add_to_mark(self, 0, status != PLAIT_OK);
        rank_barrier(self);
        if (rank_mark(self, 0) == failures) {
            return comm;
        }
        plait_comm_destroy(comm);
    }
}

static void the_config_outranks_the_setting(test_rank *self)
{
    plait_config config = config_with_deadline(DEADLINE_MS);
    setenv("PLAIT_TIMEOUT", "1h", 1);
    expect_deadline(self, join_in_a_hurry(self, &config), IN_SHORT_COLLECTIVE, 0);
}

static void the_setting_gives_the_deadline(test_rank *self)
{
    static const char *const spellings[] = {"150ms", "0.15", " 0.0025 M\r"};
    setenv("PLAIT_TIMEOUT", spellings[variant_of(self)], 1);
    expect_deadline(self, join_in_a_hurry(self, NULL), IN_SHORT_COLLECTIVE, 0);
}

static void a_call_may_outwait_its_communicator(test_rank *self)
{
    plait_config config = config_with_deadline(DEADLINE_MS);
    plait_comm *comm = join_in_a_hurry(self, &config);
    plait_options options = PLAIT_OPTIONS_INIT;
    options.timeout_ms = UINT64_MAX;
    sleep_ms(self->rank == 1 ? 2 * DEADLINE_MS : 0);
    EXPECT_OK(self, plait_barrier(comm, &options));
    EXPECT_OK(self, plait_comm_destroy(comm));
}

static void the_deadline_names_all_who_are_absent(test_rank *self)
{
    plait_comm *comm = join(self);
    plait_request *request = NULL;
    plait_options options = PLAIT_OPTIONS_INIT;
    options.request = &request;
    if (self->rank == 1) {
        EXPECT_OK(self, plait_barrier(comm, &options));
    }
    rank_barrier(self);
    if (self->rank == 0) {
        options.timeout_ms = DEADLINE_MS;
        EXPECT_OK(self, plait_barrier(comm, &options));
    }
    /* Nobody waits in a call: the deadline passes in the background. */
    EXPECT_ERROR(self, await_failure(comm), PLAIT_ERR_TIMEOUT, "ranks 2-3 did not arrive");
    EXPECT(self, plait_wait(request) == (self->rank < 2 ? PLAIT_ERR_TIMEOUT : PLAIT_OK));
    EXPECT_OK(self, plait_comm_destroy(comm));
}

static void a_stopped_rank_is_waited_for_and_not_taken_for_dead(test_rank *self)
{
    plait_comm *comm = join(self);
    rank_barrier(self);
    if (self->rank == 2) {
        freeze(self, 1);
        note_fault(self);
        sleep_ms(SETTLE_MS);
        thaw(self, 1);
    }
    await_fault(self);
    use_and_destroy(self, comm);
}

/* ---- Aborts --------------------------------------------------------------------------------- */

static void abort_soon(test_rank *self, void *comm)
{
    sleep_ms(40);
    note_fault(self);
    EXPECT_OK(self, plait_comm_abort(comm));
    expect_prompt(self);
}

static void an_abort_ends_every_wait_for_a_stopped_peer(test_rank *self)
{
    plait_comm *comm = join(self);
    rank_barrier(self);
    if (self->rank == 0) {
        rank_thread aborter;
        freeze(self, 1);
        rank_thread_start(&aborter, self, abort_soon, comm);
        EXPECT_ERROR(self, wait_for_rank_1(self, comm, (wait_kind)variant_of(self), 0),
                     PLAIT_ERR_ABORTED, "rank 0 aborted");
        rank_thread_join(&aborter);
        EXPECT_OK(self, plait_comm_destroy(comm));
        expect_prompt(self);
        thaw(self, 1);
    } else {
        EXPECT_ERROR(self, await_failure(comm), PLAIT_ERR_ABORTED, "rank 0 aborted");
        EXPECT_OK(self, plait_comm_destroy(comm));
    }
}

static void an_abort_reaches_every_rank(test_rank *self)
{
    plait_comm *comm = join(self);
    rank_barrier(self);
    if (self->rank == 1) {
        abort_soon(self, comm);
    } else {
        wait_kind kind = self->rank % 2 == 0 ? IN_SHORT_COLLECTIVE : IN_LONG_SEND;
        EXPECT_ERROR(self, wait_for_rank_1(self, comm, kind, 0), PLAIT_ERR_ABORTED,
                     "rank 1 aborted");
        expect_prompt(self);
    }
    EXPECT_OK(self, plait_comm_abort(comm));
    EXPECT_ERROR(self, plait_barrier(comm, NULL), PLAIT_ERR_ABORTED, "rank 1 aborted");
    EXPECT_OK(self, plait_comm_destroy(comm));
}

static void wait_to_be_aborted(test_rank *self, void *comm)
{
    char byte = 0;
    EXPECT_ERROR(self, plait_recv(comm, &byte, 1, PLAIT_INT8, 0, 0, NULL, NULL), PLAIT_ERR_ABORTED,
                 "aborted");
    expect_prompt(self);
}

static void an_abort_wakes_every_thread(test_rank *self)
{
    plait_comm *comm = join(self);
    rank_thread waiters[4];
    for (size_t i = 0; i < COUNT_OF(waiters); i++) {
        rank_thread_start(&waiters[i], self, wait_to_be_aborted, comm);
    }
    abort_soon(self, comm);
    for (size_t i = 0; i < COUNT_OF(waiters); i++) {
        rank_thread_join(&waiters[i]);
    }
    EXPECT_OK(self, plait_comm_destroy(comm));
}

static void abort_at_any_moment(test_rank *self, void *comm)
{
    sleep_us(self->seed);
    EXPECT_OK(self, plait_comm_abort(comm));
}

/* The thread that is woken cannot know whether the abort has returned. */
static void the_woken_thread_may_destroy_at_once(test_rank *self)
{
    for (int round = 0; round < 200; round++) {
        plait_comm *comm = join(self);
        rank_thread aborter;
        char byte = 0;
        self->seed = (uint64_t)round;
        rank_thread_start(&aborter, self, abort_at_any_moment, comm);
        EXPECT_ERROR(self, plait_recv(comm, &byte, 1, PLAIT_INT8, 0, 0, NULL, NULL),
                     PLAIT_ERR_ABORTED, "aborted");
        EXPECT_OK(self, plait_comm_destroy(comm));
        rank_thread_join(&aborter);
    }
}

/* A rank reuses its buffer as soon as its call has failed, while peers may be reading it there. */
static plait_status gather_or_spoil(test_rank *self, plait_comm *comm, char *blocks, size_t bytes)
{
    size_t total = bytes * (size_t)self->size;
    char *own = blocks + bytes * (size_t)self->rank;
    memset(blocks, 0, total);
    memset(own, 1, bytes);
    plait_status status = plait_allgather(comm, own, blocks, bytes, PLAIT_INT8, NULL);
    EXPECT(self, status != PLAIT_OK || (blocks[0] == 1 && !memcmp(blocks, blocks + 1, total - 1)));
    memset(own, 2, bytes);
    return status;
}

static void an_abort_in_mid_call_leaves_no_wrong_result(test_rank *self)
{
    void *blocks = NULL;
    EXPECT_OK(self, plait_alloc(&blocks, (size_t)self->size * MIB, PLAIT_DEVICE_NONE));
    for (int round = 0; round < 24; round++) {
        plait_comm *comm = join(self);
        bool aborts = round % self->size == self->rank;
        rank_thread aborter;
        rank_barrier(self);
        if (aborts) {
            self->seed = (uint64_t)round * 97;
            rank_thread_start(&aborter, self, abort_at_any_moment, comm);
        }
        plait_status status = PLAIT_OK;
        while (status == PLAIT_OK) {
            status = gather_or_spoil(self, comm, blocks, MIB >> round % 4 * 4);
        }
        EXPECT_ERROR(self, status, PLAIT_ERR_ABORTED, "aborted");
        if (aborts) {
            rank_thread_join(&aborter);
        }
        EXPECT_OK(self, plait_comm_destroy(comm));
    }
    EXPECT_OK(self, plait_free(blocks));
}

/* ---- The cost of waiting -------------------------------------------------------------------- */

#define GROUPS 8

/* Processor time, so other work on the machine does not count. */
static void expect_idle(test_rank *self)
{
    uint64_t started_ms = clock_ms();
    uint64_t before_us = process_cpu_us();
    sleep_ms(1000);
    double share = (double)(process_cpu_us() - before_us) / 1e3 / (double)(clock_ms() - started_ms);
    if (share > (SANITIZED ? 0.1 : 0.02)) {
        rank_fail(self, "used %.1f%% of a core with nothing to do", 100 * share);
    }
}

static void wait_in_barrier(test_rank *self, void *comm)
{
    EXPECT_OK(self, plait_barrier(comm, NULL));
}

/* Rank 0 sleeps outside Plait, rank 1 waits for it in requests, and rank 2 in blocking calls. */
static void waiting_in_eight_groups_takes_no_core(test_rank *self)
{
    plait_comm *comms[GROUPS];
    plait_request *requests[GROUPS] = {NULL};
    rank_thread waiters[GROUPS];
    for (int i = 0; i < GROUPS; i++) {
        comms[i] = join(self);
    }
    for (int i = 0; i < GROUPS; i++) {
        plait_options options = PLAIT_OPTIONS_INIT;
        options.request = &requests[i];
        if (self->rank == 1) {
            EXPECT_OK(self, plait_barrier(comms[i], &options));
        } else if (self->rank == 2) {
            rank_thread_start(&waiters[i], self, wait_in_barrier, comms[i]);
        }
    }
    sleep_ms(SETTLE_MS);
    expect_idle(self);
    rank_barrier(self);
    for (int i = 0; i < GROUPS; i++) {
        if (self->rank == 0) {
            wait_in_barrier(self, comms[i]);
        } else if (self->rank == 2) {
            rank_thread_join(&waiters[i]);
        }
        EXPECT_OK(self, plait_wait(requests[i]));
        EXPECT_OK(self, plait_comm_destroy(comms[i]));
    }
}

/* Rank 0 has nothing left, and rank 1 an idle communicator. Both have had a call in the background.
 */
static void a_process_with_no_calls_takes_no_core(test_rank *self)
{
    plait_comm *comm = join(self);
    EXPECT_OK(self, wait_for_rank_1(self, comm, IN_REQUEST, 0));
    if (self->rank == 0) {
        EXPECT_OK(self, plait_comm_destroy(comm));
        comm = NULL;
    }
    sleep_ms(50);
    expect_idle(self);
    EXPECT_OK(self, plait_comm_destroy(comm));
}

static void an_abort_keeps_a_failure_that_a_peer_has_posted(test_rank *self)
{
    plait_comm *comm = join(self);
    for (int turn = 0; turn < 2; turn++) {
        rank_barrier(self);
        EXPECT_OK(self, self->rank == turn ? plait_comm_abort(comm) : PLAIT_OK);
    }
    EXPECT_ERROR(self, plait_comm_status(comm), PLAIT_ERR_ABORTED, "rank 0 aborted");
    EXPECT_OK(self, plait_comm_destroy(comm));
}

const fault_case fault_cases[] = {
    CASE(every_wait_ends_at_the_deadline_of_its_call, 2, .variants = WAIT_KINDS, .muted = true),
    CASE(the_config_outranks_the_setting, 2, .muted = true),
    CASE(the_setting_gives_the_deadline, 2, .variants = 3, .muted = true),
    CASE(a_call_may_outwait_its_communicator, 2, .muted = true),
    CASE(the_deadline_names_all_who_are_absent, 4, .threads_too = true, .prints = ABSENT(2)),
    CASE(a_stopped_rank_is_waited_for_and_not_taken_for_dead, 3),
    CASE(an_abort_ends_every_wait_for_a_stopped_peer, 2, .variants = WAIT_KINDS),
    CASE(an_abort_reaches_every_rank, 5, .threads_too = true),
    CASE(an_abort_wakes_every_thread, 1),
    CASE(the_woken_thread_may_destroy_at_once, 1),
    CASE(an_abort_in_mid_call_leaves_no_wrong_result, 3),
    CASE(waiting_in_eight_groups_takes_no_core, 3),
    CASE(a_process_with_no_calls_takes_no_core, 2),
    CASE(an_abort_keeps_a_failure_that_a_peer_has_posted, 2),
    {0},
};
