/* One rank of a job that sums, checks each result, shrinks after every failure and admits
 * newcomers. Usage: survivor COUNT [FILE]. It ends once FILE exists, or without one when rank 0 has
 * a line on standard input.
 *
 * After the first sum of each communicator it prints "at SECONDS: members 0 1 3", by their first
 * ranks, and then its heap's bytes in use. If it cannot go on it prints "error at SECONDS: STATUS:
 * MESSAGE" and exits with 3. */
#include "plait.h"

#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define EXIT_ERROR 3
#define MOST_RANKS 1024
#define MOST_SUMS 100000
#define PAUSE_US 10000

static plait_comm *comm;
static pthread_mutex_t comm_mutex = PTHREAD_MUTEX_INITIALIZER; /* For replacing it. */
static int32_t own_number;
static const char *stop_file;

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void require(plait_status status)
{
    if (status != PLAIT_OK) {
        printf("error at %.6f: %s: %s\n", now_s(), plait_status_text(status), plait_last_error());
        (void)plait_comm_destroy(comm);
        _exit(EXIT_ERROR);
    }
}

/* These two only warn, and calls would wait until their deadline. */
static void on_verdict(void *context, const plait_verdict *verdict)
{
    (void)context;
    if (strcmp(verdict->kind, "frozen") == 0 || strcmp(verdict->kind, "unreachable") == 0) {
        pthread_mutex_lock(&comm_mutex);
        (void)plait_comm_revoke(comm);
        pthread_mutex_unlock(&comm_mutex);
    }
}

static void go_on_in(plait_comm *made)
{
    plait_comm *old = comm;
    pthread_mutex_lock(&comm_mutex);
    comm = made;
    pthread_mutex_unlock(&comm_mutex);
    (void)plait_comm_destroy(old);
}

static bool is_told_to_stop(void)
{
    return stop_file != NULL ? access(stop_file, F_OK) == 0
                             : poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) > 0;
}

static plait_status sum(int32_t *values, size_t count, int32_t wanted)
{
    for (size_t i = 0; i < count; i++) {
        values[i] = own_number + 1;
    }
    plait_status status =
        plait_allreduce(comm, values, values, count, PLAIT_INT32, PLAIT_SUM, NULL);
    for (size_t i = 0; i < count && status == PLAIT_OK; i++) {
        if (values[i] != wanted) {
            printf("wrong: element %zu is %d, not %d\n", i, values[i], wanted);
            exit(EXIT_FAILURE);
        }
    }
    return status;
}

static void print_members(const int32_t *members)
{
    printf("at %.6f: members", now_s());
    for (int rank = 0; rank < plait_comm_size(comm); rank++) {
        printf(" %d", members[rank]);
    }
    printf(". Heap: %zu\n", mallinfo2().uordblks);
}

/* Returns PLAIT_OK once it is told to stop, or has grown. */
static plait_status work(int32_t *values, size_t count, plait_comm **grown)
{
    int32_t members[MOST_RANKS];
    int32_t wanted = 0;
    plait_status status = plait_allgather(comm, &own_number, members, 1, PLAIT_INT32, NULL);
    for (int rank = 0; status == PLAIT_OK && rank < plait_comm_size(comm); rank++) {
        wanted += members[rank] + 1;
    }
    int32_t stop = 0;
    for (int sums = 0; status == PLAIT_OK && !stop && *grown == NULL && sums < MOST_SUMS; sums++) {
        status = sum(values, count, wanted);
        if (status == PLAIT_OK && sums == 0) {
            print_members(members);
        }
        usleep(PAUSE_US);
        stop = plait_comm_rank(comm) == 0 && is_told_to_stop();
        if (status == PLAIT_OK) {
            status = plait_allreduce(comm, &stop, &stop, 1, PLAIT_INT32, PLAIT_MAX, NULL);
        }
        if (status == PLAIT_OK && !stop) {
            status = plait_comm_admit(comm, grown, NULL);
        }
    }
    return status;
}

int main(int argc, char **argv)
{
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 1;
    int32_t *values = malloc(count * sizeof *values);
    if (values == NULL) {
        abort();
    }
    stop_file = argc > 2 ? argv[2] : NULL;
    printf("pid %d\n", getpid());
    require(plait_comm_init_env(&comm, NULL));
    own_number = plait_comm_rank(comm);
    plait_on_verdict(on_verdict, NULL);
    for (;;) {
        plait_comm *next = NULL;
        if (work(values, count, &next) != PLAIT_OK) {
            require(plait_comm_shrink(comm, NULL, 0, &next, NULL));
        }
        if (next == NULL) {
            break;
        }
        go_on_in(next);
    }
    plait_on_verdict(NULL, NULL);
    free(values);
    (void)plait_comm_destroy(comm);
    return EXIT_SUCCESS;
}
