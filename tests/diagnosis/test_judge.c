/* What the judge makes of jobs whose portraits are made up. */
#include "scene.h"

#include "base/clock.h"
#include "diagnose/lateness.h"
#include "diagnose/packing.h"
#include "support/cmocka.h"
#include "support/random.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HOST PLAIT_HOST_COLLECTIVES
#define GPU PLAIT_GPU_COLLECTIVES
#define TEST(name) static void name(__attribute__((unused)) void **state)

static void all_but_one_wait(job *made, int odd, plait_lane_kind lane, double seconds)
{
    for (int rank = 0; rank < made->size; rank++) {
        if (rank != odd) {
            wait_in(made, rank, WORLD, lane, seconds);
        }
    }
}

TEST(a_rank_is_absent_only_after_a_long_wait)
{
    job *made = make_job(4, 2);
    all_but_one_wait(made, 2, HOST, 20);
    assert_int_equal(judge(made, false), 0);
    expect_verdict(made, true, PLAIT_VERDICT_ABSENT, 2, "did not arrive at host call 11");
    group_of(made, 0, WORLD)->waits[0].since_ns = seconds_ago(made, 0, 26);
    expect_verdict(made, false, PLAIT_VERDICT_ABSENT, 2, "40 s ago, was host call 10, allreduce");
    assert_false(made->findings.all[0].excludes_hosts);
    free_job(made);
}

TEST(an_absent_rank_is_quoted_unless_it_has_made_a_call_since)
{
    job *made = make_job(4, 2);
    all_but_one_wait(made, 2, HOST, 26);
    memcpy(made->ranks[2].whereabouts, "saving", sizeof "saving");
    made->ranks[2].whereabouts_ns = seconds_ago(made, 2, 30);
    expect_verdict(made, false, PLAIT_VERDICT_ABSENT, 2, "; 30 s ago rank 2 was saving. ");
    made->ranks[2].whereabouts_ns = seconds_ago(made, 2, 50);
    assert_int_equal(judge(made, false), 1);
    assert_null(strstr(made->findings.all[0].evidence, "saving"));
    free_job(made);
}

TEST(a_rank_that_has_just_left_a_long_call_is_not_absent_yet)
{
    job *made = make_job(4, 2);
    all_but_one_wait(made, 2, HOST, 26);
    plait_call_portrait *latest = &group_of(made, 2, WORLD)->lanes[HOST].latest;
    latest->started_ns = seconds_ago(made, 2, 26);
    latest->ended_ns = seconds_ago(made, 2, 0.01);
    assert_int_equal(judge(made, false), 0);
    assert_int_equal(judge(made, true), 0);
    latest->ended_ns = seconds_ago(made, 2, 3);
    expect_verdict(made, false, PLAIT_VERDICT_ABSENT, 2, "did not arrive");

    /* One that keeps making short calls elsewhere is. */
    latest->started_ns = seconds_ago(made, 2, 0.02);
    latest->ended_ns = seconds_ago(made, 2, 0.01);
    expect_verdict(made, false, PLAIT_VERDICT_ABSENT, 2, "did not arrive");
    free_job(made);
}

TEST(a_rank_whose_call_has_just_failed_is_not_absent_yet)
{
    job *made = make_job(4, 2);
    all_but_one_wait(made, 2, HOST, 26);
    made->ranks[2].failed_ns = seconds_ago(made, 2, 1);
    assert_int_equal(judge(made, false), 0);
    assert_int_equal(judge(made, true), 0);
    made->ranks[2].failed_ns = seconds_ago(made, 2, 11);
    expect_verdict(made, true, PLAIT_VERDICT_ABSENT, 2, "did not arrive");
    free_job(made);
}

TEST(a_rank_that_works_off_more_sends_than_it_shows_is_not_absent)
{
    job *made = make_job(4, 2);
    wait_for(made, 0, PLAIT_RECV, 1, 30)->call.tag = 1000;
    plait_wait_portrait *first = wait_for(made, 1, PLAIT_SEND, 0, 0.1);
    first->blocked_thread = 0;
    expect_verdict(made, false, PLAIT_VERDICT_ABSENT, 1, "did not answer");
    group_of(made, 1, WORLD)->lanes[PLAIT_HOST_TRANSFERS].enqueued += 1000;
    assert_int_equal(judge(made, false), 0);
    first->since_ns = seconds_ago(made, 1, 30);
    expect_verdict(made, false, PLAIT_VERDICT_ABSENT, 1, "did not answer");
    free_job(made);
}

