/* One path between any two hosts, with the connections that link/tcp/dialler.c would open on it: a
 * carrier from each end that speaks before it hears, a lookout if either end watches, and a second
 * carrier and a lookout once bulk has passed. */
#include "scale/sim/link.h"

#include "link/tcp/stream_state.h"
#include "scale/sim/sockets.h"
#include "support/random.h"

#include <string.h>

#define RANK_BITS 20
#define LINK_ID 2

/* TCP's handshake and Plait's. */
#define OPENING_NS (5 * MODEL_LATENCY_NS + 2 * MODEL_CONNECTION_NS)

/* A lookout closes, and a new call is refused. */
#define KILLING_NOTICED_NS (3 * MODEL_LATENCY_NS)

#define WIDEN_AFTER_BYTES PLAIT_MIB
#define WIDE_CARRIERS 2

/* What both ends share. */
typedef struct pairing {
    uint64_t open_ns; /* 0 until it is dialled, and SIM_NEVER if that is not answered. */
    int carriers;
    int lookouts;
    size_t bulk_bytes;
} pairing;

struct plait_remote {
    plait_remote *next;
    sim_process *owner;
    plait_remote *twin; /* The owner, as the other process knows it. */
    pairing *shared;
    bool has_sent;
    uint64_t heard_bytes;
    uint64_t last_arrival_ns;
    int letters_under_way;
};

typedef struct envelope {
    struct envelope *next;
    plait_remote *sender; /* As its reader knows that. */
    size_t bytes;
    unsigned char content[];
} envelope;

typedef struct station {
    plait_remote *remotes;
    envelope *first;
    envelope *last;
    sim_socket *bell;
} station;

static station *stations; /* By rank. */

void sim_link_open(void)
{
    stations = sim_alloc((size_t)world.size * sizeof *stations);
}

uint64_t sim_id_of(const sim_process *process, uint64_t kind)
{
    return (random_of(kind, (uint64_t)process->rank) | 1) << RANK_BITS | (uint64_t)process->rank;
}

sim_process *sim_process_with(uint64_t id)
{
    return &world.processes[id % (1 << RANK_BITS)];
}

/* It has as much to tell it from the others as a real one: an id, a port and an address. */
plait_net_address sim_link_listen(void)
{
    plait_net_address address = {.process_id = sim_id_of(world.current, LINK_ID)};
    uint16_t port = (uint16_t)random_next(&world.seed);
    plait_ip ip = sim_host_ip(world.current->host);
    memcpy(address.opaque, &port, sizeof port);
    memcpy(address.opaque + 2 * sizeof port, &ip, sizeof ip);
    sim_gauge_move(&world.current->sockets, 1);
    return address;
}

/* ---- Remotes ---- */

static sim_process *other_of(const plait_remote *remote)
{
    return remote->twin->owner;
}

static plait_remote *add_remote(sim_process *owner, pairing *shared)
{
    plait_remote *made = sim_alloc(sizeof *made);
    *made = (plait_remote){stations[owner->rank].remotes, owner, .shared = shared};
    stations[owner->rank].remotes = made;
    return made;
}

plait_status plait_remote_get(const plait_net_address *address, const plait_secret *secret,
                              plait_remote **remote)
{
    (void)secret;
    sim_process *other = sim_process_with(address->process_id);
    plait_remote *found = stations[world.current->rank].remotes;
    while (found != NULL && other_of(found) != other) {
        found = found->next;
    }
    if (found == NULL) {
        found = add_remote(world.current, sim_alloc(sizeof(pairing)));
        found->twin = add_remote(other, found->shared);
        found->twin->twin = found;
    }
    *remote = found;
    return PLAIT_OK;
}

void plait_remote_hold(plait_remote *remote)
{
    (void)remote;
}

void plait_remote_put(plait_remote *remote)
{
    (void)remote;
}

static bool is_reachable(const plait_remote *remote)
{
    return sim_is_running(other_of(remote)) &&
           sim_cut_ns(remote->owner, other_of(remote)) == SIM_NEVER;
}

static void dial(plait_remote *remote, int *connections)
{
    ++*connections;
    sim_spend(MODEL_CONNECTION_NS, 0);
    sim_gauge_move(&remote->owner->sockets, 1);
    sim_gauge_move(&other_of(remote)->sockets, 1);
    if (remote->shared->open_ns == 0) {
        remote->shared->open_ns = is_reachable(remote) ? sim_now_ns() + OPENING_NS : SIM_NEVER;
    }
}

void plait_remote_watch(plait_remote *remote)
{
    if (remote->shared->lookouts == 0) {
        dial(remote, &remote->shared->lookouts);
    }
}

/* The model's connections open without a greeting. */
bool plait_remote_is_yet_to_greet(const plait_remote *remote)
{
    (void)remote;
    return false;
}

