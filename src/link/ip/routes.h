/* What the kernel knows of devices and routes. It is asked over netlink, since a container's sysfs
 * may describe another network namespace. Nothing is sent to any other host. */
#ifndef PLAIT_LINK_IP_ROUTES_H
#define PLAIT_LINK_IP_ROUTES_H

#include "link/ip/address.h"

/* A number that is the same for a device and for the VLANs and the like on top of it. */
uint64_t plait_card_of(unsigned device);

typedef struct plait_route {
    unsigned device; /* By which packets leave; 0 if the kernel does not say. */
    bool local;      /* The destination is an address of this host. */
} plait_route;

/* False if there is no route. */
bool plait_route_find(plait_ip from, plait_ip to, plait_route *route);

#endif
