/* Hands file descriptors to the other processes of this user on this host. A process offers a
 * descriptor under a key; whoever knows the process's id and the key fetches a copy over an
 * abstract Unix socket, which leaves nothing in any file system. The control thread answers.
 *
 * A process may also *pass on* what it has fetched, so that one question brings many descriptors.
 */
#ifndef PLAIT_LINK_SHM_HANDOUT_H
#define PLAIT_LINK_SHM_HANDOUT_H

#include "plait.h"

#define PLAIT_MOST_FETCHED 32

typedef struct plait_handout_name {
    uint64_t process_id; /* Of the process that offered it first. */
    uint64_t key;
} plait_handout_name;

typedef struct plait_handout {
    plait_handout_name name;
    int fd;
    struct plait_handout *next; /* While it is passed on. */
} plait_handout;

/* Random and never 0. Unlike a pid it is unique across containers, and is not reused. */
uint64_t plait_process_id(void);

/* `fd` stays the caller's, and must stay open until it is withdrawn. Keys are never 0 or reused.
 * Offering needs no communicator, but fetches are answered only once this process has made one. */
plait_status plait_handout_offer(int fd, uint64_t *key);
void plait_handout_withdraw(uint64_t key);

/* `fetched` and its descriptor stay the caller's, and must last from one of these to the other. */
void plait_handout_pass_on(plait_handout *fetched);
void plait_handout_take_back(plait_handout *fetched);

/* Waits for the other process's control thread, until `deadline_ns` on plait_now_ns()'s clock. The
 * copy is close-on-exec. PLAIT_ERR_DEAD: the process is gone. PLAIT_ERR_USAGE: no such key. */
plait_status plait_handout_fetch(uint64_t process_id, uint64_t key, uint64_t deadline_ns, int *fd);

/* The same for the first of up to PLAIT_MOST_FETCHED that are named. Of the others it gets those
 * that the first one's process passes on. The rest, and all after an error, have -1. */
plait_status plait_handout_fetch_several(plait_handout *wanted, size_t count, uint64_t deadline_ns);

/* For the control thread: opens the socket, and answers the fetches that wait on it. */
plait_status plait_handout_listen(int *listener);
void plait_handout_serve(int listener);

#endif
