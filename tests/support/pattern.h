/* The data of a call. Elements repeat with a prime period, which no chunk or slice of the library
 * is a multiple of, so that large buffers are filled and checked at the speed of a copy. */
#ifndef PLAIT_TESTS_PATTERN_H
#define PLAIT_TESTS_PATTERN_H

#include "support/call.h"

#define PATTERN_PERIOD ((size_t)509)

/* The factor of `rank` in a pre-multiplied sum. */
uint64_t pattern_scalar(const call *what, int rank);

/* Writes the first `count` elements of a block that `rank` sends. */
void pattern_write(const call *what, int rank, int block, unsigned char *to, size_t count);

/* Writes the reduction of that block over `size` ranks. */
void pattern_write_reduced(const call *what, int size, int block, unsigned char *to, size_t count);

/* Copies to `expected` each element of such a reduction in `got` that is within its tolerance. */
void pattern_accept_regrouped(const call *what, int size, int block, const unsigned char *got,
                              unsigned char *expected, size_t count);

#endif
