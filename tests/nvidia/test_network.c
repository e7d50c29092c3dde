/* What of a host decides whether NVIDIA's NCCL gets the plugin. */
#include "engine/nvidia/network.h"
#include "support/cmocka.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(file);
    rmdir(folder);
    return failed;
}
