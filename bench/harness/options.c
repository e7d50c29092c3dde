#include "harness/options.h"

#include "base/clock.h"
#include "base/types.h"
#include "common/parse.h"
#include "harness/names.h"
#include "harness/shape.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define DEFAULT_BYTES (32 * PLAIT_MIB)
#define DEFAULT_DURATION_NS (20 * PLAIT_MS)
#define DEFAULT_LEAST_ITERATIONS 3
#define NOT_GIVEN SIZE_MAX

static const char help[] =
    "Times collectives on inputs that are rewritten for every iteration, and checks the results.\n"
    "COLLECTIVE is allreduce, reduce, broadcast, allgather, allgatherv, reduce_scatter,\n"
    "reduce_scatterv, alltoall, alltoallv, gather, scatter, sendrecv or barrier. It, -d, -o and "
    "-R\n"
    "also take a list with commas, or all.\n"
    "\n"
    "Sizes:\n"
    "  -b, --minbytes SIZE     The first, such as 8, 64K or 1G (default 32M)\n"
    "  -e, --maxbytes SIZE     The last (default 32M)\n"
    "  -i, --stepbytes SIZE    What to add for the next (default 1M)\n"
    "  -f, --stepfactor N      What to multiply by for the next, in place of -i\n"
    "\n"
    "Calls:\n"
    "  -d, --datatype TYPE     int8 to int64, uint8 to uint64, float8_e4m3, float8_e5m2, float16,\n"
    "                          bfloat16, float32 (the default) or float64\n"
    "  -o, --op OP             sum (the default), prod, min, max, avg, premul_sum, and, or, xor\n"
    "  -r, --root RANK         The root, or all (default 0)\n"
    "  --memory KIND           host (the default) or cuda\n"
    "  -R, --local_register N  0 for ordinary buffers (the default); 1 or 2 for the library's own\n"
    "  --place WHICH           both (the default), out, in, or usual: in place only for broadcast\n"
    "  -u, --unalign N         Start the buffers N elements past an aligned address\n"
    "  -G, --cudagraph N       Capture the calls in a CUDA graph, and launch it N times\n"
    "  -z, --blocking 0|1      Wait for each GPU call before making the next\n"
    "\n"
    "Timing:\n"
    "  -n, --iters N           Iterations for each size (default: 3, or more to fill 20ms)\n"
    "  --duration TIME         Add iterations until a size takes this long\n"
    "  -w, --warmup_iters N    Untimed iterations before each size (default 1)\n"
    "  -N, --run_cycles N      Go through the sizes N times; 0 is for ever (default 1)\n"
    "  -a, --average N         Whose time: 0 rank 0's, 1 the mean (the default), 2 the least,\n"
    "                          3 the most\n"
    "  -c, --check 0|1         Check the results (default 1)\n"
    "  -T, --timeout TIME      Give up on a wait after this long (default: PLAIT_TIMEOUT)\n"
    "  --probe                 Time a cache line's round trip between ranks 0 and 1 before and\n"
    "                          after each sample, for the JSON\n"
    "  --limit                 Also time a bare copy of the bytes that must move, and show the\n"
    "                          share of its speed that each call reaches (host buffers, one host)\n"
    "\n"
    "Output:\n"
    "  --json                  Print JSON in place of the table\n"
    "  -J, --output_file FILE  Write the JSON to FILE as well, or with - print it\n"
    "  --output FILE           The same, as other commands spell it\n";

enum {
    FLAG_MEMORY = 256,
    FLAG_PLACE,
    FLAG_DURATION,
    FLAG_PROBE,
    FLAG_LIMIT,
    FLAG_JSON
};

/* The minus keeps the arguments in order, and yields one that is no flag as flag 1. */
#define NO_FLAG 1
static const char short_flags[] = "-:b:e:i:f:d:o:r:R:u:G:z:n:w:N:a:c:T:J:g:t:h";

static const struct option long_flags[] = {
    {"minbytes", required_argument, NULL, 'b'},
    {"maxbytes", required_argument, NULL, 'e'},
    {"stepbytes", required_argument, NULL, 'i'},
    {"stepfactor", required_argument, NULL, 'f'},
    {"datatype", required_argument, NULL, 'd'},
    {"op", required_argument, NULL, 'o'},
    {"root", required_argument, NULL, 'r'},
    {"memory", required_argument, NULL, FLAG_MEMORY},
    {"local_register", required_argument, NULL, 'R'},
    {"place", required_argument, NULL, FLAG_PLACE},
    {"unalign", required_argument, NULL, 'u'},
    {"cudagraph", required_argument, NULL, 'G'},
    {"blocking", required_argument, NULL, 'z'},
    {"iters", required_argument, NULL, 'n'},
    {"duration", required_argument, NULL, FLAG_DURATION},
    {"warmup_iters", required_argument, NULL, 'w'},
    {"run_cycles", required_argument, NULL, 'N'},
    {"average", required_argument, NULL, 'a'},
    {"check", required_argument, NULL, 'c'},
    {"timeout", required_argument, NULL, 'T'},
    {"probe", no_argument, NULL, FLAG_PROBE},
    {"limit", no_argument, NULL, FLAG_LIMIT},
    {"json", no_argument, NULL, FLAG_JSON},
    {"output_file", required_argument, NULL, 'J'},
    {"output", required_argument, NULL, 'J'},
    {"ngpus", required_argument, NULL, 'g'},
    {"nthreads", required_argument, NULL, 't'},
    {"help", no_argument, NULL, 'h'},
    {NULL, 0, NULL, 0},
};

