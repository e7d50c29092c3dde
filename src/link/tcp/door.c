/* Accepts connections, and drops those that do not get through the handshake. Nothing waits for a
 * stranger: all that it can take is one of a bounded number of places, for a bounded time, and only
 * so many a second get one. */
#include "link/tcp/state.h"

#include "base/socket.h"

#include <errno.h>
#include <sys/epoll.h>

#define MOST_STRANGERS 128
#define STRANGER_NS (10 * PLAIT_SECOND)
#define ACCEPTS_A_TURN 16
#define DEAF_NS (100 * PLAIT_MS)

/* Callers that prove the secret do not count. A slower pace would let a weaker flood fill the
 * kernel's queue, in which those wait too. */
#define REFUSALS_A_SPELL 100
#define SPELL_NS (10 * PLAIT_MS)

static plait_net *const net = &plait_the_net;

static bool watch_listeners(int operation, uint32_t events)
{
    for (size_t i = 0; i < net->listener.count; i++) {
        struct epoll_event event = {.events = events};
        if (epoll_ctl(net->epoll_fd, operation, net->listener.fds[i], &event) != 0) {
            return false;
        }
    }
    return true;
}

bool plait_door_open(void)
{
    return watch_listeners(EPOLL_CTL_ADD, EPOLLIN);
}

/* One that has shown a known secret in its greeting goes last. */
static void drop_a_stranger(void)
{
    plait_connection *chosen = plait_list_first(&net->strangers);
    PLAIT_EACH (plait_connection, stranger, &net->strangers) {
        if (stranger->shake.step == PLAIT_STEP_CALL) {
            chosen = stranger;
            break;
        }
    }
    plait_connection_close(chosen, PLAIT_CAUSE_UNWANTED);
}

static void greet(int fd)
{
    if (net->stranger_count == MOST_STRANGERS) {
        drop_a_stranger();
    }
    plait_connection *stranger = plait_connection_adopt(fd, &net->strangers);
    if (stranger == NULL) {
        return;
    }
    net->stranger_count++;
    stranger->phase = PLAIT_CONNECTION_GREETING;
    plait_note note = plait_own_note();
    plait_handshake_answer(&stranger->shake, PLAIT_PURPOSE_DATA, &note);
    plait_net_plan(net->now_ns + STRANGER_NS);
    plait_connection_serve(stranger, EPOLLIN);
}

/* The listener stays ready, so it must be ignored for a while or the thread would spin. */
static void turn_deaf(uint64_t until_ns)
{
    watch_listeners(EPOLL_CTL_MOD, 0);
    net->deaf_until_ns = until_ns;
    plait_net_plan(until_ns);
}

void plait_door_note_refusal(void)
{
    if (net->now_ns >= net->refusals_since_ns + SPELL_NS) {
        net->refusals_since_ns = net->now_ns;
        net->refusals = 0;
    }
    if (++net->refusals == REFUSALS_A_SPELL && net->deaf_until_ns == 0) {
        turn_deaf(net->refusals_since_ns + SPELL_NS);
    }
}

static void cope_without_descriptors(void)
{
    if (net->stranger_count > 0) {
        drop_a_stranger();
        return;
    }
    turn_deaf(net->now_ns + DEAF_NS);
}

void plait_door_admit(void)
{
    for (size_t i = 0; i < net->listener.count; i++) {
        int fd = 0;
        for (int count = 0; count < ACCEPTS_A_TURN && fd >= 0 && net->deaf_until_ns == 0; count++) {
            fd = plait_socket_accept(net->listener.fds[i]);
            if (fd >= 0) {
                greet(fd);
            } else if (count == 0 && plait_socket_is_shortage(errno)) {
                cope_without_descriptors();
            }
        }
    }
}

void plait_door_tend(void)
{
    if (net->deaf_until_ns > net->now_ns) {
        plait_net_plan(net->deaf_until_ns);
    } else if (net->deaf_until_ns != 0) {
        net->deaf_until_ns = 0;
        watch_listeners(EPOLL_CTL_MOD, EPOLLIN);
    }
    PLAIT_EACH (plait_connection, stranger, &net->strangers) {
        if (stranger->since_ns + STRANGER_NS > net->now_ns) {
            plait_net_plan(stranger->since_ns + STRANGER_NS);
            return;
        }
        plait_connection_close(stranger, PLAIT_CAUSE_NO_GREETING);
    }
}
