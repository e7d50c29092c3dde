/* What a float reduction may give when its ranks are on several hosts and PLAIT_EXACT is not set:
 * the contributions are then combined in any order, and each part may be rounded to the type. */
#ifndef PLAIT_TESTS_TOLERANCE_H
#define PLAIT_TESTS_TOLERANCE_H

#include "support/oracle.h"

typedef struct tolerance {
    long double least; /* Of a result that is not NaN. Above `most` if it must be NaN. */
    long double most;
    bool allows_nan;
} tolerance;

/* Whether the order can show in the result at all. */
bool tolerance_applies(plait_type type, plait_op op);

/* The arguments are those of oracle_reduce(). */
tolerance tolerance_of(plait_type type, plait_op op, const uint64_t *values,
                       const uint64_t *scalars, int ranks);

bool tolerance_admits(const tolerance *allowed, plait_type type, uint64_t element);

#endif
