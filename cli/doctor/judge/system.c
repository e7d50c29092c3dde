/* Limits, processors, shared memory, settings, and the program's NCCL. */
#include "doctor/judge/judge.h"

#include "base/settings.h"
#include "common/words.h"

#include <inttypes.h>

/* NCCL and PyTorch's data loaders keep buffers in /dev/shm. Docker's default is 64 MiB. */
#define LEAST_SHM_BYTES (256 * PLAIT_MIB)
#define SHM_BYTES_EACH (64 * PLAIT_MIB)

/* A process may need a connection to every rank. It adds second ones only below a quarter of its
 * limit. */
#define OWN_DESCRIPTORS 16
#define DESCRIPTORS_EACH 8
#define USUAL_DESCRIPTORS 1024

#define SET_UP_PORTS 2

const json_t *doctor_setting(const json_t *host, const char *name)
{
    return json_object_get(json_object_get(json_object_get(host, "settings"), "values"), name);
}

bool doctor_is_on(const json_t *host, const char *name)
{
    return doctor_same(doctor_text(doctor_setting(host, name), "value"), "1");
}

static void judge_shared_memory(doctor_chart *chart, const json_t *system, doctor_job job)
{
    if (doctor_has(system, "memfd_error")) {
        json_t *found =
            doctor_find(chart, DOCTOR_FAILURE, "shared-memory", "Plait cannot make shared memory");
        doctor_evidence(found, "Making and mapping a memfd fails: %s",
                        doctor_text(system, "memfd_error"));
        doctor_fix(found, "Allow memfd_create in the container's seccomp profile");
    }
    int64_t room = doctor_number(system, "shm_free_bytes");
    size_t wanted = plait_max(LEAST_SHM_BYTES, SHM_BYTES_EACH * (size_t)job.local_ranks);
    const char *who = "Plait does not use it, but NCCL and PyTorch's data loaders do";
    json_t *found = NULL;
    if (doctor_has(system, "shm_error")) {
        found = doctor_find(chart, DOCTOR_WARNING, "dev-shm", "/dev/shm cannot be written");
        doctor_evidence(found, "%s. %s", doctor_text(system, "shm_error"), who);
    } else if (room >= 0 && (size_t)room < wanted) {
        found = doctor_find(chart, DOCTOR_WARNING, "dev-shm", "/dev/shm has too little room");
        doctor_evidence(found, "%s of %s are free, and %s are advised. %s",
                        cli_bytes_words((uint64_t)room).text,
                        cli_bytes_words((uint64_t)doctor_number(system, "shm_bytes")).text,
                        cli_bytes_words(wanted).text, who);
    } else {
        return;
    }
    doctor_fix(found, "docker run --shm-size=8g; in Kubernetes, mount an emptyDir with medium: "
                      "Memory there; on a host, sudo mount -o remount,size=8g /dev/shm");
}

static void judge_limits(doctor_chart *chart, const json_t *host, doctor_job job)
{
    const json_t *system = json_object_get(host, "system");
    int64_t limit = doctor_number(system, "descriptors");
    int64_t needed = OWN_DESCRIPTORS + job.ranks;
    int64_t advised = (int64_t)plait_max(USUAL_DESCRIPTORS, DESCRIPTORS_EACH * (size_t)job.ranks);
    if (limit >= 0 && limit < advised) {
        json_t *found = doctor_find(chart, limit < needed ? DOCTOR_FAILURE : DOCTOR_WARNING,
                                    "descriptors", "The limit on open files is low");
        doctor_evidence(found,
                        "ulimit -n is %" PRId64 ". A job of %d rank%s may need %" PRId64
                        " for Plait alone, and %" PRId64 " are advised",
                        limit, job.ranks, doctor_plural(job.ranks), needed, advised);
        doctor_fix(found, "ulimit -n 65536, or docker run --ulimit nofile=65536");
    }
    int64_t locked = doctor_number(system, "locked_bytes");
    bool has_rdma = json_array_size(json_object_get(host, "rdma")) > 0 &&
                    !doctor_is_on(host, "PLAIT_IB_DISABLE");
    if (has_rdma && locked >= 0 && locked < (int64_t)(1024 * PLAIT_MIB)) {
        json_t *found =
            doctor_find(chart, DOCTOR_WARNING, "locked-memory", "Too little memory may be locked");
        doctor_evidence(found, "ulimit -l allows %s. RDMA works on locked buffers",
                        cli_bytes_words((uint64_t)locked).text);
        doctor_fix(found, "ulimit -l unlimited, or docker run --ulimit memlock=-1");
    }
}

