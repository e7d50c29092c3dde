/* When a path is named as down or slow, in a simulated network. */
#include "support/cmocka.h"
#include "tcp/sim.h"

#include <stdlib.h>

#ifdef __SANITIZE_ADDRESS__
#define SEEDS 6
#else
#define SEEDS 60
#endif

static sim *settled(uint64_t seed, unsigned path_count)
{
    sim *world = sim_open(seed, 1 + seed % 3, true);
    for (unsigned i = 0; i < path_count; i++) {
        unsigned mbit = 500 + sim_roll(world, 1500);
        sim_add_path(world, mbit, sim_roll(world, 4) == 0);
    }
    sim_run(world, 300 + sim_roll(world, 1000));
    return world;
}

static void assert_never_named(const sim_path *path, uint64_t seed)
{
    if (path->was_down || path->was_slow) {
        fail_msg("seed %d: a sound path was named %s", (int)seed, path->was_down ? "down" : "slow");
    }
}

static void finish_with_none_named(sim *world, uint64_t seed)
{
    for (unsigned i = 0; i < world->path_count; i++) {
        assert_never_named(&world->paths[i], seed);
    }
    free(world);
}

static void a_broken_path_is_named_within_a_second_and_so_is_its_return(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        sim *world = settled(seed, 2);
        sim_path *broken = &world->paths[1];
        const plait_outage *outage = &broken->path.health.outage;
        uint64_t cut_ns = world->now_ms * PLAIT_MS;
        broken->fault = (sim_fault)(SIM_LOSES_DATA + sim_roll(world, 3));
        sim_run(world, 100);
        world->sender_done = sim_roll(world, 2) == 0;
        sim_run(world, 700);
        assert_in_range(outage->down_since_ns, cut_ns, cut_ns + 20 * PLAIT_MS);

        sim_run(world, sim_roll(world, 5000));
        uint64_t back_ns = world->now_ms * PLAIT_MS;
        assert_int_equal(outage->returned_ns, 0);
        broken->fault = SIM_SOUND;
        sim_run(world, 1100);
        assert_int_equal(outage->down_since_ns, 0);
        assert_in_range(outage->returned_ns, back_ns, back_ns + 1100 * PLAIT_MS);
        assert_in_range(outage->returned_ns - outage->lasted_ns, cut_ns, cut_ns + 20 * PLAIT_MS);
        assert_false(broken->was_slow);
        assert_never_named(&world->paths[0], seed);
        free(world);
    }
}

static void with_all_paths_gone_none_is_named(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        sim *world = settled(seed, 1 + seed % 3);
        for (unsigned i = 0; i < world->path_count; i++) {
            world->paths[i].fault = (sim_fault)(SIM_LOSES_DATA + sim_roll(world, 3));
            sim_run(world, sim_roll(world, 50));
        }
        sim_run(world, 6000);
        for (unsigned i = 0; i < world->path_count; i++) {
            world->paths[i].fault = SIM_SOUND;
            sim_run(world, sim_roll(world, 300));
        }
        sim_run(world, 4000);
        finish_with_none_named(world, seed);
    }
}

static void a_throttled_path_is_named_within_ten_seconds_until_it_recovers(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        sim *world = settled(seed, 1 + seed % 2);
        sim_path *path = &world->paths[0];
        const plait_slowness *slowness = &path->path.health.slowness;
        double rate = path->rate;
        path->rate /= 6 + sim_roll(world, sim_roll(world, 2) == 0 ? 10 : 200);
        sim_run(world, 9000);
        if (slowness->slow_since_ns == 0) {
            fail_msg("seed %d: one in %g was not named", (int)seed, rate / path->rate);
        }
        assert_in_range(slowness->usual_rate * (double)PLAIT_MS, 0.7 * rate, 1.01 * rate);
        assert_in_range(plait_path_shown_rate(&path->path) * (double)PLAIT_MS, 0.8 * path->rate,
                        3 * path->rate);
        path->rate = rate;
        sim_run(world, 4000);
        assert_int_equal(slowness->slow_since_ns, 0);
        assert_false(path->was_down);
        assert_never_named(&world->paths[1], seed);
        free(world);
    }
}

