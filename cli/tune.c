/* plait tune: its flags, and the course of a run. */
#include "commands.h"
#include "common/output.h"
#include "common/parse.h"
#include "common/progress.h"
#include "common/words.h"
#include "harness/harness.h"
#include "launch/self.h"
#include "libraries/plait_library.h"
#include "rendezvous/launcher.h"
#include "tune/print.h"
#include "tune/race.h"
#include "tune/store.h"

#define PROGRAM "plait tune"
#define DEFAULT_PATH "plait-tuning.txt"
#define DEFAULT_TOTAL_NS (60 * PLAIT_SECOND)

static const char help[] =
    "Usage: plait tune [-np RANKS] [FLAG...]\n"
    "\n"
    "Measures algorithms, chunk sizes and engines for one number of ranks, and writes what beats\n"
    "the defaults to a table. Another run adds to the table. Jobs load it with PLAIT_TUNING=FILE.\n"
    "\n"
    "  --output FILE           The table (default " DEFAULT_PATH ")\n"
    "  --memory KIND           host (the default) or cuda\n"
    "  --duration TIME         About how long it may take (default 60s)\n"
    "  --json                  Print JSON in place of the summary\n";

typedef struct order {
    const char *path;
    bool on_gpu;
    uint64_t total_ns;
    bool prints_json;
    bool wants_help;
    bench_options options;
} order;

enum {
    FLAG_OUTPUT = 256,
    FLAG_MEMORY,
    FLAG_DURATION,
    FLAG_JSON
};

static plait_status take_flag(int flag, char **argv, order *it)
{
    switch (flag) {
    case FLAG_OUTPUT:
        it->path = optarg;
        return PLAIT_OK;
    case FLAG_MEMORY:
        return bench_parse_memory(optarg, &it->on_gpu);
    case FLAG_DURATION:
        return cli_parse_duration("--duration", optarg, &it->total_ns);
    case FLAG_JSON:
        it->prints_json = true;
        return PLAIT_OK;
    case 'h':
        it->wants_help = true;
        return PLAIT_OK;
    default:
        return cli_refuse_flag(flag, argv);
    }
}

static plait_status parse(int argc, char **argv, order *it)
{
    static const struct option flags[] = {
        {"output", required_argument, NULL, FLAG_OUTPUT},
        {"memory", required_argument, NULL, FLAG_MEMORY},
        {"duration", required_argument, NULL, FLAG_DURATION},
        {"json", no_argument, NULL, FLAG_JSON},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    for (int flag; (flag = cli_next_flag(argc, argv, ":h", flags)) != -1;) {
        PLAIT_TRY(take_flag(flag, argv, it));
    }
    if (optind < argc) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "unexpected argument \"%s\"", argv[optind]);
    }
    if (it->path[0] == '\0' || cli_is_standard_output(it->path)) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "--output takes the name of a file");
    }
    if (it->total_ns == 0) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "--duration is 0");
    }
    it->options = tune_options(it->on_gpu, it->total_ns);
    return PLAIT_OK;
}

static plait_status check_ranks(const launch_plan *plan)
{
    int rank = 0;
    int ranks = plan->ranks;
    if (ranks == 0 && !plait_launch_rank(&rank, &ranks)) {
        return plait_fail(
            PLAIT_ERR_ARGUMENT,
            "give the job's number of ranks with -np, or run this under its launcher");
    }
    return ranks > 1 ? PLAIT_OK
                     : plait_fail(PLAIT_ERR_ARGUMENT, "a rank alone has nothing to tune");
}

/* The result is printed first, so that it is not lost with the file. */
static plait_status publish(const order *it, const tune_result *result)
{
    plait_status printed =
        it->prints_json ? tune_print_json(result, it->path) : tune_print_table(result);
    PLAIT_TRY(tune_store(it->path, result));
    if (!it->prints_json) {
        printf("\nTo use it: PLAIT_TUNING=");
        cli_print_text(stdout, it->path);
        putchar('\n');
    }
    return printed;
}

static plait_status tune(bench_meeting *meeting, const bench_identity *identity, void *context)
{
    const order *it = context;
    if (identity->rank == 0) {
        PLAIT_TRY(tune_store_check(it->path));
    }
    tune_result result;
    plait_status status = tune_search(&it->options, meeting, it->total_ns, &result);
    cli_clear_progress();
    return status == PLAIT_OK && identity->rank == 0 ? publish(it, &result) : status;
}

int cli_tune(int argc, char **argv)
{
    launch_plan plan = {.program = PROGRAM, .bind = LAUNCH_BIND_AUTO, .grace_ns = LAUNCH_GRACE_NS};
    order it = {.path = DEFAULT_PATH, .total_ns = DEFAULT_TOTAL_NS};
    if (launch_take_flags(&argc, argv, &plan) != PLAIT_OK || parse(argc, argv, &it) != PLAIT_OK) {
        return cli_report_misuse(PROGRAM);
    }
    if (it.wants_help) {
        printf("%s%s\nExample: plait tune -np 8 --output tuning.txt\n", help, launch_flags_help);
        return CLI_EXIT_OK;
    }
    if (check_ranks(&plan) != PLAIT_OK) {
        return cli_report_misuse(PROGRAM);
    }
    if (tune_races_prepare() != PLAIT_OK) {
        return cli_report_failure(PROGRAM);
    }
    if (plan.ranks == 0) {
        return bench_join(PROGRAM, &bench_plait, &it.options, tune, &it);
    }
    /* What every rank would refuse is said once, here. */
    if (bench_can_start(&it.options) != PLAIT_OK || tune_store_check(it.path) != PLAIT_OK) {
        return cli_report_failure(PROGRAM);
    }
    return launch_self(&plan, argc, argv);
}
