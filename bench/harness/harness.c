#include "harness/harness.h"

#include "base/settings.h"
#include "harness/sweep.h"

#include <signal.h>
#include <unistd.h>

typedef struct session {
    const bench_options *options;
    bench_identity identity;
    bench_meeting meeting;
    bench_report report;
    bool joined;
} session;

plait_status bench_can_start(const bench_options *options)
{
    plait_settings settings;
    PLAIT_TRY(plait_settings_read(&settings));
    return options->on_gpu ? bench_gpu_load() : PLAIT_OK;
}

/* Of all that decides which calls and barriers a rank makes. */
static uint64_t digest_of(const bench_options *options)
{
    const uint64_t fields[] = {
        options->collectives,
        options->types,
        options->ops,
        options->buffers,
        options->min_bytes,
        options->max_bytes,
        options->step_bytes,
        (uint64_t)options->step_factor,
        (uint64_t)options->root,
        options->place,
        options->on_gpu,
        (uint64_t)options->iterations,
        options->duration_ns,
        (uint64_t)options->warmups,
        (uint64_t)options->cycles,
        (uint64_t)options->graph_launches,
        options->blocking,
        options->checks,
        options->probes,
    };
    uint64_t digest = 0;
    for (size_t i = 0; i < PLAIT_COUNT_OF(fields); i++) {
        digest = plait_mix(digest, fields[i]);
    }
    return digest;
}

static plait_status check_same_options(const bench_meeting *meeting)
{
    for (int rank = 1; rank < meeting->ranks; rank++) {
        if (bench_meeting_member(meeting, rank)->options_digest !=
            bench_meeting_member(meeting, 0)->options_digest) {
            return plait_fail(PLAIT_ERR_MISMATCH, "rank %d was given other flags than rank 0",
                              rank);
        }
    }
    return PLAIT_OK;
}

static plait_status join(session *run)
{
    bench_meeting *meeting = &run->meeting;
    bench_member self = {.pid = getpid(),
                         .gpu.device = PLAIT_DEVICE_NONE,
                         .options_digest = digest_of(run->options)};
    meeting->timeout_ns = run->options->timeout_ns;
    if (meeting->timeout_ns == 0) {
        PLAIT_TRY(plait_setting_read(PLAIT_SETTING_TIMEOUT, &meeting->timeout_ns));
    }
    if (run->options->on_gpu) {
        PLAIT_TRY(bench_gpu_open(&self.gpu));
    }
    PLAIT_TRY(meeting->library->open(self.gpu.device, meeting->timeout_ns, &run->identity));
    run->joined = true;
    meeting->rank = run->identity.rank;
    meeting->ranks = run->identity.ranks;
    PLAIT_TRY(bench_options_suit_ranks(run->options, meeting->ranks));
    /* Only now, since some libraries bind the process as they start. */
    if (sched_getaffinity(0, sizeof self.cpus, &self.cpus) != 0) {
        return plait_fail_errno("cannot read which CPUs this process may use");
    }
    PLAIT_TRY(bench_meeting_open(meeting, &self));
    return check_same_options(meeting);
}

static plait_status measure(session *run)
{
    PLAIT_TRY(join(run));
    PLAIT_TRY(bench_report_begin(&run->report));
    PLAIT_TRY(bench_sweep(run->options, &run->meeting, &run->report));
    PLAIT_TRY(bench_report_end(&run->report));
    /* A launcher may end the job as soon as one rank exits with an error. */
    PLAIT_TRY(bench_meeting_barrier(&run->meeting));
    run->joined = false;
    return run->meeting.library->close();
}

static int conclude(const char *program, const session *run, plait_status status)
{
    if (status != PLAIT_OK && run->joined) {
        fprintf(stderr, "%s: rank %d: %s\n", program, run->identity.rank, cli_failure());
        run->meeting.library->abort();
        return CLI_EXIT_FAILED;
    }
    if (status != PLAIT_OK) {
        return cli_report_failure(program);
    }
    if (run->report.wrong > 0 && run->identity.rank == 0) {
        fprintf(stderr, "%s: %zu elements were wrong\n", program, run->report.wrong);
    }
    return run->report.wrong > 0 ? CLI_EXIT_FAILED : CLI_EXIT_OK;
}

int bench_run(const char *program, const bench_library *library, const bench_options *options)
{
    /* A closed pipe, as after `| head`, is to end the job in order, and not look like a crash. */
    signal(SIGPIPE, SIG_IGN);
    session run = {.options = options, .meeting.library = library};
    run.report = (bench_report){
        .options = options, .meeting = &run.meeting, .library_version = run.identity.version};
    int exit_status = conclude(program, &run, measure(&run));
    bench_report_free(&run.report);
    bench_meeting_close(&run.meeting);
    return exit_status;
}

int bench_main(const char *program, const bench_library *library, int argc, char **argv)
{
    bench_options options;
    if (bench_options_parse(argc, argv, &options) != PLAIT_OK) {
        return cli_report_misuse(program);
    }
    if (options.wants_help) {
        bench_options_print_help(program);
        return CLI_EXIT_OK;
    }
    return bench_run(program, library, &options);
}
