/* The quorum rule case by case, and what an agreement costs in the largest job. */
#include "agree/sim.h"

#include "agree/packing.h"
#include "link/tcp/net.h"
#include "support/cmocka.h"
#include "support/random.h"

#include <string.h>

#define LONG_NS (10 * PLAIT_ROLL_CALL_NS)

static const sim_weather fair = {.delay_ns = PLAIT_MS, .dawdle_ns = PLAIT_MS};

/* A letter for each rank: its side, or x if it has crashed unseen. */
static sim *stage(const char *sides)
{
    sim *world = sim_open(1, (int)strlen(sides), 1, fair);
    for (int rank = 0; rank < world->size; rank++) {
        world->ranks[rank].side = (unsigned char)sides[rank];
        world->ranks[rank].has_crashed = sides[rank] == 'x';
    }
    return world;
}

static void heal(sim *world)
{
    for (int rank = 0; rank < world->size; rank++) {
        world->ranks[rank].side = 0;
    }
}

static void see_crashes(sim *world, int witness, bool is_proven)
{
    for (int rank = 0; rank < world->size; rank++) {
        if (world->ranks[rank].has_crashed) {
            sim_witness(world, witness, rank, is_proven);
        }
    }
}

/* A letter for each rank: it is a Member, is Out, Waits, or has crashed. */
static void expect_after(sim *world, uint64_t span_ns, const char *wanted)
{
    char found[64] = "";
    sim_run(world, span_ns, UINT64_MAX);
    for (int rank = 0; rank < world->size; rank++) {
        if (world->ranks[rank].has_crashed) {
            found[rank] = 'x';
        } else if (sim_is_waiting(world, rank)) {
            found[rank] = 'W';
        } else {
            found[rank] = plait_agreement_is_out(&world->ranks[rank].agreement) ? 'O' : 'M';
        }
    }
    assert_string_equal(found, wanted);
}

static void one_side_of_a_partition_goes_on_and_the_rest_learn_of_it(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"aabbb", "WWMMM", "OOMMM"},   {"abab", "MWMW", "MOMO"}, {"ab", "MW", "MO"},
        {"abbc", "WWWW", "MMMM"},      {"abc", "WWW", "MMM"},    {"xbb", "xMM", "xMM"},
        {"aabbcc", "WWWWWW", "MMMMMM"}};
    for (size_t i = 0; i < PLAIT_COUNT_OF(cases); i++) {
        sim *world = stage(cases[i][0]);
        expect_after(world, LONG_NS + PLAIT_SECOND, cases[i][1]);
        heal(world);
        expect_after(world, LONG_NS, cases[i][2]);
        sim_close(world);
    }
}

static void a_minority_goes_on_only_with_proof_of_every_other_rank(void **state)
{
    (void)state;
    sim *world = stage("xxxaxxax");
    expect_after(world, LONG_NS, "xxxWxxWx");
    assert_false(plait_agreement_is_hopeless(&world->ranks[6].agreement));
    see_crashes(world, 3, false);
    expect_after(world, LONG_NS, "xxxWxxWx");
    assert_true(plait_agreement_is_hopeless(&world->ranks[3].agreement) &&
                plait_agreement_is_hopeless(&world->ranks[6].agreement));
    see_crashes(world, 6, true);
    expect_after(world, 20 * PLAIT_MS, "xxxMxxMx");
    sim_close(world);

    world = stage("xxxaab");
    see_crashes(world, 3, true);
    expect_after(world, LONG_NS, "xxxWWW");
    sim_close(world);
}

static void a_rank_that_was_left_out_does_not_inherit_the_job(void **state)
{
    (void)state;
    sim *world = stage("aab");
    expect_after(world, LONG_NS, "MMW");
    sim_crash(world, 0);
    sim_crash(world, 1);
    see_crashes(world, 2, true);
    expect_after(world, LONG_NS, "xxO");
    sim_close(world);
}

