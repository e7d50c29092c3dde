#include "link/ip/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#define IPV4_AT 12

static const plait_ip ipv4_prefix = {.bytes = {[10] = 0xff, [11] = 0xff}};

plait_family_choice plait_ip_family(plait_ip ip)
{
    bool mapped = memcmp(ip.bytes, ipv4_prefix.bytes, IPV4_AT) == 0;
    return mapped ? PLAIT_FAMILY_IPV4 : PLAIT_FAMILY_IPV6;
}

bool plait_ip_equal(plait_ip a, plait_ip b)
{
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

bool plait_ip_is_loopback(plait_ip ip)
{
    if (plait_ip_family(ip) == PLAIT_FAMILY_IPV4) {
        return ip.bytes[IPV4_AT] == IN_LOOPBACKNET;
    }
    return plait_ip_equal(ip, (plait_ip){.bytes = {[15] = 1}});
}

bool plait_ip_share_prefix(plait_ip a, plait_ip b, unsigned bits)
{
    if (bits >= 8 * sizeof a.bytes) {
        return plait_ip_equal(a, b);
    }
    size_t whole = bits / 8;
    unsigned differing = (unsigned)(a.bytes[whole] ^ b.bytes[whole]);
    return memcmp(a.bytes, b.bytes, whole) == 0 && differing >> (8 - bits % 8) == 0;
}

bool plait_ip_parse(const char *text, plait_ip *ip)
{
    *ip = ipv4_prefix;
    return inet_pton(AF_INET, text, ip->bytes + IPV4_AT) == 1 ||
           inet_pton(AF_INET6, text, ip->bytes) == 1;
}

plait_address_text plait_ip_text(plait_ip ip)
{
    plait_address_text result;
    if (plait_ip_family(ip) == PLAIT_FAMILY_IPV4) {
        inet_ntop(AF_INET, ip.bytes + IPV4_AT, result.text, sizeof result.text);
    } else {
        inet_ntop(AF_INET6, ip.bytes, result.text, sizeof result.text);
    }
    return result;
}

plait_address_text plait_endpoint_text(plait_endpoint endpoint)
{
    bool bare = plait_ip_family(endpoint.ip) == PLAIT_FAMILY_IPV4;
    plait_address_text ip = plait_ip_text(endpoint.ip);
    plait_address_text result;
    snprintf(result.text, sizeof result.text, bare ? "%.45s:%u" : "[%.45s]:%u", ip.text,
             (unsigned)endpoint.port);
    return result;
}

socklen_t plait_endpoint_to_sockaddr(plait_endpoint endpoint, plait_sockaddr *address)
{
    memset(address, 0, sizeof *address);
    if (plait_ip_family(endpoint.ip) == PLAIT_FAMILY_IPV4) {
        address->v4.sin_family = AF_INET;
        address->v4.sin_port = htons(endpoint.port);
        memcpy(&address->v4.sin_addr, endpoint.ip.bytes + IPV4_AT, sizeof address->v4.sin_addr);
        return sizeof address->v4;
    }
    address->v6.sin6_family = AF_INET6;
    address->v6.sin6_port = htons(endpoint.port);
    memcpy(&address->v6.sin6_addr, endpoint.ip.bytes, sizeof address->v6.sin6_addr);
    return sizeof address->v6;
}

bool plait_endpoint_from_sockaddr(const struct sockaddr *address, plait_endpoint *endpoint)
{
    if (address == NULL || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) {
        return false;
    }
    plait_sockaddr copy;
    if (address->sa_family == AF_INET) {
        memcpy(&copy.v4, address, sizeof copy.v4);
        endpoint->ip = ipv4_prefix;
        memcpy(endpoint->ip.bytes + IPV4_AT, &copy.v4.sin_addr, sizeof copy.v4.sin_addr);
        endpoint->port = ntohs(copy.v4.sin_port);
    } else {
        memcpy(&copy.v6, address, sizeof copy.v6);
        memcpy(endpoint->ip.bytes, &copy.v6.sin6_addr, sizeof endpoint->ip.bytes);
        endpoint->port = ntohs(copy.v6.sin6_port);
    }
    return true;
}
