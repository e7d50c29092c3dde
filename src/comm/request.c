#include "comm/request.h"

#include "engine/host/gang.h"
#include "record/ranges.h"

#include <sched.h>
#include <stdlib.h>

/* Nothing wakes a thread when a GPU call ends, so it looks: often at first, then less so. */
#define EAGER_NS (100 * PLAIT_US)
#define LONGEST_NAP_NS PLAIT_MS

struct plait_request {
    plait_gpu_tickets tickets;
    plait_errand errand;
    size_t comm_count;
    plait_comm *comms[]; /* Of each task, and then of each GPU call. All are held. */
};

typedef struct census {
    size_t on_host;
    size_t on_gpu;
} census;

static census count_orders(const plait_order *first)
{
    census counts = {0, 0};
    for (const plait_order *order = first; order != NULL; order = order->next) {
        counts.on_host += !order->on_gpu;
        counts.on_gpu += order->on_gpu;
    }
    return counts;
}

static plait_request *make_request(const plait_order *first, census counts)
{
    size_t count = counts.on_host + counts.on_gpu;
    size_t lists_bytes = count * sizeof(plait_comm *) +
                         counts.on_host * (sizeof(plait_task *) + sizeof(plait_lane *));
    plait_request *request = malloc(sizeof *request + lists_bytes);
    if (request == NULL) {
        return NULL;
    }
    *request = (plait_request){.comm_count = count};
    request->errand.tasks = (plait_task **)(request->comms + count);
    request->errand.lanes = (plait_lane **)(request->errand.tasks + counts.on_host);
    size_t host_at = 0;
    size_t gpu_at = counts.on_host;
    for (const plait_order *order = first; order != NULL; order = order->next) {
        request->comms[order->on_gpu ? gpu_at++ : host_at++] = order->comm;
        plait_comm_hold(order->comm);
    }
    return request;
}

/* The tasks are done. Returns `status` if that is an error, else the first task's error. */
static plait_status conclude(plait_request *request, plait_status status)
{
    for (size_t i = 0; i < request->errand.task_count; i++) {
        if (status == PLAIT_OK && request->errand.tasks[i]->failed) {
            status = plait_watch_status(request->comms[i]->team.watch);
        }
        free(request->errand.tasks[i]);
    }
    plait_gpu_tickets_free(&request->tickets);
    for (size_t i = 0; i < request->comm_count; i++) {
        plait_comm_return(request->comms[i], status);
        plait_comm_drop(request->comms[i]);
    }
    free(request);
    return status;
}

/* Plait's own engine comes first, since it waits for no peer; but a group that the other would
 * refuse must start nothing. `tickets` may be null. */
static plait_status enqueue_jobs(const plait_order *first, plait_cuda_job *cuda_jobs,
                                 plait_nvidia_job *nvidia_jobs, plait_gpu_tickets *tickets)
{
    size_t cuda_count = 0;
    size_t nvidia_count = 0;
    for (const plait_order *order = first; order != NULL; order = order->next) {
        const plait_gpu *gpu = &order->comm->gpu;
        if (order->on_gpu && gpu->nvidia != NULL) {
            nvidia_jobs[nvidia_count++] = (plait_nvidia_job){gpu->nvidia, &order->call};
        } else if (order->on_gpu) {
            cuda_jobs[cuda_count++] = (plait_cuda_job){gpu->cuda, &order->call};
        }
    }
    if (cuda_count > 0 && nvidia_count > 0) {
        PLAIT_TRY(plait_nvidia_check(nvidia_jobs, nvidia_count, tickets != NULL));
    }
    if (cuda_count > 0) {
        PLAIT_TRY(plait_cuda_enqueue(cuda_jobs, cuda_count, tickets ? &tickets->cuda : NULL));
    }
    if (nvidia_count > 0) {
        return plait_nvidia_enqueue(nvidia_jobs, nvidia_count, tickets ? &tickets->nvidia : NULL);
    }
    return PLAIT_OK;
}

static plait_status start_gpu_calls(const plait_order *first, size_t count,
                                    plait_gpu_tickets *tickets)
{
    if (count == 0) {
        return PLAIT_OK;
    }
    plait_cuda_job *jobs = malloc(count * (sizeof(plait_cuda_job) + sizeof(plait_nvidia_job)));
    if (jobs == NULL) {
        return plait_fail_memory("a group");
    }
    plait_status status = enqueue_jobs(first, jobs, (plait_nvidia_job *)(jobs + count), tickets);
    free(jobs);
    return status;
}

static void free_unstarted(const plait_request *request, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(request->errand.tasks[i]);
    }
}

/* All before any call starts, so that a refusal has no effect. They join the errand as they start.
 */
static plait_status make_host_tasks(plait_request *request, const plait_order *first)
{
    size_t count = 0;
    for (const plait_order *order = first; order != NULL; order = order->next) {
        if (!order->on_gpu) {
            plait_task *task = plait_host_make_task(order->comm->host, &order->call);
            if (task == NULL) {
                free_unstarted(request, count);
                return plait_fail_memory("a call");
            }
            request->errand.tasks[count++] = task;
        }
    }
    return PLAIT_OK;
}

