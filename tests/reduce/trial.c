#include "reduce/trial.h"

#include "base/types.h"
#include "reduce/float_mode.h"
#include "support/random.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#if defined(__x86_64__)
#define HOSTILE_MODE 0xc040U /* FTZ, round up, no exception masked, DAZ */
#else
#define HOSTILE_MODE 0x7480000U /* AHP, DN, FZ, round up, FZ16 */
#endif

bool reduce_in_hostile_mode(plait_reduce_fn *loop, const plait_reduction *reduction)
{
    plait_float_mode usual = plait_float_mode_read();
    plait_float_mode_write(HOSTILE_MODE);
    plait_float_mode before = plait_float_mode_read();
    loop(reduction);
    plait_float_mode after = plait_float_mode_read();
    plait_float_mode_write(usual);
    if (after != before) {
        puts("the caller's floating-point mode was changed");
    }
    return after == before;
}

static unsigned fraction_bits_of(plait_type type)
{
    static const unsigned bits[PLAIT_TYPE_COUNT] = {
        [PLAIT_FLOAT8_E4M3] = 3, [PLAIT_FLOAT8_E5M2] = 2, [PLAIT_FLOAT16] = 10,
        [PLAIT_BFLOAT16] = 7,    [PLAIT_FLOAT32] = 23,    [PLAIT_FLOAT64] = 52,
    };
    return bits[type];
}

uint64_t draw_element(uint64_t *seed, plait_type type)
{
    uint64_t noise = random_next(seed);
    uint64_t choice = random_next(seed);
    uint64_t sign = (uint64_t)1 << ((8U << plait_type_shift(type)) - 1);
    uint64_t least_normal = (uint64_t)1 << fraction_bits_of(type);
    uint64_t infinity = sign - least_normal;
    uint64_t step = (choice >> 8) % 3;
    switch (choice % 16) {
    case 0:
        return noise & sign;
    case 1:
        return (noise & sign) | (least_normal + step - 1);
    case 2:
        return (noise & sign) ^ (infinity + step - 1);
    case 3:
        return noise & (sign | (least_normal - 1));
    case 4:
    case 5:
    case 6:
        return noise;
    default:
        if (!plait_type_is_float(type)) {
            return noise | 1; /* Odd, so that a long product is not zero. */
        }
        return (noise & (sign | (least_normal - 1))) | (sign / 2 - step * least_normal);
    }
}

bool same_elements(plait_type type, const void *got, const void *expected, size_t bytes)
{
    if (memcmp(got, expected, bytes) == 0) {
        return true;
    }
    size_t size = plait_type_size(type);
    for (size_t offset = 0; offset < bytes; offset += size) {
        uint64_t got_bits = 0;
        uint64_t expected_bits = 0;
        memcpy(&got_bits, (const char *)got + offset, size);
        memcpy(&expected_bits, (const char *)expected + offset, size);
        if (got_bits != expected_bits) {
            printf("%s element %zu is %#" PRIx64 ", not %#" PRIx64 "\n", plait_type_name(type),
                   offset / size, got_bits, expected_bits);
            break;
        }
    }
    return false;
}
