/* What base/settings.c makes of the values and names that users write. */
#include "base/clock.h"
#include "base/settings.h"
#include "nccl/variables.h"
#include "support/cmocka.h"

#include <stdlib.h>
#include <string.h>

static int empty_environment(void **state)
{
    (void)state;
    return clearenv();
}

static plait_status read_as(plait_setting setting, const char *text, uint64_t *value)
{
    setenv(plait_setting_table[setting].name, text, 1);
    return plait_setting_read(setting, value);
}

static void assert_reads(plait_setting setting, const char *text, uint64_t expected)
{
    uint64_t value = 0;
    assert_int_equal(read_as(setting, text, &value), PLAIT_OK);
    assert_int_equal(value, expected);
}

static void assert_refused(plait_setting setting, const char *text)
{
    uint64_t value = 0;
    assert_int_equal(read_as(setting, text, &value), PLAIT_ERR_SETTING);
    assert_non_null(strstr(plait_last_error(), plait_setting_table[setting].name));
    assert_non_null(strstr(plait_last_error(), text));
}

static void every_default_is_described_as_the_table_has_it(void **state)
{
    (void)state;
    plait_settings settings;
    assert_int_equal(plait_settings_read(&settings), PLAIT_OK);
    for (plait_setting setting = 0; setting < PLAIT_SETTING_COUNT; setting++) {
        char buffer[64];
        plait_text text = plait_text_start(buffer, sizeof buffer);
        plait_setting_describe(setting, settings.value[setting], &text);
        assert_string_equal(buffer, plait_setting_table[setting].fallback);
        assert_null(plait_setting_source(setting));
    }
}

static void no_value_of_accls_statistics_is_an_error(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        plait_stats_choice meaning;
    } values[] = {
        {"CONN", PLAIT_STATS_PATHS}, {"QP", PLAIT_STATS_PATHS}, {"none", PLAIT_STATS_OFF},
        {"OFF", PLAIT_STATS_OFF},    {"0", PLAIT_STATS_OFF},    {"other", PLAIT_STATS_CALLS},
    };
    for (size_t i = 0; i < PLAIT_COUNT_OF(values); i++) {
        uint64_t value = 0;
        setenv("ACCL_C4_STATS_MODE", values[i].text, 1);
        assert_int_equal(plait_setting_read(PLAIT_SETTING_STATS, &value), PLAIT_OK);
        assert_int_equal(value, values[i].meaning);
    }
    assert_refused(PLAIT_SETTING_STATS, "other");
    assert_reads(PLAIT_SETTING_STATS, "paths", PLAIT_STATS_PATHS);
}

static void torch_uccs_transports_say_whether_to_share_memory(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        bool is_disabled;
    } values[] = {
        {"all", false}, {"ucx", false}, {"sharp,shmseg", false}, {"tcp", true}, {"sharp,hmc", true},
    };
    for (size_t i = 0; i < PLAIT_COUNT_OF(values); i++) {
        uint64_t value = 0;
        setenv("TORCH_UCC_TLS", values[i].text, 1);
        assert_int_equal(plait_setting_read(PLAIT_SETTING_SHM_DISABLE, &value), PLAIT_OK);
        assert_int_equal(value, values[i].is_disabled);
    }
}

static void durations_take_units_and_fractions(void **state)
{
    (void)state;
    assert_reads(PLAIT_SETTING_TIMEOUT, "30", 30 * PLAIT_SECOND);
    assert_reads(PLAIT_SETTING_TIMEOUT, "1.5s", 1500 * PLAIT_MS);
    assert_reads(PLAIT_SETTING_TIMEOUT, ".5 M", 30 * PLAIT_SECOND);
    assert_reads(PLAIT_SETTING_TIMEOUT, " 250ms\r\n", 250 * PLAIT_MS);
    assert_reads(PLAIT_SETTING_TIMEOUT, "9999999999h", PLAIT_FOREVER_NS);
    const char *const bad[] = {"0", "-1", "0.1ms", "1d", "s", ".", "1e3", "1,5", "99999999999"};
    for (size_t i = 0; i < PLAIT_COUNT_OF(bad); i++) {
        assert_refused(PLAIT_SETTING_TIMEOUT, bad[i]);
    }
}

