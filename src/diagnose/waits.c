#include "diagnose/waits.h"

#include "diagnose/limits.h"
#include "diagnose/wording.h"

#include <stdlib.h>

/* A rank whose calls all take less than this is busy, and is not waiting for anybody. */
#define STUCK_NS (2 * PLAIT_SECOND)
#define FINAL_STUCK_NS (PLAIT_FINAL_WAIT_NS / 2)

static uint64_t stuck_ns(const plait_waits *waits)
{
    return waits->roll->final ? FINAL_STUCK_NS : STUCK_NS;
}

/* A thread may test a transfer for hours between other calls, and is held up only since its last.
 */
static uint64_t time_held_up(const plait_portrait *process, const plait_wait_portrait *wait)
{
    uint64_t since_ns = wait->since_ns;
    bool may_be_polled = wait->lane == PLAIT_HOST_TRANSFERS && since_ns != 0;
    for (size_t g = 0; may_be_polled && g < process->group_count; g++) {
        const plait_group_portrait *group = &process->groups[g];
        for (int l = 0; l < PLAIT_LANE_KIND_COUNT && group->thread == wait->blocked_thread; l++) {
            since_ns = plait_max(since_ns, group->lanes[l].latest.enqueued_ns);
        }
    }
    return plait_portrait_age(process, since_ns);
}

static void add_nodes(plait_waits *waits, const plait_group_seat *seat)
{
    for (size_t w = 0; w < seat->group->wait_count; w++) {
        const plait_wait_portrait *wait = &seat->group->waits[w];
        uint64_t waited_ns = plait_wait_holds_up(wait) ? time_held_up(seat->process, wait) : 0;
        if (waited_ns < stuck_ns(waits)) {
            continue;
        }
        plait_node *node = PLAIT_APPEND(waits->nodes, waits->node_count);
        if (plait_roll_check(waits->roll, node) != NULL) {
            *node = (plait_node){.seat = seat, .wait = wait, .waited_ns = waited_ns};
        }
    }
}

