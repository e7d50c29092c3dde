#include "engine/nvidia/network.h"

#include "base/settings.h"
#include "engine/nvidia/search.h"
#include "engine/nvidia/variables.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PLUGIN "libnccl-net-plait.so"
#define VENDORS_PLUGIN "libnccl-net.so"
#define LONGEST_PLUGIN_PATH 254

/* As NCCL reads its own. */
static bool is_on(const char *name)
{
    char value[PLAIT_NCCL_VALUE_BYTES];
    return strtol(plait_nccl_read_variable(name, value), NULL, 0) != 0;
}

/* ---- The machine ---- */

static bool lists_any(const char *folder)
{
    DIR *listing = opendir(folder);
    if (listing == NULL) {
        return false;
    }
    const struct dirent *entry;
    while ((entry = readdir(listing)) != NULL && entry->d_name[0] == '.') {
    }
    bool has_entry = entry != NULL;
    closedir(listing);
    return has_entry;
}

/* NCCL would load it next, so it stays. */
static bool has_vendors_plugin(void)
{
    bool is_there = plait_load_as_named(VENDORS_PLUGIN, RTLD_LAZY | RTLD_LOCAL) != NULL;
    (void)dlerror();
    return is_there;
}

plait_nccl_surroundings plait_nccl_look_around(const char *cards)
{
    char plugin[PLAIT_NCCL_VALUE_BYTES];
    char network[PLAIT_NCCL_VALUE_BYTES];
    char balance[PLAIT_NCCL_VALUE_BYTES];
    bool names_plugin = plait_nccl_read_variable("NCCL_NET_PLUGIN", plugin)[0] != '\0';
    return (plait_nccl_surroundings){
        .is_asked =
            plait_switch_is_on(plait_nccl_read_variable("ACCL_IB_QPS_LOAD_BALANCE", balance)),
        .names_ours = strcmp(plugin, "plait") == 0 || strcmp(basename(plugin), PLUGIN) == 0,
        .user_has_chosen = names_plugin || plait_nccl_read_variable("NCCL_NET", network)[0] != '\0',
        .has_vendors_plugin = !names_plugin && has_vendors_plugin(),
        .has_rdma = !is_on("NCCL_IB_DISABLE") && lists_any(cards),
    };
}

/* ---- The choice ---- */

plait_nccl_network plait_nccl_choose_network(plait_nccl_surroundings found)
{
    if (found.names_ours) {
        return (plait_nccl_network){true, found.is_asked, true, "Plait's, as NCCL_NET_PLUGIN says"};
    }
    if (found.is_asked) {
        return (plait_nccl_network){true, true,
                                    .reason = "Plait's, as ACCL_IB_QPS_LOAD_BALANCE asks"};
    }
    if (found.user_has_chosen) {
        return (plait_nccl_network){.reason = "as NCCL_NET_PLUGIN or NCCL_NET says"};
    }
    if (found.has_vendors_plugin) {
        return (plait_nccl_network){.reason = "that of " VENDORS_PLUGIN};
    }
    if (found.has_rdma) {
        return (plait_nccl_network){.reason = "NCCL's own, since this host has RDMA"};
    }
    return (plait_nccl_network){true, .reason = "Plait's, in place of NCCL's sockets"};
}

static plait_nccl_network settled;

/* It lies beside this library. */
static bool find_plugin(char path[PATH_MAX])
{
    Dl_info own;
    if (dladdr(&settled, &own) == 0 || realpath(own.dli_fname, path) == NULL) {
        return false;
    }
    char *name = strrchr(path, '/') + 1;
    size_t room = PATH_MAX - (size_t)(name - path);
    return (size_t)snprintf(name, room, PLUGIN) < room && access(path, R_OK) == 0;
}

/* NCCL takes the variable for a list, and passes over a name that is long. */
static bool name_plugin(void)
{
    char path[PATH_MAX];
    return find_plugin(path) && strlen(path) <= LONGEST_PLUGIN_PATH && strchr(path, ',') == NULL &&
           setenv("NCCL_NET_PLUGIN", path, 1) == 0;
}

static void settle(void)
{
    settled = plait_nccl_choose_network(plait_nccl_look_around("/sys/class/infiniband"));
    if (settled.has_plugin && !settled.is_named_already && !name_plugin()) {
        settled.has_plugin = false;
        settled.reason = "NCCL's own, since " PLUGIN " is not beside libplait, on a path that "
                         "NCCL takes";
    }
    /* NCCL would pass over a plugin that has another name than this gives. */
    char network[PLAIT_NCCL_VALUE_BYTES];
    if (settled.has_plugin && settled.is_asked &&
        plait_nccl_read_variable("NCCL_NET", network)[0] != '\0') {
        setenv("NCCL_NET", "plait", 1);
    }
}

plait_nccl_network plait_nccl_settle_network(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, settle);
    return settled;
}
