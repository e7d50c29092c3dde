/* The record of calls, from marks that the test writes in the place of a GPU. */
#include "engine/nvidia/tracker.h"
#include "support/cmocka.h"

#include <stdlib.h>

static const plait_call sum = {.signature = {.collective = PLAIT_ALLREDUCE, .count = 1}};
static const plait_call *const two_sums[] = {&sum, &sum};

static struct {
    plait_nvidia_marks marks;
    plait_nvidia_slate slate;
    plait_nvidia_occupancy occupancy;
    plait_pace pace;
    plait_nvidia_tracker tracker;
    uint64_t events;
    uint64_t reached;
    bool awaits_lookout;
} bench;

uint64_t __wrap_plait_nvidia_beacons_next_look(const plait_nvidia_beacons *beacons)
{
    (void)beacons;
    return 1;
}

bool __wrap_plait_nvidia_beacons_owe_look(const plait_nvidia_beacons *beacons, uint64_t look)
{
    (void)beacons, (void)look;
    return bench.awaits_lookout;
}

/* The counts start just short of where they wrap. */
static int set_up(void **state)
{
    (void)state;
    memset(&bench, 0, sizeof bench);
    bench.events = (1U << PLAIT_NVIDIA_NUMBER_BITS) - 3;
    bench.reached = (1U << PLAIT_NVIDIA_REACHED_BITS) - 3;
    for (uint64_t number = bench.events - PLAIT_NVIDIA_EVENTS + 1; number <= bench.events;
         number++) {
        bench.marks.events[number % PLAIT_NVIDIA_EVENTS] =
            number << (PLAIT_NVIDIA_REACHED_BITS + PLAIT_NVIDIA_TAG_BITS);
    }
    bench.slate = (plait_nvidia_slate){.marks = &bench.marks,
                                       .batches = UINT32_MAX / 4 - 1,
                                       .events_read = bench.events,
                                       .collectives_reached = bench.reached};
    plait_nvidia_tracker_start(&bench.tracker, &bench.slate, &bench.occupancy, &bench.pace, true);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    plait_nvidia_tracker_freeze(&bench.tracker, plait_now_ns());
    for (size_t i = 0; i < bench.tracker.capture_room; i++) {
        free(bench.tracker.captures[i]);
    }
    plait_nvidia_tracker_free(&bench.tracker);
    return (int)bench.occupancy.running;
}

static void mark(uint64_t number, plait_nvidia_stage stage)
{
    bench.marks.slots[number % PLAIT_NVIDIA_SLOTS] = (uint32_t)(number << 2 | stage);
}

static void note_event(const plait_nvidia_capture *capture, plait_nvidia_stage stage)
{
    bench.reached += stage == PLAIT_NVIDIA_REACHED ? capture->collectives : 0;
    uint64_t event = ++bench.events << PLAIT_NVIDIA_REACHED_BITS |
                     plait_low_bits(bench.reached, PLAIT_NVIDIA_REACHED_BITS);
    bench.marks.events[bench.events % PLAIT_NVIDIA_EVENTS] =
        event << PLAIT_NVIDIA_TAG_BITS | capture->number << 1 | (stage == PLAIT_NVIDIA_LEFT);
}

static void replay(const plait_nvidia_capture *capture, size_t times)
{
    for (size_t i = 0; i < times; i++) {
        note_event(capture, PLAIT_NVIDIA_REACHED);
        note_event(capture, PLAIT_NVIDIA_LEFT);
    }
}

static void assert_counts(uint64_t started, uint64_t ended)
{
    plait_nvidia_tracker_look(&bench.tracker, plait_now_ns());
    assert_int_equal(bench.tracker.ledger.columns[0].started, started);
    assert_int_equal(bench.tracker.ledger.columns[0].ended, ended);
}

static uint64_t running_number(void)
{
    return plait_nvidia_tracker_oldest(&bench.tracker)->lines[0].call.number;
}

static void a_batch_on_a_free_stream_waits_for_one_on_a_stalled_stream(void **state)
{
    (void)state;
    uint64_t first = plait_nvidia_tracker_add(&bench.tracker, two_sums, 2, 2);
    uint64_t second = plait_nvidia_tracker_add(&bench.tracker, two_sums, 1, 3);
    mark(second, PLAIT_NVIDIA_REACHED);
    assert_counts(0, 0);
    mark(first, PLAIT_NVIDIA_LEFT);
    assert_counts(3, 2);
    assert_int_equal(running_number(), 3);
}

