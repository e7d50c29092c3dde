/* Which findings one process takes for the same incident. */
#include "base/clock.h"
#include "control/herald.h"
#include "diagnose/wording.h"
#include "record/scribe.h"
#include "support/cmocka.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

static plait_finding frozen(int rank)
{
    plait_finding finding;
    plait_finding_start(&finding, PLAIT_VERDICT_FROZEN,
                        &(plait_who){(uint64_t)rank + 1, rank, 1, ""});
    return finding;
}

static void propose_frozen(int rank, uint64_t round_trip_ns)
{
    plait_finding finding = frozen(rank);
    plait_herald_warn(&finding, PLAIT_VOICE_NONE, round_trip_ns);
}

static void propose_dead(plait_sighting_kind fate, bool ends_calls)
{
    plait_finding finding;
    plait_find_dead(&finding, &(plait_who){1, 0, 1, ""}, fate);
    if (ends_calls) {
        plait_herald_propose(&finding, PLAIT_VOICE_NONE);
    } else {
        plait_herald_warn(&finding, PLAIT_VOICE_NONE, 0);
    }
}

static size_t count_known(plait_verdict_kind kind, int rank)
{
    plait_portrait own = {0};
    plait_herald_paint(&own);
    size_t count = 0;
    for (size_t i = 0; i < own.verdict_count; i++) {
        const plait_finding *finding = &own.verdicts[i].finding;
        count += finding->kind == kind && finding->suspects[0].job_rank == rank;
    }
    plait_portrait_clear(&own);
    return count;
}

/* One that was forgotten would be passed on again when its echo came. */
TEST(a_crowd_of_incidents_does_not_push_out_those_that_are_fresh)
{
    plait_herald_reset();
    assert_int_equal(plait_herald_open(), PLAIT_OK);
    for (int rank = 0; rank < 100; rank++) {
        propose_frozen(rank, 0);
    }
    assert_int_equal(count_known(PLAIT_VERDICT_FROZEN, 0), 1);
    propose_dead(PLAIT_SEEN_KILLED, true);
    assert_int_equal(count_known(PLAIT_VERDICT_DEAD, 0), 1);
}

TEST(a_rank_that_once_left_a_communicator_can_still_be_killed)
{
    plait_herald_reset();
    assert_int_equal(plait_herald_open(), PLAIT_OK);
    propose_dead(PLAIT_SEEN_LEFT, false);
    propose_dead(PLAIT_SEEN_KILLED, false);
    propose_dead(PLAIT_SEEN_KILLED, false);
    assert_int_equal(count_known(PLAIT_VERDICT_DEAD, 0), 2);
}

static void propose_two_frozen(void)
{
    plait_finding finding;
    plait_finding_start(&finding, PLAIT_VERDICT_FROZEN, &(plait_who){1, 0, 1, ""});
    plait_finding_add_suspect(&finding, &(plait_who){2, 1, 1, ""});
    plait_herald_warn(&finding, PLAIT_VOICE_NONE, 0);
}

TEST(a_second_frozen_rank_is_news_once_the_verdict_on_the_first_is_out)
{
    plait_herald_reset();
    assert_int_equal(plait_herald_open(), PLAIT_OK);
    propose_frozen(0, 0);
    propose_two_frozen();
    assert_int_equal(count_known(PLAIT_VERDICT_FROZEN, 0), 1);
    plait_herald_tend(plait_now_ns() + PLAIT_SECOND);
    propose_two_frozen();
    plait_herald_tend(plait_now_ns() + PLAIT_SECOND);
    propose_two_frozen();
    propose_frozen(0, 0);
    assert_int_equal(count_known(PLAIT_VERDICT_FROZEN, 0), 1);
    assert_int_equal(count_known(PLAIT_VERDICT_FROZEN, 1), 1);
}

/* Gives a verdict on rank 0, and then one that names rank 1. */
static void freeze_in_turn(plait_voice voice)
{
    plait_herald_reset();
    assert_int_equal(plait_herald_open(), PLAIT_OK);
    plait_finding finding = frozen(0);
    plait_herald_warn(&finding, voice, 0);
    plait_herald_tend(plait_now_ns() + PLAIT_SECOND);
    plait_finding_add_suspect(&finding, &(plait_who){2, 1, 1, ""});
    plait_herald_warn(&finding, voice, 0);
    plait_herald_tend(plait_now_ns() + PLAIT_SECOND);
}

