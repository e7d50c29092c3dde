#include "support/pattern.h"

#include "support/random.h"
#include "support/tolerance.h"

#include <string.h>

/* At one index in this many, most ranks have a wild element. */
#define WILD_EVERY 8

uint64_t pattern_scalar(const call *what, int rank)
{
    return oracle_tame_element(what->type, random_of(~what->seed, (uint64_t)rank));
}

static uint64_t element(const call *what, int rank, int block, size_t index)
{
    if (what->constants != NULL) {
        return what->constants[rank];
    }
    uint64_t place = random_of(what->seed, (uint64_t)block * PATTERN_PERIOD + index);
    uint64_t random = random_of(place, (uint64_t)rank);
    bool wild = place % WILD_EVERY == 0 && random % 5 != 0;
    return wild ? oracle_wild_element(what->type, random) : oracle_tame_element(what->type, random);
}

/* Repeats the first `period` bytes until there are `bytes`. */
static void repeat(unsigned char *start, size_t period, size_t bytes)
{
    for (size_t done = period; done < bytes; done *= 2) {
        memcpy(start + done, start, done < bytes - done ? done : bytes - done);
    }
}

void pattern_write(const call *what, int rank, int block, unsigned char *to, size_t count)
{
    size_t width = oracle_type_bytes(what->type);
    for (size_t i = 0; i < count && i < PATTERN_PERIOD; i++) {
        uint64_t value = element(what, rank, block, i);
        memcpy(to + i * width, &value, width);
    }
    repeat(to, PATTERN_PERIOD * width, count * width);
}

void pattern_write_reduced(const call *what, int size, int block, unsigned char *to, size_t count)
{
    size_t width = oracle_type_bytes(what->type);
    uint64_t scalars[RANK_LIMIT] = {0};
    uint64_t values[RANK_LIMIT] = {0};
    for (int rank = 0; rank < size; rank++) {
        scalars[rank] = pattern_scalar(what, rank);
    }
    for (size_t i = 0; i < count && i < PATTERN_PERIOD; i++) {
        for (int rank = 0; rank < size; rank++) {
            values[rank] = element(what, rank, block, i);
        }
        uint64_t result = oracle_reduce(what->type, what->op, values, scalars, size);
        memcpy(to + i * width, &result, width);
    }
    repeat(to, PATTERN_PERIOD * width, count * width);
}

void pattern_accept_regrouped(const call *what, int size, int block, const unsigned char *got,
                              unsigned char *expected, size_t count)
{
    size_t width = oracle_type_bytes(what->type);
    uint64_t scalars[RANK_LIMIT] = {0};
    uint64_t values[RANK_LIMIT] = {0};
    tolerance allowed[PATTERN_PERIOD];
    for (int rank = 0; rank < size; rank++) {
        scalars[rank] = pattern_scalar(what, rank);
    }
    for (size_t i = 0; i < count && i < PATTERN_PERIOD; i++) {
        for (int rank = 0; rank < size; rank++) {
            values[rank] = element(what, rank, block, i);
        }
        allowed[i] = tolerance_of(what->type, what->op, values, scalars, size);
    }
    size_t period = PATTERN_PERIOD * width;
    for (size_t start = 0; start < count * width; start += period) {
        size_t bytes = count * width - start < period ? count * width - start : period;
        if (start > 0 && memcmp(got + start, expected + start - period, bytes) == 0) {
            memcpy(expected + start, got + start, bytes);
            continue;
        }
        for (size_t i = 0; i < bytes / width; i++) {
            uint64_t result = 0;
            memcpy(&result, got + start + i * width, width);
            if (tolerance_admits(&allowed[i], what->type, result)) {
                memcpy(expected + start + i * width, &result, width);
            }
        }
    }
}
