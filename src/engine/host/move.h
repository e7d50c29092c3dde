/* One move of a walk, on one chunk. It happens whole or not at all: first it checks that every
 * source has arrived and that every receiver has room.
 *
 * All of this is inlined into a walker for each algorithm, where most conditions are constants. */
#ifndef PLAIT_ENGINE_HOST_MOVE_H
#define PLAIT_ENGINE_HOST_MOVE_H

#include "base/types.h"
#include "engine/host/post.h"

typedef struct plait_piece {
    plait_move move;
    size_t bytes;
    size_t block_bytes;
    size_t input_at; /* From the start of the caller's buffers. */
    size_t output_at;
    bool borrows; /* Some source is a peer's own buffer. */
} plait_piece;

/* A message with another stamp is as good as none: the control thread explains the wait. Every
 * sender is looked at, so that their lines travel at the same time. */
PLAIT_PURE bool plait_move_has_sources(plait_walk *walk, const plait_host_lane *lane,
                                       plait_ranks from, size_t bytes)
{
    bool complete = true;
    for (int peer = plait_ranks_end(from) - 1; peer >= from.first; peer--) {
        if (peer == lane->rank) {
            continue;
        }
        plait_fetch_early(&lane->channels[peer], bytes, lane->size - 1);
        const plait_cell *cell = plait_channel_peek(&lane->channels[peer]);
        if (cell == NULL || cell->label != walk->stamp) {
            walk->awaited = peer;
            complete = false;
        }
    }
    return complete;
}

PLAIT_PURE bool plait_move_has_room(plait_walk *walk, plait_host_lane *lane, plait_ranks to)
{
    for (int peer = to.first; peer < plait_ranks_end(to); peer++) {
        if (peer != lane->rank && !plait_channel_has_room(&lane->channels[peer])) {
            walk->awaited = peer;
            return false;
        }
    }
    return true;
}

/* Fills in the walker's sources and scalars. */
PLAIT_PURE plait_outcome plait_move_find_sources(const plait_walk *walk, plait_walker *walker,
                                                 plait_piece *piece)
{
    plait_host_lane *lane = &walker->base;
    for (int i = 0; i < piece->move.from.count; i++) {
        int peer = piece->move.from.first + i;
        if (peer == lane->rank) {
            const char *input = walk->call->input;
            walker->sources[i] = piece->bytes > 0 ? input + piece->input_at : NULL;
            walker->scalars[i] = walk->call->scalar;
            continue;
        }
        const plait_channel *channel = &lane->channels[peer];
        const plait_cell *cell = plait_channel_awaited(channel);
        size_t sent_bytes = plait_cell_whole_bytes(cell);
        if (PLAIT_UNLIKELY(sent_bytes != piece->block_bytes)) {
            return plait_walk_refuse(walk, lane, peer, sent_bytes, piece->block_bytes);
        }
        walker->sources[i] = plait_channel_payload(channel, cell);
        walker->scalars[i] = cell->parcel.word;
        piece->borrows |= cell->form == PLAIT_CELL_LENT;
        if (PLAIT_UNLIKELY(walker->sources[i] == NULL)) {
            return plait_host_lane_break(lane, PLAIT_ERR_SYSTEM);
        }
    }
    return PLAIT_DONE;
}

PLAIT_PURE plait_target plait_move_output(const plait_walk *walk, const plait_piece *piece)
{
    if (!piece->move.keeps || piece->bytes == 0) {
        return (plait_target){0};
    }
    return (plait_target){(char *)walk->call->output + piece->output_at, walk->streams_output};
}

PLAIT_PURE void plait_move_reduce(const plait_walk *walk, const plait_walker *walker,
                                  const plait_piece *piece, plait_target first, plait_target second)
{
    const plait_signature *signature = &walk->call->signature;
    plait_reduction reduction = {
        .first = first,
        .second = second,
        .sources = walker->sources,
        .scalars = walker->scalars,
        .source_count = piece->move.from.count,
        .count = piece->bytes >> plait_type_shift((plait_type)signature->type),
    };
    walker->base.loops->reduce[signature->type][signature->op](&reduction);
}

