/* The proof: every algorithm, on 1 to 64 ranks and from every root. */
#include "algo/checker.h"
#include "algo/layout.h"
#include "algo/schedule.h"
#include "support/cmocka.h"
#include "support/rank.h"

/* Enough for the pipeline to fill, so that some round runs all stages at once. */
#define FULL_PIPELINE (PLAIT_MAX_STEPS * PLAIT_LAG + 1)

_Static_assert(FULL_PIPELINE <= TASK_CHUNKS, "the checker has too few chunks for this lag");

static plait_step real_steps(plait_algorithm algorithm, plait_shape shape, int index)
{
    return plait_algorithm_step(algorithm, shape, index);
}

static void prove_for_every_root(check plan)
{
    task *job = &plan.job;
    int roots = task_has_root(job->algorithm) ? job->size : 1;

    /* The plain build proves it all. Sanitizers only look for faults in the code that walks. */
    int stride = SANITIZED && job->size > 8 ? job->size - 1 : 1;
    for (job->root = 0; job->root < roots; job->root += stride) {
        finding found = checker_run(&plan);
        if (found.kind != FLAWLESS) {
            fail_msg("%s on %d ranks, root %d: %s", task_name(job->algorithm), job->size, job->root,
                     found.text);
        }
    }
}

static void prove(check plan)
{
    bool wants_to_lend = plan.lends;
    plan.steps = real_steps;
    for (int algorithm = 0; algorithm < PLAIT_ALGORITHM_COUNT; algorithm++) {
        plan.job.algorithm = (plait_algorithm)algorithm;
        plan.lends = wants_to_lend && plait_algorithm_lends_in_place(plan.job.algorithm);
        for (plan.job.size = 1; plan.job.size <= TASK_RANKS; plan.job.size++) {
            prove_for_every_root(plan);
        }
    }
}

static void a_whole_message_arrives(void **state)
{
    (void)state;
    prove((check){.job = {.chunks = 1}});
}

static void a_whole_message_arrives_in_place(void **state)
{
    (void)state;
    prove((check){.job = {.chunks = 1, .in_place = true}, .lends = true});
}

static void the_pipeline_runs_in_bounded_memory_and_in_place(void **state)
{
    (void)state;
    prove((check){.job = {.chunks = FULL_PIPELINE, .in_place = true},
                  .rounds_in_flight = PLAIT_ROUNDS_IN_FLIGHT,
                  .lends = true});
}

static void the_pipeline_carries_uneven_blocks(void **state)
{
    (void)state;
    prove((check){.job = {.chunks = TASK_CHUNKS, .uneven = true},
                  .rounds_in_flight = PLAIT_ROUNDS_IN_FLIGHT});
}

static void the_pipeline_carries_uneven_blocks_in_place(void **state)
{
    (void)state;
    prove((check){.job = {.chunks = TASK_CHUNKS, .uneven = true, .in_place = true},
                  .rounds_in_flight = PLAIT_ROUNDS_IN_FLIGHT,
                  .lends = true});
}

/* The others were proved above. These would pay for a copy that they need not make. */
static void an_algorithm_that_does_not_lend_cannot(void **state)
{
    (void)state;
    for (int algorithm = 0; algorithm < PLAIT_ALGORITHM_COUNT; algorithm++) {
        check plan = {.job = {(plait_algorithm)algorithm, .size = 3, .chunks = 1, .in_place = true},
                      .steps = real_steps,
                      .lends = true};
        bool lends = plait_algorithm_lends_in_place(plan.job.algorithm);
        assert_int_equal(checker_run(&plan).kind, lends ? FLAWLESS : FLAW_LOAN_OVERWRITTEN);
    }
}

static void expect_slices_to_tile(size_t bytes, int size)
{
    plait_layout layout =
        plait_layout_for(PLAIT_ALLREDUCE_TWO_SHOT, plait_layout_even(bytes, 1), size);
    size_t end = 0;
    for (int block = 0; block < size; block++) {
        plait_span slice = plait_layout_block(&layout, block);
        assert_int_equal(slice.offset, end);
        assert_true(slice.bytes == 0 || slice.offset % sizeof(double) == 0);
        end += slice.bytes;
    }
    assert_int_equal(end, bytes);
}

/* The proofs speak of blocks. This ties them to bytes. */
static void slices_cover_each_byte_once_and_split_no_element(void **state)
{
    (void)state;
    for (int size = 1; size <= TASK_RANKS; size++) {
        for (size_t bytes = 0; bytes < (size_t)1 << 40; bytes += 1 + bytes / 8) {
            expect_slices_to_tile(bytes, size);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_whole_message_arrives),
        cmocka_unit_test(a_whole_message_arrives_in_place),
        cmocka_unit_test(the_pipeline_runs_in_bounded_memory_and_in_place),
        cmocka_unit_test(the_pipeline_carries_uneven_blocks),
        cmocka_unit_test(the_pipeline_carries_uneven_blocks_in_place),
        cmocka_unit_test(an_algorithm_that_does_not_lend_cannot),
        cmocka_unit_test(slices_cover_each_byte_once_and_split_no_element),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
