/* Runs one simulated job; see docs/internals/scale.md. */
#include "scale/sim/job.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#define USAGE                                                                           \
    "usage: simulate [--ranks N] [--ranks-a-host N] [--seed N] [--by-id] [--bytes N]\n" \
    "                [--fault none|freeze|kill|cut|absence|mismatch|odd-host]\n"        \
    "                [--victim RANK] [--timeout SECONDS] [--agree]"

static long number_of(const char *option, long least, long most)
{
    char *end = NULL;
    long number = strtol(optarg, &end, 10);
    if (end == optarg || *end != '\0' || number < least || number > most) {
        sim_fail("%s must be from %ld to %ld, not \"%s\"", option, least, most, optarg);
    }
    return number;
}

static sim_fault fault_named(const char *name)
{
    static const char *const names[SIM_FAULT_COUNT] = {"none",    "freeze",   "kill",    "cut",
                                                       "absence", "mismatch", "odd-host"};
    for (sim_fault fault = 0; fault < SIM_FAULT_COUNT; fault++) {
        if (strcmp(name, names[fault]) == 0) {
            return fault;
        }
    }
    sim_fail("there is no fault \"%s\"\n" USAGE, name);
}

static void take_option(int letter, sim_scenario *scenario)
{
    switch (letter) {
    case 'n':
        scenario->ranks = (int)number_of("--ranks", 2, PLAIT_MAX_RANKS);
        break;
    case 'h':
        scenario->ranks_a_host = (int)number_of("--ranks-a-host", 1, PLAIT_MAX_RANKS);
        break;
    case 's':
        scenario->seed = (uint64_t)number_of("--seed", 0, INT32_MAX);
        break;
    case 'i':
        scenario->meets_by_id = true;
        break;
    case 'a':
        scenario->agrees = true;
        break;
    case 'b':
        scenario->long_bytes = (size_t)number_of("--bytes", 0, INT64_MAX);
        break;
    case 'f':
        scenario->fault = fault_named(optarg);
        break;
    case 'v':
        scenario->victim = (int)number_of("--victim", 0, PLAIT_MAX_RANKS - 1);
        break;
    case 't':
        scenario->timeout_ns = (uint64_t)number_of("--timeout", 1, INT32_MAX) * PLAIT_SECOND;
        break;
    default:
        sim_fail(USAGE);
    }
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"ranks", required_argument, NULL, 'n'},  {"ranks-a-host", required_argument, NULL, 'h'},
        {"seed", required_argument, NULL, 's'},   {"by-id", no_argument, NULL, 'i'},
        {"bytes", required_argument, NULL, 'b'},  {"fault", required_argument, NULL, 'f'},
        {"victim", required_argument, NULL, 'v'}, {"timeout", required_argument, NULL, 't'},
        {"agree", no_argument, NULL, 'a'},        {NULL, 0, NULL, 0},
    };
    sim_scenario scenario = {
        .ranks = 256, .ranks_a_host = 8, .seed = 1, .victim = 1, .timeout_ns = 600 * PLAIT_SECOND};
    for (int letter; (letter = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        take_option(letter, &scenario);
    }
    if (optind < argc || scenario.victim >= scenario.ranks ||
        scenario.ranks_a_host >= scenario.ranks) {
        sim_fail("there must be several hosts, and the victim must be a rank\n" USAGE);
    }
    if (scenario.agrees && (scenario.fault == SIM_NO_FAULT || scenario.fault > SIM_CUT)) {
        sim_fail("--agree follows a freeze, a kill or a cut");
    }
    /* The user's settings and launcher are not the simulated job's. */
    clearenv();
    sim_job_run(&scenario);
    _Exit(EXIT_SUCCESS);
}
