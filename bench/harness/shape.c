#include "harness/shape.h"

/* clang-format off */
const bench_traits bench_traits_of[BENCH_COLLECTIVE_COUNT] = {
    /* name             send                 recv                 reduces blocks uneven in place */
    {"allreduce",       BENCH_WHOLE,         BENCH_WHOLE,         true,   false, false, true},
    {"reduce",          BENCH_WHOLE,         BENCH_WHOLE_ON_ROOT, true,   false, false, true},
    {"broadcast",       BENCH_WHOLE_ON_ROOT, BENCH_WHOLE,         false,  false, false, true},
    {"allgather",       BENCH_OWN_BLOCK,     BENCH_WHOLE,         false,  true,  false, true},
    {"allgatherv",      BENCH_OWN_BLOCK,     BENCH_WHOLE,         false,  true,  true,  true},
    {"reduce_scatter",  BENCH_WHOLE,         BENCH_OWN_BLOCK,     true,   true,  false, true},
    {"reduce_scatterv", BENCH_WHOLE,         BENCH_OWN_BLOCK,     true,   true,  true,  true},
    {"alltoall",        BENCH_WHOLE,         BENCH_WHOLE,         false,  true,  false, true},
    {"alltoallv",       BENCH_WHOLE,         BENCH_WHOLE,         false,  true,  true,  true},
    {"gather",          BENCH_OWN_BLOCK,     BENCH_WHOLE_ON_ROOT, false,  true,  false, true},
    {"scatter",         BENCH_WHOLE_ON_ROOT, BENCH_OWN_BLOCK,     false,  true,  false, true},
    {"sendrecv",        BENCH_WHOLE,         BENCH_WHOLE,         false,  false, false, false},
    {"barrier",         BENCH_NOTHING,       BENCH_NOTHING,       false,  false, false, false},
};
/* clang-format on */

bool bench_has_root(bench_collective collective)
{
    const bench_traits *traits = &bench_traits_of[collective];
    return traits->send == BENCH_WHOLE_ON_ROOT || traits->recv == BENCH_WHOLE_ON_ROOT;
}

double bench_bus_factor(bench_collective collective, int ranks)
{
    double others = (double)(ranks - 1) / ranks;
    if (collective == BENCH_ALLREDUCE) {
        return 2 * others;
    }
    return bench_traits_of[collective].has_blocks ? others : 1;
}

/* The size of a block as rank `owner` lays its buffer out. In alltoallv each rank starts the
 * alternation elsewhere, so that what a sends to b equals what b sends to a. */
static size_t block_count(const bench_shape *shape, int owner, int block)
{
    int turn = shape->collective == BENCH_ALLTOALLV ? (owner + block) % shape->ranks : block;
    bool unpaired = turn == shape->ranks - 1 && turn % 2 == 0;
    if (!bench_traits_of[shape->collective].uneven || unpaired) {
        return shape->count;
    }
    return turn % 2 == 0 ? shape->count + shape->count / 2 : shape->count - shape->count / 2;
}

static size_t block_offset(const bench_shape *shape, int owner, int block)
{
    size_t offset = 0;
    for (int earlier = 0; earlier < block; earlier++) {
        offset += block_count(shape, owner, earlier);
    }
    return offset;
}

static size_t extent_count(const bench_shape *shape, bench_extent extent)
{
    switch (extent) {
    case BENCH_WHOLE:
        return shape->whole;
    case BENCH_WHOLE_ON_ROOT:
        return shape->rank == shape->root ? shape->whole : 0;
    case BENCH_OWN_BLOCK:
        return shape->counts[shape->rank];
    default:
        return 0;
    }
}

static size_t extent_start(const bench_shape *shape, bench_extent extent, int rank)
{
    return shape->in_place && extent == BENCH_OWN_BLOCK ? shape->offsets[rank] : 0;
}

void bench_shape_resize(bench_shape *shape, size_t elements)
{
    const bench_traits *traits = &bench_traits_of[shape->collective];
    size_t blocks = traits->has_blocks ? (size_t)shape->ranks : 1;
    shape->count = traits->send == BENCH_NOTHING ? 0 : elements / blocks;
    shape->whole = shape->count * blocks;
    size_t offset = 0;
    for (int block = 0; traits->has_blocks && block < shape->ranks; block++) {
        shape->counts[block] = block_count(shape, shape->rank, block);
        shape->offsets[block] = offset;
        offset += shape->counts[block];
    }
    shape->send_count = extent_count(shape, traits->send);
    shape->recv_count = extent_count(shape, traits->recv);
    shape->send_start = extent_start(shape, traits->send, shape->rank);
    shape->recv_start = extent_start(shape, traits->recv, shape->rank);
}

static bool receives_blocks(const bench_shape *shape)
{
    const bench_traits *traits = &bench_traits_of[shape->collective];
    return traits->has_blocks && traits->recv != BENCH_OWN_BLOCK;
}

int bench_shape_piece_count(const bench_shape *shape)
{
    if (shape->recv_count == 0) {
        return 0;
    }
    return receives_blocks(shape) ? shape->ranks : 1;
}

static int only_source(const bench_shape *shape)
{
    if (bench_traits_of[shape->collective].reduces) {
        return BENCH_FROM_ALL;
    }
    bool is_ring = shape->collective == BENCH_SENDRECV;
    return is_ring ? (shape->rank + shape->ranks - 1) % shape->ranks : shape->root;
}

bench_piece bench_shape_piece(const bench_shape *shape, int index)
{
    const bench_traits *traits = &bench_traits_of[shape->collective];
    if (!receives_blocks(shape)) {
        size_t from = traits->has_blocks ? shape->offsets[shape->rank] : 0;
        return (bench_piece){shape->recv_start, shape->recv_count, only_source(shape), from};
    }
    size_t from = traits->send == BENCH_OWN_BLOCK ? extent_start(shape, traits->send, index)
                                                  : block_offset(shape, index, shape->rank);
    return (bench_piece){shape->offsets[index], shape->counts[index], index, from};
}