plait_remote_state plait_remote_state_of(const plait_remote *remote)
{
    const sim_process *other = other_of(remote);
    uint64_t now_ns = sim_now_ns();
    uint64_t cut_ns = sim_cut_ns(remote->owner, other);
    if (remote->shared->open_ns == 0) {
        return PLAIT_REMOTE_UNTRIED;
    }
    if (now_ns < remote->shared->open_ns) {
        return PLAIT_REMOTE_CONNECTING;
    }
    if (cut_ns != SIM_NEVER) {
        return now_ns < cut_ns + MODEL_CUT_NOTICED_NS ? PLAIT_REMOTE_UP : PLAIT_REMOTE_DOWN;
    }
    bool has_ended = other->is_killed && now_ns >= other->stopped_ns + KILLING_NOTICED_NS;
    return has_ended ? PLAIT_REMOTE_KILLED : PLAIT_REMOTE_UP;
}

bool plait_remote_has_surely_ended(const plait_remote *remote)
{
    return plait_remote_state_of(remote) == PLAIT_REMOTE_KILLED;
}

uint64_t plait_remote_bytes_heard(const plait_remote *remote)
{
    return remote->heard_bytes;
}

void plait_remote_describe_trouble(const plait_remote *remote, plait_text *text)
{
    plait_text_add(text, "%s (no answer)", plait_ip_text(sim_host_ip(other_of(remote)->host)).text);
}

/* ---- Messages ---- */

static uint64_t carry(plait_remote *remote, size_t bytes, sim_traffic *sent)
{
    pairing *shared = remote->shared;
    if (!remote->has_sent && remote->heard_bytes == 0) {
        dial(remote, &shared->carriers);
        remote->last_arrival_ns = sim_now_ns() + OPENING_NS;
    }
    remote->has_sent = true;
    sim_spend(MODEL_MESSAGE_NS, bytes);
    if (!is_reachable(remote)) {
        return SIM_NEVER;
    }
    uint64_t arrival_ns = sim_carry(other_of(remote)->host, bytes, sent);
    remote->last_arrival_ns = plait_max(remote->last_arrival_ns, arrival_ns);
    return remote->last_arrival_ns;
}

static void hear_data(void *subject)
{
    ((plait_remote *)subject)->heard_bytes++;
}

/* Only the first message is a sign of life, which saves an event for each of the others. */
uint64_t sim_link_carry(plait_remote *remote, size_t bytes)
{
    pairing *shared = remote->shared;
    bool is_first = !remote->has_sent;
    uint64_t arrival_ns = carry(remote, bytes, &world.current->data);
    if (is_first && arrival_ns != SIM_NEVER) {
        sim_schedule(arrival_ns, hear_data, remote->twin);
    }
    shared->bulk_bytes += bytes >= PLAIT_BULK_BYTES ? bytes : 0;
    if (shared->bulk_bytes >= WIDEN_AFTER_BYTES) {
        plait_remote_watch(remote);
        if (shared->carriers < WIDE_CARRIERS) {
            dial(remote, &shared->carriers);
        }
    }
    return arrival_ns;
}

static void deliver(void *subject)
{
    envelope *sent = subject;
    station *reader = &stations[sent->sender->owner->rank];
    sent->sender->heard_bytes += sent->bytes;
    sent->sender->twin->letters_under_way--;
    *(reader->first == NULL ? &reader->first : &reader->last->next) = sent;
    reader->last = sent;
    sim_socket_ring(reader->bell);
}

bool plait_remote_send_letter(plait_remote *remote, const void *letter, size_t bytes)
{
    if (bytes > PLAIT_LETTER_BYTES || remote->letters_under_way >= PLAIT_LETTER_DEPTH / 2) {
        return false;
    }
    remote->letters_under_way++;
    uint64_t arrival_ns = carry(remote, bytes, &world.current->control);
    if (arrival_ns != SIM_NEVER) {
        envelope *sent = sim_alloc(sizeof *sent + bytes);
        *sent = (envelope){.sender = remote->twin, .bytes = bytes};
        memcpy(sent->content, letter, bytes);
        sim_schedule(arrival_ns, deliver, sent);
    }
    return true;
}

void plait_net_ring_for_letters(int event_fd)
{
    stations[world.current->rank].bell = sim_socket_at(event_fd);
}

size_t plait_net_take_letter(void *letter, plait_remote **sender)
{
    station *own = &stations[world.current->rank];
    envelope *taken = own->first;
    if (taken == NULL) {
        return 0;
    }
    size_t bytes = taken->bytes;
    own->first = taken->next;
    *sender = taken->sender;
    memcpy(letter, taken->content, bytes);
    sim_spend(MODEL_MESSAGE_NS, bytes);
    sim_free(taken);
    return bytes;
}

/* ---- With one path there is none to fail over to, and no rank leaves. ---- */

bool plait_net_portray_paths(struct plait_portrait *portrait, bool troubled_only)
{
    (void)portrait;
    (void)troubled_only;
    return true;
}

uint64_t plait_net_path_news(void)
{
    return 0;
}

void plait_net_flush(uint64_t communicator, uint64_t deadline_ns)
{
    (void)communicator;
    (void)deadline_ns;
}
