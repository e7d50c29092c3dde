/* Plait: collective communication for host and GPU buffers.
 *
 * A job is a set of *ranks* (processes or threads) joined in a *communicator*.
 *
 * Order. Every rank of a communicator makes the same collective calls in the same order. Host
 * collectives, GPU collectives and point-to-point transfers are separate *lanes*: order holds
 * within a lane, and no lane waits for another.
 *
 * Completion. A call on host buffers returns when its buffers are free to use again. A call on GPU
 * buffers returns once it is ordered on the stream, and can be captured in a CUDA graph. Either
 * kind can hand back a request instead; see plait_options.
 *
 * Errors. Functions return a plait_status and leave the reason in plait_last_error(). A call that
 * is refused, for its arguments or for want of the memory or the thread to start it, has no effect.
 * A call is also refused if CUDA cannot say where its buffers are. Any other error *fails the
 * communicator* on every rank: its pending and later calls return the same error, their output is
 * undefined, and what is left to do is plait_comm_shrink() or plait_comm_destroy(). A rank that
 * only sends in a call may return before a fault is known, and learns of it at a later call. The
 * library never exits and installs no signal handler.
 *
 * Threads. Any thread may use any communicator. The caller keeps its collectives in one order.
 *
 * Results. All ranks get the same bits, run after run. On one host they are also the same at every
 * size and alignment, on CPU and GPU; see plait_op. Across hosts that takes PLAIT_EXACT=1, without
 * which each host's floats are combined first and rounded to their type. GPU calls that run on
 * NVIDIA's NCCL have its bits and its order instead; PLAIT_EXACT=1 keeps them off it.
 *
 * SPDX-License-Identifier: Apache-2.0
 */
#ifndef PLAIT_H
#define PLAIT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PLAIT_API __attribute__((visibility("default")))

#define PLAIT_VERSION_MAJOR 0
#define PLAIT_VERSION_MINOR 1
#define PLAIT_VERSION_PATCH 0

/* The version of the library that is loaded, as "major.minor.patch". */
PLAIT_API const char *plait_version(void);

/* ---- Errors --------------------------------------------------------------------------------- */

typedef enum plait_status {
    PLAIT_OK = 0,
    PLAIT_ERR_ARGUMENT = 1,    /* An argument is wrong; the message names it. */
    PLAIT_ERR_USAGE = 2,       /* The call is not allowed at this point. */
    PLAIT_ERR_SETTING = 3,     /* An environment variable is wrong, or differs between ranks. */
    PLAIT_ERR_MEMORY = 4,      /* Out of host or GPU memory. */
    PLAIT_ERR_SYSTEM = 5,      /* A system call, or NVIDIA's NCCL, failed. */
    PLAIT_ERR_CUDA = 6,        /* The CUDA driver reported an error. */
    PLAIT_ERR_UNSUPPORTED = 7, /* This build or this machine cannot do that. */
    PLAIT_ERR_MISMATCH = 8,    /* Ranks made calls that differ. */
    PLAIT_ERR_DEAD = 9,        /* A rank that the call needs is gone. */
    PLAIT_ERR_TIMEOUT = 10,    /* The deadline passed. */
    PLAIT_ERR_ABORTED = 11,    /* Some rank called plait_comm_abort() or plait_comm_revoke(). */
    PLAIT_ERR_EXCLUDED = 12    /* The other ranks go on, or may have, without this one. */
} plait_status;

/* A short, constant description of a status. */
PLAIT_API const char *plait_status_text(plait_status status);

/* Why this thread's latest failing call failed. Valid until its next call into Plait. */
PLAIT_API const char *plait_last_error(void);

/* ---- Element types and operators ------------------------------------------------------------ */

typedef enum plait_type {
    PLAIT_INT8 = 0,
    PLAIT_UINT8 = 1,
    PLAIT_INT16 = 2,
    PLAIT_UINT16 = 3,
    PLAIT_INT32 = 4,
    PLAIT_UINT32 = 5,
    PLAIT_INT64 = 6,
    PLAIT_UINT64 = 7,
    PLAIT_FLOAT8_E4M3 = 8, /* No infinities; the largest value is 448. */
    PLAIT_FLOAT8_E5M2 = 9,
    PLAIT_FLOAT16 = 10,
    PLAIT_BFLOAT16 = 11,
    PLAIT_FLOAT32 = 12,
    PLAIT_FLOAT64 = 13
} plait_type;

