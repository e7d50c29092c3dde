/* What a newcomer makes of the ticket that a reception gives it. */
#include "base/clock.h"
#include "rendezvous/reception.h"
#include "support/cmocka.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PATIENCE_NS (20 * PLAIT_SECOND)

typedef struct member {
    plait_unique_id posted;
    plait_entrance entrance;
    plait_reception *reception;
    plait_ticket ticket;
} member;

static int put(void *context, plait_unique_id *id)
{
    member *self = context;
    self->posted = *id;
    return 0;
}

static int get(void *context, plait_unique_id *id)
{
    const member *self = context;
    *id = self->posted;
    return 0;
}

/* The newcomer asks at each turn whether to give up, which gives the member a turn too. */
static int invite_whoever_waits(void *context)
{
    member *self = context;
    plait_guests guests;
    plait_reception_take(self->reception, &self->entrance, &guests);
    plait_guests_invite(&guests, self->ticket);
    plait_guests_keep(&guests, 0);
    return 0;
}

static plait_status receive_ticket(int32_t rank, int32_t size)
{
    member host = {.ticket = {.rank = rank, .size = size}};
    plait_store store = {put, get, &host};
    plait_settings settings;
    assert_int_equal(plait_settings_read(&settings), PLAIT_OK);
    assert_int_equal(plait_entrance_read(&settings, &store, &host.entrance), PLAIT_OK);
    assert_int_equal(plait_reception_open(&host.entrance, &settings, &host.reception), PLAIT_OK);
    plait_exit turn = {.is_wanted = invite_whoever_waits, .context = &host};
    plait_ticket ticket;
    int fd = -1;
    plait_status status = plait_ticket_await(&host.entrance, &settings,
                                             plait_now_ns() + PATIENCE_NS, &turn, &ticket, &fd);
    if (status == PLAIT_OK) {
        close(fd);
    }
    plait_reception_close(host.reception, false);
    return status;
}

static void a_ticket_is_for_a_seat_that_can_exist(void **state)
{
    (void)state;
    static const int32_t impossible[][2] = {{-1, 2}, {2, 2}, {0, -1}, {1, PLAIT_MAX_RANKS + 1}};
    assert_int_equal(receive_ticket(PLAIT_MAX_RANKS - 1, PLAIT_MAX_RANKS), PLAIT_OK);
    assert_int_equal(receive_ticket(0, 0), PLAIT_ERR_EXCLUDED);
    for (size_t i = 0; i < PLAIT_COUNT_OF(impossible); i++) {
        assert_int_equal(receive_ticket(impossible[i][0], impossible[i][1]), PLAIT_ERR_MISMATCH);
        assert_non_null(strstr(plait_last_error(), "which cannot be"));
    }
}

int main(void)
{
    clearenv();
    setenv("PLAIT_SOCKET_IFNAME", "lo", 1);
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_ticket_is_for_a_seat_that_can_exist)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
