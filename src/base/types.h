/* Facts about element types and operators. */
#ifndef PLAIT_BASE_TYPES_H
#define PLAIT_BASE_TYPES_H

#include "base/portable.h"
#include "plait.h"

#define PLAIT_TYPE_COUNT (PLAIT_FLOAT64 + 1)
#define PLAIT_OP_COUNT (PLAIT_XOR + 1)

/* An element of a valid type has 1 << this many bytes. */
PLAIT_PURE unsigned plait_type_shift(plait_type type)
{
    /* One hexadecimal digit a type, the first type rightmost. */
    return (unsigned)(0x32110033221100ULL >> (4 * (unsigned)type)) & 0xf;
}

PLAIT_PURE bool plait_type_is_float(plait_type type)
{
    return type >= PLAIT_FLOAT8_E4M3;
}

PLAIT_PURE bool plait_op_suits_type(plait_op op, plait_type type)
{
    return op < PLAIT_AND || !plait_type_is_float(type);
}

/* The bits of the number 1. */
uint64_t plait_type_one(plait_type type);

/* Such as "int32" and "sum"; "?" for a value out of range. */
const char *plait_type_name(plait_type type);
const char *plait_op_name(plait_op op);

#endif