/* Bytes in one element, or 0 if there is no such type. */
PLAIT_API size_t plait_type_size(plait_type type);

/* Contributions are combined in rank order: ((x0 op x1) op x2) and so on.
 *
 * Integers wrap. Floats narrower than 32 bits are combined as float32 and rounded once at the end,
 * to nearest even. The fp8 types saturate to their largest finite value, except that an infinity
 * stays one in E5M2. Subnormals are kept, whatever mode the calling thread is in. A result that is
 * NaN has the sign bit clear and every other bit set. */
typedef enum plait_op {
    PLAIT_SUM = 0,
    PLAIT_PROD = 1,
    PLAIT_MIN = 2, /* NaN if any contribution is; -0 is less than +0. */
    PLAIT_MAX = 3,
    PLAIT_AVG = 4,        /* The sum divided by the number of ranks; integers round toward zero. */
    PLAIT_PREMUL_SUM = 5, /* The sum of each rank's values times its own plait_options.scalar. */
    PLAIT_AND = 6,        /* The last three are bitwise, for integers only. */
    PLAIT_OR = 7,
    PLAIT_XOR = 8
} plait_op;

/* ---- Communicators -------------------------------------------------------------------------- */

typedef struct plait_comm plait_comm;

/* Names one communicator that is about to be made. Plain bytes: copy it to the ranks any way. */
typedef struct plait_unique_id {
    unsigned char bytes[128];
} plait_unique_id;

#define PLAIT_DEVICE_NONE (-1)    /* No GPU: host memory only. */
#define PLAIT_DEVICE_CURRENT (-2) /* That of this thread's CUDA context; none if it has none. */

/* Start from PLAIT_CONFIG_INIT. A null config means these defaults. */
typedef struct plait_config {
    size_t size;         /* sizeof(plait_config) */
    uint64_t timeout_ms; /* Of set-up and each call; 0 takes PLAIT_TIMEOUT, UINT64_MAX is none. */
    int device;          /* This rank's GPU: a CUDA device number, or PLAIT_DEVICE_*. */
    int max_blocks;      /* In place of PLAIT_CUDA_MAX_BLOCKS; 0 takes that, or the parent's. */
    const char *name;    /* For verdicts and reports, or null. Its first 63 bytes are copied. */

    /* If not null, a thread that waits for the other ranks to come asks this at least every 50 ms.
     * Any answer but 0 ends its set-up with PLAIT_ERR_ABORTED, and that of the ranks that have come
     * with PLAIT_ERR_DEAD. A split does not ask: abort its parent instead. */
    int (*gives_up)(void *context);
    void *context;
} plait_config;

#define PLAIT_CONFIG_INIT                                                  \
    {                                                                      \
        sizeof(plait_config), 0, PLAIT_DEVICE_CURRENT, 0, NULL, NULL, NULL \
    }

/* Makes a fresh id, to be handed to the ranks and to nobody else: it holds the job's secret. The
 * caller need not be a rank, but if the ranks are on several hosts it must live until they have
 * joined. From its first id on, a process listens on one port.
 *
 * If PLAIT_COMM_ID is an address or an id, every process gets the id that stands for that. */
PLAIT_API plait_status plait_get_unique_id(plait_unique_id *id);

/* Joins the communicator `id` as `rank` of `size`, and waits for all the others to join. GPU calls
 * need every rank to have a device; ranks may share one. If the communicator fails just as it is
 * made, some ranks may get that error here and the others from their first call. */
PLAIT_API plait_status plait_comm_init(plait_comm **comm, const plait_unique_id *id, int rank,
                                       int size, const plait_config *config);

