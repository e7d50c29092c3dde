#include "link/tcp/frame.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

bool plait_frame_is_sane(const plait_frame *frame)
{
    size_t longest = frame->is_letter ? PLAIT_LETTER_BYTES : PLAIT_STREAM_LONGEST_BYTES;
    return frame->kind >= PLAIT_FRAME_FRAGMENT && frame->kind <= PLAIT_FRAME_GOODBYE &&
           frame->message_bytes <= longest &&
           frame->fragment < plait_fragment_count(frame->message_bytes);
}

size_t plait_frame_body_bytes(const plait_frame *frame)
{
    if (frame->kind == PLAIT_FRAME_FRAGMENT) {
        return plait_fragment_bytes(frame->message_bytes, frame->fragment);
    }
    return frame->kind == PLAIT_FRAME_PADDING ? frame->message_bytes : 0;
}

uint32_t plait_frame_body_check(const void *body, size_t bytes)
{
    return bytes > 0 ? (uint32_t)XXH3_64bits(body, bytes) : 0;
}

uint32_t plait_frame_header_check(const plait_frame *frame)
{
    return plait_frame_body_check(frame, offsetof(plait_frame, header_check));
}
