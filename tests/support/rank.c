#include "support/board.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Later failures of a rank in one case mostly follow from these, and are only counted. */
#define FAILURES_SHOWN 4

uint64_t clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

void sleep_us(uint64_t us)
{
    struct timespec left = {(time_t)(us / 1000000), (long)(us % 1000000) * 1000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

void sleep_ms(uint64_t ms)
{
    sleep_us(ms * 1000);
}

void rank_begin_case(test_rank *self, const char *name)
{
    (void)snprintf(self->board->ranks[self->rank].case_name, RANK_TEXT_BYTES, "%s", name);
    self->note[0] = '\0';
    self->failures = 0;
}

void rank_note(test_rank *self, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(self->note, RANK_TEXT_BYTES, format, arguments);
    va_end(arguments);
}

/* On standard output, since standard error is kept for what Plait prints. */
static void report(test_rank *self, const char *format, va_list arguments)
{
    atomic_fetch_add(&self->board->failures, 1);
    if (self->failures++ >= FAILURES_SHOWN) {
        return;
    }
    char reason[2048];
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    dprintf(STDOUT_FILENO, "FAIL rank %d of %d, case %s, seed %llu: %s%s%s\n", self->rank,
            self->size, self->board->ranks[self->rank].case_name, (unsigned long long)self->seed,
            self->note, self->note[0] != '\0' ? ": " : "", reason);
}

void rank_fail(test_rank *self, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(self, format, arguments);
    va_end(arguments);
}

void rank_give_up(test_rank *self, const char *format, ...)
{
    self->failures = 0;
    va_list arguments;
    va_start(arguments, format);
    report(self, format, arguments);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}

bool rank_expect(test_rank *self, bool holds, const char *condition, const char *file, int line)
{
    if (!holds) {
        rank_fail(self, "%s:%d: %s does not hold", basename(file), line, condition);
    }
    return holds;
}

bool rank_expect_status(test_rank *self, plait_status got, plait_status wanted, const char *text,
                        const char *call)
{
    char message[1024];
    (void)snprintf(message, sizeof message, "%s", got == PLAIT_OK ? "" : plait_last_error());
    if (got != wanted) {
        rank_fail(self, "%s gave '%s', not '%s': %s", call, plait_status_text(got),
                  plait_status_text(wanted), message);
        return false;
    }
    if (strstr(message, text) == NULL) {
        rank_fail(self, "the error of %s lacks \"%s\": %s", call, text, message);
        return false;
    }
    return true;
}

void rank_barrier(test_rank *self)
{
    job_board *board = self->board;
    unsigned before = atomic_load(&board->barriers);
    if ((atomic_fetch_add(&board->arrivals, 1) + 1) % (unsigned)self->size == 0) {
        atomic_fetch_add(&board->barriers, 1);
        syscall(SYS_futex, &board->barriers, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
    }
    while (atomic_load(&board->barriers) == before) {
        syscall(SYS_futex, &board->barriers, FUTEX_WAIT, before, NULL, NULL, 0);
    }
}

bool rank_all_agree(test_rank *self, uint64_t value)
{
    atomic_store(&self->board->ranks[self->rank].vote, value);
    rank_barrier(self);
    bool agree = true;
    for (int rank = 0; rank < self->size; rank++) {
        agree = agree && atomic_load(&self->board->ranks[rank].vote) == value;
    }
    rank_barrier(self);
    return agree;
}

static bool is_set(const char *name)
{
    const char *value = getenv(name);
    return value != NULL && strcmp(value, "1") == 0;
}

bool rank_may_regroup(const test_rank *self)
{
    return (self->board->spans_hosts || is_set("PLAIT_SHM_DISABLE")) && !is_set("PLAIT_EXACT");
}

uint64_t rank_mark(const test_rank *self, int mark)
{
    return atomic_load(&self->board->marks[mark]);
}

void rank_add_to_mark(const test_rank *self, int mark, uint64_t amount)
{
    atomic_fetch_add(&self->board->marks[mark], amount);
}

uint64_t rank_await_mark(const test_rank *self, int mark, uint64_t least)
{
    while (rank_mark(self, mark) < least) {
        sleep_ms(1);
    }
    return rank_mark(self, mark);
}

plait_unique_id rank_share_id(test_rank *self, int maker)
{
    if (self->rank == maker && plait_get_unique_id(&self->board->id) != PLAIT_OK) {
        rank_give_up(self, "plait_get_unique_id: %s", plait_last_error());
    }
    rank_barrier(self);
    plait_unique_id id = self->board->id;
    rank_barrier(self);
    return id;
}

plait_comm *rank_join(test_rank *self, const plait_config *config)
{
    plait_unique_id id = rank_share_id(self, 0);
    plait_comm *comm = NULL;
    if (plait_comm_init(&comm, &id, self->rank, self->size, config) != PLAIT_OK) {
        rank_give_up(self, "plait_comm_init: %s", plait_last_error());
    }
    rank_barrier(self);
    return comm;
}

void rank_expect_death(const test_rank *self)
{
    atomic_store(&self->board->ranks[self->rank].doomed, true);
}

void rank_expect_exit(const test_rank *self)
{
    atomic_store(&self->board->ranks[self->rank].returned, true);
}

int rank_pid(const test_rank *self, int rank)
{
    return atomic_load(&self->board->ranks[rank].pid);
}

static void *run_thread(void *argument)
{
    rank_thread *thread = argument;
    thread->work(&thread->self, thread->context);
    return NULL;
}

void rank_thread_start(rank_thread *thread, const test_rank *self,
                       void (*work)(test_rank *self, void *context), void *context)
{
    *thread = (rank_thread){.self = *self, .work = work, .context = context};
    thread->self.note = thread->note;
    if (pthread_create(&thread->handle, NULL, run_thread, thread) != 0) {
        rank_give_up(&thread->self, "cannot start a thread");
    }
}

void rank_thread_join(rank_thread *thread)
{
    pthread_join(thread->handle, NULL);
}

static test_rank rank_on(job_board *board, int rank)
{
    return (test_rank){.rank = rank,
                       .size = board->size,
                       .seed = board->seed,
                       .argument = board->argument,
                       .board = board,
                       .note = board->ranks[rank].note};
}

static void *run_body(void *argument)
{
    test_rank *self = argument;
    job_board *board = self->board;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a function's address in this process. */
    rank_body *body = (rank_body *)((uintptr_t)rank_main + board->body_offset);
    atomic_store(&board->ranks[self->rank].pid, getpid());
    rank_begin_case(self, board->name);
    body(self);
    rank_expect_exit(self);
    return NULL;
}

static void run_threads(job_board *board)
{
    int size = board->size;
    test_rank ranks[RANK_LIMIT];
    pthread_t threads[RANK_LIMIT];
    for (int rank = 0; rank < size; rank++) {
        ranks[rank] = rank_on(board, rank);
        if (pthread_create(&threads[rank], NULL, run_body, &ranks[rank]) != 0) {
            rank_give_up(&ranks[rank], "cannot start a thread");
        }
    }
    for (int rank = 0; rank < size; rank++) {
        pthread_join(threads[rank], NULL);
    }
}

void rank_main(int argc, char **argv)
{
    if (argc != 4 || strcmp(argv[1], RANK_FLAG) != 0) {
        return;
    }
    int descriptor = (int)strtol(argv[2], NULL, 10);
    int rank = (int)strtol(argv[3], NULL, 10);
    job_board *board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (board == MAP_FAILED) {
        perror("cannot map the job's board");
        exit(EXIT_FAILURE);
    }
    close(descriptor);
    if (rank < 0) {
        run_threads(board);
    } else {
        test_rank self = rank_on(board, rank);
        run_body(&self);
    }
    exit(EXIT_SUCCESS);
}