/* As plait_comm_init(), with the rank, the size and the job taken from the variables that
 * `plait run`, torchrun, mpirun, srun or an indexed Kubernetes Job set. Without a launcher it makes
 * a job of one rank. With PLAIT_NEWCOMER=1 it waits for a job's plait_comm_admit() instead. */
PLAIT_API plait_status plait_comm_init_env(plait_comm **comm, const plait_config *config);

/* As plait_comm_init(), at a `place` that all ranks give alike: "host:port" on one of their hosts,
 * "file:PATH" in a folder that they share, or the bytes of an id as 256 hex digits. At a host and
 * port, only PLAIT_SECRET keeps strangers out. */
PLAIT_API plait_status plait_comm_init_at(plait_comm **comm, const char *place, int rank, int size,
                                          const plait_config *config);

/* Moves an id by the caller's own means, on the calling thread. Returns 0, or else has failed. */
typedef int plait_id_callback(void *context, plait_unique_id *id);

/* As plait_comm_init(). Every rank calls `broadcast` once, to copy rank 0's id to the others. */
PLAIT_API plait_status plait_comm_init_broadcast(plait_comm **comm, plait_id_callback *broadcast,
                                                 void *context, int rank, int size,
                                                 const plait_config *config);

/* As plait_comm_init(), through one key of a key-value store. Rank 0 calls `put` once, which
 * replaces any value there. The others call `get` again and again; it must not wait for the key,
 * and leaves `id` as it is if there is none. A value that an earlier job left does no harm. */
PLAIT_API plait_status plait_comm_init_store(plait_comm **comm, plait_id_callback *put,
                                             plait_id_callback *get, void *context, int rank,
                                             int size, const plait_config *config);

/* Makes all `size` ranks of a communicator in this process. Rank r gets `comms[r]`, and the GPU
 * `devices[r]`, or with null `devices` that of `config`. */
PLAIT_API plait_status plait_comm_init_all(plait_comm **comms, int size, const int *devices,
                                           const plait_config *config);

#define PLAIT_NO_COLOR (-1)

/* A host collective on `parent`: ranks with the same `color` form a new communicator, ordered by
 * `key` and then by their rank in `parent`. PLAIT_NO_COLOR takes part and gets null. A null
 * `config` inherits the parent's. An error in the new communicator alone does not fail `parent`. */
PLAIT_API plait_status plait_comm_split(plait_comm *parent, int color, int key, plait_comm **comm,
                                        const plait_config *config);

/* This rank's number, and the number of ranks; -1 for a null communicator. */
PLAIT_API int plait_comm_rank(const plait_comm *comm);
PLAIT_API int plait_comm_size(const plait_comm *comm);

/* How many hosts the ranks are on, where a host is a set of ranks that share memory; or -1. */
PLAIT_API int plait_comm_host_count(const plait_comm *comm);

/* PLAIT_OK, or the error that failed the communicator. Asking also fails it if a rank was killed.
 * It waits for no peer. This is how a caller learns of a fault in a GPU call that has no request.
 */
PLAIT_API plait_status plait_comm_status(plait_comm *comm);

/* Fails the communicator on every rank, ends this rank's waits and releases its streams. Safe from
 * any thread while others are inside calls; waits for no peer. Destroy the communicator after it:
 * this rank can take no part in a recovery.
 */
PLAIT_API plait_status plait_comm_abort(plait_comm *comm);

/* Waits until this rank's pending calls are done or the communicator has failed;
 * plait_comm_status() tells which. It does not wait for launches of graphs: `*has_graphs`, unless
 * null, tells whether a graph that captured its calls still exists. Meanwhile other threads may
 * only ask for the status, revoke or abort. */
PLAIT_API plait_status plait_comm_drain(plait_comm *comm, int *has_graphs);

/* Waits for this rank's pending calls, unless the communicator has failed, and frees it. Peers can
 * still finish the calls that this rank finished. Its requests remain to be waited for or tested.
 * Returns an error only if it is one that no earlier call has returned; the communicator is freed
 * regardless. No other thread may be using it. Launches of a graph that captured its calls must
 * have finished, and none may follow. Null is allowed. */
