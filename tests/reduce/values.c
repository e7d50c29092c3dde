/* The vector loops widen, combine and narrow in ways of their own. Types of 8 and 16 bits are few
 * enough to try every value. */
#include "base/types.h"
#include "reduce/checks.h"
#include "reduce/sets.h"
#include "reduce/trial.h"

#include <stdio.h>
#include <string.h>

#define VALUES 65536
#define PARTNER_ROUNDS 4

/* With a third source of zeros, an average divides by a number that is not a power of two. */
static bool matches(const plait_loops *loops, plait_type type, plait_op op, const void *left,
                    const void *right, uint64_t *seed)
{
    static const uint16_t zeros[VALUES];
    static uint16_t got[VALUES];
    static uint16_t expected[VALUES];
    const void *sources[] = {left, right, zeros};
    uint64_t scalars[] = {draw_element(seed, type), draw_element(seed, type)};
    plait_reduction reduction = {
        .first = {expected, false},
        .sources = sources,
        .scalars = scalars,
        .source_count = op == PLAIT_AVG ? 3 : 2,
        .count = VALUES,
    };
    plait_loops_portable.reduce[type][op](&reduction);
    reduction.first.start = got;
    if (reduce_in_hostile_mode(loops->reduce[type][op], &reduction) &&
        same_elements(type, got, expected, VALUES * plait_type_size(type))) {
        return true;
    }
    printf("in %s\n", plait_op_name(op));
    return false;
}

static bool every_op_matches(const plait_loops *loops, plait_type type, const void *left,
                             const void *right, uint64_t *seed)
{
    for (plait_op op = PLAIT_SUM; op <= PLAIT_PREMUL_SUM; op++) {
        if (!matches(loops, type, op, left, right, seed)) {
            return false;
        }
    }
    return true;
}

bool check_every_8_bit_pair(const plait_loops *loops)
{
    static uint8_t left[VALUES];
    static uint8_t right[VALUES];
    for (size_t i = 0; i < VALUES; i++) {
        left[i] = (uint8_t)i;
        right[i] = (uint8_t)(i >> 8);
    }
    uint64_t seed = 8;
    for (plait_type type = 0; type < PLAIT_TYPE_COUNT; type++) {
        if (plait_type_size(type) == 1 && !every_op_matches(loops, type, left, right, &seed)) {
            return false;
        }
    }
    return true;
}

/* Zero first, which gives every value back; then values close by, which round; then any. */
static uint16_t partner_of(uint16_t value, int round, plait_type type, uint64_t *seed)
{
    if (round < 2) {
        return round == 0 ? 0 : value ^ (uint16_t)(draw_element(seed, PLAIT_UINT16) & 0x87ff);
    }
    return (uint16_t)draw_element(seed, type);
}

bool check_every_16_bit_value(const plait_loops *loops)
{
    static uint16_t left[VALUES];
    static uint16_t right[VALUES];
    uint64_t seed = 16;
    for (plait_type type = 0; type < PLAIT_TYPE_COUNT; type++) {
        for (int round = 0; plait_type_size(type) == 2 && round < PARTNER_ROUNDS; round++) {
            for (size_t i = 0; i < VALUES; i++) {
                left[i] = (uint16_t)i;
                right[i] = partner_of(left[i], round, type, &seed);
            }
            if (!every_op_matches(loops, type, left, right, &seed)) {
                return false;
            }
        }
    }
    return true;
}
