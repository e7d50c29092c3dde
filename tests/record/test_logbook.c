/* The recorder of a lane on its own, and its clock. */
#include "record/logbook.h"
#include "support/cmocka.h"

#include <pthread.h>
#include <stdlib.h>

static plait_logbook book;
static plait_pace pace;
static plait_portrait portrait;

static void open_book(plait_lane_kind lane)
{
    plait_ticks_open();
    pace = (plait_pace){0};
    book = (plait_logbook){.lane = lane, .size = 4, .counts = true, .pace = &pace};
}

static int close_book(void **state)
{
    (void)state;
    plait_logbook_close(&book);
    plait_portrait_clear(&portrait);
    return 0;
}

static const plait_group_portrait *paint(plait_detail detail)
{
    plait_portrait_clear(&portrait);
    plait_group_portrait *group = PLAIT_APPEND(portrait.groups, portrait.group_count);
    plait_logbook_paint(&book, detail, group);
    return group;
}

/* A call's count and bytes are its number, so that a torn line shows. */
static plait_line *enqueue(plait_collective collective, bool is_own)
{
    uint64_t number = book.enqueued + 1;
    plait_signature signature = {.count = number, .collective = (uint8_t)collective};
    plait_new_call call = {.signature = &signature, .bytes = number, .peer = 2, .is_own = is_own};
    return plait_logbook_enqueue(&book, plait_caller_get(), call, true);
}

static void end(plait_line *line)
{
    plait_logbook_end(&book, line, plait_ticks());
}

static void attend(plait_line *line, uint32_t number, bool only_tests)
{
    plait_line_attend(line, number, 77, only_tests);
}

static void the_last_calls_are_kept_in_order_and_all_are_counted(void **state)
{
    (void)state;
    open_book(PLAIT_HOST_TRANSFERS);
    uint64_t before_ns = plait_now_ns();
    plait_sleep_ns(PLAIT_MS);
    for (int i = 0; i < 1000; i++) {
        end(enqueue(PLAIT_SEND, false));
    }
    const plait_group_portrait *group = paint(PLAIT_DETAIL_FULL);
    const plait_lane_portrait *lane = &group->lanes[PLAIT_HOST_TRANSFERS];
    assert_int_equal(lane->ended, 1000);
    assert_int_equal(lane->call_count, PLAIT_LOGBOOK_DEPTH);
    for (size_t i = 0; i < lane->call_count; i++) {
        assert_int_equal(lane->calls[i].number, 1001 - PLAIT_LOGBOOK_DEPTH + i);
        assert_in_range(lane->calls[i].ended_ns, before_ns, plait_now_ns());
    }
    assert_int_equal(group->counter_count, 10);
    assert_int_equal(group->counters[9].size_class, 9);
    assert_int_equal(group->counters[9].calls, 1000 - 511);
    assert_int_equal(group->peers[0].rank, 2);
    assert_int_equal(group->peers[0].sent_bytes, 1000 * 1001 / 2);
    assert_true(book.line_count * sizeof(plait_line) <= 20 * PLAIT_KIB);

    group = paint(PLAIT_DETAIL_BRIEF);
    assert_int_equal(group->lanes[PLAIT_HOST_TRANSFERS].latest.number, 1000);
    assert_int_equal(group->lanes[PLAIT_HOST_TRANSFERS].call_count + group->counter_count, 0);
}

static void pending_calls_outlast_any_number_of_others_and_blocked_ones_come_first(void **state)
{
    (void)state;
    open_book(PLAIT_HOST_TRANSFERS);
    plait_line *posted[500];
    for (size_t i = 0; i < PLAIT_COUNT_OF(posted); i++) {
        posted[i] = enqueue(PLAIT_RECV, false);
    }
    for (int i = 0; i < 10000; i++) {
        end(enqueue(PLAIT_SEND, false));
    }
    attend(posted[399], 400, false);
    attend(posted[299], 300, true);
    attend(posted[199], 12345, false);
    const plait_group_portrait *group = paint(PLAIT_DETAIL_FULL);
    assert_int_equal(group->lanes[PLAIT_HOST_TRANSFERS].call_count, PLAIT_LOGBOOK_DEPTH);
    assert_int_equal(group->wait_count, PLAIT_TRANSFERS_SHOWN + 1);
    assert_int_equal(group->waits[0].call.number, 300);
    assert_int_equal(group->waits[1].call.number, 400);
    assert_int_equal(group->waits[1].blocked_thread, 77);
    assert_int_equal(group->waits[2].call.number, 1);
    assert_int_equal(group->waits[2].blocked_thread, 0);

    uint64_t later_ns = plait_now_ns() + 2 * PLAIT_SECOND;
    assert_int_equal(plait_line_blocked_thread(posted[299], later_ns), 0);
    assert_int_equal(plait_line_blocked_thread(posted[399], later_ns), 77);
}

