/* What each collective must achieve, in symbols. It is written from plait.h, and knows nothing of
 * the steps that an algorithm takes. */
#ifndef PLAIT_TESTS_TASK_H
#define PLAIT_TESTS_TASK_H

#include "algo/algorithms.h"

#define TASK_RANKS 64
#define TASK_CHUNKS 5

/* One chunk of one input block: that of `rank`, or the reduction over all ranks in their order. */
typedef struct symbol {
    int8_t rank; /* Or one of the two below. */
    int8_t block;
    int8_t chunk;
} symbol;

#define SYMBOL_REDUCED (-1)
#define SYMBOL_UNSET (-2)

typedef struct task {
    plait_algorithm algorithm;
    int size;
    int root;
    int chunks;  /* Of the longest block there can be. */
    bool uneven; /* Blocks differ in length, as slices and those of the v forms may. */
    bool in_place;
} task;

const char *task_name(plait_algorithm algorithm);
bool task_has_root(plait_algorithm algorithm);

/* 0 for a buffer that the rank does not use. */
int task_input_blocks(const task *job, int rank);
int task_output_blocks(const task *job, int rank);

int task_input_chunks(const task *job, int rank, int block);
int task_output_chunks(const task *job, int rank, int block);

symbol task_result(const task *job, int rank, int block, int chunk);

/* The input block that lies where an output block does, or -1. */
int task_input_under(const task *job, int rank, int output_block);

#endif
