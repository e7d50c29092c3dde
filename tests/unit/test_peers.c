/* Arenas that one process passes on for others. Each of a few children gets those of the ones
 * before it, and then only answers. */
#include "base/socket.h"
#include "link/shm/peer.h"
#include "support/cmocka.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define CHILDREN 4
#define PATIENCE_NS (60 * PLAIT_SECOND)

static plait_peer_address addresses[CHILDREN];
static plait_peer *peers[CHILDREN];

static plait_status wish_for(const int *children, size_t count)
{
    plait_peer_wish wishes[CHILDREN];
    for (size_t i = 0; i < count; i++) {
        wishes[i] = (plait_peer_wish){&addresses[children[i]], &peers[children[i]]};
    }
    return plait_peers_get(wishes, count, plait_now_ns() + PATIENCE_NS);
}

static void be_child(int number, int pipe_fd)
{
    int listener = -1;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    bool is_well = plait_arena_open() == PLAIT_OK && plait_handout_listen(&listener) == PLAIT_OK;
    for (int before = 0; is_well && before < number; before++) {
        is_well = wish_for(&before, 1) == PLAIT_OK;
    }
    if (is_well) {
        atomic_store(&plait_arena_porch()->heartbeats, (uint64_t)number);
        plait_peer_own_address(&addresses[number]);
        is_well = write(pipe_fd, &addresses[number], sizeof addresses[0]) == sizeof addresses[0];
    }
    while (is_well && poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, -1) > 0) {
        plait_handout_serve(listener);
    }
    _exit(1);
}

static int start_children(void **state)
{
    (void)state;
    for (int number = 0; number < CHILDREN; number++) {
        int ends[2];
        assert_int_equal(pipe(ends), 0);
        if (fork() == 0) {
            be_child(number, ends[1]);
        }
        close(ends[1]);
        assert_int_equal(read(ends[0], &addresses[number], sizeof addresses[0]),
                         sizeof addresses[0]);
        close(ends[0]);
    }
    return 0;
}

static void put_all(void)
{
    for (int number = 0; number < CHILDREN; number++) {
        plait_peer_put(peers[number]);
        peers[number] = NULL;
    }
}

static int end_children(void **state)
{
    (void)state;
    put_all();
    for (int number = 0; number < CHILDREN; number++) {
        kill(addresses[number].pid, SIGKILL);
        waitpid(addresses[number].pid, NULL, 0);
    }
    return 0;
}

static int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    assert_non_null(folder);
    while (readdir(folder) != NULL) {
        count++;
    }
    closedir(folder);
    return count;
}

static void assert_mapped(int number)
{
    assert_non_null(peers[number]);
    assert_int_equal(atomic_load(&peers[number]->porch->heartbeats), number);
}

static void one_question_brings_the_arenas_that_the_asked_process_has(void **state)
{
    (void)state;
    int before = count_descriptors();
    assert_int_equal(wish_for((int[]){2, 0, 3, 1}, 4), PLAIT_OK);
    assert_mapped(0);
    assert_mapped(1);
    assert_mapped(2);
    assert_null(peers[3]);
    assert_int_equal(count_descriptors(), before + 3);
    put_all();
    assert_int_equal(count_descriptors(), before);
}

static void ranks_of_one_process_share_a_peer(void **state)
{
    (void)state;
    int before = count_descriptors();
    plait_peer_wish wishes[] = {
        {&addresses[1], &peers[0]}, {&addresses[1], &peers[1]}, {&addresses[1], &peers[2]}};
    assert_int_equal(plait_peers_get(wishes, 3, plait_now_ns() + PATIENCE_NS), PLAIT_OK);
    assert_mapped(1);
    assert_ptr_equal(peers[0], peers[1]);
    assert_ptr_equal(peers[2], peers[1]);
    assert_int_equal(count_descriptors(), before + 1);
    put_all();
    assert_int_equal(count_descriptors(), before);
}

static void nothing_is_kept_if_the_first_is_not_offered(void **state)
{
    (void)state;
    int before = count_descriptors();
    addresses[3].arena_key++;
    assert_int_equal(wish_for((int[]){3, 2, 1}, 3), PLAIT_ERR_USAGE);
    assert_null(peers[2]);
    assert_int_equal(count_descriptors(), before);
}

static void nothing_is_kept_if_the_descriptors_do_not_fit(void **state)
{
    (void)state;
    int before = count_descriptors();
    int lowest_free = dup(STDERR_FILENO);
    close(lowest_free);
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    struct rlimit tight = {(rlim_t)lowest_free + 3, usual.rlim_max};
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &tight), 0);
    plait_status status = wish_for((int[]){3, 2, 1, 0}, 4);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_not_equal(status, PLAIT_OK);
    assert_int_equal(count_descriptors(), before);
}

static void all_wishes_of_an_island_stay_within_the_limit_on_descriptors(void **state)
{
    (void)state;
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    for (int size = 1; size <= PLAIT_MAX_ISLAND_RANKS; size++) {
        size_t most = plait_peers_most_wishes(size);
        assert_in_range(most, 1, PLAIT_MOST_FETCHED);
        assert_true(most == 1 || most * (size_t)size < limit.rlim_cur);
    }
}

static long descriptor_table_size(void)
{
    long size = 0;
    FILE *file = fopen("/proc/self/status", "re");
    assert_non_null(file);
    for (char line[256]; fgets(line, sizeof line, file) != NULL;) {
        size = strncmp(line, "FDSize:", 7) == 0 ? strtol(line + 7, NULL, 10) : size;
    }
    fclose(file);
    return size;
}

static void expecting_peers_makes_room_for_their_descriptors_and_opens_none(void **state)
{
    (void)state;
    int before = count_descriptors();
    uint64_t deadline_ns = plait_now_ns() + PATIENCE_NS;
    plait_peers_expect(300);
    while (descriptor_table_size() < before + 300) {
        assert_true(plait_now_ns() < deadline_ns);
        plait_sleep_ns(PLAIT_MS);
    }
    assert_int_equal(count_descriptors(), before);
}

#define WITH_CHILDREN(test) cmocka_unit_test_setup_teardown(test, start_children, end_children)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_CHILDREN(one_question_brings_the_arenas_that_the_asked_process_has),
        WITH_CHILDREN(ranks_of_one_process_share_a_peer),
        WITH_CHILDREN(nothing_is_kept_if_the_first_is_not_offered),
        WITH_CHILDREN(nothing_is_kept_if_the_descriptors_do_not_fit),
        cmocka_unit_test(all_wishes_of_an_island_stay_within_the_limit_on_descriptors),
        cmocka_unit_test(expecting_peers_makes_room_for_their_descriptors_and_opens_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
