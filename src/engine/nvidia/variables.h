/* NCCL's variables, which it takes from the environment or else from its files. These are read as
 * NCCL reads them, and not as leniently as the drop-in does in nccl/conf.c. */
#ifndef PLAIT_ENGINE_NVIDIA_VARIABLES_H
#define PLAIT_ENGINE_NVIDIA_VARIABLES_H

#include <limits.h>

#define PLAIT_NCCL_VALUE_BYTES PATH_MAX

/* Gives `value`, which is empty if the variable is unset. */
const char *plait_nccl_read_variable(const char *name, char value[PLAIT_NCCL_VALUE_BYTES]);

#endif
