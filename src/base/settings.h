/* Every environment variable that Plait reads as a setting, declared once. The table drives
 * parsing, `plait env`, the check that ranks agree, and suggestions for misspelt names. */
#ifndef PLAIT_BASE_SETTINGS_H
#define PLAIT_BASE_SETTINGS_H

#include "base/text.h"
#include "plait.h"

/* X(ID, (aliases), KIND, choices, default, must all ranks agree?, help).
 * The variable is PLAIT_<ID>. A choice's value is its position, which the enums below name. */
/* clang-format off */
#define PLAIT_SETTINGS(X) \
    X(DEBUG, (NULL), CHOICE, "none|warn|info", "warn", false, \
      "What to print on standard error") \
    X(TIMEOUT, (NULL), DURATION, "", "10m", false, \
      "Deadline of set-up and of each call, unless the program gives one") \
    X(DIAGNOSIS, (NULL), SWITCH, "", "1", true, \
      "Watch for ranks and paths that stall or slow the job, and name them") \
    X(STATS, ("ACCL_C4_STATS_MODE"), CHOICE, "off|calls|paths", "paths", false, \
      "What to count: nothing, calls by collective, size and peer, or network paths too") \
    X(LOG_DIR, (NULL), TEXT, "", "", false, \
      "Folder for flight records and verdicts") \
    X(ALGO, (NULL), CHOICE, "auto|one-shot|two-shot", "auto", true, \
      "Algorithm of all-reduce and reduce; the result is the same") \
    X(TUNING, (NULL), TEXT, "", "", false, \
      "A table from plait tune, which must say the same on all ranks") \
    X(SIMD, (NULL), CHOICE, "auto|portable|avx2|avx512|neon", "auto", false, \
      "Instructions for reductions on the host; the result is the same") \
    X(STORES, (NULL), CHOICE, "auto|plain|streaming", "auto", false, \
      "How to write shared memory; auto streams to distant readers, except on Intel") \
    X(PROGRESS_THREAD, ("TORCH_UCC_THREAD_ENABLE"), SWITCH, "", "1", false, \
      "Move host calls on in the background; without it they move only in waits and tests") \
    X(EXACT, (NULL), SWITCH, "", "0", true, \
      "Give the same bits however the ranks are spread over hosts") \
    X(COMM_ID, ("NCCL_COMM_ID"), PLACE, "", "", false, \
      "Where the ranks meet: host:port, file:PATH, or an id in hex") \
    X(SECRET, (NULL), SECRET, "", "", false, \
      "What admits a process to a job that meets at a host and port") \
    X(JOIN_AT, (NULL), TEXT, "", "", true, \
      "Where newcomers wait to join the running job: file:PATH, host:port or store") \
    X(NEWCOMER, (NULL), SWITCH, "", "0", false, \
      "Join a running job at PLAIT_JOIN_AT, whatever the launcher's variables say") \
    X(HOST_ID, ("NCCL_HOSTID"), TEXT, "", "", false, \
      "Ranks that differ in this never share memory") \
    X(SHM_DISABLE, ("NCCL_SHM_DISABLE", "TORCH_UCC_TLS"), SWITCH, "", "0", false, \
      "Reach other processes over the network, even on this host") \
    X(SOCKET_IFNAME, ("NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME"), TEXT, "", "", false, \
      "Network interfaces to use, by prefix; ^ excludes, = matches whole names") \
    X(SOCKET_FAMILY, ("NCCL_SOCKET_FAMILY"), CHOICE, "auto|AF_INET|AF_INET6", "auto", false, \
      "Use only IPv4 or only IPv6") \
    X(PORT_RANGE, (NULL), PORTS, "", "any", false, \
      "Ports on which to listen, such as 40000-40099") \
    X(MULTIPATH, (NULL), SWITCH, "", "1", true, \
      "Use all network paths to a peer at once") \
    X(CONNECTIONS, (NULL), NUMBER, "1-32", "auto", false, \
      "TCP connections on each path") \
    X(CHECKSUM, (NULL), SWITCH, "", "0", true, \
      "Check data that crosses the network, and send it again if it is corrupt") \
    X(UCX, (NULL), CHOICE, "auto|rdma|tcp", "auto", false, \
      "auto uses RDMA where it works, and rdma insists on it; tcp takes UCX's own TCP in its place") \
    X(IB_DISABLE, ("NCCL_IB_DISABLE"), SWITCH, "", "0", false, \
      "Keep Plait's links off RDMA, and never load UCX") \
    X(IB_HCA, ("NCCL_IB_HCA"), TEXT, "", "", false, \
      "RDMA devices to use, by prefix and :port; ^ excludes, = matches whole names") \
    X(IB_GID_INDEX, ("NCCL_IB_GID_INDEX"), NUMBER, "0-255", "auto", false, \
      "Entry of a RoCE port's GID table to use") \
    X(IB_GID_INDEX_FIX, ("ACCL_IB_GID_INDEX_FIX"), SWITCH, "", "0", false, \
      "Take a better entry where that one is empty or wrong") \
    X(IB_TC, ("NCCL_IB_TC"), NUMBER, "0-255", "auto", false, \
      "Traffic class of RDMA packets") \
    X(IB_SL, ("NCCL_IB_SL"), NUMBER, "0-15", "auto", false, \
      "Service level of RDMA packets") \
    X(IB_TIMEOUT, ("NCCL_IB_TIMEOUT"), NUMBER, "0-2147483647", "auto", false, \
      "An RDMA device repeats a packet after 4.096 us times 2 to this power") \
    X(IB_QPS_PER_CONNECTION, ("NCCL_IB_QPS_PER_CONNECTION"), NUMBER, "0-2147483647", "auto", false, \
      "Queue pairs on each RDMA path; more than 32 count as 32") \
    X(IB_SPLIT_DATA_NUM, ("ACCL_IB_SPLIT_DATA_NUM"), NUMBER, "0-2147483647", "auto", false, \
      "Pieces into which a message is cut for RDMA") \
    X(IB_QPS_LOAD_BALANCE, ("ACCL_IB_QPS_LOAD_BALANCE"), SWITCH, "", "1", false, \
      "Share pieces between RDMA paths by their measured rates, not evenly") \
    X(GPU_ENGINE, (NULL), CHOICE, "auto|plait|nvidia", "auto", true, \
      "Whose kernels run GPU calls; auto picks NVIDIA's NCCL if each rank has its own GPU") \
    X(NCCL_LIBRARY, (NULL), TEXT, "", "", false, \
      "Path of NVIDIA's libnccl.so.2, in place of the search for it") \
    X(DISABLE, (NULL), SWITCH, "", "0", false, \
      "Have the drop-in hand every call to NVIDIA's NCCL, and leave Gloo in place") \
    X(CUDA_MAX_BLOCKS, ("NCCL_MAX_CTAS", "NCCL_MAX_NCHANNELS"), COUNT, "", "0", true, \
      "Most thread blocks that a rank's kernel takes; 0 lets Plait choose") \
    X(CUDA_WAIT, (NULL), CHOICE, "auto|spin|stream", "auto", true, \
      "Whether kernels or streams wait for peers; auto picks streams for time-sliced processes") \
    X(CUDA_P2P_DISABLE, ("NCCL_P2P_DISABLE"), SWITCH, "", "0", true, \
      "Go through pinned host memory, as GPUs without peer access do") \
    X(REPLACE_GLOO, (NULL), SWITCH, "", "0", false, \
      "Have the Python package serve PyTorch's backend gloo")
