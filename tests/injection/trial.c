#include "injection/trial.h"

#include "faults/process.h"
#include "injection/network.h"
#include "link/tcp/state.h"
#include "support/gpu.h"
#include "support/job.h"

#include <errno.h>
#include <fnmatch.h>
#include <ftw.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Only a hang reaches the first. A call that never works again may leave nothing but a deadline. */
#define PATIENCE_MS 15000
#define SHORT_TIMEOUT_MS (SANITIZED ? 3000 : 1500)

/* For the library's threads to finish a teardown. */
#define SETTLE_MS 100
#define GPU_SETTLE_MS 300
#define LETTING_GO_MS 5000

/* Shared by the ranks and the test. */
typedef struct ledger {
    survey found;
    life_end ends[LIFE_RANKS];
    atomic_bool has_struck;
} ledger;

typedef struct orders {
    trial what;
    int ledger_file;
    char folder[64];
} orders;

static ledger *map_ledger(int file)
{
    ledger *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (shared == MAP_FAILED) {
        perror("cannot map the ledger");
        abort();
    }
    return shared;
}

/* ---- In the ranks --------------------------------------------------------------------------- */

/* Connections are kept for the next communicator, and how many there are depends on timing. */
static holdings take_stock(void)
{
    pthread_mutex_lock(&plait_the_net.mutex);
    int others = process_descriptor_count() - (int)plait_the_net.connection_count;
    pthread_mutex_unlock(&plait_the_net.mutex);
    holdings now = {.descriptors = others, .threads = process_thread_count()};
    for (int kind = 0; kind < RESOURCE_KINDS; kind++) {
        now.resources[kind] = libraries_count(kind);
    }
    return now;
}

/* The test's own calls to the driver are looked up first, and so never fail. */
static void enter_stage(test_rank *self, setting where)
{
    if (where.life == LIFE_GPU) {
        gpu_attach(self);
    }
    libraries_intercept();
}

static life_end live_first(test_rank *self, const orders *given)
{
    uint64_t timeout_ms = given->what.persists ? SHORT_TIMEOUT_MS : PATIENCE_MS;
    return live(self, (life_plan){given->what.where.life, 0, timeout_ms, given->folder});
}

/* No failure may outlast the communicator that it struck. */
static void live_again(test_rank *self, const orders *given)
{
    rank_barrier(self);
    rank_note(self, "in the life after the fault");
    /* An engine takes over the slate of an earlier one only once that has been freed. */
    if (given->what.where.stage == ON_NCCL) {
        sleep_ms(GPU_SETTLE_MS);
    }
    life_kind kind = given->what.where.life == LIFE_GPU ? LIFE_GPU : LIFE_WORK;
    life_end end = live(self, (life_plan){kind, 1, PATIENCE_MS, given->folder});
    if (end.status != PLAIT_OK) {
        rank_fail(self, "%s: %s", plait_status_text(end.status), end.error);
    }
    rank_barrier(self);
}

static void be_surveyed(test_rank *self)
{
    const orders *given = self->argument;
    ledger *shared = map_ledger(given->ledger_file);
    enter_stage(self, given->what.where);
    if (self->rank == given->what.where.victim) {
        saboteur_survey(given->what.where.callee, &shared->found.sites);
    }
    life_end end = live_first(self, given);
    if (end.status != PLAIT_OK) {
        rank_fail(self, "%s: %s", plait_status_text(end.status), end.error);
    }
    rank_barrier(self);
    sleep_ms(SETTLE_MS);
    saboteur_rest();
    live_again(self, given);
    sleep_ms(given->what.where.life == LIFE_GPU ? 2 * GPU_SETTLE_MS : SETTLE_MS);
    shared->found.kept[self->rank] = take_stock();
    rank_barrier(self);
}

/* A library's error is told in the words that the library has for it. */
static bool names_the_cause(const life_end *end, const site *target)
{
    static const char *const words[] = {[CALLEE_CUDA] = "the simulator refuses that",
                                        [CALLEE_NCCL] = "an error of the stand-in's",
                                        [CALLEE_UCX] = "Input/output error"};
    if (target->callee != CALLEE_LIBC) {
        return strstr(end->error, words[target->callee]) != NULL;
    }
    bool lacks_memory = target->cause == ENOMEM || strcmp(target->function, "posix_fallocate") == 0;
    return strstr(end->error, strerror(target->cause)) != NULL ||
           (lacks_memory && strcasestr(end->error, "out of memory") != NULL);
}

/* Either all is well, or some rank's error gives the cause, and no rank waits for its deadline. */
static void judge_ends(test_rank *self, const trial *what, const life_end *ends)
{
    bool has_failed = false;
    bool has_hung = false;
    bool is_explained = false;
    for (int rank = 0; rank < LIFE_RANKS; rank++) {
        has_failed |= ends[rank].status != PLAIT_OK;
        has_hung |= ends[rank].status == PLAIT_ERR_TIMEOUT;
        is_explained |= names_the_cause(&ends[rank], &what->target);
    }
    if (what->persists || !has_failed || (is_explained && !has_hung)) {
        return;
    }
    for (int rank = 0; rank < LIFE_RANKS; rank++) {
        rank_fail(self, "%s; rank %d got '%s': %s", has_hung ? "a hang" : "no error has the cause",
                  rank, plait_status_text(ends[rank].status), ends[rank].error);
    }
}

typedef struct excess {
    const char *name; /* Null if there is none. */
    int count;
} excess;

