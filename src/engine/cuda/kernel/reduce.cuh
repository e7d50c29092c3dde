/* The move that reduces, with the arithmetic of reduce/element.h. Each type has one loop for all
 * operators and alignments; the sums that training spends its time in have unrolled ones too. */
#pragma once

#include "engine/cuda/kernel/copy.cuh"
#include "reduce/element.h"

template <bool WIDE> struct word_of {
    using type = uint32_t;
};

template <> struct word_of<true> {
    using type = uint64_t;
};

/* The running totals of one pack, each in as few registers as it needs. */
template <plait_type TYPE, unsigned BYTES> struct totals {
    static constexpr unsigned COUNT = PACK_BYTES / BYTES;
    static constexpr bool IS_FLOAT = TYPE >= PLAIT_FLOAT8_E4M3;

    /* The narrow floats are widened here, where the GPU has an instruction for some. */
    static constexpr plait_type WIDE = IS_FLOAT && BYTES < 4 ? PLAIT_FLOAT32 : TYPE;

    using word = typename word_of<BYTES == 8>::type;
    word words[COUNT];

    DEVICE word widen(uint64_t bits)
    {
        if (TYPE == PLAIT_FLOAT16 || TYPE == PLAIT_FLOAT8_E5M2) {
            return plait_float_bits(float16_widen((uint16_t)(BYTES == 1 ? bits << 8 : bits)));
        }
        return WIDE == TYPE ? (word)bits
                            : plait_float_bits(plait_float_widen(TYPE, (uint32_t)bits));
    }

    DEVICE word narrow(uint64_t bits)
    {
        float value = plait_float_from_bits((uint32_t)bits);
        if (TYPE == PLAIT_FLOAT16) {
            return float16_narrow(value);
        }
        return WIDE == TYPE ? (word)bits : plait_float_narrow(TYPE, value);
    }

    DEVICE plait_total unfold(word bits)
    {
        return plait_element_lift(WIDE, PLAIT_SUM, bits, 0);
    }

    DEVICE word fold(plait_total total)
    {
        if (!IS_FLOAT) {
            return (word)total.integer;
        }
        return BYTES == 8 ? (word)plait_double_bits(total.wide) : plait_float_bits(total.single);
    }

    DEVICE totals of(pack value)
    {
        totals lifted;
        UNROLLED
        for (unsigned i = 0; i < COUNT; i++) {
            uint64_t bits = value.words[i * BYTES / 4] >> (8 * (i * BYTES % 4));
            if constexpr (BYTES == 8) {
                bits |= (uint64_t)value.words[2 * i + 1] << 32;
            }
            lifted.words[i] = widen(bits);
        }
        return lifted;
    }

    DEVICE void scale(totals &all, uint64_t scalar)
    {
        word factor = widen(scalar);
        UNROLLED
        for (unsigned i = 0; i < COUNT; i++) {
            all.words[i] = fold(plait_element_lift(WIDE, PLAIT_PREMUL_SUM, all.words[i], factor));
        }
    }

    template <plait_op OP> DEVICE void combine(totals &all, const totals &next)
    {
        UNROLLED
        for (unsigned i = 0; i < COUNT; i++) {
            all.words[i] =
                fold(plait_element_combine(WIDE, OP, unfold(all.words[i]), unfold(next.words[i])));
        }
    }

    DEVICE void combine_by(plait_op op, totals &all, const totals &next)
    {
        if (op == PLAIT_PROD) {
            combine<PLAIT_PROD>(all, next);
        } else if (op == PLAIT_MIN) {
            combine<PLAIT_MIN>(all, next);
        } else if (op == PLAIT_MAX) {
            combine<PLAIT_MAX>(all, next);
        } else if (!IS_FLOAT && op == PLAIT_AND) {
            combine<PLAIT_AND>(all, next);
        } else if (!IS_FLOAT && op == PLAIT_OR) {
            combine<PLAIT_OR>(all, next);
        } else if (!IS_FLOAT && op == PLAIT_XOR) {
            combine<PLAIT_XOR>(all, next);
        } else {
            combine<PLAIT_SUM>(all, next);
        }
    }

    DEVICE pack finish(totals all, plait_op op, int ranks)
    {
        if (op == PLAIT_AVG) {
            UNROLLED
            for (unsigned i = 0; i < COUNT; i++) {
                all.words[i] = (word)plait_element_finish(WIDE, op, unfold(all.words[i]), ranks);
            }
        }
        pack value = {};
        UNROLLED
        for (unsigned i = 0; i < COUNT; i++) {
            uint64_t bits = narrow(plait_element_finish(WIDE, PLAIT_SUM, unfold(all.words[i]), 1));
            uint32_t mask = BYTES == 1 ? 0xffU : BYTES == 2 ? 0xffffU : 0xffffffffU;
            value.words[i * BYTES / 4] |= ((uint32_t)bits & mask) << (8 * (i * BYTES % 4));
            if constexpr (BYTES == 8) {
                value.words[2 * i + 1] = (uint32_t)(bits >> 32);
            }
        }
        return value;
    }
};

