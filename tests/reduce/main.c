/* reduce_loops SET       checks that set of loops; exits with 77 if this processor lacks it
 * reduce_loops best SET  checks that SET is chosen, runs, and that better ones are refused */
#include "base/portable.h"
#include "reduce/checks.h"

#include <stdio.h>
#include <string.h>

#define EXIT_SKIPPED 77

static const char *const set_names[] = {
    [PLAIT_SIMD_PORTABLE] = "portable",
    [PLAIT_SIMD_AVX2] = "avx2",
    [PLAIT_SIMD_AVX512] = "avx512",
    [PLAIT_SIMD_NEON] = "neon",
};

static const struct {
    const char *name;
    bool (*passes)(const plait_loops *loops);
} checks[] = {
    {"the table has just the valid pairs", check_table},
    {"results follow the rules", check_rules},
    {"every pair of 8-bit values", check_every_8_bit_pair},
    {"every 16-bit value", check_every_16_bit_value},
    {"every short length", check_every_short_length},
    {"random reductions", check_random_reductions},
    {"copies", check_copies},
};

static plait_simd set_named(const char *name)
{
    for (plait_simd simd = PLAIT_SIMD_PORTABLE; simd <= PLAIT_SIMD_NEON; simd++) {
        if (strcmp(name, set_names[simd]) == 0) {
            return simd;
        }
    }
    return PLAIT_SIMD_AUTO;
}

static int check_set(plait_simd simd)
{
    const plait_loops *loops;
    if (plait_loops_select(simd, &loops) != PLAIT_OK) {
        puts(plait_last_error());
        return EXIT_SKIPPED;
    }
    size_t failed = 0;
    for (size_t i = 0; i < PLAIT_COUNT_OF(checks); i++) {
        bool passed = checks[i].passes(loops);
        printf("%s: %s: %s\n", loops->name, checks[i].name, passed ? "ok" : "FAILED");
        failed += !passed;
    }
    printf("%zu passed, %zu failed\n", PLAIT_COUNT_OF(checks) - failed, failed);
    return failed > 0;
}

static bool is_refused(plait_simd simd, plait_simd best)
{
    const plait_loops *loops;
    if (plait_loops_select(simd, &loops) != PLAIT_ERR_SETTING) {
        printf("%s was not refused\n", set_names[simd]);
        return false;
    }
    const char *error = plait_last_error();
    puts(error);
    return strstr(error, "PLAIT_SIMD") && strstr(error, set_names[simd]) &&
           strstr(error, set_names[best]);
}

static int check_choice(plait_simd best)
{
    const plait_loops *loops;
    if (plait_loops_select(PLAIT_SIMD_AUTO, &loops) != PLAIT_OK) {
        puts(plait_last_error());
        return 1;
    }
    printf("chose %s\n", loops->name);
    bool passed = strcmp(loops->name, set_names[best]) == 0 && check_rules(loops);
    for (plait_simd simd = PLAIT_SIMD_AVX2; simd <= PLAIT_SIMD_NEON; simd++) {
        bool lacking = best == PLAIT_SIMD_NEON ? simd != best : simd > best;
        passed = passed && (!lacking || is_refused(simd, best));
    }
    return !passed;
}

int main(int argc, char **argv)
{
    plait_simd simd = set_named(argv[argc - 1]);
    if (simd != PLAIT_SIMD_AUTO && argc == 2) {
        return check_set(simd);
    }
    if (simd != PLAIT_SIMD_AUTO && argc == 3 && strcmp(argv[1], "best") == 0) {
        return check_choice(simd);
    }
    fputs("usage: reduce_loops [best] portable|avx2|avx512|neon\n", stderr);
    return 2;
}
