/* Builds a message in a buffer of fixed size. What does not fit is cut, and marked with "...". */
#ifndef PLAIT_BASE_TEXT_H
#define PLAIT_BASE_TEXT_H

#include "base/portable.h"

typedef struct plait_text {
    char *buffer;
    size_t capacity;
    size_t length;
} plait_text;

/* `capacity` is at least 4. */
plait_text plait_text_start(char *buffer, size_t capacity);

void plait_text_add(plait_text *text, const char *format, ...) PLAIT_PRINTF(2, 3);

/* Adds the ranks below `size` that are chosen, as "rank 2" or "ranks 0-1,3". A long list ends in
 * "and 12 more". */
void plait_text_add_ranks(plait_text *text, const bool *chosen, int size);

#endif
