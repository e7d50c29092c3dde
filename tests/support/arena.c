#include "support/arena.h"

#include "support/gpu.h"

#include <stdlib.h>
#include <string.h>

#define ALIGNMENT ((size_t)256)
#define GUARD_BYTES ((size_t)256)
#define GUARD 0xc7
#define POISON 0xa5

static void *alloc_host(test_rank *self, size_t bytes)
{
    void *memory = NULL;
    if (posix_memalign(&memory, 4096, bytes) != 0) {
        rank_give_up(self, "out of memory for %zu bytes", bytes);
    }
    return memory;
}

static void *alloc_own(test_rank *self, size_t bytes, int device)
{
    void *memory = NULL;
    if (plait_alloc(&memory, bytes, device) != PLAIT_OK) {
        rank_give_up(self, "plait_alloc: %s", plait_last_error());
    }
    EXPECT(self, (uintptr_t)memory % 4096 == 0);
    return memory;
}

arena arena_open(test_rank *self, memory_kind kind, size_t capacity)
{
    arena pool = {.self = self, .kind = kind, .capacity = capacity};
    if (kind == MEMORY_HOST) {
        pool.memory = alloc_host(self, capacity);
    } else if (kind == MEMORY_CUDA) {
        pool.memory = gpu_alloc(self, capacity);
    } else {
        pool.memory = alloc_own(self, capacity, kind == MEMORY_CUDA_OWN ? 0 : PLAIT_DEVICE_NONE);
    }
    pool.view = memory_is_cuda(kind) ? gpu_alloc_pinned(self, capacity) : pool.memory;
    pool.expected = alloc_host(self, capacity);
    return pool;
}

void arena_close(arena *pool)
{
    if (memory_is_cuda(pool->kind)) {
        gpu_free_pinned(pool->self, pool->view);
    }
    if (pool->kind == MEMORY_HOST) {
        free(pool->memory);
    } else if (pool->kind == MEMORY_CUDA) {
        gpu_free(pool->self, pool->memory);
    } else {
        EXPECT_OK(pool->self, plait_free(pool->memory));
    }
    free(pool->expected);
}

buffer arena_take(arena *pool, size_t bytes, size_t misalignment)
{
    size_t start = pool->used + GUARD_BYTES + misalignment % ALIGNMENT;
    size_t end = (start + bytes + GUARD_BYTES + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (end > pool->capacity) {
        rank_give_up(pool->self, "the test's arena has no room for %zu more bytes", bytes);
    }
    memset(pool->view + pool->used, GUARD, start - pool->used);
    memset(pool->view + start, POISON, bytes);
    memset(pool->view + start + bytes, GUARD, end - start - bytes);
    memset(pool->expected + start, POISON, bytes);
    pool->used = end;
    return (buffer){pool->memory + start, pool->view + start, pool->expected + start, bytes};
}

void arena_upload(const arena *pool, void *stream)
{
    if (memory_is_cuda(pool->kind) && pool->used > 0) {
        gpu_copy(pool->self, pool->memory, pool->view, pool->used, stream);
    }
}

void arena_download(const arena *pool, void *stream)
{
    if (memory_is_cuda(pool->kind) && pool->used > 0) {
        gpu_copy(pool->self, pool->view, pool->memory, pool->used, stream);
    }
}

buffer buffer_part(buffer whole, size_t offset, size_t bytes)
{
    if (whole.memory == NULL) {
        return whole;
    }
    return (buffer){whole.memory + offset, whole.view + offset, whole.expected + offset, bytes};
}

static bool is_guard(const unsigned char *bytes)
{
    return bytes[0] == GUARD && memcmp(bytes, bytes + 1, GUARD_BYTES - 1) == 0;
}

void buffer_check_guards(test_rank *self, buffer whole, const char *name)
{
    if (whole.memory == NULL) {
        return;
    }
    if (!is_guard(whole.view - GUARD_BYTES)) {
        rank_fail(self, "bytes before the start of `%s` were written", name);
    }
    if (!is_guard(whole.view + whole.bytes)) {
        rank_fail(self, "bytes past the end of `%s` (%zu bytes) were written", name, whole.bytes);
    }
}

static unsigned long long element_at(const unsigned char *bytes, size_t index, size_t element_bytes)
{
    unsigned long long element = 0;
    memcpy(&element, bytes + index * element_bytes, element_bytes);
    return element;
}

void buffer_check_content(test_rank *self, buffer whole, const char *name, size_t element_bytes)
{
    if (whole.memory == NULL || memcmp(whole.view, whole.expected, whole.bytes) == 0) {
        return;
    }
    size_t count = whole.bytes / element_bytes;
    size_t first = 0;
    size_t last = 0;
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++) {
        if (element_at(whole.view, i, element_bytes) !=
            element_at(whole.expected, i, element_bytes)) {
            first = wrong == 0 ? i : first;
            last = i;
            wrong++;
        }
    }
    rank_fail(self,
              "`%s` at %p has %zu wrong elements of %zu, from %zu to %zu; the first is %#llx, "
              "not %#llx (bytes of %#x are poison)",
              name, (void *)whole.memory, wrong, count, first, last,
              element_at(whole.view, first, element_bytes),
              element_at(whole.expected, first, element_bytes), POISON);
}