/* Writes the result to `first` and to `second`, each unless it is null. */
PLAIT_PURE void plait_move_compute(const plait_walk *walk, const plait_walker *walker,
                                   const plait_piece *piece, plait_target first,
                                   plait_target second)
{
    const void *source = walker->sources[0];
    if (first.start == NULL) {
        return;
    }
    if (PLAIT_UNLIKELY(walker->shift != NULL)) {
        plait_walk_share(walk, walker, piece->move, piece->bytes, first, second);
    } else if (piece->move.reduces) {
        plait_move_reduce(walk, walker, piece, first, second);
    } else if (second.start != NULL && second.start != source) {
        plait_copy_twice(&walker->base, first, second, source, piece->bytes);
    } else if (first.start != source) {
        plait_copy(&walker->base, first, source, piece->bytes);
    }
}

/* A string copy of a result that is in the cache beats reducing into lines that peers have read. */
PLAIT_PURE void plait_move_stage(const plait_walk *walk, const plait_walker *walker,
                                 const plait_piece *piece, plait_target staged)
{
    plait_target output = plait_move_output(walk, piece);
    if (piece->move.reduces && output.start != NULL && !output.streaming &&
        plait_suits_string_copy(&walker->base, staged, piece->bytes) && walker->shift == NULL) {
        plait_move_reduce(walk, walker, piece, output, (plait_target){0});
        plait_string_copy(staged.start, output.start, piece->bytes);
    } else {
        plait_move_compute(walk, walker, piece, staged, output);
    }
}

PLAIT_PURE bool plait_move_loans_held(const plait_host_lane *lane, const plait_piece *piece)
{
    if (PLAIT_LIKELY(!piece->borrows)) {
        return true;
    }
    for (int peer = piece->move.from.first; peer < plait_ranks_end(piece->move.from); peer++) {
        if (!plait_loan_held(lane, peer)) {
            return false;
        }
    }
    return true;
}

PLAIT_PURE void plait_move_post_parcel(const plait_walk *walk, plait_host_lane *lane,
                                       const plait_piece *piece, plait_cell_form form,
                                       plait_claim place)
{
    plait_parcel parcel = {place.offset, piece->bytes, piece->block_bytes, walk->call->scalar};
    plait_post_parcel(lane, piece->move.to, walk->stamp, form, parcel, place.mark);
}

PLAIT_PURE void plait_move_lend(plait_walk *walk, plait_walker *walker, const plait_piece *piece,
                                uint64_t offset)
{
    plait_claim place = {.offset = offset, .mark = walker->outbox.head};
    plait_move_post_parcel(walk, &walker->base, piece, PLAIT_CELL_LENT, place);
    walk->has_lent = true;
}

/* Each of the next four delivers the result in one way. */

PLAIT_PURE plait_outcome plait_move_keep(const plait_walk *walk, const plait_walker *walker,
                                         const plait_piece *piece)
{
    plait_move_compute(walk, walker, piece, plait_move_output(walk, piece), (plait_target){0});
    return plait_move_loans_held(&walker->base, piece) ? PLAIT_DONE : PLAIT_BLOCKED;
}

PLAIT_PURE plait_outcome plait_move_send_inline(const plait_walk *walk, plait_walker *walker,
                                                const plait_piece *piece)
{
    if (!piece->move.reduces) {
        plait_post_inline(walker, piece->move.to, walk->stamp, walker->sources[0], piece->bytes);
        return plait_move_keep(walk, walker, piece);
    }
    _Alignas(16) unsigned char result[PLAIT_INLINE_BYTES];
    if (piece->bytes > 0) {
        plait_target target = {result, false};
        plait_move_reduce(walk, walker, piece, target, plait_move_output(walk, piece));
    }
    if (!plait_move_loans_held(&walker->base, piece)) {
        return PLAIT_BLOCKED;
    }
    plait_post_inline(walker, piece->move.to, walk->stamp, result, piece->bytes);
    return PLAIT_DONE;
}

PLAIT_PURE plait_outcome plait_move_send_lent(plait_walk *walk, plait_walker *walker,
                                              const plait_piece *piece)
{
    if (!piece->move.reduces) {
        plait_move_lend(walk, walker, piece, walk->input_offset + piece->input_at);
        return plait_move_keep(walk, walker, piece);
    }
    plait_outcome outcome = plait_move_keep(walk, walker, piece);
    if (outcome == PLAIT_DONE) {
        plait_move_lend(walk, walker, piece, walk->output_offset + piece->output_at);
    }
    return outcome;
}

