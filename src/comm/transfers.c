/* Send and receive. */
#include "comm/check.h"
#include "comm/submit.h"

static plait_status describe_message(plait_call *call, const plait_comm *comm, size_t count,
                                     plait_type type)
{
    bool receives = call->signature.collective == PLAIT_RECV;
    PLAIT_TRY(plait_comm_check(comm));
    PLAIT_TRY(plait_check_type(type));
    PLAIT_TRY(plait_check_count(count));
    if (!receives || call->peer != PLAIT_ANY_PEER) {
        PLAIT_TRY(plait_check_rank("peer", call->peer, comm->team.size));
    }
    if (call->tag < 0 && (!receives || call->tag != PLAIT_ANY_TAG)) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "tag is %d, and must be from 0 up", call->tag);
    }
    call->signature.count = count;
    call->signature.type = (uint8_t)type;
    plait_layout layout = plait_layout_even(count << plait_type_shift(type), 1);
    if (receives) {
        call->output_layout = layout;
        return plait_check_buffer("recv", call->output, layout.total_bytes);
    }
    call->input_layout = layout;
    return plait_check_buffer("send", call->input, layout.total_bytes);
}

plait_status plait_send(plait_comm *comm, const void *send, size_t count, plait_type type, int peer,
                        int tag, const plait_options *options)
{
    plait_arguments arguments = {comm, send, NULL, options};
    plait_order order;
    plait_order_clear(&order, PLAIT_SEND);
    order.call.input = count > 0 ? send : NULL;
    order.call.peer = peer;
    order.call.tag = tag;
    return plait_submit(&order, &arguments, describe_message(&order.call, comm, count, type));
}

plait_status plait_recv(plait_comm *comm, void *recv, size_t count, plait_type type, int peer,
                        int tag, plait_envelope *envelope, const plait_options *options)
{
    plait_arguments arguments = {comm, NULL, recv, options};
    plait_order order;
    plait_order_clear(&order, PLAIT_RECV);
    order.call.output = count > 0 ? recv : NULL;
    order.call.peer = peer;
    order.call.tag = tag;
    order.call.envelope = envelope;
    return plait_submit(&order, &arguments, describe_message(&order.call, comm, count, type));
}
