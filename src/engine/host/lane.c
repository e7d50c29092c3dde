#include "engine/host/lane.h"

#include "control/membership.h"
#include "engine/host/wire.h"
#include "reduce/string_copy.h"

#include <stdlib.h>

/* A port has a slot for each rank of the island, and a rank's room has a port for each lane. */
static size_t port_offset(const plait_host_lane *lane)
{
    int island = lane->atlas->island_of[lane->rank];
    return lane->number * plait_port_bytes(plait_island_size(lane->atlas, island));
}

static plait_channel channel_to(const plait_host_lane *lane, int peer)
{
    const plait_atlas *atlas = lane->atlas;
    int slots = plait_island_size(atlas, atlas->island_of[peer]);
    int own_slot = atlas->position[peer];
    int other_slot = atlas->position[lane->rank];
    char *own = (char *)lane->port;
    const char *other = (const char *)plait_watch_room_of(lane->watch, peer) + port_offset(lane);
    return (plait_channel){
        .own = &lane->port->slots[own_slot],
        .other = &((const plait_port *)other)->slots[other_slot],
        .other_port = (const plait_port *)other,
        .peer = plait_watch_peer(lane->watch, peer),
        .distance.own_beacon = (plait_beacon *)(own + plait_port_beacon_offset(slots, own_slot)),
        .distance.other_beacon =
            (const plait_beacon *)(other + plait_port_beacon_offset(slots, other_slot)),
    };
}

static plait_stores_choice choose_stores(plait_stores_choice wanted)
{
    bool is_moot = wanted == PLAIT_STORES_AUTO && !plait_streaming_suits_far_readers();
    return is_moot ? PLAIT_STORES_PLAIN : wanted;
}

plait_status plait_host_lane_open(plait_host_lane *lane, const plait_team *team,
                                  plait_lane_number number, const plait_lane_methods *methods)
{
    const uint64_t *settings = team->settings.value;
    PLAIT_TRY(plait_loops_select((plait_simd)settings[PLAIT_SETTING_SIMD], &lane->loops));
    lane->copies_strings = plait_string_copy_is_quicker(lane->loops);
    lane->channels = calloc((size_t)team->size, sizeof *lane->channels);
    lane->lane.networked = team->atlas->island_count > 1;
    if (lane->lane.networked) {
        lane->wires = calloc((size_t)team->size, sizeof *lane->wires);
    }
    if (lane->channels == NULL || (lane->lane.networked && lane->wires == NULL)) {
        return plait_fail_memory("a communicator's channels");
    }
    lane->rank = team->rank;
    lane->size = team->size;
    lane->watch = team->watch;
    lane->atlas = team->atlas;
    lane->number = number;
    lane->alarm = plait_watch_alarm_of(team->watch, team->rank);
    lane->stores = choose_stores((plait_stores_choice)settings[PLAIT_SETTING_STORES]);
    lane->tuning =
        number < PLAIT_HOST_LANE_COUNT ? &team->tuning : &plait_untuned; /* The relay's. */
    lane->port = (plait_port *)((char *)plait_watch_own_room(team->watch) + port_offset(lane));
    lane->lane.methods = methods;
    lane->lane.sleepers = &lane->port->sleepers;
    lane->lane.crowded = team->crowded;
    lane->lane.logbook.size = team->size;
    lane->lane.logbook.counts = settings[PLAIT_SETTING_STATS] != PLAIT_STATS_OFF;
    for (int peer = 0; peer < team->size; peer++) {
        if (plait_atlas_is_local(team->atlas, team->rank, peer)) {
            lane->channels[peer] = channel_to(lane, peer);
        }
    }
    return PLAIT_OK;
}

void plait_host_lane_close(plait_host_lane *lane)
{
    plait_logbook_close(&lane->lane.logbook);
    free(lane->channels);
    free(lane->wires);
}

plait_outcome plait_host_lane_break(plait_host_lane *lane, plait_status status)
{
    plait_watch_fail(lane->watch, status);
    return PLAIT_BROKEN;
}

void plait_host_lane_miss(const plait_host_lane *lane, int rank)
{
    if (!plait_watch_calls_differ(lane->watch)) {
        plait_watch_fail_gone(lane->watch, rank);
    }
}

/* A receive that is posted for later keeps nobody waiting. */
void plait_job_note_wait(plait_host_lane *lane, plait_job *job, int awaited, uint64_t now_ns)
{
    plait_line *line = job->task.line;
    if (job->seen_ns == 0) {
        PLAIT_POKE(line->seen_ns, now_ns);
    } else if (lane->number == PLAIT_LANE_COLLECTIVES ||
               plait_line_blocked_thread(line, now_ns) != 0) {
        plait_peer_count *peer = plait_logbook_peer(&lane->lane.logbook, awaited);
        if (peer != NULL) {
            plait_count_up(&peer->awaited_ns, now_ns - job->seen_ns);
        }
    }
    job->seen_ns = now_ns;
}

void plait_job_check_deadline(plait_host_lane *lane, plait_job *job, int awaited, uint64_t now_ns)
{
    if (job->since_ns == 0) {
        job->since_ns = now_ns;
    }
    uint64_t waited_ns = now_ns - job->since_ns;
    if (lane->wires != NULL) {
        plait_watch_note_wait(lane->watch, awaited, waited_ns, job->call->timeout_ns);
    }
    if (waited_ns >= job->call->timeout_ns && !plait_watch_calls_differ(lane->watch)) {
        plait_watch_fail_deadline(lane->watch, &job->call->signature, awaited, waited_ns);
    }
}

void plait_job_queue_add(plait_job_queue *queue, plait_job *job)
{
    job->next = NULL;
    if (queue->first == NULL) {
        queue->first = job;
    } else {
        queue->last->next = job;
    }
    queue->last = job;
}

plait_job *plait_job_queue_take(plait_job_queue *queue)
{
    plait_job *job = queue->first;
    if (job != NULL) {
        queue->first = job->next;
    }
    return job;
}

void plait_job_queue_fail(plait_job_queue *queue)
{
    while (queue->first != NULL) {
        plait_task_finish(&plait_job_queue_take(queue)->task, true);
    }
}
