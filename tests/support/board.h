/* The memory that a test shares with its ranks. Nothing here goes through Plait. */
#ifndef PLAIT_TESTS_BOARD_H
#define PLAIT_TESTS_BOARD_H

#include "support/rank.h"

#include <stdatomic.h>

#define BOARD_ARGUMENT_BYTES 1024

/* A rank's process is this program again, started with: RANK_FLAG, descriptor of the board, rank.
 * The rank is -1 where one process holds them all as threads. */
#define RANK_FLAG "--be-rank"

struct job_board {
    /* Set before any rank starts. */
    int size;
    bool spans_hosts;
    uint64_t seed;
    uintptr_t body_offset; /* From rank_main(), as each process has its own addresses. */
    char name[RANK_TEXT_BYTES];
    _Alignas(16) unsigned char argument[BOARD_ARGUMENT_BYTES];

    atomic_uint failures;
    atomic_uint arrivals; /* At barriers, ever. */
    atomic_uint barriers; /* That have completed; a futex. */
    _Atomic uint64_t marks[RANK_MARKS];
    plait_unique_id id;

    struct {
        atomic_int pid;
        _Atomic uint64_t vote;
        atomic_bool returned; /* From the body, or said that it will not. */
        atomic_bool doomed;   /* Is meant to be killed. */
        char case_name[RANK_TEXT_BYTES];
        char note[RANK_TEXT_BYTES];
    } ranks[RANK_LIMIT];
};

#endif
