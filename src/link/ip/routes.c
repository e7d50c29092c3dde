#include "link/ip/routes.h"

#include "base/socket.h"

#include <linux/rtnetlink.h>
#include <string.h>

#define DEEPEST_STACK_OF_DEVICES 8

typedef union packet {
    struct nlmsghdr header;
    unsigned char bytes[8 * PLAIT_KIB];
} packet;

typedef struct span {
    const unsigned char *start;
    size_t bytes;
} span;

static void start_question(packet *question, uint16_t type, const void *body, size_t bytes)
{
    question->header = (struct nlmsghdr){
        .nlmsg_len = (uint32_t)NLMSG_LENGTH(bytes),
        .nlmsg_type = type,
        .nlmsg_flags = NLM_F_REQUEST,
    };
    memcpy(question->bytes + NLMSG_HDRLEN, body, bytes);
}

/* `bytes` is a multiple of 4. */
static void add_attribute(packet *question, uint16_t type, const void *value, size_t bytes)
{
    struct rtattr head = {.rta_len = (uint16_t)RTA_LENGTH(bytes), .rta_type = type};
    unsigned char *end = question->bytes + question->header.nlmsg_len;
    memcpy(end, &head, sizeof head);
    memcpy(end + sizeof head, value, bytes);
    question->header.nlmsg_len += head.rta_len;
}

/* The answer replaces the question. The kernel has queued it by the time send() returns. */
static bool ask(packet *message)
{
    int fd = plait_socket_open_in(AF_NETLINK, SOCK_RAW);
    bool answered = fd >= 0 && send(fd, message, message->header.nlmsg_len, 0) > 0 &&
                    recv(fd, message, sizeof *message, 0) >= (ssize_t)NLMSG_HDRLEN;
    plait_socket_close(fd);
    return answered;
}

static span attributes_of(const packet *answer, size_t body_bytes)
{
    size_t end = plait_min(answer->header.nlmsg_len, sizeof *answer);
    size_t start = plait_min(NLMSG_SPACE(body_bytes), end);
    return (span){answer->bytes + start, end - start};
}

static span find_attribute(span all, uint16_t type)
{
    struct rtattr head;
    for (size_t at = 0; at + sizeof head <= all.bytes; at += RTA_ALIGN(head.rta_len)) {
        memcpy(&head, all.start + at, sizeof head);
        if (head.rta_len < sizeof head || head.rta_len > all.bytes - at) {
            break;
        }
        if ((head.rta_type & NLA_TYPE_MASK) == type) {
            return (span){all.start + at + sizeof head, head.rta_len - sizeof head};
        }
    }
    return (span){0};
}

static bool find_number(span all, uint16_t type, uint32_t *number)
{
    span value = find_attribute(all, type);
    if (value.bytes != sizeof *number) {
        return false;
    }
    memcpy(number, value.start, sizeof *number);
    return true;
}

/* A veth also names another device, but that is its far end. */
static bool sits_on_another(span attributes)
{
    static const char *const kinds[] = {"vlan", "macvlan", "ipvlan", "macsec", "ipoib"};
    span kind = find_attribute(find_attribute(attributes, IFLA_LINKINFO), IFLA_INFO_KIND);
    for (size_t i = 0; i < PLAIT_COUNT_OF(kinds); i++) {
        size_t bytes = strlen(kinds[i]) + 1;
        if (kind.start != NULL && kind.bytes == bytes && memcmp(kind.start, kinds[i], bytes) == 0) {
            return true;
        }
    }
    return false;
}

uint64_t plait_card_of(unsigned device)
{
    for (int depth = 0; depth < DEEPEST_STACK_OF_DEVICES; depth++) {
        packet message;
        struct ifinfomsg link = {.ifi_index = (int)device};
        start_question(&message, RTM_GETLINK, &link, sizeof link);
        if (!ask(&message) || message.header.nlmsg_type != RTM_NEWLINK) {
            break;
        }
        span attributes = attributes_of(&message, sizeof link);
        uint32_t below;
        if (!sits_on_another(attributes) || !find_number(attributes, IFLA_LINK, &below)) {
            break;
        }
        uint32_t other_namespace;
        if (find_number(attributes, IFLA_LINK_NETNSID, &other_namespace)) {
            return ((uint64_t)other_namespace + 1) << 32 | below;
        }
        device = below;
    }
    return device;
}

bool plait_route_find(plait_ip from, plait_ip to, plait_route *route)
{
    bool ipv4 = plait_ip_family(to) == PLAIT_FAMILY_IPV4;
    size_t bytes = ipv4 ? 4 : 16;
    struct rtmsg body = {
        .rtm_family = ipv4 ? AF_INET : AF_INET6,
        .rtm_dst_len = (unsigned char)(8 * bytes),
        .rtm_src_len = (unsigned char)(8 * bytes),
    };
    packet message;
    start_question(&message, RTM_GETROUTE, &body, sizeof body);
    add_attribute(&message, RTA_DST, to.bytes + sizeof to.bytes - bytes, bytes);
    add_attribute(&message, RTA_SRC, from.bytes + sizeof from.bytes - bytes, bytes);
    *route = (plait_route){0};
    if (!ask(&message)) {
        return true;
    }
    if (message.header.nlmsg_type != RTM_NEWROUTE) {
        return false;
    }
    memcpy(&body, message.bytes + NLMSG_HDRLEN, sizeof body);
    route->local = body.rtm_type == RTN_LOCAL;
    find_number(attributes_of(&message, sizeof body), RTA_OIF, &route->device);
    return true;
}
