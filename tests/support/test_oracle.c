/* Every result in the suites is judged by the oracle, so it is itself held to values worked out
 * from the text of plait.h. */
#include "support/cmocka.h"
#include "support/oracle.h"
#include "support/random.h"
#include "support/rank.h"
#include "support/tolerance.h"

typedef struct example {
    const char *claim;
    plait_type type;
    plait_op op;
    int ranks;
    uint64_t values[5];
    uint64_t result;
} example;

static const example examples[] = {
    {"integers wrap", PLAIT_INT8, PLAIT_SUM, 2, {0x7f, 1}, 0x80},
    {"products wrap", PLAIT_UINT16, PLAIT_PROD, 2, {0x100, 0x101}, 0x100},
    {"signed order", PLAIT_INT16, PLAIT_MIN, 2, {1, 0xffff}, 0xffff},
    {"unsigned order", PLAIT_UINT16, PLAIT_MIN, 2, {1, 0xffff}, 1},
    {"-7 / 2 is -3", PLAIT_INT32, PLAIT_AVG, 2, {0xfffffff9, 0}, 0xfffffffd},
    {"xor", PLAIT_UINT64, PLAIT_XOR, 3, {6, 3, 1}, 4},
    {"256 + 1 + 1 + 1 + 1 is 260",
     PLAIT_BFLOAT16,
     PLAIT_SUM,
     5,
     {0x4380, 0x3f80, 0x3f80, 0x3f80, 0x3f80},
     0x4382},
    {"257 ties to 256", PLAIT_BFLOAT16, PLAIT_SUM, 2, {0x4380, 0x3f80}, 0x4380},
    {"259 ties to 260", PLAIT_BFLOAT16, PLAIT_SUM, 2, {0x4381, 0x3f80}, 0x4382},
    {"(2^24 + 1) + 1 is 2^24",
     PLAIT_FLOAT32,
     PLAIT_SUM,
     3,
     {0x4b800000, 0x3f800000, 0x3f800000},
     0x4b800000},
    {"(1 + 1) + 2^24 is not",
     PLAIT_FLOAT32,
     PLAIT_SUM,
     3,
     {0x3f800000, 0x3f800000, 0x4b800000},
     0x4b800001},
    {"E4M3 saturates", PLAIT_FLOAT8_E4M3, PLAIT_SUM, 2, {0x7e, 0x7e}, 0x7e},
    {"E5M2 saturates", PLAIT_FLOAT8_E5M2, PLAIT_SUM, 2, {0xfb, 0xfb}, 0xfb},
    {"E5M2 keeps infinity", PLAIT_FLOAT8_E5M2, PLAIT_SUM, 2, {0x7c, 0x3c}, 0x7c},
    {"float16 overflows", PLAIT_FLOAT16, PLAIT_SUM, 2, {0x7bff, 0x7bff}, 0x7c00},
    {"one rounding", PLAIT_FLOAT16, PLAIT_AVG, 2, {0x7bff, 0x7bff}, 0x7bff},
    {"subnormals stay", PLAIT_FLOAT32, PLAIT_SUM, 2, {1, 2}, 3},
    {"subnormal doubles stay", PLAIT_FLOAT64, PLAIT_SUM, 2, {1, 2}, 3},
    {"inf - inf", PLAIT_FLOAT16, PLAIT_SUM, 2, {0x7c00, 0xfc00}, 0x7fff},
    {"min of a NaN", PLAIT_FLOAT32, PLAIT_MIN, 2, {0xffc00000, 0}, 0x7fffffff},
    {"max of a NaN", PLAIT_FLOAT8_E4M3, PLAIT_MAX, 2, {0x38, 0xff}, 0x7f},
    {"-0 is less", PLAIT_FLOAT32, PLAIT_MIN, 2, {0, 0x80000000}, 0x80000000},
    {"+0 is more", PLAIT_FLOAT32, PLAIT_MAX, 2, {0x80000000, 0}, 0},
};

static void the_examples_come_out(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        const example *one = &examples[i];
        uint64_t got = oracle_reduce(one->type, one->op, one->values, NULL, one->ranks);
        if (got != one->result) {
            fail_msg("%s: got %#llx", one->claim, (unsigned long long)got);
        }
    }
}

static void each_rank_has_its_own_factor(void **state)
{
    (void)state;
    const uint64_t three_and_one[] = {0x4200, 0x3c00};
    const uint64_t half_and_two[] = {0x3800, 0x4000};
    uint64_t got = oracle_reduce(PLAIT_FLOAT16, PLAIT_PREMUL_SUM, three_and_one, half_and_two, 2);
    assert_int_equal(got, oracle_encode(PLAIT_FLOAT16, 3.5));
    assert_int_equal(got, 0x4300);
}

/* The first `split` ranks and the others are reduced apart, and then the two parts. */
static uint64_t reduce_in_two(plait_type type, plait_op op, const uint64_t *values, int split,
                              int ranks)
{
    const uint64_t parts[] = {oracle_reduce(type, op, values + split, NULL, ranks - split),
                              oracle_reduce(type, op, values, NULL, split)};
    return oracle_reduce(type, op, parts, NULL, 2);
}

static void the_tolerance_admits_any_grouping(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        plait_type type = (plait_type)(PLAIT_FLOAT8_E4M3 + round % 6);
        plait_op op = random_below(&seed, 2) == 0 ? PLAIT_SUM : PLAIT_PROD;
        uint64_t values[8];
        int ranks = 2 + (int)random_below(&seed, COUNT_OF(values) - 1);
        for (int rank = 0; rank < ranks; rank++) {
            uint64_t random = random_next(&seed);
            values[rank] = random_below(&seed, 8) == 0 ? oracle_wild_element(type, random)
                                                       : oracle_tame_element(type, random);
        }
        int split = 1 + (int)random_below(&seed, (size_t)ranks - 1);
        tolerance allowed = tolerance_of(type, op, values, NULL, ranks);
        uint64_t in_order = oracle_reduce(type, op, values, NULL, ranks);
        assert_true(tolerance_admits(&allowed, type, in_order));
        assert_true(
            tolerance_admits(&allowed, type, reduce_in_two(type, op, values, split, ranks)));
    }
}

static void the_tolerance_is_a_few_roundings_wide(void **state)
{
    (void)state;
    const uint64_t one_two_four[] = {0x3f800000, 0x40000000, 0x40800000};
    uint64_t seven = oracle_encode(PLAIT_FLOAT32, 7);
    tolerance allowed = tolerance_of(PLAIT_FLOAT32, PLAIT_SUM, one_two_four, NULL, 3);
    assert_true(tolerance_admits(&allowed, PLAIT_FLOAT32, seven + 1));
    assert_false(tolerance_admits(&allowed, PLAIT_FLOAT32, seven + 5));
    assert_false(tolerance_admits(&allowed, PLAIT_FLOAT32, seven - 5));
    assert_false(tolerance_admits(&allowed, PLAIT_FLOAT32, 0x7fffffff));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_examples_come_out),
        cmocka_unit_test(each_rank_has_its_own_factor),
        cmocka_unit_test(the_tolerance_admits_any_grouping),
        cmocka_unit_test(the_tolerance_is_a_few_roundings_wide),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
