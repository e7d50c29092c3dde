#include "harness/meeting.h"

#include "base/clock.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Two cache lines, since processors fetch them in pairs. */
#define APART 128

/* A wait spins if there is a core for each rank, then yields, then naps. Naps start so late that
 * their delay is lost in whatever took that long. */
#define SPIN_NS (200 * PLAIT_US)
#define YIELD_NS (50 * PLAIT_MS)
#define NAP_NS (50 * PLAIT_US)

/* Time for the news of a start to reach every core. */
#define LEAD_NS(ranks) (PLAIT_US + (uint64_t)(ranks)*250)

typedef struct seat {
    alignas(APART) _Atomic uint64_t barriers;
    /* By the parity of the barrier: none is overwritten until all have passed the next. */
    double values[2];
    bench_member member;
} seat;

struct bench_hall {
    alignas(APART) _Atomic uint64_t arrivals;
    alignas(APART) _Atomic uint64_t released;
    uint64_t released_ns;
    alignas(APART) _Atomic uint64_t ball;
    seat seats[];
};

typedef struct invitation {
    int pid;
    int fd;
} invitation;

static size_t hall_bytes(const bench_meeting *meeting)
{
    return sizeof(struct bench_hall) + (size_t)meeting->ranks * sizeof(seat);
}

static bool is_crowded(const bench_meeting *meeting)
{
    return meeting->ranks > meeting->cpu_count;
}

static plait_status fail_naming_absent(const bench_meeting *meeting)
{
    bool absent[BENCH_MOST_RANKS];
    for (int rank = 0; rank < meeting->ranks; rank++) {
        absent[rank] = atomic_load(&meeting->hall->seats[rank].barriers) < meeting->barriers;
    }
    char buffer[256];
    plait_text ranks = plait_text_start(buffer, sizeof buffer);
    plait_text_add_ranks(&ranks, absent, meeting->ranks);
    return plait_fail(PLAIT_ERR_TIMEOUT, "waited %g s for %s",
                      plait_ns_to_seconds(meeting->timeout_ns), buffer);
}

static plait_status await_release(const bench_meeting *meeting)
{
    uint64_t since = plait_now_ns();
    /* Pairs with the release in bench_meeting_barrier(). */
    while (atomic_load_explicit(&meeting->hall->released, memory_order_acquire) <
           meeting->barriers) {
        uint64_t waited = plait_now_ns() - since;
        if (waited > meeting->timeout_ns) {
            return fail_naming_absent(meeting);
        }
        if (waited > YIELD_NS) {
            PLAIT_TRY(meeting->library->poll());
            plait_sleep_ns(NAP_NS);
        } else if (waited > SPIN_NS || is_crowded(meeting)) {
            sched_yield();
        }
    }
    return PLAIT_OK;
}

plait_status bench_meeting_barrier(bench_meeting *meeting)
{
    struct bench_hall *hall = meeting->hall;
    meeting->barriers++;
    atomic_store_explicit(&hall->seats[meeting->rank].barriers, meeting->barriers,
                          memory_order_relaxed);
    if (atomic_fetch_add(&hall->arrivals, 1) + 1 == meeting->barriers * (uint64_t)meeting->ranks) {
        hall->released_ns = plait_now_ns();
        atomic_store_explicit(&hall->released, meeting->barriers, memory_order_release);
    } else {
        PLAIT_TRY(await_release(meeting));
    }
    meeting->released_ns = hall->released_ns;
    return PLAIT_OK;
}

plait_status bench_meeting_start(bench_meeting *meeting, uint64_t *start_ns)
{
    PLAIT_TRY(bench_meeting_barrier(meeting));
    *start_ns = meeting->released_ns + (is_crowded(meeting) ? 0 : LEAD_NS(meeting->ranks));
    while (plait_now_ns() < *start_ns) {
    }
    return PLAIT_OK;
}

