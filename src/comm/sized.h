/* Public structs start with their size, so that a later version can add fields at the end. */
#ifndef PLAIT_COMM_SIZED_H
#define PLAIT_COMM_SIZED_H

#include "plait.h"

/* Checks a struct of `size` bytes, of which this version knows `known`. One from a later header
 * will do if it leaves the further fields 0. */
plait_status plait_check_sized(const void *given, size_t size, size_t known, const char *name,
                               const char *initialiser);

#endif