static void choices_switches_and_counts_are_whole_words(void **state)
{
    (void)state;
    assert_reads(PLAIT_SETTING_ALGO, "Two-Shot", PLAIT_ALGO_TWO_SHOT);
    assert_refused(PLAIT_SETTING_ALGO, "two");
    assert_refused(PLAIT_SETTING_ALGO, "auto|one-shot");
    assert_reads(PLAIT_SETTING_CUDA_P2P_DISABLE, "YES", 1);
    assert_reads(PLAIT_SETTING_CUDA_P2P_DISABLE, "off", 0);
    assert_refused(PLAIT_SETTING_CUDA_P2P_DISABLE, "2");
    assert_reads(PLAIT_SETTING_CUDA_MAX_BLOCKS, "2147483647", INT32_MAX);
    assert_reads(PLAIT_SETTING_CUDA_MAX_BLOCKS, "Auto", 0);
    assert_reads(PLAIT_SETTING_CONNECTIONS, "32", 32);
    assert_refused(PLAIT_SETTING_CONNECTIONS, "33");
    assert_refused(PLAIT_SETTING_CONNECTIONS, "0");
    assert_reads(PLAIT_SETTING_STATS, "None", PLAIT_STATS_OFF);
    assert_reads(PLAIT_SETTING_DEBUG, "off", 0);
    assert_refused(PLAIT_SETTING_ALGO, "off");
    assert_reads(PLAIT_SETTING_CUDA_MAX_BLOCKS, "-1", 0);
    assert_refused(PLAIT_SETTING_CUDA_MAX_BLOCKS, "2147483648");
    assert_refused(PLAIT_SETTING_CUDA_MAX_BLOCKS, "8 blocks");
}

static void only_an_alias_s_number_can_be_octal(void **state)
{
    (void)state;
    assert_reads(PLAIT_SETTING_IB_TC, "136 ", 136);
    assert_reads(PLAIT_SETTING_IB_TC, "0xff", 255);
    assert_reads(PLAIT_SETTING_IB_TC, "010", 10);
    setenv("NCCL_IB_TC", "010", 1);
    assert_reads(PLAIT_SETTING_IB_TC, "", 8);
    setenv("NCCL_MAX_CTAS", "0x10", 1);
    assert_reads(PLAIT_SETTING_CUDA_MAX_BLOCKS, "", 16);
    assert_reads(PLAIT_SETTING_IB_TC, "0", 0);
    assert_reads(PLAIT_SETTING_IB_TC, "-1", PLAIT_NUMBER_AUTO);
    const char *const bad[] = {"16", "-2", "+1", "1 2", "0x", "five", "18446744073709551615"};
    for (size_t i = 0; i < PLAIT_COUNT_OF(bad); i++) {
        assert_refused(PLAIT_SETTING_IB_SL, bad[i]);
    }
}

static void an_alias_counts_unless_the_setting_has_a_value(void **state)
{
    (void)state;
    setenv("NCCL_MAX_CTAS", "8", 1);
    assert_reads(PLAIT_SETTING_CUDA_MAX_BLOCKS, "", 8);
    assert_string_equal(plait_setting_source(PLAIT_SETTING_CUDA_MAX_BLOCKS), "NCCL_MAX_CTAS");
    assert_reads(PLAIT_SETTING_CUDA_MAX_BLOCKS, "4", 4);
}

static void the_first_alias_that_is_set_counts(void **state)
{
    (void)state;
    char buffer[PLAIT_SETTING_TEXT_BYTES];
    assert_string_equal(plait_setting_text(PLAIT_SETTING_SOCKET_IFNAME, buffer), "");
    setenv("GLOO_SOCKET_IFNAME", " eth1\r\n", 1);
    assert_string_equal(plait_setting_text(PLAIT_SETTING_SOCKET_IFNAME, buffer), "eth1");
    setenv("NCCL_SOCKET_IFNAME", "^docker", 1);
    assert_string_equal(plait_setting_text(PLAIT_SETTING_SOCKET_IFNAME, buffer), "^docker");

    /* No-break spaces, as a line pasted from a web page has. */
    setenv("NCCL_SOCKET_IFNAME", "\u00a0^docker0 \u00a0\r", 1);
    assert_string_equal(plait_setting_text(PLAIT_SETTING_SOCKET_IFNAME, buffer), "^docker0");
    setenv("PLAIT_TUNING", "voil\u00e0", 1);
    assert_string_equal(plait_setting_text(PLAIT_SETTING_TUNING, buffer), "voil\u00e0");
}

