/* Frames that wait in a connection's batch, behind a socket that is full. The network is never
 * opened. */
#include "link/tcp/state.h"
#include "support/cmocka.h"

#include <sys/socket.h>
#include <unistd.h>

static int open_full_socket(void)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    while (write(ends[0], "", 1) == 1) {
    }
    return ends[0];
}

/* Its one connection takes nothing. */
static plait_remote *make_blocked_remote(plait_connection *connection, plait_pairing *pairing)
{
    plait_the_net.due_ns = PLAIT_NEVER;
    plait_the_net.epoll_fd = -1;
    plait_list_start(&plait_the_net.pending);
    plait_remote *remote = plait_remote_find_or_make(1, &(plait_secret){{1}});
    assert_non_null(remote);
    remote->has_own_card = true; /* Or a letter with that would be first. */
    *connection = (plait_connection){.fd = open_full_socket(),
                                     .phase = PLAIT_CONNECTION_OPEN,
                                     .remote = remote,
                                     .pairing = pairing};
    plait_list_append(&remote->connections, &connection->link);
    plait_scheduler_add(&remote->scheduler, &pairing->path, &connection->carrier, plait_now_ns());
    return remote;
}

/* A queue pair looks at a frame's message even if the frame has no body. */
static void no_frame_keeps_a_message_that_is_freed(void **state)
{
    (void)state;
    static plait_connection connection;
    static plait_pairing pairing;
    plait_remote *remote = make_blocked_remote(&connection, &pairing);
    plait_stream *stream = NULL;
    plait_stream_name name = {.communicator = 1, .other_rank = 1};
    assert_int_equal(plait_stream_open(remote, name, &stream), PLAIT_OK);
    plait_message empty = {.bytes = 0};
    assert_int_equal(plait_stream_send(stream, &empty, PLAIT_PAYLOAD_COPIED), PLAIT_OK);
    const plait_batched *waiting = &connection.batch.frames[0];
    assert_int_equal(connection.batch.count, 1);
    assert_int_equal(waiting->frame.kind, PLAIT_FRAME_FRAGMENT);
    assert_int_equal(waiting->body_bytes, 0);

    plait_stream_stop_sending(stream);
    assert_null(waiting->source);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_frame_keeps_a_message_that_is_freed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
