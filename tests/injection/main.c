/* Fails each call that a rank makes to libc, the CUDA driver, NCCL or UCX in turn, from start-up to
 * teardown.
 *
 *     test_injection                           a seeded sample
 *     test_injection --all [SETTINGS [CALLS]]  all that match, such as 'libc: work*' 'once: mmap*'
 */
#include "injection/trial.h"

#include "injection/network.h"
#include "support/job.h"
#include "support/random.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SEED 1
#define MOST_TRIALS 16384

/* Rank 0 leads a meeting, rank 1 follows it on its host, and rank 2 may be on another. */
static const struct {
    setting where;
    bool is_sampled;
} settings[] = {
    {{LIFE_WORK, false, 0, ON_HOST, CALLEE_LIBC}, false},
    {{LIFE_WORK, false, 2, ON_HOST, CALLEE_LIBC}, true},
    {{LIFE_WORK, true, 0, ON_HOST, CALLEE_LIBC}, true},
    {{LIFE_WORK, true, 1, ON_HOST, CALLEE_LIBC}, false},
    {{LIFE_WORK, true, 2, ON_HOST, CALLEE_LIBC}, false},
    {{LIFE_MISMATCH, false, 0, ON_HOST, CALLEE_LIBC}, false},
    {{LIFE_MISMATCH, true, 2, ON_HOST, CALLEE_LIBC}, false},
    {{LIFE_SHRINK, false, 1, ON_HOST, CALLEE_LIBC}, false},
    {{LIFE_SHRINK, true, 0, ON_HOST, CALLEE_LIBC}, false},
    {{LIFE_LAUNCH, true, 0, ON_HOST, CALLEE_LIBC}, false},
    {{LIFE_LAUNCH, true, 2, ON_HOST, CALLEE_LIBC}, true},
    {{LIFE_ADMIT, true, 0, ON_HOST, CALLEE_LIBC}, true},
    {{LIFE_ADMIT, true, 2, ON_HOST, CALLEE_LIBC}, false},
    {{LIFE_ADMIT_AT_PORT, true, 0, ON_HOST, CALLEE_LIBC}, false},
    {{LIFE_ADMIT_AT_PORT, true, 2, ON_HOST, CALLEE_LIBC}, false},
    {{LIFE_WORK, true, 2, ON_UCX, CALLEE_LIBC}, false},
    {{LIFE_GPU, true, 0, ON_PEER_GPUS, CALLEE_LIBC}, false},
    {{LIFE_GPU, true, 0, ON_NCCL, CALLEE_LIBC}, false},
    {{LIFE_GPU, false, 1, ON_MPS, CALLEE_CUDA}, true},
    {{LIFE_GPU, false, 1, ON_SLICED_GPU, CALLEE_CUDA}, false},
    {{LIFE_GPU, true, 0, ON_PEER_GPUS, CALLEE_CUDA}, false},
    {{LIFE_GPU, false, 1, ON_NCCL, CALLEE_CUDA}, false},
    {{LIFE_GPU, true, 0, ON_NCCL, CALLEE_NCCL}, true},
    {{LIFE_WORK, true, 0, ON_UCX, CALLEE_UCX}, false},
    {{LIFE_WORK, true, 2, ON_UCX, CALLEE_UCX}, true},
};

typedef struct entry {
    trial what;
    char name[192];
    bool has_passed;
} entry;

static entry entries[MOST_TRIALS];
static struct CMUnitTest tests[MOST_TRIALS];
static size_t entry_count;
static size_t struck_count;

static const char *setting_pattern; /* Null for the sample. */
static const char *call_pattern = "*";

static const char *name_setting(setting where)
{
    static const char *const callees[] = {"libc", "CUDA", "NCCL", "UCX"};
    static char name[96];
    snprintf(name, sizeof name, "%s: %s%s %s, rank %d", callees[where.callee],
             life_names[where.life], stages[where.stage].name,
             where.spans_hosts ? "across hosts" : "on one host", where.victim);
    return name;
}

static void try_entry(void **state)
{
    entry *it = *state;
    struck_count += run_trial(&it->what);
    it->has_passed = true;
}

static int explain_entry(void **state)
{
    const entry *it = *state;
    if (!it->has_passed) {
        site_explain(&it->what.target);
    }
    return 0;
}

static void add_entry(setting where, const survey *found, size_t index, bool persists)
{
    assert_true(entry_count < MOST_TRIALS);
    entry *it = &entries[entry_count];
    const site *target = &found->sites.at[index];
    it->what = (trial){.where = where, .target = *target, .persists = persists};
    memcpy(it->what.kept, found->kept, sizeof found->kept);
    char call[80];
    snprintf(call, sizeof call, "%s: %s at %x", persists ? "always" : "once", target->function,
             target->callers[0]);
    snprintf(it->name, sizeof it->name, "%s, %s", name_setting(where), call);
    if (fnmatch(call_pattern, call, FNM_EXTMATCH) == 0) {
        tests[entry_count++] = (struct CMUnitTest){.name = it->name,
                                                   .test_func = try_entry,
                                                   .teardown_func = explain_entry,
                                                   .initial_state = it};
    }
}

static bool can_run(setting where)
{
    if (!stages[where.stage].is_built) {
        return false;
    }
    if (setting_needs_own_network(where) && !network_enter_private()) {
        printf("'%s' is left out: only root can make its network\n", name_setting(where));
        return false;
    }
    return true;
}

/* A job on a library takes longer. */
static int sample_size(setting where)
{
    return SANITIZED ? 1 : where.callee == CALLEE_LIBC ? 4 : 2;
}

static void find_the_sites(void **state)
{
    (void)state;
    static survey found;
    uint64_t random = SEED;
    bool is_sample = setting_pattern == NULL;
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        setting where = settings[i].where;
        bool is_wanted = is_sample
                             ? settings[i].is_sampled
                             : fnmatch(setting_pattern, name_setting(where), FNM_EXTMATCH) == 0;
        if (!is_wanted || !can_run(where)) {
            continue;
        }
        run_survey(where, &found);
        for (size_t index = 0; !is_sample && index < found.sites.count; index++) {
            add_entry(where, &found, index, false);
            add_entry(where, &found, index, true);
        }
        for (int drawn = 0; is_sample && drawn < sample_size(where); drawn++) {
            add_entry(where, &found, random_below(&random, found.sites.count), false);
        }
    }
    assert_true(entry_count > 0);
}

int main(int argc, char **argv)
{
    rank_main(argc, argv);
    if (argc > 1 && strcmp(argv[1], "--all") == 0) {
        setting_pattern = argc > 2 ? argv[2] : "*";
        call_pattern = argc > 3 ? argv[3] : "*";
    }
    const struct CMUnitTest surveys[] = {cmocka_unit_test(find_the_sites)};
    if (cmocka_run_group_tests(surveys, NULL, NULL) != 0) {
        return EXIT_FAILURE;
    }
    int failed = _cmocka_run_group_tests("trials", tests, entry_count, NULL, NULL);
    printf("The call was reached and failed in %zu of %zu trials\n", struck_count, entry_count);
    return failed == 0 && struck_count > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