static void judge_processors(doctor_chart *chart, const json_t *system, doctor_job job)
{
    int64_t quota = doctor_number(system, "cpu_quota");
    int64_t cpus = (int64_t)json_array_size(json_object_get(system, "cpus"));
    bool is_quota = quota > 0 && (cpus == 0 || quota < cpus);
    int64_t usable = is_quota ? quota : cpus;
    if (usable == 0) {
        doctor_skip(chart, "CPUs against ranks", "the kernel does not say which may be used");
    } else if (usable < job.local_ranks) {
        json_t *found =
            doctor_find(chart, DOCTOR_WARNING, "cpus", "There are more ranks than CPUs");
        doctor_evidence(found,
                        "%d ranks share %" PRId64 " CPU%s, by %s, and so wait for each other",
                        job.local_ranks, usable, doctor_plural(usable),
                        is_quota ? "the container's quota" : "their affinity");
        doctor_fix(found, "Start fewer ranks, or give them %d CPUs: %s", job.local_ranks,
                   is_quota ? "docker run --cpus, or resources.limits.cpu in Kubernetes"
                            : "see taskset, srun --cpus-per-task and mpirun --bind-to");
    }
}

/* Many distributions give the name a loopback address, which harms no job on one host. */
static void judge_name(doctor_chart *chart, const json_t *lookup, doctor_job job)
{
    doctor_severity severity = job.spans_hosts ? DOCTOR_WARNING : DOCTOR_NOTE;
    json_t *found = NULL;
    if (doctor_has(lookup, "unanswered")) {
        doctor_skip(chart, "The host's name", doctor_text(lookup, "unanswered"));
        return;
    }
    if (doctor_flag(lookup, "is_loopback")) {
        found = doctor_find(chart, severity, "host-name", "The host's name resolves to loopback");
        doctor_evidence(found, "It gives %s, which Gloo and torchrun would hand to other hosts",
                        doctor_text(lookup, "address"));
    } else if (doctor_has(lookup, "error")) {
        found = doctor_find(chart, severity, "host-name", "The host's name does not resolve");
        doctor_evidence(found, "%s. Gloo and torchrun look it up", doctor_text(lookup, "error"));
    } else {
        return;
    }
    doctor_fix(found, "For jobs across hosts, give the name its network address in /etc/hosts");
}

void doctor_judge_system(doctor_chart *chart, const json_t *host, doctor_job job)
{
    judge_shared_memory(chart, json_object_get(host, "system"), job);
    judge_limits(chart, host, job);
    judge_processors(chart, json_object_get(host, "system"), job);
    judge_name(chart, json_object_get(host, "lookup"), job);
}

/* ---- Settings ------------------------------------------------------------------------------- */

static void judge_setting(doctor_chart *chart, const json_t *entry, const char *name)
{
    if (doctor_has(entry, "error")) {
        const char *source = doctor_text(entry, "source");
        json_t *found =
            doctor_find(chart, DOCTOR_FAILURE, "bad-setting", "%s has a bad value", source);
        doctor_evidence(found, "%s", doctor_text(entry, "error"));
        doctor_fix(found, "Correct it, or unset %s", doctor_quoted(source).text);
    }
    if (doctor_has(entry, "path_error")) {
        json_t *found = doctor_find(chart, DOCTOR_WARNING, "bad-path",
                                    "%s names a path that cannot be used", name);
        doctor_evidence(found, "%s", doctor_text(entry, "path_error"));
        doctor_fix(found, "Correct it, or make that path available to this user on this host");
    }
    if (strchr(doctor_text(entry, "value"), '\r') != NULL) {
        json_t *found = doctor_find(chart, DOCTOR_WARNING, "settings-file",
                                    "%s runs on over several lines", doctor_text(entry, "source"));
        doctor_evidence(found, "It has a carriage return, which alone ends no line for a shell");
        doctor_fix(found, "Save the script that sets it with LF line ends");
    }
    if (doctor_has(entry, "overridden")) {
        const char *alias = doctor_text(entry, "overridden");
        json_t *found =
            doctor_find(chart, DOCTOR_WARNING, "conflict", "%s and %s disagree", name, alias);
        doctor_evidence(found, "Plait takes \"%s\" from the first, and ignores \"%s\"",
                        doctor_text(entry, "value"), doctor_text(entry, "overridden_value"));
        doctor_fix(found, "unset %s, or give both one value", doctor_quoted(alias).text);
    }
}

