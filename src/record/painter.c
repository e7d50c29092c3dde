/* Turns a logbook into its part of a portrait, while calls go on. */
#include "record/logbook.h"

#include <stdlib.h>
#include <string.h>

#define STATUS_DEPTH 8

/* One pass over the lines. */
typedef struct survey {
    const plait_logbook *book;
    plait_moment now;
    plait_lane_portrait *lane;
    size_t depth;
    uint64_t enqueued; /* Before the pass. */
    size_t most_waits;
    size_t wait_count;
    plait_wait_portrait waits[PLAIT_TRANSFERS_SHOWN]; /* The most telling first. */
    size_t sample_count;
    plait_wait_portrait samples[PLAIT_TRANSFERS_SHOWN];
} survey;

/* False if it is empty, or was given to another call meanwhile. */
static bool read_line(const plait_line *line, const plait_moment *now, plait_wait_portrait *wait)
{
    uint64_t number = atomic_load_explicit(&line->number, memory_order_acquire);
    wait->call = (plait_call_portrait){
        .number = number,
        .signature = plait_signature_of(PLAIT_PEEK(line->kind), PLAIT_PEEK(line->count),
                                        PLAIT_PEEK(line->counts_hash)),
        .bytes = PLAIT_PEEK(line->bytes),
        .peer = PLAIT_PEEK(line->peer),
        .tag = PLAIT_PEEK(line->tag),
        .ended_ns = plait_moment_time_ns(now, PLAIT_PEEK(line->ended_ticks)),
    };
    wait->call.enqueued_ns = plait_moment_time_ns(now, PLAIT_PEEK(line->enqueued_ticks));
    wait->call.started_ns = plait_moment_time_ns(now, PLAIT_PEEK(line->started_ticks));
    /* Verdicts go by this, so it is on the system's clock as soon as it can be. */
    wait->since_ns = PLAIT_PEEK(line->seen_ns);
    if (wait->since_ns == 0) {
        wait->since_ns = wait->call.started_ns != 0 ? wait->call.started_ns : now->ns;
    }
    wait->timeout_ns = PLAIT_PEEK(line->timeout_ns);
    wait->matched = PLAIT_PEEK(line->matched);
    wait->blocked_thread = plait_line_blocked_thread(line, now->ns);
    plait_fence(memory_order_acquire);
    return number != 0 && PLAIT_PEEK(line->number) == number;
}

static int urgency(const plait_wait_portrait *wait)
{
    return wait->lane == PLAIT_HOST_TRANSFERS ? 2 * (wait->blocked_thread != 0) + !wait->matched
                                              : 0;
}

static bool comes_before(const plait_wait_portrait *a, const plait_wait_portrait *b)
{
    return urgency(a) != urgency(b) ? urgency(a) > urgency(b) : a->call.number < b->call.number;
}

/* `wait` is not among the most telling. */
static void keep_sample(survey *self, const plait_wait_portrait *wait)
{
    if (wait->lane != PLAIT_HOST_TRANSFERS || self->sample_count == PLAIT_TRANSFERS_SHOWN) {
        return;
    }
    for (size_t i = 0; i < self->sample_count; i++) {
        const plait_call_portrait *kept = &self->samples[i].call;
        if (kept->peer == wait->call.peer &&
            kept->signature.collective == wait->call.signature.collective) {
            return;
        }
    }
    self->samples[self->sample_count++] = *wait;
}

static void keep_wait(survey *self, const plait_wait_portrait *wait)
{
    size_t place = self->wait_count;
    while (place > 0 && comes_before(wait, &self->waits[place - 1])) {
        place--;
    }
    if (place == self->most_waits) {
        keep_sample(self, wait);
        return;
    }
    if (self->wait_count == self->most_waits) {
        keep_sample(self, &self->waits[--self->wait_count]);
    }
    memmove(&self->waits[place + 1], &self->waits[place],
            (self->wait_count - place) * sizeof *wait);
    self->waits[place] = *wait;
    self->wait_count++;
}

