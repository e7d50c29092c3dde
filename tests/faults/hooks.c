/* What a binding for another language needs of waits and requests. */
#include "faults/faults.h"

#include <stdatomic.h>
#include <stdlib.h>

static plait_request *start_receive(test_rank *self, plait_comm *comm, int32_t *values)
{
    plait_request *request = NULL;
    plait_options options = PLAIT_OPTIONS_INIT;
    options.request = &request;
    EXPECT_OK(self, plait_recv(comm, values, LONG_COUNT, PLAIT_INT32, 1, 0, NULL, &options));
    return request;
}

static void count_call(void *context)
{
    atomic_fetch_add((atomic_int *)context, 1);
}

static void the_end_of_a_request_is_told(test_rank *self)
{
    static atomic_int ends;
    bool fails = variant_of(self) == 1;
    setenv("PLAIT_PROGRESS_THREAD", variant_of(self) == 2 ? "0" : "1", 1);
    plait_comm *comm = join(self);
    int32_t *values = allocate(self, LONG_COUNT * sizeof *values);
    plait_request *request = self->rank == 0 ? start_receive(self, comm, values) : NULL;
    EXPECT_OK(self, plait_on_done(request, count_call, &ends));
    EXPECT(self, atomic_load(&ends) == 0);
    rank_barrier(self);
    if (self->rank == 1) {
        EXPECT_OK(self, fails ? plait_comm_abort(comm)
                              : plait_send(comm, values, LONG_COUNT, PLAIT_INT32, 0, 0, NULL));
    }
    while (self->rank == 0 && atomic_load(&ends) == 0) {
        sleep_ms(1);
    }
    int done = 0;
    EXPECT(self,
           plait_test(request, &done) == (fails && self->rank == 0 ? PLAIT_ERR_ABORTED : PLAIT_OK));
    EXPECT(self, done);
    EXPECT_OK(self, plait_comm_destroy(comm));
    free(values);
}

static int wakings;

static void abort_at_the_third_waking(void *comm)
{
    if (++wakings == 3) {
        plait_comm_abort(comm);
    }
}

static void a_thread_that_waits_can_give_up(test_rank *self)
{
    plait_comm *comm = join(self);
    if (self->rank == 0) {
        plait_on_wait(abort_at_the_third_waking, comm);
        EXPECT_ERROR(self, plait_barrier(comm, NULL), PLAIT_ERR_ABORTED, "rank 0");
        plait_on_wait(NULL, NULL);
    }
    rank_barrier(self);
    EXPECT_ERROR(self, await_failure(comm), PLAIT_ERR_ABORTED, "rank 0");
    EXPECT_OK(self, plait_comm_destroy(comm));
}

static void without_the_thread_only_a_wait_moves_a_request(test_rank *self)
{
    setenv("PLAIT_PROGRESS_THREAD", self->rank == 0 ? "0" : "1", 1);
    plait_comm *comm = join(self);
    int32_t *values = allocate(self, LONG_COUNT * sizeof *values);
    plait_request *request = self->rank == 0 ? start_receive(self, comm, values) : NULL;
    values[0] = self->rank;
    rank_barrier(self);
    if (self->rank == 0) {
        sleep_ms(SETTLE_MS);
        EXPECT(self, values[0] == 0);
        EXPECT_OK(self, plait_wait(request));
        EXPECT(self, values[0] == 1);
    } else {
        EXPECT_OK(self, plait_send(comm, values, LONG_COUNT, PLAIT_INT32, 0, 0, NULL));
    }
    use_and_destroy(self, comm);
    free(values);
}

const fault_case fault_cases[] = {
    CASE(the_end_of_a_request_is_told, 2, .variants = 3),
    CASE(a_thread_that_waits_can_give_up, 2),
    CASE(without_the_thread_only_a_wait_moves_a_request, 2),
    {0},
};
