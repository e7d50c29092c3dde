/* What the processes of one job know and strangers do not. */
#ifndef PLAIT_LINK_IP_SECRET_H
#define PLAIT_LINK_IP_SECRET_H

typedef struct plait_secret {
    unsigned char bytes[32];
} plait_secret;

#endif
