/* The vector loops for AVX2 with F16C. */
#define VECTOR_BYTES 32
#define VECTOR_LOOPS plait_loops_avx2
#define VECTOR_LOOPS_NAME "avx2"

#include "reduce/vector/x86.h"

VECTOR_INLINE f32_lanes float16_widen_lower(u16_lanes halves)
{
    return _mm256_cvtph_ps(_mm256_castsi256_si128((__m256i)halves));
}

VECTOR_INLINE f32_lanes float16_widen_upper(u16_lanes halves)
{
    return _mm256_cvtph_ps(_mm256_extracti128_si256((__m256i)halves, 1));
}

VECTOR_INLINE u16_lanes float16_narrow(f32_lanes lower, f32_lanes upper)
{
    return (u16_lanes)_mm256_set_m128i(_mm256_cvtps_ph(upper, _MM_FROUND_TO_NEAREST_INT),
                                       _mm256_cvtps_ph(lower, _MM_FROUND_TO_NEAREST_INT));
}

VECTOR_INLINE vector load_ends(const char *source, size_t bytes)
{
    return (vector)load_ends_of_32(source, bytes);
}

VECTOR_INLINE void store_ends(char *target, size_t bytes, vector value)
{
    store_ends_of_32(target, bytes, (__m256i)value);
}

VECTOR_INLINE void store_streaming(char *target, vector value)
{
    _mm256_stream_si256((__m256i *)target, (__m256i)value);
}

#include "reduce/vector/loops.h"
