/* The overlap check of the "v" forms, against a count of who touches each byte. */
#include "comm/blocks.h"
#include "support/cmocka.h"
#include "support/random.h"

#define RANKS 3
#define MEMORY_BYTES 32
#define TRIALS 200000

typedef struct side {
    size_t start;
    plait_span spans[RANKS];
    plait_layout layout;
} side;

static void draw_side(uint64_t *seed, bool has_spans, side *drawn)
{
    size_t counts[RANKS];
    size_t offsets[RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        counts[rank] = random_below(seed, 4);
        offsets[rank] = random_below(seed, 10);
    }
    drawn->start = random_below(seed, 12);
    drawn->layout = plait_layout_even(counts[0], 1);
    if (has_spans) {
        plait_blocks blocks = {"", counts, random_below(seed, 2) ? offsets : NULL};
        assert_int_equal(
            plait_blocks_lay_out(&blocks, PLAIT_UINT8, RANKS, drawn->spans, &drawn->layout),
            PLAIT_OK);
    }
}

static plait_span block_of(const side *of, int block, int rank)
{
    if (of->layout.spans == NULL) {
        return (plait_span){of->start, block == rank ? of->layout.total_bytes : 0};
    }
    return (plait_span){of->start + of->spans[block].offset, of->spans[block].bytes};
}

static bool covers(plait_span span, size_t byte)
{
    return byte >= span.offset && byte < span.offset + span.bytes;
}

/* In place, a byte may be read and written as the same block. */
static bool is_safe(const side *input, const side *output, int rank, bool in_place)
{
    for (size_t byte = 0; byte < MEMORY_BYTES; byte++) {
        int writers = 0;
        int others_reading = 0;
        for (int block = 0; block < RANKS; block++) {
            bool writes = covers(block_of(output, block, rank), byte);
            bool reads = covers(block_of(input, block, rank), byte);
            writers += writes;
            others_reading += reads && !(writes && in_place);
        }
        if (writers > 1 || (writers == 1 && others_reading > 0)) {
            return false;
        }
    }
    return true;
}

/* A side without spans is as long as this rank's block of the other side. */
static void draw_call(uint64_t *seed, int rank, side *input, side *output)
{
    size_t form = random_below(seed, 4);
    draw_side(seed, form != 0, input);
    draw_side(seed, form != 1, output);
    if (form == 0) {
        input->layout = plait_layout_even(output->spans[rank].bytes, 1);
    } else if (form == 1) {
        output->layout = plait_layout_even(input->spans[rank].bytes, 1);
    } else if (form == 2) {
        *output = *input;
        output->layout.spans = output->spans;
    }
}

static void assert_same_blocks(const side *input, const side *output, int rank)
{
    for (int block = 0; block < RANKS; block++) {
        plait_span read = block_of(input, block, rank);
        plait_span written = block_of(output, block, rank);
        assert_true(read.bytes == 0 || written.bytes == 0 || read.offset == written.offset);
    }
}

static void exactly_the_safe_layouts_are_accepted(void **state)
{
    (void)state;
    static char memory[MEMORY_BYTES];
    uint64_t seed = 1;
    int in_place = 0;
    int refused = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        int rank = (int)random_below(&seed, RANKS);
        side input;
        side output;
        draw_call(&seed, rank, &input, &output);
        plait_call call = {.input = memory + input.start,
                           .output = memory + output.start,
                           .input_layout = input.layout,
                           .output_layout = output.layout};
        plait_span scratch[RANKS];
        bool accepted = plait_blocks_check_overlap(&call, rank, RANKS, scratch) == PLAIT_OK;
        assert_int_equal(accepted, is_safe(&input, &output, rank, call.in_place));
        if (call.in_place) {
            assert_same_blocks(&input, &output, rank);
        }
        in_place += accepted && call.in_place;
        refused += !accepted;
    }
    assert_true(in_place > TRIALS / 10 && refused > TRIALS / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exactly_the_safe_layouts_are_accepted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
