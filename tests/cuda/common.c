#include "cuda/cases.h"

#include <dlfcn.h>
#include <stdlib.h>

#define TIMEOUT_MS 20000
#define EVENT_WITHOUT_TIMING 2

plait_comm *join(test_rank *self)
{
    plait_config config = PLAIT_CONFIG_INIT;
    config.timeout_ms = TIMEOUT_MS;
    rank_barrier(self);
    return rank_join(self, &config);
}

void part(test_rank *self, plait_comm *comm)
{
    rank_barrier(self);
    rank_note(self, "destroying a communicator");
    EXPECT_OK(self, plait_comm_destroy(comm));
    rank_barrier(self);
}

call sum_of(size_t count, uint64_t seed)
{
    return (call){.kind = ALLREDUCE, .type = PLAIT_FLOAT32, .count = count, .seed = seed};
}

void *gpu_function(const char *name)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    void *function = library != NULL ? dlsym(library, name) : NULL;
    if (function == NULL) {
        abort();
    }
    return function;
}

int gpu_stream_wait(void *stream)
{
    int (*synchronize)(void *) = gpu_function("cuStreamSynchronize");
    return synchronize(stream);
}

size_t gpu_free_bytes(void)
{
    int (*ask)(size_t *, size_t *) = gpu_function("cuMemGetInfo_v2");
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    if (ask(&free_bytes, &total_bytes) != 0) {
        abort();
    }
    return free_bytes;
}

void gpu_stream_follow(void *follower, void *leader)
{
    int (*create)(void **, unsigned) = gpu_function("cuEventCreate");
    int (*record)(void *, void *) = gpu_function("cuEventRecord");
    int (*wait)(void *, void *, unsigned) = gpu_function("cuStreamWaitEvent");
    int (*destroy)(void *) = gpu_function("cuEventDestroy_v2");
    void *event = NULL;
    if (create(&event, EVENT_WITHOUT_TIMING) != 0 || record(event, leader) != 0 ||
        wait(follower, event, 0) != 0 || destroy(event) != 0) {
        abort();
    }
}

/* Ranks in other threads may hold streams that share a queue with this one's copies. */
void abort_and_part(batch *work, plait_comm *comm)
{
    rank_barrier(work->self);
    EXPECT_OK(work->self, plait_comm_abort(comm));
    EXPECT(work->self, gpu_stream_wait(work->stream) == 0);
    rank_barrier(work->self);
    batch_finish_failed(work);
    part(work->self, comm);
}
