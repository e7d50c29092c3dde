/* What plait.h says at plait_op, as cases whose results were worked out from the formats. */
#include "base/types.h"
#include "reduce/checks.h"
#include "reduce/trial.h"

#include <stdio.h>
#include <string.h>

#define MOST_SOURCES 5
#define MOST_ELEMENTS 300

typedef struct rule {
    const char *says;
    plait_type type;
    plait_op op;
    uint64_t result;
    int source_count;
    uint64_t values[MOST_SOURCES];
    uint64_t scalars[MOST_SOURCES];
} rule;

/* clang-format off */
static const rule rules[] = {
    {"256 + 1 + 1 + 1 + 1 is rounded once", PLAIT_BFLOAT16, PLAIT_SUM, 0x4382,
     5, {0x4380, 0x3f80, 0x3f80, 0x3f80, 0x3f80}, {0}},
    {"256 + 1 ties down to even", PLAIT_BFLOAT16, PLAIT_SUM, 0x4380, 2, {0x4380, 0x3f80}, {0}},
    {"258 + 1 ties up to even", PLAIT_BFLOAT16, PLAIT_SUM, 0x4382, 2, {0x4381, 0x3f80}, {0}},
    {"65504 + 65504 - 65504 does not overflow", PLAIT_FLOAT16, PLAIT_SUM, 0x7bff,
     3, {0x7bff, 0x7bff, 0xfbff}, {0}},
    {"65504 + 16 is infinite", PLAIT_FLOAT16, PLAIT_SUM, 0x7c00, 2, {0x7bff, 0x4c00}, {0}},
    {"2^24 + 1 + 1 goes in rank order", PLAIT_FLOAT32, PLAIT_SUM, 0x4b800000,
     3, {0x4b800000, 0x3f800000, 0x3f800000}, {0}},

    {"subnormals are kept", PLAIT_FLOAT16, PLAIT_SUM, 3, 2, {1, 2}, {0}},
    {"subnormals are kept", PLAIT_BFLOAT16, PLAIT_SUM, 3, 2, {1, 2}, {0}},
    {"subnormals are kept", PLAIT_FLOAT32, PLAIT_SUM, 3, 2, {1, 2}, {0}},
    {"subnormals are kept", PLAIT_FLOAT64, PLAIT_SUM, 3, 2, {1, 2}, {0}},
    {"subnormals are ordered", PLAIT_FLOAT32, PLAIT_MAX, 2, 2, {1, 2}, {0}},

    {"448 + 448 saturates", PLAIT_FLOAT8_E4M3, PLAIT_SUM, 0x7e, 2, {0x7e, 0x7e}, {0}},
    {"-57344 - 57344 saturates", PLAIT_FLOAT8_E5M2, PLAIT_SUM, 0xfb, 2, {0xfb, 0xfb}, {0}},
    {"infinity + 1 stays infinite", PLAIT_FLOAT8_E5M2, PLAIT_SUM, 0x7c, 2, {0x7c, 0x3c}, {0}},

    {"infinity - infinity is the one NaN", PLAIT_FLOAT32, PLAIT_SUM, 0x7fffffff,
     2, {0x7f800000, 0xff800000}, {0}},
    {"a lone NaN becomes the one NaN", PLAIT_FLOAT64, PLAIT_SUM, 0x7fffffffffffffff,
     1, {0xfff0000000000001}, {0}},
    {"a first NaN wins", PLAIT_FLOAT16, PLAIT_MIN, 0x7fff, 2, {0xfc01, 0x3c00}, {0}},
    {"a last NaN wins", PLAIT_BFLOAT16, PLAIT_MAX, 0x7fff, 2, {0x3f80, 0xff81}, {0}},
    {"a middle NaN wins", PLAIT_FLOAT8_E4M3, PLAIT_MIN, 0x7f, 3, {0x38, 0xff, 0xb8}, {0}},
    {"-0 is less than +0", PLAIT_FLOAT32, PLAIT_MIN, 0x80000000, 2, {0, 0x80000000}, {0}},
    {"+0 is more than -0", PLAIT_FLOAT32, PLAIT_MAX, 0, 2, {0x80000000, 0}, {0}},

    {"(1 + 2^-12)^2 - 1 is not fused", PLAIT_FLOAT32, PLAIT_PREMUL_SUM, 0x3a000000,
     2, {0xbf800000, 0x3f800800}, {0x3f800000, 0x3f800800}},
    {"5 / 3 is a division", PLAIT_FLOAT32, PLAIT_AVG, 0x3fd55555, 3, {0x40a00000, 0, 0}, {0}},

    {"127 + 1 wraps", PLAIT_INT8, PLAIT_SUM, 0x80, 2, {127, 1}, {0}},
    {"16 * 17 wraps", PLAIT_UINT8, PLAIT_PROD, 16, 2, {16, 17}, {0}},
    {"-7 / 2 rounds toward zero", PLAIT_INT16, PLAIT_AVG, 0xfffd, 2, {0xfffc, 0xfffd}, {0}},
    {"(2^32 - 1) / 2 is unsigned", PLAIT_UINT32, PLAIT_AVG, 0x7fffffff, 2, {0xffffffff, 0}, {0}},
    {"-1 is less than 1", PLAIT_INT64, PLAIT_MIN, UINT64_MAX, 2, {1, UINT64_MAX}, {0}},
    {"2^64 - 1 is more than 1", PLAIT_UINT64, PLAIT_MIN, 1, 2, {1, UINT64_MAX}, {0}},
    {"each source has its factor", PLAIT_INT32, PLAIT_PREMUL_SUM, 320, 2, {2, 3}, {10, 100}},
    {"and", PLAIT_INT16, PLAIT_AND, 0x0800, 2, {0x0c00, 0x0a00}, {0}},
    {"or", PLAIT_INT16, PLAIT_OR, 0x0e00, 2, {0x0c00, 0x0a00}, {0}},
    {"xor", PLAIT_INT16, PLAIT_XOR, 0x0600, 2, {0x0c00, 0x0a00}, {0}},
};
/* clang-format on */

