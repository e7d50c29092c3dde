#include "base/types.h"

size_t plait_type_size(plait_type type)
{
    return (unsigned)type < PLAIT_TYPE_COUNT ? (size_t)1 << plait_type_shift(type) : 0;
}

const char *plait_type_name(plait_type type)
{
    static const char *const names[PLAIT_TYPE_COUNT] = {
        [PLAIT_INT8] = "int8",
        [PLAIT_UINT8] = "uint8",
        [PLAIT_INT16] = "int16",
        [PLAIT_UINT16] = "uint16",
        [PLAIT_INT32] = "int32",
        [PLAIT_UINT32] = "uint32",
        [PLAIT_INT64] = "int64",
        [PLAIT_UINT64] = "uint64",
        [PLAIT_FLOAT8_E4M3] = "float8_e4m3",
        [PLAIT_FLOAT8_E5M2] = "float8_e5m2",
        [PLAIT_FLOAT16] = "float16",
        [PLAIT_BFLOAT16] = "bfloat16",
        [PLAIT_FLOAT32] = "float32",
        [PLAIT_FLOAT64] = "float64",
    };
    return (unsigned)type < PLAIT_TYPE_COUNT ? names[type] : "?";
}

const char *plait_op_name(plait_op op)
{
    static const char *const names[PLAIT_OP_COUNT] = {
        [PLAIT_SUM] = "sum", [PLAIT_PROD] = "prod", [PLAIT_MIN] = "min",
        [PLAIT_MAX] = "max", [PLAIT_AVG] = "avg",   [PLAIT_PREMUL_SUM] = "premul_sum",
        [PLAIT_AND] = "and", [PLAIT_OR] = "or",     [PLAIT_XOR] = "xor",
    };
    return (unsigned)op < PLAIT_OP_COUNT ? names[op] : "?";
}

uint64_t plait_type_one(plait_type type)
{
    static const uint64_t floats[PLAIT_TYPE_COUNT] = {
        [PLAIT_FLOAT8_E4M3] = 0x38,   [PLAIT_FLOAT8_E5M2] = 0x3c,
        [PLAIT_FLOAT16] = 0x3c00,     [PLAIT_BFLOAT16] = 0x3f80,
        [PLAIT_FLOAT32] = 0x3f800000, [PLAIT_FLOAT64] = 0x3ff0000000000000,
    };
    return plait_type_is_float(type) ? floats[type] : 1;
}