TEST(a_backlog_for_other_ranks_is_no_excuse)
{
    job *made = make_job(4, 2);
    wait_for(made, 0, PLAIT_RECV, 1, 30);
    group_of(made, 1, WORLD)->lanes[PLAIT_HOST_TRANSFERS].enqueued += 1000;
    wait_for(made, 1, PLAIT_RECV, 0, 0.1);
    for (size_t shown = 1; shown < 2 * PLAIT_TRANSFERS_SHOWN; shown++) {
        expect_verdict(made, false, PLAIT_VERDICT_ABSENT, 1, "did not answer rank 0");
        wait_for(made, 1, PLAIT_SEND, 2, 0.1);
    }

    /* Now there may have been no room for the sample of its sends to rank 0. */
    assert_int_equal(judge(made, false), 0);
    free_job(made);
}

TEST(a_call_that_all_have_made_is_no_stall)
{
    job *made = make_job(4, 2);
    all_but_one_wait(made, -1, HOST, 500);
    wait_for(made, 0, PLAIT_SEND, 1, 500);
    wait_for(made, 1, PLAIT_RECV, 0, 500);
    assert_int_equal(judge(made, true), 0);
    free_job(made);
}

TEST(a_posted_receive_is_no_stall)
{
    job *made = make_job(2, 1);
    wait_for(made, 0, PLAIT_RECV, 1, 500)->blocked_thread = 0;
    assert_int_equal(judge(made, true), 0);
    group_of(made, 0, WORLD)->waits[0].blocked_thread = MAIN_THREAD;
    expect_verdict(made, false, PLAIT_VERDICT_ABSENT, 1, "did not answer rank 0");
    free_job(made);
}

TEST(a_thread_that_polls_between_other_calls_is_not_blocked)
{
    job *made = make_job(2, 1);
    for (int rank = 0; rank < 2; rank++) {
        wait_for(made, rank, PLAIT_RECV, 1 - rank, 500);
    }
    expect_verdict(made, false, PLAIT_VERDICT_DEADLOCK, 0, "rank 0 waits for rank 1");
    for (int rank = 0; rank < 2; rank++) {
        group_of(made, rank, WORLD)->lanes[HOST].latest.enqueued_ns = seconds_ago(made, rank, 0.1);
    }
    assert_int_equal(judge(made, false), 0);
    assert_int_equal(judge(made, true), 0);
    free_job(made);
}

TEST(a_deadline_is_not_put_down_to_the_ordinary_waits_of_other_groups)
{
    job *made = make_job(4, 2);
    add_group(made, 2, 0, 2, 1);
    add_group(made, 3, 2, 2, 1);
    wait_in(made, 1, 2, HOST, 3)->timeout_ns = 20 * PLAIT_SECOND;
    wait_in(made, 2, 3, HOST, 19)->timeout_ns = 20 * PLAIT_SECOND;
    expect_verdict(made, true, PLAIT_VERDICT_ABSENT, 3, "rank 2 has waited for 19 s");
    assert_int_equal(made->findings.all[0].suspect_count, 1);
    free_job(made);
}

/* Whoever the culprit is in a grid, its row waits for it, and everybody else for its row. */
TEST(waits_are_followed_through_other_groups)
{
    for (int culprit = 0; culprit < 16; culprit++) {
        job *made = make_job(16, 4);
        for (int i = 0; i < 4; i++) {
            add_group(made, 10 + (uint64_t)i, 4 * i, 4, 1);
            add_group(made, 20 + (uint64_t)i, i, 4, 4);
        }
        for (int rank = 0; rank < 16; rank++) {
            bool shares_row = rank / 4 == culprit / 4;
            if (rank != culprit) {
                wait_in(made, rank, (uint64_t)(shares_row ? 10 + rank / 4 : 20 + rank % 4), HOST,
                        30);
            }
        }
        expect_verdict(made, false, PLAIT_VERDICT_ABSENT, culprit, "have waited for 30 s");
        assert_int_equal(made->findings.all[0].suspect_count, 1);
        free_job(made);
    }
}

