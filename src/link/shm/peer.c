#include "link/shm/peer.h"

#include "base/error.h"
#include "base/socket.h"
#include "base/system.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define BUCKETS 64

/* With fewer ranks, the table of descriptors is seldom outgrown. */
#define MANY_RANKS 32

/* For set-up's sockets, and those of the control thread. */
#define SPARE_DESCRIPTORS 32

typedef struct known_peer {
    plait_peer peer; /* First, so that a plait_peer leads back here. */
    struct known_peer *next;
    size_t references;
    plait_view view;       /* Unused for this process, whose ranks all use the arena's own view. */
    plait_handout handout; /* Of that view's descriptor. */
} known_peer;

static struct peer_table {
    pthread_mutex_t mutex;
    known_peer *by_process[BUCKETS];
    int expected;
} peers = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void forget_in_child(void)
{
    peers = (struct peer_table){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

/* Slurm refuses a list of hosts that has a domain which it does not use. Some launchers copy one
 * host's variables to all, so Slurm's name counts only if it is the start of this host's. */
static void use_schedulers_name(char *host)
{
    const char *node = getenv("SLURMD_NODENAME");
    size_t length = node != NULL ? strlen(node) : 0;
    if (length > 0 && strncmp(host, node, length) == 0 && host[length] == '.') {
        memset(host + length, 0, strlen(host + length));
    }
}

void plait_peer_own_address(plait_peer_address *address)
{
    *address = (plait_peer_address){
        .process_id = plait_process_id(),
        .arena_key = plait_arena_key(),
        .pid = getpid(),
    };
    gethostname(address->host, sizeof address->host - 1);
    use_schedulers_name(address->host);
}

/* This changes no descriptor: Linux makes room for the new one before it finds the old one invalid.
 */
static void *grow_descriptor_table(void *highest)
{
    syscall(SYS_dup3, -1, (int)(intptr_t)highest, 0);
    return NULL;
}

/* The folder has two links of its own, and one for each thread. */
static bool is_only_thread(void)
{
    struct stat folder;
    return stat("/proc/self/task", &folder) == 0 && folder.st_nlink == 3;
}

/* Each peer takes a descriptor, and a process with threads sleeps for 20 ms or so whenever its
 * table of those grows. So the table grows before Plait starts any, or else in a thread while the
 * ranks meet. If it cannot, only time is lost. */
void plait_peers_expect(int ranks)
{
    ranks = (int)plait_min((size_t)ranks, PLAIT_MAX_ISLAND_RANKS);
    pthread_mutex_lock(&peers.mutex);
    bool is_news = ranks >= MANY_RANKS && ranks > peers.expected;
    peers.expected = is_news ? ranks : peers.expected;
    pthread_mutex_unlock(&peers.mutex);
    int lowest_free = is_news ? plait_socket_open(SOCK_DGRAM) : -1;
    if (lowest_free < 0) {
        return;
    }
    plait_socket_close(lowest_free);
    intptr_t highest = lowest_free + ranks + SPARE_DESCRIPTORS;
    if (is_only_thread()) {
        grow_descriptor_table((void *)highest);
    } else {
        (void)plait_thread_start("plait-room", grow_descriptor_table, (void *)highest);
    }
}

/* The kernel lets no more of a user's descriptors be on their way than a process may have open. */
size_t plait_peers_most_wishes(int island_size)
{
    struct rlimit limit;
    if (island_size <= 2 || getrlimit(RLIMIT_NOFILE, &limit) != 0) {
        return 1;
    }
    return plait_max(1, plait_min(limit.rlim_cur / 2 / (size_t)island_size, PLAIT_MOST_FETCHED));
}

static plait_status map_porch(known_peer *known)
{
    void *porch =
        mmap(NULL, sizeof(plait_porch), PROT_READ | PROT_WRITE, MAP_SHARED, known->view.fd, 0);
    if (porch == MAP_FAILED) {
        return plait_fail_errno("cannot map its shared memory");
    }
    known->peer.view = &known->view;
    known->peer.porch = porch;
    return PLAIT_OK;
}

static void discard(known_peer *known)
{
    if (known->peer.view == &known->view) {
        plait_handout_take_back(&known->handout);
        munmap(known->peer.porch, sizeof(plait_porch));
        plait_view_close(&known->view);
    }
    free(known);
}

/* Refers to the entry for a process. If there is none, `candidate` becomes it, unless null. */
static known_peer *refer_to(uint64_t process_id, known_peer *candidate)
{
    known_peer **bucket = &peers.by_process[process_id % BUCKETS];
    pthread_mutex_lock(&peers.mutex);
    known_peer *known = *bucket;
    while (known != NULL && known->peer.address.process_id != process_id) {
        known = known->next;
    }
    if (known == NULL && candidate != NULL) {
        known = candidate;
        known->next = *bucket;
        *bucket = known;
    }
    if (known != NULL) {
        known->references++;
    }
    pthread_mutex_unlock(&peers.mutex);
    return known;
}

/* The mutex is not held while another process is asked, so two threads may both bring one. */
static void enter(known_peer *fresh, plait_peer_wish wish)
{
    fresh->peer.address = *wish.address;
    known_peer *known = refer_to(wish.address->process_id, fresh);
    if (known != fresh) {
        discard(fresh);
    }
    *wish.peer = &known->peer;
}

static plait_status grant_own(plait_peer_wish wish)
{
    known_peer *fresh = calloc(1, sizeof *fresh);
    if (fresh == NULL) {
        return plait_fail_memory("a peer");
    }
    fresh->peer.view = plait_arena_view();
    fresh->peer.porch = plait_arena_porch();
    enter(fresh, wish);
    return PLAIT_OK;
}

/* Takes over the descriptor. */
static plait_status grant_fetched(plait_peer_wish wish, const plait_handout *fetched)
{
    known_peer *fresh = calloc(1, sizeof *fresh);
    if (fresh == NULL) {
        close(fetched->fd);
        return plait_fail_memory("a peer");
    }
    fresh->view.fd = fetched->fd;
    plait_status status = map_porch(fresh);
    if (status != PLAIT_OK) {
        close(fetched->fd);
        free(fresh);
        return status;
    }
    fresh->handout = *fetched;
    plait_handout_pass_on(&fresh->handout);
    enter(fresh, wish);
    return PLAIT_OK;
}

static plait_status fetch(const plait_peer_wish *wishes, size_t count, uint64_t deadline_ns)
{
    plait_handout wanted[PLAIT_MOST_FETCHED];
    for (size_t i = 0; i < count; i++) {
        const plait_peer_address *address = wishes[i].address;
        wanted[i] = (plait_handout){.name = {address->process_id, address->arena_key}};
    }
    PLAIT_TRY(plait_handout_fetch_several(wanted, count, deadline_ns));
    for (size_t i = 1; i < count; i++) {
        if (wanted[i].fd >= 0) {
            (void)grant_fetched(wishes[i], &wanted[i]);
        }
    }
    return grant_fetched(wishes[0], &wanted[0]);
}

static bool grant_if_known(plait_peer_wish wish)
{
    known_peer *known = refer_to(wish.address->process_id, NULL);
    if (known != NULL) {
        *wish.peer = &known->peer;
    }
    return known != NULL;
}

plait_status plait_peers_get(const plait_peer_wish *wishes, size_t count, uint64_t deadline_ns)
{
    uint64_t own_id = plait_process_id();
    plait_peer_wish open[PLAIT_MOST_FETCHED] = {wishes[0]};
    size_t open_count = 1;
    for (size_t i = 1; i < count; i++) {
        if (!grant_if_known(wishes[i]) && wishes[i].address->process_id != own_id) {
            open[open_count++] = wishes[i];
        }
    }
    if (grant_if_known(wishes[0])) {
        return PLAIT_OK;
    }
    return wishes[0].address->process_id == own_id ? grant_own(wishes[0])
                                                   : fetch(open, open_count, deadline_ns);
}

void plait_peer_put(plait_peer *peer)
{
    if (peer == NULL) {
        return;
    }
    known_peer *known = (known_peer *)peer;
    pthread_mutex_lock(&peers.mutex);
    bool last = --known->references == 0;
    if (last) {
        known_peer **link = &peers.by_process[peer->address.process_id % BUCKETS];
        while (*link != known) {
            link = &(*link)->next;
        }
        *link = known->next;
    }
    pthread_mutex_unlock(&peers.mutex);
    if (last) {
        discard(known);
    }
}

/* This replaces libc's robust list for the thread, which locks no robust mutex. */
plait_status plait_peer_start_pulse(void)
{
    static struct robust_list_head head;
    static struct robust_list entry;
    _Atomic uint32_t *pulse = &plait_arena_porch()->pulse;
    entry.next = &head.list;
    head.list.next = &entry;
    head.futex_offset = (long)((uintptr_t)pulse - (uintptr_t)&entry);
    atomic_store(pulse, (uint32_t)syscall(SYS_gettid));
    if (syscall(SYS_set_robust_list, &head, sizeof head) < 0) {
        return plait_fail_errno("cannot ask the kernel to report this process's end");
    }
    return PLAIT_OK;
}
