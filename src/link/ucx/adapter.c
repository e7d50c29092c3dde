#include "link/ucx/adapter.h"

#include "link/ucx/tuning.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define MOST_CACHED_PINS 16384
#define SINK_MAPPING_BYTES (PLAIT_SINK_BYTES + PLAIT_LINE_BYTES)
#define LEAST_PACKET_BYTES PLAIT_KIB

/* A library that is newer than the headers may fill in more than they declare. */
#define SPARE_BYTES 1024

#define NEEDED_ABILITIES                                                                 \
    (UCT_IFACE_FLAG_AM_BCOPY | UCT_IFACE_FLAG_PUT_ZCOPY | UCT_IFACE_FLAG_CONNECT_TO_EP | \
     UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE)

#define TRY_UCX(call)                 \
    do {                              \
        ucs_status_t tried_ = (call); \
        if (tried_ != UCS_OK) {       \
            return tried_;            \
        }                             \
    } while (0)

static const plait_ucx_library *const ucx = &plait_ucx;

static ucs_status_t register_pin(const plait_adapter *adapter, plait_pin *pin)
{
    unsigned flags = UCT_MD_MEM_ACCESS_LOCAL_READ | UCT_MD_MEM_ACCESS_LOCAL_WRITE |
                     UCT_MD_MEM_ACCESS_REMOTE_PUT | UCT_MD_MEM_FLAG_HIDE_ERRORS;
    TRY_UCX(ucx->uct_md_mem_reg(adapter->domain, (void *)pin->range.start,
                                pin->range.end - pin->range.start, flags, &pin->handle));
    ucs_status_t status = ucx->uct_md_mkey_pack(adapter->domain, pin->handle, pin->key);
    if (status != UCS_OK) {
        ucx->uct_md_mem_dereg(adapter->domain, pin->handle);
    }
    return status;
}

static bool enter_pin(void *context, plait_pin *pin)
{
    plait_adapter *adapter = context;
    adapter->pin_status = adapter->registers ? register_pin(adapter, pin) : UCS_OK;
    return adapter->pin_status == UCS_OK;
}

static void strike_pin(void *context, plait_pin *pin)
{
    const plait_adapter *adapter = context;
    if (adapter->registers) {
        ucx->uct_md_mem_dereg(adapter->domain, pin->handle);
    }
}

/* Whether a name takes its prefix here depends on the version. */
static ucs_status_t apply(void *config, plait_tweaks tweaks)
{
    for (const plait_tweak *tweak = tweaks.at; tweak < tweaks.at + tweaks.count; tweak++) {
        char name[64];
        snprintf(name, sizeof name, "%s%s", tweak->prefix, tweak->name);
        ucs_status_t status = ucx->uct_config_modify(config, name, tweak->value);
        if (status == UCS_ERR_NO_ELEM) {
            status = ucx->uct_config_modify(config, tweak->name, tweak->value);
        }
        if (status != UCS_OK && !tweak->is_optional) {
            return status;
        }
    }
    return UCS_OK;
}

/* Leaves `*found` null if UCX has no component of that name. */
static ucs_status_t find_component(const char *name, uct_component_h *found)
{
    uct_component_h *components;
    unsigned count;
    TRY_UCX(ucx->uct_query_components(&components, &count));
    ucs_status_t refusal = UCS_OK;
    for (unsigned i = 0; i < count; i++) {
        uct_component_attr_t about = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
        ucs_status_t status = ucx->uct_component_query(components[i], &about);
        if (status != UCS_OK) {
            refusal = status;
        } else if (strcmp(about.name, name) == 0) {
            *found = components[i];
        }
    }
    ucx->uct_release_component_list(components);
    return *found != NULL ? UCS_OK : refusal;
}

