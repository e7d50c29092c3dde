#include "control/registry.h"

#include "base/socket.h"
#include "base/system.h"
#include "control/contacts.h"
#include "control/letters.h"
#include "link/shm/handout.h"
#include "link/shm/outbox.h"

#include <semaphore.h>
#include <stdlib.h>

/* A rank whose set-up failed cannot see when all peers have left. They have this long to find its
 * board, and on it the reason. */
#define UNATTACHED_LINGER_NS (60 * PLAIT_SECOND)

/* With no watch to look after, the thread only answers fetches. */
#define IDLE_TICK_NS (250 * PLAIT_MS)

static struct registry_state {
    pthread_mutex_t mutex;
    plait_watch *first;
    bool running;
} registry = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void forget_in_child(void)
{
    registry = (struct registry_state){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

void plait_registry_lock(void)
{
    pthread_mutex_lock(&registry.mutex);
}

void plait_registry_unlock(void)
{
    pthread_mutex_unlock(&registry.mutex);
}

void plait_registry_add(plait_watch *watch)
{
    plait_registry_lock();
    watch->next = registry.first;
    registry.first = watch;
    plait_registry_unlock();
}

static bool is_unread(const plait_watch *watch)
{
    if (!atomic_load(&watch->attached)) {
        return plait_now_ns() - watch->left_ns > UNATTACHED_LINGER_NS;
    }
    for (int rank = 0; rank < watch->size; rank++) {
        const plait_member *member = &watch->members[rank];
        if (!plait_member_is_remote(member) && !plait_member_is_gone(member)) {
            return false;
        }
    }
    return true;
}

static void free_watch(plait_watch *watch)
{
    watch->dispose(watch->dispose_context);
    for (int rank = 0; rank < watch->size; rank++) {
        plait_peer_put(watch->members[rank].peer);
    }
    plait_contacts_close(watch);
    plait_arena_free(watch->board, PLAIT_FOR_LIBRARY);
    pthread_mutex_destroy(&watch->failing);
    free(watch);
}

void plait_registry_sweep(void)
{
    plait_registry_lock();
    plait_watch **link = &registry.first;
    while (*link != NULL) {
        plait_watch *watch = *link;
        if (watch->dispose != NULL && is_unread(watch)) {
            *link = watch->next;
            free_watch(watch);
        } else {
            link = &watch->next;
        }
    }
    plait_registry_unlock();
}

/* Returns when the next tick is due. */
static uint64_t tick(uint64_t now_ns)
{
    plait_registry_lock();
    plait_letters_read(registry.first, now_ns);
    for (plait_watch *watch = registry.first; watch != NULL; watch = watch->next) {
        if (watch->left_ns == 0 && atomic_load(&watch->attached)) {
            plait_watch_examine(watch, now_ns);
        }
        if (watch->hook != NULL) {
            watch->hook(watch->hook_context, now_ns);
        }
    }
    bool idle = registry.first == NULL;
    plait_registry_unlock();
    plait_registry_sweep();
    plait_outbox_trim(now_ns);
    return now_ns + (idle ? IDLE_TICK_NS : PLAIT_TICK_NS);
}

typedef struct launch {
    int listener;
    plait_error outcome;
    sem_t known;
} launch;

static void *run(void *argument)
{
    launch *start = argument;
    struct pollfd fetches = {.fd = start->listener, .events = POLLIN};
    plait_status status = plait_peer_start_pulse();
    plait_error_keep(&start->outcome, status);
    sem_post(&start->known);
    if (status != PLAIT_OK) {
        return NULL;
    }
    uint64_t due_ns = plait_now_ns() + PLAIT_TICK_NS;
    for (;;) {
        if (plait_poll_until(&fetches, 1, due_ns) > 0) {
            plait_handout_serve(fetches.fd);
        }
        /* A program that closes every descriptor must not set this thread spinning. */
        if ((fetches.revents & POLLNVAL) != 0) {
            fetches.fd = -1;
        }
        uint64_t now_ns = plait_now_ns();
        if (now_ns >= due_ns) {
            due_ns = tick(now_ns);
        }
    }
}

static plait_status launch_thread(void)
{
    launch start;
    PLAIT_TRY(plait_handout_listen(&start.listener));
    sem_init(&start.known, 0, 0);
    plait_status status = plait_thread_start("plait-control", run, &start);
    if (status == PLAIT_OK) {
        while (sem_wait(&start.known) < 0) {
        }
        status = plait_error_raise(&start.outcome);
    }
    sem_destroy(&start.known);
    if (status != PLAIT_OK) {
        plait_socket_close(start.listener);
    }
    return status;
}

plait_status plait_registry_start(void)
{
    plait_registry_lock();
    plait_status status = registry.running ? PLAIT_OK : launch_thread();
    registry.running = status == PLAIT_OK;
    plait_registry_unlock();
    return status;
}
