#include "faults/faults.h"

#include "faults/process.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#define FAULT_MARK (RANK_MARKS - 1)
#define PROMPT_MS (SANITIZED ? 3000 : 1000)

int variant_of(const test_rank *self)
{
    return *(const int *)self->argument;
}

plait_config config_with_deadline(uint64_t timeout_ms)
{
    plait_config config = PLAIT_CONFIG_INIT;
    config.timeout_ms = timeout_ms;
    return config;
}

plait_comm *join(test_rank *self)
{
    plait_config config = config_with_deadline(PATIENCE_MS);
    return rank_join(self, &config);
}

void *allocate(test_rank *self, size_t bytes)
{
    void *memory = calloc(1, bytes + 1);
    if (memory == NULL) {
        rank_give_up(self, "out of memory for %zu bytes", bytes);
    }
    return memory;
}

plait_status sum_ranks(test_rank *self, plait_comm *comm, size_t count)
{
    int32_t rank = plait_comm_rank(comm);
    int32_t size = plait_comm_size(comm);
    int32_t *values = allocate(self, count * sizeof *values);
    for (size_t i = 0; i < count; i++) {
        values[i] = rank + (int32_t)i;
    }
    plait_status status =
        plait_allreduce(comm, values, values, count, PLAIT_INT32, PLAIT_SUM, NULL);
    for (size_t i = 0; i < count && status == PLAIT_OK; i++) {
        if (values[i] != size * (size - 1) / 2 + size * (int32_t)i) {
            rank_fail(self, "an all-reduce succeeded, but element %zu is %d", i, values[i]);
            break;
        }
    }
    free(values);
    return status;
}

void use_and_destroy(test_rank *self, plait_comm *comm)
{
    EXPECT_OK(self, sum_ranks(self, comm, 1));
    EXPECT_OK(self, sum_ranks(self, comm, 20000));
    EXPECT_OK(self, plait_comm_destroy(comm));
}

plait_status await_failure(plait_comm *comm)
{
    uint64_t deadline_ms = clock_ms() + PATIENCE_MS / 2;
    while (plait_comm_status(comm) == PLAIT_OK && clock_ms() < deadline_ms) {
        sleep_ms(2);
    }
    return plait_comm_status(comm);
}

void note_fault(const test_rank *self)
{
    rank_add_to_mark(self, FAULT_MARK, clock_ms());
}

void await_fault(const test_rank *self)
{
    rank_await_mark(self, FAULT_MARK, 1);
}

void expect_prompt(test_rank *self)
{
    uint64_t fault_ms = rank_mark(self, FAULT_MARK);
    uint64_t taken_ms = clock_ms() - fault_ms;
    if (fault_ms == 0) {
        rank_fail(self, "the call ended before the fault");
    } else if (taken_ms > PROMPT_MS) {
        rank_fail(self, "learnt of the fault after %llu ms", (unsigned long long)taken_ms);
    }
}

void die(const test_rank *self)
{
    rank_expect_death(self);
    note_fault(self);
    raise(SIGKILL);
    abort();
}

void freeze(test_rank *self, int rank)
{
    EXPECT(self, kill(rank_pid(self, rank), SIGSTOP) == 0);
    while (!process_is_stopped(rank_pid(self, rank))) {
        sleep_ms(1);
    }
}

void thaw(test_rank *self, int rank)
{
    EXPECT(self, kill(rank_pid(self, rank), SIGCONT) == 0);
}

void await_child(test_rank *self, int child)
{
    int status = -1;
    EXPECT(self, child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

const char *text_of(const char *format, ...)
{
    static _Thread_local char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return text;
}
