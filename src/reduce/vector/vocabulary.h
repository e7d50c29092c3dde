/* The vector loops are written once, in the compiler's vector extensions. The file of an
 * instruction set defines VECTOR_BYTES, includes this, defines the functions declared here, and
 * includes vector/loops.h. */
#ifndef PLAIT_REDUCE_VECTOR_VOCABULARY_H
#define PLAIT_REDUCE_VECTOR_VOCABULARY_H

#include "base/portable.h"

#define VECTOR_INLINE static inline __attribute__((always_inline))

/* For what every loop needs but none is slowed by calling. It keeps the code small. */
#define VECTOR_SHARED static __attribute__((noinline))

typedef int8_t i8_lanes __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t u8_lanes __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t i16_lanes __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t u16_lanes __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t i32_lanes __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t u32_lanes __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t i64_lanes __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t u64_lanes __attribute__((vector_size(VECTOR_BYTES)));
typedef float f32_lanes __attribute__((vector_size(VECTOR_BYTES)));
typedef double f64_lanes __attribute__((vector_size(VECTOR_BYTES)));

/* Bits of no particular type. A cast between any two of these types keeps the bits. */
typedef u32_lanes vector;

/* Converts the lower or the upper half of the lanes from float16. */
VECTOR_INLINE f32_lanes float16_widen_lower(u16_lanes halves);
VECTOR_INLINE f32_lanes float16_widen_upper(u16_lanes halves);

/* Their inverse, to nearest even. A NaN stays some NaN. */
VECTOR_INLINE u16_lanes float16_narrow(f32_lanes lower, f32_lanes upper);

#if VECTOR_BYTES > 16
/* As load_part() and store_part() in vector/memory.h, for more than 16 bytes. */
VECTOR_INLINE vector load_ends(const char *source, size_t bytes);
VECTOR_INLINE void store_ends(char *target, size_t bytes, vector value);
#endif

/* `target` is aligned to a vector. The fence orders such stores before all later ones. */
VECTOR_INLINE void store_streaming(char *target, vector value);
VECTOR_INLINE void fence_streaming(void);

/* Whether it is known to pay here to take lines before plain stores overwrite them. */
VECTOR_INLINE bool claims_lines(void);

/* Each lane of `mask` is all ones or all zeros, as comparisons give. */
#define CHOOSE(mask, if_set, if_clear) \
    (((vector)(mask) & (vector)(if_set)) | (~(vector)(mask) & (vector)(if_clear)))

/* A vector with `value` in every lane. */
#define SPLAT(lanes, value) ((lanes){0} + (value))

#endif