PLAIT_API plait_status plait_comm_destroy(plait_comm *comm);

/* ---- Recovery -------------------------------------------------------------------------------
 *
 * Agreeing, shrinking and growing work whether or not the communicator has failed. All ranks make
 * these calls in the same order, outside any group, and all that remain get the same outcome. But a
 * shrink fails the other two where it meets them, and waits for those ranks to shrink too.
 *
 * They wait for ranks that are alive, and leave out for good those that are gone, have aborted the
 * communicator, or do not answer for 5 s. That takes a *quorum* of the ranks not yet left out: more
 * than half, or half with the lowest, or all but those proven to have ended. A rank that is left
 * out gets PLAIT_ERR_EXCLUDED. One that has no quorum gets PLAIT_ERR_TIMEOUT at the deadline, which
 * here is at least 15 s, and is then out too. See docs/recovery.md. */

/* Ends the calls of all ranks, so that they can recover: fails the communicator unless it has
 * failed, releases this rank's streams, and waits until its calls have let go of their buffers.
 * Safe from any thread while others are inside calls. It waits for no peer, but on NVIDIA's NCCL up
 * to 10 s for that library's abort. */
PLAIT_API plait_status plait_comm_revoke(plait_comm *comm);

/* Replaces `*flags` by the bitwise AND of those of all ranks that remain, and maybe of some that do
 * not. If any rank is left out, this succeeds and the communicator has failed. */
PLAIT_API plait_status plait_comm_agree(plait_comm *comm, uint32_t *flags);

/* Makes a communicator of the ranks that remain, in their order, less the `count` ranks `excluded`
 * that any of them names. Those need not call. `parent` is revoked if it has failed or has lost a
 * rank that was not named, and is still to be destroyed. A null `config` inherits the parent's. */
PLAIT_API plait_status plait_comm_shrink(plait_comm *parent, const int *excluded, int count,
                                         plait_comm **comm, const plait_config *config);

/* Makes a communicator of `size` ranks: all those of `parent`, which give the `rank` that they have
 * there, and newcomers, which give a null `parent` and the ranks after those. The newcomers and at
 * least one other rank give a fresh `id` from plait_get_unique_id(); the rest may give null. If a
 * newcomer fails to join, `parent` stays usable. A `parent` that has failed is revoked. A null
 * `config` inherits the parent's. */
PLAIT_API plait_status plait_comm_grow(plait_comm *parent, const plait_unique_id *id, int rank,
                                       int size, plait_comm **comm, const plait_config *config);

/* A host collective on `parent`, for between two steps: grows by the newcomers that wait at
 * PLAIT_JOIN_AT. If there are none, or they fail to join, `*comm` is null on all ranks. */
PLAIT_API plait_status plait_comm_admit(plait_comm *parent, plait_comm **comm,
                                        const plait_config *config);

/* As plait_comm_admit(), but newcomers find the job through one key of a store, whatever
 * PLAIT_JOIN_AT says. The callbacks are as for plait_comm_init_store(), but not for the same key.
 * Only rank 0 calls them, now and then. */
PLAIT_API plait_status plait_comm_admit_store(plait_comm *parent, plait_id_callback *put,
                                              plait_id_callback *get, void *context,
                                              plait_comm **comm, const plait_config *config);

/* For a newcomer: waits for the plait_comm_admit_store() of the job whose key `get` reads. */
PLAIT_API plait_status plait_comm_join_store(plait_comm **comm, plait_id_callback *get,
                                             void *context, const plait_config *config);

/* ---- Buffers that peers use in place -------------------------------------------------------- */

/* Any buffer works in any call, at any alignment. These are faster for large messages, because
 * peers reach them without a copy. `device` is a CUDA device number, PLAIT_DEVICE_CURRENT, or
 * PLAIT_DEVICE_NONE for host memory. The buffer is aligned to 4096 bytes, and is not tied to a
 * communicator. A forked child shares a host buffer rather than getting a copy. */
PLAIT_API plait_status plait_alloc(void **buffer, size_t bytes, int device);

