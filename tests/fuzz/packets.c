/* The packets of two connections over RDMA, with the letters about ports and calls in them. What
 * stands in for the card keeps writing to every window that is open. */
#include "fuzz/far_end.h"

#include "link/tcp/rdma.h"

#include <stdlib.h>
#include <string.h>

#define OWN_PORTS 2
#define OWN_OFFERS 2
#define PORTS_LABEL 4
#define CALL_LABEL 5

/* Bits of a delivery's `card_mood`. */
#define REFUSES_PINS 1
#define HAS_NO_ROOM 2

struct plait_queue {
    plait_inbox inbox;
    bool is_stopped;
};

static plait_net *const net = &plait_the_net;
static plait_pin the_pin;
static uint8_t card_mood;

/* ---- In the place of the card --------------------------------------------------------------- */

plait_queue *__wrap_plait_queue_open(plait_adapter *adapter, unsigned route, void *owner);
plait_inbox *__wrap_plait_queue_inbox(plait_queue *queue);
bool __wrap_plait_queue_send(plait_queue *queue, uint8_t kind, const struct iovec *parts,
                             size_t count);
void __wrap_plait_queue_stop(plait_queue *queue);
plait_pin *__wrap_plait_gpu_memory_pin(plait_gpu_memory *memory, size_t port, const void *start,
                                       size_t bytes);
void __wrap_plait_pin_give(plait_pin *pin);
void __wrap_plait_rdma_close(plait_connection *connection, int cause);

/* So a call is read, and then refused. */
plait_queue *__wrap_plait_queue_open(plait_adapter *adapter, unsigned route, void *owner)
{
    (void)adapter;
    (void)route;
    (void)owner;
    return NULL;
}

plait_inbox *__wrap_plait_queue_inbox(plait_queue *queue)
{
    return &queue->inbox;
}

bool __wrap_plait_queue_send(plait_queue *queue, uint8_t kind, const struct iovec *parts,
                             size_t count)
{
    FUZZ_REQUIRE(kind == PLAIT_PACKET_GRANT && count == 1 && !queue->is_stopped);
    FUZZ_REQUIRE(parts[0].iov_len == sizeof(plait_grant));
    return (card_mood & HAS_NO_ROOM) == 0;
}

void __wrap_plait_queue_stop(plait_queue *queue)
{
    queue->is_stopped = true;
}

plait_pin *__wrap_plait_gpu_memory_pin(plait_gpu_memory *memory, size_t port, const void *start,
                                       size_t bytes)
{
    (void)memory;
    FUZZ_REQUIRE(port < OWN_PORTS && start != NULL && bytes <= PLAIT_STREAM_LONGEST_BYTES);
    if (card_mood & REFUSES_PINS) {
        return NULL;
    }
    the_pin.users++;
    return &the_pin;
}

void __wrap_plait_pin_give(plait_pin *pin)
{
    if (pin != NULL) {
        FUZZ_REQUIRE(pin == &the_pin && pin->users > 0);
        pin->users--;
    }
}

/* The connection is the target's own, and must not be freed. */
void __wrap_plait_rdma_close(plait_connection *connection, int cause)
{
    plait_rdma_sever(connection, cause);
    connection->phase = PLAIT_CONNECTION_CLOSED;
}

/* A window must lie on its fragment, which must still be wanted. */
static void write_to_window(const plait_landing *landing)
{
    const plait_intake *intake = &landing->intake;
    FUZZ_REQUIRE(intake->target != NULL);
    size_t offset = plait_fragment_offset(intake->frame.cut, intake->frame.fragment);
    unsigned char *start = (unsigned char *)intake->target->landing + offset;
    FUZZ_REQUIRE(landing->grant.window.address == (uintptr_t)start);
    FUZZ_REQUIRE(offset + intake->body_bytes <= intake->target->message.bytes);
    FUZZ_REQUIRE((intake->target->missing >> intake->frame.fragment & 1) != 0);
    start[0] = 0;
    start[intake->body_bytes - 1] = 0;
}

static void write_to_windows(const plait_rdma_connection *rdma)
{
    FUZZ_REQUIRE(rdma->landed <= rdma->answered && rdma->answered <= rdma->heard);
    FUZZ_REQUIRE(rdma->heard - rdma->landed <= PLAIT_MOST_OFFERS && rdma->granted <= rdma->offered);
    for (uint64_t number = rdma->landed; number < rdma->heard; number++) {
        const plait_landing *landing = &rdma->landings[number % PLAIT_MOST_OFFERS];
        if (landing->grant.kind == PLAIT_GRANT_WINDOW) {
            write_to_window(landing);
        }
    }
}

/* ---- The target ----------------------------------------------------------------------------- */

static bool deliver(far_end *self, size_t at, delivery how, const unsigned char *start)
{
    static unsigned char body[FAR_LONGEST_BYTES + UINT16_MAX];
    plait_connection *connection = &self->connections[at];
    for (size_t i = 0; i < FAR_CONNECTIONS; i++) {
        write_to_windows(self->connections[i].rdma);
    }
    card_mood = how.card_mood;
    memcpy(body, start, how.bytes);
    memset(body + how.bytes, 0, how.zeros);
    plait_inbox *inbox = &connection->rdma->queue->inbox;
    FUZZ_REQUIRE(plait_inbox_add(inbox, how.packet_kind, body, (size_t)how.bytes + how.zeros));
    plait_rdma_read_packets(connection);
    plait_rdma_send_grants(connection);
    return connection->phase != PLAIT_CONNECTION_CLOSED;
}

