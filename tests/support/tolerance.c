#include "support/tolerance.h"

#include <math.h>

/* A reduction without rounding, and a bound on every part of it, in whatever order. */
typedef struct ideal {
    long double value;
    long double largest_part;
} ideal;

bool tolerance_applies(plait_type type, plait_op op)
{
    return oracle_is_float(type) && op != PLAIT_MIN && op != PLAIT_MAX;
}

static ideal ideal_of(plait_type type, plait_op op, const uint64_t *values, const uint64_t *scalars,
                      int ranks)
{
    ideal total = op == PLAIT_PROD ? (ideal){1, 1} : (ideal){0, 0};
    for (int rank = 0; rank < ranks; rank++) {
        long double value = oracle_decode(type, values[rank]);
        if (op == PLAIT_PREMUL_SUM) {
            value *= oracle_decode(type, scalars[rank]);
        }
        if (op == PLAIT_PROD) {
            total.value *= value;
            total.largest_part *= fmaxl(fabsl(value), 1);
        } else {
            total.value += value;
            total.largest_part += fabsl(value);
        }
    }
    return total;
}

static bool has_nan(plait_type type, const uint64_t *values, int ranks)
{
    for (int rank = 0; rank < ranks; rank++) {
        if (isnan(oracle_decode(type, values[rank]))) {
            return true;
        }
    }
    return false;
}

tolerance tolerance_of(plait_type type, plait_op op, const uint64_t *values,
                       const uint64_t *scalars, int ranks)
{
    if (has_nan(type, values, ranks)) {
        return (tolerance){INFINITY, -INFINITY, true};
    }
    /* A contribution passes through fewer than `ranks` operations, and a factor or a division. One
     * more covers the rounding here, and that to float32 on the way to a narrower type. */
    int roundings = ranks + 2;
    long double growth = expm1l(roundings * log1pl(oracle_unit_roundoff(type)));
    ideal total = ideal_of(type, op, values, scalars, ranks);
    if (!(total.largest_part * (1 + growth) <= oracle_largest(type))) {
        /* Some order overflows or saturates, and then no bound holds. */
        return (tolerance){-INFINITY, INFINITY, true};
    }

    /* A rounding among the subnormals is off by a fixed amount, which later factors scale. */
    long double underflow = roundings * (long double)oracle_decode(type, 1) * (1 + growth);
    long double error = op == PLAIT_PROD
                            ? growth * fabsl(total.value) + underflow * total.largest_part
                            : growth * total.largest_part + underflow;
    if (op == PLAIT_AVG) {
        total.value /= ranks;
        error = error / ranks + underflow;
    }
    return (tolerance){total.value - error, total.value + error, false};
}

bool tolerance_admits(const tolerance *allowed, plait_type type, uint64_t element)
{
    double value = oracle_decode(type, element);
    if (isnan(value)) {
        return allowed->allows_nan && element == oracle_encode(type, NAN);
    }
    return value >= allowed->least && value <= allowed->most;
}
