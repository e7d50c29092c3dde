#include "support/gpu.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define NOT_READY 600
#define STREAM_NON_BLOCKING 1
#define CAPTURE_THREAD_LOCAL 1

/* Handles and device addresses are all as wide as a pointer. */
static struct {
    int (*init)(unsigned flags);
    int (*error_name)(int error, const char **name);
    int (*retain_context)(void **context, int device);
    int (*set_context)(void *context);
    int (*alloc)(void **buffer, size_t bytes);
    int (*release)(void *buffer);
    int (*alloc_pinned)(void **buffer, size_t bytes, unsigned flags);
    int (*release_pinned)(void *buffer);
    int (*create_stream)(void **stream, unsigned flags);
    int (*destroy_stream)(void *stream);
    int (*query_stream)(void *stream);
    int (*copy)(void *to, const void *from, size_t bytes, void *stream);
    int (*begin_capture)(void *stream, int mode);
    int (*end_capture)(void *stream, void **captured);
    int (*instantiate)(void **graph, void *captured, unsigned long long flags);
    int (*destroy_capture)(void *captured);
    int (*upload_graph)(void *graph, void *stream);
    int (*launch_graph)(void *graph, void *stream);
    int (*destroy_graph)(void *graph);
    void *context; /* Null if there is no GPU. */
} driver;

static void load_driver(void)
{
    const struct {
        const char *name;
        void *slot;
    } symbols[] = {
        {"cuInit", (void *)&driver.init},
        {"cuGetErrorName", (void *)&driver.error_name},
        {"cuDevicePrimaryCtxRetain", (void *)&driver.retain_context},
        {"cuCtxSetCurrent", (void *)&driver.set_context},
        {"cuMemAlloc_v2", (void *)&driver.alloc},
        {"cuMemFree_v2", (void *)&driver.release},
        {"cuMemHostAlloc", (void *)&driver.alloc_pinned},
        {"cuMemFreeHost", (void *)&driver.release_pinned},
        {"cuStreamCreate", (void *)&driver.create_stream},
        {"cuStreamDestroy_v2", (void *)&driver.destroy_stream},
        {"cuStreamQuery", (void *)&driver.query_stream},
        {"cuMemcpyAsync", (void *)&driver.copy},
        {"cuStreamBeginCapture_v2", (void *)&driver.begin_capture},
        {"cuStreamEndCapture", (void *)&driver.end_capture},
        {"cuGraphInstantiateWithFlags", (void *)&driver.instantiate},
        {"cuGraphDestroy", (void *)&driver.destroy_capture},
        {"cuGraphUpload", (void *)&driver.upload_graph},
        {"cuGraphLaunch", (void *)&driver.launch_graph},
        {"cuGraphExecDestroy", (void *)&driver.destroy_graph},
    };
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (library == NULL) {
        return;
    }
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *address = dlsym(library, symbols[i].name);
        if (address == NULL) {
            return;
        }
        *(void **)symbols[i].slot = address;
    }
    if (driver.init(0) != 0 || driver.retain_context(&driver.context, 0) != 0) {
        driver.context = NULL;
    }
}

/* Starting the driver to ask it would add most of a second to each run. */
bool gpu_is_present(void)
{
    return getenv("SIMULATED_GPU") != NULL || access("/dev/nvidiactl", F_OK) == 0 ||
           access("/dev/dxg", F_OK) == 0;
}

static void check(test_rank *self, int error, const char *what)
{
    if (error != 0) {
        const char *name = NULL;
        driver.error_name(error, &name);
        rank_give_up(self, "CUDA error %d (%s) while %s", error, name != NULL ? name : "?", what);
    }
}

void gpu_attach(test_rank *self)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    if (driver.context == NULL) {
        rank_give_up(self, "cannot load the CUDA driver or make a context on device 0");
    }
    check(self, driver.set_context(driver.context), "setting the context");
}

void *gpu_alloc(test_rank *self, size_t bytes)
{
    void *buffer = NULL;
    check(self, driver.alloc(&buffer, bytes), "allocating device memory");
    return buffer;
}

void gpu_free(test_rank *self, void *buffer)
{
    check(self, driver.release(buffer), "freeing device memory");
}

void *gpu_alloc_pinned(test_rank *self, size_t bytes)
{
    void *buffer = NULL;
    check(self, driver.alloc_pinned(&buffer, bytes, 0), "allocating pinned memory");
    return buffer;
}

void gpu_free_pinned(test_rank *self, void *buffer)
{
    check(self, driver.release_pinned(buffer), "freeing pinned memory");
}

void *gpu_stream_open(test_rank *self)
{
    void *stream = NULL;
    check(self, driver.create_stream(&stream, STREAM_NON_BLOCKING), "making a stream");
    return stream;
}

void gpu_stream_close(test_rank *self, void *stream)
{
    check(self, driver.destroy_stream(stream), "destroying a stream");
}

bool gpu_stream_is_idle(test_rank *self, void *stream)
{
    int state = driver.query_stream(stream);
    if (state == NOT_READY) {
        return false;
    }
    check(self, state, "waiting for a stream");
    return true;
}

void gpu_copy(test_rank *self, void *to, const void *from, size_t bytes, void *stream)
{
    check(self, driver.copy(to, from, bytes, stream), "copying");
}

void gpu_capture_begin(test_rank *self, void *stream)
{
    check(self, driver.begin_capture(stream, CAPTURE_THREAD_LOCAL), "starting a capture");
}

void *gpu_capture_end(test_rank *self, void *stream)
{
    void *captured = NULL;
    check(self, driver.end_capture(stream, &captured), "ending a capture");
    return captured;
}

void *gpu_graph_prepare(test_rank *self, void *captured, void *stream)
{
    void *graph = NULL;
    check(self, driver.instantiate(&graph, captured, 0), "instantiating a graph");
    check(self, driver.destroy_capture(captured), "destroying a capture");
    check(self, driver.upload_graph(graph, stream), "uploading a graph");
    return graph;
}

void gpu_graph_launch(test_rank *self, void *graph, void *stream)
{
    check(self, driver.launch_graph(graph, stream), "launching a graph");
}

void gpu_graph_close(test_rank *self, void *graph)
{
    check(self, driver.destroy_graph(graph), "destroying a graph");
}
