/* The vector loops for NEON, which every AArch64 processor has. */
#define VECTOR_BYTES 16
#define VECTOR_LOOPS plait_loops_neon
#define VECTOR_LOOPS_NAME "neon"

#include "reduce/vector/vocabulary.h"

#include <arm_neon.h>

VECTOR_INLINE f32_lanes float16_widen_lower(u16_lanes halves)
{
    return (f32_lanes)vcvt_f32_f16(vget_low_f16((float16x8_t)halves));
}

VECTOR_INLINE f32_lanes float16_widen_upper(u16_lanes halves)
{
    return (f32_lanes)vcvt_high_f32_f16((float16x8_t)halves);
}

VECTOR_INLINE u16_lanes float16_narrow(f32_lanes lower, f32_lanes upper)
{
    return (u16_lanes)vcvt_high_f16_f32(vcvt_f16_f32((float32x4_t)lower), (float32x4_t)upper);
}

/* The only store with a non-temporal hint takes a pair of registers, and has no intrinsic. */
VECTOR_INLINE void store_streaming(char *target, vector value)
{
    uint32x4_t words = (uint32x4_t)value;
    __asm__ volatile("stnp %d1, %d2, %0"
                     : "=Q"(*(char(*)[VECTOR_BYTES])target)
                     : "w"(vget_low_u32(words)), "w"(vget_high_u32(words)));
}

/* Many of these cores notice a run of whole lines, and then write them without fetching any. */
VECTOR_INLINE bool claims_lines(void)
{
    return false;
}

VECTOR_INLINE void fence_streaming(void)
{
    __asm__ volatile("dmb ishst" : : : "memory");
}

#include "reduce/vector/loops.h"
