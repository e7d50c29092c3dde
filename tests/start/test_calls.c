/* The calls that make a communicator, within one process. */
#include "plait.h"
#include "support/cmocka.h"

#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void assert_error(plait_status status, plait_status expected, const char *text)
{
    assert_int_equal(status, expected);
    if (strstr(plait_last_error(), text) == NULL) {
        fail_msg("\"%s\" is not in \"%s\"", text, plait_last_error());
    }
}

static plait_config within(uint64_t timeout_ms)
{
    plait_config config = PLAIT_CONFIG_INIT;
    config.timeout_ms = timeout_ms;
    config.device = PLAIT_DEVICE_NONE;
    return config;
}

static int entries_in(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    while (folder != NULL && readdir(folder) != NULL) {
        count++;
    }
    if (folder != NULL) {
        closedir(folder);
    }
    return count;
}

static int do_nothing(void *context, plait_unique_id *id)
{
    (void)context;
    (void)id;
    return 0;
}

static int fail_with_seven(void *context, plait_unique_id *id)
{
    return do_nothing(context, id) + 7;
}

static int copy_from_context(void *context, plait_unique_id *id)
{
    *id = *(const plait_unique_id *)context;
    return 0;
}

static void unused_ids_cost_nothing(void **state)
{
    (void)state;
    plait_unique_id id;
    assert_int_equal(plait_get_unique_id(&id), PLAIT_OK);
    int descriptors = entries_in("/proc/self/fd");
    int threads = entries_in("/proc/self/task");
    size_t heap = mallinfo2().uordblks;
    for (int i = 0; i < 5000; i++) {
        assert_int_equal(plait_get_unique_id(&id), PLAIT_OK);
    }
    assert_true(mallinfo2().uordblks < heap + 5000);
    assert_int_equal(entries_in("/proc/self/fd"), descriptors);
    assert_int_equal(entries_in("/proc/self/task"), threads);
}

static void bad_arguments_are_named(void **state)
{
    (void)state;
    plait_comm *comms[2];
    const int devices[] = {PLAIT_DEVICE_NONE, -7};
    plait_status bad = PLAIT_ERR_ARGUMENT;
    assert_error(plait_comm_init_at(comms, NULL, 0, 1, NULL), bad, "init_at: place is null");
    assert_error(plait_comm_init_at(comms, "a:b", 0, 1, NULL), bad, "place is \"a:b\"");
    assert_error(plait_comm_init_at(comms, "file:x", 1, 1, NULL), bad, "rank is 1");
    assert_error(plait_comm_init_broadcast(comms, NULL, NULL, 0, 1, NULL), bad,
                 "broadcast is null");
    assert_error(plait_comm_init_store(comms, NULL, do_nothing, NULL, 0, 1, NULL), bad, "put is");
    assert_error(plait_comm_init_store(comms, do_nothing, NULL, NULL, 0, 1, NULL), bad, "get is");
    assert_error(plait_comm_init_all(NULL, 2, NULL, NULL), bad, "comms is null");
    assert_error(plait_comm_init_all(comms, 0, NULL, NULL), bad, "size is 0");
    assert_error(plait_comm_init_all(comms, 2, devices, NULL), bad, "device is -7");
    assert_true(comms[0] == NULL && comms[1] == NULL);
}

static void a_callback_that_fails_is_named(void **state)
{
    (void)state;
    plait_comm *comm;
    assert_error(plait_comm_init_broadcast(&comm, fail_with_seven, NULL, 0, 2, NULL),
                 PLAIT_ERR_SYSTEM, "the broadcast callback failed with 7");
    assert_error(plait_comm_init_broadcast(&comm, do_nothing, NULL, 1, 2, NULL), PLAIT_ERR_ARGUMENT,
                 "brought no id");
    assert_error(plait_comm_init_store(&comm, fail_with_seven, do_nothing, NULL, 0, 2, NULL),
                 PLAIT_ERR_SYSTEM, "the put callback failed with 7");
    assert_error(plait_comm_init_store(&comm, do_nothing, fail_with_seven, NULL, 1, 2, NULL),
                 PLAIT_ERR_SYSTEM, "the get callback failed with 7");
}

static void a_store_without_a_good_id_is_named_at_the_deadline(void **state)
{
    (void)state;
    plait_comm *comm;
    plait_unique_id id;
    plait_config config = within(20);
    assert_error(plait_comm_init_store(&comm, do_nothing, do_nothing, NULL, 1, 2, &config),
                 PLAIT_ERR_TIMEOUT, "rank 0 did not join: it has put no id in the store");
    assert_int_equal(plait_get_unique_id(&id), PLAIT_OK);
    id.bytes[4]++;
    assert_error(plait_comm_init_store(&comm, do_nothing, copy_from_context, &id, 1, 2, &config),
                 PLAIT_ERR_UNSUPPORTED, "protocol version");
}

