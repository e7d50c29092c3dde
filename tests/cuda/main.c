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
    "  usual               aligned sums and copies, on 2 to 8 processes\n"
    "  few                 a few of those, on 2\n"
    "  processes, threads  the cases that match PATTERN, on ranks of that kind\n"
    "  loans               peers map buffers from plait_alloc()\n"
    "  fatal               a rank is killed, and kernels trap; not under MPS\n";

static char pattern[RANK_TEXT_BYTES] = "*";

static void run_cases(test_rank *self)
{
    static const gpu_case *const chapters[] = {memory_cases, order_cases, fault_cases};
    batch *work = batch_open(self, true, ARENA_BYTES);
    for (size_t chapter = 0; chapter < COUNT_OF(chapters); chapter++) {
        for (const gpu_case *one = chapters[chapter]; one->name != NULL; one++) {
            if (fnmatch(self->argument, one->name, FNM_EXTMATCH) == 0) {
                rank_begin_case(self, one->name);
                one->run(work);
                rank_barrier(self);
            }
        }
    }
    batch_close(work);
}

static void run_cases_on(bool threads)
{
    const char *printed = job_run((job_spec){.name = threads ? "threads" : "processes",
                                             .body = run_cases,
                                             .ranks = RANKS,
                                             .threads = threads,
                                             .argument = pattern,
                                             .argument_bytes = sizeof pattern,
                                             .limit_s = LIMIT_S,
                                             .may_print = true});
    assert_int_equal(count_occurrences(printed, "\n"),
                     count_occurrences(printed, "plait: verdict "));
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

static void loans(void **state)
{
    (void)state;
    static const char *const settings[] = {"PLAIT_DEBUG=info", NULL};
    const char *printed = job_run((job_spec){.name = "loans",
                                             .body = own_buffers_come_to_be_used_in_place,
                                             .ranks = RANKS,
                                             .settings = settings,
                                             .may_print = true});
    assert_int_equal(count_occurrences(printed, "peers can use the GPU buffer"), RANKS);
}

static void fatal(void **state)
{
    (void)state;
    const char *printed = job_run((job_spec){.name = "kill",
                                             .body = a_killed_rank_is_named_within_a_second,
                                             .limit_s = FATAL_LIMIT_S,
                                             .ranks = RANKS,
                                             .may_print = true});
    assert_int_equal(count_occurrences(printed, "plait: verdict dead: rank 2 "), 1);
    job_run((job_spec){.name = "trap",
                       .body = a_held_stream_traps_at_the_deadline,
                       .limit_s = FATAL_LIMIT_S,
                       .ranks = RANKS,
                       .may_print = true});
}

int main(int argc, char **argv)
{
    rank_main(argc, argv);
    const struct CMUnitTest jobs[] = {cmocka_unit_test(processes), cmocka_unit_test(threads),
                                      cmocka_unit_test(usual),     cmocka_unit_test(few),
                                      cmocka_unit_test(loans),     cmocka_unit_test(fatal)};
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
