/* What Plait makes of addresses, ids, node lists and the variables of launchers. */
#include "rendezvous/host.h"
#include "rendezvous/id.h"
#include "rendezvous/launcher.h"
#include "rendezvous/names.h"
#include "support/cmocka.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void set_environment(const char *variables)
{
    char copy[512];
    char *rest = NULL;
    snprintf(copy, sizeof copy, "PLAIT_SOCKET_IFNAME=lo %s", variables);
    clearenv();
    for (char *name = strtok_r(copy, " ", &rest); name != NULL; name = strtok_r(NULL, " ", &rest)) {
        char *value = name + strcspn(name, "=");
        *value++ = '\0';
        setenv(name, value, 1);
    }
}

static plait_settings settings_now(void)
{
    plait_settings settings;
    assert_int_equal(plait_settings_read(&settings), PLAIT_OK);
    return settings;
}

static void assert_error(plait_status status, plait_status expected, const char *text)
{
    assert_int_equal(status, expected);
    if (strstr(plait_last_error(), text) == NULL) {
        fail_msg("\"%s\" is not in \"%s\"", text, plait_last_error());
    }
}

static void the_first_node_of_a_list_keeps_its_zeros(void **state)
{
    (void)state;
    static const char *const lists[][2] = {
        {"a,b[001,003]", "a"},
        {"gpu-a[007-009]", "gpu-a007"},
        {"b[003,001],a", "b003"},
        {"node7", "node7"},
        {"rack[1-2]-n[01-08,11].example", "rack1-n01.example"},
        {"10.0.0.[4-7]", "10.0.0.4"},
    };
    static const char *const bad[] = {"", ",a", "a[", "a[]", "a[1-3", "a]", "a[x]", "a b"};
    char name[PLAIT_HOST_NAME_BYTES];
    for (size_t i = 0; i < PLAIT_COUNT_OF(lists); i++) {
        assert_true(plait_first_of_node_list(lists[i][0], name));
        assert_string_equal(name, lists[i][1]);
    }
    for (size_t i = 0; i < PLAIT_COUNT_OF(bad); i++) {
        assert_false(plait_first_of_node_list(bad[i], name));
    }
    char endless[2 * PLAIT_HOST_NAME_BYTES] = "";
    assert_false(plait_first_of_node_list(memset(endless, 'a', sizeof endless - 1), name));
}

static void the_first_pod_differs_only_in_its_index(void **state)
{
    (void)state;
    char name[PLAIT_HOST_NAME_BYTES];
    assert_true(plait_first_of_indexed_job("run-12-12.run-12.ns.svc.cluster.local", 12, name));
    assert_string_equal(name, "run-12-0.run-12.ns.svc.cluster.local");
    assert_true(plait_first_of_indexed_job("run-0", 0, name));
    assert_string_equal(name, "run-0");
    assert_false(plait_first_of_indexed_job("run-12", 2, name));
    assert_false(plait_first_of_indexed_job("node.rack-2", 2, name));
    assert_false(plait_first_of_indexed_job("-2", 2, name));
}

static plait_status parse(const char *text, plait_place *place)
{
    return plait_place_parse(text, "place", PLAIT_ERR_ARGUMENT, place);
}

static void a_place_is_an_address_or_a_file(void **state)
{
    (void)state;
    plait_place place;
    assert_int_equal(parse("[fd00::1]:65535", &place), PLAIT_OK);
    assert_string_equal(place.venue.host.name, "fd00::1");
    assert_int_equal(place.venue.host.ports[0], 65535);
    assert_int_equal(parse("node1:1", &place), PLAIT_OK);
    assert_string_equal(place.venue.host.name, "node1");
    assert_int_equal(parse("file:/a:1", &place), PLAIT_OK);
    assert_string_equal(place.path, "/a:1");

    static const char *const bad[][2] = {
        {"node1", "no colon"},
        {"", "no colon"},
        {"node1:", "a port"},
        {"node1:0", "a port"},
        {"node1:65536", "a port"},
        {"node1:-1", "a port"},
        {"node1:80x", "a port"},
        {"[fd00::1]", "a port"},
        {":80", "a host"},
        {"[]:80", "a host"},
        {"fd00::1:80", "brackets"},
        {"[node1]:80", "brackets"},
        {"[fe80::1%eth0]:80", "zone"},
        {"file:", "a path must follow"},
    };
    for (size_t i = 0; i < PLAIT_COUNT_OF(bad); i++) {
        assert_error(parse(bad[i][0], &place), PLAIT_ERR_ARGUMENT, bad[i][1]);
    }
}

