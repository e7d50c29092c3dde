/* The reduction of one element, as plait.h describes it at plait_op, for the host and for kernels:
 *
 *     total = plait_element_lift(type, op, x[0], scalar[0]);
 *     next = plait_element_lift(type, op, x[r], scalar[r]);      for each further rank r
 *     total = plait_element_combine(type, op, total, next);
 *     result = plait_element_finish(type, op, total, ranks);
 *
 * Elements and scalars travel as bits, in the low bytes of a word whose other bytes are ignored.
 * Given a constant type and operator, only their own arithmetic is compiled.
 *
 * On the host this needs the default floating-point mode (see float_mode.h) and -ffp-contract=off.
 * In a kernel it needs --ftz=false, which is the default. */
#ifndef PLAIT_REDUCE_ELEMENT_H
#define PLAIT_REDUCE_ELEMENT_H

#include "base/types.h"
#include "reduce/narrow.h"

/* nvcc never fuses a product that is written as an intrinsic with the sum that follows. */
PLAIT_PURE float plait_float_multiply(float a, float b)
{
#ifdef __CUDA_ARCH__
    return __fmul_rn(a, b);
#else
    return a * b;
#endif
}

PLAIT_PURE double plait_double_multiply(double a, double b)
{
#ifdef __CUDA_ARCH__
    return __dmul_rn(a, b);
#else
    return a * b;
#endif
}

/* Values that compare equal differ at most in the sign of zero, which the bitwise step settles. */
PLAIT_PURE float plait_float_combine(plait_op op, float a, float b)
{
    if (op != PLAIT_MIN && op != PLAIT_MAX) {
        return op == PLAIT_PROD ? plait_float_multiply(a, b) : a + b;
    }
    if (a < b || a > b) {
        return (a < b) == (op == PLAIT_MIN) ? a : b;
    }
    uint32_t either = plait_float_bits(a) | plait_float_bits(b);
    uint32_t both = plait_float_bits(a) & plait_float_bits(b);
    uint32_t tie = op == PLAIT_MIN ? either : both;
    return plait_float_from_bits(a == b ? tie : PLAIT_FLOAT_NAN);
}

PLAIT_PURE double plait_double_combine(plait_op op, double a, double b)
{
    if (op != PLAIT_MIN && op != PLAIT_MAX) {
        return op == PLAIT_PROD ? plait_double_multiply(a, b) : a + b;
    }
    if (a < b || a > b) {
        return (a < b) == (op == PLAIT_MIN) ? a : b;
    }
    uint64_t either = plait_double_bits(a) | plait_double_bits(b);
    uint64_t both = plait_double_bits(a) & plait_double_bits(b);
    uint64_t tie = op == PLAIT_MIN ? either : both;
    return plait_double_from_bits(a == b ? tie : PLAIT_DOUBLE_NAN);
}

/* For the float types of up to 32 bits. */
PLAIT_PURE float plait_float_widen(plait_type type, uint32_t bits)
{
    switch (type) {
    case PLAIT_FLOAT8_E4M3:
        return plait_e4m3_widen((uint8_t)bits);
    case PLAIT_FLOAT8_E5M2:
        return plait_e5m2_widen((uint8_t)bits);
    case PLAIT_FLOAT16:
        return plait_float16_widen((uint16_t)bits);
    case PLAIT_BFLOAT16:
        return plait_bfloat16_widen((uint16_t)bits);
    default:
        return plait_float_from_bits(bits);
    }
}

PLAIT_PURE uint32_t plait_float_narrow(plait_type type, float value)
{
    switch (type) {
    case PLAIT_FLOAT8_E4M3:
        return plait_e4m3_narrow(value);
    case PLAIT_FLOAT8_E5M2:
        return plait_e5m2_narrow(value);
    case PLAIT_FLOAT16:
        return plait_float16_narrow(value);
    case PLAIT_BFLOAT16:
        return plait_bfloat16_narrow(value);
    default:
        return value == value ? plait_float_bits(value) : PLAIT_FLOAT_NAN;
    }
}

PLAIT_PURE bool plait_integer_is_signed(plait_type type)
{
    return type == PLAIT_INT8 || type == PLAIT_INT16 || type == PLAIT_INT32 || type == PLAIT_INT64;
}

