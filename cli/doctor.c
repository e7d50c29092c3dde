/* plait doctor: finds what will break or slow a job, before it starts. */
#include "commands.h"
#include "common/output.h"
#include "common/parse.h"
#include "common/progress.h"
#include "doctor/chart.h"
#include "doctor/cluster/chair.h"
#include "doctor/host_list.h"
#include "doctor/views.h"

#include <signal.h>
#include <stdlib.h>

#define PROGRAM "plait doctor"
#define USUAL_WAIT_NS (30 * PLAIT_SECOND)

/* About as long as rank 0 can need, after its wait. */
#define LINGER_NS (60 * PLAIT_SECOND)

static const char help[] =
    "Usage: plait doctor [FLAG...] [PROGRAM]\n"
    "\n"
    "Finds what will break or slow a job, and says what to change. On its own it checks this "
    "host.\n"
    "Under a launcher (srun, mpirun, torchrun --no-python) it checks all hosts and the paths "
    "between\n"
    "them. Given a program, a library or a Python, it tells which NCCL that will load.\n"
    "Exits with 0 if all is well, 1 for warnings, and 2 if the job will fail.\n"
    "\n"
    "  -np RANKS       Without a launcher, the ranks that this host will have (default: one for\n"
    "                  each GPU)\n"
    "  --hosts FILE    The hosts that should take part, so that missing ones can be named\n"
    "  --timeout TIME  Give up on ranks that have not come after this long (default 30s)\n"
    "  --json          Print JSON in place of the text\n"
    "  --html FILE     Write a page with the latency and bandwidth between all hosts too\n"
    "\n"
    "Example: srun plait doctor --html doctor.html python\n";

typedef struct request {
    bool wants_help;
    bool as_json;
    int ranks; /* 0 if not given. */
    uint64_t wait_ns;
    const char *hosts_path;
    const char *page_path;
    const char *program;
} request;

enum {
    FLAG_RANKS = 256,
    FLAG_JSON,
    FLAG_HTML,
    FLAG_HOSTS,
    FLAG_TIMEOUT
};

static plait_status take_flag(int flag, char **argv, request *given)
{
    switch (flag) {
    case 'h':
        given->wants_help = true;
        return PLAIT_OK;
    case FLAG_RANKS:
        return cli_parse_int("-np", optarg, 1, DOCTOR_MOST_RANKS, &given->ranks);
    case FLAG_JSON:
        given->as_json = true;
        return PLAIT_OK;
    case FLAG_HTML:
        given->page_path = optarg;
        return PLAIT_OK;
    case FLAG_HOSTS:
        given->hosts_path = optarg;
        return PLAIT_OK;
    case FLAG_TIMEOUT:
        return cli_parse_duration("--timeout", optarg, &given->wait_ns);
    default:
        return cli_refuse_flag(flag, argv);
    }
}

static plait_status parse(int argc, char **argv, request *given)
{
    static const struct option flags[] = {
        {"np", required_argument, NULL, FLAG_RANKS},
        {"json", no_argument, NULL, FLAG_JSON},
        {"html", required_argument, NULL, FLAG_HTML},
        {"hosts", required_argument, NULL, FLAG_HOSTS},
        {"timeout", required_argument, NULL, FLAG_TIMEOUT},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    for (int flag; (flag = cli_next_flag_or_np(argc, argv, ":h", flags)) != -1;) {
        PLAIT_TRY(take_flag(flag, argv, given));
    }
    if (optind + 1 < argc) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "unexpected argument \"%s\": give the program alone",
                          argv[optind + 1]);
    }
    if (given->as_json && cli_is_standard_output(given->page_path)) {
        return plait_fail(PLAIT_ERR_ARGUMENT,
                          "--json and --html - would both go to standard output");
    }
    given->program = optind < argc ? argv[optind] : NULL;
    return PLAIT_OK;
}

static plait_status write_report(const request *given, const json_t *report)
{
    if (given->as_json) {
        PLAIT_TRY(cli_document_write(report, stdout, "standard output"));
    } else if (!cli_is_standard_output(given->page_path)) {
        doctor_print(stdout, report);
        PLAIT_TRY(cli_flush(stdout, "standard output"));
    }
    return given->page_path != NULL ? cli_write_file(given->page_path, doctor_page, report)
                                    : PLAIT_OK;
}

/* Returns the exit status. A report that is lost must not pass for a healthy one. */
static int conclude(const request *given, const doctor_visit *visit)
{
    json_t *report = doctor_visit_judge(visit);
    int status = (int)doctor_number(report, "status");
    cli_clear_progress();
    if (write_report(given, report) != PLAIT_OK) {
        cli_report_failure(PROGRAM);
        status = DOCTOR_FAILURE;
    }
    json_decref(report);
    return status;
}

static int examine_alone(const request *given, const doctor_start *start, doctor_visit *visit)
{
    cli_show_progress("Examining this host", 0, 1);
    json_t *host = doctor_gather(start);
    int64_t gpus = doctor_number(json_object_get(host, "gpu"), "visible");
    int64_t ranks = given->ranks > 0 ? given->ranks : gpus > 0 ? gpus : 1;
    doctor_set_number(host, "ranks", ranks);
    json_array_append_new(visit->hosts, host);
    if (!doctor_has(visit->meeting, "ranks")) {
        doctor_set_number(visit->meeting, "ranks", ranks);
    }
    json_object_del(visit->meeting, "listed");
    return conclude(given, visit);
}

