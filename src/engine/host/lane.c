#include "engine/host/lane.h"

#include "control/membership.h"

#include <stdlib.h>

static plait_channel channel_to(const plait_host_lane *lane, int peer, size_t port_offset)
{
    const char *room = plait_watch_room_of(lane->watch, peer);
    const plait_port *other = (const plait_port *)(room + port_offset);
    size_t own_beacon_at = plait_port_beacon_offset(lane->size, peer);
    size_t other_beacon_at = plait_port_beacon_offset(lane->size, lane->rank);
    return (plait_channel){
        .own = &lane->port->slots[peer],
        .other = &other->slots[lane->rank],
        .other_port = other,
        .peer = plait_watch_peer(lane->watch, peer),
        .distance.own_beacon = (plait_beacon *)((char *)lane->port + own_beacon_at),
        .distance.other_beacon = (const plait_beacon *)((const char *)other + other_beacon_at),
    };
}

plait_status plait_host_lane_open(plait_host_lane *lane, const plait_team *team, size_t port_offset,
                                  const plait_lane_methods *methods)
{
    const uint64_t *settings = team->settings.value;
    PLAIT_TRY(plait_loops_select((plait_simd)settings[PLAIT_SETTING_SIMD], &lane->loops));
    lane->channels = calloc((size_t)team->size, sizeof *lane->channels);
    if (lane->channels == NULL) {
        return plait_fail_memory("a communicator's channels");
    }
    lane->rank = team->rank;
    lane->size = team->size;
    lane->watch = team->watch;
    lane->alarm = plait_watch_alarm_of(team->watch, team->rank);
    lane->stores = (plait_stores_choice)settings[PLAIT_SETTING_STORES];
    lane->port = (plait_port *)((char *)plait_watch_own_room(team->watch) + port_offset);
    lane->lane.methods = methods;
    lane->lane.sleepers = &lane->port->sleepers;
    lane->lane.crowded = team->crowded;
    for (int peer = 0; peer < team->size; peer++) {
        lane->channels[peer] = channel_to(lane, peer, port_offset);
    }
    return PLAIT_OK;
}

void plait_host_lane_close(plait_host_lane *lane)
{
    free(lane->channels);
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

void plait_job_check_deadline(plait_host_lane *lane, plait_job *job, int awaited, uint64_t now_ns)
{
    if (job->since_ns == 0) {
        job->since_ns = now_ns;
    }
    uint64_t waited_ns = now_ns - job->since_ns;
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

void plait_job_queue_remove(plait_job_queue *queue, plait_job *previous, plait_job *job)
{
    if (previous == NULL) {
        queue->first = job->next;
    } else {
        previous->next = job->next;
    }
    if (queue->last == job) {
        queue->last = previous;
    }
}

void plait_job_queue_fail(plait_job_queue *queue)
{
    while (queue->first != NULL) {
        plait_job *job = queue->first;
        plait_job_queue_remove(queue, NULL, job);
        plait_task_finish(&job->task, true);
    }
}
