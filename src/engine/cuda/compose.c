#include "engine/cuda/compose.h"

#include "engine/cuda/route.h"

static size_t annex_bytes(const plait_cuda_annex *annex, int members)
{
    return (size_t)members * ((annex->spans != NULL ? sizeof(plait_span) : 0) +
                              (annex->has_addresses ? sizeof(uint64_t) : 0));
}

static size_t draft_bytes(const plait_cuda_draft *draft)
{
    return sizeof(plait_cuda_task) + annex_bytes(&draft->input, draft->members) +
           annex_bytes(&draft->output, draft->members);
}

size_t plait_cuda_fitting_depth(const plait_cuda_queue *queues, size_t count)
{
    size_t bytes = sizeof(plait_cuda_orders) + sizeof(plait_porter_orders) +
                   count * sizeof(plait_cuda_lane_orders);
    for (size_t depth = 0;; depth++) {
        size_t before = bytes;
        for (size_t i = 0; i < count; i++) {
            bytes += depth < queues[i].count ? draft_bytes(queues[i].drafts[depth]) : 0;
        }
        if (bytes == before || bytes > PLAIT_CUDA_LARGE_ORDERS) {
            return depth;
        }
    }
}

/* Returns the offset of the room. */
static uint32_t reserve(plait_cuda_argument *argument, size_t bytes)
{
    argument->used_bytes += bytes;
    return (uint32_t)(argument->used_bytes - bytes);
}

static uint32_t append(plait_cuda_argument *argument, const void *from, size_t bytes)
{
    uint32_t at = reserve(argument, bytes);
    memcpy(argument->bytes + at, from, bytes);
    return at;
}

static void append_annex(plait_cuda_argument *argument, const plait_cuda_annex *annex, int members,
                         plait_cuda_buffer *buffer)
{
    if (annex->spans != NULL) {
        buffer->spans_at = append(argument, annex->spans, (size_t)members * sizeof(plait_span));
    }
    if (annex->has_addresses) {
        buffer->lent_at = append(argument, annex->addresses, (size_t)members * sizeof(uint64_t));
    }
}

/* Returns the most strands that any of them has. */
static unsigned write_tasks(plait_cuda_argument *argument, const plait_cuda_queue *queue,
                            const plait_cuda_lane_orders *lane)
{
    unsigned strands = 1;
    for (size_t i = 0; i < lane->task_count; i++) {
        const plait_cuda_draft *draft = queue->drafts[i];
        plait_cuda_task task = draft->task;
        append_annex(argument, &draft->input, draft->members, &task.input);
        append_annex(argument, &draft->output, draft->members, &task.output);
        memcpy(argument->bytes + lane->tasks_at + i * sizeof task, &task, sizeof task);
        strands = plait_max(strands, task.strands);
    }
    return strands;
}

/* Ranks that share a pool, and the lanes of each, start to look at different places in it. */
static uint16_t pool_hint(const plait_cuda *engine, int lane)
{
    unsigned words = PLAIT_CUDA_COMMON_WORDS - 1;
    unsigned of_rank = words * engine->place_in_context / engine->survey.per_context;
    unsigned of_lane = words * (unsigned)lane / (unsigned)plait_cuda_lane_count(engine->size);
    return (uint16_t)(1 + (of_rank + of_lane) % words);
}

static uint64_t busy_address(const plait_cuda *engine)
{
    if (engine->survey.per_context == 1) {
        return engine->contact.pool + PLAIT_CUDA_BUSY_AT;
    }
    return engine->contact.page + offsetof(plait_cuda_page, journal.busy_ns);
}

static plait_cuda_lane_orders describe_lane(const plait_cuda_queue *queue)
{
    const plait_cuda *engine = queue->engine;
    const plait_cuda_draft *first = queue->drafts[0];
    int peer_index = plait_cuda_lane_at_peers(first);
    plait_cuda_lane_geometry own = plait_cuda_geometry_of(&engine->geometry, queue->lane);
    return (plait_cuda_lane_orders){
        .own = engine->contact,
        .number = queue->number,
        .busy_address = busy_address(engine),
        .slots_at = own.slots_at,
        .peer_slots_at = plait_cuda_geometry_of(&engine->geometry, peer_index).slots_at,
        .spare_at = own.spare_at,
        .unit_bytes = plait_cuda_unit_bytes(engine->medium),
        .pool_hint = pool_hint(engine, queue->lane),
        .narrow_bytes = (uint16_t)own.narrow_bytes,
        .index = (uint8_t)queue->lane,
        .peer_index = (uint8_t)peer_index,
        .rank = (uint8_t)engine->rank,
        .member = (uint8_t)first->member,
        .members = (uint8_t)first->members,
        .has_gates = engine->survey.streams_wait,
        .shares_gpu = engine->survey.side_by_side > 1,
        /* A gate is in host memory, and must not open before its flag is visible. */
        .on_one_gpu = engine->survey.one_gpu && engine->medium == PLAIT_CUDA_ON_GPU &&
                      !engine->survey.streams_wait,
        .trap_turns = engine->survey.time_sliced ? (uint8_t)engine->size : 0,
        .tells_host = queue->has_ticket || engine->medium == PLAIT_CUDA_ON_HOST,
    };
}

