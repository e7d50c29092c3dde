/* What the checks share. */
#ifndef PLAIT_TESTS_REDUCE_TRIAL_H
#define PLAIT_TESTS_REDUCE_TRIAL_H

#include "reduce/reduce.h"

/* Runs a loop in a thread that flushes subnormals, rounds up and, where the processor can, traps.
 * Returns false if the loop does not leave that mode as it found it. */
bool reduce_in_hostile_mode(plait_reduce_fn *loop, const plait_reduction *reduction);

/* Bits of an element: often a value at an edge of the type, or one near 1 so that sums round. */
uint64_t draw_element(uint64_t *seed, plait_type type);

/* Compares bytes, and prints the first element that differs. */
bool same_elements(plait_type type, const void *got, const void *expected, size_t bytes);

#endif
