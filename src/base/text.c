#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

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
    int count = 0;
    for (int rank = 0; rank < size; rank++) {
        count += chosen[rank];
    }
    const char *separator = count == 1 ? "rank " : "ranks ";
    for (int rank = 0; rank < size; rank++) {
        bool follows = rank > 0 && chosen[rank - 1];
        bool continues = rank + 1 < size && chosen[rank + 1];
        if (chosen[rank] && !follows) {
            plait_text_add(text, "%s%d", separator, rank);
            separator = ",";
        } else if (chosen[rank] && !continues) {
            plait_text_add(text, "-%d", rank);
        }
    }
}
