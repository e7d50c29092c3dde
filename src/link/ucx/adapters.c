#include "link/ucx/adapter.h"

#include "base/error.h"
#include "base/log.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define SYSFS_FOLDER "/sys/class/infiniband"
#define DEVICE_FOLDER "/dev/infiniband"

/* UCX looks for the answers to writes only in a round in which no packet has come. */
#define MOST_ROUNDS 64

static void find_ports(const plait_settings *settings, const plait_interfaces *interfaces,
                       plait_rdma_ports *ports, plait_text *remarks)
{
    *ports = (plait_rdma_ports){0};
    if (settings->value[PLAIT_SETTING_IB_DISABLE] != 0) {
        const char *source = plait_setting_source(PLAIT_SETTING_IB_DISABLE);
        plait_text_add(remarks, "%s is set", source != NULL ? source : "PLAIT_IB_DISABLE");
        return;
    }
    if (settings->value[PLAIT_SETTING_UCX] == PLAIT_UCX_TCP) {
        plait_rdma_ports_imitate(interfaces, ports);
        return;
    }
    char filter[PLAIT_SETTING_TEXT_BYTES];
    plait_port_wishes wishes = {plait_setting_text(PLAIT_SETTING_IB_HCA, filter),
                                settings->value[PLAIT_SETTING_IB_GID_INDEX],
                                settings->value[PLAIT_SETTING_IB_GID_INDEX_FIX] != 0};
    plait_rdma_ports_find(SYSFS_FOLDER, wishes, ports, remarks);
    /* A container sees its host's cards in sysfs even if it was given none. */
    if (ports->count > 0 && access(DEVICE_FOLDER, F_OK) != 0) {
        *ports = (plait_rdma_ports){.is_amiss = filter[0] != '\0'};
        plait_text_add(plait_remark(remarks), "there is no " DEVICE_FOLDER);
    }
}

static void add(plait_adapters *adapters, plait_adapter *adapter)
{
    const plait_rdma_port *port = &adapter->port;
    plait_adapter_card *card = &adapters->cards[adapters->count];
    *card = (plait_adapter_card){.address = port->address,
                                 .prefix_bits = port->prefix_bits,
                                 .fabric = (uint8_t)port->fabric,
                                 .is_mlx5 = adapter->is_mlx5,
                                 .routes = adapter->routes,
                                 .megabits = port->megabits};
    plait_text name = plait_text_start(card->name, sizeof card->name);
    plait_text_add(&name, "%s%s", port->fabric == PLAIT_FABRIC_TCP ? "ucx-" : "", port->name);
    adapters->at[adapters->count++] = adapter;
    plait_log(PLAIT_LOG_INFO, "UCX %u.%u has opened %s at %s", plait_ucx.major, plait_ucx.minor,
              port->name, plait_ip_text(port->address).text);
}

static void open_ports(const plait_settings *settings, const plait_rdma_ports *ports,
                       plait_adapters *adapters, plait_text *remarks)
{
    char buffer[PLAIT_ERROR_BYTES / 2];
    plait_text trouble = plait_text_start(buffer, sizeof buffer);
    if (!plait_ucx_load(&trouble)) {
        plait_text_add(plait_remark(remarks), "%s", buffer);
        return;
    }
    if (plait_joins_bell() < 0) {
        plait_text_add(plait_remark(remarks), "no event descriptor can be made (%m)");
        return;
    }
    plait_ucx_hush(true);
    bool caches = plait_unmaps_watch();
    plait_ucx_hush(false);
    if (!caches) {
        plait_log(PLAIT_LOG_INFO,
                  "UCX cannot watch the process's memory, so none stays registered");
    }
    for (size_t i = 0; i < ports->count; i++) {
        plait_adapter *adapter = plait_adapter_open(&ports->at[i], settings, caches, remarks);
        if (adapter != NULL) {
            add(adapters, adapter);
        }
    }
}

/* UCX starts a thread, which must take none of the program's signals. */
static void open_with_signals_blocked(const plait_settings *settings, const plait_rdma_ports *ports,
                                      plait_adapters *adapters, plait_text *remarks)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    open_ports(settings, ports, adapters, remarks);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