static uint64_t secret_at(const char *environment, const char *text)
{
    plait_place place;
    set_environment(environment);
    assert_int_equal(parse(text, &place), PLAIT_OK);
    return plait_secret_name(&place.venue.secret);
}

static void an_address_takes_its_secret_from_the_setting(void **state)
{
    (void)state;
    uint64_t secret = secret_at("PLAIT_SECRET=a", "node1:80");
    assert_true(secret == secret_at("PLAIT_SECRET=a", "10.0.0.1:80"));
    assert_true(secret != secret_at("PLAIT_SECRET=b", "node1:80"));
    assert_true(secret != secret_at("", "node1:80"));
}

static plait_unique_id id_with(const char *environment)
{
    plait_unique_id id;
    set_environment(environment);
    plait_settings settings = settings_now();
    assert_int_equal(plait_place_make_id(&settings, &id), PLAIT_OK);
    return id;
}

static void ids_are_fresh_unless_the_setting_names_one(void **state)
{
    (void)state;
    plait_unique_id ids[] = {id_with(""), id_with(""), id_with("NCCL_COMM_ID=node1:80"),
                             id_with("PLAIT_COMM_ID=node1:80")};
    assert_memory_not_equal(&ids[0], &ids[1], sizeof ids[0]);
    assert_memory_equal(&ids[2], &ids[3], sizeof ids[0]);

    char variable[32 + PLAIT_ID_HEX_DIGITS] = "PLAIT_COMM_ID=";
    plait_id_to_hex(&ids[0], variable + strlen(variable));
    plait_unique_id named = id_with(variable);
    assert_memory_equal(&named, &ids[0], sizeof named);
}

static void an_id_of_another_version_is_named_and_not_quoted(void **state)
{
    (void)state;
    plait_place place;
    char text[PLAIT_ID_HEX_DIGITS + 1];
    plait_unique_id id = id_with("");
    id.bytes[4]++;
    plait_id_to_hex(&id, text);
    assert_error(parse(text, &place), PLAIT_ERR_UNSUPPORTED, "load the same Plait on all ranks");
    text[PLAIT_ID_HEX_DIGITS - 1] = '\0';
    assert_error(parse(text, &place), PLAIT_ERR_ARGUMENT, "256 hex digits");
    assert_true(strlen(plait_last_error()) < PLAIT_ID_HEX_DIGITS / 2);
}

/* The sanitizers watch for reads and writes out of bounds. */
static void a_damaged_id_is_refused_or_within_bounds(void **state)
{
    (void)state;
    const plait_unique_id sound[] = {id_with(""), id_with("PLAIT_COMM_ID=node1:80")};
    uint64_t hash = 1;
    for (int round = 0; round < 4000; round++) {
        plait_unique_id id = sound[round % 2];
        for (int change = 0; change < 1 + round % 200; change++) {
            hash = plait_mix(hash, 0);
            id.bytes[12 + (hash >> 8) % (sizeof id - 12)] = (unsigned char)hash;
        }
        plait_venue venue;
        plait_status status = plait_venue_from_id(&id, &venue);
        assert_true(status == PLAIT_OK || status == PLAIT_ERR_ARGUMENT);
        assert_true(status != PLAIT_OK || venue.directory.door.count <= PLAIT_DOOR_ADDRESSES);
    }
}

static plait_status read_launch(const char *environment, plait_launch *launch)
{
    set_environment(environment);
    plait_settings settings = settings_now();
    return plait_launch_read(&settings, launch);
}

#define TORCHRUN "RANK=1 WORLD_SIZE=2 MASTER_ADDR=a MASTER_PORT=500 "
#define SRUN "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=7 SLURM_STEP_NUM_NODES=2 "

