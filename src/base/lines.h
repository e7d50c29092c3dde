/* Lines of a text that any editor may have saved. The drop-in sees only the public API, so
 * nccl/conf.c has the same rules in its own words. */
#ifndef PLAIT_BASE_LINES_H
#define PLAIT_BASE_LINES_H

#include "base/portable.h"

#define PLAIT_BYTE_ORDER_MARK "\xef\xbb\xbf"
#define PLAIT_NO_BREAK_SPACE "\xc2\xa0"

/* A piece of a text. It need not end in a zero. */
typedef struct plait_span {
    const char *start;
    size_t length;
} plait_span;

/* Takes the first line off `*rest`, and gives it without its LF, CRLF or CR. */
plait_span plait_span_take_line(plait_span *rest);

/* Without the byte order mark of UTF-8, if it starts with one. */
plait_span plait_span_unmarked(plait_span text);

/* Whether it starts with a byte order mark of UTF-16. */
bool plait_span_is_utf_16(plait_span text);

#endif
