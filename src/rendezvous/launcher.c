/* Reads a rank's seat from the variables that its launcher set. */
#include "base/error.h"
#include "base/system.h"
#include "rendezvous/venue.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

typedef struct launcher {
    const char *rank;
    const char *size;
    const char *local_size; /* These two tell whether the job spans hosts. */
    const char *hosts;
    const char *job[5];     /* Together they tell this job from others on the host. */
    const char *job_socket; /* So does the process at the other end of this descriptor. */
} launcher;

/* Launchers nest, as torchrun does under srun, so the innermost kind comes first. */
static const launcher launchers[] = {
    {.rank = "RANK",
     .size = "WORLD_SIZE",
     .local_size = "LOCAL_WORLD_SIZE",
     .job = {"MASTER_PORT", "MASTER_ADDR", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"}},
    {.rank = "OMPI_COMM_WORLD_RANK",
     .size = "OMPI_COMM_WORLD_SIZE",
     .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE",
     .job = {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMIX_SERVER_TMPDIR"}},
    {.rank = "PMI_RANK",
     .size = "PMI_SIZE",
     .local_size = "MPI_LOCALNRANKS",
     .job = {"PMI_JOBID", "PMI_PORT", "PMI_KVSNAME"},
     .job_socket = "PMI_FD"},
    /* A batch script has SLURM_PROCID and SLURM_NTASKS too, but only srun makes a step. */
    {.rank = "SLURM_PROCID",
     .size = "SLURM_STEP_NUM_TASKS",
     .hosts = "SLURM_STEP_NUM_NODES",
     .job = {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"}},
};

static const char *variable(const char *name)
{
    const char *value = name != NULL ? getenv(name) : NULL;
    return value != NULL && value[0] != '\0' ? value : NULL;
}

/* Leaves `*number` as it is if the variable is not set. */
static plait_status read_number(const char *name, int least, int most, int *number)
{
    const char *text = variable(name);
    if (text == NULL) {
        return PLAIT_OK;
    }
    char *end = NULL;
    errno = 0;
    long value = strtol(text, &end, 10);
    if (errno != 0 || *end != '\0' || value < least || value > most) {
        return plait_fail(PLAIT_ERR_SETTING, "%s=\"%.64s\" is not a whole number from %d to %d",
                          name, text, least, most);
    }
    *number = (int)value;
    return PLAIT_OK;
}

static plait_status read_place(const launcher *kind, plait_seat *seat)
{
    PLAIT_TRY(read_number(kind->size, 1, PLAIT_MAX_RANKS, &seat->size));
    if (variable(kind->rank) == NULL && seat->size > 1) {
        return plait_fail(PLAIT_ERR_SETTING, "%s is set but %s is not", kind->size, kind->rank);
    }
    PLAIT_TRY(read_number(kind->rank, 0, seat->size - 1, &seat->rank));
    int local_size = seat->size;
    int hosts = 1;
    PLAIT_TRY(read_number(kind->local_size, 1, INT32_MAX, &local_size));
    PLAIT_TRY(read_number(kind->hosts, 1, INT32_MAX, &hosts));
    if (local_size < seat->size || hosts > 1) {
        return plait_fail(PLAIT_ERR_UNSUPPORTED,
                          "%s shows that the job spans hosts, and all ranks must be on one",
                          hosts > 1 ? kind->hosts : kind->local_size);
    }
    return PLAIT_OK;
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
    for (; text != NULL && *text != '\0'; text++) {
        hash = plait_mix(hash, (unsigned char)*text);
    }
    return plait_mix(hash, 0);
}

/* 0 if the variable names no socket. */
static pid_t process_behind(const char *socket_variable)
{
    int fd = -1;
    struct ucred other;
    socklen_t length = sizeof other;
    if (read_number(socket_variable, 0, INT32_MAX, &fd) != PLAIT_OK || fd < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &length) != 0) {
        return 0;
    }
    return other.pid;
}

static plait_status identify_job(const launcher *kind, uint64_t *identity)
{
    pid_t server = process_behind(kind->job_socket);
    bool identified = server != 0;
    uint64_t hash = plait_mix(geteuid(), (uint64_t)server);
    for (size_t i = 0; i < PLAIT_COUNT_OF(kind->job); i++) {
        const char *value = variable(kind->job[i]);
        identified = identified || value != NULL;
        hash = mix_text(hash, value);
    }
    if (!identified) {
        return plait_fail(PLAIT_ERR_SETTING,
                          "%s is set but %s is not, so nothing tells this job from others",
                          kind->size, kind->job[0]);
    }
    *identity = hash;
    return PLAIT_OK;
}

static plait_status find_launcher(const launcher **found)
{
    for (size_t i = 0; i < PLAIT_COUNT_OF(launchers); i++) {
        if (variable(launchers[i].size) != NULL) {
            *found = &launchers[i];
            return PLAIT_OK;
        }
    }
    /* Each process would otherwise train alone, and nobody would notice. */
    if (variable(launchers[0].rank) != NULL) {
        return plait_fail(PLAIT_ERR_SETTING, "%s is set but %s is not", launchers[0].rank,
                          launchers[0].size);
    }
    *found = NULL;
    return PLAIT_OK;
}

plait_status plait_seat_from_launcher(plait_seat *seat)
{
    static _Atomic uint64_t venues_named;
    const launcher *kind = NULL;
    *seat = (plait_seat){.rank = 0, .size = 1};
    PLAIT_TRY(find_launcher(&kind));
    if (kind != NULL) {
        PLAIT_TRY(read_place(kind, seat));
    }
    if (kind == NULL || seat->size == 1) {
        return PLAIT_OK;
    }
    uint64_t identity = 0;
    PLAIT_TRY(identify_job(kind, &identity));
    seat->venue.name = plait_mix(identity, atomic_fetch_add(&venues_named, 1));
    seat->venue.token = identity;
    return PLAIT_OK;
}