/* Frees a buffer from plait_alloc() that no pending call uses. Null is allowed. */
PLAIT_API plait_status plait_free(void *buffer);

/* ---- Options, requests and groups ----------------------------------------------------------- */

typedef struct plait_request plait_request;

typedef enum plait_memory {
    /* Looks at the buffers. A call without any is a GPU call if it names a stream. */
    PLAIT_MEMORY_AUTO = 0,
    PLAIT_MEMORY_HOST = 1,
    PLAIT_MEMORY_CUDA = 2
} plait_memory;

/* The last argument of every call. Start from PLAIT_OPTIONS_INIT; null means these defaults. */
typedef struct plait_options {
    size_t size; /* sizeof(plait_options) */

    /* Where the buffers are. All ranks of a call use the same kind of memory. */
    plait_memory memory;

    /* Where `scalar` is. In host memory it is read before the call returns. In GPU memory, which
     * needs a GPU call, it is read when the call runs. AUTO looks at the pointer. */
    plait_memory scalar_memory;

    /* For PLAIT_PREMUL_SUM: this rank's factor, one element of the call's type. */
    const void *scalar;

    /* The cudaStream_t or CUstream of a GPU call; null is the legacy default stream. */
    void *stream;

    /* If not null, the call does not wait, and stores here a request that completes when the result
     * is there. Host calls then progress in the background. Leave the buffers alone until then;
     * arrays of counts and offsets are copied. Not inside a group or a graph capture. */
    plait_request **request;

    /* This call's deadline, counted from when it starts to wait; 0 takes the communicator's, and
     * UINT64_MAX is none. */
    uint64_t timeout_ms;
} plait_options;

#define PLAIT_OPTIONS_INIT                                                               \
    {                                                                                    \
        sizeof(plait_options), PLAIT_MEMORY_AUTO, PLAIT_MEMORY_AUTO, NULL, NULL, NULL, 0 \
    }

/* Waits for a request, frees it and returns its outcome. Null is allowed.
 *
 * A GPU call that fails does not release its stream, so that later kernels cannot read garbage.
 * The error is returned here at once, and plait_comm_abort() or plait_comm_destroy() releases the
 * stream. If neither comes by the deadline, the call traps, and CUDA reports an error. On NVIDIA's
 * NCCL it never traps, and the stream may be released sooner; see docs/gpu.md. */
PLAIT_API plait_status plait_wait(plait_request *request);

/* Sets `*done` without blocking. If it is 1, the request is freed and its outcome is returned.
 * A null request is done. */
PLAIT_API plait_status plait_test(plait_request *request, int *done);

typedef void plait_done_callback(void *context);

/* Has `callback` called when each host call of `request` that is still pending ends; test the
 * request after this, and after each callback. It runs on any thread with Plait's locks held, maybe
 * after the request is freed, so it may do no more than wake a thread. The process has a progress
 * thread from here on, even with PLAIT_PROGRESS_THREAD=0. It is never called for a null request, or
 * for GPU calls. */
PLAIT_API plait_status plait_on_done(plait_request *request, plait_done_callback *callback,
                                     void *context);

typedef void plait_wait_callback(void *context);

/* Has every thread that sleeps in a wait for host calls call `callback` whenever it wakes in vain,
 * which is at least every 50 ms. It may call Plait, as to abort on a signal. A process has one such
 * callback, which null removes. Waits that are under way may still call the old one, so its context
 * must outlast them. Plait's PyTorch backend takes it, to notice Ctrl-C. */
PLAIT_API void plait_on_wait(plait_wait_callback *callback, void *context);

typedef void plait_part(void *work, int index);

/* Calls `part` with each index below `count`, on up to as many threads, and returns when all those
 * calls have. Index 0 is for the calling thread, and must not wait for another to return. It runs
 * with Plait's locks held, so it must not call Plait. */
typedef void plait_fan_out(void *context, int count, plait_part *part, void *work);

/* Lends `count` threads, such as OpenMP's and counting this one, to the long host collectives that
 * this thread starts, tests or waits for. Results keep their bits, and ranks may lend different
 * numbers. Threads that cost more time than they save are left alone for a while. A null `fan_out`
 * ends the loan, and a forked child has none. */