static void a_file_that_holds_no_id_is_left_alone(void **state)
{
    (void)state;
    plait_comm *comm;
    char place[] = "file:/tmp/plait-test-XXXXXX";
    char *path = place + strlen("file:");
    int fd = mkstemp(path);
    assert_int_equal(write(fd, "thesis", 6), 6);
    close(fd);
    assert_error(plait_comm_init_at(&comm, place, 0, 2, NULL), PLAIT_ERR_ARGUMENT, "holds no id");
    assert_int_equal(unlink(path), 0);

    char inside[sizeof place + 8];
    snprintf(inside, sizeof inside, "%s/id", place);
    assert_error(plait_comm_init_at(&comm, inside, 0, 2, NULL), PLAIT_ERR_SYSTEM,
                 "cannot write the id to /tmp/plait-test-");
}

/* More than one rank takes as children. */
#define LOCAL_RANKS 20

static void one_call_makes_all_ranks(void **state)
{
    (void)state;
    plait_comm *comms[LOCAL_RANKS];
    int32_t values[LOCAL_RANKS];
    plait_config config = within(60000);
    assert_int_equal(plait_comm_init_all(comms, LOCAL_RANKS, NULL, &config), PLAIT_OK);
    assert_int_equal(plait_group_begin(), PLAIT_OK);
    for (int rank = 0; rank < LOCAL_RANKS; rank++) {
        assert_int_equal(plait_comm_rank(comms[rank]), rank);
        values[rank] = rank;
        plait_allreduce(comms[rank], &values[rank], &values[rank], 1, PLAIT_INT32, PLAIT_SUM, NULL);
    }
    assert_int_equal(plait_group_end(NULL), PLAIT_OK);
    for (int rank = 0; rank < LOCAL_RANKS; rank++) {
        assert_int_equal(values[rank], LOCAL_RANKS * (LOCAL_RANKS - 1) / 2);
        assert_int_equal(plait_comm_destroy(comms[rank]), PLAIT_OK);
    }
}

typedef struct shared_key {
    pthread_mutex_t mutex;
    plait_unique_id value;
} shared_key;

static shared_key key = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static int put(void *context, plait_unique_id *id)
{
    (void)context;
    pthread_mutex_lock(&key.mutex);
    key.value = *id;
    return pthread_mutex_unlock(&key.mutex);
}

static int get(void *context, plait_unique_id *id)
{
    (void)context;
    pthread_mutex_lock(&key.mutex);
    *id = key.value;
    return pthread_mutex_unlock(&key.mutex);
}

#define REUSERS 4
#define REUSES 25

typedef struct reuser {
    pthread_t thread;
    int rank;
    const plait_unique_id *id; /* Null for the key. */
    int joined;
} reuser;

static void *join_again_and_again(void *argument)
{
    reuser *self = argument;
    plait_config config = within(20000);
    for (; self->joined < REUSES; self->joined++) {
        plait_comm *comm = NULL;
        plait_status status =
            self->id != NULL
                ? plait_comm_init(&comm, self->id, self->rank, REUSERS, &config)
                : plait_comm_init_store(&comm, put, get, NULL, self->rank, REUSERS, &config);
        if (status != PLAIT_OK || plait_comm_destroy(comm) != PLAIT_OK) {
            puts(plait_last_error());
            break;
        }
    }
    return NULL;
}

static void reuse(const plait_unique_id *id)
{
    reuser ranks[REUSERS];
    for (int rank = 0; rank < REUSERS; rank++) {
        ranks[rank] = (reuser){.rank = rank, .id = id};
        assert_int_equal(
            pthread_create(&ranks[rank].thread, NULL, join_again_and_again, &ranks[rank]), 0);
    }
    for (int rank = 0; rank < REUSERS; rank++) {
        pthread_join(ranks[rank].thread, NULL);
    }
    for (int rank = 0; rank < REUSERS; rank++) {
        assert_int_equal(ranks[rank].joined, REUSES);
    }
}

static void an_id_or_a_key_serves_one_communicator_after_another(void **state)
{
    (void)state;
    plait_unique_id id;
    assert_int_equal(plait_get_unique_id(&id), PLAIT_OK);
    reuse(&id);
    reuse(NULL);
}

int main(void)
{
    clearenv();
    setenv("PLAIT_SOCKET_IFNAME", "lo", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unused_ids_cost_nothing),
        cmocka_unit_test(bad_arguments_are_named),
        cmocka_unit_test(a_callback_that_fails_is_named),
        cmocka_unit_test(a_store_without_a_good_id_is_named_at_the_deadline),
        cmocka_unit_test(a_file_that_holds_no_id_is_left_alone),
        cmocka_unit_test(one_call_makes_all_ranks),
        cmocka_unit_test(an_id_or_a_key_serves_one_communicator_after_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
