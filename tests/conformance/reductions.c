/* The bits of a reduction, for every type and operator. */
#include "conformance/suite.h"

#include "support/random.h"

#include <fenv.h>
#include <math.h>
#include <string.h>

static const call_kind reducing[] = {ALLREDUCE, REDUCE, REDUCE_SCATTER, REDUCE_SCATTERV};

static call reduction(suite *test, call_kind kind, plait_type type, plait_op op, size_t most_bytes)
{
    call what = suite_call(test, kind, 0);
    size_t blocks = call_has_blocks(kind) ? (size_t)test->size : 1;
    what.type = type;
    what.op = op;
    what.count = 1 + suite_any_bytes(test, most_bytes) / blocks / oracle_type_bytes(type);
    return what;
}

static call_kind any_reducing(suite *test)
{
    return reducing[suite_below(test, COUNT_OF(reducing))];
}

/* Each pair runs at least once, on enough elements for special values to meet each other. */
static void every_type_and_operator(suite *test)
{
    for (int pair = 0; pair < ORACLE_TYPES * ORACLE_OPS; pair++) {
        plait_type type = (plait_type)(pair / ORACLE_OPS);
        plait_op op = (plait_op)(pair % ORACLE_OPS);
        if (!oracle_allows(type, op)) {
            continue;
        }
        call whole = reduction(test, ALLREDUCE, type, op, 1);
        whole.count = 400 + suite_below(test, 400);
        suite_add(test, whole);
        for (size_t i = 0; i < COUNT_OF(reducing); i++) {
            if (suite_picks(test)) {
                suite_add(test, reduction(test, reducing[i], type, op, 256 * KIB));
            }
        }
    }
}

/* 256 + 1 + 1 + 1 + 1 is 260. Rounding after each step would leave 256. */
static void bfloat16_is_rounded_once(suite *test)
{
    uint64_t values[RANK_LIMIT] = {oracle_encode(PLAIT_BFLOAT16, 256)};
    for (int rank = 1; rank < 5; rank++) {
        values[rank] = oracle_encode(PLAIT_BFLOAT16, 1);
    }
    for (size_t bytes = 2; bytes <= MIB; bytes += bytes / 2 + 1) {
        call what = reduction(test, ALLREDUCE, PLAIT_BFLOAT16, PLAIT_SUM, 1);
        what.count = bytes / 2;
        what.misaligned = SOMEWHERE;
        what.constants = values;
        suite_add(test, what);
    }
    batch_run(test->work);
}

static void min_and_max_keep_a_nan_from_any_rank(suite *test)
{
    for (int source = 0; source < test->size; source++) {
        for (plait_type type = PLAIT_FLOAT8_E4M3; type <= PLAIT_FLOAT64; type++) {
            uint64_t values[RANK_LIMIT] = {0};
            for (int rank = 0; rank < test->size; rank++) {
                values[rank] = oracle_encode(type, rank == source ? NAN : rank - 1.0);
            }
            if (type != PLAIT_FLOAT32 && !suite_picks(test)) {
                continue;
            }
            for (plait_op op = PLAIT_MIN; op <= PLAIT_MAX; op++) {
                call what = reduction(test, any_reducing(test), type, op, 64 * KIB);
                what.constants = values;
                suite_add(test, what);
            }
            batch_run(test->work);
        }
    }
}

static uint64_t digest_of_result(suite *test, plait_comm *comm, call what)
{
    const staged_call *staged = batch_stage(test->work, comm, what);
    batch_run(test->work);
    uint64_t digest = 0;
    for (size_t at = 0; staged->recv_blocks.total > 0 && at < staged->recv.bytes; at += 8) {
        uint64_t word = 0;
        memcpy(&word, staged->recv.view + at,
               staged->recv.bytes - at < 8 ? staged->recv.bytes - at : 8);
        digest = random_of(digest, word);
    }
    return digest;
}

/* Where the oracle allows several results, one of them is chosen for good: not by the buffers, the
 * communicator or which rank comes first. */
static void floats_repeat_on_every_rank_and_run(suite *test)
{
    if (!rank_may_regroup(test->self)) {
        return;
    }
    static const plait_op ops[] = {PLAIT_SUM, PLAIT_PROD, PLAIT_AVG, PLAIT_PREMUL_SUM};
    plait_comm *other = rank_join(test->self, &test->config);
    rank_barrier(test->self);
    for (int round = 0; round < 12 + 60 / test->plan->thinning; round++) {
        plait_type type = (plait_type)(PLAIT_FLOAT64 - round % 6);
        call_kind kind = round % 4 == 3 ? any_reducing(test) : ALLREDUCE;
        call what = reduction(test, kind, type, ops[suite_below(test, COUNT_OF(ops))], 2 * MIB);
        uint64_t first = digest_of_result(test, test->comm, what);
        what.in_place = (extent)suite_below(test, 3);
        what.misaligned = (extent)suite_below(test, 3);
        what.own_memory = (extent)suite_below(test, 3);
        sleep_ms(test->rank == round % test->size ? 1 : 0);
        uint64_t second = digest_of_result(test, other, what);
        rank_note(test->self, "comparing %s(%zu x %s, %s)", call_name(kind), what.count,
                  oracle_type_name(type), oracle_op_name(what.op));
        EXPECT(test->self, first == second);
        EXPECT(test->self, kind != ALLREDUCE || rank_all_agree(test->self, first));
    }
    suite_destroy(test, other);
}

/* Rounds upward, and flushes subnormals as programs built with -ffast-math do. */
static void enter_a_sloppy_float_mode(void)
{
    (void)fesetround(FE_UPWARD);
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040U);
#elif defined(__aarch64__)
    uint64_t control = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | 1U << 24));
#endif
}

static void the_callers_float_mode_is_ignored_and_kept(suite *test)
{
    for (plait_type type = PLAIT_FLOAT8_E4M3; type <= PLAIT_FLOAT64; type++) {
        for (plait_op op = PLAIT_SUM; op <= PLAIT_PREMUL_SUM; op++) {
            call what = reduction(test, ALLREDUCE, type, op, 1);
            what.count = 600;
            suite_stage(test, what);
        }
    }
    fenv_t before;
    (void)fegetenv(&before);
    enter_a_sloppy_float_mode();
    batch_issue_all(test->work);
    volatile float tiny = 1e-30F;
    volatile float sum = 1 + tiny;
    (void)fesetenv(&before);
    EXPECT(test->self, sum > 1);
    batch_finish(test->work);
}

const suite_case reduction_cases[] = {
    SUITE_CASE(every_type_and_operator, ANYWHERE, 1),
    SUITE_CASE(bfloat16_is_rounded_once, ANYWHERE, 3),
    SUITE_CASE(min_and_max_keep_a_nan_from_any_rank, ANYWHERE, 1),
    SUITE_CASE(floats_repeat_on_every_rank_and_run, HOST_ONLY, 2),
    SUITE_CASE(the_callers_float_mode_is_ignored_and_kept, HOST_ONLY, 1),
    {0},
};
