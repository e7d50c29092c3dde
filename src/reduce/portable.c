/* The reference: one element at a time, in plain C, with plain stores. */
#include "reduce/element.h"
#include "reduce/float_mode.h"
#include "reduce/sets.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are a word's low bytes");

PLAIT_PURE plait_total contribution(const plait_reduction *reduction, plait_type type, plait_op op,
                                    int source, size_t offset)
{
    uint64_t bits = 0;
    const char *start = reduction->sources[source];
    memcpy(&bits, start + offset, (size_t)1 << plait_type_shift(type));
    uint64_t scalar = op == PLAIT_PREMUL_SUM ? reduction->scalars[source] : 0;
    return plait_element_lift(type, op, bits, scalar);
}

PLAIT_PURE void reduce(const plait_reduction *reduction, plait_type type, plait_op op)
{
    size_t size = (size_t)1 << plait_type_shift(type);
    plait_float_mode mode = plait_float_mode_enter();
    for (size_t offset = 0; offset < reduction->count * size; offset += size) {
        plait_total total = contribution(reduction, type, op, 0, offset);
        for (int source = 1; source < reduction->source_count; source++) {
            plait_total next = contribution(reduction, type, op, source, offset);
            total = plait_element_combine(type, op, total, next);
        }
        uint64_t result = plait_element_finish(type, op, total, plait_reduction_divisor(reduction));
        memcpy((char *)reduction->first.start + offset, &result, size);
        if (reduction->second.start) {
            memcpy((char *)reduction->second.start + offset, &result, size);
        }
    }
    plait_float_mode_leave(mode);
}

static void copy(plait_target first, plait_target second, const void *source, size_t bytes)
{
    if (bytes == 0) {
        return;
    }
    if (first.start) {
        memcpy(first.start, source, bytes);
    }
    if (second.start) {
        memcpy(second.start, source, bytes);
    }
}

#define DEFINE_LOOP(type, op)                                          \
    static void reduce_##type##_##op(const plait_reduction *reduction) \
    {                                                                  \
        reduce(reduction, PLAIT_##type, PLAIT_##op);                   \
    }
#define DEFINE_LIKE_LOOP(type, op, like) DEFINE_LOOP(type, op)
PLAIT_DISTINCT_PAIRS(DEFINE_LOOP)
PLAIT_LIKE_PAIRS(DEFINE_LIKE_LOOP)

const plait_loops plait_loops_portable = {
    .name = "portable",
    .copy = copy,
    .reduce = PLAIT_REDUCE_TABLE,
};
