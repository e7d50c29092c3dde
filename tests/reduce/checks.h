/* Checks of one set of loops. Each prints the first fault that it finds and returns false.
 *
 * They do without cmocka, because they are also cross-compiled with nothing but a C library. */
#ifndef PLAIT_TESTS_REDUCE_CHECKS_H
#define PLAIT_TESTS_REDUCE_CHECKS_H

#include "reduce/reduce.h"

/* rules.c: against results worked out from plait.h. */
bool check_rules(const plait_loops *loops);
bool check_table(const plait_loops *loops);

/* values.c: against the reference, on every value of the narrow types. */
bool check_every_8_bit_pair(const plait_loops *loops);
bool check_every_16_bit_value(const plait_loops *loops);

/* shapes.c: against the reference, at lengths and alignments drawn from a seed. */
bool check_every_short_length(const plait_loops *loops);
bool check_random_reductions(const plait_loops *loops);
bool check_copies(const plait_loops *loops);

#endif
