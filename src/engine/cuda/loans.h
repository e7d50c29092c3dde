/* Buffers from plait_alloc() that peers in other contexts map, so as to use them in place.
 *
 * The first call on a buffer offers it on the owner's desk, and goes through scratch. Each peer's
 * steward maps the buffer and answers with its address. Once all have, calls lend it: but not those
 * that a peer has launched already, since CUDA does not promise a kernel memory that was mapped
 * after its launch, and compute-sanitizer reports its use. */
#ifndef PLAIT_ENGINE_CUDA_LOANS_H
#define PLAIT_ENGINE_CUDA_LOANS_H

#include "engine/cuda/state.h"

/* The values of an answer that are no address. The owner alone sets OFFERED and WITHDRAWN. It uses
 * a loan again only once all its answers are VACANT, so a late answer is never taken for a new. */
enum {
    PLAIT_CUDA_VACANT,
    PLAIT_CUDA_OFFERED,
    PLAIT_CUDA_WITHDRAWN,
    PLAIT_CUDA_REFUSED
};

/* ---- The owner: buffers.c ---- */

/* Whether the `bytes` at `address` are in a buffer that all of `ranks` have mapped. If so, fills in
 * where each of them sees that address. Offers the buffer if it has not been yet. */
bool plait_cuda_loans_find(plait_cuda *engine, uint64_t address, size_t bytes, const int *ranks,
                           int count, uint64_t *addresses);

/* Whether the address is in a buffer from plait_alloc(). */
bool plait_cuda_loans_cover(uint64_t address);

/* Withdraws all of the engine's offers. */
void plait_cuda_loans_end(plait_cuda *engine);

/* ---- The peers: borrower.c. Under the steward's mutex, with the device entered ---- */

/* Maps what is offered and unmaps what is withdrawn. */
void plait_cuda_loans_answer(plait_cuda *engine);

/* Unmaps everything. None of the engine's kernels can run any more. */
void plait_cuda_loans_give_back(plait_cuda *engine);

#endif
