/* Listening sockets, and the callers that have yet to prove the secret and knock. Nothing here
 * waits for a caller, so one that stalls or sends junk delays no other. */
#ifndef PLAIT_RENDEZVOUS_LOBBY_H
#define PLAIT_RENDEZVOUS_LOBBY_H

#include "link/ip/sockets.h"
#include "rendezvous/protocol.h"
#include "rendezvous/wait.h"

#define PLAIT_LOBBY_CALLERS 64

typedef struct plait_caller {
    int fd;
    bool is_local; /* It came by an abstract socket. */
    uint64_t since_ns;
    plait_handshake shake;
    size_t knock_bytes;
    plait_knock knock;
} plait_caller;

typedef struct plait_lobby {
    plait_party self;
    plait_secret secret;
    int local_fd;
    plait_listener door;
    size_t network_count; /* Those of the door, and those that are borrowed. */
    int network_fds[2 * PLAIT_MAX_ADDRESSES];
    size_t caller_count;
    plait_caller callers[PLAIT_LOBBY_CALLERS];
    bool refused_a_secret;
} plait_lobby;

void plait_lobby_start(plait_lobby *lobby, plait_party self, const plait_secret *secret);
void plait_lobby_close(plait_lobby *lobby);

/* In place of any earlier abstract socket. False with errno set. */
bool plait_lobby_listen_locally(plait_lobby *lobby, const char *kind, uint64_t name);

/* Borrows the sockets until the lobby is closed. Once. */
void plait_lobby_add(plait_lobby *lobby, const plait_listener *listener);

/* Listens where the settings allow. On a host with no network, that is nowhere and no error. */
plait_status plait_lobby_open_door(plait_lobby *lobby, const plait_settings *settings,
                                   plait_door *door);

void plait_lobby_watch(const plait_lobby *lobby, plait_wait_set *set);

/* Gives `admit` each caller that has knocked, and with it the connection. An error is a caller of
 * another version, or a failure to accept. */
typedef void plait_admit_fn(void *context, const plait_caller *caller);
plait_status plait_lobby_serve(plait_lobby *lobby, plait_admit_fn *admit, void *context);

#endif
