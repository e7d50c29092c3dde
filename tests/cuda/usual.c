/* The calls that take the kernels' short ways: the usual ones, which are aligned, in whole packs
 * and with the usual sums, and groups in which all blocks are even. The conformance suite draws
 * those only now and then. */
#include "cuda/cases.h"
#include "support/random.h"

#define PACK_BYTES 16
#define MOST_IN_GROUP 6

static const call_kind even_kinds[] = {ALLREDUCE,      ALLREDUCE, REDUCE, BROADCAST, ALLGATHER,
                                       REDUCE_SCATTER, ALLTOALL,  GATHER, SCATTER};

static call draw_usual(uint64_t *random, int size, size_t most_bytes)
{
    static const plait_type types[] = {PLAIT_FLOAT32, PLAIT_BFLOAT16, PLAIT_FLOAT16};
    call what = {.seed = random_next(random)};
    what.kind = even_kinds[random_below(random, COUNT_OF(even_kinds))];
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

/* Every rank sends to the one `distance` after it, which may be itself. */
static void stage_shift(batch *work, plait_comm *comm, call message, int distance)
{
    const test_rank *self = work->self;
    message.kind = RECV;
    message.root = (self->rank + self->size - distance) % self->size;
    batch_stage(work, comm, message);
    message.kind = SEND;
    message.root = (self->rank + distance) % self->size;
    batch_stage(work, comm, message);
}

static void stage_group(batch *work, plait_comm *comm, uint64_t *random, size_t most_bytes)
{
    int size = work->self->size;
    for (size_t left = 1 + random_below(random, MOST_IN_GROUP); left > 0; left--) {
        size_t bytes = random_below(random, (most_bytes >> random_below(random, 20)) + 1);
        if (random_below(random, 2) == 0) {
            call message = call_draw(random, SEND, bytes, size);
            stage_shift(work, comm, message, (int)random_below(random, (size_t)size));
        } else {
            call_kind kind = even_kinds[random_below(random, COUNT_OF(even_kinds))];
            batch_stage(work, comm, call_draw(random, kind, bytes, size));
        }
    }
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
    for (int i = 0; i < plan->calls / MOST_IN_GROUP; i++) {
        stage_group(work, comm, &random, plan->most_bytes / (2 * MOST_IN_GROUP));
        batch_run_as_group(work);
    }
    part(self, comm);
    batch_close(work);
}
