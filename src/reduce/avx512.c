/* The vector loops for AVX-512 F, BW, DQ and VL. */
#define VECTOR_BYTES 64
#define VECTOR_LOOPS plait_loops_avx512
#define VECTOR_LOOPS_NAME "avx512"

#include "reduce/vector/x86.h"

VECTOR_INLINE __m512i join(__m256i lower, __m256i upper)
{
    return _mm512_inserti64x4(_mm512_castsi256_si512(lower), upper, 1);
}

VECTOR_INLINE f32_lanes float16_widen_lower(u16_lanes halves)
{
    return _mm512_cvtph_ps(_mm512_castsi512_si256((__m512i)halves));
}

VECTOR_INLINE f32_lanes float16_widen_upper(u16_lanes halves)
{
    return _mm512_cvtph_ps(_mm512_extracti64x4_epi64((__m512i)halves, 1));
}

VECTOR_INLINE u16_lanes float16_narrow(f32_lanes lower, f32_lanes upper)
{
    return (u16_lanes)join(_mm512_cvtps_ph(lower, _MM_FROUND_TO_NEAREST_INT),
                           _mm512_cvtps_ph(upper, _MM_FROUND_TO_NEAREST_INT));
}

VECTOR_INLINE vector load_ends(const char *source, size_t bytes)
{
    if (bytes <= 32) {
        return (vector)_mm512_zextsi256_si512(load_ends_of_32(source, bytes));
    }
    return (vector)join(_mm256_loadu_si256((const __m256i_u *)source),
                        _mm256_loadu_si256((const __m256i_u *)(source + bytes - 32)));
}

VECTOR_INLINE void store_ends(char *target, size_t bytes, vector value)
{
    __m256i lower = _mm512_castsi512_si256((__m512i)value);
    if (bytes <= 32) {
        store_ends_of_32(target, bytes, lower);
        return;
    }
    _mm256_storeu_si256((__m256i_u *)target, lower);
    _mm256_storeu_si256((__m256i_u *)(target + bytes - 32),
                        _mm512_extracti64x4_epi64((__m512i)value, 1));
}

VECTOR_INLINE void store_streaming(char *target, vector value)
{
    _mm512_stream_si512((__m512i *)target, (__m512i)value);
}

#include "reduce/vector/loops.h"
