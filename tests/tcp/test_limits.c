/* The link's limits on what waits for this process, and on how fast strangers are served. The
 * network's thread never starts, so the test has the clock. */
#include "base/socket.h"
#include "link/tcp/state.h"
#include "support/cmocka.h"
#include "support/rank.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>

/* A sanitizer reserves far more addresses, so there the test sets the link's limit itself. */
#define CAP_BYTES (256 * MIB)

#define STRANGERS 120
#define SERVED_AT_ONCE 100

static plait_net *const net = &plait_the_net;
static plait_connection connection = {.fd = -1, .phase = PLAIT_CONNECTION_GREETING};

static int set_up(void **state)
{
    (void)state;
    static plait_pairing pairing;
    net->due_ns = PLAIT_NEVER;
    net->now_ns = PLAIT_SECOND;
    plait_list_start(&net->pending);
    plait_list_start(&net->letters);
    plait_list_start(&net->strangers);
    plait_list_start(&net->closed);
    net->most_early_bytes = SANITIZED ? CAP_BYTES / 2 : 0;
    connection.pairing = &pairing;
    return SANITIZED ? 0 : setrlimit(RLIMIT_AS, &(struct rlimit){CAP_BYTES, CAP_BYTES});
}

static plait_remote *meet(uint64_t process_id)
{
    connection.remote = plait_remote_find_or_make(process_id, &(plait_secret){{1}});
    assert_non_null(connection.remote);
    return connection.remote;
}

/* Only the header comes, for which the link makes room for the whole message. */
static int announce(plait_frame frame)
{
    frame.kind = PLAIT_FRAME_FRAGMENT;
    connection.intake = (plait_intake){0};
    return plait_connection_take_bytes(&connection, (const unsigned char *)&frame, sizeof frame);
}

static void open_stream(plait_remote *remote, uint64_t communicator)
{
    plait_stream *stream = NULL;
    assert_int_equal(
        plait_stream_open(remote, (plait_stream_name){.communicator = communicator}, &stream),
        PLAIT_OK);
}

static void a_member_has_only_so_many_unopened_streams(void **state)
{
    (void)state;
    const uint64_t most = PLAIT_MOST_UNOPENED_STREAMS;
    plait_remote *eager = meet(1);
    for (uint64_t communicator = 0; communicator < most; communicator++) {
        assert_int_equal(announce((plait_frame){.communicator = communicator}), 0);
    }
    assert_int_equal(announce((plait_frame){.communicator = most}), PLAIT_CAUSE_TOO_FAR_AHEAD);
    assert_int_equal(announce((plait_frame){.communicator = 0, .number = 1}), 0);

    open_stream(eager, 0);
    assert_int_equal(announce((plait_frame){.communicator = most}), 0);
    assert_int_equal(announce((plait_frame){.communicator = most + 1}), PLAIT_CAUSE_TOO_FAR_AHEAD);
    meet(2);
    assert_int_equal(announce((plait_frame){.communicator = most + 1}), 0);
}

static plait_frame longest_message(uint32_t index)
{
    return (plait_frame){.communicator = index / PLAIT_STREAM_DEPTH,
                         .number = index % PLAIT_STREAM_DEPTH,
                         .message_bytes = PLAIT_STREAM_LONGEST_BYTES};
}

static void unopened_streams_take_at_most_half_of_the_memory(void **state)
{
    (void)state;
    plait_remote *eager = meet(3);
    uint32_t count = 0;
    while (count < CAP_BYTES / MIB && announce(longest_message(count)) == 0) {
        count++;
    }
    assert_in_range(count, CAP_BYTES / 2 / MIB - 1, CAP_BYTES / 2 / MIB);
    assert_int_equal(announce(longest_message(count)), PLAIT_CAUSE_TOO_FAR_AHEAD);

    open_stream(eager, 9);
    assert_int_equal(announce(longest_message(9 * PLAIT_STREAM_DEPTH)), 0);
    open_stream(eager, 0);
    assert_int_equal(announce(longest_message(count)), 0);
    plait_remote_close_unopened(eager);
    assert_int_equal(net->early_bytes, 0);
    assert_int_equal(eager->unopened_count, 0);
}

static void only_so_many_letters_wait_for_the_control_thread(void **state)
{
    (void)state;
    plait_remote *sender = meet(4);
    plait_frame letter = {.is_letter = 1};
    for (; letter.number < PLAIT_MOST_KEPT_LETTERS; letter.number++) {
        assert_int_equal(announce(letter), 0);
    }
    assert_int_equal(announce(letter), PLAIT_CAUSE_TOO_FAR_AHEAD);
    char nothing[1];
    plait_net_take_letter(nothing, &sender);
    assert_int_equal(announce(letter), 0);
}

static plait_endpoint open_door_on_loopback(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(fd, STRANGERS), 0);
    net->listener = (plait_listener){.count = 1, .fds = {fd}};
    net->epoll_fd = epoll_create1(0);
    assert_true(plait_door_open());
    plait_endpoint door;
    assert_true(plait_socket_own_end(fd, &door));
    return door;
}

static void call_and_hang_up(plait_endpoint door)
{
    struct pollfd caller = {plait_dial(NULL, door), POLLOUT, 0};
    assert_int_equal(poll(&caller, 1, -1), 1);
    plait_socket_close(caller.fd);
}

static void serve_strangers(void)
{
    plait_door_tend();
    for (int turn = 0; turn < STRANGERS; turn++) {
        plait_door_admit();
        PLAIT_EACH (plait_connection, stranger, &net->strangers) {
            plait_connection_serve(stranger, EPOLLIN);
        }
    }
}

static void strangers_that_fail_are_served_at_a_pace(void **state)
{
    (void)state;
    plait_endpoint door = open_door_on_loopback();
    for (int i = 0; i < STRANGERS; i++) {
        call_and_hang_up(door);
    }
    struct pollfd waiting = {net->listener.fds[0], POLLIN, 0};
    struct epoll_event wakening;
    serve_strangers();
    assert_int_equal(net->refusals, SERVED_AT_ONCE);
    assert_int_equal(poll(&waiting, 1, 0), 1);
    assert_int_equal(epoll_wait(net->epoll_fd, &wakening, 1, 0), 0);

    net->now_ns += 10 * PLAIT_MS;
    serve_strangers();
    assert_int_equal(net->refusals, STRANGERS - SERVED_AT_ONCE);
    assert_int_equal(poll(&waiting, 1, 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strangers_that_fail_are_served_at_a_pace),
        cmocka_unit_test(unopened_streams_take_at_most_half_of_the_memory),
        cmocka_unit_test(a_member_has_only_so_many_unopened_streams),
        cmocka_unit_test(only_so_many_letters_wait_for_the_control_thread),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
