/* The record of calls, which one thread writes while others read it with no lock. */
#include "record/record.h"
#include "support/cmocka.h"

#include <pthread.h>

#define RACING_CALLS 300000

static plait_signature signature_of(uint64_t number)
{
    return (plait_signature){.count = number, .counts_hash = ~number, .root = (int32_t)number};
}

/* From `odd_from` on, the calls are not the ones that other ranks make. */
static void make_calls(plait_record *record, uint64_t count, uint64_t odd_from)
{
    for (uint64_t number = 1; number <= count; number++) {
        plait_signature signature = signature_of(number);
        plait_record_start(record, number, number + (number >= odd_from), &signature);
    }
}

static void the_first_difference_is_found_at_the_greatest_lead(void **state)
{
    (void)state;
    static plait_record ahead;
    static plait_record behind;
    make_calls(&ahead, 999 + PLAIT_RECORD_MAX_LEAD, 1000);
    make_calls(&behind, 999, UINT64_MAX);
    assert_int_equal(plait_record_first_difference(&ahead, &behind), 0);
    make_calls(&behind, 1003, UINT64_MAX);
    assert_int_equal(plait_record_first_difference(&ahead, &behind), 1000);
    assert_int_equal(plait_record_first_difference(&behind, &ahead), 1000);
}

static void *write_calls(void *record)
{
    make_calls(record, RACING_CALLS, UINT64_MAX);
    return NULL;
}

static void a_reader_never_gets_parts_of_two_calls(void **state)
{
    (void)state;
    static plait_record record;
    pthread_t writer;
    assert_int_equal(pthread_create(&writer, NULL, write_calls, &record), 0);
    uint64_t torn = 0;
    for (uint64_t started = 0; started < RACING_CALLS; started = plait_record_started(&record)) {
        uint64_t oldest = started - plait_min(started, PLAIT_RECORD_DEPTH - 2);
        plait_signature expected = signature_of(oldest);
        plait_entry entry;
        if (plait_record_read(&record, oldest, &entry)) {
            torn += entry.stamp != oldest || !plait_signature_equal(&entry.signature, &expected);
        }
    }
    pthread_join(writer, NULL);
    assert_int_equal(torn, 0);

    plait_entry entry;
    assert_true(plait_record_read(&record, RACING_CALLS - PLAIT_RECORD_MAX_LEAD, &entry));
    assert_false(plait_record_read(&record, RACING_CALLS - PLAIT_RECORD_DEPTH, &entry));
    assert_false(plait_record_read(&record, RACING_CALLS + 1, &entry));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_difference_is_found_at_the_greatest_lead),
        cmocka_unit_test(a_reader_never_gets_parts_of_two_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