static void a_backlog_of_transfers_waits_only_since_it_last_moved(void **state)
{
    (void)state;
    open_book(PLAIT_HOST_TRANSFERS);
    plait_line *posted[66];
    for (size_t i = 0; i < PLAIT_COUNT_OF(posted); i++) {
        posted[i] = enqueue(PLAIT_RECV, false);
    }
    plait_sleep_ns(40 * PLAIT_MS);
    uint64_t between_ns = plait_now_ns();
    plait_sleep_ns(40 * PLAIT_MS);
    end(posted[0]);
    assert_true(paint(PLAIT_DETAIL_BRIEF)->waits[0].since_ns > between_ns);
    end(posted[1]);
    assert_true(paint(PLAIT_DETAIL_BRIEF)->waits[0].since_ns < between_ns);
}

static size_t count_waits(const plait_group_portrait *group, plait_collective transfer, int peer)
{
    size_t count = 0;
    for (size_t i = 0; i < group->wait_count; i++) {
        const plait_call_portrait *call = &group->waits[i].call;
        count += call->signature.collective == transfer && call->peer == peer;
    }
    return count;
}

static void a_backlog_shows_a_sample_for_each_peer_and_direction(void **state)
{
    (void)state;
    open_book(PLAIT_HOST_TRANSFERS);
    for (int i = 0; i < 600; i++) {
        enqueue(i == 200 ? PLAIT_SEND : PLAIT_RECV, false)->peer = i == 599 ? 3 : 2;
    }
    const plait_group_portrait *group = paint(PLAIT_DETAIL_BRIEF);
    assert_int_equal(count_waits(group, PLAIT_RECV, 2), PLAIT_TRANSFERS_SHOWN + 1);
    assert_int_equal(count_waits(group, PLAIT_SEND, 2), 1);
    assert_int_equal(count_waits(group, PLAIT_RECV, 3), 1);

    for (int peer = 4; peer < 200; peer++) {
        enqueue(PLAIT_SEND, false)->peer = peer;
    }
    assert_int_equal(paint(PLAIT_DETAIL_BRIEF)->wait_count, 2 * PLAIT_TRANSFERS_SHOWN);
}

static void only_the_first_collective_waits_and_for_whoever_waits_behind_it(void **state)
{
    (void)state;
    open_book(PLAIT_HOST_COLLECTIVES);
    enqueue(PLAIT_BARRIER, false);
    attend(enqueue(PLAIT_ALLREDUCE, false), 2, false);
    const plait_group_portrait *group = paint(PLAIT_DETAIL_BRIEF);
    assert_int_equal(group->wait_count, 1);
    assert_int_equal(group->waits[0].call.signature.collective, PLAIT_BARRIER);
    assert_int_equal(group->waits[0].blocked_thread, 77);
    assert_int_equal(group->lanes[PLAIT_HOST_COLLECTIVES].started, 1);
    assert_int_equal(group->lanes[PLAIT_HOST_COLLECTIVES].enqueued, 2);
}

static void plaits_own_calls_leave_no_trace(void **state)
{
    (void)state;
    open_book(PLAIT_HOST_COLLECTIVES);
    end(enqueue(PLAIT_BARRIER, false));
    plait_line *own = enqueue(PLAIT_SETUP, true);
    assert_int_equal(paint(PLAIT_DETAIL_BRIEF)->waits[0].call.number, 2);
    end(own);
    const plait_group_portrait *group = paint(PLAIT_DETAIL_FULL);
    assert_int_equal(group->lanes[PLAIT_HOST_COLLECTIVES].enqueued, 1);
    assert_int_equal(group->lanes[PLAIT_HOST_COLLECTIVES].latest.number, 1);
    assert_int_equal(group->counter_count, 1);
}