static void a_call_that_runs_after_replays_has_the_last_number(void **state)
{
    (void)state;
    replay(plait_nvidia_tracker_capture(&bench.tracker, two_sums, 2), 5);
    mark(plait_nvidia_tracker_add(&bench.tracker, two_sums, 1, 3), PLAIT_NVIDIA_REACHED);
    assert_counts(11, 10);
    assert_int_equal(running_number(), 11);
}

static void so_has_a_replay_that_is_seen_before_the_end_of_an_earlier_call(void **state)
{
    (void)state;
    plait_nvidia_capture *capture = plait_nvidia_tracker_capture(&bench.tracker, two_sums, 1);
    uint64_t earlier = plait_nvidia_tracker_add(&bench.tracker, two_sums, 2, 2);
    note_event(capture, PLAIT_NVIDIA_REACHED);
    bench.awaits_lookout = true;
    assert_counts(0, 0);
    mark(earlier, PLAIT_NVIDIA_LEFT);
    bench.awaits_lookout = false;
    assert_counts(3, 2);
    assert_int_equal(running_number(), 3);
}

static void replays_that_overflow_the_ring_still_count(void **state)
{
    (void)state;
    plait_nvidia_capture *capture = plait_nvidia_tracker_capture(&bench.tracker, two_sums, 2);
    note_event(capture, PLAIT_NVIDIA_REACHED);
    assert_counts(2, 0);
    note_event(capture, PLAIT_NVIDIA_LEFT);
    replay(capture, 9999);
    note_event(capture, PLAIT_NVIDIA_REACHED);
    assert_counts(20002, 20000);
    assert_int_equal(running_number(), 20001);
}

static void the_last_replays_of_a_graph_that_is_gone_count(void **state)
{
    (void)state;
    plait_nvidia_capture *capture = plait_nvidia_tracker_capture(&bench.tracker, two_sums, 1);
    replay(capture, 3);
    capture->is_forgotten = true;
    plait_nvidia_tracker_sweep(&bench.tracker, plait_now_ns());
    assert_int_equal(bench.tracker.capture_count, 0);
    assert_counts(3, 3);
}

static void an_aborted_call_never_counts_as_done(void **state)
{
    (void)state;
    uint64_t number = plait_nvidia_tracker_add(&bench.tracker, two_sums, 1, 1);
    mark(number, PLAIT_NVIDIA_REACHED);
    plait_nvidia_tracker_freeze(&bench.tracker, plait_now_ns());
    assert_false(plait_nvidia_tracker_is_quiet(&bench.tracker));
    mark(number, PLAIT_NVIDIA_LEFT);
    assert_counts(1, 0);
    assert_true(plait_nvidia_tracker_is_quiet(&bench.tracker));
}

static void nor_does_one_that_ends_after_a_peer_has_failed(void **state)
{
    (void)state;
    static _Atomic plait_status alarm = PLAIT_ERR_ABORTED;
    bench.tracker.alarms = malloc(sizeof *bench.tracker.alarms);
    bench.tracker.alarms[bench.tracker.alarm_count++] = &alarm;
    replay(plait_nvidia_tracker_capture(&bench.tracker, two_sums, 1), 1);
    uint64_t number = plait_nvidia_tracker_add(&bench.tracker, two_sums, 1, 2);
    mark(number, PLAIT_NVIDIA_LEFT);
    assert_counts(2, 0);
    assert_true(bench.tracker.finished < number);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_batch_on_a_free_stream_waits_for_one_on_a_stalled_stream),
        TEST(a_call_that_runs_after_replays_has_the_last_number),
        TEST(so_has_a_replay_that_is_seen_before_the_end_of_an_earlier_call),
        TEST(replays_that_overflow_the_ring_still_count),
        TEST(the_last_replays_of_a_graph_that_is_gone_count),
        TEST(an_aborted_call_never_counts_as_done),
        TEST(nor_does_one_that_ends_after_a_peer_has_failed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
