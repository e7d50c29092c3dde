/* Where the blocks of a buffer lie. Shared by the host engine and the kernels. */
#ifndef PLAIT_ALGO_LAYOUT_H
#define PLAIT_ALGO_LAYOUT_H

#include "algo/algorithms.h"

typedef struct plait_span {
    size_t offset;
    size_t bytes;
} plait_span;

/* Blocks of `block_bytes` follow each other until `total_bytes` run out, so the last ones may be
 * short or empty. With `spans`, one for each rank, the blocks are those instead; `block_bytes` is
 * then the longest, and `total_bytes` where the last one ends. */
typedef struct plait_layout {
    size_t block_bytes;
    size_t total_bytes;
    const plait_span *spans;
} plait_layout;

PLAIT_PURE plait_layout plait_layout_even(size_t block_bytes, int blocks)
{
    plait_layout layout = {block_bytes, block_bytes * (size_t)blocks, NULL};
    return layout;
}

/* A buffer of one block, cut into slices. They are whole cache lines, and so whole elements. */
PLAIT_PURE plait_layout plait_layout_sliced(plait_layout layout, int slices)
{
    size_t share = plait_divide_up(layout.total_bytes, (size_t)slices);
    layout.block_bytes = plait_round_up(share, PLAIT_LINE_BYTES);
    return layout;
}

/* How `algorithm` sees a buffer. */
PLAIT_PURE plait_layout plait_layout_for(plait_algorithm algorithm, plait_layout layout, int size)
{
    return plait_algorithm_slices(algorithm) ? plait_layout_sliced(layout, size) : layout;
}

PLAIT_PURE plait_span plait_layout_block(const plait_layout *layout, int block)
{
    if (layout->spans != NULL) {
        return layout->spans[block];
    }
    size_t offset = plait_min((size_t)block * layout->block_bytes, layout->total_bytes);
    plait_span span = {offset, plait_min(layout->block_bytes, layout->total_bytes - offset)};
    return span;
}

#endif