static int examine_stranded(const request *given, const doctor_start *start, doctor_visit *visit,
                            const char *advice)
{
    doctor_set_text(visit->meeting, "error", cli_failure());
    doctor_set_text(visit->meeting, "advice", advice);
    doctor_visit_add_gap(visit, NULL, "Other hosts", "this rank is on its own");
    return examine_alone(given, start, visit);
}

/* Slurm's names need not be the hosts' own, so they are of use only to name the absent. */
static void list_slurm_nodes(doctor_visit *visit)
{
    const char *nodes = getenv("SLURM_STEP_NODELIST");
    json_t *names = json_array();
    if (!doctor_has(visit->meeting, "listed") && nodes != NULL &&
        json_array_size(json_object_get(visit->meeting, "absent")) > 0 &&
        doctor_parse_hosts(nodes, "SLURM_STEP_NODELIST", names) == PLAIT_OK) {
        json_object_set(visit->meeting, "listed", names);
    }
    json_decref(names);
}

static int lead(const request *given, doctor_member *self, doctor_visit *visit)
{
    doctor_chair *chair = doctor_alloc(1, sizeof *chair);
    chair->self = self;
    chair->visit = visit;
    int status;
    if (doctor_chair_meet(chair, given->wait_ns) == PLAIT_OK) {
        list_slurm_nodes(visit);
        doctor_tour(chair);
        status = conclude(given, visit);
    } else {
        status = examine_stranded(given, self->start, visit,
                                  "Choose a free MASTER_PORT, or end what holds it: ss -ltnp");
    }
    doctor_chair_end(chair, status);
    free(chair);
    return status;
}

/* When one rank fails, mpirun ends all, and so does srun where KillOnBadExit is set, which no
 * variable shows. Rank 0 has then yet to report on the rest. */
static bool would_end_the_job(void)
{
    return getenv("OMPI_COMM_WORLD_SIZE") != NULL || getenv("PMI_SIZE") != NULL ||
           getenv("SLURM_STEP_NUM_TASKS") != NULL;
}

/* The page is rank 0's to write. */
static int follow(request given, doctor_member *self, doctor_visit *visit)
{
    int status = DOCTOR_FAILURE;
    plait_status outcome = doctor_member_serve(self, given.wait_ns, &status);
    if (outcome == PLAIT_OK) {
        return status;
    }
    given.page_path = NULL;
    status = examine_stranded(
        &given, self->start, visit,
        "Check that rank 0 runs, that its name and PLAIT_SECRET are right here, "
        "and that a firewall lets its port through; if it starts late, use --timeout");
    if (outcome == PLAIT_ERR_TIMEOUT && would_end_the_job()) {
        plait_sleep_ns(LINGER_NS);
    }
    return status;
}

/* Null if the ranks can meet. */
static const char *why_apart(const plait_launch *launch)
{
    if (launch->size > DOCTOR_MOST_RANKS) {
        return "at most 1024 ranks of the doctor meet: start one on each host, or fewer hosts";
    }
    if (launch->place.path != NULL || launch->place.venue.kind == PLAIT_VENUE_DIRECTORY) {
        return "the doctor meets only at a host and a port: unset PLAIT_COMM_ID";
    }
    return NULL;
}

static int examine(const request *given, const doctor_start *start, doctor_visit *visit)
{
    plait_launch launch;
    if (plait_launch_read(&start->settings, &launch) != PLAIT_OK) {
        return examine_stranded(given, start, visit,
                                "Correct the launcher's variables, or unset them");
    }
    if (launch.size == 1) {
        doctor_visit_add_gap(visit, NULL, "Other hosts, and the paths to them",
                             "use the job's launcher, as in srun plait doctor");
        return examine_alone(given, start, visit);
    }
    doctor_set_number(visit->meeting, "ranks", launch.size);
    if (why_apart(&launch) != NULL) {
        doctor_visit_add_gap(visit, NULL, "Other hosts, and the paths to them", why_apart(&launch));
        request own = *given;
        own.page_path = launch.rank == 0 ? own.page_path : NULL;
        return examine_alone(&own, start, visit);
    }
    doctor_member self;
    doctor_member_start(&self, start, &launch);
    return launch.rank == 0 ? lead(given, &self, visit) : follow(*given, &self, visit);
}

/* Only rank 0 needs the file, and the others' hosts may not have it. */
static plait_status read_hosts(const request *given, doctor_visit *visit)
{
    int rank = 0;
    int size = 0;
    if (given->hosts_path == NULL || (plait_launch_rank(&rank, &size) && rank != 0)) {
        return PLAIT_OK;
    }
    return doctor_read_hosts(given->hosts_path, doctor_set_array(visit->meeting, "listed"));
}

int cli_doctor(int argc, char **argv)
{
    request given = {.wait_ns = USUAL_WAIT_NS};
    if (parse(argc, argv, &given) != PLAIT_OK) {
        return cli_report_misuse(PROGRAM);
    }
    if (given.wants_help) {
        fputs(help, stdout);
        return CLI_EXIT_OK;
    }
    doctor_require_memory();
    /* Whoever started the doctor may have ignored it, and then no child could be waited for. */
    signal(SIGCHLD, SIG_DFL);
    /* If rank 0's reader has gone, the other ranks must still be told to end. */
    signal(SIGPIPE, SIG_IGN);
    doctor_visit visit = doctor_visit_open();
    int status = CLI_EXIT_USAGE;
    if (read_hosts(&given, &visit) == PLAIT_OK) {
        doctor_start start;
        doctor_begin(&start, given.program);
        status = examine(&given, &start, &visit);
        json_decref(start.facts);
    } else {
        cli_report_failure(PROGRAM);
    }
    doctor_visit_close(&visit);
    return status;
}