/* What a reduction needs besides its places. */
struct sum_shape {
    int members;
    int first_target;
    int target_count;
    plait_op op;
};

/* Cells are whole, aligned packs, so there the bytes past the end can come along. */
DEVICE pack load_source(int member, const chunk &part, size_t at, unsigned bytes)
{
    const place &source = block.reduction.sources[member];
    const char *from = read_address(source, part) + at;
    return is_scratch(source) ? load_pack(from, true) : load_any(from, false, bytes);
}

template <typename TOTALS>
DEVICE TOTALS reduce_pack(const sum_shape &shape, const chunk &part, size_t at, unsigned bytes)
{
    TOTALS all = {};
    pack value = load_source(0, part, at, bytes);
    NOT_UNROLLED
    for (int member = 0; member < shape.members; member++) {
        bool is_last = member + 1 == shape.members;
        pack following = is_last ? pack{} : load_source(member + 1, part, at, bytes);
        TOTALS next = TOTALS::of(value);
        if (shape.op == PLAIT_PREMUL_SUM) {
            TOTALS::scale(next, block.hellos[member].scalar);
        }
        if (member == 0) {
            all = next;
        } else {
            TOTALS::combine_by(shape.op, all, next);
        }
        value = following;
    }
    return all;
}

/* Reduces the chunk from `begin` to `end`. The last thread has the first pack, so that the tail of
 * a usual sum need not wait for its first piece. */
template <plait_type TYPE, unsigned BYTES>
DEVICE void reduce_any(const sum_shape &shape, const chunk &part, size_t begin, size_t end)
{
    using TOTALS = totals<TYPE, BYTES>;
    NOT_UNROLLED
    for (size_t at = begin + (thread_count() - 1 - thread_index()) * PACK_BYTES; at < end;
         at += thread_count() * PACK_BYTES) {
        unsigned bytes = (unsigned)plait_min(end - at, PACK_BYTES);
        TOTALS all = reduce_pack<TOTALS>(shape, part, at, bytes);
        pack result = TOTALS::finish(all, shape.op, shape.members);
        NOT_UNROLLED
        for (int i = 0; i < shape.target_count; i++) {
            const place &target = block.reduction.targets[shape.first_target + i];
            store_any(write_address(target, part) + at, is_scratch(target), bytes, result);
        }
    }
}

/* Sums a thread's PACKS packs of the piece, the first at `at`, with the loads from SOURCES members
 * in flight together. Only those before `end` are there. */
template <typename TOTALS, unsigned PACKS, int SOURCES>
DEVICE void sum_piece(const sum_shape &shape, const chunk &part, size_t at, size_t end)
{
    constexpr unsigned STRIDE = WARP_THREADS * PACK_BYTES;
    TOTALS all[PACKS] = {};
    NOT_UNROLLED
    for (int first = 0; first < (PACKS > 1 ? SOURCES : shape.members); first += SOURCES) {
        pack values[SOURCES][PACKS];
        UNROLLED
        for (int s = 0; s < SOURCES; s++) {
            const place &source = block.reduction.sources[first + s];
            const char *from = read_address(source, part) + at;
            UNROLLED
            for (unsigned p = 0; p < PACKS; p++) {
                bool there = first + s < shape.members && at + p * STRIDE < end;
                values[s][p] = there ? load_pack(from + p * STRIDE, is_scratch(source)) : pack{};
            }
        }
        UNROLLED
        for (int s = 0; s < SOURCES; s++) {
            UNROLLED
            for (unsigned p = 0; p < PACKS; p++) {
                if (first + s == 0) {
                    all[p] = TOTALS::of(values[s][p]);
                } else if (first + s < shape.members) {
                    TOTALS::template combine<PLAIT_SUM>(all[p], TOTALS::of(values[s][p]));
                }
            }
        }
    }
    pack results[PACKS];
    UNROLLED
    for (unsigned p = 0; p < PACKS; p++) {
        results[p] = TOTALS::finish(all[p], shape.op, shape.members);
    }
    NOT_UNROLLED
    for (int i = 0; i < shape.target_count; i++) {
        const place &target = block.reduction.targets[shape.first_target + i];
        char *to = write_address(target, part) + at;
        UNROLLED
        for (unsigned p = 0; p < PACKS; p++) {
            if (at + p * STRIDE < end) {
                store_pack(to + p * STRIDE, is_scratch(target), results[p]);
            }
        }
    }
}

