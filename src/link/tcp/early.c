/* What comes for streams that this process has yet to open, and how much of it is kept. A stream is
 * opened at its first use, so a sender that is ahead fills some in every job. */
#include "link/tcp/state.h"

#include <sys/resource.h>
#include <unistd.h>

static plait_net *const net = &plait_the_net;

/* Their senders keep these messages too, so a job that came near this would not fit its hosts. */
static size_t most_early_bytes(void)
{
    size_t memory_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize();
    struct rlimit addresses = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &addresses);
    return plait_min(memory_bytes, addresses.rlim_cur) / 2;
}

static size_t cost_of(size_t message_bytes)
{
    return sizeof(plait_incoming) + message_bytes;
}

bool plait_early_allows_stream(const plait_remote *remote)
{
    return remote->unopened_count < PLAIT_MOST_UNOPENED_STREAMS;
}

bool plait_early_has_room(size_t message_bytes)
{
    if (net->most_early_bytes == 0) {
        net->most_early_bytes = most_early_bytes();
    }
    return net->early_bytes + cost_of(message_bytes) <= net->most_early_bytes;
}

void plait_early_add(plait_stream *stream, size_t message_bytes)
{
    stream->early_bytes += cost_of(message_bytes);
    net->early_bytes += cost_of(message_bytes);
}

void plait_stream_enter_phase(plait_stream *stream, plait_stream_phase phase)
{
    stream->remote->unopened_count -= stream->phase == PLAIT_STREAM_UNOPENED;
    net->early_bytes -= stream->early_bytes;
    stream->early_bytes = 0;
    stream->phase = phase;
}