static void a_rank_that_is_mistaken_for_gone_is_out(void **state)
{
    (void)state;
    sim *world = stage("aaa");
    sim_witness(world, 2, 0, false);
    expect_after(world, LONG_NS, "OMM");
    sim_close(world);
}

static void only_silence_takes_a_roll_call(void **state)
{
    (void)state;
    sim *world = stage("xaaaaaaa");
    see_crashes(world, 5, false);
    expect_after(world, 20 * PLAIT_MS, "xMMMMMMM");
    sim_close(world);

    world = stage("xaaaaaaa");
    expect_after(world, PLAIT_ROLL_CALL_NS + PLAIT_LAST_CALL_NS, "xWWWWWWW");
    expect_after(world, 600 * PLAIT_MS, "xMMMMMMM");
    sim_close(world);
}

/* All the neighbours of rank 0 are silent. */
static void a_rank_is_found_behind_silent_neighbours(void **state)
{
    (void)state;
    sim *world = stage("axxaxaaaxaaaxaxx");
    expect_after(world, 3 * PLAIT_ROLL_CALL_NS, "MxxMxMMMxMMMxMxx");
    sim_close(world);
}

static void a_job_that_was_suspended_loses_nobody(void **state)
{
    (void)state;
    for (uint64_t events = 0; events < 100; events++) {
        sim *world = stage("aaaaa");
        sim_run(world, LONG_NS, events);
        for (int rank = 0; rank < world->size; rank++) {
            world->ranks[rank].thaws_ns =
                world->now_ns + LONG_NS + (uint64_t)rank * PLAIT_SECOND / 2;
        }
        expect_after(world, 2 * LONG_NS, "MMMMM");
        sim_close(world);
    }
}

/* Wherever in a roll call the outage ends, the last rank has nearly a whole one to come back. */
static void the_first_to_meet_after_an_outage_wait_for_the_rest(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"abc", "MMM"}, {"aabbcc", "MMMMMM"}};
    for (size_t i = 0; i < PLAIT_COUNT_OF(cases); i++) {
        for (uint64_t outage_ns = 0; outage_ns < 3 * PLAIT_ROLL_CALL_NS;
             outage_ns += 300 * PLAIT_MS) {
            sim *world = stage(cases[i][0]);
            sim_run(world, outage_ns, UINT64_MAX);
            for (int rank = 0; rank < world->size; rank++) {
                world->ranks[rank].side = cases[i][0][rank] == 'c';
            }
            sim_run(world, PLAIT_ROLL_CALL_NS - PLAIT_SECOND, UINT64_MAX);
            heal(world);
            expect_after(world, LONG_NS, cases[i][1]);
            sim_close(world);
        }
    }
}

/* The lowest ranks, of which one leads, lose the network at any point of two agreements. */
static void an_outage_of_the_leader_costs_no_other_rank_its_place(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        uint64_t random = seed;
        sim *world = sim_open(seed, 8, 2, fair);
        int cut_off = 1 + (int)random_below(&random, 3);
        sim_run(world, LONG_NS, random_below(&random, 400));
        for (int rank = 0; rank < cut_off; rank++) {
            world->ranks[rank].side = 1;
        }
        sim_run(world, random_below(&random, 3 * PLAIT_ROLL_CALL_NS), UINT64_MAX);
        heal(world);
        sim_run(world, LONG_NS, UINT64_MAX);
        for (int rank = cut_off; rank < world->size; rank++) {
            if (plait_agreement_is_out(&world->ranks[rank].agreement) ||
                sim_is_waiting(world, rank)) {
                fail_msg("seed %llu: rank %d does not go on", (unsigned long long)seed, rank);
            }
        }
        sim_close(world);
    }
}

/* All links fail at any point of a roll call, and return just after its end. */
static void an_outage_that_spans_the_last_call_leaves_time_for_a_straggler(void **state)
{
    (void)state;
    for (uint64_t events = 0; events < 300; events++) {
        sim *world = stage("aaaaaaaa");
        sim_run(world, LONG_NS, events);
        for (int rank = 0; rank < world->size; rank++) {
            world->ranks[rank].side = rank;
        }
        sim_run(world, PLAIT_ROLL_CALL_NS + 200 * PLAIT_MS, UINT64_MAX);
        heal(world);
        world->ranks[events % 8].side = 1;
        sim_run(world, 2 * PLAIT_SECOND, UINT64_MAX);
        heal(world);
        expect_after(world, LONG_NS, "MMMMMMMM");
        sim_close(world);
    }
}

