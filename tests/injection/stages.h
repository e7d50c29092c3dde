/* What a job runs on, besides libc. */
#ifndef PLAIT_TESTS_STAGES_H
#define PLAIT_TESTS_STAGES_H

#include <stdbool.h>

/* Those with GPUs are the arrangements of tests/cuda/sim. */
typedef enum stage_kind {
    ON_HOST,
    ON_UCX,
    ON_MPS,
    ON_SLICED_GPU,
    ON_PEER_GPUS,
    ON_NCCL,
    STAGE_KINDS
} stage_kind;

#define STAGE_SETTINGS 4

typedef struct stage {
    const char *name;
    bool is_built;
    const char *settings[STAGE_SETTINGS]; /* "NAME=VALUE"; then null. */
} stage;

extern const stage stages[STAGE_KINDS];

#endif
