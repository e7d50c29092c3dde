/* Internet addresses as plain bytes, which can be compared and sent to other hosts. */
#ifndef PLAIT_LINK_IP_ADDRESS_H
#define PLAIT_LINK_IP_ADDRESS_H

#include "base/settings.h"

#include <netinet/in.h>
#include <sys/socket.h>

/* An IPv4 address is kept as ::ffff:a.b.c.d. All zeros is no address. */
typedef struct plait_ip {
    unsigned char bytes[16];
} plait_ip;

typedef struct plait_endpoint {
    plait_ip ip;
    uint16_t port;
} plait_endpoint;

plait_family_choice plait_ip_family(plait_ip ip);
bool plait_ip_equal(plait_ip a, plait_ip b);
bool plait_ip_is_loopback(plait_ip ip);

/* Whether the first `bits` of all 128 agree, so an IPv4 /24 has 120. */
bool plait_ip_share_prefix(plait_ip a, plait_ip b, unsigned bits);

/* Digits only: no name is looked up. */
bool plait_ip_parse(const char *text, plait_ip *ip);

/* Returned by value, so that `plait_endpoint_text(e).text` can be an argument of printf(). */
typedef struct plait_address_text {
    char text[INET6_ADDRSTRLEN + sizeof "[]:65535"];
} plait_address_text;

plait_address_text plait_ip_text(plait_ip ip);
plait_address_text plait_endpoint_text(plait_endpoint endpoint); /* 10.0.0.1:80 or [fd00::1]:80 */

typedef union plait_sockaddr {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} plait_sockaddr;

socklen_t plait_endpoint_to_sockaddr(plait_endpoint endpoint, plait_sockaddr *address);

/* False if `address` is null or of another family. */
bool plait_endpoint_from_sockaddr(const struct sockaddr *address, plait_endpoint *endpoint);

#endif
