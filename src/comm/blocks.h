/* Turns the counts and offsets of a "v" form into a layout, and checks where its blocks lie. */
#ifndef PLAIT_COMM_BLOCKS_H
#define PLAIT_COMM_BLOCKS_H

#include "engine/call.h"
#include "engine/team.h"

typedef struct plait_blocks {
    const char *side; /* What the names of the two arguments start with, such as "send_". */
    const size_t *counts;
    const size_t *offsets;
} plait_blocks;

/* `spans` has room for `size` and becomes the layout's. An empty block gets the offset 0. */
plait_status plait_blocks_lay_out(const plait_blocks *blocks, plait_type type, int size,
                                  plait_span *spans, plait_layout *layout);

/* Sets `in_place`, and refuses blocks that the call would write and also read or write elsewhere.
 * `scratch` has room for `size` spans. */
plait_status plait_blocks_check_overlap(plait_call *call, int rank, int size, plait_span *scratch);

/* For an alltoallv that is about to start. Engines compare the counts of two ranks. A rank that
 * disagrees with itself fails the communicator in the same way, since the others would wait. */
plait_status plait_blocks_compare_own(const plait_call *call, const plait_team *team);

#endif
