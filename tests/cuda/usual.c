/* The calls that take the kernels' short way: aligned, in whole packs, and with the usual sums.
 * The conformance suite draws such a call only now and then. */
#include "cuda/cases.h"
#include "support/random.h"

#define PACK_BYTES 16

static call draw_usual(uint64_t *random, int size, size_t most_bytes)
{
    static const call_kind kinds[] = {ALLREDUCE,      ALLREDUCE, REDUCE, BROADCAST, ALLGATHER,
                                      REDUCE_SCATTER, ALLTOALL,  GATHER, SCATTER};
    static const plait_type types[] = {PLAIT_FLOAT32, PLAIT_BFLOAT16, PLAIT_FLOAT16};
    call what = {.seed = random_next(random)};
    what.kind = kinds[random_below(random, COUNT_OF(kinds))];
    what.type = types[random_below(random, COUNT_OF(types))];
    what.op = random_below(random, 3) == 0 ? PLAIT_AVG : PLAIT_SUM;
    what.root = (int)random_below(random, (size_t)size);
    what.null_unused = SOMEWHERE;
    what.in_place = (extent)random_below(random, 3);
    what.own_memory = (extent)random_below(random, 3);

    /* A rank with a ragged buffer goes the long way, beside peers that do not. */
    what.misaligned = random_below(random, 6) == 0 ? SOMEWHERE : NOWHERE;
    size_t bytes = most_bytes >> random_below(random, 14);
    bytes /= call_has_blocks(what.kind) ? (size_t)size : 1;
    size_t packs = random_below(random, bytes / PACK_BYTES + 1);
    what.count = packs * PACK_BYTES / oracle_type_bytes(what.type);
    return what;
}

void usual_calls_give_the_hosts_bits(test_rank *self)
{
    const usual_plan *plan = self->argument;
    batch *work = batch_open(self, true, 3 * plan->most_bytes + 4 * MIB);
    plait_comm *comm = join(self);
    uint64_t random = self->seed;
    for (int i = 0; i < plan->calls; i++) {
        batch_add(work, comm, draw_usual(&random, self->size, plan->most_bytes));
    }
    batch_run(work);
    part(self, comm);
    batch_close(work);
}