static void the_values_that_travel_hold_nothing_of_a_secret(void **state)
{
    (void)state;
    assert_reads(PLAIT_SETTING_SECRET, "open sesame", 1);
    assert_reads(PLAIT_SETTING_SECRET, " ", 0);
}

static void a_blank_variable_is_unset_for_the_drop_in_too(void **state)
{
    (void)state;
    assert_false(dropin_is_set("PLAIT_TIMEOUT"));
    assert_reads(PLAIT_SETTING_TIMEOUT, " \r", 600 * PLAIT_SECOND);
    assert_false(dropin_is_set("PLAIT_TIMEOUT"));
    assert_reads(PLAIT_SETTING_TIMEOUT, " 1s\r", PLAIT_SECOND);
    assert_true(dropin_is_set("PLAIT_TIMEOUT"));
}

static void ports_are_one_or_a_range(void **state)
{
    (void)state;
    uint64_t value = 0;
    assert_int_equal(read_as(PLAIT_SETTING_PORT_RANGE, "1-65535", &value), PLAIT_OK);
    assert_int_equal(plait_ports_from(value).first, 1);
    assert_int_equal(plait_ports_from(value).last, 65535);
    assert_reads(PLAIT_SETTING_PORT_RANGE, "80", 80 << 16 | 80);
    assert_reads(PLAIT_SETTING_PORT_RANGE, "Any", 0);
    const char *const bad[] = {"0", "0-5", "5-4", "5-", "-5", "5-65536", "5,6", "5-6-7", "http"};
    for (size_t i = 0; i < PLAIT_COUNT_OF(bad); i++) {
        assert_refused(PLAIT_SETTING_PORT_RANGE, bad[i]);
    }
}

static void note_unknown(const char *name, const char *suggestion, void *context)
{
    plait_text_add(context, "%s>%s ", name, suggestion != NULL ? suggestion : "?");
}

static void a_misspelt_name_gets_the_nearest_setting(void **state)
{
    (void)state;
    setenv("PLAIT_TIMEOUT", "1s", 1);
    setenv("PLAIT_TIMOUT", "1s", 1);
    setenv("plait_algo", "auto", 1);
    setenv("PLAIT_WORKSPACE_FOLDER", "x", 1);
    char buffer[256];
    plait_text found = plait_text_start(buffer, sizeof buffer);
    plait_settings_find_unknown(note_unknown, &found);
    assert_string_equal(buffer, "PLAIT_TIMOUT>PLAIT_TIMEOUT plait_algo>PLAIT_ALGO "
                                "PLAIT_WORKSPACE_FOLDER>? ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(every_default_is_described_as_the_table_has_it, empty_environment),
        cmocka_unit_test_setup(no_value_of_accls_statistics_is_an_error, empty_environment),
        cmocka_unit_test_setup(torch_uccs_transports_say_whether_to_share_memory,
                               empty_environment),
        cmocka_unit_test_setup(durations_take_units_and_fractions, empty_environment),
        cmocka_unit_test_setup(choices_switches_and_counts_are_whole_words, empty_environment),
        cmocka_unit_test_setup(only_an_alias_s_number_can_be_octal, empty_environment),
        cmocka_unit_test_setup(an_alias_counts_unless_the_setting_has_a_value, empty_environment),
        cmocka_unit_test_setup(the_first_alias_that_is_set_counts, empty_environment),
        cmocka_unit_test_setup(the_values_that_travel_hold_nothing_of_a_secret, empty_environment),
        cmocka_unit_test_setup(a_blank_variable_is_unset_for_the_drop_in_too, empty_environment),
        cmocka_unit_test_setup(ports_are_one_or_a_range, empty_environment),
        cmocka_unit_test_setup(a_misspelt_name_gets_the_nearest_setting, empty_environment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
