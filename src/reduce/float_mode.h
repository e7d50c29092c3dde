/* The caller's thread may flush subnormals, round another way or trap on exceptions. Arithmetic on
 * payload runs between these two calls, in the default mode. Reading the mode is cheap and writing
 * it is not, so it is written only if it differs. */
#ifndef PLAIT_REDUCE_FLOAT_MODE_H
#define PLAIT_REDUCE_FLOAT_MODE_H

#include "base/portable.h"

/* The memory clobbers keep payload's loads and stores, and with them the arithmetic, inside. */
#if defined(__x86_64__)

typedef uint32_t plait_float_mode; /* MXCSR */
#define PLAIT_FLOAT_MODE_DEFAULT 0x1f80U
#define PLAIT_FLOAT_MODE_FLAGS 0x3fU

static inline plait_float_mode plait_float_mode_read(void)
{
    return __builtin_ia32_stmxcsr();
}

static inline void plait_float_mode_write(plait_float_mode mode)
{
    __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory");
}

#elif defined(__aarch64__)

typedef uint64_t plait_float_mode; /* FPCR */
#define PLAIT_FLOAT_MODE_DEFAULT 0U
#define PLAIT_FLOAT_MODE_FLAGS 0U

static inline plait_float_mode plait_float_mode_read(void)
{
    plait_float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void plait_float_mode_write(plait_float_mode mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

#else
#error "Plait runs on x86-64 and AArch64"
#endif

static inline bool plait_float_mode_is_default(plait_float_mode mode)
{
    return (mode & ~(plait_float_mode)PLAIT_FLOAT_MODE_FLAGS) == PLAIT_FLOAT_MODE_DEFAULT;
}

/* Returns the caller's mode, for plait_float_mode_leave(). */
static inline plait_float_mode plait_float_mode_enter(void)
{
    plait_float_mode callers = plait_float_mode_read();
    if (PLAIT_UNLIKELY(!plait_float_mode_is_default(callers))) {
        plait_float_mode_write(PLAIT_FLOAT_MODE_DEFAULT);
    }
    return callers;
}

static inline void plait_float_mode_leave(plait_float_mode callers)
{
    if (PLAIT_UNLIKELY(!plait_float_mode_is_default(callers))) {
        plait_float_mode_write(callers);
    }
}

#endif