TEST(a_rank_that_is_busy_in_another_group_is_absent)
{
    job *made = make_job(4, 4);
    add_group(made, 2, 0, 2, 1);
    wait_in(made, 0, 2, HOST, 0.01);
    wait_in(made, 2, WORLD, HOST, 30);
    wait_in(made, 3, WORLD, HOST, 30);
    expect_verdict(made, false, PLAIT_VERDICT_ABSENT, 0, "ranks 0-1 are missing");
    free_job(made);
}

TEST(a_deadlock_is_spelled_out)
{
    job *made = make_job(8, 4);
    add_group(made, 2, 4, 4, 1);
    all_but_one_wait(made, -1, PLAIT_GPU_COLLECTIVES, 0.1);
    for (int rank = 0; rank < 8; rank++) {
        wait_in(made, rank, rank == 6 ? 2 : WORLD, HOST, 7);
    }
    expect_verdict(made, false, PLAIT_VERDICT_DEADLOCK, 6,
                   "rank 6 waits for rank 4 in host call 11 of group \"g2\", allreduce(8 x "
                   "float32, sum); rank 4 waits for rank 6 in host call 11, allreduce");
    free_job(made);
}

TEST(another_thread_may_yet_break_a_cycle)
{
    job *made = make_job(2, 2);
    add_group(made, 2, 0, 2, 1);
    wait_in(made, 0, WORLD, HOST, 10);
    wait_in(made, 1, 2, HOST, 10);
    group_of(made, 1, WORLD)->thread = MAIN_THREAD + 1;
    assert_int_equal(judge(made, false), 0);
    expect_verdict(made, true, PLAIT_VERDICT_ABSENT, 1, "did not arrive");
    free_job(made);
}

/* Rank 1 needs only the root, and will then send what rank 2 is waiting for. */
TEST(a_late_root_makes_no_deadlock)
{
    job *made = make_job(3, 3);
    plait_wait_portrait *wait = wait_in(made, 1, WORLD, HOST, 30);
    wait->call.signature.collective = PLAIT_BROADCAST;
    wait->call.peer = 0;
    wait_for(made, 2, PLAIT_RECV, 1, 30);
    expect_verdict(made, false, PLAIT_VERDICT_ABSENT, 0, "ranks 1-2 have waited");
    free_job(made);
}

TEST(sixteen_thousand_ranks_are_judged)
{
    const int size = 16384;
    job *made = make_job(size, 8);
    for (int rank = 0; rank < size; rank++) {
        wait_for(made, rank, PLAIT_SEND, (rank + 1) % size, 8);
    }
    expect_verdict(made, false, PLAIT_VERDICT_DEADLOCK, 0,
                   "rank 1 waits for rank 2 in a host send");
    free_job(made);

    made = make_job(size, 8);
    for (int rank = 0; rank < size / 2; rank++) {
        wait_in(made, rank, WORLD, HOST, 30);
    }
    expect_verdict(made, false, PLAIT_VERDICT_ABSENT, size / 2, "ranks 8192-16383 are missing");
    free_job(made);
}

TEST(a_stream_that_does_not_get_there_is_stalled)
{
    job *made = make_job(4, 4);
    all_but_one_wait(made, -1, GPU, 30);
    plait_group_portrait *stalled = group_of(made, 3, WORLD);
    stalled->lanes[GPU].started--;
    stalled->waits[0].call.started_ns = 0;
    expect_verdict(made, false, PLAIT_VERDICT_GPU_STALLED, 3, "its stream has not reached");

    /* Unless it is behind a call of Plait's, which then has the blame. */
    add_group(made, 2, 2, 2, 1);
    wait_in(made, 3, 2, GPU, 30);
    expect_verdict(made, false, PLAIT_VERDICT_DEADLOCK, 3, "rank 3's stream has not reached");
    free_job(made);
}

