/* The sets of loops, and the list of loops that each one fills in. */
#ifndef PLAIT_REDUCE_SETS_H
#define PLAIT_REDUCE_SETS_H

#include "reduce/reduce.h"

extern const plait_loops plait_loops_portable;
extern const plait_loops plait_loops_avx2;
extern const plait_loops plait_loops_avx512;
extern const plait_loops plait_loops_neon;

/* Every valid pair of a type and an operator is in one of two lists, without the prefix PLAIT_.
 *
 * PLAIT_DISTINCT_PAIRS has X(TYPE, OP). PLAIT_LIKE_PAIRS has X(TYPE, OP, LIKE) for those that do to
 * a range of bytes just what they do with the type LIKE: the sign does not matter to wrapping
 * arithmetic, nor the width to bitwise operators. */
/* clang-format off */
#define PLAIT_ORDERED_OPS(X, type)         X(type, MIN) X(type, MAX) X(type, AVG)
#define PLAIT_RING_OPS(X, type)            X(type, SUM) X(type, PROD) X(type, PREMUL_SUM)
#define PLAIT_ARITHMETIC_OPS(X, type)      PLAIT_ORDERED_OPS(X, type) PLAIT_RING_OPS(X, type)
#define PLAIT_RING_OPS_LIKE(X, type, like) X(type, SUM, like) X(type, PROD, like) \
                                           X(type, PREMUL_SUM, like)
#define PLAIT_BITWISE_OPS_LIKE(X, type)    X(type, AND, UINT8) X(type, OR, UINT8) X(type, XOR, UINT8)

#define PLAIT_DISTINCT_PAIRS(X) \
    PLAIT_ORDERED_OPS(X, INT8)           PLAIT_ARITHMETIC_OPS(X, UINT8) \
    PLAIT_ORDERED_OPS(X, INT16)          PLAIT_ARITHMETIC_OPS(X, UINT16) \
    PLAIT_ORDERED_OPS(X, INT32)          PLAIT_ARITHMETIC_OPS(X, UINT32) \
    PLAIT_ORDERED_OPS(X, INT64)          PLAIT_ARITHMETIC_OPS(X, UINT64) \
    PLAIT_ARITHMETIC_OPS(X, FLOAT8_E4M3) PLAIT_ARITHMETIC_OPS(X, FLOAT8_E5M2) \
    PLAIT_ARITHMETIC_OPS(X, FLOAT16)     PLAIT_ARITHMETIC_OPS(X, BFLOAT16) \
    PLAIT_ARITHMETIC_OPS(X, FLOAT32)     PLAIT_ARITHMETIC_OPS(X, FLOAT64) \
    X(UINT8, AND) X(UINT8, OR) X(UINT8, XOR)

#define PLAIT_LIKE_PAIRS(X) \
    PLAIT_RING_OPS_LIKE(X, INT8, UINT8)   PLAIT_RING_OPS_LIKE(X, INT16, UINT16) \
    PLAIT_RING_OPS_LIKE(X, INT32, UINT32) PLAIT_RING_OPS_LIKE(X, INT64, UINT64) \
    PLAIT_BITWISE_OPS_LIKE(X, INT8) \
    PLAIT_BITWISE_OPS_LIKE(X, INT16)      PLAIT_BITWISE_OPS_LIKE(X, UINT16) \
    PLAIT_BITWISE_OPS_LIKE(X, INT32)      PLAIT_BITWISE_OPS_LIKE(X, UINT32) \
    PLAIT_BITWISE_OPS_LIKE(X, INT64)      PLAIT_BITWISE_OPS_LIKE(X, UINT64)

/* plait_loops.reduce, in a file that defines reduce_TYPE_OP() for every pair. */
#define PLAIT_LIST_LOOP(type, op)            [PLAIT_##type][PLAIT_##op] = reduce_##type##_##op,
#define PLAIT_LIST_LIKE_LOOP(type, op, like) PLAIT_LIST_LOOP(type, op)
#define PLAIT_REDUCE_TABLE \
    {PLAIT_DISTINCT_PAIRS(PLAIT_LIST_LOOP) PLAIT_LIKE_PAIRS(PLAIT_LIST_LIKE_LOOP)}
/* clang-format on */

#endif
