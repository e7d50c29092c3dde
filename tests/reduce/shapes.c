/* Reductions and copies of every length and alignment, to one target or two, in place or not. Each
 * buffer lies between unmapped pages, often right against one, and in a margin of known bytes. */
#include "base/types.h"
#include "reduce/checks.h"
#include "reduce/sets.h"
#include "reduce/trial.h"
#include "support/random.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define YARD_BYTES (64 * PLAIT_KIB) /* A whole number of pages of any size. */
#define MARGIN_BYTES 256
#define MARGIN_FILL 0xa5
#define LONGEST_BYTES 6000 /* Past every threshold of the loops, and several of their tiles. */
#define SHORT_BYTES 600    /* Two blocks of the widest loops, and a tail. */
#define DISTINCT_SOURCES 9 /* Further sources repeat these. */
#define MOST_SOURCES 300   /* More than an 8-bit divisor holds. */
#define TRIALS_A_PAIR 120
#define COPY_TRIALS 10000

/* One yard a source, then one for each target. */
enum {
    FIRST_YARD = DISTINCT_SOURCES,
    SECOND_YARD,
    YARD_COUNT
};

static unsigned char *yard(int index)
{
    static unsigned char *yards[YARD_COUNT];
    if (!yards[index]) {
        unsigned char *fenced =
            mmap(NULL, 3 * YARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (fenced == MAP_FAILED ||
            mprotect(fenced + YARD_BYTES, YARD_BYTES, PROT_READ | PROT_WRITE) != 0) {
            perror("mapping a yard");
            abort();
        }
        yards[index] = fenced + YARD_BYTES;
    }
    return yards[index];
}

typedef struct buffer {
    unsigned char *start; /* Null: there is none. */
    size_t bytes;
    size_t margin_before;
    size_t margin_after;
} buffer;

static size_t draw_offset(uint64_t *seed, size_t bytes, size_t element_bytes)
{
    switch (random_below(seed, 6)) {
    case 0:
        return 0;
    case 1:
        return YARD_BYTES - bytes;
    case 2:
        return MARGIN_BYTES + random_below(seed, PLAIT_LINE_BYTES);
    default:
        return MARGIN_BYTES + random_below(seed, PLAIT_LINE_BYTES / element_bytes) * element_bytes;
    }
}

static buffer place(uint64_t *seed, int yard_index, size_t bytes, size_t element_bytes)
{
    size_t offset = draw_offset(seed, bytes, element_bytes);
    buffer placed = {
        .start = yard(yard_index) + offset,
        .bytes = bytes,
        .margin_before = plait_min(offset, MARGIN_BYTES),
        .margin_after = plait_min(YARD_BYTES - offset - bytes, MARGIN_BYTES),
    };
    memset(placed.start - placed.margin_before, MARGIN_FILL,
           placed.margin_before + bytes + placed.margin_after);
    return placed;
}

/* Takes the bytes from a pool of drawn elements, which is much quicker than drawing them anew. */
static buffer place_source(uint64_t *seed, int yard_index, plait_type type, size_t count)
{
    static unsigned char pools[PLAIT_TYPE_COUNT][YARD_BYTES];
    static bool drawn[PLAIT_TYPE_COUNT];
    size_t size = plait_type_size(type);
    uint64_t pool_seed = type;
    for (size_t offset = 0; !drawn[type] && offset < YARD_BYTES; offset += size) {
        uint64_t bits = draw_element(&pool_seed, type);
        memcpy(&pools[type][offset], &bits, size);
    }
    drawn[type] = true;

    buffer source = place(seed, yard_index, count * size, size);
    size_t from = random_below(seed, YARD_BYTES / size - count);
    memcpy(source.start, &pools[type][from * size], source.bytes);
    return source;
}

static bool is_margin(const unsigned char *start, size_t bytes)
{
    return bytes == 0 || (start[0] == MARGIN_FILL && memcmp(start, start + 1, bytes - 1) == 0);
}

static bool holds_only(buffer target, plait_type type, const void *expected)
{
    if (!target.start) {
        return true;
    }
    if (!is_margin(target.start - target.margin_before, target.margin_before) ||
        !is_margin(target.start + target.bytes, target.margin_after)) {
        puts("a byte outside the target was written");
        return false;
    }
    return same_elements(type, target.start, expected, target.bytes);
}

static plait_target draw_stores(uint64_t *seed, buffer target)
{
    return (plait_target){target.start, random_below(seed, 2) == 0};
}

static bool reduces(const plait_loops *loops, plait_type type, plait_op op, size_t count,
                    int source_count, uint64_t seed)
{
    buffer inputs[DISTINCT_SOURCES];
    const void *sources[MOST_SOURCES];
    uint64_t scalars[MOST_SOURCES];
    for (int i = 0; i < source_count; i++) {
        if (i < DISTINCT_SOURCES) {
            inputs[i] = place_source(&seed, i, type, count);
        }
        sources[i] = inputs[i % DISTINCT_SOURCES].start;
        scalars[i] = draw_element(&seed, type);
    }
    static unsigned char expected[LONGEST_BYTES];
    plait_reduction reduction = {
        .first = {expected, false},
        .sources = sources,
        .scalars = op == PLAIT_PREMUL_SUM ? scalars : NULL,
        .source_count = source_count,
        .count = count,
    };
    plait_loops_portable.reduce[type][op](&reduction);

    size_t size = plait_type_size(type);
    buffer targets[2] = {place(&seed, FIRST_YARD, count * size, size), {0}};
    size_t target_count = 1 + random_below(&seed, 2);
    if (target_count == 2) {
        targets[1] = place(&seed, SECOND_YARD, count * size, size);
    }
    if (random_below(&seed, 3) == 0) {
        size_t overwritten = random_below(&seed, plait_min((size_t)source_count, DISTINCT_SOURCES));
        targets[random_below(&seed, target_count)] = inputs[overwritten];
    }
    reduction.first = draw_stores(&seed, targets[0]);
    reduction.second = draw_stores(&seed, targets[1]);
    return reduce_in_hostile_mode(loops->reduce[type][op], &reduction) &&
           holds_only(targets[0], type, expected) && holds_only(targets[1], type, expected);
}

static bool try_reduction(const plait_loops *loops, plait_type type, plait_op op, size_t count,
                          int source_count, uint64_t seed)
{
    if (reduces(loops, type, op, count, source_count, seed)) {
        return true;
    }
    printf("in %s of %d sources of %zu x %s, seed %#" PRIx64 "\n", plait_op_name(op), source_count,
           count, plait_type_name(type), seed);
    return false;
}

/* Sums have code of their own, and the other operators share theirs. */
bool check_every_short_length(const plait_loops *loops)
{
    uint64_t seed = 1;
    for (plait_type type = 0; type < PLAIT_TYPE_COUNT; type++) {
        for (size_t count = 0; count * plait_type_size(type) <= SHORT_BYTES; count++) {
            if (!try_reduction(loops, type, PLAIT_SUM, count, 2, random_next(&seed)) ||
                !try_reduction(loops, type, PLAIT_SUM, count, 3, random_next(&seed)) ||
                !try_reduction(loops, type, PLAIT_MAX, count, 2, random_next(&seed))) {
                return false;
            }
        }
    }
    return true;
}

static size_t draw_bytes(uint64_t *seed)
{
    static const size_t limits[] = {PLAIT_LINE_BYTES, SHORT_BYTES, LONGEST_BYTES};
    return random_below(seed, limits[random_below(seed, PLAIT_COUNT_OF(limits))] + 1);
}

static int draw_source_count(uint64_t *seed, size_t bytes)
{
    bool many = bytes <= SHORT_BYTES && random_below(seed, 16) == 0;
    size_t few = random_below(seed, 2) == 0 ? 2 : DISTINCT_SOURCES;
    return 1 + (int)random_below(seed, many ? MOST_SOURCES : few);
}

bool check_random_reductions(const plait_loops *loops)
{
    uint64_t seed = 2;
    for (plait_type type = 0; type < PLAIT_TYPE_COUNT; type++) {
        for (plait_op op = 0; op < PLAIT_OP_COUNT; op++) {
            for (int trial = 0; plait_op_suits_type(op, type) && trial < TRIALS_A_PAIR; trial++) {
                size_t bytes = draw_bytes(&seed);
                int source_count = draw_source_count(&seed, bytes);
                size_t count = bytes / plait_type_size(type);
                if (!try_reduction(loops, type, op, count, source_count, random_next(&seed))) {
                    return false;
                }
            }
        }
    }
    return true;
}

static bool copies(const plait_loops *loops, size_t bytes, uint64_t seed)
{
    buffer source = place_source(&seed, 0, PLAIT_UINT8, bytes);
    size_t used = random_below(&seed, 4);
    buffer first = used == 0 ? (buffer){0} : place(&seed, FIRST_YARD, bytes, 1);
    buffer second = used == 1 ? (buffer){0} : place(&seed, SECOND_YARD, bytes, 1);
    plait_target first_target = draw_stores(&seed, first);
    plait_target second_target = draw_stores(&seed, second);
    loops->copy(first_target, second_target, source.start, bytes);
    return holds_only(first, PLAIT_UINT8, source.start) &&
           holds_only(second, PLAIT_UINT8, source.start);
}

bool check_copies(const plait_loops *loops)
{
    uint64_t seed = 3;
    for (size_t trial = 0; trial < COPY_TRIALS; trial++) {
        size_t bytes = trial <= SHORT_BYTES ? trial : draw_bytes(&seed);
        if (!copies(loops, bytes, random_next(&seed))) {
            printf("in a copy of %zu bytes, seed %#" PRIx64 "\n", bytes, seed);
            return false;
        }
    }
    return true;
}
