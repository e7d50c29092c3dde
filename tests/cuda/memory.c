/* What the engine takes of the GPU's memory, and when it gives it back. Free memory is that of the
 * whole GPU, so nothing else may be using it. */
#include "cuda/cases.h"
#include "support/gpu.h"

/* Two whole slabs of pages. */
#define FURTHER_COMMUNICATORS 34

#define LARGE_BYTES (256 * MIB)
#define PATIENCE_MS 5000

/* The driver's own tables grow in such steps. */
#define STEP_BYTES (2 * MIB)

static size_t free_bytes_at_rest(test_rank *self)
{
    rank_barrier(self);
    size_t bytes = gpu_free_bytes();
    rank_barrier(self);
    return bytes;
}

static void expect_taken_within(test_rank *self, size_t free_before, size_t most_for_each_rank)
{
    size_t free_now = free_bytes_at_rest(self);
    size_t taken = free_before > free_now ? free_before - free_now : 0;
    if (taken > (size_t)self->size * most_for_each_rank) {
        rank_fail(self, "%d ranks took %zu KiB, more than %zu KiB each", self->size, taken / KIB,
                  most_for_each_rank / KIB);
    }
}

static void communicators_keep_to_their_budget(batch *work)
{
    test_rank *self = work->self;
    size_t at_first = free_bytes_at_rest(self);
    plait_comm *first = join(self);
    batch_stage(work, first, sum_of(MIB, 1));
    batch_run(work);
    expect_taken_within(self, at_first, 128 * MIB);

    size_t with_one = free_bytes_at_rest(self);
    for (int round = 0; round < 2; round++) {
        plait_comm *further[FURTHER_COMMUNICATORS];
        for (int i = 0; i < FURTHER_COMMUNICATORS; i++) {
            further[i] = join(self);
        }
        expect_taken_within(self, with_one, FURTHER_COMMUNICATORS * (256 * KIB) + STEP_BYTES);
        batch_stage(work, further[FURTHER_COMMUNICATORS - 1], sum_of(1000, 2));
        batch_run(work);
        for (int i = 0; i < FURTHER_COMMUNICATORS; i++) {
            part(self, further[i]);
        }
    }
    part(self, first);
}

/* Peers unmap it without making a further call. */
static void a_freed_buffer_returns_to_the_gpu(batch *work)
{
    test_rank *self = work->self;
    plait_comm *comm = join(self);
    size_t before = free_bytes_at_rest(self);
    void *large = NULL;
    EXPECT_OK(self, plait_alloc(&large, LARGE_BYTES, 0));
    rank_barrier(self);
    plait_options options = PLAIT_OPTIONS_INIT;
    options.stream = work->stream;
    for (int i = 0; i < 5; i++) {
        EXPECT_OK(self, plait_allreduce(comm, large, large, MIB, PLAIT_INT8, PLAIT_OR, &options));
        EXPECT(self, gpu_stream_wait(work->stream) == 0);
        sleep_ms(20);
    }
    rank_barrier(self);
    EXPECT_OK(self, plait_free(large));
    uint64_t until_ms = clock_ms() + PATIENCE_MS;
    while (gpu_free_bytes() + LARGE_BYTES / 2 < before && clock_ms() < until_ms) {
        sleep_ms(5);
    }
    expect_taken_within(self, before, LARGE_BYTES / 8);
    part(self, comm);
}

static void too_large_a_buffer_is_refused(batch *work)
{
    void *memory = work;
    EXPECT_ERROR(work->self, plait_alloc(&memory, (size_t)1 << 42, 0), PLAIT_ERR_MEMORY,
                 "4398046511104 bytes on GPU 0");
    EXPECT_ERROR(work->self, plait_alloc(&memory, SIZE_MAX, 0), PLAIT_ERR_MEMORY, "on GPU 0");
    EXPECT_ERROR(work->self, plait_alloc(&memory, 1, 999), PLAIT_ERR_ARGUMENT, "device is 999");
    EXPECT(work->self, memory == NULL);
}

const gpu_case memory_cases[] = {
    GPU_CASE(communicators_keep_to_their_budget),
    GPU_CASE(a_freed_buffer_returns_to_the_gpu),
    GPU_CASE(too_large_a_buffer_is_refused),
    {0},
};

/* Calls go on while peers map the buffers, so some ranks lend and others do not yet. */
void own_buffers_come_to_be_used_in_place(test_rank *self)
{
    batch *work = batch_open(self, true, ARENA_BYTES);
    plait_comm *comm = join(self);
    for (uint64_t round = 0; round < 4; round++) {
        for (call_kind kind = 0; kind < DATA_COLLECTIVES; kind++) {
            call what = sum_of(60000, round);
            what.kind = kind;
            what.in_place = SOMEWHERE;
            what.own_memory = EVERYWHERE;
            batch_stage(work, comm, what);
        }
        batch_run(work);
        sleep_ms(100);
    }
    part(self, comm);
    batch_close(work);
}

/* The others have launched all calls when they hear of the buffer of rank 0. */
void no_buffer_is_lent_to_a_call_launched_before_its_mapping(test_rank *self)
{
    batch *work = batch_open(self, true, ARENA_BYTES);
    plait_comm *comm = join(self);
    for (uint64_t seed = 0; seed < 3; seed++) {
        call what = sum_of(60000, seed);
        what.own_memory = self->rank == 0 ? EVERYWHERE : NOWHERE;
        batch_stage(work, comm, what);
    }
    batch_upload(work);
    if (self->rank == 0) {
        rank_await_mark(self, 0, RANKS - 1);
    }
    for (int i = 0; i < work->count; i++) {
        batch_issue(work, &work->calls[i], NULL);
        sleep_ms(self->rank == 0 ? 100 : 0);
    }
    rank_add_to_mark(self, 0, self->rank != 0);
    batch_finish(work);
    part(self, comm);
    batch_close(work);
}
