/* Chooses the jobs that test the CUDA engine. The ranks inherit the environment. */
#include "cuda/cases.h"
#include "support/gpu.h"
#include "support/job.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXIT_USAGE 2
#define LIMIT_S 60
#define FATAL_LIMIT_S 20

static const char usage[] =
    "usage: test_cuda JOB [PATTERN]\n"
    "  usual               aligned sums and copies, and groups, on 2 to 8 processes\n"
    "  few                 a few of those, on 2\n"
    "  processes, threads  the cases that match PATTERN, on ranks of that kind\n"
    "  loans               peers map buffers from plait_alloc()\n"
    "  ushers              peers come late to large calls; only under MPS\n"
    "  fatal               a rank is killed, and kernels trap; not under MPS\n"
    "  hosts               the cases that match PATTERN, on hosts that talk over loopback\n"
    "  relay               the cases that match PATTERN of those that need several hosts\n"
    "  relay_uneven        the same, on hosts of three ranks, one and two\n"
    "  fatal_hosts         as fatal, on such hosts\n"
    "  recovery            a rank is killed, and the others shrink; not under MPS\n"
    "  eviction            a rank is frozen, left out and taken back; not under MPS\n";

/* Across hosts, destroying a communicator waits for a replay that has begun. */
#define ONE_HOST_ONLY "a_replay_outlasts_its_communicator"

static char pattern[RANK_TEXT_BYTES] = "*";

static void run_chapter(batch *work, const gpu_case *chapter, const char *left_out)
{
    test_rank *self = work->self;
    for (const gpu_case *one = chapter; one->name != NULL; one++) {
        if (fnmatch(self->argument, one->name, FNM_EXTMATCH) == 0 &&
            strcmp(one->name, left_out) != 0) {
            rank_begin_case(self, one->name);
            one->run(work);
            rank_barrier(self);
        }
    }
}

static void run_cases(test_rank *self)
{
    batch *work = batch_open(self, true, ARENA_BYTES);
    run_chapter(work, memory_cases, "");
    run_chapter(work, order_cases, "");
    run_chapter(work, fault_cases, "");
    batch_close(work);
}

static void run_cases_across_hosts(test_rank *self)
{
    batch *work = batch_open(self, true, ARENA_BYTES);
    run_chapter(work, memory_cases, "");
    run_chapter(work, order_cases, ONE_HOST_ONLY);
    run_chapter(work, fault_cases, "");
    batch_close(work);
}

static void run_host_cases(test_rank *self)
{
    batch *work = batch_open(self, true, 2 * ARENA_BYTES);
    run_chapter(work, host_cases, "");
    batch_close(work);
}

static void run_usher_cases(test_rank *self)
{
    batch *work = batch_open(self, true, 4 * ARENA_BYTES);
    run_chapter(work, usher_cases, "");
    batch_close(work);
}

/* Returns what it printed. */
static const char *run_matching(job_spec job)
{
    job.argument = pattern;
    job.argument_bytes = sizeof pattern;
    job.limit_s = LIMIT_S;
    job.may_print = true;
    return job_run(job);
}

static void expect_only_verdicts(const char *printed)
{
    assert_int_equal(count_occurrences(printed, "\n"),
                     count_occurrences(printed, "plait: verdict "));
}

static void run_cases_on(bool threads)
{
    expect_only_verdicts(run_matching((job_spec){.name = threads ? "threads" : "processes",
                                                 .body = run_cases,
                                                 .ranks = RANKS,
                                                 .threads = threads}));
}

static void processes(void **state)
{
    (void)state;
    run_cases_on(false);
}

static void threads(void **state)
{
    (void)state;
    run_cases_on(true);
}

/* The odd rank of the fault cases shares a host with rank 0, whose messages to rank 1 cross. */
static void hosts(void **state)
{
    (void)state;
    expect_only_verdicts(run_matching(
        (job_spec){.name = "010", .body = run_cases_across_hosts, .ranks = RANKS, .hosts = "010"}));
}

static void run_relay(const char *layout)
{
    static const char *const settings[] = {"PLAIT_DEBUG=info", NULL};
    int ranks = (int)strlen(layout);
    const char *printed = run_matching((job_spec){.name = layout,
                                                  .body = run_host_cases,
                                                  .ranks = ranks,
                                                  .hosts = layout,
                                                  .settings = settings});
    assert_int_equal(count_occurrences(printed, "plait: verdict "), 0);
    if (strcmp(pattern, "*") == 0) {
        assert_int_equal(count_occurrences(printed, "part of a long call to its GPUs"),
                         CASES_WITH_PHASES * ranks);
    }
}

static void relay(void **state)
{
    (void)state;
    run_relay("0101");
}

static void relay_uneven(void **state)
{
    (void)state;
    run_relay("010202");
}