TEST(a_frozen_rank_explains_all_waits)
{
    job *made = make_job(4, 2);
    all_but_one_wait(made, 0, HOST, 30);
    see(made, 1, 0, PLAIT_SEEN_SILENT, 4);
    made->is_missing[0] = true;
    assert_int_equal(judge(made, false), 0);
    see(made, 2, 0, PLAIT_SEEN_SILENT, 6);
    expect_verdict(made, false, PLAIT_VERDICT_FROZEN, 0, "silent for 6.0 s; ranks 1-3 are waiting");
    assert_true(made->findings.all[0].excludes_hosts);
    free_job(made);
}

/* Rank 0 has lost ranks 1 and 3 for so long. */
static job *lose_two(plait_sighting_kind kind, double first_seconds, double second_seconds)
{
    job *made = make_job(5, 1);
    see(made, 0, 1, kind, first_seconds);
    see(made, 0, 3, kind, second_seconds);
    made->is_missing[1] = made->is_missing[3] = true;
    return made;
}

/* Live and final scenes agree. Frees the job. */
static void expect_lost(job *made, plait_verdict_kind kind, int count, const char *text)
{
    for (int final = 0; final <= 1; final++) {
        expect_verdict(made, final, kind, 1, text);
        assert_int_equal(made->findings.all[0].suspect_count, count);
    }
    free_job(made);
}

TEST(a_short_pause_is_not_blamed_beside_a_long_silence)
{
    expect_lost(lose_two(PLAIT_SEEN_SILENT, 11, 3), PLAIT_VERDICT_FROZEN, 1, "silent for 11 s");
    expect_lost(lose_two(PLAIT_SEEN_CUT_OFF, 11, 3), PLAIT_VERDICT_UNREACHABLE, 1, "for 11 s;");
}

TEST(silences_that_began_together_get_one_verdict)
{
    expect_lost(lose_two(PLAIT_SEEN_SILENT, 5.1, 4.4), PLAIT_VERDICT_FROZEN, 2, "for 4.4 s.");
    expect_lost(lose_two(PLAIT_SEEN_CUT_OFF, 5.1, 4.4), PLAIT_VERDICT_UNREACHABLE, 2, "for 4.4 s;");
}

TEST(the_time_stated_is_true_of_every_suspect)
{
    expect_lost(lose_two(PLAIT_SEEN_CUT_OFF, 20, 6), PLAIT_VERDICT_UNREACHABLE, 2, "6.0 s or more");
    job *made = lose_two(PLAIT_SEEN_SILENT, 20, 6);
    see(made, 2, 1, PLAIT_SEEN_SILENT, 5.5); /* Rank 2 has not watched all the while. */
    assert_int_equal(judge(made, false), 1);
    assert_int_equal(made->findings.all[0].lasted_ns, 6 * PLAIT_SECOND);
    expect_lost(made, PLAIT_VERDICT_FROZEN, 2, "silent for 6.0 s or more");
}

TEST(a_rank_that_is_held_up_in_a_split_has_made_no_other_call)
{
    job *made = make_job(4, 2);
    for (int rank = 1; rank < 4; rank++) {
        wait_in(made, rank, WORLD, PLAIT_HOST_COLLECTIVES, 6);
    }
    plait_group_portrait *splitter = group_of(made, 1, WORLD);
    splitter->lanes[PLAIT_HOST_COLLECTIVES].latest.signature.collective = PLAIT_SETUP;
    made->is_missing[0] = true;
    see(made, 1, 0, PLAIT_SEEN_SILENT, 6);
    expect_verdict(made, false, PLAIT_VERDICT_FROZEN, 0, "has been silent");
    splitter->failure = PLAIT_ERR_MISMATCH;
    expect_verdict(made, false, PLAIT_VERDICT_MISMATCH, 1, "rank 1 called comm_split()");
    free_job(made);
}

TEST(a_rank_with_no_record_is_named_by_those_that_wait)
{
    job *made = make_job(3, 1);
    wait_for(made, 0, PLAIT_RECV, 1, 30);
    wait_for(made, 1, PLAIT_RECV, 2, 30);
    made->is_missing[2] = true;
    assert_int_equal(judge(made, false), 0);
    expect_verdict(made, true, PLAIT_VERDICT_ABSENT, 2, "there is no word from rank 2");
    free_job(made);
}

