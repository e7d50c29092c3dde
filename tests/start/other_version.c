/* The handshake of a later Plait. Linked first, it takes the place of the library's. */
#include "link/ip/handshake.h"

#undef PLAIT_WIRE_VERSION
#define PLAIT_WIRE_VERSION 1000

#include "link/ip/handshake.c" // NOLINT(bugprone-suspicious-include)
