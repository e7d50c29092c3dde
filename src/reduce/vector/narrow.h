/* reduce/narrow.h for vectors. One vector of narrow floats widens to two or four of float32, in
 * whatever order of lanes is cheapest; narrowing undoes that order. */
#ifndef PLAIT_REDUCE_VECTOR_NARROW_H
#define PLAIT_REDUCE_VECTOR_NARROW_H

#include "plait.h"
#include "reduce/narrow.h"
#include "reduce/vector/vocabulary.h"

/* An E4M3 magnitude, moved under the exponent of a float16, reads as its value divided by this. */
#define E4M3_SCALE 256.0F

VECTOR_INLINE vector float32_is_nan(vector value)
{
    return (vector)((f32_lanes)value != (f32_lanes)value); /* NOLINT(misc-redundant-expression) */
}

VECTOR_INLINE vector float64_is_nan(vector value)
{
    return (vector)((f64_lanes)value != (f64_lanes)value); /* NOLINT(misc-redundant-expression) */
}

VECTOR_INLINE vector float16_is_nan(u16_lanes halves)
{
    return (vector)((i16_lanes)(halves & 0x7fff) > PLAIT_FLOAT16_INFINITY);
}

/* Rounds all lanes at once, in halves of 16 bits. Every NaN that a reduction meets shows in its
 * upper half: it came from a bfloat16, or it is quiet. */
VECTOR_INLINE vector bfloat16_narrow(vector even, vector odd)
{
    u16_lanes kept = (u16_lanes)((even >> 16) | (odd & 0xffff0000));
    u16_lanes dropped = (u16_lanes)((even & 0xffff) | (odd << 16));
    u16_lanes rounds_up = (u16_lanes)((dropped | (kept & 1)) > 0x8000);
    i16_lanes is_nan = (i16_lanes)(kept & 0x7fff) > (int16_t)(PLAIT_FLOAT_INFINITY >> 16);
    return CHOOSE(is_nan, SPLAT(u16_lanes, PLAIT_16_BIT_NAN), kept - rounds_up);
}

/* Widens the fp8 in the upper byte of each lane; the lower byte is zero. */
VECTOR_INLINE void float8_widen(plait_type type, u16_lanes bytes, vector *wide)
{
    if (type == PLAIT_FLOAT8_E5M2) {
        wide[0] = (vector)float16_widen_lower(bytes);
        wide[1] = (vector)float16_widen_upper(bytes);
        return;
    }
    u16_lanes magnitude = bytes & 0x7f00;
    u16_lanes is_nan = (u16_lanes)(magnitude == PLAIT_FLOAT8_NAN << 8);
    u16_lanes halves = (bytes & 0x8000) | (magnitude >> 1) | is_nan;
    wide[0] = (vector)(float16_widen_lower(halves) * E4M3_SCALE);
    wide[1] = (vector)(float16_widen_upper(halves) * E4M3_SCALE);
}

/* Rounds to a value that the fp8 type has, and scales it so that a float16 holds its bits. */
VECTOR_INLINE f32_lanes float8_round(plait_type type, vector value)
{
    bool e4m3 = type == PLAIT_FLOAT8_E4M3;
    uint32_t fraction_bits = e4m3 ? 3 : 2;
    int32_t largest = (int32_t)plait_float_bits(e4m3 ? 448.0F : 57344.0F);
    int32_t least_normal = (int32_t)plait_float_bits(e4m3 ? 0x1p-6F : 0x1p-14F);
    int32_t least_unsaturated = (int32_t)PLAIT_FLOAT_INFINITY + (e4m3 ? 1 : 0);

    i32_lanes magnitude = (i32_lanes)(value & ~PLAIT_FLOAT_SIGN);
    i32_lanes saturates = (magnitude > largest) & (magnitude < least_unsaturated);
    vector bounded = CHOOSE(saturates, SPLAT(i32_lanes, largest), magnitude);

    /* Adding a number whose last bit weighs as much as the result's does the rounding. For an
     * infinity or a NaN that number wraps to a small one, which changes neither. */
    vector exponent = CHOOSE(magnitude < least_normal, SPLAT(i32_lanes, least_normal),
                             bounded & PLAIT_FLOAT_INFINITY);
    f32_lanes rounder = (f32_lanes)(exponent + ((23 - fraction_bits) << 23));
    f32_lanes rounded = ((f32_lanes)bounded + rounder) - rounder;

    f32_lanes result = (f32_lanes)((vector)rounded | (value & PLAIT_FLOAT_SIGN));
    return e4m3 ? result * (1 / E4M3_SCALE) : result;
}

/* The inverse of float8_widen(). */
VECTOR_INLINE u16_lanes float8_narrow(plait_type type, const vector *wide)
{
    u16_lanes halves = float16_narrow(float8_round(type, wide[0]), float8_round(type, wide[1]));
    u16_lanes bytes = type == PLAIT_FLOAT8_E4M3 ? (halves & 0x8000) | (halves << 1) : halves;
    return (u16_lanes)CHOOSE(float16_is_nan(halves), SPLAT(u16_lanes, PLAIT_FLOAT8_NAN << 8),
                             bytes);
}

/* How many vectors one vector of elements takes while it is reduced. */
VECTOR_INLINE int wide_count(plait_type type)
{
    if (type == PLAIT_FLOAT8_E4M3 || type == PLAIT_FLOAT8_E5M2) {
        return 4;
    }
    return type == PLAIT_FLOAT16 || type == PLAIT_BFLOAT16 ? 2 : 1;
}

VECTOR_INLINE void widen(plait_type type, vector elements, vector *wide)
{
    switch (type) {
    case PLAIT_FLOAT8_E4M3:
    case PLAIT_FLOAT8_E5M2:
        float8_widen(type, (u16_lanes)elements << 8, wide);
        float8_widen(type, (u16_lanes)elements & 0xff00, wide + 2);
        break;
    case PLAIT_FLOAT16:
        wide[0] = (vector)float16_widen_lower((u16_lanes)elements);
        wide[1] = (vector)float16_widen_upper((u16_lanes)elements);
        break;
    case PLAIT_BFLOAT16:
        wide[0] = elements << 16;
        wide[1] = elements & 0xffff0000;
        break;
    default:
        wide[0] = elements;
    }
}

/* Also gives every NaN its canonical bits. */
VECTOR_INLINE vector narrow(plait_type type, const vector *wide)
{
    switch (type) {
    case PLAIT_FLOAT8_E4M3:
    case PLAIT_FLOAT8_E5M2:
        return (vector)((float8_narrow(type, wide) >> 8) | float8_narrow(type, wide + 2));
    case PLAIT_FLOAT16: {
        u16_lanes halves = float16_narrow((f32_lanes)wide[0], (f32_lanes)wide[1]);
        return CHOOSE(float16_is_nan(halves), SPLAT(u16_lanes, PLAIT_16_BIT_NAN), halves);
    }
    case PLAIT_BFLOAT16:
        return bfloat16_narrow(wide[0], wide[1]);
    case PLAIT_FLOAT32:
        return CHOOSE(float32_is_nan(wide[0]), SPLAT(u32_lanes, PLAIT_FLOAT_NAN), wide[0]);
    case PLAIT_FLOAT64:
        return CHOOSE(float64_is_nan(wide[0]), SPLAT(u64_lanes, PLAIT_DOUBLE_NAN), wide[0]);
    default:
        return wide[0];
    }
}

#endif