TEST(those_that_exit_after_a_death_are_not_blamed)
{
    job *made = make_job(4, 1);
    see(made, 0, 1, PLAIT_SEEN_KILLED, 1);
    see(made, 1, 3, PLAIT_SEEN_EXITED, 1);
    group_of(made, 1, WORLD)->failure = PLAIT_ERR_DEAD;
    made->is_missing[3] = true;
    expect_verdict(made, true, PLAIT_VERDICT_DEAD, 3, "exited while others still needed it");
    assert_false(made->findings.all[0].excludes_hosts);
    free_job(made);
}

/* Each rank watches its counterparts 1, 2, 4, ... hosts away. */
static void cut_off(job *made, int ranks_a_host, unsigned lost_hosts)
{
    int hosts = made->size / ranks_a_host;
    for (int rank = 0; rank < made->size; rank++) {
        for (int distance = 1; distance < hosts; distance *= 2) {
            int other = (rank + distance * ranks_a_host) % made->size;
            if ((lost_hosts >> rank / ranks_a_host & 1) !=
                (lost_hosts >> other / ranks_a_host & 1)) {
                see(made, rank, other, PLAIT_SEEN_CUT_OFF, 6);
                see(made, other, rank, PLAIT_SEEN_CUT_OFF, 6);
            }
        }
    }
}

TEST(both_sides_of_any_partition_blame_the_lesser)
{
    for (int hosts = 2; hosts <= 8; hosts++) {
        for (unsigned lost = 1; lost < 1U << hosts; lost++) {
            int lost_count = __builtin_popcount(lost);
            if (2 * lost_count > hosts || (2 * lost_count == hosts && (lost & 1) != 0)) {
                continue;
            }
            job *made = make_job(2 * hosts, 2);
            cut_off(made, 2, lost);
            for (unsigned silent_side = 0; silent_side < 3; silent_side++) {
                for (int rank = 0; rank < made->size; rank++) {
                    made->is_missing[rank] = (lost >> rank / 2 & 1) == silent_side;
                }
                expect_verdict(made, false, PLAIT_VERDICT_UNREACHABLE, 2 * __builtin_ctz(lost),
                               "been cut off from");
            }
            free_job(made);
        }
    }
}

static plait_path_portrait *lose_path(job *made, int observer, int remote)
{
    plait_portrait *process = &made->ranks[observer];
    plait_path_portrait *path = PLAIT_APPEND(process->paths, process->path_count);
    path->remote = made->ranks[remote].who;
    (void)snprintf(path->own_address, sizeof path->own_address, "10.0.0.%d", observer);
    (void)snprintf(path->remote_address, sizeof path->remote_address, "10.0.0.%d", remote);
    path->down_since_ns = seconds_ago(made, observer, 1);
    return path;
}

TEST(one_card_explains_all_its_paths)
{
    job *made = make_job(6, 1);
    for (int rank = 0; rank < 3; rank++) {
        lose_path(made, rank, 3);
        lose_path(made, 3, rank);
    }
    expect_verdict(made, false, PLAIT_VERDICT_PATH_DOWN, 3, "other paths of 10.0.0.3");
    lose_path(made, 0, 1);
    expect_verdict(made, false, PLAIT_VERDICT_PATH_DOWN, 3, "other hosts on that network");
    lose_path(made, 4, 5);
    assert_int_equal(judge(made, false), 2);
    free_job(made);
}

TEST(a_card_that_has_long_been_down_hides_no_other)
{
    job *made = make_job(6, 1);
    for (int rank = 0; rank < 3; rank++) {
        lose_path(made, rank, 3)->down_since_ns = seconds_ago(made, rank, 100);
    }
    lose_path(made, 4, 3);
    expect_verdict(made, false, PLAIT_VERDICT_PATH_DOWN, 3, "other paths of 10.0.0.3");
    lose_path(made, 0, 2);
    lose_path(made, 1, 2);
    assert_int_equal(judge(made, false), 2);
    assert_int_equal(made->findings.all[0].suspects[0].job_rank, 3);
    assert_int_equal(made->findings.all[1].suspects[0].job_rank, 2);
    assert_int_equal(made->findings.all[1].lasted_ns, PLAIT_SECOND);

    /* A network that has failed explains all of its paths. */
    lose_path(made, 0, 1)->down_since_ns = seconds_ago(made, 0, 100);
    expect_verdict(made, false, PLAIT_VERDICT_PATH_DOWN, 3, "other hosts on that network");
    free_job(made);
}

