#include "control/census.h"

#include "base/system.h"
#include "control/courier.h"
#include "control/mesh.h"
#include "control/painting.h"
#include "diagnose/packing.h"
#include "link/shm/handout.h"
#include "record/format.h"

#include <stdlib.h>
#include <string.h>

#define MOST_ERRANDS 32
#define LARGEST_REPLY_BYTES (64 * PLAIT_MIB)

/* Time for the call of a rival collector to come, which would make an answer needless. */
#define ANSWER_DELAY_NS (20 * PLAIT_MS)

/* Some may never answer, so a census also ends when replies stop coming. */
#define QUIET_NS (500 * PLAIT_MS)
#define LONGEST_NS (4 * PLAIT_SECOND)
#define REMEMBERED_NS (2 * LONGEST_NS)

typedef struct call {
    plait_note note;
    uint64_t id;
    uint64_t round; /* Brief ones with the same are rivals, and the lowest id wins. */
    uint64_t detail;
} call;

/* How many ranks a communicator has, and how many of them are in one process or in all so far. */
typedef struct headcount {
    uint64_t identity;
    uint32_t size;
    uint32_t present;
} headcount;

/* A reply is its headcounts and then its content, and goes in pieces. */
typedef struct piece {
    plait_note note;
    uint64_t id;
    uint64_t process_id;
    uint64_t headcount_count;
    uint64_t total_bytes;
    uint64_t offset;
    unsigned char content[];
} piece;

#define PIECE_BYTES (PLAIT_LETTER_BYTES - sizeof(piece))

typedef struct errand {
    call heard;      /* Its id is 0 if the slot is free. */
    uint64_t parent; /* 0 at the collector. */
    uint64_t began_ns;
    bool has_answered;

    /* The rest is the collector's, until `done` is null. */
    plait_census_done *done;
    void *context;
    uint64_t heard_ns;
    size_t reply_count;
    plait_census_reply *replies;
    size_t group_count;
    headcount *groups; /* By identity. */
    size_t groups_lacking;
} errand;

static struct census_state {
    errand errands[MOST_ERRANDS];
    uint64_t round;
    uint64_t latest_ns;
    uint64_t round_trip_ns;
} census;

void plait_census_reset(void)
{
    memset(&census, 0, sizeof census);
}

uint64_t plait_census_round(void)
{
    return census.round;
}

uint64_t plait_census_latest_ns(void)
{
    return census.latest_ns;
}

uint64_t plait_census_round_trip_ns(void)
{
    return census.round_trip_ns;
}

static errand *find_errand(uint64_t id)
{
    for (errand *task = census.errands; task < census.errands + MOST_ERRANDS; task++) {
        if (task->heard.id == id) {
            return task;
        }
    }
    return NULL;
}

static void stop_collecting(errand *task)
{
    for (size_t i = 0; i < task->reply_count; i++) {
        free(task->replies[i].content);
    }
    free(task->replies);
    free(task->groups);
    *task = (errand){.heard = task->heard,
                     .parent = task->parent,
                     .began_ns = task->began_ns,
                     .has_answered = true};
}

/* Returns whether `heard` beats all its rivals, which it then replaces. */
static bool beat_rivals(const call *heard)
{
    for (errand *task = census.errands; task < census.errands + MOST_ERRANDS; task++) {
        if (task->heard.id != 0 && heard->round != 0 && task->heard.round == heard->round) {
            if (task->heard.id < heard->id) {
                return false;
            }
            stop_collecting(task);
            task->heard.id = 0;
        }
    }
    return true;
}

/* A free slot, or else that of the oldest call which this process only passes on. */
static errand *find_room(void)
{
    errand *oldest = NULL;
    for (errand *task = census.errands; task < census.errands + MOST_ERRANDS; task++) {
        if (task->heard.id == 0) {
            return task;
        }
        if (task->done == NULL && (oldest == NULL || task->began_ns < oldest->began_ns)) {
            oldest = task;
        }
    }
    return oldest != NULL && plait_now_ns() > oldest->began_ns + QUIET_NS ? oldest : NULL;
}