static ucs_status_t open_domain(plait_adapter *adapter)
{
    uct_md_config_t *config;
    TRY_UCX(ucx->uct_md_config_read(adapter->component, NULL, NULL, &config));
    ucs_status_t status = apply(config, plait_tweaks_for_domain(&adapter->port));
    if (status == UCS_OK) {
        status =
            ucx->uct_md_open(adapter->component, adapter->port.device, config, &adapter->domain);
    }
    ucx->uct_config_release(config);
    if (status != UCS_OK) {
        adapter->domain = NULL;
        return status;
    }
    union {
        uct_md_attr_t about;
        char spare[sizeof(uct_md_attr_t) + SPARE_BYTES];
    } answer;
    TRY_UCX(ucx->uct_md_query(adapter->domain, &answer.about));
    adapter->registers = (answer.about.cap.flags & UCT_MD_FLAG_REG) != 0;
    adapter->registers_gpu_memory =
        adapter->port.fabric != PLAIT_FABRIC_TCP &&
        (answer.about.cap.reg_mem_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) != 0;
    return answer.about.rkey_packed_size <= PLAIT_KEY_BYTES ? UCS_OK : UCS_ERR_UNSUPPORTED;
}

/* Reliable connections only: a dynamically connected port could be reached by anyone. */
static ucs_status_t choose_transport(const plait_adapter *adapter, const char **chosen)
{
    static const char *const transports[] = {"rc_mlx5", "rc_verbs", "tcp"};
    uct_tl_resource_desc_t *offers;
    unsigned count;
    TRY_UCX(ucx->uct_md_query_tl_resources(adapter->domain, &offers, &count));
    *chosen = NULL;
    for (size_t rank = 0; rank < PLAIT_COUNT_OF(transports) && *chosen == NULL; rank++) {
        for (unsigned i = 0; i < count; i++) {
            if (strcmp(offers[i].tl_name, transports[rank]) == 0 &&
                strcmp(offers[i].dev_name, adapter->port.name) == 0) {
                *chosen = transports[rank];
            }
        }
    }
    ucx->uct_release_tl_resource_list(offers);
    return *chosen != NULL ? UCS_OK : UCS_ERR_NO_DEVICE;
}

static ucs_status_t open_iface(plait_adapter *adapter, const plait_settings *settings)
{
    const char *transport = NULL;
    TRY_UCX(choose_transport(adapter, &transport));
    adapter->is_mlx5 = strcmp(transport, "rc_mlx5") == 0;
    uct_iface_params_t wishes = {
        .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE |
                      UCT_IFACE_PARAM_FIELD_CPU_MASK | UCT_IFACE_PARAM_FIELD_ERR_HANDLER,
        .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
        .mode.device = {.tl_name = transport, .dev_name = adapter->port.name},
        .err_handler = plait_queues_note_failure,
    };
    uct_iface_config_t *config;
    TRY_UCX(ucx->uct_md_iface_config_read(adapter->domain, transport, NULL, NULL, &config));
    ucs_status_t status = apply(config, plait_tweaks_for_traffic(&adapter->port, settings));
    uct_iface_h iface = NULL;
    if (status == UCS_OK) {
        status = ucx->uct_iface_open(adapter->domain, adapter->worker, &wishes, config, &iface);
    }
    ucx->uct_config_release(config);
    adapter->iface = status == UCS_OK ? iface : NULL;
    return status;
}

static ucs_status_t learn_limits(plait_adapter *adapter)
{
    union {
        uct_iface_attr_t about;
        char spare[sizeof(uct_iface_attr_t) + SPARE_BYTES];
    } answer;
    const uct_iface_attr_t *about = &answer.about;
    TRY_UCX(ucx->uct_iface_query(adapter->iface, &answer.about));
    if ((about->cap.flags & NEEDED_ABILITIES) != NEEDED_ABILITIES ||
        about->cap.am.max_bcopy < LEAST_PACKET_BYTES ||
        about->cap.put.max_zcopy < PLAIT_SINK_BYTES ||
        plait_max(about->device_addr_len, about->ep_addr_len) > PLAIT_UCX_ADDRESS_BYTES) {
        return UCS_ERR_UNSUPPORTED;
    }
    adapter->short_bytes = about->cap.flags & UCT_IFACE_FLAG_AM_SHORT ? about->cap.am.max_short : 0;
    adapter->routes = (uint8_t)plait_min(plait_max(about->dev_num_paths, 1), UINT8_MAX);
    adapter->packet_bytes = about->cap.am.max_bcopy;
    return ucx->uct_iface_get_device_address(adapter->iface, (uct_device_addr_t *)adapter->address);
}

