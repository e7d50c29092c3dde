#include "record/scribe.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/system.h"
#include "record/callback.h"
#include "record/folder.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXIT_PATIENCE_NS (3 * PLAIT_SECOND)
#define MOST_UNWRITTEN_SAVES 2

typedef struct save {
    plait_chore chore; /* First. */
    plait_portrait portrait;
    char reason[PLAIT_REASON_BYTES];
} save;

/* The verdicts of this process's job, as a restart tool needs them. */
typedef struct outcome {
    bool has_verdict;
    plait_finding gravest;
    uint64_t wall_ns;
    plait_hosts excluded;
} outcome;

static plait_worker worker = PLAIT_WORKER_INIT("plait-scribe");

static struct scribe_state {
    pthread_mutex_t mutex; /* Never held while a disk is touched. */
    bool configured;
    char given[PLAIT_SETTING_TEXT_BYTES];
    char folder[PATH_MAX];

    int unwritten_saves; /* That the thread has not begun, */
    save *last_save;     /* and the last of them. */
    plait_error failure; /* Of the latest save. */
    bool has_warned;

    outcome outcome;
    uint64_t writer; /* 0 until this process has had to write a verdict. */
    plait_chore verdict_chore;
    bool verdict_is_due;

    uint64_t serial; /* The thread's own. */
} scribe = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void forget_in_child(void)
{
    worker = (plait_worker)PLAIT_WORKER_INIT("plait-scribe");
    scribe = (struct scribe_state){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static void finish_at_exit(void)
{
    uint64_t deadline_ns = plait_now_ns() + EXIT_PATIENCE_NS;
    plait_worker_wait(&worker, deadline_ns);
    plait_callback_wait(deadline_ns);
}

static void register_at_exit(void)
{
    atexit(finish_at_exit);
}

/* As late as can be, so that it runs before the program takes down what its callback uses. */
static void see_work_through_exit(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_at_exit);
}

/* A relative name keeps its first meaning, so a program that changes its folder between two
 * communicators does not scatter its records. */
static void configure(void)
{
    char given[PLAIT_SETTING_TEXT_BYTES];
    char here[sizeof scribe.folder - sizeof given];
    plait_setting_text(PLAIT_SETTING_LOG_DIR, given);
    if (scribe.configured && strcmp(given, scribe.given) == 0) {
        return;
    }
    snprintf(scribe.given, sizeof scribe.given, "%s", given);
    if (given[0] != '\0' && given[0] != '/' && getcwd(here, sizeof here) != NULL) {
        snprintf(scribe.folder, sizeof scribe.folder, "%s/%s", here, given);
    } else {
        snprintf(scribe.folder, sizeof scribe.folder, "%s", given);
    }
    scribe.configured = true;
}

void plait_scribe_configure(void)
{
    pthread_mutex_lock(&scribe.mutex);
    configure();
    pthread_mutex_unlock(&scribe.mutex);
}

bool plait_scribe_is_wanted(void)
{
    pthread_mutex_lock(&scribe.mutex);
    if (!scribe.configured) {
        configure();
    }
    bool is_wanted = scribe.folder[0] != '\0';
    pthread_mutex_unlock(&scribe.mutex);
    return is_wanted;
}

static void warn_once(plait_status status)
{
    if (status == PLAIT_OK) {
        return;
    }
    pthread_mutex_lock(&scribe.mutex);
    bool is_news = !scribe.has_warned;
    scribe.has_warned = true;
    pthread_mutex_unlock(&scribe.mutex);
    if (is_news) {
        plait_log(PLAIT_LOG_WARN, "%s", plait_last_error());
    }
}

static void conclude_save(plait_status status)
{
    pthread_mutex_lock(&scribe.mutex);
    plait_error_keep(&scribe.failure, status);
    pthread_mutex_unlock(&scribe.mutex);
    warn_once(status);
}

static void write_save(plait_chore *chore)
{
    save *due = (save *)chore;
    char folder[sizeof scribe.folder];
    pthread_mutex_lock(&scribe.mutex);
    scribe.unwritten_saves--;
    memcpy(folder, scribe.folder, sizeof folder);
    pthread_mutex_unlock(&scribe.mutex);
    plait_status status =
        plait_folder_write_record(folder, &due->portrait, due->reason, scribe.serial + 1);
    scribe.serial += status == PLAIT_OK;
    conclude_save(status);
    plait_portrait_clear(&due->portrait);
    free(due);
}

/* Under the mutex, which the thread takes before it looks at the save. */
static plait_status add_save(void)
{
    save *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return plait_fail_memory("a flight record");
    }
    made->chore.run = write_save;
    plait_status status = plait_worker_give(&worker, &made->chore);
    if (status != PLAIT_OK) {
        free(made);
        return status;
    }
    scribe.last_save = made;
    scribe.unwritten_saves++;
    return PLAIT_OK;
}

