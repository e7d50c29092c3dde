/* A life on the simulated GPU, whose memory the host can read and write. */
#include "injection/life.h"

#include "base/error.h"
#include "support/gpu.h"

/* Enough for the algorithms of long calls, and for phases across hosts. */
#define COUNT ((size_t)60000)
#define BYTES (COUNT * sizeof(int32_t))
#define SUM_OF_RANKS (LIFE_RANKS * (LIFE_RANKS + 1) / 2)

#define DRAINING_MS 10000

static struct gpu_holdings {
    int32_t *sent;
    int32_t *got;
    void *streams[2];
    void *graph;
} gpu;

static void fill(int32_t *buffer, int32_t value)
{
    for (size_t i = 0; i < COUNT; i++) {
        buffer[i] = value;
    }
}

static void expect_got(life *self, size_t count, int32_t value)
{
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++) {
        wrong += gpu.got[i] != value;
    }
    EXPECT(self->rank, wrong == 0);
    fill(gpu.got, 0);
}

static plait_options on_stream(int index, plait_request **request)
{
    plait_options options = PLAIT_OPTIONS_INIT;
    options.stream = gpu.streams[index];
    options.request = request;
    return options;
}

static plait_status sum(life *self, plait_comm *comm, const void *input, size_t count)
{
    plait_request *request = NULL;
    plait_options options = on_stream(0, &request);
    PLAIT_TRY(plait_allreduce(comm, input, gpu.got, count, PLAIT_INT32, PLAIT_SUM, &options));
    PLAIT_TRY(plait_wait(request));
    expect_got(self, count, SUM_OF_RANKS);
    return PLAIT_OK;
}

/* Peers map the buffer after the first call that has it. */
static plait_status sum_own_memory(life *self)
{
    PLAIT_TRY(plait_alloc(&self->own_memory, BYTES, 0));
    fill(self->own_memory, self->rank->rank + 1);
    PLAIT_TRY(sum(self, self->child, self->own_memory, COUNT));
    return sum(self, self->child, self->own_memory, COUNT);
}

/* NCCL has no 16-bit integers, so its engine stages and folds those. */
static plait_status sum_scaled(life *self, plait_type type)
{
    static const int32_t factor = 2;
    plait_request *request = NULL;
    plait_options options = on_stream(0, &request);
    options.scalar = &factor;
    PLAIT_TRY(plait_allreduce(self->comm, gpu.sent, gpu.got, 1, type, PLAIT_PREMUL_SUM, &options));
    PLAIT_TRY(plait_wait(request));
    expect_got(self, 1, factor * SUM_OF_RANKS);
    return PLAIT_OK;
}

/* NCCL has a function for each of these, and its engine stages an all-to-all in place. */
static plait_status use_other_collectives(life *self)
{
    plait_comm *comm = self->comm;
    plait_options options = on_stream(0, NULL);
    int32_t *got = gpu.got;
    PLAIT_TRY(plait_broadcast(comm, gpu.sent, got, 1, PLAIT_INT32, 0, &options));
    PLAIT_TRY(plait_reduce(comm, gpu.sent, got, 1, PLAIT_INT32, PLAIT_SUM, 0, &options));
    PLAIT_TRY(plait_allgather(comm, gpu.sent, got, 1, PLAIT_INT32, &options));
    PLAIT_TRY(plait_alltoall(comm, got, got, 1, PLAIT_INT32, &options));
    plait_request *request = NULL;
    options.request = &request;
    PLAIT_TRY(
        plait_reduce_scatter(comm, got, got + LIFE_RANKS, 1, PLAIT_INT32, PLAIT_SUM, &options));
    PLAIT_TRY(plait_wait(request));
    EXPECT(self->rank, got[LIFE_RANKS] == SUM_OF_RANKS);
    expect_got(self, LIFE_RANKS, self->rank->rank + 1);
    return PLAIT_OK;
}

static plait_status pass_round_on_two_streams(life *self)
{
    int next = (self->rank->rank + 1) % LIFE_RANKS;
    int previous = (self->rank->rank + LIFE_RANKS - 1) % LIFE_RANKS;
    plait_options sending = on_stream(0, NULL);
    plait_options receiving = on_stream(1, NULL);
    plait_request *request = NULL;
    PLAIT_TRY(plait_group_begin());
    plait_send(self->comm, gpu.sent, COUNT, PLAIT_INT32, next, 0, &sending);
    plait_recv(self->comm, gpu.got, COUNT, PLAIT_INT32, previous, 0, NULL, &receiving);
    PLAIT_TRY(plait_group_end(&request));
    PLAIT_TRY(plait_wait(request));
    expect_got(self, COUNT, previous + 1);
    return PLAIT_OK;
}

static plait_status order_sum(life *self, int stream)
{
    plait_options options = on_stream(stream, NULL);
    return plait_allreduce(self->comm, gpu.sent, gpu.got, 1, PLAIT_INT32, PLAIT_SUM, &options);
}

static plait_status replay(life *self)
{
    gpu_capture_begin(self->rank, gpu.streams[0]);
    plait_status status = order_sum(self, 0);
    status = status == PLAIT_OK ? order_sum(self, 0) : status;
    void *captured = gpu_capture_end(self->rank, gpu.streams[0]);
    gpu.graph = gpu_graph_prepare(self->rank, captured, gpu.streams[0]);
    PLAIT_TRY(status);
    gpu_graph_launch(self->rank, gpu.graph, gpu.streams[0]);
    plait_request *request = NULL;
    plait_options options = on_stream(0, &request);
    PLAIT_TRY(plait_barrier(self->comm, &options));
    PLAIT_TRY(plait_wait(request));
    expect_got(self, 1, SUM_OF_RANKS);
    return PLAIT_OK;
}

plait_status life_work_on_gpu(life *self)
{
    test_rank *rank = self->rank;
    gpu = (struct gpu_holdings){gpu_alloc(rank, BYTES),
                                gpu_alloc(rank, BYTES),
                                {gpu_stream_open(rank), gpu_stream_open(rank)},
                                NULL};
    fill(gpu.sent, rank->rank + 1);
    self->config.device = 0;
    PLAIT_TRY(life_join_by_id(self, LIFE_RANKS));
    PLAIT_TRY(sum(self, self->comm, gpu.sent, 1));
    PLAIT_TRY(plait_comm_split(self->comm, 0, 0, &self->child, NULL));
    PLAIT_TRY(sum_own_memory(self));
    PLAIT_TRY(sum_scaled(self, PLAIT_INT32));
    PLAIT_TRY(sum_scaled(self, PLAIT_INT16));
    PLAIT_TRY(use_other_collectives(self));
    PLAIT_TRY(pass_round_on_two_streams(self));
    PLAIT_TRY(replay(self));
    /* The destroy has to wait for these, and the second has to follow the first. */
    PLAIT_TRY(order_sum(self, 0));
    return order_sum(self, 1);
}

static void close_stream(test_rank *rank, void *stream)
{
    for (uint64_t until_ms = clock_ms() + DRAINING_MS; !gpu_stream_is_idle(rank, stream);) {
        if (clock_ms() > until_ms) {
            rank_give_up(rank, "a stream is still held");
        }
        sleep_ms(1);
    }
    gpu_stream_close(rank, stream);
}

void life_clear_gpu(life *self)
{
    close_stream(self->rank, gpu.streams[0]);
    close_stream(self->rank, gpu.streams[1]);
    if (gpu.graph != NULL) {
        gpu_graph_close(self->rank, gpu.graph);
    }
    gpu_free(self->rank, gpu.sent);
    gpu_free(self->rank, gpu.got);
}