PLAIT_API void plait_lend_threads(int count, plait_fan_out *fan_out, void *context);

/* Calls that this thread makes between these two start together at the end, and progress together,
 * so sends and receives in any order cannot block each other; for groups of hundreds of GPU calls
 * see docs/gpu.md. A group may span communicators, also several ranks of one. Groups nest, and only
 * the outermost end starts anything. If a call inside was refused, the end returns that error and
 * starts nothing. With a `request`, the outermost end does not wait; an inner one stores null. */
PLAIT_API plait_status plait_group_begin(void);
PLAIT_API plait_status plait_group_end(plait_request **request);

/* ---- Collectives ----------------------------------------------------------------------------
 *
 * Counts and offsets are in elements. A buffer may be null where it is empty or unused on this
 * rank. `send` and `recv` must not overlap, except *in place* as each call describes. In the "v"
 * forms, arrays are in host memory and have one entry a rank; null offsets mean that the blocks
 * follow each other in rank order. */

/* Every rank gets the reduction of all `send` buffers. In place: send == recv. */
PLAIT_API plait_status plait_allreduce(plait_comm *comm, const void *send, void *recv, size_t count,
                                       plait_type type, plait_op op, const plait_options *options);

/* Only `root` gets the reduction. In place: send == recv. */
PLAIT_API plait_status plait_reduce(plait_comm *comm, const void *send, void *recv, size_t count,
                                    plait_type type, plait_op op, int root,
                                    const plait_options *options);

/* Every rank gets the `send` buffer of `root`. In place: send == recv. */
PLAIT_API plait_status plait_broadcast(plait_comm *comm, const void *send, void *recv, size_t count,
                                       plait_type type, int root, const plait_options *options);

/* Block r of every `recv` gets the `count` elements that rank r sends.
 * In place: `send` is this rank's block of `recv`. */
PLAIT_API plait_status plait_allgather(plait_comm *comm, const void *send, void *recv, size_t count,
                                       plait_type type, const plait_options *options);

/* Rank r sends counts[r] elements. `counts` is the same on all ranks; `offsets` need not be. */
PLAIT_API plait_status plait_allgatherv(plait_comm *comm, const void *send, void *recv,
                                        const size_t *counts, const size_t *offsets,
                                        plait_type type, const plait_options *options);

/* Rank r gets the reduction of block r, `count` elements, of all `send` buffers.
 * In place: `recv` is this rank's block of `send`. */
PLAIT_API plait_status plait_reduce_scatter(plait_comm *comm, const void *send, void *recv,
                                            size_t count, plait_type type, plait_op op,
                                            const plait_options *options);

/* Block r has counts[r] elements. `counts` is the same on all ranks; `offsets` need not be. */
PLAIT_API plait_status plait_reduce_scatterv(plait_comm *comm, const void *send, void *recv,
                                             const size_t *counts, const size_t *offsets,
                                             plait_type type, plait_op op,
                                             const plait_options *options);

/* Block r of this rank's `send`, `count` elements, goes to rank r, as the block of its `recv` that
 * has this rank's number. In place: send == recv. */
PLAIT_API plait_status plait_alltoall(plait_comm *comm, const void *send, void *recv, size_t count,
                                      plait_type type, const plait_options *options);

/* Rank a's send_counts[b] equals rank b's recv_counts[a].
 * In place: send == recv, with the same counts and offsets on both sides. */
PLAIT_API plait_status plait_alltoallv(plait_comm *comm, const void *send,
                                       const size_t *send_counts, const size_t *send_offsets,
                                       void *recv, const size_t *recv_counts,
                                       const size_t *recv_offsets, plait_type type,
                                       const plait_options *options);

/* Block r of `recv` on `root` gets the `count` elements that rank r sends.
 * In place: the root's `send` is its own block of `recv`. */
PLAIT_API plait_status plait_gather(plait_comm *comm, const void *send, void *recv, size_t count,
                                    plait_type type, int root, const plait_options *options);

