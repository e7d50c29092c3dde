/* Streams and graphs are lists of operations. */
#ifndef PLAIT_TESTS_SIM_STREAMS_H
#define PLAIT_TESTS_SIM_STREAMS_H

#include "driver.h"

#include <pthread.h>

typedef struct sim_operation {
    struct sim_operation *next;
    void (*run)(const struct sim_operation *operation);
    void *to;
    const void *from;
    uint64_t amount;
    size_t data_bytes;
    char data[];
} sim_operation;

typedef struct sim_list {
    sim_operation *first;
    sim_operation *last;
} sim_list;

/* A capture is one list, whatever streams join it: the order of the calls is a valid one. */
struct CUgraph_st {
    cuuint64_t id;
    sim_list operations;
    CUuserObject ties;
    _Atomic int holders; /* The graph, its executable and its launches. */
    CUstream streams;    /* That capture into it. */
};

/* Never freed, since others may still wait for its count. */
struct CUstream_st {
    struct CUstream_st *next;
    unsigned long long id;
    pthread_mutex_t mutex;
    pthread_cond_t has_work;
    sim_list operations;
    uint32_t added;
    _Atomic uint32_t finished;
    bool destroyed;
    CUgraph capture;
    CUstream next_in_capture;
};

/* Null is the default stream, which here waits for no other. */
CUstream sim_stream(CUstream handle);

/* Adds a copy of the operation, with `data`, to the stream or to its capture. */
CUresult sim_submit(CUstream handle, const sim_operation *operation, const void *data);

void sim_join_capture(CUstream stream, CUgraph graph);

#endif