/* Wraps to the type, then extends by its sign or with zeros. */
PLAIT_PURE uint64_t plait_integer_wrap(plait_type type, uint64_t bits)
{
    unsigned spare_bits = 64 - (8U << plait_type_shift(type));
    uint64_t raised = bits << spare_bits;
    return plait_integer_is_signed(type) ? (uint64_t)((int64_t)raised >> spare_bits)
                                         : raised >> spare_bits;
}

PLAIT_PURE bool plait_integer_less(plait_type type, uint64_t a, uint64_t b)
{
    uint64_t left = plait_integer_wrap(type, a);
    uint64_t right = plait_integer_wrap(type, b);
    return plait_integer_is_signed(type) ? (int64_t)left < (int64_t)right : left < right;
}

PLAIT_PURE uint64_t plait_integer_combine(plait_type type, plait_op op, uint64_t a, uint64_t b)
{
    switch (op) {
    case PLAIT_PROD:
        return a * b;
    case PLAIT_MIN:
        return plait_integer_less(type, a, b) ? a : b;
    case PLAIT_MAX:
        return plait_integer_less(type, a, b) ? b : a;
    case PLAIT_AND:
        return a & b;
    case PLAIT_OR:
        return a | b;
    case PLAIT_XOR:
        return a ^ b;
    default:
        return a + b;
    }
}

/* The divisor need not fit the type: 200 ranks may average int8. */
PLAIT_PURE uint64_t plait_integer_divide(plait_type type, uint64_t sum, int divisor)
{
    uint64_t wrapped = plait_integer_wrap(type, sum);
    bool narrow = plait_type_shift(type) < 3;
    if (plait_integer_is_signed(type)) {
        return (uint64_t)(narrow ? (int32_t)wrapped / divisor : (int64_t)wrapped / divisor);
    }
    return narrow ? (uint32_t)wrapped / (uint32_t)divisor : wrapped / (uint64_t)divisor;
}

/* A running total. The element type decides which member counts. */
typedef struct plait_total {
    uint64_t integer;
    float single;
    double wide;
} plait_total;

/* One rank's contribution. Only PLAIT_PREMUL_SUM reads `scalar`. */
PLAIT_PURE plait_total plait_element_lift(plait_type type, plait_op op, uint64_t bits,
                                          uint64_t scalar)
{
    plait_total total = {0, 0, 0};
    bool scaled = op == PLAIT_PREMUL_SUM;
    if (!plait_type_is_float(type)) {
        total.integer = scaled ? bits * scalar : bits;
    } else if (type == PLAIT_FLOAT64) {
        double value = plait_double_from_bits(bits);
        total.wide = scaled ? plait_double_multiply(value, plait_double_from_bits(scalar)) : value;
    } else {
        float value = plait_float_widen(type, (uint32_t)bits);
        total.single =
            scaled ? plait_float_multiply(value, plait_float_widen(type, (uint32_t)scalar)) : value;
    }
    return total;
}

PLAIT_PURE plait_total plait_element_combine(plait_type type, plait_op op, plait_total total,
                                             plait_total next)
{
    if (!plait_type_is_float(type)) {
        total.integer = plait_integer_combine(type, op, total.integer, next.integer);
    } else if (type == PLAIT_FLOAT64) {
        total.wide = plait_double_combine(op, total.wide, next.wide);
    } else {
        total.single = plait_float_combine(op, total.single, next.single);
    }
    return total;
}

/* The result is in the low bytes; the others mean nothing. */
PLAIT_PURE uint64_t plait_element_finish(plait_type type, plait_op op, plait_total total, int ranks)
{
    bool averaged = op == PLAIT_AVG;
    if (!plait_type_is_float(type)) {
        return averaged ? plait_integer_divide(type, total.integer, ranks) : total.integer;
    }
    if (type == PLAIT_FLOAT64) {
        double value = averaged ? total.wide / (double)ranks : total.wide;
        return value == value ? plait_double_bits(value) : PLAIT_DOUBLE_NAN;
    }
    return plait_float_narrow(type, averaged ? total.single / (float)ranks : total.single);
}

#endif