static plait_finding slow_between(const job *made, int one, int other)
{
    plait_finding finding;
    plait_finding_start(&finding, PLAIT_VERDICT_SLOW_LINK, &made->ranks[one].who);
    plait_finding_add_suspect(&finding, &made->ranks[other].who);
    return finding;
}

TEST(a_slow_link_is_one_incident_whichever_ranks_of_its_hosts_notice)
{
    job *made = make_job(9, 3);
    plait_finding first = slow_between(made, 0, 3);
    plait_finding back = slow_between(made, 4, 1);
    plait_finding elsewhere = slow_between(made, 2, 6);
    assert_true(plait_findings_are_alike(&first, &back));
    assert_false(plait_findings_are_alike(&first, &elsewhere));
    free_job(made);
}

/* One step of 100 ms, in which this rank's own time is `own_ms` and that of two others `other_ms`.
 */
static bool is_blamed_after(plait_lateness *tally, int step, int own_ms, int other_ms, bool crowded)
{
    plait_timing own = {(uint64_t)own_ms * PLAIT_MS, (uint64_t)(100 - own_ms) * PLAIT_MS};
    plait_timing other = {(uint64_t)other_ms * PLAIT_MS, (uint64_t)(100 - other_ms) * PLAIT_MS};
    uint64_t now_ns = (uint64_t)(step + 1) * 100 * PLAIT_MS;
    plait_lateness_add(tally, own, (plait_timing[]){other, other}, 2, crowded, now_ns);
    return plait_lateness_is_grave(tally, now_ns);
}

TEST(a_rank_that_is_late_step_after_step_is_slow)
{
    job *made = make_job(4, 4);
    plait_lateness *tally = &group_of(made, 2, WORLD)->lanes[HOST].lateness;
    int step = 0;
    while (!is_blamed_after(tally, step, 90, 40, false)) {
        assert_in_range(++step, 1, 30);
    }
    made->ranks[2].taken_ns = tally->latest_ns;
    expect_verdict(made, false, PLAIT_VERDICT_SLOW_RANK, 2, "arrives 50 ms late");
    free_job(made);
}

TEST(a_rank_that_doubles_a_short_step_is_slow_within_50_steps)
{
    plait_lateness tally = {0};
    plait_timing own = {.away_ns = 10 * PLAIT_MS};
    plait_timing other = {.away_ns = 2 * PLAIT_MS, .took_ns = 8 * PLAIT_MS};
    uint64_t now_ns = PLAIT_SECOND;
    for (int step = 0; step < 50; step++) {
        now_ns += own.away_ns;
        plait_lateness_add(&tally, own, &other, 1, false, now_ns);
    }
    assert_true(plait_lateness_is_grave(&tally, now_ns));
}

TEST(a_rank_that_is_a_little_late_is_slow_only_if_that_lasts)
{
    plait_lateness tally = {0};
    int step = 0;
    while (!is_blamed_after(&tally, step, 60, 50, false)) {
        assert_in_range(++step, 1, 100);
    }
    assert_in_range(step, 90, 100);
}

TEST(ranks_that_take_turns_at_being_last_are_not_slow)
{
    uint64_t random = 1;
    plait_lateness jittery = {0};
    plait_lateness crowded = {0};
    for (int step = 0; step < 200000; step++) {
        int own_ms = (int)random_below(&random, 100);
        assert_false(
            is_blamed_after(&jittery, step, own_ms, (int)random_below(&random, 100), false));
        assert_false(is_blamed_after(&crowded, step, 90, 40, true));
    }
}

/* It waits less than the others, but that is not for having worked longer. */
TEST(a_rank_that_something_else_holds_up_is_not_slow)
{
    plait_lateness tally = {0};
    plait_timing other = {10 * PLAIT_MS, 90 * PLAIT_MS};
    for (uint64_t step = 1; step < 100; step++) {
        plait_lateness_add(&tally, (plait_timing){10 * PLAIT_MS, PLAIT_MS}, &other, 1, false,
                           step * 100 * PLAIT_MS);
    }
    assert_int_equal(tally.late_calls, 0);
}