PLAIT_PURE plait_outcome plait_move_send_staged(plait_walk *walk, plait_walker *walker,
                                                const plait_piece *piece)
{
    plait_host_lane *lane = &walker->base;
    plait_claim claim;
    plait_status status = plait_outbox_claim(&walker->outbox, piece->bytes, &claim);
    if (PLAIT_UNLIKELY(status != PLAIT_OK)) {
        return plait_host_lane_break(lane, status);
    }
    if (PLAIT_UNLIKELY(claim.start == NULL)) {
        walk->awaited = plait_outbox_laggard(&walker->outbox);
        return PLAIT_BLOCKED;
    }
    /* The first receiver stands for all. */
    int reader = piece->move.to.first + (piece->move.to.first == lane->rank);
    bool streaming = plait_should_stream(lane, &lane->channels[reader], piece->bytes);
    plait_move_stage(walk, walker, piece, (plait_target){claim.start, streaming});
    if (!plait_move_loans_held(lane, piece)) {
        return PLAIT_BLOCKED;
    }
    plait_move_post_parcel(walk, lane, piece, PLAIT_CELL_STAGED, claim);
    return PLAIT_DONE;
}

/* No algorithm passes a message on unchanged, so a result that is sent without being reduced is
 * this rank's input. */
PLAIT_PURE plait_outcome plait_move_deliver(plait_walk *walk, plait_walker *walker,
                                            const plait_piece *piece)
{
    plait_move move = piece->move;
    if (move.to.count == (int)plait_ranks_hold(move.to, walker->base.rank)) {
        return plait_move_keep(walk, walker, piece);
    }
    if (piece->block_bytes <= plait_inline_limit(walk->call)) {
        return plait_move_send_inline(walk, walker, piece);
    }
    bool lends = move.reduces ? move.keeps && walk->output_offset != PLAIT_PRIVATE
                              : walk->input_offset != PLAIT_PRIVATE;
    return lends ? plait_move_send_lent(walk, walker, piece)
                 : plait_move_send_staged(walk, walker, piece);
}

/* False if the move's block has no such chunk. */
PLAIT_PURE bool plait_move_cut(const plait_walk *walk, int rank, size_t chunk, plait_piece *piece)
{
    bool reads_input = plait_ranks_hold(piece->move.from, rank);
    size_t before = chunk * walk->chunk_bytes;
    if (piece->move.keeps) {
        plait_span block = plait_layout_block(&walk->output, piece->move.output_block);
        piece->output_at = block.offset + before;
        piece->block_bytes = block.bytes;
    }
    if (reads_input) {
        plait_span block = plait_layout_block(&walk->input, piece->move.input_block);
        piece->input_at = block.offset + before;
        piece->block_bytes = block.bytes;
    }
    piece->bytes = plait_min(piece->block_bytes - before, walk->chunk_bytes);
    return chunk == 0 || before < piece->block_bytes;
}

PLAIT_PURE bool plait_move_wants_gang(const plait_walk *walk, const plait_walker *walker,
                                      size_t bytes)
{
    size_t least = walk->rounds > 1 ? PLAIT_GANG_FOR_MANY_FROM_BYTES : PLAIT_GANG_FROM_BYTES;
    return bytes >= least && walker->shift == NULL && !walker->base.lane.crowded &&
           plait_gang_is_ready();
}

/* PLAIT_MOVED: nothing is in the move's way, but it is for a shift of the caller's gang. */
PLAIT_PURE plait_outcome plait_move_try(plait_walk *walk, plait_walker *walker, plait_move move,
                                        size_t chunk, unsigned spins)
{
    plait_host_lane *lane = &walker->base;
    plait_piece piece = {.move = move};
    if (!plait_move_cut(walk, lane->rank, chunk, &piece)) {
        return PLAIT_DONE;
    }
    while (!plait_move_has_room(walk, lane, move.to) ||
           !plait_move_has_sources(walk, lane, move.from, piece.bytes)) {
        if (spins-- == 0) {
            return PLAIT_BLOCKED;
        }
        plait_relax();
    }
    if (PLAIT_UNLIKELY(plait_move_wants_gang(walk, walker, piece.bytes))) {
        return PLAIT_MOVED;
    }
    plait_outcome outcome = plait_move_find_sources(walk, walker, &piece);
    if (outcome == PLAIT_DONE) {
        outcome = plait_move_deliver(walk, walker, &piece);
    }
    if (outcome != PLAIT_DONE) {
        return outcome;
    }
    for (int peer = move.from.first; peer < plait_ranks_end(move.from); peer++) {
        if (peer != lane->rank) {
            plait_expect_after(&lane->channels[peer], walker->sources[peer - move.from.first],
                               piece.bytes);
            plait_channel_take_hint(&lane->channels[peer]);
            plait_release_payload(&lane->channels[peer], piece.bytes);
        }
    }
    return PLAIT_DONE;
}

#endif
