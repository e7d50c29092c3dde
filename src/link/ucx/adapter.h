/* One open port, as the files of link/ucx know it. */
#ifndef PLAIT_LINK_UCX_ADAPTER_H
#define PLAIT_LINK_UCX_ADAPTER_H

#include "link/ucx/joiner.h"

/* All packets have this id among UCX's active messages. */
#define PLAIT_PACKET_ID 1

struct plait_adapter {
    plait_rdma_port port;
    bool is_mlx5;
    uint8_t routes;
    bool registers; /* Over TCP, only old versions of UCX do. */
    bool registers_gpu_memory;
    bool is_used; /* It has had a queue. */

    uct_component_h component;
    uct_md_h domain;
    ucs_async_context_t *async;
    uct_worker_h worker;
    uct_iface_h iface;
    int event_fd;

    size_t short_bytes; /* The longest packets that go in a work request, and at all. */
    size_t packet_bytes;
    unsigned char address[PLAIT_UCX_ADDRESS_BYTES];

    plait_pins pins;
    ucs_status_t pin_status; /* Of the latest registration. */
    unsigned char *sink;     /* PLAIT_SINK_BYTES, and then zeros. */
    plait_pin *sink_pin;
    plait_joiner joiner;
};

/* adapter.c. The first gives null, with a remark, if UCX refuses. */
plait_adapter *plait_adapter_open(const plait_rdma_port *port, const plait_settings *settings,
                                  bool caches, plait_text *remarks);
void plait_adapter_close(plait_adapter *adapter);

/* queue.c: UCX's callbacks, and the outcomes of the joiners' work. */
ucs_status_t plait_queues_note_packet(void *unused, void *packet, size_t bytes, unsigned flags);
ucs_status_t plait_queues_note_failure(void *unused, uct_ep_h endpoint, ucs_status_t status);
void plait_queues_note_joins(void);

#endif
