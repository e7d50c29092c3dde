#include "backend.h"

#include "flight.h"
#include "interpreter.h"
#include "memory.h"
#include "tower.h"

#include <algorithm>
#include <set>

namespace plait {

Backend::Backend(const Seat &seat, Manners manners)
    : Backend(seat, std::move(manners), Comm::join(seat))
{
}

Backend::Backend(const Seat &seat, Manners manners, std::shared_ptr<Comm> host_comm)
    : c10d::Backend(seat.rank, seat.size), seat_(seat), manners_(std::move(manners)),
      timeout_(seat.timeout), gpu_(seat, manners_.is_high_priority),
      host_comm_(std::move(host_comm))
{
    if (seat.device != PLAIT_DEVICE_NONE) {
        gpu_.adopt(host_comm_, at::Device(at::kCUDA, static_cast<c10::DeviceIndex>(seat.device)));
    }
    init();
}

const std::string Backend::getBackendName() const
{
    return manners_.name;
}

/* A copy each time, since PyTorch changes them for a split. */
c10::intrusive_ptr<plait::Options> Backend::options() const
{
    return c10::make_intrusive<plait::Options>(manners_.name, timeout_.load());
}

c10::intrusive_ptr<c10d::Backend::Options> Backend::getBackendOptions()
{
    return options();
}

void Backend::setTimeout(Milliseconds timeout)
{
    timeout_ = timeout;
}

/* Every rank counts from 0, so there is nothing to agree on. */
void Backend::setSequenceNumberForGroup()
{
}

uint64_t Backend::getSequenceNumberForGroup()
{
    return collectives_;
}

std::shared_ptr<Comm> Backend::host_comm()
{
    std::lock_guard lock(mutex_);
    TORCH_CHECK_WITH(DistBackendError, host_comm_, "This process group has been destroyed");
    return host_comm_;
}

std::vector<std::shared_ptr<Comm>> Backend::comms()
{
    std::vector<std::shared_ptr<Comm>> all = gpu_.comms();
    std::lock_guard lock(mutex_);
    if (host_comm_) {
        all.push_back(host_comm_);
    }
    return all;
}

c10d::ErrorType Backend::getError()
{
    for (const std::shared_ptr<Comm> &comm : comms()) {
        if (plait_status status = plait_comm_status(comm->handle()); status != PLAIT_OK) {
            return status == PLAIT_ERR_TIMEOUT ? c10d::ErrorType::TIMEOUT
                                               : c10d::ErrorType::COMM_ERROR;
        }
    }
    return c10d::ErrorType::SUCCESS;
}

void Backend::abort()
{
    for (const std::shared_ptr<Comm> &comm : comms()) {
        comm->abort();
    }
}

/* A transfer may have no partner, so it is not waited for: it keeps the communicator instead. */
void Backend::shutdown()
{
    WithoutGil unlocked;
    std::unique_lock lock(mutex_);
    std::shared_ptr<Comm> comm = host_comm_;
    lock.unlock();
    if (!comm || comm->is_inherited()) {
        return;
    }
    settle_all(Tower::get().collectives_of(comm.get()));
    gpu_.close();
    lock.lock();
    host_comm_.reset();
    lock.unlock();
}

/* ---- Subgroups ------------------------------------------------------------------------------ */

bool Backend::supportsTensorAlloc(c10::DeviceIndex /*device*/)
{
    return true;
}

at::Tensor Backend::allocateTensor(long count, at::TensorOptions options)
{
    return empty_tensor(count, options);
}

bool Backend::supportsSplitting() const
{
    return true;
}

void Backend::eagerConnectSingleDevice(at::Device device)
{
    if (device.is_cuda()) {
        gpu_.comm(*host_comm(), device, timeout_);
    }
}

/* The members meet through the store, so the others need not take part. */
c10::intrusive_ptr<c10d::Backend>
Backend::split(const c10::intrusive_ptr<c10d::Store> &store, const std::vector<int> &ranks,
               const c10::intrusive_ptr<c10d::Backend::Options> &options)
{
    for (int rank : ranks) {
        check_rank("member", rank);
    }
    auto own = std::find(ranks.begin(), ranks.end(), rank_);
    if (own == ranks.end()) {
        return nullptr;
    }
    Seat seat{
        .store = store,
        .key = c10::str("plait/", ranks[0]),
        .name = options->group_desc,
        .rank = static_cast<int>(own - ranks.begin()),
        .size = static_cast<int>(ranks.size()),
        .device = PLAIT_DEVICE_NONE,
        .timeout = options->timeout,
    };
    auto child = c10::make_intrusive<Backend>(seat, manners_);
    if (std::optional<at::Device> device = getBoundDeviceId()) {
        child->eagerConnectSingleDevice(*device);
    }
    return child;
}

/* ---- Shrinking ------------------------------------------------------------------------------ */

bool Backend::supportsShrinking() const
{
    return true;
}

/* PyTorch numbers the new group by the list alone, so a rank that is lost beside it is an error.
 * The communicators for GPU tensors are made anew, as for any group. */
c10::intrusive_ptr<c10d::Backend>
Backend::shrink(const std::vector<int64_t> &ranks, int flags,
                const c10::intrusive_ptr<c10d::Backend::Options> &options)
{
    constexpr int SHRINK_ABORT = 1;
    WithoutGil unlocked;
    std::set<int> excluded;
    for (int64_t rank : ranks) {
        excluded.insert(check_rank("excluded rank", rank));
    }
    std::shared_ptr<Comm> host = host_comm();
    if ((flags & SHRINK_ABORT) != 0 || getError() != c10d::ErrorType::SUCCESS) {
        for (const std::shared_ptr<Comm> &comm : comms()) {
            comm->revoke();
        }
    }
    Seat seat = seat_;
    seat.key += "/shrunk";
    seat.size = size_ - static_cast<int>(excluded.size());
    seat.timeout = options ? options->timeout : timeout_.load();
    std::shared_ptr<Comm> comm = host->shrink({excluded.begin(), excluded.end()}, seat);
    seat.rank = plait_comm_rank(comm->handle());
    TORCH_CHECK_WITH(DistBackendError, plait_comm_size(comm->handle()) == seat.size, "Only ",
                     plait_comm_size(comm->handle()), " of the other ", seat.size,
                     " ranks remain: shrink the group again, without all that are lost");
    auto child = c10::make_intrusive<Backend>(seat, manners_, std::move(comm));
    if (std::optional<at::Device> device = getBoundDeviceId()) {
        child->eagerConnectSingleDevice(*device);
    }
    return child;
}

/* ---- Batches -------------------------------------------------------------------------------- */

bool Backend::supportsCoalescing() const
{
    return !manners_.is_like_gloo();
}

bool Backend::is_batching() const
{
    return batcher_ == std::this_thread::get_id();
}

void Backend::startCoalescing()
{
    Batch left_open;
    std::lock_guard lock(batch_mutex_);
    std::swap(left_open, batch_);
    batcher_ = std::this_thread::get_id();
}

WorkPtr Backend::endCoalescing()
{
    TORCH_CHECK(is_batching(), "This thread has no open batch in this process group");
    std::unique_lock lock(batch_mutex_);
    Batch batch = std::exchange(batch_, Batch());
    batcher_ = std::thread::id();
    lock.unlock();
    if (batch.error) {
        std::rethrow_exception(batch.error);
    }
    if (batch.gpu_call) {
        Heading heading{c10d::OpType::COALESCED, "coalesced", {}, batch.gpu_call->device(), true};
        batch.works.push_back(start_on_gpu(heading, *batch.gpu_call));
    }
    return bundle(rank_, std::move(batch.works));
}

/* An exception inside batch_isend_irecv() would leave PyTorch collecting the group's later
 * collectives for an end that never comes: they would return at once, with nothing done. */
WorkPtr Backend::transfer(c10::function_ref<WorkPtr()> start)
{
    if (!is_batching()) {
        return start();
    }
    std::unique_lock lock(batch_mutex_);
    if (batch_.error) {
        return nullptr;
    }
    lock.unlock();
    try {
        return start();
    } catch (...) {
        lock.lock();
        batch_.error = std::current_exception();
        return nullptr;
    }
}

/* ---- The way of every call ------------------------------------------------------------------ */

WorkPtr Backend::submit(const Heading &heading, c10::function_ref<void(Call &)> describe)
{
    bool is_on_host = heading.device.is_cpu();
    TORCH_CHECK_VALUE(is_on_host || heading.device.is_cuda(),
                      "Plait takes CPU and CUDA tensors, but this one is on ", heading.device);
    Call call(heading.device);
    try {
        at::AutoDispatchBelowADInplaceOrView untracked;
        describe(call);
    } catch (...) {
        /* PyTorch does not end a batch after an exception, and it would swallow later calls. */
        if (!c10d::isP2POp(heading.type)) {
            std::thread::id self = std::this_thread::get_id();
            batcher_.compare_exchange_strong(self, std::thread::id());
        }
        throw;
    }
    if (!is_batching()) {
        return is_on_host ? start_on_host(heading, std::move(call)) : start_on_gpu(heading, call);
    }
    if (is_on_host) {
        WorkPtr work = start_on_host(heading, std::move(call));
        std::lock_guard lock(batch_mutex_);
        return batch_.works.emplace_back(work);
    }
    std::lock_guard lock(batch_mutex_);
    if (!batch_.gpu_call) {
        batch_.gpu_call.emplace(heading.device);
    }
    batch_.gpu_call->append(std::move(call));
    return nullptr;
}

plait_options Backend::options_for(const Heading &heading) const
{
    plait_options options = PLAIT_OPTIONS_INIT;
    options.memory = PLAIT_MEMORY_HOST;
    bool has_own = heading.timeout != c10d::kUnsetTimeout;
    options.timeout_ms = to_timeout_ms(has_own ? heading.timeout : timeout_.load());
    return options;
}

uint64_t Backend::count(const Heading &heading)
{
    return c10d::isP2POp(heading.type) ? collectives_.load() : ++collectives_;
}

WorkPtr Backend::start_on_host(const Heading &heading, Call call)
{
    auto flight = c10::make_intrusive<Flight>(heading, manners_.name, count(heading), host_comm(),
                                              std::move(call));
    plait_options options = options_for(heading);
    if (!heading.is_async) {
        flight->run(options);
        return flight;
    }
    if (manners_.is_like_gloo() && c10d::isP2POp(heading.type)) {
        flight->limit_waits(Milliseconds(std::exchange(options.timeout_ms, UINT64_MAX)));
    }
    return flight->start(options);
}

WorkPtr Backend::start_on_gpu(const Heading &heading, const Call &call)
{
    /* The host's communicator is the one that is there to be destroyed or aborted from the start.
     */
    std::shared_ptr<Comm> host = host_comm();
    host->check_health();
    std::shared_ptr<Comm> comm = heading.peer >= 0
                                     ? gpu_.comm_with(heading.peer, *host, heading.device, timeout_)
                                     : gpu_.comm(*host, heading.device, timeout_);
    c10::Stream stream =
        heading.is_async ? gpu_.stream_for(heading) : current_stream(heading.device);
    auto work = c10::make_intrusive<GpuWork>(heading, manners_.name, count(heading),
                                             std::move(comm), stream, manners_.blocks_host);
    work->enqueue(call, options_for(heading), heading.is_async);
    /* A blocking call is in the stream's order already, so as with NCCL it needs no work. */
    bool needs_work = heading.is_async || manners_.blocks_host || manners_.is_like_gloo();
    return needs_work ? work : nullptr;
}

int Backend::check_rank(const char *role, int64_t rank) const
{
    TORCH_CHECK_VALUE(rank >= 0 && rank < size_, "The ", role, " is rank ", rank,
                      ", but the group has ranks 0 to ", size_ - 1);
    return static_cast<int>(rank);
}

const at::Tensor &only_tensor(at::TensorList tensors)
{
    TORCH_CHECK_VALUE(tensors.size() == 1, "Plait takes one tensor a rank here, but got ",
                      tensors.size());
    return tensors[0];
}

void check_same_type(const at::Tensor &one, const at::Tensor &other)
{
    TORCH_CHECK_TYPE(one.scalar_type() == other.scalar_type(),
                     "The tensors of a call must have one dtype, but these have ",
                     one.scalar_type(), " and ", other.scalar_type());
}

} // namespace plait
