/* The allocator of shared memory. */
#include "link/shm/arena.h"
#include "support/cmocka.h"
#include "support/random.h"

#define HELD 24
#define TURNS 600

typedef struct held {
    plait_extent extent;
    size_t bytes;
} held;

static void take(held *piece, size_t bytes, unsigned char mark)
{
    piece->bytes = bytes;
    assert_int_equal(plait_arena_alloc(bytes, PLAIT_FOR_USER, &piece->extent), PLAIT_OK);
    unsigned char *start = piece->extent.start;
    assert_int_equal(start[0] | start[bytes / 2] | start[bytes - 1], 0);
    start[0] = mark;
    start[bytes / 2] = mark;
    start[bytes - 1] = mark;

    uint64_t offset = 0;
    assert_true(plait_view_find(plait_arena_view(), start, bytes, &offset));
    assert_int_equal(offset, piece->extent.offset);
    assert_int_equal(plait_region_of(offset), plait_region_of(offset + bytes - 1));
}

static void give_back(held *piece, unsigned char mark)
{
    const unsigned char *start = piece->extent.start;
    assert_int_equal(start[0], mark);
    assert_int_equal(start[piece->bytes - 1], mark);
    assert_true(plait_arena_free(piece->extent.start, PLAIT_FOR_USER));
    piece->bytes = 0;
}

static void assert_apart(const held *pieces, size_t newest)
{
    uint64_t start = pieces[newest].extent.offset;
    for (size_t i = 0; i < HELD; i++) {
        uint64_t other = pieces[i].extent.offset;
        if (i != newest && pieces[i].bytes > 0) {
            assert_true(other + pieces[i].bytes <= start || start + pieces[newest].bytes <= other);
        }
    }
}

static void extents_are_zero_apart_and_used_again(void **state)
{
    (void)state;
    held pieces[HELD] = {0};
    uint64_t seed = 1;
    uint64_t furthest = 0;
    for (int turn = 0; turn < TURNS; turn++) {
        size_t at = random_below(&seed, HELD);
        if (pieces[at].bytes > 0) {
            give_back(&pieces[at], (unsigned char)(at + 1));
        }
        take(&pieces[at], 1 + random_below(&seed, 2 * PLAIT_MIB), (unsigned char)(at + 1));
        assert_apart(pieces, at);
        furthest = plait_max(furthest, pieces[at].extent.offset);
    }
    assert_true(furthest < 2 * PLAIT_MIB * HELD);
}

static void only_the_start_of_an_extent_frees_it_and_only_once(void **state)
{
    (void)state;
    plait_extent extent;
    assert_int_equal(plait_arena_alloc(PLAIT_MIB, PLAIT_FOR_LIBRARY, &extent), PLAIT_OK);
    assert_false(plait_arena_free(extent.start, PLAIT_FOR_USER));
    assert_false(plait_arena_free((char *)extent.start + 4096, PLAIT_FOR_LIBRARY));
    assert_false(plait_arena_free(&extent, PLAIT_FOR_LIBRARY));
    assert_true(plait_arena_free(extent.start, PLAIT_FOR_LIBRARY));
    assert_false(plait_arena_free(extent.start, PLAIT_FOR_LIBRARY));
}

static void gaps_join_in_any_order(void **state)
{
    (void)state;
    held pieces[HELD];
    size_t bytes = 64 * PLAIT_KIB;
    for (size_t i = 0; i < HELD; i++) {
        take(&pieces[i], bytes, 1);
    }
    uint64_t first = pieces[0].extent.offset;
    for (size_t i = 0; i < HELD; i++) {
        give_back(&pieces[i * 7 % HELD], 1);
    }
    take(&pieces[0], HELD * bytes, 1);
    assert_int_equal(pieces[0].extent.offset, first);
    give_back(&pieces[0], 1);
}

static int open_arena(void **state)
{
    (void)state;
    return plait_arena_open() == PLAIT_OK ? 0 : -1;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gaps_join_in_any_order),
        cmocka_unit_test(extents_are_zero_apart_and_used_again),
        cmocka_unit_test(only_the_start_of_an_extent_frees_it_and_only_once),
    };
    return cmocka_run_group_tests(tests, open_arena, NULL);
}
