/* One rank of a job that does some amount of one kind of work; bench/growth.py compares amounts.
 *
 * Usage: bench-growth WORK AMOUNT
 *
 * Rank 0 prints the median time of the work in seconds, and by how many bytes it raised the peak of
 * resident memory. The buffers, and any groups that the work only uses, are there beforehand. */
#include "plait.h"
#include "times.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CALL_COUNT 1024 /* Elements in each of many calls. */
#define LEAST_TURNS 5
#define MOST_TURNS 1001
#define ENOUGH_S 0.15

static struct {
    plait_comm *comm;
    int rank;
    int size;
    size_t amount;
    size_t count;
    int32_t *sent;
    int32_t *got;
    plait_comm **groups;
    plait_request **requests;
} job;

static void require(plait_status status)
{
    if (status != PLAIT_OK) {
        fprintf(stderr, "bench-growth: %s\n", plait_last_error());
        exit(EXIT_FAILURE);
    }
}

static void *make_array(size_t count, size_t element_bytes)
{
    void *array = calloc(count, element_bytes);
    if (array == NULL) {
        fputs("bench-growth: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return array;
}

/* ---- The kinds of work ---- */

static void sum_all(void)
{
    require(plait_allreduce(job.comm, job.sent, job.got, job.count, PLAIT_INT32, PLAIT_SUM, NULL));
}

/* What the caches alone make of more bytes. */
static void copy_alone(void)
{
    memcpy(job.got, job.sent, job.count * sizeof *job.got);
}

static void make_groups(void)
{
    for (size_t i = 0; i < job.amount; i++) {
        require(plait_comm_split(job.comm, 0, 0, &job.groups[i], NULL));
    }
}

static void destroy_groups(void)
{
    for (size_t i = 0; i < job.amount; i++) {
        require(plait_comm_destroy(job.groups[i]));
    }
}

/* Without a request, it waits. */
static void sum_part(plait_comm *comm, size_t index, plait_request **request)
{
    plait_options options = PLAIT_OPTIONS_INIT;
    options.request = request;
    size_t at = index * CALL_COUNT;
    require(plait_allreduce(comm, job.sent + at, job.got + at, CALL_COUNT, PLAIT_INT32, PLAIT_SUM,
                            &options));
}

static void wait_for(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        require(plait_wait(job.requests[i]));
    }
}

static void sum_in_each_group(void)
{
    for (size_t i = 0; i < job.amount; i++) {
        sum_part(job.groups[i], i, NULL);
    }
}

/* What the caches make of the same buffers without the groups. */
static void sum_in_one_group(void)
{
    for (size_t i = 0; i < job.amount; i++) {
        sum_part(job.comm, i, NULL);
    }
}

static void live_groups(void)
{
    make_groups();
    sum_in_each_group();
    destroy_groups();
}

static void sum_in_all_groups_at_once(void)
{
    for (size_t i = 0; i < job.amount; i++) {
        sum_part(job.groups[i], i, &job.requests[i]);
    }
    wait_for(job.amount);
}

/* The others start when rank 0 has made all its calls, so that those really are in flight. */
static void let_first_rank_lead(bool has_made_calls)
{
    int32_t token = 0;
    if (job.rank == 0 && has_made_calls) {
        for (int peer = 1; peer < job.size; peer++) {
            require(plait_send(job.comm, &token, 1, PLAIT_INT32, peer, 0, NULL));
        }
    } else if (job.rank != 0 && !has_made_calls) {
        require(plait_recv(job.comm, &token, 1, PLAIT_INT32, 0, 0, NULL, NULL));
    }
}

static void sum_in_flight(void)
{
    let_first_rank_lead(false);
    for (size_t i = 0; i < job.amount; i++) {
        sum_part(job.comm, i, &job.requests[i]);
    }
    let_first_rank_lead(true);
    wait_for(job.amount);
}

/* Each part has a tag of its own, and all receives are posted before any send. */
static void pass_on(bool backwards)
{
    plait_options options = PLAIT_OPTIONS_INIT;
    for (size_t i = 0; i < job.amount; i++) {
        size_t part = backwards ? job.amount - 1 - i : i;
        options.request = &job.requests[i];
        require(plait_recv(job.comm, job.got + part * CALL_COUNT, CALL_COUNT, PLAIT_INT32,
                           (job.rank + job.size - 1) % job.size, (int)part, NULL, &options));
    }
    require(plait_barrier(job.comm, NULL));
    for (size_t part = 0; part < job.amount; part++) {
        options.request = &job.requests[job.amount + part];
        require(plait_send(job.comm, job.sent + part * CALL_COUNT, CALL_COUNT, PLAIT_INT32,
                           (job.rank + 1) % job.size, (int)part, &options));
    }
    wait_for(2 * job.amount);
}

static void pass_on_in_order(void)
{
    pass_on(false);
}

static void pass_on_backwards(void)
{
    pass_on(true);
}

typedef struct work {
    const char *name;
    void (*run)(void);
    bool uses_groups;
    bool sums; /* Else the result is what one rank sent. */
} work;

static const work works[] = {
    {"bytes", sum_all, false, true},
    {"bare-copy", copy_alone, false, false},
    {"groups-made", live_groups, false, true},
    {"calls-in-turn", sum_in_one_group, false, true},
    {"groups-in-turn", sum_in_each_group, true, true},
    {"groups-at-once", sum_in_all_groups_at_once, true, true},
    {"collectives", sum_in_flight, false, true},
    {"transfers", pass_on_in_order, false, false},
    {"transfers-backwards", pass_on_backwards, false, false},
};

/* ---- Measuring ---- */

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static long peak_bytes(void)
{
    long kib = 0;
    FILE *file = fopen("/proc/self/status", "re");
    for (char line[256]; file != NULL && fgets(line, sizeof line, file) != NULL;) {
        kib = strncmp(line, "VmHWM:", 6) == 0 ? strtol(line + 6, NULL, 10) : kib;
    }
    if (file != NULL) {
        fclose(file);
    }
    return kib * 1024;
}

static int32_t element_at(size_t index)
{
    return (int32_t)(index % 100003) + 1;
}

static void check_result(const work *chosen)
{
    for (size_t i = 0; i < job.count; i++) {
        if (job.got[i] != element_at(i) * (chosen->sums ? job.size : 1)) {
            fprintf(stderr, "bench-growth: element %zu is wrong\n", i);
            exit(EXIT_FAILURE);
        }
    }
}

/* A turn takes as long as its slowest rank, so all ranks also stop after the same one. */
static double median_time(const work *chosen)
{
    static double times[MOST_TURNS];
    size_t turns = 0;
    for (double total = 0; turns < LEAST_TURNS || (turns < MOST_TURNS && total < ENOUGH_S);) {
        require(plait_barrier(job.comm, NULL));
        double start = now_s();
        chosen->run();
        double took = now_s() - start;
        require(plait_allreduce(job.comm, &took, &times[turns], 1, PLAIT_FLOAT64, PLAIT_MAX, NULL));
        total += times[turns++];
    }
    bench_sort_times(times, turns);
    return times[turns / 2];
}

static void prepare(const work *chosen)
{
    require(plait_comm_init_env(&job.comm, NULL));
    job.rank = plait_comm_rank(job.comm);
    job.size = plait_comm_size(job.comm);
    bool is_one_call = chosen->run == sum_all || chosen->run == copy_alone;
    size_t calls = is_one_call ? 1 : job.amount;
    job.count = is_one_call ? job.amount / sizeof(int32_t) : calls * CALL_COUNT;
    job.sent = make_array(job.count, sizeof *job.sent);
    job.got = make_array(job.count, sizeof *job.got);
    job.groups = (plait_comm **)make_array(calls, sizeof(plait_comm *));
    job.requests = (plait_request **)make_array(2 * calls, sizeof(plait_request *));
    for (size_t i = 0; i < job.count; i++) {
        job.sent[i] = element_at(i);
        job.got[i] = -1;
    }
    if (chosen->uses_groups) {
        make_groups();
    }
}

int main(int argc, char **argv)
{
    const work *chosen = NULL;
    for (size_t i = 0; argc == 3 && i < sizeof works / sizeof works[0]; i++) {
        chosen = strcmp(argv[1], works[i].name) == 0 ? &works[i] : chosen;
    }
    job.amount = chosen != NULL ? strtoul(argv[2], NULL, 10) : 0;
    if (job.amount < sizeof(int32_t) || job.amount > INT32_MAX) {
        fputs("usage: bench-growth WORK AMOUNT, as bench/growth.py runs it\n", stderr);
        return 2;
    }
    prepare(chosen);
    long bytes_before = peak_bytes();
    double seconds = median_time(chosen);
    check_result(chosen);
    if (job.rank == 0) {
        printf("%.9f %ld\n", seconds, peak_bytes() - bytes_before);
    }
    if (chosen->uses_groups) {
        destroy_groups();
    }
    require(plait_comm_destroy(job.comm));
    return EXIT_SUCCESS;
}
