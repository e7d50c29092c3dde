/* This process's end of the network, and the processes on other hosts that it knows. All of it
 * belongs to the process, and its communicators share it. Any thread may call any function here and
 * in stream.h, and none waits for a peer unless it says so. */
#ifndef PLAIT_LINK_TCP_NET_H
#define PLAIT_LINK_TCP_NET_H

#include "base/settings.h"
#include "link/ip/secret.h"

/* What a process tells others so that they can try to reach it. Plain bytes. */
typedef struct plait_net_address {
    uint64_t process_id;
    unsigned char opaque[376];
} plait_net_address;

/* Listens and starts the network thread, unless that is done. The first settings stand. From now on
 * connections that prove `secret` get in. */
plait_status plait_net_open(const plait_settings *settings, const plait_secret *secret,
                            plait_net_address *own);

/* For where an address does not fit: it keeps only the likeliest ways to the process. Whoever
 * reaches it by one of those learns the others with its first letter or message. */
typedef struct plait_abridged_address {
    unsigned char opaque[104];
} plait_abridged_address;

plait_abridged_address plait_net_address_abridge(const plait_net_address *address);
plait_net_address plait_net_address_unabridge(const plait_abridged_address *abridged);

/* Undoes one plait_net_open(). A minute after the last with that secret, it lets nobody in. */
void plait_net_release(const plait_secret *secret);

/* No card uses its registration of these bytes for a later message. Only for memory that may be
 * given back other than through the C library, such as a driver's. */
void plait_net_forget_memory(const void *start, size_t bytes);

/* ---- GPU memory, which the open network reaches by RDMA cards alone ---- */

bool plait_net_reaches_gpu_memory(void);

/* In between, lent payloads and berths may lie in those bytes. By the second, none does. */
plait_status plait_net_add_gpu_memory(const void *start, size_t bytes);
void plait_net_remove_gpu_memory(const void *start, size_t bytes);

/* For a message that has missed its berth. False while no port works. */
bool plait_net_copy_to_gpu(void *to, const void *from, size_t bytes);

/* Returns once the GPU sees all that has landed in the memory that was added with `place`. */
void plait_net_flush_gpu_memory(const void *place);

/* ---- Progress ---- */

/* Moves what can be moved on all connections, unless another thread is doing so. A thread that
 * waits for the network calls this in its loop, and the network thread keeps out of its way. */
void plait_net_pump(void);

/* With +1 before a thread looks at its streams for the last time and sleeps, and -1 after. While
 * any is counted the network thread watches the sockets, and each message or release that comes
 * rings this process's doorbell (link/shm/arena.h). So does the end of a remote. */
void plait_net_count_sleeper(int change);

/* Waits until the hosts of its live peers have taken in what that communicator's streams have sent
 * and released, or for the deadline. It also waits for any letter that is under a second old. The
 * exit handlers do the same for all communicators, and then say goodbye. */
void plait_net_flush(uint64_t communicator, uint64_t deadline_ns);

typedef struct plait_remote plait_remote;

/* Counts a reference. Nothing is connected until something is sent, or plait_remote_watch(). */
plait_status plait_remote_get(const plait_net_address *address, const plait_secret *secret,
                              plait_remote **remote);

/* Counts one more, for a caller that has one. */
void plait_remote_hold(plait_remote *remote);

/* Null is allowed. What was sent is still delivered. */
void plait_remote_put(plait_remote *remote);

/* Keeps one connection open from now on, so that the end of that process is noticed at once. */
void plait_remote_watch(plait_remote *remote);

typedef enum plait_remote_state {
    PLAIT_REMOTE_UNTRIED,
    PLAIT_REMOTE_CONNECTING, /* It has never answered, and is being tried. */
    PLAIT_REMOTE_UP,
    PLAIT_REMOTE_DOWN,   /* It has answered before, no path works now, and all are being tried. */
    PLAIT_REMOTE_EXITED, /* These two are final, and all that it sent and that came can be read. */
    PLAIT_REMOTE_KILLED  /* It ended with no goodbye. A reset connection alone does not prove it. */
} plait_remote_state;

plait_remote_state plait_remote_state_of(const plait_remote *remote);

/* Whether it said goodbye, or its host has said that its port is gone. Silence after an orderly
 * close also counts as a killing, but a cut path can look the same. It takes no lock. */
bool plait_remote_has_surely_ended(const plait_remote *remote);

/* Whether its host has taken a call that the process has yet to answer, as a busy one may. */
bool plait_remote_is_yet_to_greet(const plait_remote *remote);

/* How many bytes have come from it, of any kind. It takes no lock. */
uint64_t plait_remote_bytes_heard(const plait_remote *remote);

/* Adds why it is not up: each address and port that was tried, what came of it, and what to try. */
void plait_remote_describe_trouble(const plait_remote *remote, plait_text *text);

/* ---- Paths, for diagnosis ---- */

struct plait_portrait;

/* Appends each path that has ever connected to a remote that somebody holds. With `troubled_only`,
 * just those that are down or slow, or have been down. It makes no system call. False if memory ran
 * out. */
bool plait_net_portray_paths(struct plait_portrait *portrait, bool troubled_only);

/* Changes whenever a path goes down, returns, or begins or ceases to be slow. It takes no lock. */
uint64_t plait_net_path_news(void);

/* ---- Letters: rare, short messages between control threads, outside any stream ---- */

/* The longest is that of an agreement among 16,384 ranks, if all its sets are irregular. */
#define PLAIT_LETTER_BYTES (24 * PLAIT_KIB)

/* Copies the letter. It arrives once and in order, unless either process ends. False, and nothing
 * is sent, without memory or if hundreds are waiting to go already. */
bool plait_remote_send_letter(plait_remote *remote, const void *letter, size_t bytes);

/* From now on, that eventfd is written to whenever a letter comes. The network need not be open. A
 * forked child forgets it. */
void plait_net_ring_for_letters(int event_fd);

/* Takes the earliest letter that any process has sent into `letter`, which has room for
 * PLAIT_LETTER_BYTES. Returns its length, or 0 if there is none or the network was never opened.
 * The caller gets a reference to `*sender`, which can be answered even if nobody else holds one. */
size_t plait_net_take_letter(void *letter, plait_remote **sender);

#endif