TEST(a_portrait_survives_packing_and_a_part_of_one_is_refused)
{
    job *made = make_job(4, 2);
    add_group(made, 2, 0, 2, 1);
    wait_in(made, 1, 2, HOST, 30);
    see(made, 1, 3, PLAIT_SEEN_SILENT, 2);
    lose_path(made, 1, 2);
    const plait_portrait *own = &made->ranks[1];
    size_t bytes = 0;
    void *packed = plait_portrait_pack(own, &bytes);
    plait_portrait copy;
    for (size_t part = 0; part < bytes; part++) {
        assert_false(plait_portrait_unpack(packed, part, &copy));
    }
    assert_true(plait_portrait_unpack(packed, bytes, &copy));
    assert_int_equal(copy.taken_ns, own->taken_ns);
    assert_int_equal(copy.group_count, 2);
    assert_string_equal(copy.groups[1].name, "g2");
    assert_memory_equal(copy.groups[1].waits, own->groups[1].waits, sizeof(plait_wait_portrait));
    assert_memory_equal(copy.sightings, own->sightings, sizeof *copy.sightings);
    assert_memory_equal(copy.paths, own->paths, sizeof *copy.paths);
    plait_portrait_clear(&copy);
    free(packed);
    free_job(made);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rank_is_absent_only_after_a_long_wait),
        cmocka_unit_test(an_absent_rank_is_quoted_unless_it_has_made_a_call_since),
        cmocka_unit_test(a_rank_that_has_just_left_a_long_call_is_not_absent_yet),
        cmocka_unit_test(a_rank_whose_call_has_just_failed_is_not_absent_yet),
        cmocka_unit_test(a_rank_that_works_off_more_sends_than_it_shows_is_not_absent),
        cmocka_unit_test(a_backlog_for_other_ranks_is_no_excuse),
        cmocka_unit_test(a_call_that_all_have_made_is_no_stall),
        cmocka_unit_test(a_posted_receive_is_no_stall),
        cmocka_unit_test(a_thread_that_polls_between_other_calls_is_not_blocked),
        cmocka_unit_test(a_deadline_is_not_put_down_to_the_ordinary_waits_of_other_groups),
        cmocka_unit_test(waits_are_followed_through_other_groups),
        cmocka_unit_test(a_rank_that_is_busy_in_another_group_is_absent),
        cmocka_unit_test(a_deadlock_is_spelled_out),
        cmocka_unit_test(another_thread_may_yet_break_a_cycle),
        cmocka_unit_test(a_late_root_makes_no_deadlock),
        cmocka_unit_test(sixteen_thousand_ranks_are_judged),
        cmocka_unit_test(a_stream_that_does_not_get_there_is_stalled),
        cmocka_unit_test(a_frozen_rank_explains_all_waits),
        cmocka_unit_test(a_short_pause_is_not_blamed_beside_a_long_silence),
        cmocka_unit_test(silences_that_began_together_get_one_verdict),
        cmocka_unit_test(the_time_stated_is_true_of_every_suspect),
        cmocka_unit_test(a_rank_that_is_held_up_in_a_split_has_made_no_other_call),
        cmocka_unit_test(a_rank_with_no_record_is_named_by_those_that_wait),
        cmocka_unit_test(those_that_exit_after_a_death_are_not_blamed),
        cmocka_unit_test(both_sides_of_any_partition_blame_the_lesser),
        cmocka_unit_test(one_card_explains_all_its_paths),
        cmocka_unit_test(a_card_that_has_long_been_down_hides_no_other),
        cmocka_unit_test(a_slow_link_is_one_incident_whichever_ranks_of_its_hosts_notice),
        cmocka_unit_test(a_rank_that_is_late_step_after_step_is_slow),
        cmocka_unit_test(a_rank_that_doubles_a_short_step_is_slow_within_50_steps),
        cmocka_unit_test(a_rank_that_is_a_little_late_is_slow_only_if_that_lasts),
        cmocka_unit_test(ranks_that_take_turns_at_being_last_are_not_slow),
        cmocka_unit_test(a_rank_that_something_else_holds_up_is_not_slow),
        cmocka_unit_test(a_portrait_survives_packing_and_a_part_of_one_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
