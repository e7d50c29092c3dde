/* Limits, processors, shared memory and the host's name. */
#include "doctor/gather/gather.h"

#include "base/system.h"
#include "link/ip/address.h"
#include "rendezvous/host.h"

#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

/* No limit is null. */
static void add_limit(json_t *facts, const char *key, int resource)
{
    struct rlimit limit;
    bool is_limited = getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
    doctor_set_number(facts, key, is_limited ? (int64_t)limit.rlim_cur : DOCTOR_UNKNOWN);
}

static void add_processors(json_t *facts)
{
    json_t *cpus = doctor_set_array(facts, "cpus");
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
        CPU_ZERO(&allowed);
    }
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed)) {
            json_array_append_new(cpus, json_integer(cpu));
        }
    }
    int quota = plait_cpu_quota();
    doctor_set_number(facts, "cpu_quota", quota != INT32_MAX ? quota : DOCTOR_UNKNOWN);
}

/* Slurm can keep a rank from all GPUs but its own, and NVML then lists no other. access() asks the
 * same control group as open() does, and does not wake the driver. */
static void add_gpu_files(json_t *facts)
{
    json_t *numbers = doctor_set_array(facts, "gpu_files");
    for (int number = 0; number < DOCTOR_MOST_GPUS; number++) {
        if (access(doctor_say("/dev/nvidia%d", number).text, R_OK | W_OK) == 0) {
            json_array_append_new(numbers, json_integer(number));
        }
    }
}

/* The steps by which a process makes its arena. Returns 0, or why it cannot. */
static int try_memfd(void)
{
    int fd = memfd_create("plait-doctor", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0) {
        return errno;
    }
    void *memory = mmap(NULL, PLAIT_MIB, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    int cause = memory == MAP_FAILED ? errno : 0;
    if (memory != MAP_FAILED) {
        munmap(memory, PLAIT_MIB);
    }
    close(fd);
    return cause;
}

static void add_shared_memory(json_t *facts)
{
    int cause = try_memfd();
    doctor_set_text(facts, "memfd_error", cause != 0 ? strerror(cause) : NULL);
    struct statvfs shm;
    bool is_usable = access("/dev/shm", W_OK) == 0 && statvfs("/dev/shm", &shm) == 0;
    doctor_set_text(facts, "shm_error", is_usable ? NULL : strerror(errno));
    /* A tmpfs with no limit has no blocks. */
    bool is_limited = is_usable && shm.f_blocks > 0;
    doctor_set_number(facts, "shm_bytes",
                      is_limited ? (int64_t)(shm.f_blocks * shm.f_frsize) : DOCTOR_UNKNOWN);
    doctor_set_number(facts, "shm_free_bytes",
                      is_limited ? (int64_t)(shm.f_bavail * shm.f_frsize) : DOCTOR_UNKNOWN);
}

json_t *doctor_gather_system(void)
{
    json_t *facts = json_object();
    struct utsname system;
    doctor_set_text(facts, "kernel", uname(&system) == 0 ? system.release : NULL);
    doctor_set_text(facts, "machine", doctor_say("%016" PRIx64, plait_machine_id()).text);
    add_processors(facts);
    add_gpu_files(facts);
    add_limit(facts, "descriptors", RLIMIT_NOFILE);
    add_limit(facts, "locked_bytes", RLIMIT_MEMLOCK);
    add_shared_memory(facts);
    return facts;
}

/* Programs take the first address. */
json_t *doctor_gather_name(const void *name)
{
    json_t *facts = json_object();
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    int cause = getaddrinfo(name, NULL, &hints, &found);
    plait_endpoint first;
    if (cause != 0) {
        doctor_set_text(facts, "error", plait_host_failure_text(cause));
        return facts;
    }
    if (plait_endpoint_from_sockaddr(found->ai_addr, &first)) {
        doctor_set_text(facts, "address", plait_ip_text(first.ip).text);
        doctor_set_flag(facts, "is_loopback", plait_ip_is_loopback(first.ip));
    }
    freeaddrinfo(found);
    return facts;
}
