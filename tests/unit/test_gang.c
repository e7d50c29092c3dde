/* Lent threads: the parts add up to the whole, and threads that lose time are left alone. */
#include "engine/host/gang.h"

#include "base/clock.h"
#include "support/cmocka.h"
#include "support/fan_out.h"
#include "support/random.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define SOURCES 3
#define MOST_BYTES (128 * PLAIT_KIB)

typedef struct trial {
    plait_gang_work work;
    bool awaits_help;
} trial;

static unsigned char inputs[SOURCES][MOST_BYTES];
static unsigned char wanted[MOST_BYTES + 1];
static unsigned char outputs[2][MOST_BYTES + 1];
static const void *const sources[SOURCES] = {inputs[0], inputs[1], inputs[2]};
static const plait_loops *loops;
static atomic_int parts;

static void sum_and_count(const plait_reduction *reduction)
{
    atomic_fetch_add(&parts, 1);
    loops->reduce[PLAIT_BFLOAT16][PLAIT_AVG](reduction);
}

static void copy_and_count(plait_target first, plait_target second, const void *from, size_t bytes)
{
    atomic_fetch_add(&parts, 1);
    loops->copy(first, second, from, bytes);
}

static void share_until_helped(plait_shift *shift, void *argument)
{
    const trial *self = argument;
    uint64_t deadline_ns = plait_now_ns() + 10 * PLAIT_SECOND;
    do {
        plait_sleep_ns(self->awaits_help ? PLAIT_MS : 0);
        memset(outputs, 0, sizeof outputs);
        atomic_store(&parts, 0);
        plait_shift_share(shift, &self->work);
    } while (self->awaits_help && atomic_load(&parts) < 2 && plait_now_ns() < deadline_ns);
}

static void expect_whole(bool reduces, size_t bytes, bool awaits_help)
{
    plait_reduction whole = {.first = {wanted, false},
                             .sources = sources,
                             .source_count = reduces ? SOURCES : 1,
                             .count = reduces ? bytes / 2 : bytes};
    memset(wanted, 0, sizeof wanted);
    if (reduces) {
        sum_and_count(&whole);
    } else {
        memcpy(wanted, inputs[0], bytes);
    }
    whole.first = (plait_target){outputs[0], false};
    whole.second = (plait_target){outputs[1], true};
    trial self = {{whole, reduces ? sum_and_count : NULL, copy_and_count, reduces}, awaits_help};
    plait_gang_muster(share_until_helped, &self);
    assert_int_equal(atomic_load(&parts) > 1, awaits_help);
    assert_memory_equal(outputs[0], wanted, sizeof wanted);
    assert_memory_equal(outputs[1], wanted, sizeof wanted);
}

static void any_number_of_threads_gives_the_bits_of_one(void **state)
{
    (void)state;
    const int counts[] = {2, 3, 7, MOST_FANNED_OUT};
    int calls = 0;
    for (size_t i = 0; i < PLAIT_COUNT_OF(counts); i++) {
        plait_gang_lend(counts[i], fan_out_to_new_threads, &calls);
        expect_whole(true, MOST_BYTES - 2 * i, true);
        expect_whole(false, MOST_BYTES / 2 + i, true);
    }
    expect_whole(true, 10, false);
    assert_int_equal(calls, 2 * PLAIT_COUNT_OF(counts) + 1);
}

static void threads_that_never_come_are_not_waited_for(void **state)
{
    (void)state;
    int calls = 0;
    plait_gang_lend(4, fan_out_in_turn, &calls);
    expect_whole(true, MOST_BYTES, false);
}

static void fan_out_late(void *calls, int count, plait_part *part, void *work)
{
    plait_sleep_ns(100 * PLAIT_MS);
    fan_out_in_turn(calls, count, part, work);
}

static void do_nothing(plait_shift *shift, void *argument)
{
    (void)shift, (void)argument;
}

/* Before and after one shift. A new thread has a new account. */
static void *note_readiness(void *answers)
{
    bool *is_ready = answers;
    int calls = 0;
    plait_gang_lend(1, fan_out_late, &calls);
    is_ready[0] = plait_gang_is_ready();
    plait_gang_lend(4, NULL, NULL);
    is_ready[1] = plait_gang_is_ready();
    plait_gang_lend(4, fan_out_late, &calls);
    is_ready[2] = plait_gang_is_ready();
    plait_gang_muster(do_nothing, NULL);
    plait_gang_lend(4, fan_out_late, &calls);
    is_ready[3] = plait_gang_is_ready();
    return NULL;
}

static void a_gang_that_loses_time_rests_even_if_lent_again(void **state)
{
    (void)state;
    bool is_ready[4];
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, note_readiness, is_ready), 0);
    pthread_join(thread, NULL);
    assert_memory_equal(is_ready, ((bool[]){false, false, true, false}), sizeof is_ready);
}

static void *lend_and_fork(void *status)
{
    int calls = 0;
    plait_gang_lend(4, fan_out_in_turn, &calls);
    pid_t child = fork();
    if (child == 0) {
        _exit(plait_gang_is_ready());
    }
    if (plait_gang_is_ready()) {
        waitpid(child, status, 0);
    }
    return NULL;
}

static void a_forked_child_has_no_loan(void **state)
{
    (void)state;
    int status = -1;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, lend_and_fork, &status), 0);
    pthread_join(thread, NULL);
    assert_int_equal(status, 0);
}

static int set_up(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (size_t i = 0; i < SOURCES * MOST_BYTES; i++) {
        inputs[i % SOURCES][i / SOURCES] = (unsigned char)random_next(&random);
    }
    return plait_loops_select(PLAIT_SIMD_AUTO, &loops) != PLAIT_OK;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_number_of_threads_gives_the_bits_of_one),
        cmocka_unit_test(threads_that_never_come_are_not_waited_for),
        cmocka_unit_test(a_gang_that_loses_time_rests_even_if_lent_again),
        cmocka_unit_test(a_forked_child_has_no_loan),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
