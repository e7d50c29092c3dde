#include "rendezvous/host.h"

#include "base/error.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

static plait_family_choice family_of(const plait_settings *settings)
{
    return (plait_family_choice)settings->value[PLAIT_SETTING_SOCKET_FAMILY];
}

static bool is_own(plait_ip ip)
{
    plait_interfaces all;
    return plait_ip_is_loopback(ip) ||
           (plait_interfaces_find(NULL, plait_ip_family(ip), &all) == PLAIT_OK &&
            plait_interfaces_with(&all, ip) != NULL);
}

static void add_address(plait_host *host, plait_ip ip)
{
    for (size_t i = 0; i < host->count; i++) {
        if (plait_ip_equal(host->ips[i], ip)) {
            return;
        }
    }
    host->is_own = host->is_own || is_own(ip);
    if (host->count < PLAIT_HOST_ADDRESSES) {
        host->ips[host->count++] = ip;
    }
}

const char *plait_host_failure_text(int cause)
{
    return cause == EAI_SYSTEM ? strerror(errno) : gai_strerror(cause);
}

plait_status plait_host_find(const plait_host_address *address, const plait_settings *settings,
                             plait_host *host)
{
    static const int domains[] = {[PLAIT_FAMILY_AUTO] = AF_UNSPEC,
                                  [PLAIT_FAMILY_IPV4] = AF_INET,
                                  [PLAIT_FAMILY_IPV6] = AF_INET6};
    struct addrinfo hints = {.ai_family = domains[family_of(settings)], .ai_socktype = SOCK_STREAM};
    struct addrinfo *list = NULL;
    *host = (plait_host){0};
    int cause = getaddrinfo(address->name, NULL, &hints, &list);
    if (cause != 0) {
        return plait_fail(PLAIT_ERR_SYSTEM,
                          "cannot find the host \"%s\" (from %s): %s. Check the name%s, or give "
                          "an address in numbers",
                          address->name, address->source, plait_host_failure_text(cause),
                          hints.ai_family != AF_UNSPEC ? " and PLAIT_SOCKET_FAMILY" : "");
    }
    for (const struct addrinfo *entry = list; entry != NULL; entry = entry->ai_next) {
        plait_endpoint endpoint;
        if (plait_endpoint_from_sockaddr(entry->ai_addr, &endpoint)) {
            add_address(host, endpoint.ip);
        }
    }
    freeaddrinfo(list);
    return PLAIT_OK;
}

/* Other hosts may get other addresses for a name than its own host does, so a name means all of
 * them. PLAIT_SOCKET_IFNAME has no say: it often leaves out the network that names are on. */
static plait_interfaces where_to_listen(const plait_host_address *address, const plait_host *host,
                                        const plait_settings *settings)
{
    plait_interfaces chosen = {.family = family_of(settings)};
    plait_ip ip;
    bool is_literal = plait_ip_parse(address->name, &ip) || strcmp(address->name, "localhost") == 0;
    if (is_literal && host->is_own) {
        chosen.filtered = true;
        chosen.at[chosen.count++].ip = host->ips[0];
    }
    return chosen;
}

plait_status plait_host_listen(const plait_host_address *address, const plait_host *host,
                               const plait_settings *settings, plait_listener *listener)
{
    plait_interfaces interfaces = where_to_listen(address, host, settings);
    plait_status status = PLAIT_ERR_SYSTEM;
    for (size_t i = 0; i < address->port_count && status != PLAIT_OK; i++) {
        plait_ports port = {address->ports[i], address->ports[i]};
        status = plait_listen(&interfaces, port, listener);
    }
    return status;
}
