/* reduce/narrow.h against the definition of each format, worked out in doubles. */
#include "reduce/element.h"
#include "support/cmocka.h"

#include <math.h>

typedef struct format {
    plait_type type;
    int fraction_bits;
    int bias;
    uint32_t sign;
    uint32_t largest;  /* The bits of the largest finite value. */
    bool has_infinity; /* Its bits follow the largest; all later ones are NaN. */
    bool saturates;
} format;

static format e4m3 = {PLAIT_FLOAT8_E4M3, 3, 7, 0x80, 0x7e, false, true};
static format e5m2 = {PLAIT_FLOAT8_E5M2, 2, 15, 0x80, 0x7b, true, true};
static format float16 = {PLAIT_FLOAT16, 10, 15, 0x8000, 0x7bff, true, false};
static format bfloat16 = {PLAIT_BFLOAT16, 7, 127, 0x8000, 0x7f7f, true, false};

/* As if the exponent had no upper bound. */
static double value_of(const format *narrow, uint32_t magnitude)
{
    int exponent = (int)(magnitude >> narrow->fraction_bits);
    double fraction = ldexp(magnitude % (1U << narrow->fraction_bits), -narrow->fraction_bits);
    return exponent == 0 ? ldexp(fraction, 1 - narrow->bias)
                         : ldexp(1 + fraction, exponent - narrow->bias);
}

static void every_value_widens_exactly(void **state)
{
    const format *narrow = *state;
    for (uint32_t magnitude = 0; magnitude < narrow->sign; magnitude++) {
        float positive = plait_float_widen(narrow->type, magnitude);
        float negative = plait_float_widen(narrow->type, narrow->sign | magnitude);
        if (magnitude > narrow->largest + narrow->has_infinity) {
            assert_true(isnan(positive) && isnan(negative));
            continue;
        }
        float expected =
            magnitude > narrow->largest ? INFINITY : (float)value_of(narrow, magnitude);
        assert_int_equal(plait_float_bits(positive), plait_float_bits(expected));
        assert_int_equal(plait_float_bits(negative), plait_float_bits(-expected));
    }
}

/* Moves up from `nearest` to the finite or overflowed magnitude that `value` rounds to. */
static uint32_t advance(const format *narrow, uint32_t nearest, double value)
{
    for (; nearest <= narrow->largest; nearest++) {
        double midpoint = (value_of(narrow, nearest) + value_of(narrow, nearest + 1)) / 2;
        if (value < midpoint || (value == midpoint && nearest % 2 == 0)) {
            break;
        }
    }
    return nearest;
}

static void expect_narrowed(const format *narrow, float value, uint32_t nearest)
{
    bool stays_infinite = isinf(value) && narrow->has_infinity;
    bool saturated = nearest > narrow->largest && narrow->saturates && !stays_infinite;
    uint32_t magnitude = saturated ? narrow->largest : nearest;
    uint32_t nan = narrow->sign - 1;
    uint32_t positive = plait_float_narrow(narrow->type, value);
    uint32_t negative = plait_float_narrow(narrow->type, -value);
    if (positive != (isnan(value) ? nan : magnitude) ||
        negative != (isnan(value) ? nan : narrow->sign | magnitude)) {
        fail_msg("%a narrows to %#x, and its negative to %#x", value, positive, negative);
    }
}

/* No format keeps more than 10 bits of the fraction, and the 11th decides the rounding. So the 12
 * below matter only by being zero or not, and these are all the cases, in ascending order. */
static void every_float_narrows_to_the_nearest(void **state)
{
    static const uint32_t low_bits[] = {0, 1, 0x800, 0xfff};
    const format *narrow = *state;
    uint32_t nearest = 0;
    for (uint32_t high = 0; high < PLAIT_FLOAT_SIGN; high += 0x1000) {
        for (size_t i = 0; i < PLAIT_COUNT_OF(low_bits); i++) {
            float value = plait_float_from_bits(high | low_bits[i]);
            nearest = advance(narrow, nearest, value);
            expect_narrowed(narrow, value, nearest);
        }
    }
}

#define FORMAT_TEST(test, narrow)                       \
    {                                                   \
#test ": " #narrow, test, NULL, NULL, &(narrow) \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        FORMAT_TEST(every_value_widens_exactly, e4m3),
        FORMAT_TEST(every_value_widens_exactly, e5m2),
        FORMAT_TEST(every_value_widens_exactly, float16),
        FORMAT_TEST(every_value_widens_exactly, bfloat16),
        FORMAT_TEST(every_float_narrows_to_the_nearest, e4m3),
        FORMAT_TEST(every_float_narrows_to_the_nearest, e5m2),
        FORMAT_TEST(every_float_narrows_to_the_nearest, float16),
        FORMAT_TEST(every_float_narrows_to_the_nearest, bfloat16),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