/* It stands by at once, and takes up to half a minute over what it had been given. */
static void a_trickle_is_named_within_ten_seconds(void **state)
{
    (void)state;
    static const double rates[] = {0.5, 1, 2, 3, 5};
    for (uint64_t seed = 0; seed < SEEDS / 2; seed++) {
        sim *world = settled(seed, 2);
        double mbit = rates[seed % PLAIT_COUNT_OF(rates)];
        world->paths[0].rate = sim_bytes_a_ms(mbit);
        sim_run(world, 9000);
        if (!world->paths[0].was_slow) {
            fail_msg("seed %d: %g Mbit/s was not named", (int)seed, mbit);
        }
        assert_never_named(&world->paths[1], seed);
        free(world);
    }
}

/* Connections that are made anew know no round trip but one through the throttle's queue. */
static void a_trickle_is_named_though_its_queue_makes_it_seem_far(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS / 6; seed++) {
        sim *world = settled(seed, 2);
        sim_path *path = &world->paths[0];
        path->rate = sim_bytes_a_ms(1);
        sim_run(world, 1500);
        for (unsigned i = 0; i < world->wire_count; i++) {
            path->wires[i].carrier.reading.least_round_trip_ns = 300 * PLAIT_MS;
        }
        sim_run(world, 7500);
        assert_true(path->was_slow);
        free(world);
    }
}

static void a_path_that_starts_slow_is_named_only_beside_cards_like_its_own(void **state)
{
    (void)state;
    static const double rates[] = {20, 100, 300};
    for (unsigned trial = 0; trial < 3 * PLAIT_COUNT_OF(rates); trial++) {
        sim *world = sim_open(trial, 2, true);
        sim_path *fast = sim_add_path(world, 2000, 0);
        sim_path *slow = sim_add_path(world, rates[trial / 3], 0);
        fast->path.health.speed_class = trial % 3 == 0 ? 0 : 12;
        slow->path.health.speed_class = trial % 3 == 2 ? 10 : fast->path.health.speed_class;
        sim_run(world, 9000);
        assert_int_equal(slow->was_slow, trial % 3 == 1);
        assert_never_named(fast, trial);
        free(world);
    }
}

static void share_a_card(sim *world)
{
    sim_path *path = &world->paths[sim_roll(world, world->path_count)];
    double others = path->rate - path->rate / (1 + sim_roll(world, 64));
    *(sim_roll(world, 2) == 0 ? &path->own_others : &path->other_others) = others;
}

static void change_the_job(sim *world)
{
    world->receiver_stopped = sim_roll(world, 8) == 0;
    world->reader_rate = sim_roll(world, 4) == 0 ? sim_bytes_a_ms(1 + sim_roll(world, 100)) : 0;
    world->small_in_8 = sim_roll(world, 4) == 0 ? sim_roll(world, 9) : 0;
    share_a_card(world);
}

/* The sender loses its core again and again, or computes between calls. */
static void run_fitfully(sim *world, unsigned ms)
{
    unsigned longest_off_ms = sim_roll(world, 2) == 0 ? 1 : 1U << sim_roll(world, 12);
    unsigned longest_on_ms = 1U << sim_roll(world, 9);
    bool pauses = sim_roll(world, 4) == 0;
    for (unsigned end_ms = world->now_ms + ms; world->now_ms < end_ms;) {
        world->sender_done = pauses && sim_roll(world, 2) == 0;
        world->sender_off_ms = sim_roll(world, longest_off_ms);
        sim_run(world, world->sender_off_ms + 1 + sim_roll(world, longest_on_ms));
    }
}

static void no_path_is_named_in_a_healthy_job(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        sim *world = settled(seed, 1 + seed / 3 % 3);
        unsigned mbit = 10 + sim_roll(world, 500);
        sim_add_path(world, mbit, sim_roll(world, 2) == 0 ? 0 : sim_roll(world, 50));
        for (unsigned phase = 0; phase < 4; phase++) {
            change_the_job(world);
            run_fitfully(world, sim_roll(world, 15000));
        }
        finish_with_none_named(world, seed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_broken_path_is_named_within_a_second_and_so_is_its_return),
        cmocka_unit_test(with_all_paths_gone_none_is_named),
        cmocka_unit_test(a_throttled_path_is_named_within_ten_seconds_until_it_recovers),
        cmocka_unit_test(a_trickle_is_named_within_ten_seconds),
        cmocka_unit_test(a_trickle_is_named_though_its_queue_makes_it_seem_far),
        cmocka_unit_test(a_path_that_starts_slow_is_named_only_beside_cards_like_its_own),
        cmocka_unit_test(no_path_is_named_in_a_healthy_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
