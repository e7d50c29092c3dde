#include "algo/task.h"

typedef enum extent {
    ONE,
    EACH,
    ONE_AT_ROOT,
    EACH_AT_ROOT
} extent;

/* An output block comes from one rank's input block, or from that block of all ranks. */
typedef enum choice {
    FIRST,
    ROOT,
    RECEIVER,
    POSITION, /* The number of the output block. */
    ALL
} choice;

typedef struct definition {
    const char *name;
    extent input;
    extent output;
    choice source_rank;
    choice source_block;
} definition;

static const definition definitions[] = {
    [PLAIT_ALLREDUCE_ONE_SHOT] = {"one-shot allreduce", ONE, ONE, ALL, FIRST},
    [PLAIT_ALLREDUCE_TWO_SHOT] = {"two-shot allreduce", EACH, EACH, ALL, POSITION},
    [PLAIT_REDUCE_ONE_SHOT] = {"one-shot reduce", ONE, ONE_AT_ROOT, ALL, FIRST},
    [PLAIT_REDUCE_TWO_SHOT] = {"two-shot reduce", EACH, EACH_AT_ROOT, ALL, POSITION},
    [PLAIT_BROADCAST_DIRECT] = {"broadcast", ONE_AT_ROOT, ONE, ROOT, FIRST},
    [PLAIT_ALLGATHER_DIRECT] = {"allgather", ONE, EACH, POSITION, FIRST},
    [PLAIT_REDUCE_SCATTER_DIRECT] = {"reduce_scatter", EACH, ONE, ALL, RECEIVER},
    [PLAIT_ALLTOALL_DIRECT] = {"alltoall", EACH, EACH, POSITION, RECEIVER},
    [PLAIT_GATHER_DIRECT] = {"gather", ONE, EACH_AT_ROOT, POSITION, FIRST},
    [PLAIT_SCATTER_DIRECT] = {"scatter", EACH_AT_ROOT, ONE, ROOT, RECEIVER},
};

_Static_assert(PLAIT_COUNT_OF(definitions) == PLAIT_ALGORITHM_COUNT,
               "every algorithm needs a definition to be checked against");

const char *task_name(plait_algorithm algorithm)
{
    return definitions[algorithm].name;
}

static bool is_at_root(extent blocks)
{
    return blocks == ONE_AT_ROOT || blocks == EACH_AT_ROOT;
}

static bool is_each(extent blocks)
{
    return blocks == EACH || blocks == EACH_AT_ROOT;
}

bool task_has_root(plait_algorithm algorithm)
{
    return is_at_root(definitions[algorithm].input) || is_at_root(definitions[algorithm].output);
}

static int block_count(const task *job, extent blocks, int rank)
{
    if (is_at_root(blocks) && rank != job->root) {
        return 0;
    }
    return is_each(blocks) ? job->size : 1;
}

int task_input_blocks(const task *job, int rank)
{
    return block_count(job, definitions[job->algorithm].input, rank);
}

int task_output_blocks(const task *job, int rank)
{
    return block_count(job, definitions[job->algorithm].output, rank);
}

/* Blocks that are reduced together are equally long. So are the two that a pair of ranks swaps in
 * place. */
int task_input_chunks(const task *job, int rank, int block)
{
    if (!job->uneven) {
        return job->chunks;
    }
    int key = block * 3 + job->size;
    if (definitions[job->algorithm].source_rank == POSITION) {
        key += rank * (job->in_place ? 3 : 2);
    }
    return 1 + key % job->chunks;
}

int task_output_chunks(const task *job, int rank, int block)
{
    symbol source = task_result(job, rank, block, 0);
    return task_input_chunks(job, source.rank, source.block);
}

static int8_t choose(const task *job, choice which, int rank, int block)
{
    const int options[] = {[FIRST] = 0,
                           [ROOT] = job->root,
                           [RECEIVER] = rank,
                           [POSITION] = block,
                           [ALL] = SYMBOL_REDUCED};
    return (int8_t)options[which];
}

symbol task_result(const task *job, int rank, int block, int chunk)
{
    const definition *goal = &definitions[job->algorithm];
    return (symbol){choose(job, goal->source_rank, rank, block),
                    choose(job, goal->source_block, rank, block), (int8_t)chunk};
}

int task_input_under(const task *job, int rank, int output_block)
{
    const definition *goal = &definitions[job->algorithm];
    if (!job->in_place || task_input_blocks(job, rank) == 0) {
        return -1;
    }
    if (is_each(goal->input) == is_each(goal->output)) {
        return output_block;
    }
    if (is_each(goal->input)) {
        return rank;
    }
    return output_block == rank ? 0 : -1;
}
