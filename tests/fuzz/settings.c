/* The environment, with a variable on each line of the input; and nccl.conf. */
#include "fuzz/fuzz.h"

#include "engine/nvidia/variables.h"
#include "link/ip/interfaces.h"
#include "nccl/conf.h"
#include "rendezvous/launcher.h"
#include "rendezvous/names.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_VARIABLES 64
#define LONGEST_BYTES (2 * PLAIT_KIB)

void __wrap_plait_own_host_name(char name[PLAIT_HOST_NAME_BYTES]);
bool __wrap_plait_pmix_first_host(char name[PLAIT_HOST_NAME_BYTES]);
int __wrap_setenv(const char *name, const char *value, int overwrites);

void __wrap_plait_own_host_name(char name[PLAIT_HOST_NAME_BYTES])
{
    snprintf(name, PLAIT_HOST_NAME_BYTES, "train-1.pods");
}

bool __wrap_plait_pmix_first_host(char name[PLAIT_HOST_NAME_BYTES])
{
    name[0] = '\0';
    return false;
}

/* libc would keep every value for good. */
int __wrap_setenv(const char *name, const char *value, int overwrites)
{
    FUZZ_REQUIRE(name[0] != '\0' && strchr(name, '=') == NULL && !overwrites);
    FUZZ_REQUIRE(strchr(value, '\n') == NULL);
    return 0;
}

/* ---- The environment ------------------------------------------------------------------------ */

static void note_unknown(const char *name, const char *suggestion, void *context)
{
    (void)context;
    FUZZ_REQUIRE(suggestion == NULL || strcmp(name, suggestion) != 0);
}

static void read_setting(plait_setting setting)
{
    uint64_t value = 0;
    char words[PLAIT_SETTING_TEXT_BYTES];
    plait_text text = plait_text_start(words, sizeof words);
    if (plait_setting_read(setting, &value) == PLAIT_OK) {
        plait_setting_describe(setting, value, &text);
    } else {
        FUZZ_REQUIRE(plait_setting_source(setting) != NULL);
    }
}

static void read_environment(void)
{
    for (int setting = 0; setting < PLAIT_SETTING_COUNT; setting++) {
        read_setting((plait_setting)setting);
    }
    plait_settings_find_unknown(note_unknown, NULL);
    char filter[PLAIT_SETTING_TEXT_BYTES];
    plait_filter_admits(plait_setting_text(PLAIT_SETTING_SOCKET_IFNAME, filter), "eth0");
    plait_settings settings;
    plait_launch launch;
    if (plait_settings_read(&settings) == PLAIT_OK &&
        plait_launch_read(&settings, &launch) == PLAIT_OK) {
        FUZZ_REQUIRE(launch.rank >= 0 && launch.rank < launch.size);
        FUZZ_REQUIRE(launch.size <= PLAIT_MAX_RANKS);
        FUZZ_REQUIRE(launch.place.venue.host.port_count <= PLAIT_VENUE_PORTS);
    }
}

static void run_settings(fuzz_input input)
{
    char *text = fuzz_text(input);
    char *variables[MOST_VARIABLES + 1] = {NULL};
    char *rest = text;
    for (int count = 0; count < MOST_VARIABLES && rest != NULL; count++) {
        variables[count] = strsep(&rest, "\n");
    }
    char **before = environ;
    environ = variables;
    read_environment();
    environ = before;
    free(text);
}

static void seed_settings(fuzz_sow *sow)
{
    static const char *const texts[] = {
        "PLAIT_TIMEOUT=1.5 m\nPLAIT_PORT_RANGE=40000-40099\nPLAIT_ALGO=two-shot\nPLAIT_EXACT=on\n"
        "NCCL_IB_GID_INDEX=0x3\nPLAIT_CONNECTIONS=4\nPLAIT_TIMEOTU=1\nplait_debug=info",
        "NCCL_SOCKET_IFNAME=^=docker0,lo\nTORCH_UCC_TLS=ucp,nccl\nACCL_C4_STATS_MODE=qp",
        "RANK=1\nWORLD_SIZE=4\nLOCAL_WORLD_SIZE=2\nMASTER_ADDR=[::1]\nMASTER_PORT=65530",
        "RANK=0\nWORLD_SIZE=2\nPLAIT_COMM_ID=node1:4000\nPLAIT_SECRET=sesame",
        "SLURM_PROCID=2\nSLURM_STEP_NUM_TASKS=8\nSLURM_STEP_NUM_NODES=2\nSLURM_JOB_ID=7\n"
        "SLURM_STEP_NODELIST=gpu[01-02]\nPLAIT_PORT_RANGE=65534-65535",
        "OMPI_COMM_WORLD_RANK=1\nOMPI_COMM_WORLD_SIZE=2\nOMPI_COMM_WORLD_LOCAL_SIZE=2\n"
        "PMIX_NAMESPACE=1",
        "JOB_COMPLETION_INDEX=1\nWORLD_SIZE=2",
        NULL,
    };
    fuzz_sow_texts(sow, texts);
    for (int setting = 0; setting < PLAIT_SETTING_COUNT; setting += 2) {
        const plait_setting_info *info = &plait_setting_table[setting];
        char line[128];
        int bytes = snprintf(line, sizeof line, "%s=%s", info->name, info->fallback);
        sow(line, (size_t)bytes);
    }
}

const fuzz_target fuzz_settings = {"settings", run_settings, seed_settings, LONGEST_BYTES, 2000};

/* ---- nccl.conf ------------------------------------------------------------------------------ */

/* No /etc/nccl.conf has it, so any value comes from the input. */
#define SOUGHT_VARIABLE "NCCL_SOUGHT"

static void read_as_nccl_does(fuzz_input file)
{
    char value[PLAIT_NCCL_VALUE_BYTES];
    plait_nccl_read_variable(SOUGHT_VARIABLE, value);
    FUZZ_REQUIRE(strpbrk(value, " \t\r\n") == NULL);
    FUZZ_REQUIRE(value[0] == '\0' || memmem(file.start, file.bytes, value, strlen(value)) != NULL);
}

static void run_conf(fuzz_input input)
{
    char chosen[64];
    snprintf(chosen, sizeof chosen, "NCCL_CONF_FILE=%s", fuzz_file(input));
    char **before = environ;
    environ = (char *[]){chosen, "PLAIT_DEBUG=none", NULL};
    dropin_conf_load(NULL, NULL);
    read_as_nccl_does(input);
    environ = before;
}

static void seed_conf(fuzz_sow *sow)
{
    static const char *const texts[] = {
        "\xef\xbb\xbfNCCL_DEBUG=INFO\r\n# a comment\n\nNCCL_MAX_CTAS = 4 # ours\n",
        " NCCL_SOCKET_IFNAME=\"^docker0\" # quoted\nNCCL_HOSTID='a b'\nno assignment",
        "NCCL_SOUGHT_NOT=1\n#NCCL_SOUGHT=2\nNCCL_SOUGHT=plait # ours\r\nNCCL_SOUGHT=4",
        NULL,
    };
    fuzz_sow_texts(sow, texts);
}

const fuzz_target fuzz_conf = {"conf", run_conf, seed_conf, LONGEST_BYTES, 1500};
