/* What a test body can do as one rank of a job; job.h starts the ranks.
 *
 * A failed check is reported and the body goes on, so that one run shows every fault. */
#ifndef PLAIT_TESTS_RANK_H
#define PLAIT_TESTS_RANK_H

#include "plait.h"

#include <pthread.h>
#include <stdbool.h>

#define RANK_LIMIT 64
#define RANK_MARKS 16
#define RANK_TEXT_BYTES 256

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED 1
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED 0
#endif

typedef struct job_board job_board;

/* For one thread; see rank_thread for more. */
typedef struct test_rank {
    int rank;
    int size;
    uint64_t seed;
    const void *argument; /* A copy of job_spec.argument. */
    job_board *board;
    char *note;   /* RANK_TEXT_BYTES. */
    int failures; /* In this case. */
} test_rank;

typedef void rank_body(test_rank *self);

/* Call this first in main(). In a process that was started as a rank, it runs the body and exits.
 */
void rank_main(int argc, char **argv);

/* Starts a thread of this rank, with a note and a copy of `self` of its own. */
typedef struct rank_thread {
    pthread_t handle;
    test_rank self;
    char note[RANK_TEXT_BYTES];
    void (*work)(test_rank *self, void *context);
    void *context;
} rank_thread;

void rank_thread_start(rank_thread *thread, const test_rank *self,
                       void (*work)(test_rank *self, void *context), void *context);
void rank_thread_join(rank_thread *thread);

/* What the rank is doing: shown with its failures, and if it crashes or hangs. */
void rank_begin_case(test_rank *self, const char *name);
void rank_note(test_rank *self, const char *format, ...) PRINTF_LIKE(2);

void rank_fail(test_rank *self, const char *format, ...) PRINTF_LIKE(2);

/* For a failure after which the body cannot go on. Ends the process. */
_Noreturn void rank_give_up(test_rank *self, const char *format, ...) PRINTF_LIKE(2);

/* Each returns whether the check held. */
#define EXPECT(self, condition) rank_expect(self, condition, #condition, __FILE__, __LINE__)
#define EXPECT_OK(self, call) rank_expect_status(self, call, PLAIT_OK, "", #call)
/* The call returns `status`, and plait_last_error() contains `text`. */
#define EXPECT_ERROR(self, call, status, text) rank_expect_status(self, call, status, text, #call)

bool rank_expect(test_rank *self, bool holds, const char *condition, const char *file, int line);
bool rank_expect_status(test_rank *self, plait_status got, plait_status wanted, const char *text,
                        const char *call);

/* Waits for all ranks of the job. */
void rank_barrier(test_rank *self);

/* All ranks call this, and learn whether they gave the same value. */
bool rank_all_agree(test_rank *self, uint64_t value);

/* Whether Plait is free to combine floats host by host; see tolerance.h. */
bool rank_may_regroup(const test_rank *self);

/* Marks are counters that all ranks share. They start at 0. */
uint64_t rank_mark(const test_rank *self, int mark);
void rank_add_to_mark(const test_rank *self, int mark, uint64_t amount);
/* Waits until the mark is `least` or more, and returns it. */
uint64_t rank_await_mark(const test_rank *self, int mark, uint64_t least);

/* All ranks call these. The id is a fresh one from rank `maker`. Joining gives up on an error.
 * It returns once all have joined, since a fault made sooner could fail a slower rank's set-up. */
plait_unique_id rank_share_id(test_rank *self, int maker);
plait_comm *rank_join(test_rank *self, const plait_config *config);

/* Tells the job that this rank's process will be killed, or will exit before its body returns. */
void rank_expect_death(const test_rank *self);
void rank_expect_exit(const test_rank *self);

/* The process of a rank, once that has passed a barrier. */
int rank_pid(const test_rank *self, int rank);

/* One clock for all processes. */
uint64_t clock_ms(void);
void sleep_us(uint64_t us);
void sleep_ms(uint64_t ms);

#endif
