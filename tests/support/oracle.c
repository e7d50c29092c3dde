#include "support/oracle.h"

#include <math.h>

typedef struct format {
    const char *name;
    int bits;
    int fraction_bits; /* 0 for an integer. */
    bool is_signed;    /* Of an integer. */
} format;

static const format formats[ORACLE_TYPES] = {
    [PLAIT_INT8] = {"int8", 8, 0, true},
    [PLAIT_UINT8] = {"uint8", 8, 0, false},
    [PLAIT_INT16] = {"int16", 16, 0, true},
    [PLAIT_UINT16] = {"uint16", 16, 0, false},
    [PLAIT_INT32] = {"int32", 32, 0, true},
    [PLAIT_UINT32] = {"uint32", 32, 0, false},
    [PLAIT_INT64] = {"int64", 64, 0, true},
    [PLAIT_UINT64] = {"uint64", 64, 0, false},
    [PLAIT_FLOAT8_E4M3] = {"float8_e4m3", 8, 3, false},
    [PLAIT_FLOAT8_E5M2] = {"float8_e5m2", 8, 2, false},
    [PLAIT_FLOAT16] = {"float16", 16, 10, false},
    [PLAIT_BFLOAT16] = {"bfloat16", 16, 7, false},
    [PLAIT_FLOAT32] = {"float32", 32, 23, false},
    [PLAIT_FLOAT64] = {"float64", 64, 52, false},
};

size_t oracle_type_bytes(plait_type type)
{
    return (size_t)formats[type].bits / 8;
}

const char *oracle_type_name(plait_type type)
{
    return formats[type].name;
}

const char *oracle_op_name(plait_op op)
{
    static const char *const names[ORACLE_OPS] = {"sum",        "prod", "min", "max", "avg",
                                                  "premul_sum", "and",  "or",  "xor"};
    return names[op];
}

bool oracle_is_float(plait_type type)
{
    return formats[type].fraction_bits != 0;
}

bool oracle_allows(plait_type type, plait_op op)
{
    return !oracle_is_float(type) || (op != PLAIT_AND && op != PLAIT_OR && op != PLAIT_XOR);
}

static uint64_t ones(int bits)
{
    return bits >= 64 ? UINT64_MAX : ((uint64_t)1 << (unsigned)bits) - 1;
}

static uint64_t sign_bit(plait_type type)
{
    return ones(formats[type].bits - 1) + 1;
}

/* ---- Floats --------------------------------------------------------------------------------- */

static int exponent_bias(plait_type type)
{
    return (int)ones(formats[type].bits - formats[type].fraction_bits - 2);
}

/* The code after this one is infinity, or in E4M3 NaN. */
static uint64_t largest_finite(plait_type type)
{
    uint64_t all = sign_bit(type) - 1;
    return (type == PLAIT_FLOAT8_E4M3 ? all : all - ones(formats[type].fraction_bits)) - 1;
}

double oracle_decode(plait_type type, uint64_t element)
{
    int fraction_bits = formats[type].fraction_bits;
    uint64_t code = element & (sign_bit(type) - 1);
    double size = NAN;
    if (code <= largest_finite(type)) {
        int exponent = (int)(code >> fraction_bits);
        uint64_t units = code & ones(fraction_bits);
        if (exponent == 0) {
            exponent = 1;
        } else {
            units += ones(fraction_bits) + 1;
        }
        size = ldexp((double)units, exponent - exponent_bias(type) - fraction_bits);
    } else if (code == largest_finite(type) + 1 && type != PLAIT_FLOAT8_E4M3) {
        size = INFINITY;
    }
    return (element & sign_bit(type)) != 0 ? -size : size;
}

double oracle_largest(plait_type type)
{
    return oracle_decode(type, largest_finite(type));
}

double oracle_unit_roundoff(plait_type type)
{
    return ldexp(1, -formats[type].fraction_bits - 1);
}

/* Counts `size` in units of its last place. Codes are in the order of their values, so a count
 * that rounds up to the next power of two carries into the exponent by itself. */
static uint64_t nearest_code(plait_type type, double size)
{
    int fraction_bits = formats[type].fraction_bits;
    int lowest = 1 - exponent_bias(type);
    int exponent = size > 0 && ilogb(size) > lowest ? ilogb(size) : lowest;
    uint64_t units = (uint64_t)nearbyint(ldexp(size, fraction_bits - exponent));
    return ((uint64_t)(exponent - lowest) << fraction_bits) + units;
}