static void repeat(void *buffer, uint64_t bits, size_t size)
{
    for (size_t i = 0; i < MOST_ELEMENTS; i++) {
        memcpy((char *)buffer + i * size, &bits, size);
    }
}

static bool holds(const plait_loops *loops, const rule *tried, size_t count)
{
    size_t size = plait_type_size(tried->type);
    uint64_t inputs[MOST_SOURCES][MOST_ELEMENTS];
    const void *sources[MOST_SOURCES];
    for (int source = 0; source < MOST_SOURCES; source++) {
        repeat(inputs[source], tried->values[source], size);
        sources[source] = inputs[source];
    }
    uint64_t expected[MOST_ELEMENTS];
    uint64_t got[MOST_ELEMENTS];
    repeat(expected, tried->result, size);
    repeat(got, ~tried->result, size);
    plait_reduction reduction = {
        .first = {got, false},
        .sources = sources,
        .scalars = tried->scalars,
        .source_count = tried->source_count,
        .count = count,
    };
    return reduce_in_hostile_mode(loops->reduce[tried->type][tried->op], &reduction) &&
           same_elements(tried->type, got, expected, count * size);
}

bool check_rules(const plait_loops *loops)
{
    static const size_t counts[] = {1, 2, 9, MOST_ELEMENTS};
    for (size_t i = 0; i < PLAIT_COUNT_OF(rules); i++) {
        for (size_t j = 0; j < PLAIT_COUNT_OF(counts); j++) {
            if (!holds(loops, &rules[i], counts[j])) {
                printf("with %zu elements: %s\n", counts[j], rules[i].says);
                return false;
            }
        }
    }
    return true;
}

bool check_table(const plait_loops *loops)
{
    for (plait_type type = 0; type < PLAIT_TYPE_COUNT; type++) {
        for (plait_op op = 0; op < PLAIT_OP_COUNT; op++) {
            if ((loops->reduce[type][op] != NULL) != plait_op_suits_type(op, type)) {
                printf("wrong entry for %s, %s\n", plait_type_name(type), plait_op_name(op));
                return false;
            }
        }
    }
    return true;
}
