/* The checker is worth something only if it catches algorithms that are wrong. Each of these has
 * one flaw, on three ranks with root 0. */
#include "algo/checker.h"
#include "algo/schedule.h"
#include "support/cmocka.h"

static plait_step intact(plait_algorithm algorithm, plait_shape shape, int index)
{
    return plait_algorithm_step(algorithm, shape, index);
}

static plait_step drops_the_last_contribution(plait_algorithm algorithm, plait_shape shape,
                                              int index)
{
    plait_step step = intact(algorithm, shape, index);
    step.move.from.count -= step.move.reduces;
    return step;
}

static plait_step reduces_the_wrong_slice(plait_algorithm algorithm, plait_shape shape, int index)
{
    plait_step step = intact(algorithm, shape, index);
    step.move.input_block = (shape.rank + 1) % shape.size;
    return step;
}

/* Rank 1 passes on rank 2's contribution in place of its own, and the reverse. */
static plait_step reduces_out_of_order(plait_algorithm algorithm, plait_shape shape, int index)
{
    (void)algorithm;
    if (shape.rank == 0) {
        plait_step sum = plait_kept_as(0, plait_everyones(shape, 0));
        sum.stage = 2;
        return index == 0 ? sum : plait_nothing();
    }
    int other = 3 - shape.rank;
    if (index == 0) {
        return plait_sent_to(plait_only(other), plait_own_input(shape, 0));
    }
    return index == 1 ? plait_sent_to(plait_only(0), plait_message_from(other)) : plait_nothing();
}

static plait_step receives_before_it_sends(plait_algorithm algorithm, plait_shape shape, int index)
{
    plait_step step = intact(algorithm, shape, index < 2 ? 1 - index : index);
    step.stage = 1;
    return step;
}

static plait_step forgets_a_receiver(plait_algorithm algorithm, plait_shape shape, int index)
{
    plait_step step = intact(algorithm, shape, index);
    step.move.to.count -= step.move.to.count > 0;
    return step;
}

static plait_step sends_to_all(plait_algorithm algorithm, plait_shape shape, int index)
{
    plait_step step = intact(algorithm, shape, index);
    return step.move.to.count > 0 ? plait_sent_to(plait_everyone(shape), step) : step;
}

static plait_step forgets_its_own_block(plait_algorithm algorithm, plait_shape shape, int index)
{
    plait_step step = intact(algorithm, shape, index);
    step.move.keeps = false;
    return step;
}

static plait_step keeps_the_wrong_block(plait_algorithm algorithm, plait_shape shape, int index)
{
    plait_step step = intact(algorithm, shape, index);
    step.move.input_block = 0;
    return step;
}

static plait_step writes_over_a_peers_block(plait_algorithm algorithm, plait_shape shape, int index)
{
    plait_step step = intact(algorithm, shape, index);
    step.move.output_block = 0;
    return step;
}

static plait_step writes_out_of_bounds(plait_algorithm algorithm, plait_shape shape, int index)
{
    plait_step step = intact(algorithm, shape, index);
    step.move.output_block++;
    return step;
}

static plait_step skips_a_stage(plait_algorithm algorithm, plait_shape shape, int index)
{
    plait_step step = intact(algorithm, shape, index);
    step.stage *= 2;
    return step;
}

/* Right, unless the output lies on the input: it stores its result and then sends its input. */
static plait_step sends_too_late(plait_algorithm algorithm, plait_shape shape, int index)
{
    (void)algorithm;
    if (index == 2) {
        return plait_nothing();
    }
    bool is_last = shape.rank == shape.size - 1;
    plait_step step = plait_kept_as(0, plait_everyones(shape, 0));
    if (index == (is_last ? 1 : 0)) {
        step = plait_sent_to(plait_everyone(shape), plait_own_input(shape, 0));
    }
    step.stage = is_last ? 1 : 2 * index;
    return step;
}

static void expect_flaw(step_function *steps, plait_algorithm algorithm, flaw expected)
{
    check plan = {.job = {algorithm, .size = 3, .chunks = 1}, .steps = steps};
    finding found = checker_run(&plan);
    if (found.kind != expected) {
        fail_msg("%s: flaw %d, not %d (%s)", task_name(algorithm), found.kind, expected,
                 found.text);
    }
    plan.steps = intact;
    assert_int_equal(checker_run(&plan).kind, FLAWLESS);
}

static void each_flaw_is_found(void **state)
{
    (void)state;
    expect_flaw(drops_the_last_contribution, PLAIT_REDUCE_ONE_SHOT, FLAW_BAD_REDUCTION);
    expect_flaw(reduces_the_wrong_slice, PLAIT_ALLREDUCE_TWO_SHOT, FLAW_BAD_REDUCTION);
    expect_flaw(reduces_out_of_order, PLAIT_ALLREDUCE_ONE_SHOT, FLAW_BAD_REDUCTION);
    expect_flaw(receives_before_it_sends, PLAIT_ALLREDUCE_ONE_SHOT, FLAW_DEADLOCK);
    expect_flaw(forgets_a_receiver, PLAIT_BROADCAST_DIRECT, FLAW_DEADLOCK);
    expect_flaw(sends_to_all, PLAIT_GATHER_DIRECT, FLAW_STRAY_MESSAGE);
    expect_flaw(forgets_its_own_block, PLAIT_ALLGATHER_DIRECT, FLAW_WRONG_RESULT);
    expect_flaw(keeps_the_wrong_block, PLAIT_ALLTOALL_DIRECT, FLAW_WRONG_RESULT);
    expect_flaw(writes_over_a_peers_block, PLAIT_ALLGATHER_DIRECT, FLAW_WRITTEN_TWICE);
    expect_flaw(writes_out_of_bounds, PLAIT_ALLGATHER_DIRECT, FLAW_MALFORMED);
    expect_flaw(skips_a_stage, PLAIT_ALLGATHER_DIRECT, FLAW_MALFORMED);
}

static void reading_an_overwritten_input_is_found(void **state)
{
    (void)state;
    check plan = {.job = {PLAIT_ALLREDUCE_ONE_SHOT, .size = 2, .chunks = 1},
                  .steps = sends_too_late};
    assert_int_equal(checker_run(&plan).kind, FLAWLESS);
    plan.job.in_place = true;
    assert_int_equal(checker_run(&plan).kind, FLAW_BAD_REDUCTION);
}

static void one_round_fewer_in_flight_deadlocks(void **state)
{
    (void)state;
    check plan = {.job = {PLAIT_ALLREDUCE_TWO_SHOT, .size = 3, .chunks = TASK_CHUNKS},
                  .steps = intact,
                  .rounds_in_flight = PLAIT_ROUNDS_IN_FLIGHT - 1};
    assert_int_equal(checker_run(&plan).kind, FLAW_DEADLOCK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_flaw_is_found),
        cmocka_unit_test(reading_an_overwritten_input_is_found),
        cmocka_unit_test(one_round_fewer_in_flight_deadlocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
