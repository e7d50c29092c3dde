/* A process that makes ids tells the hosts of each meeting which of them came first.
 *
 * It has one thread and one port, from its first id until it ends. It keeps nothing for an id but
 * while that id's ranks are meeting, so an id that is never used costs nothing and never expires.
 */
#ifndef PLAIT_RENDEZVOUS_DIRECTORY_H
#define PLAIT_RENDEZVOUS_DIRECTORY_H

#include "rendezvous/venue.h"

/* A secret in the room that an id has for it. */
typedef struct plait_key {
    unsigned char bytes[16];
} plait_key;

plait_secret plait_secret_of_key(const plait_key *key);

/* Starts the directory unless it runs. The first settings stand. */
plait_status plait_directory_open(const plait_settings *settings, plait_key *key, plait_door *door);

#endif