static ucs_status_t make_sink(plait_adapter *adapter)
{
    void *sink =
        mmap(NULL, SINK_MAPPING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (sink == MAP_FAILED) {
        return UCS_ERR_NO_MEMORY;
    }
    adapter->sink = sink;
    adapter->sink_pin = plait_pins_take(&adapter->pins, sink, SINK_MAPPING_BYTES);
    TRY_UCX(adapter->pin_status);
    return adapter->sink_pin != NULL ? UCS_OK : UCS_ERR_NO_MEMORY;
}

static ucs_status_t open_all(plait_adapter *adapter, const plait_settings *settings)
{
    TRY_UCX(open_domain(adapter));
    TRY_UCX(ucx->ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &adapter->async));
    TRY_UCX(ucx->uct_worker_create(adapter->async, UCS_THREAD_MODE_SERIALIZED, &adapter->worker));
    TRY_UCX(open_iface(adapter, settings));
    TRY_UCX(learn_limits(adapter));
    TRY_UCX(make_sink(adapter));
    TRY_UCX(ucx->uct_iface_event_fd_get(adapter->iface, &adapter->event_fd));
    TRY_UCX(ucx->uct_iface_set_am_handler(adapter->iface, PLAIT_PACKET_ID, plait_queues_note_packet,
                                          NULL, 0));
    uct_iface_progress_enable(adapter->iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    return UCS_OK;
}

plait_adapter *plait_adapter_open(const plait_rdma_port *port, const plait_settings *settings,
                                  bool caches, plait_text *remarks)
{
    plait_adapter *adapter = calloc(1, sizeof *adapter);
    if (adapter == NULL) {
        plait_text_add(plait_remark(remarks), "%s cannot be opened (out of memory)", port->name);
        return NULL;
    }
    adapter->port = *port;
    plait_joiner_start(&adapter->joiner);
    plait_pins_start(&adapter->pins, (plait_registrar){enter_pin, strike_pin, adapter},
                     caches ? MOST_CACHED_PINS : 0);
    plait_ucx_hush(true);
    ucs_status_t status =
        find_component(port->fabric == PLAIT_FABRIC_TCP ? "tcp" : "ib", &adapter->component);
    if (adapter->component != NULL) {
        status = open_all(adapter, settings);
    }
    plait_ucx_hush(false);
    if (adapter->component != NULL && status == UCS_OK) {
        return adapter;
    }
    plait_text_add(plait_remark(remarks), "UCX %u.%u cannot open %s (%s)", ucx->major, ucx->minor,
                   port->name,
                   status != UCS_OK ? plait_ucx_describe(status) : "it has no module for verbs");
    plait_adapter_close(adapter);
    return NULL;
}

void plait_adapter_close(plait_adapter *adapter)
{
    /* What a thread is still using stays as it is. */
    if (!plait_joiner_await_rest(&adapter->joiner)) {
        return;
    }
    plait_queues_note_joins();
    plait_ucx_hush(true);
    if (adapter->iface != NULL) {
        ucx->uct_iface_close(adapter->iface);
    }
    if (adapter->worker != NULL) {
        ucx->uct_worker_destroy(adapter->worker);
    }
    if (adapter->async != NULL) {
        ucx->ucs_async_context_destroy(adapter->async);
    }
    plait_pin_give(adapter->sink_pin);
    plait_pins_end(&adapter->pins);
    if (adapter->sink != NULL) {
        munmap(adapter->sink, SINK_MAPPING_BYTES);
    }
    if (adapter->domain != NULL) {
        ucx->uct_md_close(adapter->domain);
    }
    plait_ucx_hush(false);
    free(adapter);
}
