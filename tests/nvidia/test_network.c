/* What of a host decides whether NVIDIA's NCCL gets the plugin. */
#include "engine/nvidia/library.h"
#include "engine/nvidia/network.h"
#include "support/cmocka.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIMIT_BYTES ((size_t)64 << 10)

static char folder[] = "/tmp/plait-test-XXXXXX";
static char file[sizeof folder + 16];

static bool gets_plugin(void)
{
    return plait_nccl_choose_network(plait_nccl_look_around(folder)).has_plugin;
}

/* It is also the folder's only entry, and so an RDMA device. */
static void write_file(const char *text)
{
    FILE *written = fopen(file, "w");
    assert_non_null(written);
    assert_true(fputs(text, written) >= 0 && fclose(written) == 0);
}

static void rdma_keeps_the_plugin_out_unless_it_is_off_or_the_user_asks(void **state)
{
    (void)state;
    assert_true(gets_plugin());
    write_file("");
    assert_false(gets_plugin());
    write_file("NCCL_IB_DISABLE=1\n");
    assert_true(gets_plugin());
    write_file("ACCL_IB_QPS_LOAD_BALANCE=1\nNCCL_NET_PLUGIN=none\n");
    assert_true(gets_plugin());
    write_file("ACCL_IB_QPS_LOAD_BALANCE=True\nNCCL_NET_PLUGIN=none\n");
    assert_true(gets_plugin());
}

static void a_plugin_in_nccls_file_is_the_users(void **state)
{
    (void)state;
    write_file("NCCL_IB_DISABLE=1\nNCCL_NET_PLUGIN_REF_COUNT=1\n#NCCL_NET_PLUGIN=theirs\n");
    assert_true(gets_plugin());
    write_file("NCCL_IB_DISABLE=1\nNCCL_NET_PLUGIN=theirs");
    assert_false(gets_plugin());
}

/* Writes a comment of `bytes` bytes, and `rest` right after it. */
static void write_after_comment(size_t bytes, const char *rest)
{
    static char text[2 * LIMIT_BYTES];
    memset(text, '#', bytes);
    snprintf(text + bytes, sizeof text - bytes, "%s", rest);
    write_file(text);
}

static void only_lines_within_the_limit_count(void **state)
{
    (void)state;
    static const char line[] = "\nNCCL_IB_DISABLE=10";
    write_after_comment(LIMIT_BYTES - strlen(line), line);
    assert_true(gets_plugin());
    write_after_comment(LIMIT_BYTES - strlen(line) + 1, line);
    assert_false(gets_plugin());
}

static void the_end_of_a_long_line_is_no_line(void **state)
{
    (void)state;
    for (size_t bytes = 1020; bytes < 1030; bytes++) {
        write_after_comment(bytes, "NCCL_IB_DISABLE=1\n");
        assert_false(gets_plugin());
    }
}

static void a_file_without_an_end_chooses_nothing(void **state)
{
    (void)state;
    setenv("NCCL_CONF_FILE", "/dev/zero", 1);
    plait_nccl_surroundings found = plait_nccl_look_around(folder);
    setenv("NCCL_CONF_FILE", file, 1);
    assert_false(found.is_asked || found.user_has_chosen);
}

static char *home_of_account;

int __wrap_getpwuid_r(uid_t user, struct passwd *account, const char *texts, size_t bytes,
                      struct passwd **found);

int __wrap_getpwuid_r(uid_t user, struct passwd *account, const char *texts, size_t bytes,
                      struct passwd **found)
{
    (void)texts;
    (void)bytes;
    *account = (struct passwd){.pw_uid = user, .pw_dir = home_of_account};
    *found = home_of_account != NULL ? account : NULL;
    return 0;
}

static bool reads_home(int version, const char *variable, char *account)
{
    plait_nccl.version = version;
    setenv("HOME", variable, 1);
    home_of_account = account;
    return plait_nccl_look_around(folder).user_has_chosen;
}

static void home_is_where_that_release_of_nccl_has_it(void **state)
{
    (void)state;
    write_file("NCCL_NET_PLUGIN=theirs\n");
    char hidden[sizeof file];
    snprintf(hidden, sizeof hidden, "%s/.nccl.conf", folder);
    assert_int_equal(rename(file, hidden), 0);
    unsetenv("NCCL_CONF_FILE");
    assert_true(reads_home(22907, "/nonexistent", folder));
    assert_false(reads_home(22907, folder, "/nonexistent"));
    assert_false(reads_home(22907, folder, NULL));
    assert_true(reads_home(23003, folder, "/nonexistent"));
    assert_false(reads_home(23003, "/nonexistent", folder));
    unlink(hidden);
    setenv("NCCL_CONF_FILE", file, 1);
}

int main(void)
{
    clearenv();
    if (mkdtemp(folder) == NULL) {
        return 1;
    }
    snprintf(file, sizeof file, "%s/nccl.conf", folder);
    setenv("NCCL_CONF_FILE", file, 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rdma_keeps_the_plugin_out_unless_it_is_off_or_the_user_asks),
        cmocka_unit_test(a_plugin_in_nccls_file_is_the_users),
        cmocka_unit_test(only_lines_within_the_limit_count),
        cmocka_unit_test(the_end_of_a_long_line_is_no_line),
        cmocka_unit_test(a_file_without_an_end_chooses_nothing),
        cmocka_unit_test(home_is_where_that_release_of_nccl_has_it),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(file);
    rmdir(folder);
    return failed;
}