static void a_failed_lane_shows_its_waits_only_in_records_and_they_grow_no_older(void **state)
{
    (void)state;
    open_book(PLAIT_HOST_COLLECTIVES);
    plait_line *line = enqueue(PLAIT_BARRIER, false);
    line->seen_ns = plait_now_ns();
    plait_logbook_fail(&book);
    plait_sleep_ns(20 * PLAIT_MS);
    assert_int_equal(paint(PLAIT_DETAIL_STATUS)->wait_count, 0);
    assert_true(paint(PLAIT_DETAIL_FULL)->waits[0].since_ns >= line->seen_ns + 20 * PLAIT_MS);
}

static void time_away_leaves_out_time_blocked_elsewhere(void **state)
{
    (void)state;
    open_book(PLAIT_HOST_COLLECTIVES);
    end(enqueue(PLAIT_BARRIER, false));
    uint64_t since_ticks = plait_ticks();
    plait_sleep_ns(300 * PLAIT_MS);
    plait_caller_note_blocked(plait_caller_get(), since_ticks, plait_ticks());
    plait_sleep_ns(10 * PLAIT_MS);
    plait_line *line = enqueue(PLAIT_BARRIER, false);
    plait_sleep_ns(5 * PLAIT_MS);
    end(line);
    plait_stride stride = {0};
    assert_true(plait_pace_read(&pace, plait_pace_count(&pace) - 1, &stride));
    assert_int_equal(stride.number, 2);
    assert_in_range(stride.away_us, 9900, 299000);
    assert_true(stride.took_us >= 4900);
}

static atomic_bool is_over;

static void *make_calls(void *unused)
{
    while (!is_over) {
        end(enqueue(PLAIT_SEND, false));
    }
    return unused;
}

static void a_painter_never_sees_half_a_call(void **state)
{
    (void)state;
    open_book(PLAIT_HOST_TRANSFERS);
    pthread_t writer;
    assert_int_equal(pthread_create(&writer, NULL, make_calls, NULL), 0);
    size_t torn = 0;
    for (size_t seen = 0; seen < 200000;) {
        const plait_lane_portrait *lane = &paint(PLAIT_DETAIL_FULL)->lanes[PLAIT_HOST_TRANSFERS];
        for (size_t i = 0; i < lane->call_count; i++, seen++) {
            const plait_call_portrait *call = &lane->calls[i];
            torn += call->signature.count != call->number || call->bytes != call->number;
        }
    }
    is_over = true;
    pthread_join(writer, NULL);
    assert_int_equal(torn, 0);
}

static void a_jump_of_the_counter_leaves_its_rate_and_a_new_rate_is_learnt(void **state)
{
    (void)state;
    plait_tick_rate rate = {0};
    uint64_t ticks = 0;
    for (uint64_t second = 1; second < 40; second++) {
        ticks += (second <= 30 ? 2 : 4) * PLAIT_SECOND;
        ticks += second == 10 ? 1000 * PLAIT_SECOND : 0;
        ticks -= second == 20 ? 1010 * PLAIT_SECOND : 0;
        double found = plait_tick_rate_update(&rate, ticks, second * PLAIT_SECOND);
        assert_true(second <= 30 ? found == 0.5 : second < 35 || found == 0.25);
    }
}

int main(void)
{
#define TEST(name) cmocka_unit_test_teardown(name, close_book)
    const struct CMUnitTest tests[] = {
        TEST(the_last_calls_are_kept_in_order_and_all_are_counted),
        TEST(pending_calls_outlast_any_number_of_others_and_blocked_ones_come_first),
        TEST(only_the_first_collective_waits_and_for_whoever_waits_behind_it),
        TEST(a_backlog_of_transfers_waits_only_since_it_last_moved),
        TEST(a_backlog_shows_a_sample_for_each_peer_and_direction),
        TEST(plaits_own_calls_leave_no_trace),
        TEST(a_failed_lane_shows_its_waits_only_in_records_and_they_grow_no_older),
        TEST(time_away_leaves_out_time_blocked_elsewhere),
        TEST(a_painter_never_sees_half_a_call),
        cmocka_unit_test(a_jump_of_the_counter_leaves_its_rate_and_a_new_rate_is_learnt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
