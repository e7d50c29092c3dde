#include "launch/binding.h"

#include "common/parse.h"

#include <hwloc.h>

plait_status launch_parse_bind(const char *text, launch_bind *bind)
{
    static const char *const words[] = {"none", "core", "numa", "auto", NULL};
    int position = 0;
    PLAIT_TRY(cli_parse_word("--bind", text, words, &position));
    *bind = (launch_bind)position;
    return PLAIT_OK;
}

static plait_status load_allowed_part(hwloc_topology_t topology)
{
    hwloc_bitmap_t allowed = hwloc_bitmap_alloc();
    bool loaded =
        allowed != NULL && hwloc_topology_load(topology) == 0 &&
        hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_PROCESS) == 0 &&
        hwloc_topology_restrict(topology, allowed, HWLOC_RESTRICT_FLAG_REMOVE_CPULESS) == 0;
    plait_status status = loaded ? PLAIT_OK : plait_fail_errno("cannot read this host's topology");
    hwloc_bitmap_free(allowed);
    return status;
}

/* Some virtual machines report hardware threads but no cores. */
static int core_depth(hwloc_topology_t topology)
{
    return hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
}

static int core_count(hwloc_topology_t topology)
{
    return (int)hwloc_get_nbobjs_by_depth(topology, core_depth(topology));
}

plait_status binding_open(launch_bind kind, int ranks, launch_binding *binding)
{
    *binding = (launch_binding){.kind = kind, .ranks = ranks};
    if (kind == LAUNCH_BIND_NONE) {
        return PLAIT_OK;
    }
    if (hwloc_topology_init(&binding->topology) != 0) {
        return plait_fail_memory("the topology");
    }
    plait_status status = load_allowed_part(binding->topology);
    if (status != PLAIT_OK || (kind == LAUNCH_BIND_AUTO && ranks > core_count(binding->topology))) {
        binding_close(binding);
    }
    return status;
}

void binding_close(launch_binding *binding)
{
    if (binding->topology != NULL) {
        hwloc_topology_destroy(binding->topology);
        binding->topology = NULL;
    }
}

/* Neighbouring ranks share a node, and the nodes get equal numbers of ranks. */
static hwloc_obj_t place_of(const launch_binding *binding, int rank)
{
    hwloc_topology_t topology = binding->topology;
    if (binding->kind == LAUNCH_BIND_NUMA) {
        int nodes = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE);
        return hwloc_get_obj_by_type(topology, HWLOC_OBJ_NUMANODE,
                                     (unsigned)(rank * nodes / binding->ranks));
    }
    return hwloc_get_obj_by_depth(topology, core_depth(topology),
                                  (unsigned)(rank % core_count(topology)));
}

plait_status binding_apply(const launch_binding *binding, int rank)
{
    if (binding->topology == NULL) {
        return PLAIT_OK;
    }
    hwloc_obj_t place = place_of(binding, rank);
    if (hwloc_set_cpubind(binding->topology, place->cpuset, HWLOC_CPUBIND_PROCESS) != 0) {
        return plait_fail_errno("cannot bind rank %d to %s %u", rank,
                                hwloc_obj_type_string(place->type), place->os_index);
    }
    return PLAIT_OK;
}