static void start_host_calls(plait_request *request, const plait_order *first)
{
    for (const plait_order *order = first; order != NULL; order = order->next) {
        if (!order->on_gpu) {
            plait_task *task = request->errand.tasks[request->errand.task_count];
            plait_host_start(order->comm->host, task);
            plait_errand_add(&request->errand, task);
        }
    }
}

static bool wants_progress_thread(const plait_order *first)
{
    for (const plait_order *order = first; order != NULL; order = order->next) {
        if (!order->on_gpu && order->comm->team.settings.value[PLAIT_SETTING_PROGRESS_THREAD]) {
            return true;
        }
    }
    return false;
}

static void leave_to_background(const plait_request *request)
{
    for (size_t i = 0; i < request->errand.lane_count; i++) {
        plait_progress_hand_over(request->errand.lanes[i]);
    }
}

plait_status plait_orders_start(const plait_order *first, plait_request **request)
{
    census counts = count_orders(first);
    if (request != NULL && wants_progress_thread(first)) {
        PLAIT_TRY(plait_progress_start());
    }
    plait_request *made = make_request(first, counts);
    if (made == NULL) {
        return plait_fail_memory("a request");
    }
    plait_status status = make_host_tasks(made, first);
    if (status != PLAIT_OK) {
        return conclude(made, status);
    }
    status = start_gpu_calls(first, counts.on_gpu, request != NULL ? &made->tickets : NULL);
    if (status != PLAIT_OK) {
        free_unstarted(made, counts.on_host);
        return conclude(made, status);
    }
    start_host_calls(made, first);
    if (request == NULL) {
        plait_errand_wait(&made->errand);
        return conclude(made, PLAIT_OK);
    }
    leave_to_background(made);
    *request = made;
    return PLAIT_OK;
}

static plait_status check_request(const plait_request *request)
{
    if (request->comm_count > 0 && request->comms[0]->generation != plait_generation) {
        return plait_fail(PLAIT_ERR_USAGE, "request was made before fork(), and is the parent's");
    }
    return PLAIT_OK;
}

static plait_status wait_for_tickets(const plait_gpu_tickets *tickets)
{
    uint64_t started_ns = plait_now_ns();
    for (;;) {
        bool done = false;
        plait_status status = plait_gpu_tickets_test(tickets, &done);
        if (done || status != PLAIT_OK) {
            return status;
        }
        uint64_t waited_ns = plait_now_ns() - started_ns;
        if (waited_ns < EAGER_NS) {
            sched_yield();
        } else {
            plait_sleep_ns(plait_min(waited_ns / 16, LONGEST_NAP_NS));
        }
    }
}

static plait_status wait_for_all(plait_request *request)
{
    plait_errand_wait(&request->errand);
    if (!plait_gpu_tickets_exist(&request->tickets)) {
        return PLAIT_OK;
    }
    uint64_t since_ticks = plait_ticks();
    plait_status status = wait_for_tickets(&request->tickets);
    plait_caller_note_blocked(plait_caller_get(), since_ticks, plait_ticks());
    return status;
}

plait_status plait_wait(plait_request *request)
{
    if (request == NULL) {
        return PLAIT_OK;
    }
    PLAIT_TRY(plait_refuse_in(__func__, check_request(request)));
    return conclude(request, PLAIT_IN_RANGE("wait", 0, wait_for_all(request)));
}

plait_status plait_test(plait_request *request, int *done)
{
    if (done == NULL) {
        return plait_refuse_in(__func__, plait_fail(PLAIT_ERR_ARGUMENT, "done is null"));
    }
    *done = request == NULL;
    if (request == NULL) {
        return PLAIT_OK;
    }
    PLAIT_TRY(plait_refuse_in(__func__, check_request(request)));
    if (!plait_errand_test(&request->errand)) {
        return PLAIT_OK;
    }
    bool gpu_done = true;
    plait_status status = plait_gpu_tickets_test(&request->tickets, &gpu_done);
    if (status == PLAIT_OK && !gpu_done) {
        return PLAIT_OK;
    }
    *done = 1;
    return conclude(request, status);
}

plait_status plait_on_done(plait_request *request, plait_done_callback *callback, void *context)
{
    if (request == NULL) {
        return PLAIT_OK;
    }
    PLAIT_TRY(plait_refuse_in(__func__, check_request(request)));
    if (callback == NULL) {
        return plait_refuse_in(__func__, plait_fail(PLAIT_ERR_ARGUMENT, "callback is null"));
    }
    /* Whoever sleeps until the callback moves nothing on, whatever PLAIT_PROGRESS_THREAD says. */
    PLAIT_TRY(plait_progress_start());
    plait_errand_on_done(&request->errand, callback, context);
    return PLAIT_OK;
}

void plait_on_wait(plait_wait_callback *callback, void *context)
{
    plait_errand_on_wait(callback, context);
}

void plait_lend_threads(int count, plait_fan_out *fan_out, void *context)
{
    plait_gang_lend(count, fan_out, context);
}