plait_status bench_meeting_tally(bench_meeting *meeting, double value, bench_tally *tally)
{
    seat *seats = meeting->hall->seats;
    size_t parity = meeting->barriers % 2;
    seats[meeting->rank].values[parity] = value;
    PLAIT_TRY(bench_meeting_barrier(meeting));
    double first = seats[0].values[parity];
    *tally = (bench_tally){.of = {first, first, first, first}};
    for (int rank = 0; rank < meeting->ranks; rank++) {
        double theirs = seats[rank].values[parity];
        tally->sum += theirs;
        tally->of[BENCH_LEAST] = theirs < tally->of[BENCH_LEAST] ? theirs : tally->of[BENCH_LEAST];
        tally->of[BENCH_MOST] = theirs > tally->of[BENCH_MOST] ? theirs : tally->of[BENCH_MOST];
    }
    tally->of[BENCH_MEAN] = tally->sum / meeting->ranks;
    return PLAIT_OK;
}

static plait_status create_hall(const bench_meeting *meeting, int *fd)
{
    *fd = memfd_create("plait-bench", MFD_CLOEXEC);
    if (*fd < 0 || ftruncate(*fd, (off_t)hall_bytes(meeting)) != 0) {
        return plait_fail_errno("cannot make the memory in which the ranks meet");
    }
    return PLAIT_OK;
}

static plait_status find_hall(invitation host, int *fd)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", host.pid, host.fd);
    /* In another PID namespace that path is some stranger's file, which must not be written. */
    char target[64] = {0};
    if (readlink(path, target, sizeof target - 1) < 0 ||
        strstr(target, "memfd:plait-bench") == NULL) {
        return plait_fail(PLAIT_ERR_UNSUPPORTED,
                          "cannot reach rank 0 through %s; the benchmark needs all ranks to be "
                          "processes of one user, on one host, that can see each other",
                          path);
    }
    *fd = open(path, O_RDWR | O_CLOEXEC);
    return *fd >= 0 ? PLAIT_OK : plait_fail_errno("cannot open rank 0's %s", path);
}

/* Rank 0 must keep `*fd` open until this returns, when all have been through the barrier. */
static plait_status enter_hall(bench_meeting *meeting, const bench_member *self, int *fd)
{
    if (meeting->rank == 0) {
        PLAIT_TRY(create_hall(meeting, fd));
    }
    invitation host = {getpid(), *fd};
    PLAIT_TRY(meeting->library->share(&host, sizeof host));
    if (meeting->rank != 0) {
        PLAIT_TRY(find_hall(host, fd));
    }
    void *hall = mmap(NULL, hall_bytes(meeting), PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
    if (hall == MAP_FAILED) {
        return plait_fail_errno("cannot map the memory in which the ranks meet");
    }
    meeting->hall = hall;
    meeting->hall->seats[meeting->rank].member = *self;
    return bench_meeting_barrier(meeting);
}

plait_status bench_meeting_open(bench_meeting *meeting, const bench_member *self)
{
    int fd = -1;
    plait_status status = enter_hall(meeting, self, &fd);
    if (fd >= 0) {
        close(fd);
    }
    PLAIT_TRY(status);
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (int rank = 0; rank < meeting->ranks; rank++) {
        CPU_OR(&cpus, &cpus, &bench_meeting_member(meeting, rank)->cpus);
    }
    meeting->cpu_count = CPU_COUNT(&cpus);
    return PLAIT_OK;
}

void bench_meeting_close(bench_meeting *meeting)
{
    if (meeting->hall != NULL) {
        munmap(meeting->hall, hall_bytes(meeting));
        meeting->hall = NULL;
    }
}

const bench_member *bench_meeting_member(const bench_meeting *meeting, int rank)
{
    return &meeting->hall->seats[rank].member;
}

_Atomic uint64_t *bench_meeting_ball(const bench_meeting *meeting)
{
    return &meeting->hall->ball;
}
