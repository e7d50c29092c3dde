/* How streams begin and end. One that closes tells the other end, if that has sent it anything, so
 * that the messages kept there can go. */
#include "link/tcp/state.h"

#include "base/error.h"

#include <stdlib.h>

/* A frame that comes after so many more streams have ended only wastes some memory. */
#define MOST_GRAVES 4096
#define GRAVES_AT_A_TIME 16

static plait_net *const net = &plait_the_net;

static bool is_same(plait_stream_name a, plait_stream_name b)
{
    return a.communicator == b.communicator && a.lane == b.lane && a.own_rank == b.own_rank &&
           a.other_rank == b.other_rank;
}

void plait_stream_start(plait_stream *stream, plait_remote *remote, plait_stream_name name)
{
    stream->remote = remote;
    stream->name = name;
    stream->release = (plait_piece){.parcel.bytes = sizeof(plait_frame), .stream = stream};
    plait_list_start(&stream->outgoing);
    plait_list_start(&stream->incoming);
}

/* It has all streams of that remote and communicator, and maybe others. */
plait_stream **plait_stream_bucket(const plait_remote *remote, uint64_t communicator)
{
    return &net->streams[plait_mix(remote->card.process_id, communicator) % PLAIT_STREAM_BUCKETS];
}

plait_stream *plait_stream_find(plait_remote *remote, plait_stream_name name)
{
    plait_stream *stream = *plait_stream_bucket(remote, name.communicator);
    while (stream != NULL && (stream->remote != remote || !is_same(stream->name, name))) {
        stream = stream->next_in_bucket;
    }
    return stream;
}

static void unlist(plait_stream *stream)
{
    plait_stream **link = plait_stream_bucket(stream->remote, stream->name.communicator);
    while (*link != stream) {
        link = &(*link)->next_in_bucket;
    }
    *link = stream->next_in_bucket;
    plait_link_remove(&stream->link);
}

plait_stream *plait_stream_make(plait_remote *remote, plait_stream_name name)
{
    plait_stream *stream = calloc(1, sizeof *stream);
    if (stream != NULL) {
        plait_stream **bucket = plait_stream_bucket(remote, name.communicator);
        plait_stream_start(stream, remote, name);
        stream->next_in_bucket = *bucket;
        *bucket = stream;
        plait_list_prepend(&remote->streams, &stream->link);
        remote->unopened_count++;
    }
    return stream;
}

static plait_grave *find_grave(const plait_graveyard *yard, plait_stream_name name)
{
    for (size_t i = 0; i < plait_min(yard->count, MOST_GRAVES); i++) {
        if (is_same(yard->graves[i].name, name)) {
            return &yard->graves[i];
        }
    }
    return NULL;
}

static void dig_grave(plait_graveyard *yard, plait_grave grave)
{
    if (yard->count < MOST_GRAVES && yard->count % GRAVES_AT_A_TIME == 0) {
        plait_grave *graves =
            realloc(yard->graves, (yard->count + GRAVES_AT_A_TIME) * sizeof *graves);
        if (graves == NULL) {
            return;
        }
        yard->graves = graves;
    }
    yard->graves[yard->count++ % MOST_GRAVES] = grave;
}

static plait_stream_name lane_of(plait_stream_name name)
{
    name.other_rank = 0;
    return name;
}

bool plait_stream_answer_if_buried(plait_remote *remote, plait_stream_name name)
{
    plait_grave *grave = find_grave(&remote->graveyard, name);
    if (grave != NULL) {
        grave->told = grave->told || plait_remote_tell_closed(remote, name, 0, false);
        return true;
    }
    if (find_grave(&net->buried_lanes, lane_of(name)) == NULL) {
        return false;
    }
    bool told = plait_remote_tell_closed(remote, name, 0, false);
    dig_grave(&remote->graveyard, (plait_grave){name, told});
    return true;
}

void plait_stream_wind_up(plait_stream *stream)
{
    plait_remote *remote = stream->remote;
    if (stream->phase != PLAIT_STREAM_CLOSED) {
        return;
    }
    if (stream->has_heard && !stream->close_told) {
        stream->close_told = plait_remote_tell_closed(remote, stream->name, stream->released_here,
                                                      plait_stream_owes_awaited_release(stream));
    }
    /* Without the letter, the stream stays for the sake of its last release. */
    bool owes_word = stream->has_heard && !stream->close_told && !plait_remote_has_ended(remote);
    if (plait_list_is_empty(&stream->outgoing) && !owes_word) {
        plait_scheduler_withdraw(&remote->scheduler, &stream->release.parcel);
        dig_grave(&remote->graveyard, (plait_grave){stream->name, stream->close_told});
        unlist(stream);
        free(stream->roomy_berths);
        free(stream);
    }
}

plait_status plait_stream_open(plait_remote *remote, plait_stream_name name, plait_stream **stream)
{
    plait_net_lock();
    *stream = plait_stream_find(remote, name);
    if (*stream == NULL) {
        *stream = plait_stream_make(remote, name);
    }
    if (*stream != NULL) {
        plait_stream_enter_phase(*stream, PLAIT_STREAM_OPEN);
    }
    plait_net_unlock();
    return *stream != NULL ? PLAIT_OK : plait_fail_memory("a stream to another host");
}

void plait_stream_revoke(plait_stream *stream)
{
    plait_net_lock();
    plait_stream_enter_phase(stream, PLAIT_STREAM_REVOKED);
    stream->release_is_awaited = false;
    plait_stream_stop_sending(stream);
    plait_stream_stop_receiving(stream);
    plait_net_unlock();
}

static void close_stream(plait_stream *stream)
{
    plait_stream_enter_phase(stream, PLAIT_STREAM_CLOSED);
    plait_stream_stop_receiving(stream);
    while (!plait_list_is_empty(&stream->incoming)) {
        plait_incoming_free(plait_list_take(&stream->incoming));
    }
    plait_stream_wind_up(stream);
}

void plait_stream_close(plait_stream *stream)
{
    if (stream != NULL) {
        plait_net_lock();
        close_stream(stream);
        plait_net_unlock();
    }
}

void plait_remote_close_unopened(plait_remote *remote)
{
    PLAIT_EACH (plait_stream, stream, &remote->streams) {
        if (stream->phase == PLAIT_STREAM_UNOPENED) {
            close_stream(stream);
        }
    }
}

static void close_unopened_of(const plait_remote *remote, plait_stream_name lane)
{
    plait_stream *next = *plait_stream_bucket(remote, lane.communicator);
    while (next != NULL) {
        plait_stream *stream = next;
        next = stream->next_in_bucket;
        if (stream->remote == remote && stream->phase == PLAIT_STREAM_UNOPENED &&
            is_same(lane_of(stream->name), lane)) {
            close_stream(stream);
        }
    }
}

void plait_streams_bury(plait_stream_name name)
{
    plait_stream_name lane = lane_of(name);
    plait_net_lock();
    dig_grave(&net->buried_lanes, (plait_grave){.name = lane});
    for (size_t i = 0; i < PLAIT_REMOTE_BUCKETS; i++) {
        for (plait_remote *remote = net->remotes[i]; remote; remote = remote->next_in_bucket) {
            close_unopened_of(remote, lane);
        }
    }
    plait_net_unlock();
}