static errand *take_on(call *heard)
{
    errand *task = find_errand(heard->id) == NULL && beat_rivals(heard) ? find_room() : NULL;
    if (task == NULL) {
        return NULL;
    }
    uint64_t now_ns = plait_now_ns();
    *task = (errand){
        .heard = *heard, .parent = heard->note.sender, .began_ns = now_ns, .heard_ns = now_ns};
    if (heard->detail == PLAIT_DETAIL_BRIEF) {
        census.round = plait_max(census.round, heard->round);
        census.latest_ns = now_ns;
    }
    plait_mesh_spread(&heard->note, sizeof *heard);
    return task;
}

bool plait_census_start(plait_detail detail, plait_census_done *done, void *context)
{
    call own = {.note.subject = PLAIT_ABOUT_CALL,
                .id = plait_random_id(),
                .round = detail == PLAIT_DETAIL_BRIEF ? census.round + 1 : 0,
                .detail = detail};
    errand *task = take_on(&own);
    if (task != NULL) {
        task->done = done;
        task->context = context;
    }
    return task != NULL;
}

/* ---- At the collector ---- */

/* Where that communicator is, or belongs. */
static size_t place_of(const errand *task, uint64_t identity)
{
    size_t low = 0;
    size_t high = task->group_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (task->groups[middle].identity < identity) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static void count_heads(errand *task, const headcount *more)
{
    size_t at = place_of(task, more->identity);
    if (at == task->group_count || task->groups[at].identity != more->identity) {
        task->groups_lacking++;
        if (PLAIT_APPEND(task->groups, task->group_count) == NULL) {
            return;
        }
        memmove(&task->groups[at + 1], &task->groups[at],
                (task->group_count - 1 - at) * sizeof *task->groups);
        task->groups[at] = (headcount){more->identity, more->size, 0};
    }
    headcount *group = &task->groups[at];
    group->present += more->present;
    task->groups_lacking -= group->present == group->size;
}

/* Takes the headcounts off the front of a reply that is whole. */
static void open_reply(errand *task, plait_census_reply *reply, size_t headcount_count)
{
    size_t count = plait_min(headcount_count, reply->bytes / sizeof(headcount));
    for (size_t i = 0; i < count; i++) {
        headcount group;
        memcpy(&group, reply->content + i * sizeof group, sizeof group);
        count_heads(task, &group);
    }
    reply->bytes -= count * sizeof(headcount);
    reply->received = reply->bytes;
    memmove(reply->content, reply->content + count * sizeof(headcount), reply->bytes);
}

static plait_census_reply *reply_for(errand *task, const piece *part)
{
    for (size_t i = task->reply_count; i > 0 && part->offset > 0; i--) {
        if (task->replies[i - 1].process_id == part->process_id) {
            return &task->replies[i - 1];
        }
    }
    bool is_first = part->offset == 0 && part->total_bytes <= LARGEST_REPLY_BYTES;
    unsigned char *content = is_first ? malloc(part->total_bytes) : NULL;
    plait_census_reply *reply =
        content != NULL ? PLAIT_APPEND(task->replies, task->reply_count) : NULL;
    if (reply == NULL) {
        free(content);
        return NULL;
    }
    *reply = (plait_census_reply){part->process_id, part->total_bytes, 0, content};
    return reply;
}

static void collect(errand *task, const piece *part, size_t content_bytes)
{
    plait_census_reply *reply = reply_for(task, part);
    task->heard_ns = plait_now_ns();
    if (reply == NULL || part->offset != reply->received ||
        content_bytes > reply->bytes - reply->received) {
        return;
    }
    memcpy(reply->content + reply->received, part->content, content_bytes);
    reply->received += content_bytes;
    if (reply->received == reply->bytes && content_bytes > 0) {
        open_reply(task, reply, part->headcount_count);
    }
}

static void finish(errand *task)
{
    size_t whole = 0;
    for (size_t i = 0; i < task->reply_count; i++) {
        if (task->replies[i].received == task->replies[i].bytes) {
            task->replies[whole++] = task->replies[i];
        } else {
            free(task->replies[i].content);
        }
    }
    task->reply_count = whole;
    census.round_trip_ns = task->heard_ns - task->began_ns;
    task->done(task->context, task->replies, whole);
    stop_collecting(task);
}

/* ---- At every process ---- */

static void pass_back(errand *task, piece *part, size_t bytes)
{
    if (task->parent != 0) {
        plait_courier_send(task->parent, NULL, &part->note, bytes);
    } else if (task->done != NULL) {
        collect(task, part, bytes - sizeof *part);
    }
}

static void send_in_pieces(errand *task, size_t headcount_count, const unsigned char *reply,
                           size_t bytes)
{
    plait_note_buffer buffer;
    piece *part = (piece *)&buffer;
    for (size_t offset = 0; offset < bytes; offset += PIECE_BYTES) {
        size_t content_bytes = plait_min(bytes - offset, PIECE_BYTES);
        *part = (piece){{.subject = PLAIT_ABOUT_PORTRAIT},
                        task->heard.id,
                        plait_process_id(),
                        headcount_count,
                        bytes,
                        offset};
        memcpy(part->content, reply + offset, content_bytes);
        pass_back(task, part, sizeof *part + content_bytes);
    }
}

static void answer(errand *task)
{
    plait_detail detail = (plait_detail)task->heard.detail;
    plait_portrait own;
    plait_paint(detail, &own);
    size_t bytes = 0;
    void *content = detail == PLAIT_DETAIL_BRIEF ? plait_portrait_pack(&own, &bytes)
                                                 : plait_portrait_format(&own, "status", &bytes);
    size_t heads_bytes = own.group_count * sizeof(headcount);
    bool is_member = own.who.process_id != 0;
    unsigned char *reply = content != NULL && is_member ? malloc(heads_bytes + bytes) : NULL;
    if (reply != NULL) {
        for (size_t i = 0; i < own.group_count; i++) {
            headcount group = {own.groups[i].identity, (uint32_t)own.groups[i].size, 1};
            memcpy(reply + i * sizeof group, &group, sizeof group);
        }
        memcpy(reply + heads_bytes, content, bytes);
        send_in_pieces(task, own.group_count, reply, heads_bytes + bytes);
    }
    free(reply);
    free(content);
    plait_portrait_clear(&own);
    task->has_answered = true;
}

void plait_census_hear(plait_note_buffer *buffer, size_t bytes)
{
    if (buffer->note.subject == PLAIT_ABOUT_CALL) {
        call *heard = (call *)buffer;
        if (bytes == sizeof *heard && heard->id != 0 && heard->detail <= PLAIT_DETAIL_STATUS) {
            take_on(heard);
        }
        return;
    }
    piece *part = (piece *)buffer;
    errand *task = bytes >= sizeof *part && part->id != 0 ? find_errand(part->id) : NULL;
    if (task != NULL) {
        pass_back(task, part, bytes);
    }
}

static uint64_t tend_errand(errand *task, uint64_t now_ns)
{
    if (!task->has_answered) {
        if (now_ns < task->began_ns + ANSWER_DELAY_NS) {
            return task->began_ns + ANSWER_DELAY_NS;
        }
        answer(task);
    }
    if (task->done != NULL) {
        uint64_t due_ns = plait_min(task->heard_ns + QUIET_NS, task->began_ns + LONGEST_NS);
        if (now_ns < due_ns && (task->groups_lacking > 0 || task->group_count == 0)) {
            return due_ns;
        }
        finish(task);
    }
    if (now_ns > task->began_ns + REMEMBERED_NS) {
        task->heard.id = 0;
    }
    return PLAIT_FOREVER_NS;
}

uint64_t plait_census_tend(uint64_t now_ns)
{
    uint64_t due_ns = PLAIT_FOREVER_NS;
    for (errand *task = census.errands; task < census.errands + MOST_ERRANDS; task++) {
        if (task->heard.id != 0) {
            due_ns = plait_min(due_ns, tend_errand(task, now_ns));
        }
    }
    return due_ns;
}
