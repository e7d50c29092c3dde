/* A thread for each block of a running kernel. */
#include "sim.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct block {
    pthread_t thread;
    const sim_kernel *kernel;
    const void *argument;
    unsigned index;
    jmp_buf end;
} block;

static _Thread_local block *running;
static atomic_bool trapped;

unsigned sim_block_index(void)
{
    return running->index;
}

bool sim_has_trapped(void)
{
    return atomic_load(&trapped);
}

void sim_end_if_trapped(void)
{
    if (sim_has_trapped()) {
        longjmp(running->end, 1);
    }
}

void sim_trap(void)
{
    atomic_store(&trapped, true);
    sim_end_if_trapped();
}

static void *run_block(void *context)
{
    running = context;
    if (setjmp(running->end) == 0) {
        running->kernel->run_block(running->argument);
    }
    return NULL;
}

void sim_run_kernel(const sim_kernel *kernel, unsigned blocks, const void *argument)
{
    block *all = sim_alloc(blocks * sizeof *all);
    for (unsigned i = 0; i < blocks; i++) {
        all[i] = (block){.kernel = kernel, .argument = argument, .index = i};
        if (i > 0 && pthread_create(&all[i].thread, NULL, run_block, &all[i]) != 0) {
            abort();
        }
    }
    run_block(&all[0]);
    for (unsigned i = 1; i < blocks; i++) {
        pthread_join(all[i].thread, NULL);
    }
    free(all);
}
