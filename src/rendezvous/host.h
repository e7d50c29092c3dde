/* The host that an address names: whether it is this one, and how to listen or call there. */
#ifndef PLAIT_RENDEZVOUS_HOST_H
#define PLAIT_RENDEZVOUS_HOST_H

#include "link/ip/sockets.h"
#include "rendezvous/venue.h"

#define PLAIT_HOST_ADDRESSES 4

typedef struct plait_host {
    size_t count;
    plait_ip ips[PLAIT_HOST_ADDRESSES];
    bool is_own;
} plait_host;

/* May wait for a name server. */
plait_status plait_host_find(const plait_host_address *address, const plait_settings *settings,
                             plait_host *host);

/* `host` may have no addresses. */
plait_status plait_host_listen(const plait_host_address *address, const plait_host *host,
                               const plait_settings *settings, plait_listener *listener);

/* Why getaddrinfo() has just returned `cause`. Its own words would be only "System error". */
const char *plait_host_failure_text(int cause);

#endif