static void a_rank_that_is_left_out_takes_nobody_along(void **state)
{
    (void)state;
    sim *world = stage("aaab");
    world->ranks[3].dismisses = 1;
    expect_after(world, LONG_NS, "MMMW");
    heal(world);
    expect_after(world, LONG_NS, "MMMO");
    sim_close(world);
}

static void the_leader_tells_once_whom_it_has_dismissed(void **state)
{
    (void)state;
    sim *world = stage("aaxaa");
    expect_after(world, LONG_NS, "MMxMM");
    const plait_set *dismissed = plait_agreement_take_dismissed(&world->ranks[0].agreement);
    assert_non_null(dismissed);
    assert_int_equal(plait_set_count(dismissed), 1);
    assert_true(plait_set_has(dismissed, 2));
    for (int rank = 0; rank < world->size; rank++) {
        assert_null(plait_agreement_take_dismissed(&world->ranks[rank].agreement));
    }
    sim_close(world);
}

static void tell(plait_agreement *ranks, int writer, int reader)
{
    plait_agreement_hear(&ranks[reader], writer, &ranks[writer].known, false);
    plait_agreement_tend(&ranks[reader], PLAIT_SECOND);
}

/* The leader gets the promises of both, and proposes the ranks from `first` to `last`. */
static void lead(plait_agreement *ranks, int leader, const int voters[2], int first, int last)
{
    plait_agreement_tend(&ranks[leader], PLAIT_SECOND);
    for (int i = 0; i < 2; i++) {
        tell(ranks, leader, voters[i]);
    }
    for (int rank = 0; rank < 5; rank++) {
        if (rank < first || rank > last) {
            plait_agreement_dismiss(&ranks[leader], rank);
        }
    }
    for (int i = 0; i < 2; i++) {
        tell(ranks, voters[i], leader);
    }
    assert_true(plait_knowledge_is_proposed(&ranks[leader].known));
}

/* Ranks 0 to 2 all accept a proposal, and end before any of them knows that. Their last messages
 * reach rank 3 when rank 4 may have decided as one of the only two left. */
static void the_votes_of_the_dead_make_no_second_decision(void **state)
{
    (void)state;
    for (int leader_has_proof = 0; leader_has_proof < 2; leader_has_proof++) {
        plait_agreement ranks[5];
        for (int rank = 0; rank < 5; rank++) {
            plait_agreement_start(&ranks[rank], rank, 5);
            plait_agreement_arrive(&ranks[rank], &(plait_offer){0});
        }
        plait_agreement_tend(&ranks[3], PLAIT_SECOND);
        if (!leader_has_proof) {
            lead(ranks, 3, (int[]){2, 4}, 3, 4);
        }
        lead(ranks, 0, (int[]){1, 2}, 0, 2);
        tell(ranks, 0, 1);
        tell(ranks, 0, 2);
        for (int rank = 0; rank < 3; rank++) {
            assert_int_equal(ranks[rank].known.last.epoch, 0);
            plait_agreement_note_gone(&ranks[4 - leader_has_proof], rank, &ranks[rank].known.last);
        }
        if (leader_has_proof) {
            lead(ranks, 3, (int[]){4, 4}, 3, 4);
        }
        tell(ranks, 3, 4);
        tell(ranks, 1, 3);
        tell(ranks, 2, 3);
        assert_int_equal(ranks[3].known.last.epoch, !leader_has_proof);
        assert_int_equal(ranks[4].known.last.epoch, leader_has_proof);
    }
}

