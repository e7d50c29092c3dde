/* The little that tests need of the CUDA driver, opened at run time. All work is on device 0, in
 * its primary context. An error of the driver ends the rank.
 *
 * Allocating and freeing can wait for the whole context, and so for a kernel of a rank in another
 * thread that is itself waiting for this rank. Do them only while no rank has a call pending. */
#ifndef PLAIT_TESTS_GPU_H
#define PLAIT_TESTS_GPU_H

#include "support/rank.h"

/* The exit status of a test program that finds no GPU, which CTest counts as skipped. */
#define EXIT_SKIPPED 77

/* Does not start CUDA in this process. SIMULATED_GPU, if set, vouches for a stand-in driver. */
bool gpu_is_present(void);

/* Makes the context this thread's. */
void gpu_attach(test_rank *self);

void *gpu_alloc(test_rank *self, size_t bytes);
void gpu_free(test_rank *self, void *buffer);
void *gpu_alloc_pinned(test_rank *self, size_t bytes);
void gpu_free_pinned(test_rank *self, void *buffer);

/* The stream does not synchronise with the default stream. */
void *gpu_stream_open(test_rank *self);
void gpu_stream_close(test_rank *self, void *stream);
bool gpu_stream_is_idle(test_rank *self, void *stream);

/* Between device and pinned memory, in either direction. Does not wait. */
void gpu_copy(test_rank *self, void *to, const void *from, size_t bytes, void *stream);

/* Captures what this thread orders on the stream. Preparing turns the capture into a graph that can
 * be launched; it allocates, and so does closing. */
void gpu_capture_begin(test_rank *self, void *stream);
void *gpu_capture_end(test_rank *self, void *stream);
void *gpu_graph_prepare(test_rank *self, void *captured, void *stream);
void gpu_graph_launch(test_rank *self, void *graph, void *stream);
void gpu_graph_close(test_rank *self, void *graph);

#endif