/* Rank r gets block r, `count` elements, of `send` on `root`.
 * In place: the root's `recv` is its own block of `send`. */
PLAIT_API plait_status plait_scatter(plait_comm *comm, const void *send, void *recv, size_t count,
                                     plait_type type, int root, const plait_options *options);

/* Completes on no rank before all have called it. As a GPU call, it holds the stream until then. */
PLAIT_API plait_status plait_barrier(plait_comm *comm, const plait_options *options);

/* ---- Point to point -------------------------------------------------------------------------
 *
 * A tag is any number from 0 up. On the host, a receive takes the earliest message from `peer` with
 * its tag, whatever was sent before it. On the GPU, the messages between two ranks match in the
 * order of the calls, and a tag that differs is a mismatch. A send may wait for its receive, so put
 * an exchange, or a send to oneself, in a group. */

#define PLAIT_ANY_PEER (-1) /* Host receives only. */
#define PLAIT_ANY_TAG (-1)  /* Receives only. */

/* What a receive got. */
typedef struct plait_envelope {
    int peer;
    int tag;
    size_t count;
} plait_envelope;

PLAIT_API plait_status plait_send(plait_comm *comm, const void *send, size_t count, plait_type type,
                                  int peer, int tag, const plait_options *options);

/* The message must have this `type`, and exactly `count` elements. A host receive may pass an
 * `envelope`, which is filled in when it completes; it then accepts a shorter message too. */
PLAIT_API plait_status plait_recv(plait_comm *comm, void *recv, size_t count, plait_type type,
                                  int peer, int tag, plait_envelope *envelope,
                                  const plait_options *options);

/* ---- NVIDIA's NCCL ---------------------------------------------------------------------------
 *
 * Where each rank has a GPU of its own, GPU calls run on NVIDIA's NCCL if it is installed, with its
 * bits and its order of calls; see docs/gpu.md. These two reach what only that library has. */

/* The ncclComm_t under `comm`, or null if there is none. It stays Plait's to end, and calls on it
 * are neither recorded nor compared. */
PLAIT_API void *plait_comm_nvidia_handle(const plait_comm *comm);

/* A function of that library, never of Plait's drop-in for it. This loads the library if need be.
 */
PLAIT_API plait_status plait_nvidia_function(const char *name, void **function);

/* ---- Diagnosis ------------------------------------------------------------------------------ */

/* What is wrong with the job, and who is at fault. Later versions may add fields at the end. */
typedef struct plait_verdict {
    size_t size;      /* Of this struct, in the library that is loaded. */
    const char *kind; /* Such as "dead", "absent" or "slow-link". There may be more later. */
    const char *host; /* Of the rank that it names. */
    const char *text; /* All of it, as on standard error. */

    /* The hosts that a restart should leave out, by this verdict and the earlier ones, with commas
     * between them. It may be empty. */
    const char *exclude_hosts;

    int rank; /* In the whole job, whichever communicator showed the fault. */
    int pid;
    int fatal;    /* 1 if it fails calls at once; 0 for a warning. */
    int reserved; /* 0 */
} plait_verdict;

/* `verdict` and its texts last until it returns. */
typedef void plait_verdict_callback(void *context, const plait_verdict *verdict);

/* Has this process call `callback` once for each verdict from now on, one at a time, on a thread of
 * Plait's. It may call Plait, as to abort a communicator, or end the process. A process has one
 * callback, which null removes. This waits for one that is running, unless that is the caller. */
PLAIT_API void plait_on_verdict(plait_verdict_callback *callback, void *context);

/* Says what this process is doing, such as "saving a checkpoint". An "absent" verdict quotes the
 * first 319 bytes, unless the rank has made a call since. Null says nothing. */
PLAIT_API void plait_set_whereabouts(const char *text);

/* Has every process of the job write its flight record to PLAIT_LOG_DIR, and returns when this
 * one's is written; the others follow within moments. Any one rank may call it, from any thread,
 * while the process has a communicator. An error fails no communicator. */
PLAIT_API plait_status plait_save_records(void);

#ifdef __cplusplus
}
#endif

#endif