/* Each crash is seen by the next rank alone. */
static void the_largest_job_needs_few_messages_a_rank(void **state)
{
    (void)state;
    sim_weather weather = fair;
    weather.batch_ns = PLAIT_MS;
    sim *world = sim_open(1, PLAIT_SET_RANKS, 1, weather);
    for (int rank = 0; rank < world->size; rank += 128) {
        sim_crash(world, rank);
        sim_witness(world, rank + 1, rank, true);
    }
    uint64_t started_ns = world->now_ns;
    sim_run(world, 200 * PLAIT_MS, UINT64_MAX);
    uint64_t most_sent = 0;
    size_t most_readers = 0;
    for (int rank = 0; rank < world->size; rank++) {
        assert_false(sim_is_waiting(world, rank));
        most_sent = plait_max(most_sent, world->ranks[rank].sent);
        most_readers =
            plait_max(most_readers, (size_t)plait_set_count(&world->ranks[rank].readers));
    }
    print_message(
        "%d ranks decided in %.0f ms; a rank sent up to %llu messages of up to %zu bytes, to up "
        "to %zu others\n",
        world->size, 1000 * plait_ns_to_seconds(world->decided_ns - started_ns),
        (unsigned long long)most_sent, world->longest_bytes, most_readers);
    size_t levels = (size_t)__builtin_ctz(PLAIT_SET_RANKS);
    assert_int_equal(plait_set_count(&world->decisions[1].members), world->size / 128 * 127);
    assert_true(most_readers <= 8 * levels);
    assert_true(most_sent <= 8 * levels * levels);
    sim_close(world);
}

static void any_knowledge_fits_a_letter_and_comes_back_the_same(void **state)
{
    (void)state;
    const size_t heading_bytes = 64;
    static uint64_t words[PLAIT_KNOWLEDGE_WORDS];
    static plait_knowledge known;
    static plait_packed_knowledge packed;
    uint64_t random = 1;
    for (size_t mixed_percent = 0; mixed_percent <= 100; mixed_percent += 5) {
        for (size_t i = 0; i < PLAIT_KNOWLEDGE_WORDS; i++) {
            bool is_mixed = random_below(&random, 100) < mixed_percent;
            words[i] = is_mixed ? random_next(&random) : -(random_next(&random) % 2);
        }
        memcpy(&known, words, sizeof known);
        size_t bytes = plait_knowledge_pack(&known, &packed);
        assert_true(heading_bytes + bytes <= PLAIT_LETTER_BYTES);
        assert_false(plait_knowledge_unpack(&packed, bytes - 1, &known));
        assert_false(plait_knowledge_unpack(&packed, bytes + 8, &known));
        memset(&known, 1, sizeof known);
        assert_true(plait_knowledge_unpack(&packed, bytes, &known));
        assert_memory_equal(&known, words, sizeof known);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_side_of_a_partition_goes_on_and_the_rest_learn_of_it),
        cmocka_unit_test(a_minority_goes_on_only_with_proof_of_every_other_rank),
        cmocka_unit_test(a_rank_that_was_left_out_does_not_inherit_the_job),
        cmocka_unit_test(a_rank_that_is_mistaken_for_gone_is_out),
        cmocka_unit_test(only_silence_takes_a_roll_call),
        cmocka_unit_test(a_rank_is_found_behind_silent_neighbours),
        cmocka_unit_test(a_job_that_was_suspended_loses_nobody),
        cmocka_unit_test(the_first_to_meet_after_an_outage_wait_for_the_rest),
        cmocka_unit_test(an_outage_of_the_leader_costs_no_other_rank_its_place),
        cmocka_unit_test(an_outage_that_spans_the_last_call_leaves_time_for_a_straggler),
        cmocka_unit_test(a_rank_that_is_left_out_takes_nobody_along),
        cmocka_unit_test(the_leader_tells_once_whom_it_has_dismissed),
        cmocka_unit_test(the_votes_of_the_dead_make_no_second_decision),
        cmocka_unit_test(any_knowledge_fits_a_letter_and_comes_back_the_same),
        cmocka_unit_test(the_largest_job_needs_few_messages_a_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
