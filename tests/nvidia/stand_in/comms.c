/* Communicators, and a few of the functions that only NVIDIA's library has. */
#include "stand_in.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FREEING_US 30000

static struct ncclComm *_Atomic all_comms;

static pid_t owner;

void insist(bool holds, const char *reason)
{
    if (!holds) {
        fprintf(stderr, "stand-in: NVIDIA's NCCL could crash here, since %s\n", reason);
        abort();
    }
}

bool is_set(const char *variable, const char *value)
{
    const char *given = getenv(variable);
    return given != NULL && strcmp(given, value) == 0;
}

static int number_in(const char *variable, int usual)
{
    const char *given = getenv(variable);
    return given != NULL ? (int)strtol(given, NULL, 10) : usual;
}

void *must_alloc(size_t bytes)
{
    void *memory = calloc(1, bytes + 1);
    if (memory == NULL) {
        abort();
    }
    return memory;
}

EXPORTED ncclResult_t ncclGetVersion(int *version)
{
    *version = number_in("STAND_IN_VERSION", 22809);
    return ncclSuccess;
}

EXPORTED const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclSuccess ? "no error" : "an error of the stand-in's";
}

EXPORTED const char *ncclGetLastError(ncclComm_t comm)
{
    return "its last warning";
}

EXPORTED ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    int fd = memfd_create("stand-in", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, sizeof(shared_state)) != 0) {
        return ncclSystemError;
    }
    memcpy(id->internal, &fd, sizeof fd);
    snprintf(id->internal + sizeof fd, sizeof id->internal - sizeof fd, "/proc/%d/fd/%d", getpid(),
             fd);
    return ncclSuccess;
}

static shared_state *meet(const ncclUniqueId *id, int rank, int size)
{
    int fd = open(id->internal + sizeof fd, O_RDWR | O_CLOEXEC);
    shared_state *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED) {
        return NULL;
    }
    close(fd);
    if (is_set("STAND_IN_INIT", "freezes")) {
        raise(SIGSTOP);
    }
    while (is_set("STAND_IN_INIT", "dies")) {
        if (shared->joined == size - 1) {
            raise(SIGKILL);
        }
        usleep(1000);
    }
    for (shared->joined++; shared->joined < size || is_set("STAND_IN_INIT", "hangs");) {
        usleep(1000);
    }
    if (rank == 0) {
        memcpy(&fd, id->internal, sizeof fd);
        close(fd);
    }
    return shared;
}

static atomic_bool is_torn_down;

static void tear_down(void)
{
    is_torn_down = true;
    for (ncclComm_t comm = all_comms; comm != NULL && getpid() == owner; comm = comm->next) {
        insist(!comm->is_ending || comm->is_freed || comm->graphs > 0,
               "the process exits while a communicator is being freed");
    }
}

EXPORTED ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank,
                                             ncclConfig_t *config)
{
    CUcontext context = NULL;
    cuCtxGetCurrent(&context);
    if (config->magic != NCCL_API_MAGIC || config->blocking != 1 || size > MOST_RANKS ||
        config->size < offsetof(ncclConfig_t, trafficClass) || context == NULL) {
        return ncclInvalidArgument;
    }
    shared_state *shared = is_set("STAND_IN_INIT", "fails") ? NULL : meet(&id, rank, size);
    if (shared == NULL) {
        return ncclSystemError;
    }
    const char *plugin = getenv("NCCL_NET_PLUGIN");
    const char *network = getenv("NCCL_NET") != NULL ? getenv("NCCL_NET") : config->netName;
    if (is_set("NCCL_DEBUG", "INFO") && getenv("NCCL_DEBUG_FILE") == NULL) {
        fprintf(stderr, "stand-in: rank %d has the plugin %s, the network %s and %d blocks\n", rank,
                plugin ? plugin : "unset", network ? network : "unset", config->maxCTAs);
    }
    *comm = must_alloc(sizeof **comm);
    **comm = (struct ncclComm){.rank = rank, .size = size, .shared = shared};
    (*comm)->next = atomic_exchange(&all_comms, *comm);
    if ((*comm)->next == NULL) {
        owner = getpid();
        atexit(tear_down);
    }
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state)
{
    insist(!comm->is_freed, "a communicator that is freed is asked for its error");
    *state = is_set("STAND_IN_STATE", "broken") ? ncclRemoteError : ncclSuccess;
    return ncclSuccess;
}

void free_comm(ncclComm_t comm)
{
    comm->is_ending = true;
    while (comm->graphs > 0) {
        usleep(1000);
    }
    insist(!is_torn_down, "a communicator is freed after the library is torn down");
    usleep(FREEING_US);
    sleep((unsigned)number_in("STAND_IN_FREEING_S", 0));
    insist(!atomic_exchange(&comm->is_freed, true), "a communicator is freed twice");
}

/* The drop-in's function of that name would refuse this communicator. */
EXPORTED ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    ncclResult_t state;
    if (ncclCommGetAsyncError(comm, &state) != ncclSuccess) {
        abort();
    }
    return end_comm(comm);
}

EXPORTED ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    comm->is_aborted = true;
    return end_comm(comm);
}

EXPORTED ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *scalar, ncclDataType_t type,
                                               ncclScalarResidence_t residence, ncclComm_t comm)
{
    comm->factor = 0;
    comm->factor_on_gpu = residence == ncclScalarDevice ? scalar : NULL;
    if (residence == ncclScalarHostImmediate) {
        memcpy(&comm->factor, scalar, size_of_type(type));
    }
    *op = ncclNumOps;
    return ncclSuccess;
}

EXPORTED ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm)
{
    return op == ncclNumOps ? ncclSuccess : ncclInvalidArgument;
}

/* ---- What the drop-in passes on ---- */

EXPORTED ncclResult_t ncclCommQueryProperties(ncclComm_t comm, ncclCommProperties_t *properties)
{
    properties->rank = comm->rank;
    properties->deviceApiSupport = true;
    return ncclSuccess;
}

EXPORTED ncclTeam_t ncclTeamLsa(ncclComm_t comm)
{
    return (ncclTeam_t){comm->size, comm->rank, 1};
}

/* Only its own memory will do for a window, and it has one buffer. */
static _Atomic CUdeviceptr own_memory;

EXPORTED ncclResult_t ncclMemAlloc(void **buffer, size_t bytes)
{
    cuMemAlloc((CUdeviceptr *)buffer, bytes);
    own_memory = (CUdeviceptr)*buffer;
    return ncclSuccess;
}

EXPORTED ncclResult_t ncclMemFree(void *buffer)
{
    bool is_own = atomic_exchange(&own_memory, 0) == (CUdeviceptr)buffer;
    return is_own && cuMemFree((CUdeviceptr)buffer) == 0 ? ncclSuccess : ncclInvalidArgument;
}

EXPORTED ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *buffer, size_t bytes,
                                             ncclWindow_t *window, int flags)
{
    *window = buffer;
    return (CUdeviceptr)buffer == own_memory ? ncclSuccess : ncclInvalidArgument;
}

EXPORTED ncclResult_t ncclGetPeerDevicePointer(ncclWindow_t window, size_t offset, int peer,
                                               void **address)
{
    *address = (char *)window + offset;
    return ncclSuccess;
}
