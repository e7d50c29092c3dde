/* Fails each allocation and system call of a rank in turn, from start-up to teardown.
 *
 *     test_injection                  a seeded sample
 *     test_injection --all [PATTERN]  all whose names match, such as 'work across hosts*mmap*' */
#include "injection/trial.h"

#include "injection/network.h"
#include "support/job.h"
#include "support/random.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SEED 1
#define SAMPLE (SANITIZED ? 1 : 4) /* For each setting. */
#define MOST_TRIALS 16384

/* Rank 0 leads a meeting, rank 1 follows it on its host, and rank 2 may be on another. */
static const struct {
    setting where;
    bool is_sampled;
} settings[] = {
    {{LIFE_WORK, false, 0}, false},         {{LIFE_WORK, false, 2}, true},
    {{LIFE_WORK, true, 0}, true},           {{LIFE_WORK, true, 1}, false},
    {{LIFE_WORK, true, 2}, false},          {{LIFE_MISMATCH, false, 0}, false},
    {{LIFE_MISMATCH, true, 2}, false},      {{LIFE_SHRINK, false, 1}, false},
    {{LIFE_SHRINK, true, 0}, false},        {{LIFE_LAUNCH, true, 0}, false},
    {{LIFE_LAUNCH, true, 2}, true},         {{LIFE_ADMIT, true, 0}, true},
    {{LIFE_ADMIT, true, 2}, false},         {{LIFE_ADMIT_AT_PORT, true, 0}, false},
    {{LIFE_ADMIT_AT_PORT, true, 2}, false},
};

typedef struct entry {
    trial what;
    char name[128];
    bool has_passed;
} entry;

static entry entries[MOST_TRIALS];
static struct CMUnitTest tests[MOST_TRIALS];
static size_t entry_count;
static size_t struck_count;

static const char *pattern; /* Null for the sample. */

static void name_setting(setting where, char *name, size_t bytes)
{
    snprintf(name, bytes, "%s %s, rank %d", life_names[where.life],
             where.spans_hosts ? "across hosts" : "on one host", where.victim);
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
    char prefix[64];
    name_setting(where, prefix, sizeof prefix);
    snprintf(it->name, sizeof it->name, "%s, %s: %s at %x", prefix, persists ? "always" : "once",
             target->function, target->callers[0]);
    if (pattern == NULL || fnmatch(pattern, it->name, 0) == 0) {
        tests[entry_count++] = (struct CMUnitTest){.name = it->name,
                                                   .test_func = try_entry,
                                                   .teardown_func = explain_entry,
                                                   .initial_state = it};
    }
}

static void find_the_sites(void **state)
{
    (void)state;
    static survey found;
    uint64_t random = SEED;
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (pattern == NULL && !settings[i].is_sampled) {
            continue;
        }
        setting where = settings[i].where;
        if (life_has_fixed_port(where.life) && !network_enter_private()) {
            printf("'%s' is left out: only root can make its network\n", life_names[where.life]);
            continue;
        }
        run_survey(where, &found);
        for (size_t index = 0; pattern != NULL && index < found.sites.count; index++) {
            add_entry(where, &found, index, false);
            add_entry(where, &found, index, true);
        }
        for (int drawn = 0; pattern == NULL && drawn < SAMPLE; drawn++) {
            add_entry(where, &found, random_below(&random, found.sites.count), false);
        }
    }
    assert_true(entry_count > 0);
}

int main(int argc, char **argv)
{
    rank_main(argc, argv);
    if (argc > 1 && strcmp(argv[1], "--all") == 0) {
        pattern = argc > 2 ? argv[2] : "*";
    }
    const struct CMUnitTest surveys[] = {cmocka_unit_test(find_the_sites)};
    if (cmocka_run_group_tests(surveys, NULL, NULL) != 0) {
        return EXIT_FAILURE;
    }
    int failed = _cmocka_run_group_tests("trials", tests, entry_count, NULL, NULL);
    printf("The call was reached and failed in %zu of %zu trials\n", struck_count, entry_count);
    return failed == 0 && struck_count > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