static void launchers_name_a_host_and_ports(void **state)
{
    (void)state;
    static const struct {
        const char *environment;
        const char *host;
        uint16_t first_port; /* 0 for one that is derived from the job. */
        uint16_t last_port;
    } rows[] = {
        {TORCHRUN, "a", 500, 508},
        {TORCHRUN "TORCHELASTIC_USE_AGENT_STORE=True", "a", 501, 508},
        {TORCHRUN "PLAIT_PORT_RANGE=700-702", "a", 500, 702},
        {TORCHRUN "MASTER_PORT=65535 TORCHELASTIC_USE_AGENT_STORE=True", "a", 65528, 65534},
        {TORCHRUN "MASTER_ADDR=[fd00::1]", "fd00::1", 500, 508},
        {TORCHRUN "MASTER_ADDR=b\r MASTER_PORT=600\r", "b", 600, 608},
        {TORCHRUN "NCCL_COMM_ID=b:600", "b", 600, 600},
        {SRUN "SLURM_STEP_NODELIST=a,b[001,003]", "a", 0, 0},
        {SRUN "SLURM_STEP_NODELIST=gpu-a[007-009] PLAIT_PORT_RANGE=700-799", "gpu-a007", 700, 707},
        {SRUN "SLURM_STEP_NODELIST=a MASTER_ADDR=b MASTER_PORT=500", "b", 500, 508},
        {"PMI_RANK=1 PMI_SIZE=2 MPI_LOCALNRANKS=1 MASTER_ADDR=b", "b", 0, 0},
        {"JOB_COMPLETION_INDEX=1 WORLD_SIZE=2 MASTER_ADDR=b", "b", 0, 0},
    };
    for (size_t i = 0; i < PLAIT_COUNT_OF(rows); i++) {
        plait_launch launch;
        assert_int_equal(read_launch(rows[i].environment, &launch), PLAIT_OK);
        const plait_host_address *host = &launch.place.venue.host;
        assert_true(launch.rank == 1 && launch.size == 2);
        assert_int_equal(launch.place.venue.kind, PLAIT_VENUE_ADDRESS);
        assert_string_equal(host->name, rows[i].host);
        if (rows[i].first_port == 0) {
            assert_in_range(host->ports[0], 20000, 28999);
        } else {
            assert_int_equal(host->ports[0], rows[i].first_port);
            assert_int_equal(host->ports[host->port_count - 1], rows[i].last_port);
        }
    }
}

static void a_job_known_to_be_on_one_host_needs_no_address(void **state)
{
    (void)state;
    static const char *const environments[] = {
        TORCHRUN "LOCAL_WORLD_SIZE=2",
        TORCHRUN "LOCAL_WORLD_SIZE=2 NCCL_COMM_ID=b:600",
        SRUN "SLURM_STEP_NUM_NODES=1 SLURM_STEP_NODELIST=a",
        "RANK=1 WORLD_SIZE=2 MASTER_PORT=500",
    };
    for (size_t i = 0; i < PLAIT_COUNT_OF(environments); i++) {
        plait_launch launch;
        assert_int_equal(read_launch(environments[i], &launch), PLAIT_OK);
        assert_int_equal(launch.place.venue.kind, PLAIT_VENUE_LOCAL);
    }
}

static void a_bad_variable_is_named(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {TORCHRUN "MASTER_PORT=70000", "MASTER_PORT=\"70000\""},
        {TORCHRUN "NCCL_COMM_ID=b:x", "NCCL_COMM_ID is \"b:x\""},
        {SRUN "SLURM_STEP_NODELIST=a[1", "SLURM_STEP_NODELIST=\"a[1\" is not a list"},
        {"JOB_COMPLETION_INDEX=1", "JOB_COMPLETION_INDEX is set but WORLD_SIZE is not"},
        {"JOB_COMPLETION_INDEX=2 WORLD_SIZE=2", "JOB_COMPLETION_INDEX=\"2\""},
    };
    for (size_t i = 0; i < PLAIT_COUNT_OF(rows); i++) {
        plait_launch launch;
        assert_error(read_launch(rows[i][0], &launch), PLAIT_ERR_SETTING, rows[i][1]);
    }
}

int __wrap_getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                       struct addrinfo **list);

/* As in a process that has no descriptor left. */
int __wrap_getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                       struct addrinfo **list)
{
    (void)name;
    (void)service;
    (void)hints;
    (void)list;
    errno = EMFILE;
    return EAI_SYSTEM;
}

static void a_look_up_that_the_system_fails_gives_the_cause(void **state)
{
    (void)state;
    set_environment("");
    plait_settings settings = settings_now();
    plait_host_address address = {.name = "node1", .source = "MASTER_ADDR"};
    plait_host host;
    assert_int_equal(plait_host_find(&address, &settings, &host), PLAIT_ERR_SYSTEM);
    assert_non_null(strstr(plait_last_error(), strerror(EMFILE)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_node_of_a_list_keeps_its_zeros),
        cmocka_unit_test(the_first_pod_differs_only_in_its_index),
        cmocka_unit_test(a_place_is_an_address_or_a_file),
        cmocka_unit_test(an_address_takes_its_secret_from_the_setting),
        cmocka_unit_test(ids_are_fresh_unless_the_setting_names_one),
        cmocka_unit_test(an_id_of_another_version_is_named_and_not_quoted),
        cmocka_unit_test(a_damaged_id_is_refused_or_within_bounds),
        cmocka_unit_test(launchers_name_a_host_and_ports),
        cmocka_unit_test(a_job_known_to_be_on_one_host_needs_no_address),
        cmocka_unit_test(a_bad_variable_is_named),
        cmocka_unit_test(a_look_up_that_the_system_fails_gives_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
