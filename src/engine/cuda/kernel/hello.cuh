/* The handshake: each member says what it was called with and what memory it offers, and each then
 * draws the same conclusion from all the hellos. */
#pragma once

#include "base/types.h"
#include "engine/cuda/kernel/plan.cuh"

DEVICE bool is_alltoallv()
{
    return block.task.signature.collective == PLAIT_ALLTOALLV;
}

DEVICE plait_cuda_claim claim_to(int member)
{
    const plait_cuda_task &task = block.task;
    if (is_transfer()) {
        return {task.signature.type, task.signature.count, task.signature.counts_hash};
    }
    uint64_t kind = plait_signature_kind(&task.signature);
    if (is_alltoallv()) {
        return {kind, block_of(task.input, PLAIT_ALLTOALL_DIRECT, member).bytes,
                block_of(task.output, PLAIT_ALLTOALL_DIRECT, member).bytes};
    }
    return {kind, task.signature.count, task.signature.counts_hash};
}

DEVICE uint64_t address_for(int member, const plait_cuda_buffer &buffer)
{
    if (buffer.lent_at == 0) {
        return buffer.address;
    }
    return reinterpret_cast<const uint64_t *>(block.orders + buffer.lent_at)[member];
}

DEVICE plait_cuda_hello hello_to(int member)
{
    const plait_cuda_task &task = block.task;
    const plait_cuda_scratch &scratch = block.state.scratch;
    plait_cuda_claim claim = claim_to(member);
    plait_cuda_hello hello = {
        claim.kind,         claim.count,
        claim.detail,       plait_max(task.input.block_bytes, task.output.block_bytes),
        block.scalar,       block.state.cell_bytes,
        scratch.units != 0, {scratch.offset, scratch.half_bytes},
    };
    if (hello.cell_bytes == PLAIT_CUDA_DIRECT) {
        terms offer = terms_for(PLAIT_CUDA_DIRECT);
        plait_span in = block_of(task.input, offer.algorithm, offer.deals ? member : 0);
        hello.where[0] = address_for(member, task.input) + in.offset;
        hello.where[1] = address_for(member, task.output);
        if (plait_algorithm_slices(offer.algorithm)) {
            hello.where[1] += block_of(task.output, offer.algorithm, member).offset;
        }
    }
    return hello;
}

DEVICE bool tags_match(uint64_t sent, uint64_t wanted)
{
    return sent == wanted || wanted == (uint64_t)(int64_t)PLAIT_ANY_TAG;
}

/* Whether the member's hello, in block.hellos, fits this member's call. */
DEVICE bool call_matches(int member)
{
    const plait_cuda_hello &theirs = block.hellos[member];
    plait_cuda_claim own = claim_to(member);
    if (theirs.kind != own.kind) {
        return false;
    }
    if (is_alltoallv()) {
        return theirs.count == own.detail && theirs.detail == own.count;
    }
    if (!is_transfer()) {
        return theirs.count == own.count && theirs.detail == own.detail;
    }
    bool sends = block.lane.member == PLAIT_CUDA_SENDER;
    return theirs.count == own.count &&
           (sends ? tags_match(own.detail, theirs.detail) : tags_match(theirs.detail, own.detail));
}

/* Brings the hellos in, and tells whether the calls all match. Ends with a sync_block(). */
DEVICE bool read_hellos(unsigned turn)
{
    bool differs = false;
    FOR_EACH(member, block.lane.members)
    {
        if (member != block.lane.member) {
            block.hellos[member] = inbox(member)->hellos[turn];
            differs |= !call_matches(member);
        }
    }
    return !sync_any(differs);
}

struct offers {
    uint32_t cell_bytes; /* The least of those staged; direct if none is. */
    bool alike;
    bool borrows; /* Some member's memory is needed until all have finished reading it. */
    uint64_t longest_bytes;
};

DEVICE offers compare_offers()
{
    uint32_t least = PLAIT_CUDA_EITHER;
    uint32_t most = 0;
    bool any_direct = false;
    bool any_pooled = false;
    uint64_t longest_bytes = 0;
    NOT_UNROLLED
    for (int member = 0; member < block.lane.members; member++) {
        const plait_cuda_hello &hello = block.hellos[member];
        if (hello.cell_bytes == PLAIT_CUDA_DIRECT) {
            any_direct = true;
        } else if (hello.cell_bytes != PLAIT_CUDA_EITHER) {
            least = (uint32_t)plait_min(least, hello.cell_bytes);
            most = (uint32_t)plait_max(most, hello.cell_bytes);
        }
        any_pooled |= hello.pooled != 0;
        longest_bytes = plait_max(longest_bytes, hello.longest_bytes);
    }
    if (most == 0) {
        return offers{PLAIT_CUDA_DIRECT, true, any_direct, longest_bytes};
    }
    return offers{least, least == most && !any_direct, any_pooled, longest_bytes};
}