static void keep_call(survey *self, const plait_call_portrait *call)
{
    plait_lane_portrait *lane = self->lane;
    if (call->number > lane->latest.number) {
        lane->latest = *call;
    }
    if (self->depth > 0 && call->number + self->depth > self->enqueued) {
        plait_call_portrait *kept = PLAIT_APPEND(lane->calls, lane->call_count);
        if (kept != NULL) {
            *kept = *call;
        }
    }
}

static bool is_of_interest(const survey *self, const plait_line *line)
{
    return !plait_line_is_free(line) || PLAIT_PEEK(line->number) + self->depth >= self->enqueued;
}

/* A thread that waits for a later collective waits for the first as well. */
static void survey_lines(survey *self)
{
    int32_t any_blocked = 0;
    const plait_page *page = atomic_load_explicit(&self->book->newest, memory_order_acquire);
    for (; page != NULL; page = page->older) {
        for (int i = 0; i < PLAIT_PAGE_LINES; i++) {
            plait_wait_portrait wait = {.lane = self->book->lane};
            if (!is_of_interest(self, &page->lines[i]) ||
                !read_line(&page->lines[i], &self->now, &wait)) {
                continue;
            }
            keep_call(self, &wait.call);
            if (wait.call.ended_ns == 0) {
                keep_wait(self, &wait);
                any_blocked = any_blocked != 0 ? any_blocked : wait.blocked_thread;
            }
        }
    }
    if (self->book->lane == PLAIT_HOST_COLLECTIVES && self->waits[0].blocked_thread == 0) {
        self->waits[0].blocked_thread = any_blocked;
    }
}

static int compare_numbers(const void *a, const void *b)
{
    uint64_t one = ((const plait_call_portrait *)a)->number;
    uint64_t other = ((const plait_call_portrait *)b)->number;
    return PLAIT_ORDER(one, other);
}

static void order_calls(plait_lane_portrait *lane, size_t depth)
{
    if (lane->call_count == 0) {
        return;
    }
    qsort(lane->calls, lane->call_count, sizeof *lane->calls, compare_numbers);
    size_t surplus = lane->call_count - plait_min(lane->call_count, depth);
    lane->call_count -= surplus;
    memmove(lane->calls, lane->calls + surplus, lane->call_count * sizeof *lane->calls);
}

/* Collectives start one at a time, and transfers at once. */
static void paint_progress(const survey *self)
{
    plait_lane_portrait *lane = self->lane;
    lane->ended = PLAIT_PEEK(self->book->ended);
    lane->enqueued = plait_max(PLAIT_PEEK(self->book->enqueued), lane->latest.number);
    lane->ended = plait_min(lane->ended, lane->enqueued);
    lane->started = self->book->lane == PLAIT_HOST_COLLECTIVES
                        ? plait_min(lane->ended + 1, lane->enqueued)
                        : lane->enqueued;
}

/* With more transfers than are shown, nothing says that those are not simply awaiting their turn.
 * So they count as held up only since the lane last moved. Else returns 0. */
static uint64_t find_movement_of_backlog(const survey *self)
{
    bool has_backlog = self->book->lane == PLAIT_HOST_TRANSFERS &&
                       self->lane->enqueued - self->lane->ended > PLAIT_TRANSFERS_SHOWN;
    return has_backlog ? plait_moment_time_ns(&self->now, PLAIT_PEEK(self->book->latest_ticks)) : 0;
}

/* Nobody waits in a lane that has failed. But a flight record is often saved after that, and so
 * shows the waits as they were, no older than they had become. */
