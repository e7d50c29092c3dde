/* Where lines end, and the marks that editors put before them. */
#include "base/lines.h"
#include "support/cmocka.h"

#include <string.h>

static plait_span span_of(const char *text)
{
    return (plait_span){text, strlen(text)};
}

static void expect_text(plait_span got, const char *wanted)
{
    assert_int_equal(got.length, strlen(wanted));
    assert_memory_equal(got.start, wanted, got.length);
}

static void a_line_ends_in_lf_crlf_cr_or_nothing(void **state)
{
    (void)state;
    static const char *const lines[] = {"a", "b", "c", "", "d", "", "e"};
    plait_span rest = span_of("a\nb\r\nc\r\r\nd\n\re");
    for (size_t i = 0; i < PLAIT_COUNT_OF(lines); i++) {
        expect_text(plait_span_take_line(&rest), lines[i]);
    }
    assert_int_equal(rest.length, 0);
}

static void a_line_may_have_any_length(void **state)
{
    (void)state;
    char text[1200];
    for (size_t length = 0; length + sizeof "\r\nnext" <= sizeof text; length++) {
        memset(text, 'x', length);
        memcpy(text + length, "\r\nnext", sizeof "\r\nnext");
        plait_span rest = span_of(text);
        assert_int_equal(plait_span_take_line(&rest).length, length);
        expect_text(rest, "next");
    }
}

static void only_a_whole_mark_at_the_start_counts(void **state)
{
    (void)state;
    expect_text(plait_span_unmarked(span_of(PLAIT_BYTE_ORDER_MARK "x")), "x");
    expect_text(plait_span_unmarked((plait_span){PLAIT_BYTE_ORDER_MARK, 2}), "\xef\xbb");
    assert_true(plait_span_is_utf_16(span_of("\xff\xfe")));
    assert_true(plait_span_is_utf_16(span_of("\xfe\xff")));
    assert_false(plait_span_is_utf_16(span_of("x\xff\xfe")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_ends_in_lf_crlf_cr_or_nothing),
        cmocka_unit_test(a_line_may_have_any_length),
        cmocka_unit_test(only_a_whole_mark_at_the_start_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
