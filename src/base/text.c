#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A longer list of ranks would crowd the rest out of a message. */
#define MOST_RANGES 16

plait_text plait_text_start(char *buffer, size_t capacity)
{
    buffer[0] = '\0';
    return (plait_text){.buffer = buffer, .capacity = capacity};
}

void plait_text_add(plait_text *text, const char *format, ...)
{
    size_t room = text->capacity - text->length;
    va_list arguments;
    va_start(arguments, format);
    int wanted = vsnprintf(text->buffer + text->length, room, format, arguments);
    va_end(arguments);
    if (wanted >= 0 && (size_t)wanted < room) {
        text->length += (size_t)wanted;
        return;
    }
    text->length = text->capacity - 1;
    memcpy(text->buffer + text->capacity - sizeof "...", "...", sizeof "...");
}

void plait_text_add_ranks(plait_text *text, const bool *chosen, int size)
{
    int left = 0;
    for (int rank = 0; rank < size; rank++) {
        left += chosen[rank];
    }
    const char *separator = left == 1 ? "rank " : "ranks ";
    int first = 0;
    for (int ranges = 0; left > 0 && ranges < MOST_RANGES; ranges++) {
        while (!chosen[first]) {
            first++;
        }
        int last = first;
        while (last + 1 < size && chosen[last + 1]) {
            last++;
        }
        plait_text_add(text, "%s%d", separator, first);
        if (last > first) {
            plait_text_add(text, "-%d", last);
        }
        separator = ",";
        left -= last + 1 - first;
        first = last + 1;
    }
    if (left > 0) {
        plait_text_add(text, " and %d more", left);
    }
}
