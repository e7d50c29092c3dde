#include "control/board.h"

#include "base/system.h"
#include "control/contacts.h"
#include "control/letters.h"
#include "control/members.h"
#include "control/registry.h"
#include "control/thread.h"
#include "control/will.h"

#include <stdlib.h>

/* A rank that leaves may end its process next. Paths that are down get this long to come back, so
 * that its peers can finish the calls that it has finished. */
#define LONGEST_FLUSH_NS (30 * PLAIT_SECOND)
#define GOODBYE_NS PLAIT_SECOND

static bool has_sibling(const plait_watch *watch)
{
    return plait_book_count_ranks(watch->book, watch->address.process.process_id) > 1;
}

bool plait_introduce_as_before(plait_introduction *introduction, int size)
{
    const plait_watch *largest = NULL;
    plait_registry_lock();
    for (const plait_watch *watch = plait_registry_first(); watch != NULL; watch = watch->next) {
        if (plait_watch_is_live(watch) && watch->size >= (largest != NULL ? largest->size : size)) {
            largest = watch;
        }
    }
    bool found = largest != NULL && !has_sibling(largest);
    if (found) {
        introduction->job_rank = largest->introduction.job_rank;
        introduction->job_size = largest->introduction.job_size;
    }
    plait_registry_unlock();
    return found;
}

const plait_introduction *plait_watch_introduction(const plait_watch *watch)
{
    return &watch->introduction;
}

static size_t room_offset(int size)
{
    return sizeof(plait_board) + plait_round_up(plait_wills_bytes(size), _Alignof(plait_board));
}

plait_status plait_watch_open(int rank, const plait_atlas *atlas,
                              const plait_introduction *introduction, size_t room_bytes,
                              plait_watch **watch)
{
    int size = atlas->size;
    PLAIT_TRY(plait_arena_open());
    PLAIT_TRY(plait_control_start());
    plait_registry_sweep();
    plait_watch *made = calloc(1, sizeof *made + (size_t)size * sizeof made->members[0]);
    if (made == NULL) {
        return plait_fail_memory("a communicator");
    }
    plait_extent extent;
    plait_status status =
        plait_arena_alloc(room_offset(size) + room_bytes, PLAIT_FOR_LIBRARY, &extent);
    if (status != PLAIT_OK) {
        free(made);
        return status;
    }
    made->rank = rank;
    made->size = size;
    made->atlas = atlas;
    made->opened_ns = plait_now_ns();
    made->introduction = *introduction;
    made->board = extent.start;
    made->address.job_rank = introduction->job_rank;
    made->address.offset = extent.offset;
    made->address.token = plait_random_id();
    plait_peer_own_address(&made->address.process);
    pthread_mutex_init(&made->failing, NULL);
    pthread_mutex_init(&made->meeting, NULL);
    atomic_store(&made->board->token, made->address.token);
    plait_registry_add(made);
    *watch = made;
    return PLAIT_OK;
}

const plait_board_address *plait_watch_address(const plait_watch *watch)
{
    return &watch->address;
}

/* Of this island's ranks, the one so many places after this one. */
static int rank_ahead(const plait_watch *watch, int places)
{
    const plait_atlas *atlas = watch->atlas;
    return plait_island_member(atlas, atlas->island_of[watch->rank],
                               atlas->position[watch->rank] + places);
}

/* Gets the peer at `place`, and those after it that its process has got already. While all ranks do
 * so, what each has doubles with every question. */
static plait_status get_peers(plait_watch *watch, int place, int island_size, uint64_t deadline_ns)
{
    plait_peer_wish wishes[PLAIT_MOST_FETCHED];
    size_t most = plait_peers_most_wishes(island_size);
    size_t count = 0;
    for (; place < island_size && count < most; place++) {
        plait_member *member = plait_watch_meet(watch, rank_ahead(watch, place));
        if (member == NULL) {
            return PLAIT_ERR_MEMORY;
        }
        if (member->peer == NULL) {
            wishes[count++] = (plait_peer_wish){&member->process, &member->peer};
        }
    }
    return plait_peers_get(wishes, count, deadline_ns);
}

static plait_status attach_member(plait_watch *watch, int place, int island_size,
                                  uint64_t deadline_ns)
{
    plait_member *member = plait_watch_meet(watch, rank_ahead(watch, place));
    if (member == NULL) {
        return PLAIT_ERR_MEMORY;
    }
    if (member->peer == NULL) {
        PLAIT_TRY(get_peers(watch, place, island_size, deadline_ns));
    }
    uint64_t offset = plait_book_address(watch->book, member->rank).offset;
    const plait_board *board = plait_view_at(plait_watch_peer(watch, member->rank)->view, offset);
    atomic_store(&member->board, board);
    return board != NULL ? PLAIT_OK : PLAIT_ERR_MEMORY;
}

/* Each rank starts with itself, so that they do not all ask the same process at once. */
static plait_status attach_island(plait_watch *watch, uint64_t deadline_ns)
{
    int island_size = plait_island_size(watch->atlas, watch->atlas->island_of[watch->rank]);
    for (int place = 0; place < island_size; place++) {
        plait_status status = attach_member(watch, place, island_size, deadline_ns);
        if (status != PLAIT_OK) {
            int rank = rank_ahead(watch, place);
            return plait_fail(status, "cannot share memory with rank %d (pid %d): %s", rank,
                              plait_watch_who(watch, rank).pid, plait_last_error());
        }
    }
    return PLAIT_OK;
}