static void paint_waits(const survey *self, plait_detail detail, plait_group_portrait *group)
{
    uint64_t failed_ns = PLAIT_PEEK(self->book->failed_ns);
    if (failed_ns != 0 && detail != PLAIT_DETAIL_FULL) {
        return;
    }
    uint64_t moved_ns = find_movement_of_backlog(self);
    for (size_t i = 0; i < self->wait_count + self->sample_count; i++) {
        plait_wait_portrait *wait = PLAIT_APPEND(group->waits, group->wait_count);
        if (wait != NULL) {
            *wait = i < self->wait_count ? self->waits[i] : self->samples[i - self->wait_count];
            wait->since_ns = plait_max(wait->since_ns, moved_ns);
            wait->since_ns += failed_ns != 0 ? plait_ticks_between(failed_ns, self->now.ns) : 0;
        }
    }
}

static void paint_sizes(const survey *self, plait_collective collective,
                        plait_group_portrait *group)
{
    const plait_size_count *sizes =
        atomic_load_explicit(&self->book->sizes[collective], memory_order_acquire);
    for (uint32_t i = 0; sizes != NULL && i < PLAIT_SIZE_CLASSES; i++) {
        plait_call_counter counter = {
            .lane = self->book->lane,
            .collective = collective,
            .size_class = i,
            .calls = PLAIT_PEEK(sizes[i].calls),
            .bytes = PLAIT_PEEK(sizes[i].bytes),
            .time_ns = plait_moment_span_ns(&self->now, PLAIT_PEEK(sizes[i].ticks)),
        };
        if (counter.calls > 0 && PLAIT_APPEND(group->counters, group->counter_count) != NULL) {
            group->counters[group->counter_count - 1] = counter;
        }
    }
}

static plait_peer_counter *find_peer(plait_group_portrait *group, size_t known_count, int rank)
{
    for (size_t i = 0; i < known_count; i++) {
        if (group->peers[i].rank == rank) {
            return &group->peers[i];
        }
    }
    return PLAIT_APPEND(group->peers, group->peer_count);
}

static void paint_peers(const plait_logbook *book, plait_group_portrait *group)
{
    const plait_peer_count *peers = atomic_load_explicit(&book->peers, memory_order_acquire);
    size_t known_count = group->peer_count;
    for (int rank = 0; peers != NULL && rank < book->size; rank++) {
        uint64_t sent = PLAIT_PEEK(peers[rank].sent_bytes);
        uint64_t received = PLAIT_PEEK(peers[rank].received_bytes);
        uint64_t awaited_ns = PLAIT_PEEK(peers[rank].awaited_ns);
        plait_peer_counter *counter =
            (sent | received | awaited_ns) != 0 ? find_peer(group, known_count, rank) : NULL;
        if (counter != NULL) {
            counter->rank = rank;
            counter->sent_bytes += sent;
            counter->received_bytes += received;
            counter->awaited_ns += awaited_ns;
        }
    }
}

void plait_logbook_paint(const plait_logbook *book, plait_detail detail,
                         plait_group_portrait *group)
{
    static const size_t depths[] = {
        [PLAIT_DETAIL_BRIEF] = 0,
        [PLAIT_DETAIL_STATUS] = STATUS_DEPTH,
        [PLAIT_DETAIL_FULL] = PLAIT_LOGBOOK_DEPTH,
    };
    survey self = {
        .book = book,
        .now = plait_moment_now(),
        .lane = &group->lanes[book->lane],
        .depth = depths[detail],
        .enqueued = PLAIT_PEEK(book->enqueued),
        .most_waits = book->lane == PLAIT_HOST_COLLECTIVES ? 1 : PLAIT_TRANSFERS_SHOWN,
    };
    survey_lines(&self);
    order_calls(self.lane, self.depth);
    paint_progress(&self);
    paint_waits(&self, detail, group);
    if (detail != PLAIT_DETAIL_BRIEF) {
        for (int collective = 0; collective < PLAIT_COLLECTIVE_COUNT; collective++) {
            paint_sizes(&self, (plait_collective)collective, group);
        }
        paint_peers(book, group);
    }
}
