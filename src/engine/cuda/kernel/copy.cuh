/* Moves that copy, at any alignment and without touching a byte outside the buffers. */
#pragma once

#include "engine/cuda/kernel/block.cuh"

constexpr unsigned PACK_BYTES = sizeof(pack);

/* A warp copies a piece at a time, with all of its loads in flight together. */
constexpr unsigned PIECE_PACKS = 4;
constexpr unsigned PIECE_BYTES = PIECE_PACKS * WARP_THREADS * PACK_BYTES;

DEVICE bool is_aligned(const void *address, unsigned bytes)
{
    return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

DEVICE pack load_ragged(const char *from, unsigned bytes)
{
    pack value = {};
    if (bytes == PACK_BYTES && is_aligned(from, 4)) {
        UNROLLED
        for (unsigned i = 0; i < 4; i++) {
            value.words[i] = reinterpret_cast<const uint32_t *>(from)[i];
        }
        return value;
    }
    UNROLLED
    for (unsigned i = 0; i < PACK_BYTES; i++) {
        uint32_t byte = i < bytes ? (uint8_t)from[i] : 0;
        value.words[i / 4] |= byte << (8 * (i % 4));
    }
    return value;
}

DEVICE void store_ragged(char *to, unsigned bytes, pack value)
{
    if (bytes == PACK_BYTES && is_aligned(to, 4)) {
        UNROLLED
        for (unsigned i = 0; i < 4; i++) {
            reinterpret_cast<uint32_t *>(to)[i] = value.words[i];
        }
        return;
    }
    UNROLLED
    for (unsigned i = 0; i < PACK_BYTES; i++) {
        if (i < bytes) {
            to[i] = (char)(value.words[i / 4] >> (8 * (i % 4)));
        }
    }
}

/* These two take up to a pack's worth of bytes at any address. */
DEVICE pack load_any(const char *from, bool scratch, unsigned bytes)
{
    bool whole = bytes == PACK_BYTES && is_aligned(from, PACK_BYTES);
    return whole ? load_pack(from, scratch) : load_ragged(from, bytes);
}

DEVICE void store_any(char *to, bool scratch, unsigned bytes, pack value)
{
    if (bytes == PACK_BYTES && is_aligned(to, PACK_BYTES)) {
        store_pack(to, scratch, value);
    } else {
        store_ragged(to, bytes, value);
    }
}

struct piece {
    const char *from;
    char *sent;
    char *kept;
    unsigned bytes;
    bool from_scratch;
};

DEVICE unsigned first_offset_in_piece()
{
    return thread_index() % WARP_THREADS * PACK_BYTES;
}

DEVICE void copy_aligned(const piece &work)
{
    pack values[PIECE_PACKS];
    UNROLLED
    for (unsigned i = 0; i < PIECE_PACKS; i++) {
        unsigned at = first_offset_in_piece() + i * WARP_THREADS * PACK_BYTES;
        values[i] = at < work.bytes ? load_pack(work.from + at, work.from_scratch) : pack{};
    }
    UNROLLED
    for (unsigned i = 0; i < PIECE_PACKS; i++) {
        unsigned at = first_offset_in_piece() + i * WARP_THREADS * PACK_BYTES;
        if (at < work.bytes && work.sent != nullptr) {
            store_pack(work.sent + at, true, values[i]);
        }
        if (at < work.bytes && work.kept != nullptr) {
            store_pack(work.kept + at, false, values[i]);
        }
    }
}

DEVICE void copy_ragged(const piece &work, unsigned begin)
{
    NOT_UNROLLED
    for (unsigned at = begin + first_offset_in_piece(); at < work.bytes;
         at += WARP_THREADS * PACK_BYTES) {
        unsigned bytes = (unsigned)plait_min(work.bytes - at, PACK_BYTES);
        pack value = load_any(work.from + at, work.from_scratch, bytes);
        if (work.sent != nullptr) {
            store_any(work.sent + at, true, bytes, value);
        }
        if (work.kept != nullptr) {
            store_any(work.kept + at, false, bytes, value);
        }
    }
}

/* A cell, which is where anything is sent, is always aligned. */
DEVICE void copy_any(const piece &work)
{
    piece whole = work;
    whole.bytes = 0;
    if (is_aligned(work.from, PACK_BYTES) && is_aligned(work.kept, PACK_BYTES)) {
        whole.bytes = work.bytes - work.bytes % PACK_BYTES;
        copy_aligned(whole);
    }
    copy_ragged(work, whole.bytes);
}

template <bool ALIGNED>
DEVICE void copy_piece(const copy_plan &copy, const chunk &part, size_t offset)
{
    size_t bytes = bytes_in_chunk(copy.bytes, part);
    if (offset >= bytes) {
        return;
    }
    piece work = {
        read_address(copy.from, part) + offset,
        copy.sent.start != nullptr ? write_address(copy.sent, part) + offset : nullptr,
        copy.kept != nullptr ? copy.kept + part.offset + offset : nullptr,
        (unsigned)plait_min(bytes - offset, PIECE_BYTES),
        is_scratch(copy.from),
    };
    if (ALIGNED) {
        copy_aligned(work);
    } else {
        copy_any(work);
    }
}

/* The pieces of a step's moves go round the warps, so that short moves run side by side. `turn` is
 * the number of this warp's next piece, and carries over into the next step. */
template <bool ALIGNED>
DEVICE void copy_pieces(int first_copy, unsigned moves, size_t longest_bytes, const chunk &part,
                        unsigned &turn)
{
    unsigned pieces =
        moves * (unsigned)plait_divide_up(bytes_in_chunk(longest_bytes, part), PIECE_BYTES);
    NOT_UNROLLED
    for (; turn < pieces; turn += thread_count() / WARP_THREADS) {
        const copy_plan &copy = block.copies[first_copy + (int)(turn % moves)];
        copy_piece<ALIGNED>(copy, part, (size_t)(turn / moves) * PIECE_BYTES);
    }
    turn -= pieces;
}
