/* The sets of loops, and the list of loops that each one fills in. */
#ifndef PLAIT_REDUCE_SETS_H
#define PLAIT_REDUCE_SETS_H

#include "reduce/reduce.h"

extern const plait_loops plait_loops_portable;
extern const plait_loops plait_loops_avx2;
extern const plait_loops plait_loops_avx512;
extern const plait_loops plait_loops_neon;

/* X(TYPE, OP) for every valid pair, without the prefix PLAIT_. */
/* clang-format off */
#define PLAIT_ARITHMETIC_PAIRS(X, type) \
    X(type, SUM) X(type, PROD) X(type, MIN) X(type, MAX) X(type, AVG) X(type, PREMUL_SUM)

#define PLAIT_INTEGER_PAIRS(X, type) \
    PLAIT_ARITHMETIC_PAIRS(X, type) X(type, AND) X(type, OR) X(type, XOR)

#define PLAIT_PAIRS(X) \
    PLAIT_INTEGER_PAIRS(X, INT8)           PLAIT_INTEGER_PAIRS(X, UINT8) \
    PLAIT_INTEGER_PAIRS(X, INT16)          PLAIT_INTEGER_PAIRS(X, UINT16) \
    PLAIT_INTEGER_PAIRS(X, INT32)          PLAIT_INTEGER_PAIRS(X, UINT32) \
    PLAIT_INTEGER_PAIRS(X, INT64)          PLAIT_INTEGER_PAIRS(X, UINT64) \
    PLAIT_ARITHMETIC_PAIRS(X, FLOAT8_E4M3) PLAIT_ARITHMETIC_PAIRS(X, FLOAT8_E5M2) \
    PLAIT_ARITHMETIC_PAIRS(X, FLOAT16)     PLAIT_ARITHMETIC_PAIRS(X, BFLOAT16) \
    PLAIT_ARITHMETIC_PAIRS(X, FLOAT32)     PLAIT_ARITHMETIC_PAIRS(X, FLOAT64)
/* clang-format on */

#endif