uint64_t oracle_encode(plait_type type, double value)
{
    if (isnan(value)) {
        return sign_bit(type) - 1;
    }
    uint64_t sign = signbit(value) ? sign_bit(type) : 0;
    uint64_t largest = largest_finite(type);
    if (isinf(value)) {
        return sign | (type == PLAIT_FLOAT8_E4M3 ? largest : largest + 1);
    }
    uint64_t code = nearest_code(type, fabs(value));
    if (code > largest) {
        code = formats[type].bits == 8 ? largest : largest + 1;
    }
    return sign | code;
}

/* A double has over twice the digits of a float. Rounding one sum, product or quotient to double
 * and then to float therefore gives what float arithmetic gives. The store forbids fusing. */
static double rounded(plait_type type, double value)
{
    volatile double kept = type == PLAIT_FLOAT64 ? value : (double)(float)value;
    return kept;
}

static bool is_below(double a, double b)
{
    return a < b || (a == b && signbit(a) && !signbit(b));
}

static double combine_floats(plait_op op, double a, double b)
{
    if (isnan(a) || isnan(b)) {
        return NAN;
    }
    switch (op) {
    case PLAIT_PROD:
        return a * b;
    case PLAIT_MIN:
        return is_below(b, a) ? b : a;
    case PLAIT_MAX:
        return is_below(a, b) ? b : a;
    default:
        return a + b;
    }
}

static uint64_t reduce_floats(plait_type type, plait_op op, const uint64_t *values,
                              const uint64_t *scalars, int ranks)
{
    double total = 0;
    for (int rank = 0; rank < ranks; rank++) {
        double value = oracle_decode(type, values[rank]);
        if (op == PLAIT_PREMUL_SUM) {
            value = rounded(type, value * oracle_decode(type, scalars[rank]));
        }
        total = rank == 0 ? value : rounded(type, combine_floats(op, total, value));
    }
    return oracle_encode(type, op == PLAIT_AVG ? rounded(type, total / ranks) : total);
}

/* ---- Integers ------------------------------------------------------------------------------- */

static uint64_t combine_integers(plait_type type, plait_op op, uint64_t a, uint64_t b)
{
    /* With the sign bit flipped, signed numbers compare as unsigned ones. */
    uint64_t flip = formats[type].is_signed ? sign_bit(type) : 0;
    switch (op) {
    case PLAIT_PROD:
        return a * b;
    case PLAIT_MIN:
        return (b ^ flip) < (a ^ flip) ? b : a;
    case PLAIT_MAX:
        return (b ^ flip) > (a ^ flip) ? b : a;
    case PLAIT_AND:
        return a & b;
    case PLAIT_OR:
        return a | b;
    case PLAIT_XOR:
        return a ^ b;
    default:
        return a + b;
    }
}

static uint64_t reduce_integers(plait_type type, plait_op op, const uint64_t *values,
                                const uint64_t *scalars, int ranks)
{
    uint64_t mask = ones(formats[type].bits);
    uint64_t total = 0;
    for (int rank = 0; rank < ranks; rank++) {
        uint64_t value = op == PLAIT_PREMUL_SUM ? values[rank] * scalars[rank] : values[rank];
        total = (rank == 0 ? value : combine_integers(type, op, total, value)) & mask;
    }
    if (op != PLAIT_AVG || ranks < 2) {
        return total;
    }
    if (formats[type].is_signed && (total & sign_bit(type)) != 0) {
        return -((-total & mask) / (uint64_t)ranks) & mask;
    }
    return total / (uint64_t)ranks;
}

uint64_t oracle_reduce(plait_type type, plait_op op, const uint64_t *values,
                       const uint64_t *scalars, int ranks)
{
    return oracle_is_float(type) ? reduce_floats(type, op, values, scalars, ranks)
                                 : reduce_integers(type, op, values, scalars, ranks);
}

/* ---- Inputs --------------------------------------------------------------------------------- */

uint64_t oracle_tame_element(plait_type type, uint64_t random)
{
    int fraction_bits = formats[type].fraction_bits;
    if (fraction_bits == 0) {
        return random & ones(formats[type].bits);
    }
    uint64_t exponent = (uint64_t)exponent_bias(type) - 4 + ((random >> 56) & 7);
    return (random & (sign_bit(type) | ones(fraction_bits))) | exponent << fraction_bits;
}

uint64_t oracle_wild_element(plait_type type, uint64_t random)
{
    uint64_t top = oracle_is_float(type) ? largest_finite(type) : sign_bit(type) - 2;
    uint64_t subnormal = random & ones(formats[type].fraction_bits);
    uint64_t anything = random & (sign_bit(type) - 1);
    const uint64_t codes[8] = {0, 0, 1, subnormal, top, top + 1, sign_bit(type) - 1, anything};
    return (random & sign_bit(type)) | codes[(random >> 56) & 7];
}