/* The pieces go round the warps as in copy_pieces(). With several PACKS there are no more members
 * than SOURCES. */
template <typename TOTALS, unsigned PACKS, int SOURCES>
DEVICE void sum_pieces(const sum_shape &shape, const chunk &part, size_t bytes, unsigned &turn)
{
    constexpr size_t BYTES = PACKS * WARP_THREADS * PACK_BYTES;
    auto pieces = (unsigned)plait_divide_up(bytes, BYTES);
    NOT_UNROLLED
    for (; turn < pieces; turn += thread_count() / WARP_THREADS) {
        sum_piece<TOTALS, PACKS, SOURCES>(shape, part, turn * BYTES + first_offset_in_piece(),
                                          bytes);
    }
    turn -= pieces;
}

template <typename TOTALS>
DEVICE void sum_as(const sum_shape &shape, const chunk &part, size_t bytes, unsigned &turn)
{
    if (shape.members <= 2) {
        sum_pieces<TOTALS, 2, 2>(shape, part, bytes, turn);
    } else {
        sum_pieces<TOTALS, 1, 4>(shape, part, bytes, turn);
    }
}

/* For the calls of plait_cuda_is_usual_sum(). `bytes` are whole packs, and every place is aligned.
 */
DEVICE void sum_step(plait_type type, const sum_shape &shape, const chunk &part, size_t bytes,
                     unsigned &turn)
{
    if (type == PLAIT_FLOAT32) {
        sum_as<totals<PLAIT_FLOAT32, 4>>(shape, part, bytes, turn);
    } else if (type == PLAIT_BFLOAT16) {
        sum_as<totals<PLAIT_BFLOAT16, 2>>(shape, part, bytes, turn);
    } else {
        sum_as<totals<PLAIT_FLOAT16, 2>>(shape, part, bytes, turn);
    }
}

/* `aligned`: every place is. */
DEVICE void reduce_step(plait_type type, const sum_shape &shape, bool aligned, const chunk &part,
                        unsigned &turn)
{
    size_t bytes = bytes_in_chunk(block.reduction.bytes, part);
    size_t done = 0;
    if (aligned && bytes >= PACK_BYTES && plait_cuda_is_usual_sum(type, shape.op)) {
        done = bytes - bytes % PACK_BYTES;
        sum_step(type, shape, part, done, turn);
    }
    if (done == bytes) {
        return;
    }
    switch (type) {
    case PLAIT_INT8:
        return reduce_any<PLAIT_INT8, 1>(shape, part, done, bytes);
    case PLAIT_UINT8:
        return reduce_any<PLAIT_UINT8, 1>(shape, part, done, bytes);
    case PLAIT_INT16:
        return reduce_any<PLAIT_INT16, 2>(shape, part, done, bytes);
    case PLAIT_UINT16:
        return reduce_any<PLAIT_UINT16, 2>(shape, part, done, bytes);
    case PLAIT_INT32:
        return reduce_any<PLAIT_INT32, 4>(shape, part, done, bytes);
    case PLAIT_UINT32:
        return reduce_any<PLAIT_UINT32, 4>(shape, part, done, bytes);
    case PLAIT_INT64:
        return reduce_any<PLAIT_INT64, 8>(shape, part, done, bytes);
    case PLAIT_UINT64:
        return reduce_any<PLAIT_UINT64, 8>(shape, part, done, bytes);
    case PLAIT_FLOAT8_E4M3:
        return reduce_any<PLAIT_FLOAT8_E4M3, 1>(shape, part, done, bytes);
    case PLAIT_FLOAT8_E5M2:
        return reduce_any<PLAIT_FLOAT8_E5M2, 1>(shape, part, done, bytes);
    case PLAIT_FLOAT16:
        return reduce_any<PLAIT_FLOAT16, 2>(shape, part, done, bytes);
    case PLAIT_BFLOAT16:
        return reduce_any<PLAIT_BFLOAT16, 2>(shape, part, done, bytes);
    case PLAIT_FLOAT32:
        return reduce_any<PLAIT_FLOAT32, 4>(shape, part, done, bytes);
    case PLAIT_FLOAT64:
        return reduce_any<PLAIT_FLOAT64, 8>(shape, part, done, bytes);
    }
}

/* One copy of all that, for code that can spare the microsecond which saving its registers takes.
 * Returns the next turn. */
DEVICE_APART unsigned reduce_apart(plait_type type, sum_shape shape, bool aligned, chunk part,
                                   unsigned turn)
{
    reduce_step(type, shape, aligned, part, turn);
    return turn;
}
