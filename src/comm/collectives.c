/* The collectives whose blocks are all of one length. */
#include "comm/check.h"
#include "comm/submit.h"

/* What the ranks agree on. A field that the collective lacks is 0. */
typedef struct terms {
    plait_collective collective;
    size_t count;
    plait_type type;
    plait_op op;
    int root;
} terms;

PLAIT_PURE bool input_has_all_blocks(plait_collective collective)
{
    return collective == PLAIT_REDUCE_SCATTER || collective == PLAIT_ALLTOALL ||
           collective == PLAIT_SCATTER;
}

PLAIT_PURE bool output_has_all_blocks(plait_collective collective)
{
    return collective == PLAIT_ALLGATHER || collective == PLAIT_ALLTOALL ||
           collective == PLAIT_GATHER;
}

PLAIT_PURE bool only_root_has_input(plait_collective collective)
{
    return collective == PLAIT_BROADCAST || collective == PLAIT_SCATTER;
}

PLAIT_PURE bool only_root_has_output(plait_collective collective)
{
    return collective == PLAIT_REDUCE || collective == PLAIT_GATHER;
}

PLAIT_PURE plait_status check_terms(const plait_comm *comm, terms agreed)
{
    PLAIT_TRY(plait_comm_check(comm));
    PLAIT_TRY(plait_check_type(agreed.type));
    PLAIT_TRY(plait_check_op(agreed.op, agreed.type));
    PLAIT_TRY(plait_check_count(agreed.count));
    return plait_check_rank("root", agreed.root, comm->team.size);
}

/* In place, this rank's block lies at the same address in both buffers. */
PLAIT_PURE plait_status check_overlap(plait_call *call, plait_collective collective, int rank)
{
    uintptr_t input = (uintptr_t)call->input;
    uintptr_t output = (uintptr_t)call->output;
    if (input == 0 || output == 0 ||
        !plait_ranges_overlap(input, call->input_layout.total_bytes, output,
                              call->output_layout.total_bytes)) {
        return PLAIT_OK;
    }
    size_t own_offset = (size_t)rank * call->input_layout.block_bytes;
    call->in_place = input + (input_has_all_blocks(collective) ? own_offset : 0) ==
                     output + (output_has_all_blocks(collective) ? own_offset : 0);
    return call->in_place ? PLAIT_OK : plait_fail_overlap();
}

PLAIT_PURE plait_status describe(plait_call *call, const plait_arguments *arguments, terms agreed)
{
    PLAIT_TRY(check_terms(arguments->comm, agreed));
    const plait_team *team = &arguments->comm->team;
    plait_collective collective = agreed.collective;
    call->signature.count = agreed.count;
    call->signature.type = (uint8_t)agreed.type;
    call->signature.op = (uint8_t)agreed.op;
    call->signature.root = agreed.root;

    size_t bytes = agreed.count << plait_type_shift(agreed.type);
    int input_blocks = input_has_all_blocks(collective) ? team->size : 1;
    int output_blocks = output_has_all_blocks(collective) ? team->size : 1;
    call->input_layout = plait_layout_even(bytes, input_blocks);
    call->output_layout = plait_layout_even(bytes, output_blocks);

    bool is_root = team->rank == agreed.root;
    if (bytes > 0 && (is_root || !only_root_has_input(collective))) {
        PLAIT_TRY(plait_check_buffer("send", arguments->send, bytes));
        call->input = arguments->send;
    }
    if (bytes > 0 && (is_root || !only_root_has_output(collective))) {
        PLAIT_TRY(plait_check_buffer("recv", arguments->recv, bytes));
        call->output = arguments->recv;
    }
    return check_overlap(call, collective, team->rank);
}

PLAIT_PURE plait_status run(plait_arguments arguments, terms agreed)
{
    plait_order order;
    plait_order_clear(&order, agreed.collective);
    return plait_submit(&order, &arguments, describe(&order.call, &arguments, agreed));
}

plait_status plait_allreduce(plait_comm *comm, const void *send, void *recv, size_t count,
                             plait_type type, plait_op op, const plait_options *options)
{
    return run((plait_arguments){comm, send, recv, options},
               (terms){PLAIT_ALLREDUCE, count, type, .op = op});
}

plait_status plait_reduce(plait_comm *comm, const void *send, void *recv, size_t count,
                          plait_type type, plait_op op, int root, const plait_options *options)
{
    return run((plait_arguments){comm, send, recv, options},
               (terms){PLAIT_REDUCE, count, type, .op = op, .root = root});
}

plait_status plait_broadcast(plait_comm *comm, const void *send, void *recv, size_t count,
                             plait_type type, int root, const plait_options *options)
{
    return run((plait_arguments){comm, send, recv, options},
               (terms){PLAIT_BROADCAST, count, type, .root = root});
}

plait_status plait_allgather(plait_comm *comm, const void *send, void *recv, size_t count,
                             plait_type type, const plait_options *options)
{
    return run((plait_arguments){comm, send, recv, options},
               (terms){PLAIT_ALLGATHER, count, .type = type});
}

plait_status plait_reduce_scatter(plait_comm *comm, const void *send, void *recv, size_t count,
                                  plait_type type, plait_op op, const plait_options *options)
{
    return run((plait_arguments){comm, send, recv, options},
               (terms){PLAIT_REDUCE_SCATTER, count, type, .op = op});
}

plait_status plait_alltoall(plait_comm *comm, const void *send, void *recv, size_t count,
                            plait_type type, const plait_options *options)
{
    return run((plait_arguments){comm, send, recv, options},
               (terms){PLAIT_ALLTOALL, count, .type = type});
}

plait_status plait_gather(plait_comm *comm, const void *send, void *recv, size_t count,
                          plait_type type, int root, const plait_options *options)
{
    return run((plait_arguments){comm, send, recv, options},
               (terms){PLAIT_GATHER, count, type, .root = root});
}

plait_status plait_scatter(plait_comm *comm, const void *send, void *recv, size_t count,
                           plait_type type, int root, const plait_options *options)
{
    return run((plait_arguments){comm, send, recv, options},
               (terms){PLAIT_SCATTER, count, type, .root = root});
}

plait_status plait_barrier(plait_comm *comm, const plait_options *options)
{
    return run((plait_arguments){comm, NULL, NULL, options}, (terms){.collective = PLAIT_BARRIER});
}
