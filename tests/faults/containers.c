/* Ranks in containers and sandboxes. */
#include "faults/faults.h"

#include "support/batch.h"

#include <dirent.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Each rank gets a /dev/shm of its own, far smaller than its share of the usual 64 MB. */
static const char *const small_dev_shm[] = {
    "unshare", "--map-root-user",
    "--mount", "sh",
    "-c",      "mount -t tmpfs -o size=64k small /dev/shm && exec \"$@\"",
    "sh",      NULL,
};

/* Every rank is then process 1, on a host of the same name. */
static const char *const own_namespaces[] = {
    "unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc", "--ipc", "--uts", NULL,
};

static const char *const own_network[] = {"unshare", "--map-root-user", "--net", NULL};

/* Every collective, short and long, on ordinary memory and Plait's own. */
static void make_every_call(test_rank *self, plait_comm *comm)
{
    batch *work = batch_open(self, false, 2 * MIB);
    for (call_kind kind = 0; kind <= BARRIER; kind++) {
        for (int form = 0; form < 3; form++) {
            call what = {.kind = kind, .type = PLAIT_INT32, .seed = kind};
            what.count = form == 0 ? 3 : 200000 / (size_t)self->size;
            what.own_memory = form == 2 ? EVERYWHERE : NOWHERE;
            batch_add(work, comm, what);
        }
    }
    batch_run(work);
    batch_close(work);
}

static void every_call_works(test_rank *self)
{
    plait_comm *comm = join(self);
    make_every_call(self, comm);
    use_and_destroy(self, comm);
}

static void dev_shm_is_not_needed(test_rank *self)
{
    plait_comm *comm = join(self);
    make_every_call(self, comm);
    DIR *folder = opendir("/dev/shm");
    if (folder == NULL) {
        rank_give_up(self, "cannot list /dev/shm");
    }
    int entries = 0;
    while (readdir(folder) != NULL) {
        entries++;
    }
    closedir(folder);
    EXPECT(self, entries == 2);
    use_and_destroy(self, comm);
}

static void forbid(test_rank *self, unsigned system_call)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, system_call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {COUNT_OF(rules), rules};
    EXPECT(self, prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    EXPECT(self, prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

static void reading_other_processes_is_not_needed(test_rank *self)
{
    forbid(self, SYS_process_vm_readv);
    forbid(self, SYS_process_vm_writev);
    forbid(self, SYS_pidfd_open);
    forbid(self, SYS_pidfd_getfd);
    /* The leak checker traces its own process. */
    if (!SANITIZED) {
        forbid(self, SYS_ptrace);
        prctl(PR_SET_DUMPABLE, 0);
    }
    EXPECT(self, process_vm_readv(getpid(), NULL, 0, NULL, 0, 0) < 0 && errno == EPERM);
    every_call_works(self);
}

static void the_kernels_random_numbers_are_not_needed(test_rank *self)
{
    forbid(self, SYS_getrandom);
    every_call_works(self);
}

static void forbidden_shared_memory_is_an_error(test_rank *self)
{
    plait_unique_id id = rank_share_id(self, 0);
    plait_comm *comm = NULL;
    forbid(self, SYS_memfd_create);
    EXPECT_ERROR(self, plait_comm_init(&comm, &id, 0, 1, NULL), PLAIT_ERR_SYSTEM,
                 "cannot create shared memory");
}

/* Process numbers mean nothing here. Process 1 cannot kill itself, so it ends without clean-up. */
static void a_death_is_seen_across_namespaces(test_rank *self)
{
    plait_comm *comm = join(self);
    rank_barrier(self);
    if (self->rank == 1) {
        rank_expect_exit(self);
        note_fault(self);
        _exit(0);
    }
    EXPECT_ERROR(self, sum_ranks(self, comm, 1), PLAIT_ERR_DEAD, "rank 1");
    expect_prompt(self);
    EXPECT_OK(self, plait_comm_destroy(comm));
}

static void separate_networks_are_given_as_a_cause(test_rank *self)
{
    unsetenv("PLAIT_SOCKET_IFNAME");
    plait_unique_id id = rank_share_id(self, 0);
    plait_config config = config_with_deadline(100);
    plait_comm *comm = NULL;
    EXPECT_ERROR(self, plait_comm_init(&comm, &id, self->rank, self->size, &config),
                 PLAIT_ERR_TIMEOUT, self->rank == 0 ? "rank 1 did not join" : "network namespace");
}

const fault_case fault_cases[] = {
    CASE(dev_shm_is_not_needed, 8, .wrapper = small_dev_shm),
    CASE(reading_other_processes_is_not_needed, 3),
    CASE(the_kernels_random_numbers_are_not_needed, 3),
    CASE(forbidden_shared_memory_is_an_error, 1),
    CASE(every_call_works, 3, .wrapper = own_namespaces),
    CASE(a_death_is_seen_across_namespaces, 3, .wrapper = own_namespaces,
         .prints = "plait: verdict dead: rank 1"),
    CASE(separate_networks_are_given_as_a_cause, 2, .wrapper = own_network),
    {0},
};