void bench_options_print_help(const char *program)
{
    printf("Usage: %s COLLECTIVE [FLAG...]\n\n%s", program, help);
}

/* nccl-tests has several numbers for "on", which all mean the same here. */
static plait_status parse_switch(const char *flag, const char *text, bool *on)
{
    int number = 0;
    PLAIT_TRY(cli_parse_int(flag, text, 0, INT_MAX, &number));
    *on = number > 0;
    return PLAIT_OK;
}

static plait_status parse_root(const char *text, int *root)
{
    if (strcmp(text, "all") == 0) {
        *root = BENCH_EVERY_ROOT;
        return PLAIT_OK;
    }
    return cli_parse_int("-r", text, BENCH_EVERY_ROOT, BENCH_MOST_RANKS - 1, root);
}

plait_status bench_parse_memory(const char *text, bool *on_gpu)
{
    static const char *const words[] = {"host", "cuda", NULL};
    int position = 0;
    PLAIT_TRY(cli_parse_word("--memory", text, words, &position));
    *on_gpu = position == 1;
    return PLAIT_OK;
}

static plait_status parse_place(const char *text, bench_place *place)
{
    static const char *const words[] = {"both", "out", "in", "usual", NULL};
    int position = 0;
    PLAIT_TRY(cli_parse_word("--place", text, words, &position));
    *place = (bench_place)position;
    return PLAIT_OK;
}

static plait_status parse_average(const char *text, bench_average *average)
{
    int number = 0;
    PLAIT_TRY(cli_parse_int("-a", text, BENCH_RANK_0, BENCH_MOST, &number));
    *average = (bench_average)number;
    return PLAIT_OK;
}

static plait_status accept_only_one(int flag, const char *text)
{
    if (strcmp(text, "1") != 0) {
        return plait_fail(PLAIT_ERR_ARGUMENT,
                          "-%c is \"%s\", but each process is one rank here; start more with -np",
                          flag, text);
    }
    return PLAIT_OK;
}

static plait_status take_collectives(const char *text, bench_options *options)
{
    if (options->collectives != 0) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "unexpected argument \"%s\"", text);
    }
    return bench_parse_collectives(text, &options->collectives);
}

static plait_status take_output(bench_options *options)
{
    if (optarg[0] == '\0') {
        return plait_fail(PLAIT_ERR_ARGUMENT, "--output takes the name of a file");
    }
    bool is_standard_output = strcmp(optarg, "-") == 0;
    options->prints_json |= is_standard_output;
    options->json_path = is_standard_output ? NULL : optarg;
    return PLAIT_OK;
}

static plait_status take_flag(int flag, char **argv, bench_options *options)
{
    switch (flag) {
    case NO_FLAG:
        return take_collectives(optarg, options);
    case 'b':
        return cli_parse_bytes("-b", optarg, &options->min_bytes);
    case 'e':
        return cli_parse_bytes("-e", optarg, &options->max_bytes);
    case 'i':
        return cli_parse_bytes("-i", optarg, &options->step_bytes);
    case 'f':
        return cli_parse_int("-f", optarg, 1, INT_MAX, &options->step_factor);
    case 'd':
        return bench_parse_types(optarg, &options->types);
    case 'o':
        return bench_parse_ops(optarg, &options->ops);
    case 'r':
        return parse_root(optarg, &options->root);
    case FLAG_MEMORY:
        return bench_parse_memory(optarg, &options->on_gpu);
    case 'R':
        return bench_parse_buffers(optarg, &options->buffers);
    case FLAG_PLACE:
        return parse_place(optarg, &options->place);
    case 'u':
        return cli_parse_int("-u", optarg, 0, 4096, &options->unalign);
    case 'G':
        return cli_parse_int("-G", optarg, 0, INT_MAX, &options->graph_launches);
    case 'z':
        return parse_switch("-z", optarg, &options->blocking);
    case 'n':
        return cli_parse_int("-n", optarg, 1, INT_MAX, &options->iterations);
    case FLAG_DURATION:
        return cli_parse_duration("--duration", optarg, &options->duration_ns);
    case 'w':
        return cli_parse_int("-w", optarg, 0, INT_MAX, &options->warmups);
    case 'N':
        return cli_parse_int("-N", optarg, 0, INT_MAX, &options->cycles);
    case 'a':
        return parse_average(optarg, &options->average);
    case 'c':
        return parse_switch("-c", optarg, &options->checks);
    case 'T':
        return cli_parse_duration("-T", optarg, &options->timeout_ns);
    case FLAG_PROBE:
        options->probes = true;
        return PLAIT_OK;
    case FLAG_LIMIT:
        options->shows_limit = true;
        return PLAIT_OK;
    case FLAG_JSON:
        options->prints_json = true;
        return PLAIT_OK;
    case 'J':
        return take_output(options);
    case 'g':
    case 't':
        return accept_only_one(flag, optarg);
    case 'h':
        options->wants_help = true;
        return PLAIT_OK;
    default:
        return cli_refuse_flag(flag, argv);
    }
}

