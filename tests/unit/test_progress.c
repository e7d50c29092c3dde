/* The progress thread, on lanes whose one task is done at its first turn. No caller drives them. */
#include "link/shm/arena.h"
#include "progress/lane.h"
#include "support/cmocka.h"
#include "support/random.h"

#define LANES 64
#define TURNS 20000
#define PATIENCE_NS (60 * PLAIT_SECOND)

typedef struct simple_lane {
    plait_lane lane; /* First. */
    _Atomic uint32_t sleepers;
    atomic_bool holds_up; /* A turn lasts for as long as this is set. */
    atomic_bool has_turn;
} simple_lane;

static bool advance(plait_lane *lane)
{
    simple_lane *self = (simple_lane *)lane;
    atomic_store(&self->has_turn, true);
    uint64_t deadline_ns = plait_now_ns() + PATIENCE_NS;
    while (atomic_load(&self->holds_up) && plait_now_ns() < deadline_ns) {
        plait_sleep_ns(PLAIT_MS);
    }
    return atomic_exchange(&lane->pending, 0) != 0;
}

static void patrol(plait_lane *lane, uint64_t now_ns)
{
    (void)lane;
    (void)now_ns;
}

static void open_lane(simple_lane *self)
{
    static const plait_lane_methods methods = {advance, patrol};
    *self = (simple_lane){.lane = {.methods = &methods, .sleepers = &self->sleepers}};
}

static void leave_task(simple_lane *self)
{
    atomic_store(&self->lane.pending, 1);
    plait_progress_hand_over(&self->lane);
}

static void await_idle(const simple_lane *self)
{
    uint64_t deadline_ns = plait_now_ns() + PATIENCE_NS;
    while (!plait_lane_is_idle(&self->lane)) {
        assert_true(plait_now_ns() < deadline_ns);
        plait_sleep_ns(50 * PLAIT_US);
    }
}

static void close_lane(simple_lane *self)
{
    await_idle(self);
    plait_progress_forget(&self->lane);
    assert_int_equal(atomic_load(&self->sleepers), 0);
}

static void a_caller_does_not_wait_for_the_turn_of_another_lane(void **state)
{
    (void)state;
    static simple_lane slow;
    static simple_lane other;
    open_lane(&slow);
    open_lane(&other);
    atomic_store(&slow.holds_up, true);
    leave_task(&slow);
    while (!atomic_load(&slow.has_turn)) {
        plait_sleep_ns(PLAIT_MS);
    }
    leave_task(&other);
    assert_false(plait_lane_is_idle(&slow.lane));
    atomic_store(&slow.holds_up, false);
    close_lane(&slow);
    close_lane(&other);
}

static void no_task_is_missed_while_lanes_come_and_go(void **state)
{
    (void)state;
    static simple_lane lanes[LANES];
    uint64_t seed = 1;
    for (size_t i = 0; i < LANES; i++) {
        open_lane(&lanes[i]);
    }
    for (int turn = 0; turn < TURNS; turn++) {
        simple_lane *chosen = &lanes[random_below(&seed, LANES)];
        if (random_below(&seed, 64) == 0) {
            close_lane(chosen);
            open_lane(chosen);
        }
        leave_task(chosen);
    }
    for (size_t i = 0; i < LANES; i++) {
        close_lane(&lanes[i]);
    }
}

int main(void)
{
    if (plait_arena_open() != PLAIT_OK || plait_progress_start() != PLAIT_OK) {
        return 1;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_caller_does_not_wait_for_the_turn_of_another_lane),
        cmocka_unit_test(no_task_is_missed_while_lanes_come_and_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