TEST(the_warning_that_stands_names_no_rank_that_has_woken)
{
    freeze_in_turn(PLAIT_VOICE_NONE);
    plait_finding left = frozen(0);
    plait_herald_confirm(&left, 1);
    plait_finding warning;
    assert_true(plait_herald_find_warning(PLAIT_FOREVER_NS, &warning));
    assert_int_equal(warning.suspects[0].job_rank, 0);
    assert_int_equal(warning.suspect_count, 1);
}

static void assert_file_has(const char *folder, const char *name, const char *expected)
{
    assert_int_equal(plait_scribe_wait(plait_now_ns() + 20 * PLAIT_SECOND), PLAIT_OK);
    char text[4096];
    snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = fopen(text, "r");
    assert_non_null(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    assert_non_null(strstr(text, expected));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

static void amend_with_second_suspect(const plait_who *second)
{
    plait_finding finding = frozen(0);
    plait_finding_add_suspect(&finding, second);
    plait_scribe_amend(&finding);
}

TEST(the_file_ends_with_the_finding_that_ends_calls)
{
    char folder[] = "/tmp/plait-herald-XXXXXX";
    assert_non_null(mkdtemp(folder));
    setenv("PLAIT_LOG_DIR", folder, 1);
    plait_scribe_configure();
    freeze_in_turn(PLAIT_VOICE_BID);
    assert_file_has(folder, "verdict.json", "frozen: rank 1");
    plait_finding left = frozen(0);
    strcpy(left.suspects[0].host, "unheard-of");
    plait_herald_propose(&left, PLAIT_VOICE_NONE);
    plait_herald_tend(plait_now_ns() + PLAIT_SECOND);
    assert_file_has(folder, "exclude.txt", "unheard-of");
    assert_file_has(folder, "verdict.json", "frozen: rank 0");
    amend_with_second_suspect(&(plait_who){3, 2, 1, "first-fellow"});
    amend_with_second_suspect(&(plait_who){4, 3, 1, "second-fellow"});
    assert_file_has(folder, "exclude.txt", "second-fellow");
    unsetenv("PLAIT_LOG_DIR");
    plait_scribe_configure();
    assert_int_equal(nftw(folder, remove_entry, 2, FTW_DEPTH | FTW_PHYS), 0);
}

static void assert_ends_soon(uint64_t began_ns)
{
    uint64_t due_ns = plait_herald_tend(began_ns);
    assert_in_range(due_ns, began_ns, plait_now_ns() + 150 * PLAIT_MS);
}

TEST(bidding_lasts_as_long_as_news_takes_unless_calls_end)
{
    plait_herald_reset();
    assert_int_equal(plait_herald_open(), PLAIT_OK);
    uint64_t before_ns = plait_now_ns();
    propose_frozen(0, PLAIT_SECOND);
    assert_in_range(plait_herald_tend(before_ns), before_ns + PLAIT_SECOND,
                    plait_now_ns() + PLAIT_SECOND);

    plait_finding finding;
    plait_finding_start(&finding, PLAIT_VERDICT_FROZEN, &(plait_who){1, 0, 1, ""});
    plait_herald_propose(&finding, PLAIT_VOICE_NONE);
    assert_ends_soon(before_ns);

    plait_herald_reset();
    assert_int_equal(plait_herald_open(), PLAIT_OK);
    propose_frozen(1, PLAIT_SECOND);
    plait_herald_hurry();
    assert_ends_soon(before_ns);
}

int main(void)
{
    /* The first needs a scribe that has heard of no fatal verdict. */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_file_ends_with_the_finding_that_ends_calls),
        cmocka_unit_test(a_crowd_of_incidents_does_not_push_out_those_that_are_fresh),
        cmocka_unit_test(a_rank_that_once_left_a_communicator_can_still_be_killed),
        cmocka_unit_test(a_second_frozen_rank_is_news_once_the_verdict_on_the_first_is_out),
        cmocka_unit_test(the_warning_that_stands_names_no_rank_that_has_woken),
        cmocka_unit_test(bidding_lasts_as_long_as_news_takes_unless_calls_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
