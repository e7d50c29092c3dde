/* Which of a live job's verdicts still stand, and whom they accuse. */
#include "base/clock.h"
#include "report/views.h"
#include "support/cmocka.h"

/* Last, since the report calls its parameters `job`. */
#include "diagnosis/scene.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RANKS 5
#define TEST(name) static void name(__attribute__((unused)) void **state)

/* Rank 0 holds a verdict on `ranks`, which are digits. It names the first. */
static void remember(job *made, plait_verdict_kind kind, const char *ranks, double seconds)
{
    plait_portrait *own = &made->ranks[0];
    plait_verdict_portrait *verdict = PLAIT_APPEND(own->verdicts, own->verdict_count);
    plait_finding_start(&verdict->finding, kind, &made->ranks[ranks[0] - '0'].who);
    for (const char *rank = ranks; *rank != '\0'; rank++) {
        plait_finding_add_suspect(&verdict->finding, &made->ranks[*rank - '0'].who);
    }
    snprintf(verdict->finding.evidence, PLAIT_EVIDENCE_BYTES, "%s at %g", ranks, seconds);
    verdict->reached_ns = seconds_ago(made, 0, seconds);
}

static void lose(job *made, int rank, plait_sighting_kind kind, double seconds)
{
    see(made, 0, rank, kind, seconds);
    made->is_missing[rank] = true;
}

/* Such as "1 (3) ", if the verdict that names rank 3 is over. */
static void expect_verdicts(const report_job *report, const char *expected)
{
    char found[64] = "";
    plait_text text = plait_text_start(found, sizeof found);
    for (size_t i = 0; i < report->verdict_count; i++) {
        plait_text_add(&text, report->verdicts[i].is_over ? "(%d) " : "%d ",
                       report->verdicts[i].found.finding.suspects[0].job_rank);
    }
    assert_string_equal(found, expected);
}

static void expect_suspects(const report_job *report, const char *ranks)
{
    char *metrics = NULL;
    size_t bytes = 0;
    FILE *file = open_memstream(&metrics, &bytes);
    assert_int_equal(report_metrics(file, report), PLAIT_OK);
    fclose(file);
    for (int rank = 0; rank < RANKS; rank++) {
        char sample[64];
        snprintf(sample, sizeof sample, "plait_rank_suspect{rank=\"%d\"", rank);
        bool is_suspect = strchr(ranks, '0' + rank) != NULL;
        assert_int_equal(report->ranks[rank].is_suspect, is_suspect);
        assert_int_equal(strstr(metrics, sample) != NULL, is_suspect);
    }
    free(metrics);
}

/* Frees the job. */
static void expect_status(job *made, const char *verdicts, const char *suspects)
{
    plait_portrait present[RANKS];
    cli_origin origins[RANKS] = {0};
    cli_records records = {.portraits = present, .origins = origins};
    for (int rank = 0; rank < RANKS; rank++) {
        if (!made->is_missing[rank]) {
            present[records.count++] = made->ranks[rank];
        }
    }
    report_job report;
    assert_int_equal(report_job_make(&report, &records, true), PLAIT_OK);
    expect_verdicts(&report, verdicts);
    expect_suspects(&report, suspects);
    report_job_clear(&report);
    free_job(made);
}

TEST(a_rank_that_wakes_leaves_the_verdict_on_another_standing)
{
    job *made = make_job(RANKS, 1);
    remember(made, PLAIT_VERDICT_FROZEN, "1", 20);
    remember(made, PLAIT_VERDICT_FROZEN, "31", 13);
    lose(made, 1, PLAIT_SEEN_SILENT, 25);
    expect_status(made, "1 (3) ", "1");
}

TEST(a_verdict_no_longer_accuses_a_rank_that_has_woken)
{
    job *made = make_job(RANKS, 1);
    remember(made, PLAIT_VERDICT_FROZEN, "1", 20);
    remember(made, PLAIT_VERDICT_FROZEN, "31", 13);
    lose(made, 3, PLAIT_SEEN_SILENT, 18);
    expect_status(made, "(1) 3 ", "3");
}

TEST(ranks_that_freeze_in_turn_all_keep_their_verdicts)
{
    job *made = make_job(RANKS, 1);
    remember(made, PLAIT_VERDICT_FROZEN, "1", 30);
    remember(made, PLAIT_VERDICT_FROZEN, "41", 20);
    remember(made, PLAIT_VERDICT_FROZEN, "214", 10);
    lose(made, 1, PLAIT_SEEN_SILENT, 35);
    lose(made, 4, PLAIT_SEEN_SILENT, 25);
    lose(made, 2, PLAIT_SEEN_SILENT, 15);
    expect_status(made, "1 4 2 ", "124");
}

TEST(a_rank_that_freezes_again_has_one_verdict_standing)
{
    job *made = make_job(RANKS, 1);
    remember(made, PLAIT_VERDICT_FROZEN, "1", 30);
    remember(made, PLAIT_VERDICT_FROZEN, "1", 2);
    lose(made, 1, PLAIT_SEEN_SILENT, 7);
    expect_status(made, "(1) 1 ", "1");
}

TEST(those_still_lost_are_named_once_the_rank_that_was_is_back)
{
    job *made = make_job(RANKS, 1);
    remember(made, PLAIT_VERDICT_FROZEN, "13", 20);
    lose(made, 3, PLAIT_SEEN_SILENT, 25);
    expect_status(made, "(1) 3 ", "3");

    made = make_job(RANKS, 1);
    remember(made, PLAIT_VERDICT_UNREACHABLE, "13", 20);
    lose(made, 3, PLAIT_SEEN_CUT_OFF, 25);
    expect_status(made, "(1) 3 ", "3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rank_that_wakes_leaves_the_verdict_on_another_standing),
        cmocka_unit_test(a_verdict_no_longer_accuses_a_rank_that_has_woken),
        cmocka_unit_test(ranks_that_freeze_in_turn_all_keep_their_verdicts),
        cmocka_unit_test(a_rank_that_freezes_again_has_one_verdict_standing),
        cmocka_unit_test(those_still_lost_are_named_once_the_rank_that_was_is_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
