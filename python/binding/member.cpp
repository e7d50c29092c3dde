#include "member.h"

#include "interpreter.h"

#include <thread>

namespace plait {

/* With the thread that watches for failures, and the one that brings verdicts. */
struct Member::Shared {
    std::mutex mutex;
    std::shared_ptr<Comm> comm; /* Null once the member has left. */
    std::set<std::string> evicted_kinds;
    std::vector<Suspect> suspects;

    std::shared_ptr<Comm> current()
    {
        std::lock_guard lock(mutex);
        return comm;
    }

    /* The old one may be destroyed here, which can wait, so not under the lock. A suspect that has
     * come into the new one has answered since. */
    void replace(std::shared_ptr<Comm> next)
    {
        std::unique_lock lock(mutex);
        suspects.clear();
        comm.swap(next);
        lock.unlock();
    }
};

Member::Member(Seat seat, bool is_newcomer)
    : seat_(std::move(seat)), shared_(std::make_shared<Shared>())
{
    shared_->replace(Comm::enter(seat_, is_newcomer));
    if (seat_.device != PLAIT_DEVICE_NONE) {
        std::thread(release_streams_after_failures, shared_).detach();
    }
    plait_on_verdict(on_verdict, shared_.get());
}

/* In a forked child, another thread may have left the mutex locked. */
Member::~Member()
{
    if (shared_->comm && !shared_->comm->is_inherited()) {
        leave(false);
    }
}

void Member::leave(bool aborts)
{
    WithoutGil unlocked;
    plait_on_verdict(nullptr, nullptr);
    if (aborts) {
        comm()->abort();
    }
    shared_->replace(nullptr);
}

/* A failed call holds its stream, and the script may be waiting for that, as in Tensor.item(). What
 * its kernels then compute is never used, since the vote fails too. */
void Member::release_streams_after_failures(const std::shared_ptr<Shared> &shared)
{
    std::weak_ptr<Comm> revoked;
    while (std::shared_ptr<Comm> comm = is_leaving() ? nullptr : shared->current()) {
        if (comm != revoked.lock() && plait_comm_status(comm->handle()) != PLAIT_OK) {
            comm->revoke();
            revoked = comm;
        }
        comm.reset();
        std::this_thread::sleep_for(SIGNAL_INTERVAL);
    }
}

/* Which side of a cut is unreachable is a guess, so that is left to the quorum. */
void Member::on_verdict(void *context, const plait_verdict *verdict)
{
    auto *shared = static_cast<Shared *>(context);
    std::unique_lock lock(shared->mutex);
    if (!shared->evicted_kinds.contains(verdict->kind)) {
        return;
    }
    if (std::string_view(verdict->kind) != "unreachable") {
        shared->suspects.emplace_back(verdict->rank, verdict->pid);
    }
    std::shared_ptr<Comm> comm = shared->comm;
    lock.unlock();
    comm->revoke();
}

void Member::evict_on(std::set<std::string> kinds)
{
    std::lock_guard lock(shared_->mutex);
    shared_->evicted_kinds = std::move(kinds);
}

std::vector<Member::Suspect> Member::take_suspects()
{
    std::lock_guard lock(shared_->mutex);
    return std::exchange(shared_->suspects, {});
}

std::shared_ptr<Comm> Member::comm() const
{
    std::shared_ptr<Comm> comm = shared_->current();
    TORCH_CHECK(comm, "This process has left the job");
    return comm;
}

int Member::rank() const
{
    return plait_comm_rank(comm()->handle());
}

int Member::size() const
{
    return plait_comm_size(comm()->handle());
}

std::optional<std::string> Member::failure() const
{
    WithoutGil unlocked;
    if (plait_comm_status(comm()->handle()) == PLAIT_OK) {
        return std::nullopt;
    }
    return last_error_in_ascii();
}

c10::intrusive_ptr<Backend> Member::make_backend(c10::intrusive_ptr<c10d::Store> store) const
{
    Seat seat = seat_;
    seat.store = std::move(store);
    seat.rank = rank();
    seat.size = size();
    return c10::make_intrusive<Backend>(seat, Manners{"plait"}, comm());
}

namespace {

/* `call` gets the options for host buffers. */
void run_on_host(const Comm &comm, c10::function_ref<plait_status(const plait_options *)> call)
{
    plait_options options = PLAIT_OPTIONS_INIT;
    options.memory = PLAIT_MEMORY_HOST;
    Interruptible waiting(comm);
    std::exception_ptr error = waiting.error(call(&options));
    if (waiting.raised() || error) {
        std::rethrow_exception(waiting.raised() ? waiting.raised() : error);
    }
}

} // namespace

double Member::sum(double own) const
{
    std::shared_ptr<Comm> current = comm();
    double total = 0;
    run_on_host(*current, [&](const plait_options *options) {
        return plait_allreduce(current->handle(), &own, &total, 1, PLAIT_FLOAT64, PLAIT_SUM,
                               options);
    });
    return total;
}

std::string Member::gather(const std::string &own) const
{
    std::shared_ptr<Comm> current = comm();
    std::string all(own.size() * static_cast<size_t>(size()), '\0');
    run_on_host(*current, [&](const plait_options *options) {
        return plait_allgather(current->handle(), own.data(), all.data(), own.size(), PLAIT_UINT8,
                               options);
    });
    return all;
}

void Member::agree() const
{
    WithoutGil unlocked;
    std::shared_ptr<Comm> current = comm();
    uint32_t flags = 0;
    current->check(plait_comm_agree(current->handle(), &flags));
}

bool Member::admit()
{
    WithoutGil unlocked;
    std::shared_ptr<Comm> grown = comm()->admit(seat_);
    if (!grown) {
        return false;
    }
    shared_->replace(std::move(grown));
    return true;
}

void Member::revoke() const
{
    WithoutGil unlocked;
    comm()->revoke();
}

void Member::shrink(const std::vector<int> &excluded)
{
    WithoutGil unlocked;
    shared_->replace(comm()->shrink(excluded, seat_));
}

} // namespace plait
