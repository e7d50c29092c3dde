#include "base/lines.h"

#include <string.h>

/* A text may lack one of the two endings, and must not be searched to its end for every line. */
#define STRIDE_BYTES 512

static bool starts_with(plait_span text, const char *prefix)
{
    return text.length >= strlen(prefix) && memcmp(text.start, prefix, strlen(prefix)) == 0;
}

static plait_span after(plait_span text, size_t length)
{
    return (plait_span){text.start + length, text.length - length};
}

static plait_span before_any(plait_span text, char stop)
{
    const char *found = memchr(text.start, stop, text.length);
    return found != NULL ? (plait_span){text.start, (size_t)(found - text.start)} : text;
}

static size_t line_length(plait_span text)
{
    for (size_t at = 0; at < text.length; at += STRIDE_BYTES) {
        plait_span stride = {text.start + at, plait_min(text.length - at, STRIDE_BYTES)};
        size_t length = before_any(before_any(stride, '\n'), '\r').length;
        if (length < stride.length) {
            return at + length;
        }
    }
    return text.length;
}

plait_span plait_span_take_line(plait_span *rest)
{
    plait_span line = {rest->start, line_length(*rest)};
    plait_span ending = after(*rest, line.length);
    *rest = after(ending, starts_with(ending, "\r\n") ? 2 : plait_min(ending.length, 1));
    return line;
}

plait_span plait_span_unmarked(plait_span text)
{
    bool is_marked = starts_with(text, PLAIT_BYTE_ORDER_MARK);
    return is_marked ? after(text, strlen(PLAIT_BYTE_ORDER_MARK)) : text;
}

bool plait_span_is_utf_16(plait_span text)
{
    return starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff");
}