void plait_scribe_save(plait_portrait *portrait, const char *reason)
{
    if (!plait_scribe_is_wanted()) {
        plait_portrait_clear(portrait);
        return;
    }
    plait_error callers;
    plait_error_keep(&callers, PLAIT_ERR_SYSTEM);
    see_work_through_exit();
    pthread_mutex_lock(&scribe.mutex);
    plait_status status = scribe.unwritten_saves < MOST_UNWRITTEN_SAVES ? add_save() : PLAIT_OK;
    if (status == PLAIT_OK) {
        plait_portrait replaced = scribe.last_save->portrait;
        scribe.last_save->portrait = *portrait;
        *portrait = replaced;
        snprintf(scribe.last_save->reason, sizeof scribe.last_save->reason, "%s", reason);
    }
    pthread_mutex_unlock(&scribe.mutex);
    plait_portrait_clear(portrait);
    if (status != PLAIT_OK) {
        conclude_save(status);
    }
    plait_error_raise(&callers);
}

static void write_verdict(plait_chore *chore)
{
    (void)chore;
    char folder[sizeof scribe.folder];
    plait_hosts excluded = {0};
    bool has_memory = true;
    pthread_mutex_lock(&scribe.mutex);
    scribe.verdict_is_due = false;
    memcpy(folder, scribe.folder, sizeof folder);
    outcome now = scribe.outcome;
    uint64_t writer = scribe.writer;
    for (size_t i = 0; i < now.excluded.count; i++) {
        has_memory &= plait_hosts_add(&excluded, now.excluded.names[i].text);
    }
    pthread_mutex_unlock(&scribe.mutex);
    warn_once(has_memory
                  ? plait_folder_write_verdict(folder, &now.gravest, &excluded, now.wall_ns, writer)
                  : plait_fail_memory("a verdict"));
    free(excluded.names);
}

/* The first fatal verdict is why the job ended. Until there is one, the latest warning stands. */
static void keep_gravest(outcome *so_far, const plait_finding *finding)
{
    if (!so_far->has_verdict || !plait_verdict_is_fatal(so_far->gravest.kind)) {
        so_far->has_verdict = true;
        so_far->gravest = *finding;
        so_far->wall_ns = plait_wall_ns();
    }
}

/* A process that has written a warning writes again at a fatal verdict, whoever printed that: its
 * own file may have been slow to land, and so have replaced the other's. */
static plait_status order_verdict(const plait_finding *finding, bool writes_files)
{
    bool corrects = scribe.writer != 0 && plait_verdict_is_fatal(finding->kind);
    if ((!writes_files && !corrects) || scribe.verdict_is_due) {
        return PLAIT_OK;
    }
    if (scribe.writer == 0) {
        scribe.writer = plait_random_id();
    }
    scribe.verdict_chore.run = write_verdict;
    PLAIT_TRY(plait_worker_give(&worker, &scribe.verdict_chore));
    scribe.verdict_is_due = true;
    return PLAIT_OK;
}

void plait_scribe_announce(const plait_finding *finding, bool writes_files)
{
    plait_error callers;
    plait_error_keep(&callers, PLAIT_ERR_SYSTEM);
    bool is_wanted = plait_scribe_is_wanted();
    see_work_through_exit();
    pthread_mutex_lock(&scribe.mutex);
    keep_gravest(&scribe.outcome, finding);
    plait_hosts_add_finding(&scribe.outcome.excluded, finding);
    plait_status status = is_wanted ? order_verdict(finding, writes_files) : PLAIT_OK;
    plait_callback_queue(finding, &scribe.outcome.excluded, &worker);
    pthread_mutex_unlock(&scribe.mutex);
    warn_once(status);
    plait_error_raise(&callers);
}

static bool blames_the_same(const plait_finding *a, const plait_finding *b)
{
    bool is_same = a->kind == b->kind && a->suspect_count == b->suspect_count;
    for (int i = 0; is_same && i < a->suspect_count; i++) {
        is_same = a->suspects[i].job_rank == b->suspects[i].job_rank;
    }
    return is_same;
}

void plait_scribe_amend(const plait_finding *finding)
{
    plait_error callers;
    plait_error_keep(&callers, PLAIT_ERR_SYSTEM);
    bool is_wanted = plait_scribe_is_wanted();
    plait_status status = PLAIT_OK;
    pthread_mutex_lock(&scribe.mutex);
    if (is_wanted && scribe.writer != 0 && !blames_the_same(&scribe.outcome.gravest, finding)) {
        keep_gravest(&scribe.outcome, finding);
        plait_hosts_add_finding(&scribe.outcome.excluded, finding);
        status = order_verdict(finding, true);
    }
    pthread_mutex_unlock(&scribe.mutex);
    warn_once(status);
    plait_error_raise(&callers);
}

plait_status plait_scribe_wait(uint64_t deadline_ns)
{
    bool is_written = plait_worker_wait(&worker, deadline_ns);
    pthread_mutex_lock(&scribe.mutex);
    plait_status status =
        is_written ? plait_error_raise(&scribe.failure)
                   : plait_fail(PLAIT_ERR_TIMEOUT, "%s (PLAIT_LOG_DIR) is taking too long to write",
                                scribe.folder);
    pthread_mutex_unlock(&scribe.mutex);
    return status;
}
