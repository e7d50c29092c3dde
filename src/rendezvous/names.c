#include "rendezvous/names.h"

#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define DIGITS "0123456789"

/* A name may have several ranges, as in "rack[1-2]-node[01-08]". */
bool plait_first_of_node_list(const char *list, char name[PLAIT_HOST_NAME_BYTES])
{
    size_t length = 0;
    while (*list != '\0' && *list != ',') {
        bool is_range = *list == '[';
        const char *piece = list + is_range;
        size_t bytes = is_range ? strspn(piece, DIGITS) : strcspn(piece, "[], ");
        list = piece + (is_range ? strspn(piece, DIGITS ",-") : bytes);
        if (bytes == 0 || length + bytes >= PLAIT_HOST_NAME_BYTES || (is_range && *list != ']')) {
            return false;
        }
        list += is_range;
        memcpy(name + length, piece, bytes);
        length += bytes;
    }
    name[length] = '\0';
    return length > 0;
}

bool plait_first_of_indexed_job(const char *own, int index, char name[PLAIT_HOST_NAME_BYTES])
{
    char suffix[16];
    size_t suffix_bytes = (size_t)snprintf(suffix, sizeof suffix, "-%d", index);
    size_t label_bytes = strcspn(own, ".");
    if (label_bytes <= suffix_bytes ||
        strncmp(own + label_bytes - suffix_bytes, suffix, suffix_bytes) != 0) {
        return false;
    }
    snprintf(name, PLAIT_HOST_NAME_BYTES, "%.*s-0%s", (int)(label_bytes - suffix_bytes), own,
             own + label_bytes);
    return true;
}

void plait_own_host_name(char name[PLAIT_HOST_NAME_BYTES])
{
    struct addrinfo hints = {.ai_flags = AI_CANONNAME, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    memset(name, 0, PLAIT_HOST_NAME_BYTES);
    gethostname(name, PLAIT_HOST_NAME_BYTES - 1);
    if (getaddrinfo(name, NULL, &hints, &found) == 0) {
        if (found->ai_canonname != NULL) {
            snprintf(name, PLAIT_HOST_NAME_BYTES, "%s", found->ai_canonname);
        }
        freeaddrinfo(found);
    }
}
