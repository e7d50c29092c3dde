/* What only the CUDA engine does. Each case runs on every rank of one job. */
#ifndef PLAIT_TESTS_CUDA_CASES_H
#define PLAIT_TESTS_CUDA_CASES_H

#include "support/batch.h"

#define RANKS 3
#define ARENA_BYTES (16 * MIB)

typedef struct gpu_case {
    const char *name;
    void (*run)(batch *work);
} gpu_case;

#define GPU_CASE(function)  \
    {                       \
#function, function \
    }

/* Each ends with a null name. */
extern const gpu_case fault_cases[];
extern const gpu_case order_cases[];
extern const gpu_case memory_cases[];
extern const gpu_case host_cases[];
extern const gpu_case usher_cases[];

/* Of the host cases. Each makes one communicator, which says once that it has had phases. */
#define CASES_WITH_PHASES 5

/* Jobs of their own: they end a process or its context, or are judged by what they print. */
void a_killed_rank_is_named_within_a_second(test_rank *self);
void a_held_stream_traps_at_the_deadline(test_rank *self);
void the_survivors_of_a_kill_go_on(test_rank *self);
void a_grow_frees_the_streams_of_a_failed_parent(test_rank *self);
void a_frozen_rank_is_left_out_and_taken_back(test_rank *self);
void own_buffers_come_to_be_used_in_place(test_rank *self);
void no_buffer_is_lent_to_a_call_launched_before_its_mapping(test_rank *self);

typedef struct usual_plan {
    int calls;
    size_t most_bytes;
} usual_plan;

/* Its argument is a usual_plan. */
void usual_calls_give_the_hosts_bits(test_rank *self);

/* Both wait for all ranks before and after, since threads must not allocate while others spin. */
plait_comm *join(test_rank *self);
void part(test_rank *self, plait_comm *comm);

/* Of float32, so that with a count of whole packs it takes the short way through the kernel. */
call sum_of(size_t count, uint64_t seed);

/* Expects every rank to abort and part. The batch's calls have failed. */
void abort_and_part(batch *work, plait_comm *comm);

/* Any function of the driver, which gpu_attach() has loaded. */
void *gpu_function(const char *name);

/* Functions of the driver that support/gpu.h lacks. The first returns the CUresult. */
int gpu_stream_wait(void *stream);
size_t gpu_free_bytes(void);
void gpu_stream_follow(void *follower, void *leader);

#endif