plait_status plait_watch_attach(plait_watch *watch, plait_book *book, const plait_secret *secret,
                                bool crowded, uint64_t deadline_ns)
{
    watch->crowded = crowded;
    watch->book = book;
    watch->identity = plait_book_address(book, 0).token;
    watch->secret = *secret;
    plait_status status = plait_contacts_open(watch);
    if (status == PLAIT_OK) {
        status = attach_island(watch, deadline_ns);
    }
    if (status != PLAIT_OK) {
        return plait_watch_fail(watch, status);
    }
    plait_registry_lock();
    atomic_store(&watch->attached, true);
    plait_registry_note_change();
    plait_registry_unlock();
    return PLAIT_OK;
}

/* The verdict on a failure needs this rank's neighbours, so it must be out before the rank goes. */
static void take_last_look(plait_watch *watch)
{
    plait_registry_lock();
    if (atomic_load(&watch->attached)) {
        plait_watch_compare_calls(watch, plait_now_ns(), true);
    }
    plait_registry_unlock();
    (void)plait_watch_status(watch);
}

void plait_watch_leave(plait_watch *watch, uint64_t timeout_ns)
{
    bool has_contacts = watch->book != NULL && plait_watch_spans_islands(watch);
    if (has_contacts && atomic_load(&watch->board->failure) == PLAIT_OK) {
        plait_net_flush(plait_watch_identity(watch),
                        plait_now_ns() + plait_min(timeout_ns, LONGEST_FLUSH_NS));
    }
    take_last_look(watch);
    plait_registry_lock();
    watch->left_ns = plait_now_ns();
    plait_registry_note_change();
    atomic_store(&watch->board->token, 0);
    plait_letters_say_goodbye(watch);
    plait_registry_unlock();
    /* Else an _exit() that follows would look like a killing. */
    if (has_contacts) {
        plait_net_flush(plait_watch_identity(watch),
                        plait_now_ns() + plait_min(timeout_ns, GOODBYE_NS));
    }
}

/* A watch that was never attached lingers, but only to be read. */
static void let_go_of_peers(plait_watch *watch)
{
    for (plait_member *member = atomic_load(&watch->first_met); member != NULL;
         member = atomic_load(&member->next)) {
        if (member->peer != NULL) {
            atomic_store(&member->board, NULL);
            plait_peer_put(member->peer);
            member->peer = NULL;
        }
    }
}

void plait_watch_close(plait_watch *watch, plait_watch_dispose *dispose, void *context)
{
    plait_registry_lock();
    if (!atomic_load(&watch->attached)) {
        let_go_of_peers(watch);
    }
    watch->dispose = dispose;
    watch->dispose_context = context;
    plait_registry_note_closing(watch);
    plait_registry_unlock();
    plait_registry_sweep();
}

void plait_watch_set_hook(plait_watch *watch, plait_watch_hook *hook, void *context)
{
    plait_registry_lock();
    watch->hook = hook;
    watch->hook_context = context;
    plait_registry_unlock();
}

void plait_watch_set_painter(plait_watch *watch, plait_painter_place place, plait_painter *painter,
                             void *context)
{
    plait_registry_lock();
    watch->painters[place] = painter;
    watch->painter_contexts[place] = context;
    plait_registry_unlock();
}

plait_pace *plait_watch_pace(const plait_watch *watch, plait_lane_kind lane)
{
    return &watch->board->ledgers[plait_ledger_of(lane)].pace;
}

void plait_watch_set_parent(plait_watch *watch, const plait_watch *parent)
{
    plait_registry_lock();
    watch->parent = parent;
    plait_registry_unlock();
}

uint64_t plait_watch_identity(const plait_watch *watch)
{
    return watch->identity;
}

plait_status plait_watch_remote(plait_watch *watch, int rank, plait_remote **remote)
{
    const plait_member *member = plait_watch_meet(watch, rank);
    if (member == NULL) {
        return PLAIT_ERR_MEMORY;
    }
    *remote = member->contact.remote;
    return PLAIT_OK;
}

plait_peer *plait_watch_peer(const plait_watch *watch, int rank)
{
    return plait_watch_member(watch, rank)->peer;
}

const void *plait_watch_room_of(const plait_watch *watch, int rank)
{
    const plait_board *board = plait_watch_member(watch, rank)->board;
    return (const char *)board + room_offset(watch->size);
}

void *plait_watch_own_room(const plait_watch *watch)
{
    return (char *)watch->board + room_offset(watch->size);
}

plait_record *plait_watch_host_calls(const plait_watch *watch)
{
    return &watch->board->ledgers[PLAIT_HOST_LEDGER].calls;
}

plait_record *plait_watch_gpu_calls(const plait_watch *watch)
{
    return &watch->board->ledgers[PLAIT_GPU_LEDGER].calls;
}

void plait_watch_discount_host_call(plait_watch *watch)
{
    atomic_fetch_add(&watch->own_host_calls, 1);
}

const _Atomic plait_status *plait_watch_alarm_of(const plait_watch *watch, int rank)
{
    return &plait_watch_member(watch, rank)->board->failure;
}