static void append_porters(plait_cuda_argument *argument, plait_porter_orders porters)
{
    porters.first_block = argument->blocks;
    argument->blocks += porters.blocks;
    argument->head.porters_at = (uint16_t)append(argument, &porters, sizeof porters);
}

/* With other islands, the only collectives that an engine runs itself are phases. */
static bool is_phase(const plait_cuda_queue *queue)
{
    return queue->engine->crossing != NULL && queue->lane == PLAIT_CUDA_COLLECTIVE_LANE;
}

/* How many calls the launch has; 0 if any of them has no route. */
static size_t count_routes(const plait_cuda_queue *queues, size_t count, size_t depth)
{
    size_t routes = 0;
    for (const plait_cuda_queue *queue = queues; queue < queues + count; queue++) {
        for (size_t i = 0; i < plait_min(queue->count, depth); i++) {
            if (!plait_cuda_has_route(queue->drafts[i])) {
                return 0;
            }
            routes++;
        }
    }
    return routes;
}

static void append_routes(plait_cuda_argument *argument, const plait_cuda_queue *queues)
{
    for (size_t i = 0; i < argument->head.lane_count; i++) {
        char *lane_bytes =
            argument->bytes + sizeof argument->head + i * sizeof(plait_cuda_lane_orders);
        plait_cuda_lane_orders lane;
        memcpy(&lane, lane_bytes, sizeof lane);
        lane.routes_at = (uint32_t)argument->used_bytes;
        memcpy(lane_bytes, &lane, sizeof lane);
        for (size_t task = 0; task < lane.task_count; task++) {
            plait_cuda_route route = plait_cuda_route_of(queues[i].drafts[task]);
            append(argument, &route, sizeof route);
        }
    }
}

/* Routes only save time, so they get the room that the calls have left. */
static plait_cuda_sprints add_routes(plait_cuda_argument *argument, const plait_cuda_queue *queues,
                                     size_t depth)
{
    size_t routes = count_routes(queues, argument->head.lane_count, depth);
    size_t room = PLAIT_CUDA_LARGE_ORDERS - argument->used_bytes;
    if (routes == 0 || routes * sizeof(plait_cuda_route) > room) {
        return PLAIT_CUDA_NO_SPRINT;
    }
    plait_cuda_one_call *call = &argument->one_call;
    const plait_cuda_draft *first = queues[0].drafts[0];
    if (routes == 1 && first->lane == PLAIT_CUDA_COLLECTIVE_LANE &&
        call->lane.blocks == call->task.strands) {
        call->route = plait_cuda_route_of(first);
        return plait_cuda_is_usual(first) ? PLAIT_CUDA_USUAL_SPRINT : PLAIT_CUDA_LONE_SPRINT;
    }
    append_routes(argument, queues);
    return PLAIT_CUDA_ALL_SPRINT;
}

void plait_cuda_compose(const plait_cuda_queue *queues, size_t count, size_t depth,
                        const plait_porter_orders *porters, plait_cuda_argument *argument)
{
    argument->head = (plait_cuda_orders){.lane_count = (uint16_t)count,
                                         .is_phase = count == 1 && is_phase(&queues[0])};
    argument->used_bytes = sizeof argument->head;
    argument->blocks = 0;
    uint32_t lanes_at = reserve(argument, count * sizeof(plait_cuda_lane_orders));
    for (size_t i = 0; i < count; i++) {
        plait_cuda_lane_orders lane = describe_lane(&queues[i]);
        lane.task_count = (uint16_t)plait_min(queues[i].count, depth);
        lane.tasks_at = reserve(argument, lane.task_count * sizeof(plait_cuda_task));
        unsigned strands = write_tasks(argument, &queues[i], &lane);

        /* The lanes of a launch share one rank's allowance. */
        size_t blocks = queues[i].engine->survey.blocks;
        blocks -= plait_min(porters != NULL ? porters->blocks : 0, blocks);
        size_t allowance = plait_max(blocks / count, 1);
        lane.first_block = (uint16_t)argument->blocks;
        lane.blocks = (uint16_t)plait_min(strands, allowance);
        argument->blocks += lane.blocks;
        memcpy(argument->bytes + lanes_at + i * sizeof lane, &lane, sizeof lane);
    }
    if (porters != NULL) {
        append_porters(argument, *porters);
    } else if (!argument->head.is_phase) {
        argument->head.sprints = add_routes(argument, queues, depth);
    }
}
