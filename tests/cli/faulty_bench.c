/* The harness on a Plait that goes wrong on rank 1, in the way that FAULT names:
 *
 *   flip   the last bit of each result is flipped
 *   stale  every result after the first is that of the first */
#include "harness/harness.h"
#include "libraries/plait_library.h"

#include <stdlib.h>
#include <string.h>

#define MOST_BYTES 4096

static size_t result_bytes(const bench_call *call)
{
    return call->shape->rank == 1 ? call->shape->recv_count * plait_type_size(call->type) : 0;
}

static plait_status call_and_flip(const bench_call *call)
{
    PLAIT_TRY(bench_plait.call(call));
    if (result_bytes(call) > 0) {
        ((unsigned char *)call->recv)[result_bytes(call) - 1] ^= 0x80;
    }
    return PLAIT_OK;
}

static plait_status call_and_repeat_first(const bench_call *call)
{
    static unsigned char first[MOST_BYTES];
    static bool has_first;
    size_t bytes = plait_min(result_bytes(call), MOST_BYTES);
    PLAIT_TRY(bench_plait.call(call));
    if (has_first) {
        memcpy(call->recv, first, bytes);
    } else {
        memcpy(first, call->recv, bytes);
        has_first = true;
    }
    return PLAIT_OK;
}

int main(int argc, char **argv)
{
    const char *fault = getenv("FAULT");
    bench_library faulty = bench_plait;
    faulty.call =
        fault != NULL && strcmp(fault, "stale") == 0 ? call_and_repeat_first : call_and_flip;
    return bench_main("faulty-bench", &faulty, argc, argv);
}