static void judge_spelling(doctor_chart *chart, const json_t *settings)
{
    DOCTOR_EACH (entry, json_object_get(settings, "misspelt")) {
        bool is_near = doctor_has(entry, "suggestion");
        json_t *found = doctor_find(chart, is_near ? DOCTOR_WARNING : DOCTOR_NOTE, "misspelt",
                                    "%s is not a setting", doctor_text(entry, "name"));
        doctor_evidence(found, "It has no effect");
        if (is_near) {
            doctor_fix(found, "Rename it to %s", doctor_text(entry, "suggestion"));
        } else {
            doctor_fix(found, "plait env lists the settings");
        }
    }
    DOCTOR_EACH (error, json_object_get(settings, "file_errors")) {
        json_t *found = doctor_find(chart, DOCTOR_WARNING, "settings-file",
                                    "A file of NCCL's settings is not read in full");
        doctor_evidence(found, "%s", doctor_string(error));
        doctor_fix(found, "Save it as UTF-8, with one NAME=VALUE on each line");
    }
}

void doctor_judge_settings(doctor_chart *chart, const json_t *host, doctor_job job)
{
    const json_t *settings = json_object_get(host, "settings");
    for (int setting = 0; setting < PLAIT_SETTING_COUNT; setting++) {
        const char *name = plait_setting_table[setting].name;
        judge_setting(chart, doctor_setting(host, name), name);
    }
    judge_spelling(chart, settings);
    int64_t ports = doctor_number(settings, "ports");
    if (ports > 0 && ports < job.local_ranks + SET_UP_PORTS) {
        bool fails = job.spans_hosts && ports < job.local_ranks;
        json_t *found = doctor_find(chart, fails ? DOCTOR_FAILURE : DOCTOR_WARNING, "port-range",
                                    "PLAIT_PORT_RANGE is too narrow");
        doctor_evidence(found,
                        "It has %" PRId64 " port%s. Each rank needs one, and set-up up to %d",
                        ports, doctor_plural(ports), SET_UP_PORTS);
        doctor_fix(found, "Widen it to %d ports or more", job.local_ranks + SET_UP_PORTS);
    }
    if (doctor_has(settings, "log_dir_error")) {
        json_t *found =
            doctor_find(chart, DOCTOR_WARNING, "log-folder", "Flight records cannot be written");
        doctor_evidence(found, "%s: %s",
                        doctor_text(doctor_setting(host, "PLAIT_LOG_DIR"), "value"),
                        doctor_text(settings, "log_dir_error"));
        doctor_fix(found, "Set PLAIT_LOG_DIR to a folder that this user may write");
    }
}

/* ---- The program ---------------------------------------------------------------------------- */

void doctor_judge_program(doctor_chart *chart, const json_t *host)
{
    const json_t *program = json_object_get(host, "program");
    const char *given = doctor_text(program, "given");
    const char *nccl = doctor_text(program, "nccl");
    if (!json_is_object(program)) {
        doctor_skip(chart, "Which NCCL a program loads", "name one, as in plait doctor python");
    } else if (doctor_has(program, "unanswered")) {
        doctor_skip(chart, doctor_say("Which NCCL %s loads", given).text,
                    doctor_text(program, "unanswered"));
    } else if (doctor_has(program, "error")) {
        json_t *found = doctor_find(chart, DOCTOR_FAILURE, "program", "%s cannot be found", given);
        doctor_evidence(found, "%s", doctor_text(program, "error"));
        doctor_fix(found, "Check its path, and PATH");
    } else if (doctor_same(nccl, "static")) {
        json_t *found = doctor_find(chart, DOCTOR_WARNING, "static-nccl",
                                    "Plait cannot replace the NCCL of %s", given);
        doctor_evidence(found, "%s has NCCL linked in statically",
                        doctor_text(program, "nccl_file"));
        doctor_fix(found, "Use a build that links to libnccl.so.2");
    } else if (doctor_same(nccl, "missing")) {
        json_t *found = doctor_find(chart, DOCTOR_WARNING, "missing-nccl",
                                    "The loader finds no NCCL for %s", given);
        doctor_evidence(found, "%s links to it, but it is on no search path",
                        doctor_text(program, "file"));
        doctor_fix(found, "plait exec -- %s", doctor_quoted(given).text);
    }
}