static void forget_ports(plait_remote *remote)
{
    FUZZ_REQUIRE(remote->rdma.port_count <= PLAIT_MOST_RDMA_PORTS);
    while (!plait_list_is_empty(&remote->rdma.pairings)) {
        plait_pairing *pairing = plait_list_take(&remote->rdma.pairings);
        FUZZ_REQUIRE(pairing->own_nic < OWN_PORTS && pairing->other_nic < remote->rdma.port_count);
        free(pairing);
    }
    free(remote->rdma.ports);
    remote->rdma.ports = NULL;
}

static void run(fuzz_input input)
{
    static plait_rdma_connection rdma[FAR_CONNECTIONS];
    plait_queue queues[FAR_CONNECTIONS] = {0};
    far_end self;
    net->adapters.count = OWN_PORTS;
    far_end_set_up(&self);
    for (size_t i = 0; i < FAR_CONNECTIONS; i++) {
        rdma[i] = (plait_rdma_connection){.queue = &queues[i], .offered = OWN_OFFERS};
        self.connections[i].rdma = &rdma[i];
    }
    far_end_play(&self, input, deliver);
    for (size_t i = 0; i < FAR_CONNECTIONS; i++) {
        write_to_windows(&rdma[i]);
        plait_rdma_sever(&self.connections[i], PLAIT_CAUSE_UNWANTED);
        plait_inbox_clear(&queues[i].inbox);
    }
    FUZZ_REQUIRE(the_pin.users == 0);
    forget_ports(self.remote);
    far_end_tear_down(&self);
}

/* ---- Seeds ---------------------------------------------------------------------------------- */

static void add_packet(far_script *seed, uint8_t connection, plait_packet_kind kind, uint16_t zeros)
{
    far_script_add(seed, (delivery){.zeros = zeros, .connection = connection, .packet_kind = kind},
                   "");
}

static void add_offer(far_script *seed, uint8_t connection, plait_frame frame)
{
    delivery how = {.connection = connection, .packet_kind = PLAIT_PACKET_OFFER};
    far_script_add_frame(seed, how, frame, "");
}

static void sow_each_kind(fuzz_sow *sow)
{
    far_script seed = {0};
    add_packet(&seed, 0, PLAIT_PACKET_HELLO, PLAIT_MOST_SHORT_BYTES);
    add_packet(&seed, 0, PLAIT_PACKET_GRANT, sizeof(plait_grant));
    add_offer(&seed, 0, far_fragment(0, 4096));
    add_offer(&seed, 0, far_fragment(1, 4096));
    far_script_add_frame(&seed, (delivery){.zeros = 8, .packet_kind = PLAIT_PACKET_BYTES},
                         far_fragment(2, 8), "");
    add_packet(&seed, 0, PLAIT_PACKET_WRITTEN, 0);
    add_packet(&seed, 0, PLAIT_PACKET_PART, 4000);
    add_packet(&seed, 0, PLAIT_PACKET_PART, 96);
    add_offer(&seed, 1, far_fragment(0, 4096));
    add_packet(&seed, 1, PLAIT_PACKET_WRITTEN, 0);
    sow(seed.start, seed.bytes);
}

/* The first connection has a window on a fragment that the second then brings in parts. */
static void sow_rival_offers(fuzz_sow *sow)
{
    far_script seed = {0};
    plait_frame frame = far_placed_fragment();
    add_offer(&seed, 0, frame);
    add_offer(&seed, 1, frame);
    add_packet(&seed, 1, PLAIT_PACKET_PART, PLAIT_CUT_UNIT_BYTES);
    add_packet(&seed, 0, PLAIT_PACKET_WRITTEN, 0);
    frame.fragment = 1;
    add_offer(&seed, 1, frame);
    add_packet(&seed, 1, PLAIT_PACKET_WRITTEN, 0);
    sow(seed.start, seed.bytes);
}

static void add_letter(far_script *seed, uint32_t number, uint64_t label, const void *letter,
                       uint16_t bytes)
{
    plait_frame frame = far_fragment(number, bytes);
    frame.is_letter = 1;
    frame.label = label;
    far_script_add_frame(seed, (delivery){.bytes = bytes, .packet_kind = PLAIT_PACKET_BYTES}, frame,
                         letter);
}

/* Ports, and then a call, an answer and a hanging up. */
static void sow_letters(fuzz_sow *sow)
{
    static const plait_ports_letter ports = {.count = 2,
                                             .cards = {{.name = "mlx5_0"}, {.name = "mlx5_1"}}};
    far_script seed = {0};
    add_letter(&seed, 0, PORTS_LABEL, &ports, sizeof ports);
    for (uint8_t topic = 0; topic < 3; topic++) {
        plait_call_letter call = {.key = 1, .topic = topic, .writers_port = 1, .is_fault = 1};
        add_letter(&seed, 1U + topic, CALL_LABEL, &call, sizeof call);
    }
    sow(seed.start, seed.bytes);
}

static void make_seeds(fuzz_sow *sow)
{
    sow_each_kind(sow);
    sow_rival_offers(sow);
    sow_letters(sow);
}

const fuzz_target fuzz_packets = {"packets", run, make_seeds, FAR_LONGEST_BYTES, 3000};
