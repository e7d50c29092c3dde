/* The little of CUDA that the harness needs, from the driver at run time, so that one build runs
 * with or without a GPU. A process has one GPU, and one stream on it. */
#ifndef PLAIT_BENCH_GPU_H
#define PLAIT_BENCH_GPU_H

#include "common/failure.h"

typedef struct bench_gpu_facts {
    int device; /* PLAIT_DEVICE_NONE without a GPU. */
    bool under_mps;
    unsigned char uuid[16];
    char name[96];
} bench_gpu_facts;

/* Only opens the driver's library: enough to tell that there is none. */
plait_status bench_gpu_load(void);

/* Makes a GPU current. The ranks of a host take its GPUs in turn. */
plait_status bench_gpu_open(bench_gpu_facts *facts);

void *bench_gpu_stream(void);

plait_status bench_gpu_alloc(size_t bytes, void **buffer);
plait_status bench_gpu_free(void *buffer);

/* What all processes together hold on this GPU. */
plait_status bench_gpu_used_bytes(size_t *bytes);

/* Ordered on the stream. The first two return once the host's side is free to use. */
plait_status bench_gpu_upload(void *device, const void *host, size_t bytes);
plait_status bench_gpu_download(void *host, const void *device, size_t bytes);
plait_status bench_gpu_copy(void *to, const void *from, size_t bytes);

/* Waits for the stream. A collective that fails holds it, so `poll` is asked now and then. */
plait_status bench_gpu_wait(plait_status (*poll)(void), uint64_t timeout_ns);

typedef struct bench_graph {
    void *graph;
    void *runnable;
    int blocks; /* Of its widest kernel; 0 if the driver does not say. */
} bench_graph;

/* What goes on the stream between these two becomes a graph. */
plait_status bench_gpu_capture_begin(void);
plait_status bench_gpu_capture_end(bench_graph *graph);

plait_status bench_graph_launch(const bench_graph *graph);
void bench_graph_free(bench_graph *graph);

#endif