/* clang-format on */

typedef enum plait_setting {
#define PLAIT_SETTING_ID(id, ...) PLAIT_SETTING_##id,
    PLAIT_SETTINGS(PLAIT_SETTING_ID)
#undef PLAIT_SETTING_ID
    PLAIT_SETTING_COUNT
} plait_setting;

typedef enum plait_stats_choice {
    PLAIT_STATS_OFF,
    PLAIT_STATS_CALLS,
    PLAIT_STATS_PATHS
} plait_stats_choice;

typedef enum plait_algo_choice {
    PLAIT_ALGO_AUTO,
    PLAIT_ALGO_ONE_SHOT,
    PLAIT_ALGO_TWO_SHOT
} plait_algo_choice;

typedef enum plait_simd {
    PLAIT_SIMD_AUTO,
    PLAIT_SIMD_PORTABLE,
    PLAIT_SIMD_AVX2,
    PLAIT_SIMD_AVX512,
    PLAIT_SIMD_NEON
} plait_simd;

typedef enum plait_stores_choice {
    PLAIT_STORES_AUTO,
    PLAIT_STORES_PLAIN,
    PLAIT_STORES_STREAMING
} plait_stores_choice;

typedef enum plait_gpu_engine_choice {
    PLAIT_GPU_ENGINE_AUTO,
    PLAIT_GPU_ENGINE_PLAIT,
    PLAIT_GPU_ENGINE_NVIDIA
} plait_gpu_engine_choice;

