/* What AVX2 and AVX-512 have in common. */
#ifndef PLAIT_REDUCE_VECTOR_X86_H
#define PLAIT_REDUCE_VECTOR_X86_H

#include "reduce/vector/vocabulary.h"

#include <immintrin.h>

/* From 16 to 32 bytes, as two pieces of 16. */
VECTOR_INLINE __m256i load_ends_of_32(const char *source, size_t bytes)
{
    return _mm256_loadu2_m128i((const __m128i_u *)(source + bytes - 16), (const __m128i_u *)source);
}

VECTOR_INLINE void store_ends_of_32(char *target, size_t bytes, __m256i value)
{
    _mm256_storeu2_m128i((__m128i_u *)(target + bytes - 16), (__m128i_u *)target, value);
}

/* A Xeon gains up to a third by it, and an EPYC nothing. */
VECTOR_INLINE bool claims_lines(void)
{
    return __builtin_cpu_is("intel");
}

VECTOR_INLINE void fence_streaming(void)
{
    _mm_sfence();
}

#endif
