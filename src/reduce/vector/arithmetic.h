/* The operators of reduce/element.h, on widened vectors. */
#ifndef PLAIT_REDUCE_VECTOR_ARITHMETIC_H
#define PLAIT_REDUCE_VECTOR_ARITHMETIC_H

#include "reduce/element.h"
#include "reduce/vector/narrow.h"

/* Returns `a OPERATOR b`, on lanes of the kind that `type` is reduced in. */
/* clang-format off */
#define RETURN_ON_LANES(type, a, OPERATOR, b)                        \
    do {                                                             \
        switch (type) {                                              \
        case PLAIT_INT8:                                             \
        case PLAIT_UINT8:                                            \
            return (vector)((u8_lanes)(a) OPERATOR (u8_lanes)(b));   \
        case PLAIT_INT16:                                            \
        case PLAIT_UINT16:                                           \
            return (vector)((u16_lanes)(a) OPERATOR (u16_lanes)(b)); \
        case PLAIT_INT32:                                            \
        case PLAIT_UINT32:                                           \
            return (vector)((u32_lanes)(a) OPERATOR (u32_lanes)(b)); \
        case PLAIT_INT64:                                            \
        case PLAIT_UINT64:                                           \
            return (vector)((u64_lanes)(a) OPERATOR (u64_lanes)(b)); \
        case PLAIT_FLOAT64:                                          \
            return (vector)((f64_lanes)(a) OPERATOR (f64_lanes)(b)); \
        default:                                                     \
            return (vector)((f32_lanes)(a) OPERATOR (f32_lanes)(b)); \
        }                                                            \
    } while (0)
/* clang-format on */

VECTOR_INLINE vector add(plait_type type, vector a, vector b)
{
    RETURN_ON_LANES(type, a, +, b);
}

VECTOR_INLINE vector multiply(plait_type type, vector a, vector b)
{
    RETURN_ON_LANES(type, a, *, b);
}

VECTOR_INLINE vector less(plait_type type, vector a, vector b)
{
    switch (type) {
    case PLAIT_INT8:
        return (vector)((i8_lanes)a < (i8_lanes)b);
    case PLAIT_INT16:
        return (vector)((i16_lanes)a < (i16_lanes)b);
    case PLAIT_INT32:
        return (vector)((i32_lanes)a < (i32_lanes)b);
    case PLAIT_INT64:
        return (vector)((i64_lanes)a < (i64_lanes)b);
    default:
        RETURN_ON_LANES(type, a, <, b);
    }
}

/* Floats of which neither is less are joined by a bitwise or: a NaN stays one, and -0 wins. */
VECTOR_INLINE vector minimum(plait_type type, vector a, vector b)
{
    if (!plait_type_is_float(type)) {
        return CHOOSE(less(type, a, b), a, b);
    }
    return (a & ~less(type, b, a)) | (b & ~less(type, a, b));
}

VECTOR_INLINE vector maximum(plait_type type, vector a, vector b)
{
    if (!plait_type_is_float(type)) {
        return CHOOSE(less(type, a, b), b, a);
    }
    vector sign = type == PLAIT_FLOAT64 ? (vector)SPLAT(u64_lanes, ~PLAIT_DOUBLE_NAN)
                                        : SPLAT(u32_lanes, PLAIT_FLOAT_SIGN);
    return minimum(type, a ^ sign, b ^ sign) ^ sign;
}

VECTOR_INLINE vector combine(plait_type type, plait_op op, vector a, vector b)
{
    switch (op) {
    case PLAIT_PROD:
        return multiply(type, a, b);
    case PLAIT_MIN:
        return minimum(type, a, b);
    case PLAIT_MAX:
        return maximum(type, a, b);
    case PLAIT_AND:
        return a & b;
    case PLAIT_OR:
        return a | b;
    case PLAIT_XOR:
        return a ^ b;
    default:
        return add(type, a, b);
    }
}

/* A scalar of PLAIT_PREMUL_SUM, widened, in every lane. */
VECTOR_INLINE vector spread(plait_type type, uint64_t scalar)
{
    vector wide[4];
    switch (plait_type_shift(type)) {
    case 0:
        widen(type, (vector)SPLAT(u8_lanes, (uint8_t)scalar), wide);
        return wide[0];
    case 1:
        widen(type, (vector)SPLAT(u16_lanes, (uint16_t)scalar), wide);
        return wide[0];
    case 2:
        return SPLAT(u32_lanes, (uint32_t)scalar);
    default:
        return (vector)SPLAT(u64_lanes, scalar);
    }
}

/* No instruction set divides integers in lanes. A quotient that is not whole differs from a whole
 * number by at least one part in the dividend, so a float with more bits than that truncates to
 * the right one: float32 serves up to 16 bits, and float64 serves 32. */
VECTOR_INLINE vector divide_short_integers(plait_type type, vector sums, int divisor)
{
    unsigned bits = 8U << plait_type_shift(type);
    vector quotients = {0};
    for (unsigned position = 0; position < 32; position += bits) {
        vector raised = sums << (32 - bits - position);
        i32_lanes dividends = plait_integer_is_signed(type) ? (i32_lanes)raised >> (32 - bits)
                                                            : (i32_lanes)(raised >> (32 - bits));
        f32_lanes ratios = __builtin_convertvector(dividends, f32_lanes) / (float)divisor;
        vector whole = (vector) __builtin_convertvector(ratios, i32_lanes);
        quotients |= (whole & ((1U << bits) - 1)) << position;
    }
    return quotients;
}

typedef double f64_double_lanes __attribute__((vector_size(2 * VECTOR_BYTES)));

VECTOR_SHARED vector divide_integers(plait_type type, vector sums, int divisor)
{
    if (plait_type_shift(type) < 2) {
        return divide_short_integers(type, sums, divisor);
    }
    if (type == PLAIT_INT32) {
        f64_double_lanes dividends = __builtin_convertvector((i32_lanes)sums, f64_double_lanes);
        return (vector) __builtin_convertvector(dividends / (double)divisor, i32_lanes);
    }
    if (type == PLAIT_UINT32) {
        f64_double_lanes dividends = __builtin_convertvector(sums, f64_double_lanes);
        return __builtin_convertvector(dividends / (double)divisor, u32_lanes);
    }
    return type == PLAIT_INT64 ? (vector)((i64_lanes)sums / (int64_t)divisor)
                               : (vector)((u64_lanes)sums / (uint64_t)divisor);
}

VECTOR_INLINE vector divide(plait_type type, vector sums, int divisor)
{
    if (!plait_type_is_float(type)) {
        return divide_integers(type, sums, divisor);
    }
    return type == PLAIT_FLOAT64 ? (vector)((f64_lanes)sums / (double)divisor)
                                 : (vector)((f32_lanes)sums / (float)divisor);
}

#endif
