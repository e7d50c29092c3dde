#include "comm/group.h"

#include <stdlib.h>

typedef struct saved_order {
    plait_order order; /* First. */
    plait_span spans[];
} saved_order;

typedef struct group {
    size_t depth;
    plait_error refusal;
    plait_order **orders; /* Each is a saved_order, and holds its communicator. */
    size_t count;
    size_t capacity;
} group;

_Atomic size_t plait_open_group_count;
static _Thread_local group *open_group;

bool plait_thread_has_group(void)
{
    return open_group != NULL;
}

plait_status plait_group_begin(void)
{
    if (open_group == NULL) {
        open_group = calloc(1, sizeof *open_group);
    }
    if (open_group == NULL) {
        return plait_fail_memory("a group");
    }
    if (open_group->depth++ == 0) {
        atomic_fetch_add_explicit(&plait_open_group_count, 1, memory_order_relaxed);
    }
    return PLAIT_OK;
}

static plait_status make_room(group *self)
{
    if (self->count < self->capacity) {
        return PLAIT_OK;
    }
    size_t capacity = plait_max(2 * self->capacity, 16);
    plait_order **orders = (plait_order **)realloc((void *)self->orders, capacity * sizeof *orders);
    if (orders == NULL) {
        return plait_fail_memory("a group");
    }
    self->orders = orders;
    self->capacity = capacity;
    return PLAIT_OK;
}

plait_status plait_group_add(const plait_order *order)
{
    group *self = open_group;
    int size = order->comm->team.size;
    PLAIT_TRY(make_room(self));
    saved_order *saved = malloc(sizeof *saved + plait_call_spans_bytes(&order->call, size));
    if (saved == NULL) {
        return plait_fail_memory("a group");
    }
    saved->order.comm = order->comm;
    saved->order.on_gpu = order->on_gpu;
    plait_call_copy(&saved->order.call, saved->spans, &order->call, size);
    plait_comm_hold(order->comm);
    self->orders[self->count++] = &saved->order;
    return PLAIT_OK;
}

void plait_group_spoil(plait_status status)
{
    if (open_group != NULL && open_group->refusal.status == PLAIT_OK) {
        plait_error_keep(&open_group->refusal, status);
    }
}

static plait_status start_group(const group *self, plait_request **request)
{
    PLAIT_TRY(plait_error_raise(&self->refusal));
    for (size_t i = 0; i < self->count; i++) {
        const plait_comm *comm = self->orders[i]->comm;
        PLAIT_TRY(plait_refuse_in("plait_group_end", plait_comm_check(comm)));
        if (comm->destroyed) {
            return plait_fail(PLAIT_ERR_USAGE,
                              "plait_group_end: a communicator of the group has been destroyed");
        }
    }
    return plait_orders_start(self->orders, self->count, request);
}

static void free_group(group *self)
{
    for (size_t i = 0; i < self->count; i++) {
        if (self->orders[i]->comm->generation == plait_generation) {
            plait_comm_drop(self->orders[i]->comm);
        }
        free(self->orders[i]);
    }
    free((void *)self->orders);
    free(self);
}

plait_status plait_group_end(plait_request **request)
{
    group *self = open_group;
    if (request != NULL) {
        *request = NULL;
    }
    if (self == NULL) {
        return plait_fail(PLAIT_ERR_USAGE, "plait_group_end: this thread has no open group");
    }
    if (--self->depth > 0) {
        return PLAIT_OK;
    }
    open_group = NULL;
    atomic_fetch_sub_explicit(&plait_open_group_count, 1, memory_order_relaxed);
    plait_status status = start_group(self, request);
    free_group(self);
    return status;
}