/* One end of the range that is given alone draws the other's default along. */
static void settle_defaults(bench_options *options)
{
    if (options->min_bytes == NOT_GIVEN) {
        options->min_bytes = plait_min(DEFAULT_BYTES, options->max_bytes);
    }
    if (options->max_bytes == NOT_GIVEN) {
        options->max_bytes = plait_max(DEFAULT_BYTES, options->min_bytes);
    }
    if (options->duration_ns == NOT_GIVEN) {
        options->duration_ns = options->iterations == 0 ? DEFAULT_DURATION_NS : 0;
    }
    if (options->iterations == 0) {
        options->iterations = DEFAULT_LEAST_ITERATIONS;
    }
}

static bool some_op_suits_some_type(const bench_options *options)
{
    unsigned integers = (1U << PLAIT_FLOAT8_E4M3) - 1;
    unsigned arithmetic = (1U << PLAIT_AND) - 1;
    return (options->types & integers) != 0 || (options->ops & arithmetic) != 0;
}

static plait_status check_together(const bench_options *options)
{
    const char *problem = NULL;
    bool has_json = options->prints_json || options->json_path != NULL;
    if (options->collectives == 0) {
        problem = "name a collective, such as allreduce";
    } else if (options->min_bytes > options->max_bytes) {
        problem = "the first size (-b) is larger than the last (-e)";
    } else if (options->step_factor == 1 && options->step_bytes == 0) {
        problem = "the step (-i) is 0";
    } else if (!some_op_suits_some_type(options)) {
        problem = "the operators and, or and xor (-o) need an integer type (-d)";
    } else if (options->graph_launches > 0 && !options->on_gpu) {
        problem = "graphs (-G) need --memory cuda";
    } else if (options->shows_limit && options->on_gpu) {
        problem = "--limit is for host buffers";
    } else if (options->cycles == 0 && has_json) {
        problem = "JSON is written at the end, which -N 0 never reaches";
    }
    return problem == NULL ? PLAIT_OK : plait_fail(PLAIT_ERR_ARGUMENT, "%s", problem);
}

plait_status bench_options_parse(int argc, char **argv, bench_options *options)
{
    *options = (bench_options){
        .types = 1U << PLAIT_FLOAT32,
        .ops = 1U << PLAIT_SUM,
        .buffers = 1U << BENCH_ORDINARY,
        .min_bytes = NOT_GIVEN,
        .max_bytes = NOT_GIVEN,
        .step_bytes = PLAIT_MIB,
        .step_factor = 1,
        .duration_ns = NOT_GIVEN,
        .warmups = 1,
        .cycles = 1,
        .average = BENCH_MEAN,
        .checks = true,
    };
    for (int flag; (flag = cli_next_flag(argc, argv, short_flags, long_flags)) != -1;) {
        PLAIT_TRY(take_flag(flag, argv, options));
    }
    for (; optind < argc; optind++) {
        PLAIT_TRY(take_collectives(argv[optind], options));
    }
    settle_defaults(options);
    return options->wants_help ? PLAIT_OK : check_together(options);
}

plait_status bench_options_suit_ranks(const bench_options *options, int ranks)
{
    if (ranks > BENCH_MOST_RANKS) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "the job has %d ranks; the most is %d", ranks,
                          BENCH_MOST_RANKS);
    }
    if (options->root >= ranks) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "the root (-r) is %d, but the last rank is %d",
                          options->root, ranks - 1);
    }
    return PLAIT_OK;
}

size_t bench_options_next_size(const bench_options *options, size_t bytes)
{
    size_t factor = (size_t)options->step_factor;
    if (factor == 1) {
        return bytes + options->step_bytes;
    }
    return bytes > options->max_bytes / factor ? SIZE_MAX : plait_max(bytes * factor, 1);
}