static void run_usual(int ranks, usual_plan plan)
{
    job_run((job_spec){.name = "usual",
                       .body = usual_calls_give_the_hosts_bits,
                       .ranks = ranks,
                       .argument = &plan,
                       .argument_bytes = sizeof plan,
                       .seed = (uint64_t)ranks,
                       .limit_s = LIMIT_S});
}

static void usual(void **state)
{
    (void)state;
    static const int ranks[] = {2, 3, 5, 8};
    bool simulated = getenv("SIMULATED_GPU") != NULL;
    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        run_usual(ranks[i], (usual_plan){.calls = (simulated ? 600 : 1600) / ranks[i],
                                         .most_bytes = simulated ? 4 * MIB : 32 * MIB});
    }
}

static void few(void **state)
{
    (void)state;
    run_usual(2, (usual_plan){.calls = 40, .most_bytes = MIB});
}

static int count_lenders(rank_body *body)
{
    static const char *const settings[] = {"PLAIT_DEBUG=info", NULL};
    const char *printed = job_run((job_spec){
        .name = "loans", .body = body, .ranks = RANKS, .settings = settings, .may_print = true});
    return count_occurrences(printed, "use its GPU buffers in place");
}

static void loans(void **state)
{
    (void)state;
    assert_int_equal(count_lenders(own_buffers_come_to_be_used_in_place), RANKS);
    assert_int_equal(count_lenders(no_buffer_is_lent_to_a_call_launched_before_its_mapping), 0);
}

/* In each case, rank 0 is kept waiting in one lane. */
static void ushers(void **state)
{
    (void)state;
    static const char *const settings[] = {"PLAIT_DEBUG=info", NULL};
    const char *printed = run_matching((job_spec){
        .name = "ushers", .body = run_usher_cases, .ranks = RANKS, .settings = settings});
    int cases = 0;
    for (const gpu_case *one = usher_cases; one->name != NULL; one++) {
        cases += fnmatch(pattern, one->name, FNM_EXTMATCH) == 0;
    }
    assert_int_equal(count_occurrences(printed, "rank 0 often waits on a shared GPU"), cases);
}

static void run_fatal(const char *layout)
{
    const char *printed = job_run((job_spec){.name = "kill",
                                             .body = a_killed_rank_is_named_within_a_second,
                                             .limit_s = FATAL_LIMIT_S,
                                             .ranks = RANKS,
                                             .hosts = layout,
                                             .may_print = true});
    assert_int_equal(count_occurrences(printed, "plait: verdict dead: rank 2 "), 1);
    printed = job_run((job_spec){.name = "trap",
                                 .body = a_held_stream_traps_at_the_deadline,
                                 .limit_s = FATAL_LIMIT_S,
                                 .ranks = RANKS,
                                 .hosts = layout,
                                 .may_print = true});
    assert_int_equal(count_occurrences(printed, "gpu-fault"), 0);
}

static void fatal(void **state)
{
    (void)state;
    run_fatal(NULL);
}

static void fatal_hosts(void **state)
{
    (void)state;
    run_fatal("001");
}

static void run_on_layouts(const char *name, rank_body *body)
{
    static const char *const layouts[] = {NULL, "010"};
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        const char *printed = job_run((job_spec){.name = name,
                                                 .body = body,
                                                 .limit_s = LIMIT_S,
                                                 .ranks = RANKS,
                                                 .hosts = layouts[i],
                                                 .may_print = true});
        assert_int_equal(count_occurrences(printed, "gpu-fault"), 0);
    }
}

static void recovery(void **state)
{
    (void)state;
    run_on_layouts("recovery", the_survivors_of_a_kill_go_on);
    run_on_layouts("growth", a_grow_frees_the_streams_of_a_failed_parent);
}

static void eviction(void **state)
{
    (void)state;
    run_on_layouts("eviction", a_frozen_rank_is_left_out_and_taken_back);
}

int main(int argc, char **argv)
{
    rank_main(argc, argv);
    const struct CMUnitTest jobs[] = {
        cmocka_unit_test(processes),   cmocka_unit_test(threads), cmocka_unit_test(usual),
        cmocka_unit_test(few),         cmocka_unit_test(loans),   cmocka_unit_test(fatal),
        cmocka_unit_test(hosts),       cmocka_unit_test(relay),   cmocka_unit_test(relay_uneven),
        cmocka_unit_test(fatal_hosts), cmocka_unit_test(ushers),  cmocka_unit_test(recovery),
        cmocka_unit_test(eviction)};
    for (size_t i = 0; (argc == 2 || argc == 3) && i < COUNT_OF(jobs); i++) {
        if (strcmp(argv[1], jobs[i].name) != 0) {
            continue;
        }
        if (!gpu_is_present()) {
            puts("skipped: this machine has no GPU");
            return EXIT_SKIPPED;
        }
        if (argc == 3) {
            (void)snprintf(pattern, sizeof pattern, "%s", argv[2]);
        }
        return _cmocka_run_group_tests("cuda", &jobs[i], 1, NULL, NULL);
    }
    (void)fputs(usage, stderr);
    return EXIT_USAGE;
}
