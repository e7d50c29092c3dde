#include "base/error.h"
#include "reduce/sets.h"

plait_status plait_loops_select(plait_simd simd, const plait_loops **loops)
{
    if (simd != PLAIT_SIMD_AUTO && simd != PLAIT_SIMD_PORTABLE) {
        return plait_fail(PLAIT_ERR_SETTING, "PLAIT_SIMD: this build has only the portable loops");
    }
    *loops = &plait_loops_portable;
    return PLAIT_OK;
}
