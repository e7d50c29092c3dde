/* Conversions between float32 and the narrower floats, for the host and for kernels. None depends
 * on the thread's floating-point mode. Widening is exact. Narrowing rounds to nearest even, and
 * turns every NaN into the one that plait.h describes at plait_op. */
#ifndef PLAIT_REDUCE_NARROW_H
#define PLAIT_REDUCE_NARROW_H

#include "base/portable.h"

#include <string.h>

#define PLAIT_FLOAT_SIGN 0x80000000U
#define PLAIT_FLOAT_INFINITY 0x7f800000U
#define PLAIT_FLOAT_NAN 0x7fffffffU
#define PLAIT_DOUBLE_NAN 0x7fffffffffffffffULL
#define PLAIT_16_BIT_NAN 0x7fffU
#define PLAIT_FLOAT16_INFINITY 0x7c00U
#define PLAIT_FLOAT8_NAN 0x7fU
#define PLAIT_E4M3_LARGEST 0x7eU
#define PLAIT_E5M2_LARGEST 0x7bU
#define PLAIT_E5M2_INFINITY 0x7cU

PLAIT_PURE uint32_t plait_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

PLAIT_PURE float plait_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

PLAIT_PURE uint64_t plait_double_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

PLAIT_PURE double plait_double_from_bits(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The float32 bits of a finite magnitude in a format with this many fraction bits and this bias. */
PLAIT_PURE uint32_t plait_magnitude_widen(uint32_t magnitude, unsigned fraction_bits, unsigned bias)
{
    if ((magnitude >> fraction_bits) == 0) {
        float least = plait_float_from_bits((128 - bias - fraction_bits) << 23);
        return plait_float_bits((float)magnitude * least);
    }
    return (magnitude << (23 - fraction_bits)) + ((127 - bias) << 23);
}

/* value / 2^shift, to nearest even. `shift` is from 1 to 31. */
PLAIT_PURE uint32_t plait_shift_rounding(uint32_t value, unsigned shift)
{
    uint32_t odd = (value >> shift) & 1;
    return (value + (1U << (shift - 1)) - 1 + odd) >> shift;
}

/* The inverse of plait_magnitude_widen(). The exponent is unbounded: callers handle overflow. */
PLAIT_PURE uint32_t plait_magnitude_narrow(uint32_t magnitude, unsigned fraction_bits,
                                           unsigned bias)
{
    uint32_t exponent = magnitude >> 23;
    uint32_t least_normal_exponent = 128 - bias;
    if (exponent >= least_normal_exponent) {
        return plait_shift_rounding(magnitude - ((127 - bias) << 23), 23 - fraction_bits);
    }
    unsigned shift = 23 - fraction_bits + (least_normal_exponent - exponent);
    return shift > 24 ? 0 : plait_shift_rounding((magnitude & 0x7fffffU) | 0x800000U, shift);
}

PLAIT_PURE float plait_bfloat16_widen(uint16_t bits)
{
    return plait_float_from_bits((uint32_t)bits << 16);
}

PLAIT_PURE uint16_t plait_bfloat16_narrow(float value)
{
    uint32_t bits = plait_float_bits(value);
    if ((bits & ~PLAIT_FLOAT_SIGN) > PLAIT_FLOAT_INFINITY) {
        return PLAIT_16_BIT_NAN;
    }
    return (uint16_t)plait_shift_rounding(bits, 16);
}

PLAIT_PURE float plait_float16_widen(uint16_t bits)
{
    uint32_t sign = (uint32_t)(bits & 0x8000U) << 16;
    uint32_t magnitude = bits & 0x7fffU;
    if (magnitude >= PLAIT_FLOAT16_INFINITY) {
        return plait_float_from_bits(sign | PLAIT_FLOAT_INFINITY | (magnitude << 13));
    }
    return plait_float_from_bits(sign | plait_magnitude_widen(magnitude, 10, 15));
}

PLAIT_PURE uint16_t plait_float16_narrow(float value)
{
    uint32_t bits = plait_float_bits(value);
    uint32_t magnitude = bits & ~PLAIT_FLOAT_SIGN;
    if (magnitude > PLAIT_FLOAT_INFINITY) {
        return PLAIT_16_BIT_NAN;
    }
    uint32_t rounded = plait_magnitude_narrow(magnitude, 10, 15);
    uint32_t bounded = rounded < PLAIT_FLOAT16_INFINITY ? rounded : PLAIT_FLOAT16_INFINITY;
    return (uint16_t)(((bits >> 16) & 0x8000U) | bounded);
}

/* E5M2 is the upper byte of a float16. */
PLAIT_PURE float plait_e5m2_widen(uint8_t bits)
{
    return plait_float16_widen((uint16_t)(bits << 8));
}

PLAIT_PURE uint8_t plait_e5m2_narrow(float value)
{
    uint32_t bits = plait_float_bits(value);
    uint32_t magnitude = bits & ~PLAIT_FLOAT_SIGN;
    if (magnitude > PLAIT_FLOAT_INFINITY) {
        return PLAIT_FLOAT8_NAN;
    }
    uint32_t limit = magnitude == PLAIT_FLOAT_INFINITY ? PLAIT_E5M2_INFINITY : PLAIT_E5M2_LARGEST;
    uint32_t rounded = plait_magnitude_narrow(magnitude, 2, 15);
    return (uint8_t)(((bits >> 24) & 0x80U) | (rounded < limit ? rounded : limit));
}

PLAIT_PURE float plait_e4m3_widen(uint8_t bits)
{
    uint32_t sign = (uint32_t)(bits & 0x80U) << 24;
    uint32_t magnitude = bits & 0x7fU;
    if (magnitude == PLAIT_FLOAT8_NAN) {
        return plait_float_from_bits(PLAIT_FLOAT_NAN);
    }
    return plait_float_from_bits(sign | plait_magnitude_widen(magnitude, 3, 7));
}

PLAIT_PURE uint8_t plait_e4m3_narrow(float value)
{
    uint32_t bits = plait_float_bits(value);
    uint32_t magnitude = bits & ~PLAIT_FLOAT_SIGN;
    if (magnitude > PLAIT_FLOAT_INFINITY) {
        return PLAIT_FLOAT8_NAN;
    }
    uint32_t rounded = plait_magnitude_narrow(magnitude, 3, 7);
    uint32_t bounded = rounded < PLAIT_E4M3_LARGEST ? rounded : PLAIT_E4M3_LARGEST;
    return (uint8_t)(((bits >> 24) & 0x80U) | bounded);
}

#endif
