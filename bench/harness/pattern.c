#include "harness/pattern.h"

#include "harness/shape.h"
#include "reduce/element.h"

#include <string.h>

/* Values are worked out as 64-bit integers, for floats too, and only then given their type. */

static uint64_t noise(int rank, size_t index)
{
    return plait_mix(plait_mix(plait_mix(0x706c616974, (uint64_t)rank), index), index);
}

/* Where all ranks' values would drown each other, only two ranks have a say in an element. */
static bool has_say(bench_data data, int rank, size_t index)
{
    return ((size_t)rank + index) % (size_t)data.ranks < 2;
}

static bool is_signed(plait_type type)
{
    return type == PLAIT_INT8 || type == PLAIT_INT16 || type == PLAIT_INT32 ||
           type == PLAIT_INT64 || plait_type_is_float(type);
}

static uint64_t float_input(bench_data data, int rank, size_t index)
{
    uint64_t bits = noise(rank, index);
    if (data.op == PLAIT_PROD) {
        uint64_t magnitude = has_say(data, rank, index) ? 1 + (bits >> 8) % 7 : 1;
        return bits % 2 == 0 ? magnitude : -magnitude;
    }
    /* Even E5M2 holds every whole number up to 8. */
    uint64_t largest = data.type >= PLAIT_FLOAT32 ? 1000 : 8;
    return bits % (2 * largest + 1) - largest;
}

static uint64_t integer_input(bench_data data, int rank, size_t index)
{
    /* Any value of the type, extended to 64 bits. */
    unsigned unused = 64 - (8U << plait_type_shift(data.type));
    uint64_t high = noise(rank, index) << unused;
    uint64_t value = is_signed(data.type) ? (uint64_t)((int64_t)high >> unused) : high >> unused;
    switch (data.op) {
    case PLAIT_PROD:
        return value | 1;
    case PLAIT_AVG:
        return has_say(data, rank, index) ? value % 64 : 0;
    case PLAIT_AND:
        return has_say(data, rank, index) ? value : UINT64_MAX;
    case PLAIT_OR:
        return has_say(data, rank, index) ? value : 0;
    default:
        return value;
    }
}

static uint64_t input(bench_data data, int rank, size_t index)
{
    return plait_type_is_float(data.type) ? float_input(data, rank, index)
                                          : integer_input(data, rank, index);
}

static uint64_t factor(bench_data data, int rank)
{
    return data.op == PLAIT_PREMUL_SUM ? 2 + (uint64_t)rank % 3 : 1;
}

static uint64_t combine(bench_data data, uint64_t a, uint64_t b)
{
    bool a_is_less = is_signed(data.type) ? (int64_t)a < (int64_t)b : a < b;
    switch (data.op) {
    case PLAIT_PROD:
        return a * b;
    case PLAIT_MIN:
        return a_is_less ? a : b;
    case PLAIT_MAX:
        return a_is_less ? b : a;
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

static uint64_t reduction(bench_data data, size_t index)
{
    uint64_t result = input(data, 0, index) * factor(data, 0);
    for (int rank = 1; rank < data.ranks; rank++) {
        result = combine(data, result, input(data, rank, index) * factor(data, rank));
    }
    return result;
}

/* The bits of value / divisor in `type`. */
static uint64_t encode(plait_type type, uint64_t value, int divisor)
{
    if (!plait_type_is_float(type)) {
        return value / (uint64_t)divisor;
    }
    if (type == PLAIT_FLOAT64) {
        return plait_double_bits((double)(int64_t)value / divisor);
    }
    return plait_float_narrow(type, (float)(int64_t)value / (float)divisor);
}

static void store(plait_type type, uint64_t bits, void *element)
{
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the low bytes come first");
    memcpy(element, &bits, (size_t)1 << plait_type_shift(type));
}

void bench_pattern_make(bench_data data, int source, bench_pattern *pattern)
{
    size_t width = (size_t)1 << plait_type_shift(data.type);
    int divisor = source == BENCH_FROM_ALL && data.op == PLAIT_AVG ? data.ranks : 1;
    pattern->element_bytes = width;
    for (size_t index = 0; index < BENCH_PERIOD; index++) {
        uint64_t value =
            source == BENCH_FROM_ALL ? reduction(data, index) : input(data, source, index);
        store(data.type, encode(data.type, value, divisor), pattern->bytes + index * width);
    }
    memcpy(pattern->bytes + BENCH_PERIOD * width, pattern->bytes, BENCH_PERIOD * width);
}

void bench_pattern_scalar(bench_data data, int rank, void *scalar)
{
    store(data.type, encode(data.type, factor(data, rank), 1), scalar);
}

void bench_pattern_write(const bench_pattern *pattern, size_t phase, void *buffer, size_t count)
{
    size_t width = pattern->element_bytes;
    const unsigned char *period = pattern->bytes + phase % BENCH_PERIOD * width;
    for (size_t done = 0; done < count; done += BENCH_PERIOD) {
        memcpy((unsigned char *)buffer + done * width, period,
               plait_min(BENCH_PERIOD, count - done) * width);
    }
}

size_t bench_pattern_count_wrong(const bench_pattern *pattern, size_t phase, const void *buffer,
                                 size_t count)
{
    size_t width = pattern->element_bytes;
    const unsigned char *period = pattern->bytes + phase % BENCH_PERIOD * width;
    size_t wrong = 0;
    for (size_t done = 0; done < count; done += BENCH_PERIOD) {
        const unsigned char *found = (const unsigned char *)buffer + done * width;
        size_t bytes = plait_min(BENCH_PERIOD, count - done) * width;
        if (memcmp(found, period, bytes) == 0) {
            continue;
        }
        for (size_t at = 0; at < bytes; at += width) {
            wrong += memcmp(found + at, period + at, width) != 0;
        }
    }
    return wrong;
}
