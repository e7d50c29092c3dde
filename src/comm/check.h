/* Checks of the arguments that calls have in common. Each error names the argument. They are inline
 * because a small call takes little longer than a handful of function calls do. */
#ifndef PLAIT_COMM_CHECK_H
#define PLAIT_COMM_CHECK_H

#include "base/error.h"
#include "base/types.h"

/* Beyond any memory, yet so small that no sum or product of counts overflows. */
#define PLAIT_MAX_COUNT ((size_t)1 << 44)

PLAIT_PURE plait_status plait_check_type(plait_type type)
{
    if (PLAIT_UNLIKELY((unsigned)type >= PLAIT_TYPE_COUNT)) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "type is %d, which is no plait_type", (int)type);
    }
    return PLAIT_OK;
}

/* The type is valid. */
PLAIT_PURE plait_status plait_check_op(plait_op op, plait_type type)
{
    if (PLAIT_UNLIKELY((unsigned)op >= PLAIT_OP_COUNT)) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "op is %d, which is no plait_op", (int)op);
    }
    if (PLAIT_UNLIKELY(!plait_op_suits_type(op, type))) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "op is %s, which is for integers, and type is %s",
                          plait_op_name(op), plait_type_name(type));
    }
    return PLAIT_OK;
}

PLAIT_PURE plait_status plait_check_count(size_t count)
{
    if (PLAIT_UNLIKELY(count > PLAIT_MAX_COUNT)) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "count is %zu, which no buffer holds", count);
    }
    return PLAIT_OK;
}

PLAIT_PURE plait_status plait_check_rank(const char *name, int rank, int size)
{
    if (PLAIT_UNLIKELY(rank < 0 || rank >= size)) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "%s is %d, and must be from 0 to %d", name, rank,
                          size - 1);
    }
    return PLAIT_OK;
}

/* `bytes` is how much of the buffer this rank uses. */
PLAIT_PURE plait_status plait_check_buffer(const char *name, const void *buffer, size_t bytes)
{
    if (PLAIT_UNLIKELY(buffer == NULL && bytes > 0)) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "%s is null", name);
    }
    return PLAIT_OK;
}

PLAIT_PURE bool plait_ranges_overlap(uintptr_t a, size_t a_bytes, uintptr_t b, size_t b_bytes)
{
    return a < b + b_bytes && b < a + a_bytes && a_bytes > 0 && b_bytes > 0;
}

#define plait_fail_overlap() \
    plait_fail(PLAIT_ERR_ARGUMENT, "send and recv overlap, and not as a call in place does")

#endif
