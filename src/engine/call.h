/* A call as `comm` hands it to an engine: checked, and the same for every collective. */
#ifndef PLAIT_ENGINE_CALL_H
#define PLAIT_ENGINE_CALL_H

#include "algo/layout.h"
#include "algo/signature.h"
#include "plait.h"

typedef struct plait_call {
    plait_signature signature;

    /* Null where empty or unused on this rank. Layouts are filled in on every rank, and describe
     * the caller's blocks: an all-reduce has one. A send has only an input, a receive an output. */
    const void *input;
    void *output;
    plait_layout input_layout;
    plait_layout output_layout;
    bool in_place; /* The buffers overlap, in the one way that this collective allows. */

    /* PLAIT_PREMUL_SUM: the factor's bytes, or if `device_scalar` is set, where they will be. */
    uint64_t scalar;
    const void *device_scalar;

    int peer; /* These three are for sends and receives. */
    int tag;
    plait_envelope *envelope;

    void *stream;
    uint64_t timeout_ns;
} plait_call;

#endif