plait_status plait_adapters_open(const plait_settings *settings, const plait_interfaces *interfaces,
                                 plait_adapters *adapters)
{
    *adapters = (plait_adapters){0};
    char buffer[PLAIT_ERROR_BYTES - 128];
    plait_text remarks = plait_text_start(buffer, sizeof buffer);
    plait_rdma_ports ports;
    find_ports(settings, interfaces, &ports, &remarks);
    if (ports.count > 0) {
        open_with_signals_blocked(settings, &ports, adapters, &remarks);
    }
    uint64_t choice = settings->value[PLAIT_SETTING_UCX];
    bool is_amiss = ports.is_amiss || adapters->count < ports.count;
    plait_log_level level = is_amiss ? PLAIT_LOG_WARN : PLAIT_LOG_INFO;
    if (adapters->count == 0 && choice != PLAIT_UCX_AUTO) {
        return plait_fail(PLAIT_ERR_SETTING, "PLAIT_UCX is %s, but %s",
                          choice == PLAIT_UCX_TCP ? "tcp" : "rdma", buffer);
    }
    if (adapters->count == 0) {
        plait_log(level, "data goes over TCP and not RDMA, since %s", buffer);
    } else if (remarks.length > 0) {
        plait_log(level, "RDMA: %s", buffer);
    }
    return PLAIT_OK;
}

void plait_adapters_close(plait_adapters *adapters)
{
    while (adapters->count > 0) {
        plait_adapter_close(adapters->at[--adapters->count]);
    }
}

plait_traffic plait_adapters_read_traffic(const plait_adapters *adapters, size_t index)
{
    return plait_rdma_port_read_traffic(SYSFS_FOLDER, &adapters->at[index]->port);
}

static void forget(const plait_adapters *adapters, plait_range range)
{
    for (size_t i = 0; i < adapters->count; i++) {
        plait_pins_forget(&adapters->at[i]->pins, range);
    }
}

static void forget_what_is_unmapped(const plait_adapters *adapters)
{
    plait_range range;
    while (plait_unmaps_take(&range)) {
        forget(adapters, range);
    }
}

/* The kernel would copy every registered page, or leave it out of the child. And UCX warns of any
 * fork that it has not prepared for, even where none is needed. */
void plait_adapters_begin_fork(const plait_adapters *adapters)
{
    forget(adapters, (plait_range){0, UINTPTR_MAX});
    plait_ucx_hush(true);
}

void plait_adapters_end_fork(void)
{
    plait_ucx_hush(false);
}

plait_pin *plait_adapters_pin(const plait_adapters *adapters, size_t index, const void *start,
                              size_t bytes)
{
    forget_what_is_unmapped(adapters);
    return plait_pins_take(&adapters->at[index]->pins, start, bytes);
}

static void drain(const plait_adapter *adapter)
{
    int rounds = 0;
    while (rounds < MOST_ROUNDS && plait_ucx_progress(adapter->worker) > 0) {
        rounds++;
    }
}

void plait_adapters_poll(const plait_adapters *adapters)
{
    forget_what_is_unmapped(adapters);
    plait_queues_note_joins();
    for (size_t i = 0; i < adapters->count; i++) {
        if (adapters->at[i]->is_used) {
            drain(adapters->at[i]);
        }
    }
}

/* A card signals only what it does after it was armed, so it is polled once more. */
static bool arm(const plait_adapter *adapter)
{
    unsigned events = UCT_EVENT_RECV | UCT_EVENT_SEND_COMP;
    return plait_ucx.uct_iface_event_arm(adapter->iface, events) != UCS_ERR_BUSY &&
           plait_ucx_progress(adapter->worker) == 0;
}

bool plait_adapters_arm(const plait_adapters *adapters, struct pollfd *fds, size_t *count)
{
    *count = 0;
    if (adapters->count == 0) {
        return true;
    }
    bool is_quiet = true;
    for (size_t i = 0; i < adapters->count; i++) {
        is_quiet &= arm(adapters->at[i]);
        fds[(*count)++] = (struct pollfd){adapters->at[i]->event_fd, POLLIN, 0};
    }
    fds[(*count)++] = (struct pollfd){plait_joins_bell(), POLLIN, 0};
    return is_quiet && !plait_queues_have_news();
}
