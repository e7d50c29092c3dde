/* Both ends of a channel, with their outboxes, stepped in a seeded order. The counts of messages
 * wrap within an hour of a real job, and no other test runs that long, so these start near it. */
#include "link/shm/outbox.h"
#include "support/cmocka.h"
#include "support/random.h"

#include <string.h>

#define CAPACITY (16 * PLAIT_KIB)
#define TURNS 100000

typedef struct end {
    plait_port *port;
    plait_channel channel;
    plait_outbox outbox;
    plait_lock lock;
    uint64_t sent;
    uint64_t received;
} end;

static plait_peer this_process;

static void open_port(end *self, uint32_t count)
{
    plait_extent extent;
    assert_int_equal(plait_arena_alloc(plait_port_bytes(1), PLAIT_FOR_LIBRARY, &extent), PLAIT_OK);
    self->port = extent.start;
    atomic_store(&self->port->slots[0].released, count);
    for (uint32_t earlier = count - PLAIT_CHANNEL_DEPTH; earlier != count; earlier++) {
        atomic_store(&self->port->slots[0].cells[earlier % PLAIT_CHANNEL_DEPTH].turn, earlier + 1);
    }
}

static void connect_to(end *self, const end *other, uint32_t count)
{
    self->channel = (plait_channel){
        .own = &self->port->slots[0],
        .other = &other->port->slots[0],
        .other_port = other->port,
        .peer = &this_process,
        .sent = count,
        .acknowledged = count,
        .received = count,
    };
    self->outbox = (plait_outbox){
        .guard = &self->lock, .channels = &self->channel, .channel_count = 1, .capacity = CAPACITY};
}

static size_t bytes_of(uint64_t message)
{
    return 1 + random_of(message, 0) % (CAPACITY / 4);
}

static void try_to_send(end *self)
{
    if (!plait_channel_has_room(&self->channel)) {
        return;
    }
    size_t bytes = bytes_of(self->sent) >> (self->sent / 64 % 8);
    plait_claim claim = {0};
    assert_int_equal(plait_outbox_claim(&self->outbox, bytes + 1, &claim), PLAIT_OK);
    if (claim.start == NULL) {
        assert_int_equal(plait_outbox_laggard(&self->outbox), 0);
        return;
    }
    memset(claim.start, (unsigned char)self->sent, bytes + 1);
    plait_cell *cell = plait_channel_next(&self->channel);
    cell->form = PLAIT_CELL_STAGED;
    cell->label = self->sent++;
    cell->parcel = (plait_parcel){.offset = claim.offset, .bytes = bytes + 1};
    plait_channel_publish(&self->channel, claim.mark);
}

static void try_to_receive(end *self, const end *other)
{
    const plait_cell *cell = plait_channel_peek(&self->channel);
    assert_int_equal(cell != NULL, self->received < other->sent);
    if (cell == NULL) {
        return;
    }
    const unsigned char *payload = plait_channel_payload(&self->channel, cell);
    assert_int_equal(cell->label, self->received);
    assert_int_equal(payload[0], (unsigned char)self->received);
    assert_memory_equal(payload, payload + 1, cell->parcel.bytes - 1);
    plait_channel_take_hint(&self->channel);
    plait_channel_release(&self->channel);
    self->received++;
}

static void exchange_from(uint32_t count)
{
    end ends[2] = {0};
    open_port(&ends[0], count);
    open_port(&ends[1], count);
    connect_to(&ends[0], &ends[1], count);
    connect_to(&ends[1], &ends[0], count);
    uint64_t seed = count;
    for (int turn = 0; turn < TURNS; turn++) {
        size_t side = random_below(&seed, 2);
        /* Stretches in which senders are ahead alternate with those in which receivers are. */
        size_t sends_in_four = turn / 500 % 2 == 0 ? 3 : 1;
        if (random_below(&seed, 4) < sends_in_four) {
            try_to_send(&ends[side]);
        } else {
            try_to_receive(&ends[side], &ends[1 - side]);
        }
    }
    for (int side = 0; side < 2; side++) {
        assert_true(ends[side].received > TURNS / 10);
        plait_outbox_close(&ends[side].outbox);
    }
}

static void messages_stay_whole_and_in_order_where_counts_wrap(void **state)
{
    (void)state;
    assert_int_equal(plait_arena_open(), PLAIT_OK);
    this_process = (plait_peer){.view = plait_arena_view(), .porch = plait_arena_porch()};
    exchange_from(UINT16_MAX - 1000);
    exchange_from(INT32_MAX - 1000);
    exchange_from(UINT32_MAX - 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_stay_whole_and_in_order_where_counts_wrap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
