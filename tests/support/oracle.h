/* The bits that plait.h promises for a reduction, worked out one element at a time from the text at
 * plait_op. It shares no code with the library. An element is held in the low bits of a word. */
#ifndef PLAIT_TESTS_ORACLE_H
#define PLAIT_TESTS_ORACLE_H

#include "plait.h"

#include <stdbool.h>

#define ORACLE_TYPES (PLAIT_FLOAT64 + 1)
#define ORACLE_OPS (PLAIT_XOR + 1)

size_t oracle_type_bytes(plait_type type);
const char *oracle_type_name(plait_type type);
const char *oracle_op_name(plait_op op);
bool oracle_is_float(plait_type type);
bool oracle_allows(plait_type type, plait_op op);

/* The element of a float type that is nearest to `value`. */
uint64_t oracle_encode(plait_type type, double value);
double oracle_decode(plait_type type, uint64_t element);

/* Of a float type: its largest finite value, and the largest relative error of one rounding. */
double oracle_largest(plait_type type);
double oracle_unit_roundoff(plait_type type);

/* Elements made from random bits. Tame floats are close enough in size for the order of a sum to
 * show in its rounding; wild ones are zeros, subnormals, extremes, infinities, NaNs or anything. */
uint64_t oracle_tame_element(plait_type type, uint64_t random);
uint64_t oracle_wild_element(plait_type type, uint64_t random);

/* `values` and, for PLAIT_PREMUL_SUM, `scalars` have one element for each rank. */
uint64_t oracle_reduce(plait_type type, plait_op op, const uint64_t *values,
                       const uint64_t *scalars, int ranks);

#endif
