#include "base/error.h"
#include "reduce/sets.h"
#include "reduce/string_copy.h"

#if defined(__x86_64__)

#include <cpuid.h>
#include <pthread.h>

/* Asked once: in a virtual machine the question goes to the hypervisor, and is slow. */
static struct {
    unsigned version;
    unsigned features;
} processor;

static void ask_processor(void)
{
    unsigned unused[2];
    __builtin_cpu_init();
    __get_cpuid(1, &processor.version, &unused[0], &processor.features, &unused[1]);
}

/* The compiler's tests also ask whether the kernel saves the wide registers, but not every
 * compiler has one for F16C. */
static bool runs_avx2(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, ask_processor);
    return __builtin_cpu_supports("avx2") && (processor.features & bit_F16C);
}

static bool runs_avx512(void)
{
    return runs_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

static const plait_loops *best_loops(void)
{
    if (runs_avx512()) {
        return &plait_loops_avx512;
    }
    return runs_avx2() ? &plait_loops_avx2 : &plait_loops_portable;
}

static const plait_loops *vector_loops(plait_simd simd)
{
    if (simd == PLAIT_SIMD_AVX512 && runs_avx512()) {
        return &plait_loops_avx512;
    }
    return simd == PLAIT_SIMD_AVX2 && runs_avx2() ? &plait_loops_avx2 : NULL;
}

/* Zen 5 is the first of AMD's on which it is quick at any alignment. A Xeon's is slower than the
 * loops at these sizes. */
bool plait_string_copy_is_quicker(const plait_loops *loops)
{
    const unsigned zen_5_extended_family = 0xb;
    return loops == &plait_loops_avx512 && __builtin_cpu_is("amd") &&
           (processor.version >> 20 & 0xff) >= zen_5_extended_family;
}

/* A line may take as long across a Xeon as between the dies of an EPYC, but it stays in the cache
 * that all cores share, which is still nearer than memory. */
bool plait_streaming_suits_far_readers(void)
{
    __builtin_cpu_init();
    return !__builtin_cpu_is("intel");
}

#else

bool plait_streaming_suits_far_readers(void)
{
    return true;
}

bool plait_string_copy_is_quicker(const plait_loops *loops)
{
    (void)loops;
    return false;
}

static const plait_loops *best_loops(void)
{
    return &plait_loops_neon;
}

static const plait_loops *vector_loops(plait_simd simd)
{
    return simd == PLAIT_SIMD_NEON ? &plait_loops_neon : NULL;
}

#endif

plait_status plait_loops_select(plait_simd simd, const plait_loops **loops)
{
    static const char *const names[] = {
        [PLAIT_SIMD_AVX2] = "avx2",
        [PLAIT_SIMD_AVX512] = "avx512",
        [PLAIT_SIMD_NEON] = "neon",
    };
    if (simd == PLAIT_SIMD_AUTO || simd == PLAIT_SIMD_PORTABLE) {
        *loops = simd == PLAIT_SIMD_AUTO ? best_loops() : &plait_loops_portable;
        return PLAIT_OK;
    }
    const plait_loops *chosen = vector_loops(simd);
    if (!chosen) {
        return plait_fail(PLAIT_ERR_SETTING,
                          "PLAIT_SIMD=%s: this processor lacks those instructions; its best is %s",
                          names[simd], best_loops()->name);
    }
    *loops = chosen;
    return PLAIT_OK;
}