typedef enum plait_cuda_wait_choice {
    PLAIT_CUDA_WAIT_AUTO,
    PLAIT_CUDA_WAIT_SPIN,
    PLAIT_CUDA_WAIT_STREAM
} plait_cuda_wait_choice;

typedef enum plait_family_choice {
    PLAIT_FAMILY_AUTO,
    PLAIT_FAMILY_IPV4,
    PLAIT_FAMILY_IPV6
} plait_family_choice;

typedef enum plait_ucx_choice {
    PLAIT_UCX_AUTO,
    PLAIT_UCX_RDMA,
    PLAIT_UCX_TCP
} plait_ucx_choice;

#define PLAIT_NUMBER_AUTO UINT64_MAX

typedef enum plait_setting_kind {
    PLAIT_KIND_CHOICE,   /* One of the words, in any letter case. */
    PLAIT_KIND_SWITCH,   /* 0 or 1; also off/on, false/true, no/yes. */
    PLAIT_KIND_COUNT,    /* A whole number up to INT32_MAX; auto and -1 are 0. */
    PLAIT_KIND_NUMBER,   /* In the range that stands for the choices, or PLAIT_NUMBER_AUTO. */
    PLAIT_KIND_DURATION, /* A number with ms, s, m or h; seconds if bare. Kept in nanoseconds. */
    PLAIT_KIND_PORTS,    /* FIRST-LAST, one port, or "any". See plait_ports_from(). */

    /* Values travel to other ranks, so these three keep only whether they are set. */
    PLAIT_KIND_TEXT,
    PLAIT_KIND_PLACE, /* Text that is shown only if it has a colon: an id holds a secret. */
    PLAIT_KIND_SECRET /* Text that is never shown. */
} plait_setting_kind;

#define PLAIT_MOST_ALIASES 2

typedef struct plait_setting_info {
    const char *name;
    const char *aliases[PLAIT_MOST_ALIASES + 1]; /* Ends with null. */
    plait_setting_kind kind;
    const char *choices;
    const char *fallback;
    bool must_agree;
    const char *help;
} plait_setting_info;

extern const plait_setting_info plait_setting_table[PLAIT_SETTING_COUNT];

typedef struct plait_settings {
    uint64_t value[PLAIT_SETTING_COUNT];
} plait_settings;

/* Both are 0 for any port. */
typedef struct plait_ports {
    uint16_t first;
    uint16_t last;
} plait_ports;

static inline plait_ports plait_ports_from(uint64_t value)
{
    plait_ports ports = {(uint16_t)(value >> 16), (uint16_t)value};
    return ports;
}

/* The variable that gives a setting its value: its own, else its first alias that is set, else null
 * for the default. A variable that is empty counts as unset. */
const char *plait_setting_source(plait_setting setting);

/* Reads one setting, or all, from the environment. A bad value is an error naming the variable. */
plait_status plait_setting_read(plait_setting setting, uint64_t *value);
plait_status plait_settings_read(plait_settings *settings);

/* Whether a switch with this text, as a user would write it, is on. */
bool plait_switch_is_on(const char *text);

/* Reads a text from the environment into `buffer`, and returns that. It is "" if unset. */
#define PLAIT_SETTING_TEXT_BYTES 1024
const char *plait_setting_text(plait_setting setting, char buffer[PLAIT_SETTING_TEXT_BYTES]);

/* The same for any variable, such as a launcher's; `name` may be null. A long value is cut. */
const char *plait_variable_text(const char *name, char buffer[PLAIT_SETTING_TEXT_BYTES]);

/* Adds a value as a user would write it. A text is this process's own. */
void plait_setting_describe(plait_setting setting, uint64_t value, plait_text *text);

/* Calls `found` for each variable in the environment that starts with PLAIT_, in any letter case,
 * and is no setting. `suggestion` is the setting that was probably meant, or null. */
typedef void plait_unknown_setting_fn(const char *name, const char *suggestion, void *context);
void plait_settings_find_unknown(plait_unknown_setting_fn *found, void *context);

#endif
