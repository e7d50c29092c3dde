/* A rank's connections to its parent and its children. */
#ifndef PLAIT_RENDEZVOUS_TREE_H
#define PLAIT_RENDEZVOUS_TREE_H

#include "rendezvous/lobby.h"

typedef struct plait_branch {
    int fd; /* -1 once it is closed. */
    bool is_local;
    bool takes_children;
    bool has_spoken;
    plait_party party;
    plait_door door;
} plait_branch;

typedef struct plait_tree {
    plait_branch parent;
    plait_branch *children; /* Room for `capacity`. */
    size_t capacity;
    size_t child_count;
    size_t next_referral[2]; /* For callers from afar, and from this host. */
    uint64_t until_ns;       /* For any one notice. */
} plait_tree;

void plait_branch_close(plait_branch *branch);
void plait_tree_close(plait_tree *tree);

/* Takes the caller as a child, or refers it to one. */
void plait_tree_admit(plait_tree *tree, const plait_caller *caller);

void plait_tree_watch(const plait_tree *tree, plait_wait_set *set);

/* A failure to send is left to the next read, since the other end may have said why it left. */
void plait_tree_send(const plait_tree *tree, const plait_branch *branch, const plait_notice *notice,
                     const void *body);
void plait_tree_send_down(const plait_tree *tree, const plait_notice *notice, const void *body);

typedef enum plait_heard {
    PLAIT_HEARD_NOTHING,
    PLAIT_HEARD_MESSAGE,
    PLAIT_HEARD_END
} plait_heard;

/* Waits only for the rest of a notice that has begun. Its body must be read next. */
plait_heard plait_tree_listen(const plait_tree *tree, plait_branch *branch, plait_notice *notice);

/* False unless the body has just `bytes`, and comes. */
bool plait_tree_read_body(const plait_tree *tree, const plait_branch *branch,
                          const plait_notice *notice, void *body, size_t bytes);

#endif