/* The first node of that seat or a later one. */
static size_t first_node_from(const plait_waits *waits, const plait_group_seat *seat)
{
    size_t low = 0;
    size_t high = waits->node_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (waits->nodes[middle].seat < seat) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

#define EACH_NODE_OF(index, waits, of_seat)              \
    for (size_t index = first_node_from(waits, of_seat); \
         (index) < (waits)->node_count && (waits)->nodes[index].seat == (of_seat); (index)++)

static void add_edge(plait_waits *waits, plait_edge_kind kind, const plait_group_seat *awaited,
                     size_t to)
{
    plait_edge *edge = PLAIT_APPEND(waits->edges, waits->edge_count);
    if (plait_roll_check(waits->roll, edge) != NULL) {
        *edge = (plait_edge){kind, awaited, to};
    }
}

static bool is_unreached(const plait_wait_portrait *wait)
{
    return plait_lane_is_gpu(wait->lane) && wait->call.started_ns == 0;
}

/* Whether `other`, a wait of the same rank, keeps `seat` from making or starting a call in `lane`.
 * A GPU call holds up later ones on its stream, and host calls if the program waits for that. */
static plait_edge_kind hindrance(const plait_group_seat *seat, plait_lane_kind lane,
                                 const plait_wait_portrait *other)
{
    if (plait_lane_is_gpu(other->lane)) {
        return plait_lane_is_gpu(lane) ? PLAIT_EDGE_NEEDS : PLAIT_EDGE_MAY_NEED;
    }
    if (other->blocked_thread == 0) {
        return PLAIT_EDGE_ABSENT;
    }
    return other->blocked_thread == seat->group->thread ? PLAIT_EDGE_NEEDS : PLAIT_EDGE_MAY_NEED;
}

/* The seat that the same rank has in its process's communicator number `index`, or null. Other
 * ranks in that process are no concern of its. */
static const plait_group_seat *other_seat(const plait_waits *waits, const plait_group_seat *seat,
                                          size_t index)
{
    const plait_group_portrait *group = &seat->process->groups[index];
    bool shares_thread = group->thread != 0 && group->thread == seat->group->thread;
    if (group->job_rank != seat->group->job_rank && !shares_thread) {
        return NULL;
    }
    return plait_roll_seat(waits->roll, group->identity, group->rank);
}

/* Such a rank has had no time to make its next call. */
static bool has_just_left_long_call(const plait_waits *waits, const plait_group_seat *seat)
{
    for (int l = 0; l < PLAIT_LANE_KIND_COUNT; l++) {
        const plait_call_portrait *call = &seat->group->lanes[l].latest;
        if (call->started_ns != 0 && call->ended_ns > call->started_ns &&
            call->ended_ns - call->started_ns >= stuck_ns(waits) &&
            plait_portrait_age(seat->process, call->ended_ns) < stuck_ns(waits)) {
            return true;
        }
    }
    return false;
}

/* Nor has one whose call has just failed. It is the casualty of a stall, and no cause. */
static bool has_just_failed(const plait_portrait *process)
{
    return process->failed_ns != 0 &&
           plait_portrait_age(process, process->failed_ns) < PLAIT_AFTERMATH_NS;
}

/* `seat` has not made the call in `lane` that somebody is waiting for. */
static void follow_absence(plait_waits *waits, const plait_group_seat *seat, plait_lane_kind lane)
{
    plait_edge_kind strongest = PLAIT_EDGE_ABSENT;
    bool is_excused = has_just_failed(seat->process);
    for (size_t g = 0; g < seat->process->group_count; g++) {
        const plait_group_seat *other = other_seat(waits, seat, g);
        if (other == NULL) {
            continue;
        }
        is_excused = is_excused || has_just_left_long_call(waits, other);
        EACH_NODE_OF (to, waits, other) {
            plait_edge_kind kind = hindrance(seat, lane, waits->nodes[to].wait);
            if (kind != PLAIT_EDGE_ABSENT) {
                add_edge(waits, kind, seat, to);
                strongest = kind < strongest ? kind : strongest;
            }
        }
    }
    if (strongest != PLAIT_EDGE_NEEDS && !is_excused) {
        add_edge(waits, strongest == PLAIT_EDGE_ABSENT ? strongest : PLAIT_EDGE_ENTANGLED, seat, 0);
    }
}

/* The call may lie behind one of Plait's that is running. If not, the stream is at fault. */
static void follow_stream(plait_waits *waits, const plait_group_seat *seat)
{
    size_t edges_before = waits->edge_count;
    for (size_t g = 0; g < seat->process->group_count; g++) {
        const plait_group_seat *other = other_seat(waits, seat, g);
        if (other == NULL) {
            continue;
        }
        EACH_NODE_OF (to, waits, other) {
            const plait_wait_portrait *wait = waits->nodes[to].wait;
            if (plait_lane_is_gpu(wait->lane) && !is_unreached(wait)) {
                add_edge(waits, PLAIT_EDGE_NEEDS, seat, to);
            }
        }
    }
    if (waits->edge_count == edges_before) {
        add_edge(waits, PLAIT_EDGE_STALLED, seat, 0);
    }
}

static bool follow_lane(plait_waits *waits, const plait_group_seat *seat, plait_lane_kind lane,
                        plait_edge_kind kind)
{
    EACH_NODE_OF (to, waits, seat) {
        if (waits->nodes[to].wait->lane == lane) {
            add_edge(waits, kind, seat, to);
            return true;
        }
    }
    return false;
}

static bool has_started(const plait_group_seat *seat, const plait_wait_portrait *wait)
{
    return seat->group->lanes[wait->lane].started >= wait->call.number;
}

static void follow_laggard(plait_waits *waits, const plait_group_seat *seat,
                           const plait_wait_portrait *wait)
{
    if (!follow_lane(waits, seat, wait->lane, PLAIT_EDGE_NEEDS) &&
        seat->group->lanes[wait->lane].enqueued < wait->call.number) {
        follow_absence(waits, seat, wait->lane);
    }
}

/* On the host, a rank in a collective with a root need not wait for all the others. */
static bool needs_everyone(const plait_wait_portrait *wait)
{
    return wait->lane == PLAIT_GPU_COLLECTIVES || wait->call.peer < 0 ||
           !plait_collective_has_root((plait_collective)wait->call.signature.collective);
}

static bool is_same_meeting(const plait_node *a, const plait_node *b)
{
    return a->seat->group->identity == b->seat->group->identity && a->wait->lane == b->wait->lane &&
           a->wait->call.number == b->wait->call.number && needs_everyone(b->wait) &&
           !is_unreached(b->wait);
}

/* The node of a collective that has waited longest speaks for all in it, so that thousands of ranks
 * that wait for thousands do not make millions of edges. */
static size_t find_speaker(plait_waits *waits, size_t index)
{
    const plait_node *node = &waits->nodes[index];
    if (node->speaker != 0) {
        return node->speaker - 1;
    }
    /* This is the first node of its collective, or it would have been told. */
    size_t speaker = index;
    size_t end = index;
    uint64_t identity = node->seat->group->identity;
    for (; end < waits->node_count && waits->nodes[end].seat->group->identity == identity; end++) {
        if (is_same_meeting(node, &waits->nodes[end]) &&
            waits->nodes[end].waited_ns > waits->nodes[speaker].waited_ns) {
            speaker = end;
        }
    }
    for (size_t i = index; i < end; i++) {
        if (is_same_meeting(node, &waits->nodes[i])) {
            waits->nodes[i].speaker = 1 + speaker;
        }
    }
    return speaker;
}

static void follow_all_laggards(plait_waits *waits, const plait_node *node)
{
    const plait_group_seat *first = node->seat;
    while (first > waits->roll->seats && first[-1].group->identity == first->group->identity) {
        first--;
    }
    const plait_group_seat *end = plait_roll_group_end(waits->roll, first);
    for (const plait_group_seat *seat = first; seat < end; seat++) {
        if (!has_started(seat, node->wait)) {
            follow_laggard(waits, seat, node->wait);
        }
    }
}

static void follow_rooted(plait_waits *waits, const plait_group_seat *peer,
                          const plait_wait_portrait *wait)
{
    if (has_started(peer, wait)) {
        follow_lane(waits, peer, wait->lane, PLAIT_EDGE_MAY_NEED);
    } else {
        follow_laggard(waits, peer, wait);
    }
}

/* Whether the two transfers would meet, but for their tags. */
static bool face_each_other(const plait_node *node, const plait_wait_portrait *other)
{
    return other->lane == node->wait->lane &&
           other->call.signature.collective != node->wait->call.signature.collective &&
           (other->call.peer == node->seat->group->rank || other->call.peer < 0);
}

static bool are_counterparts(const plait_node *node, const plait_wait_portrait *other)
{
    const plait_call_portrait *own = &node->wait->call;
    bool tags_agree = own->tag == other->call.tag || own->tag < 0 || other->call.tag < 0 ||
                      other->lane == PLAIT_GPU_TRANSFERS;
    return tags_agree && face_each_other(node, other);
}

/* Whether `peer` is getting through more transfers than its portrait shows, and the node's
 * counterpart may be among those. Its samples say so, unless there was no room for them all. */
static bool works_off_backlog(const plait_waits *waits, const plait_node *node,
                              const plait_group_seat *peer)
{
    const plait_lane_portrait *lane = &peer->group->lanes[PLAIT_HOST_TRANSFERS];
    uint64_t shown = 0;
    bool is_moving = true;
    bool has_some_for_node = false;
    for (size_t w = 0; w < peer->group->wait_count; w++) {
        const plait_wait_portrait *wait = &peer->group->waits[w];
        if (wait->lane == PLAIT_HOST_TRANSFERS) {
            shown++;
            is_moving &= plait_portrait_age(peer->process, wait->since_ns) < stuck_ns(waits);
            has_some_for_node |= face_each_other(node, wait);
        }
    }
    return is_moving && lane->enqueued > lane->ended + shown &&
           (has_some_for_node || shown >= 2 * PLAIT_TRANSFERS_SHOWN);
}

static void follow_transfer(plait_waits *waits, const plait_node *node,
                            const plait_group_seat *peer)
{
    EACH_NODE_OF (to, waits, peer) {
        if (are_counterparts(node, waits->nodes[to].wait) && is_unreached(waits->nodes[to].wait)) {
            add_edge(waits, PLAIT_EDGE_NEEDS, peer, to);
            return;
        }
    }
    for (size_t w = 0; w < peer->group->wait_count; w++) {
        if (are_counterparts(node, &peer->group->waits[w])) {
            return;
        }
    }
    if (node->wait->lane != PLAIT_HOST_TRANSFERS || !works_off_backlog(waits, node, peer)) {
        follow_absence(waits, peer, node->wait->lane);
    }
}

/* If all ranks have made the call then its data is moving, however slowly, and it gets no edges. */
static void add_edges(plait_waits *waits, size_t index)
{
    const plait_node *node = &waits->nodes[index];
    const plait_wait_portrait *wait = node->wait;
    const plait_group_seat *peer =
        plait_roll_seat(waits->roll, node->seat->group->identity, wait->call.peer);
    if (is_unreached(wait)) {
        follow_stream(waits, node->seat);
        return;
    }
    if (peer == NULL && wait->call.peer >= 0 && wait->awaited.process_id != 0) {
        add_edge(waits, PLAIT_EDGE_UNKNOWN, NULL, 0);
    }
    if (!plait_lane_is_collective(wait->lane)) {
        if (peer != NULL && !wait->matched) {
            follow_transfer(waits, node, peer);
        }
    } else if (needs_everyone(wait)) {
        size_t speaker = find_speaker(waits, index);
        if (speaker == index) {
            follow_all_laggards(waits, node);
        } else {
            add_edge(waits, PLAIT_EDGE_JOINS, waits->nodes[speaker].seat, speaker);
        }
    } else if (peer != NULL) {
        follow_rooted(waits, peer, wait);
    }
}

void plait_waits_build(plait_waits *waits, plait_roll *roll)
{
    *waits = (plait_waits){.roll = roll};
    for (size_t i = 0; i < roll->seat_count; i++) {
        add_nodes(waits, &roll->seats[i]);
    }
    for (size_t i = 0; i < waits->node_count; i++) {
        waits->nodes[i].first_edge = waits->edge_count;
        add_edges(waits, i);
        waits->nodes[i].end_edge = waits->edge_count;
    }
}

void plait_waits_free(plait_waits *waits)
{
    free(waits->nodes);
    free(waits->edges);
}

typedef struct visit {
    size_t depth; /* 1 + its place on the trail, while it is there. */
    size_t edges_tried;
    bool is_done;
} visit;

/* The next node to try from the end of the trail, or the count of nodes if there is none. */
static size_t next_step(const plait_waits *waits, visit *visits, size_t from, uint64_t least_ns)
{
    const plait_node *node = &waits->nodes[from];
    while (node->first_edge + visits[from].edges_tried < node->end_edge) {
        const plait_edge *edge = &waits->edges[node->first_edge + visits[from].edges_tried++];
        if ((edge->kind == PLAIT_EDGE_NEEDS || edge->kind == PLAIT_EDGE_JOINS) &&
            waits->nodes[edge->to].waited_ns >= least_ns && !visits[edge->to].is_done) {
            return edge->to;
        }
    }
    return waits->node_count;
}

static size_t search_from(const plait_waits *waits, visit *visits, size_t start, uint64_t least_ns,
                          size_t *trail)
{
    size_t length = 0;
    trail[length++] = start;
    visits[start].depth = length;
    while (length > 0) {
        size_t next = next_step(waits, visits, trail[length - 1], least_ns);
        if (next == waits->node_count) {
            visits[trail[--length]].is_done = true;
        } else if (visits[next].depth == 0) {
            trail[length++] = next;
            visits[next].depth = length;
        } else {
            size_t lead_in = visits[next].depth - 1;
            for (size_t i = lead_in; i < length; i++) {
                trail[i - lead_in] = trail[i];
            }
            return length - lead_in;
        }
    }
    return 0;
}

size_t plait_waits_find_cycle(const plait_waits *waits, uint64_t least_ns, size_t *cycle)
{
    visit *visits = plait_roll_check(waits->roll, calloc(waits->node_count + 1, sizeof *visits));
    size_t length = 0;
    for (size_t i = 0; visits != NULL && i < waits->node_count && length == 0; i++) {
        if (!visits[i].is_done && waits->nodes[i].waited_ns >= least_ns) {
            length = search_from(waits, visits, i, least_ns, cycle);
        }
    }
    free(visits);
    return length;
}
