/* Test buffers of one kind of memory, cut from one allocation, each between guard bytes.
 *
 * The arena keeps an image of what every byte should be once the calls have run. So one comparison
 * finds wrong results, changed inputs, and writes to gaps and guards. */
#ifndef PLAIT_TESTS_ARENA_H
#define PLAIT_TESTS_ARENA_H

#include "support/rank.h"

typedef enum memory_kind {
    MEMORY_HOST,
    MEMORY_HOST_OWN, /* From plait_alloc(). */
    MEMORY_CUDA,
    MEMORY_CUDA_OWN
} memory_kind;

static inline bool memory_is_cuda(memory_kind kind)
{
    return kind == MEMORY_CUDA || kind == MEMORY_CUDA_OWN;
}

typedef struct arena {
    test_rank *self;
    memory_kind kind;
    size_t capacity;
    size_t used;
    unsigned char *memory; /* What Plait is given. */
    unsigned char *view;   /* What the test reads and writes: `memory`, or a pinned copy of it. */
    unsigned char *expected;
} arena;

/* The same bytes in the three arrays of an arena. All null for no buffer. */
typedef struct buffer {
    unsigned char *memory;
    unsigned char *view;
    unsigned char *expected;
    size_t bytes;
} buffer;

/* The most that a buffer takes of an arena beyond its own size. */
#define BUFFER_OVERHEAD 1024

arena arena_open(test_rank *self, memory_kind kind, size_t capacity);
void arena_close(arena *pool);

/* A poisoned buffer that is expected to stay so, `misalignment` bytes past a multiple of 256. */
buffer arena_take(arena *pool, size_t bytes, size_t misalignment);

/* Order a copy of the view to the GPU, or back, on the stream. Nothing to do on the host. */
void arena_upload(const arena *pool, void *stream);
void arena_download(const arena *pool, void *stream);

buffer buffer_part(buffer whole, size_t offset, size_t bytes);

/* Compare a buffer from arena_take() with what is expected, and report the first difference. */
void buffer_check_guards(test_rank *self, buffer whole, const char *name);
void buffer_check_content(test_rank *self, buffer whole, const char *name, size_t element_bytes);

#endif
