/* A libcuda.so.1 that runs Plait's kernels on the host, so that the engine's host side and its
 * protocol are tested where there is no GPU. It has one device and one context. SIMULATED_GPU says
 * how the devices of different processes relate:
 *
 *   sliced   one GPU, without MPS       peers     a GPU each, with peer access
 *   mps      one GPU, under MPS         islands   a GPU each, without */
#ifndef PLAIT_TESTS_SIM_H
#define PLAIT_TESTS_SIM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SIM_MULTIPROCESSORS 8

typedef struct sim_kernel {
    const char *name;
    void (*run_block)(const void *argument);
    size_t argument_bytes;
} sim_kernel;

/* Ends with a null name. */
extern const sim_kernel sim_kernels[];

/* Returns once all blocks have ended. */
void sim_run_kernel(const sim_kernel *kernel, unsigned blocks, const void *argument);

/* For a running block. A trap ends all blocks, and is the context's error from then on. */
unsigned sim_block_index(void);
void sim_trap(void);
void sim_end_if_trapped(void);

/* A trap that the context reports as a failed assertion. */
void sim_fail_assertion(void);

/* Like a GPU's, this clock has an epoch and a rate of its own. */
uint64_t sim_now_ns(void);

/* The context's lasting error, as a CUresult. */
int sim_error(void);

/* How often this thread has called some of the driver's functions. */
typedef struct sim_tally {
    unsigned memory_batches;
    unsigned event_records;
    unsigned capture_mode_exchanges;
    unsigned context_questions; /* cuCtxGetId() and cuCtxGetCurrent() */
} sim_tally;

__attribute__((visibility("default"))) sim_tally *sim_own_tally(void);

/* As a driver may while another thread waits in it. */
__attribute__((visibility("default"))) void sim_hold_event_queries(bool holds);

bool sim_has_trapped(void);
bool sim_is(const char *arrangement);

/* Zeroed. Ends the process if there is no memory. */
void *sim_alloc(size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