static excess find_excess(holdings now, holdings allowed)
{
    for (int kind = 0; kind < RESOURCE_KINDS; kind++) {
        if (now.resources[kind] > allowed.resources[kind]) {
            return (excess){resource_names[kind], now.resources[kind] - allowed.resources[kind]};
        }
    }
    if (now.descriptors > allowed.descriptors) {
        return (excess){"descriptors", now.descriptors - allowed.descriptors};
    }
    return (excess){now.threads > allowed.threads ? "threads" : NULL,
                    now.threads - allowed.threads};
}

/* What a healthy rank keeps, and what Plait is known to keep after such a fault. */
static holdings allowance(const trial *what, int rank, const life_end *end)
{
    holdings allowed = what->kept[rank];
    /* An error starts the threads that print and save a verdict, if nothing has before. */
    allowed.threads += 2;
    /* Ranks that cannot map a peer's GPU stock a pool and pages in host memory, for later ones too.
     */
    if (what->where.stage == ON_PEER_GPUS && end->status == PLAIT_OK) {
        allowed.descriptors += 2;
        allowed.resources[PINNED_RANGES] += 2;
    }
    /* NCCL has no way to take back an id, whose maker listens until all ranks have come. */
    allowed.descriptors += what->where.stage == ON_NCCL && rank == 0 && end->status != PLAIT_OK;
    /* A stream whose end cannot be marked may write to its slate at any time. */
    if (what->where.stage == ON_NCCL && rank == what->where.victim &&
        fnmatch("*@(cuEventCreate|cuEventRecord|the mark of a GPU call)*", end->error,
                FNM_EXTMATCH) == 0) {
        allowed.resources[GPU_ALLOCATIONS]++;
        allowed.resources[PINNED_RANGES]++;
    }
    return allowed;
}

static void expect_no_more_than(test_rank *self, holdings allowed)
{
    uint64_t deadline_ms = clock_ms() + LETTING_GO_MS;
    for (excess found; (found = find_excess(take_stock(), allowed)).name != NULL; sleep_ms(2)) {
        if (clock_ms() > deadline_ms) {
            rank_fail(self, "it keeps %d more %s than a healthy rank", found.count, found.name);
            return;
        }
    }
}

static void be_tried(test_rank *self)
{
    const orders *given = self->argument;
    ledger *shared = map_ledger(given->ledger_file);
    enter_stage(self, given->what.where);
    bool is_victim = self->rank == given->what.where.victim;
    if (is_victim) {
        saboteur_aim(&given->what.target, given->what.persists);
    }
    shared->ends[self->rank] = live_first(self, given);
    rank_barrier(self);
    if (is_victim) {
        for (int waited_ms = 0; waited_ms < SETTLE_MS && !saboteur_has_struck(); waited_ms++) {
            sleep_ms(1);
        }
        saboteur_rest();
        shared->has_struck = saboteur_has_struck();
        judge_ends(self, &given->what, shared->ends);
    }
    live_again(self, given);
    expect_no_more_than(self, allowance(&given->what, self->rank, &shared->ends[self->rank]));
    rank_barrier(self);
}

/* ---- In the test ---------------------------------------------------------------------------- */

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *where)
{
    (void)facts;
    (void)kind;
    (void)where;
    return remove(path);
}

/* These outlive a job, since a job that fails does not return. */
static orders current = {.ledger_file = -1};
static ledger *current_ledger;

static void remove_folder(void)
{
    if (current.folder[0] != '\0') {
        nftw(current.folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    }
}

static void prepare(const trial *what)
{
    if (current_ledger == NULL) {
        current.ledger_file = memfd_create("ledger", 0);
        assert_int_equal(ftruncate(current.ledger_file, sizeof(ledger)), 0);
        current_ledger = map_ledger(current.ledger_file);
        atexit(remove_folder);
    }
    remove_folder();
    memset(current_ledger, 0, sizeof *current_ledger);
    current.what = *what;
    snprintf(current.folder, sizeof current.folder, P_tmpdir "/plait-injection-XXXXXX");
    assert_non_null(mkdtemp(current.folder));
    if (setting_needs_own_network(what->where)) {
        assert_true(network_enter_private());
    } else {
        network_enter_usual();
    }
}

static const ledger *run(rank_body *body, const trial *what)
{
    prepare(what);
    char log_dir[sizeof current.folder + 32];
    snprintf(log_dir, sizeof log_dir, "PLAIT_LOG_DIR=%s/logs", current.folder);
    const char *settings[1 + STAGE_SETTINGS] = {log_dir};
    memcpy(settings + 1, stages[what->where.stage].settings, sizeof stages->settings);
    const char *printed = job_run((job_spec){
        .name = life_names[what->where.life],
        .body = body,
        .ranks = LIFE_RANKS,
        .argument = &current,
        .argument_bytes = sizeof current,
        .may_print = true,
        .settings = settings,
        .hosts = what->where.spans_hosts ? "001" : NULL,
    });
    if (count_occurrences(printed, "\n") != count_occurrences(printed, "plait: ")) {
        fail_msg("not all of this is Plait's:\n%s", printed);
    }
    return current_ledger;
}

void run_survey(setting where, survey *found)
{
    *found = run(be_surveyed, &(trial){.where = where})->found;
    assert_in_range(found->sites.count, 1, MOST_SITES - 1);
}

bool run_trial(const trial *what)
{
    return run(be_tried, what)->has_struck;
}
