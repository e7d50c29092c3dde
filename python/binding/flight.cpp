#include "flight.h"

#include "interpreter.h"
#include "tower.h"

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

namespace plait {
namespace {

/* For compiled code, PyTorch may keep a work and its tensors until that has been waited for. */
void unregister(c10d::Work &work)
{
    if (c10d::allow_inflight_collective_as_graph_input()) {
        c10d::unregister_work(WorkPtr::reclaim_copy(&work));
    }
}

/* What PyTorch holds. If that drops it early, the flight still needs its tensors and a landing. */
class Ticket final : public c10d::Work {
  public:
    Ticket(int rank, c10::intrusive_ptr<Flight> flight)
        : c10d::Work(rank, flight->retrieveOpType()), flight_(std::move(flight))
    {
    }

    ~Ticket() override
    {
        flight_->watch();
    }

    bool isCompleted() override
    {
        return flight_->isCompleted();
    }

    bool isSuccess() const override
    {
        return flight_->isSuccess();
    }

    std::exception_ptr exception() const override
    {
        return flight_->exception();
    }

    bool wait(Milliseconds timeout) override
    {
        bool is_done = flight_->wait(timeout);
        unregister(*this);
        return is_done;
    }

    void abort() override
    {
        flight_->abort();
    }

    int sourceRank() const override
    {
        return flight_->sourceRank();
    }

    std::vector<at::Tensor> result() override
    {
        return flight_->result();
    }

    FuturePtr getFuture() override
    {
        return flight_->getFuture();
    }

    FuturePtr getFutureResult() override
    {
        return flight_->getFutureResult();
    }

    uint64_t getSequencenumber() const override
    {
        return flight_->getSequencenumber();
    }

  private:
    c10::intrusive_ptr<Flight> flight_;
};

} // namespace

Flight::Flight(const Heading &heading, const std::string &backend, uint64_t number,
               std::shared_ptr<Comm> comm, Call call)
    : NamedWork(heading, backend, plait_comm_rank(comm->handle()), number), comm_key_(comm.get()),
      results_(call.results()), comm_(std::move(comm)), call_(std::move(call))
{
}

void Flight::run(const plait_options &options)
{
    std::shared_ptr<Comm> comm = comm_;
    Interruptible waiting(*comm);
    land(waiting.error(call_->start(comm->handle(), options)));
    if (std::exception_ptr error = waiting.raised() ? waiting.raised() : exception()) {
        std::rethrow_exception(error);
    }
}

WorkPtr Flight::start(plait_options options)
{
    plait_request *request = nullptr;
    options.request = &request;
    if (std::exception_ptr error = comm_->error(call_->start(comm_->handle(), options))) {
        land(error);
        std::rethrow_exception(error);
    }
    auto self = c10::intrusive_ptr<Flight>::reclaim_copy(this);
    if (request == nullptr) {
        land(nullptr);
        return self;
    }
    /* From here on other threads can find it. */
    std::lock_guard lock(state_mutex_);
    request_ = request;
    tower_ = &Tower::get();
    id_ = Tower::get().admit(self);
    return c10::make_intrusive<Ticket>(rank_, self);
}

void Flight::limit_waits(Milliseconds timeout)
{
    wait_limit_ = timeout;
}

/* Not in a forked child, where another thread may have left the flight locked. */
bool Flight::is_with_tower() const
{
    return tower_ == &Tower::get();
}

void Flight::land(std::exception_ptr error)
{
    if (!error) {
        try {
            call_->conclude();
        } catch (...) {
            error = std::current_exception();
        }
    }
    if (error) {
        bool is_timeout = plait_comm_status(comm_->handle()) == PLAIT_ERR_TIMEOUT;
        outcome_ = is_timeout ? c10d::WorkResult::TIMEOUT : c10d::WorkResult::COMM_ERROR;
    }
    source_rank_ = call_->source_rank();
    call_.reset();
    /* Freeing a tensor or a communicator, like a callback, must happen with no lock held. */
    c10::intrusive_ptr<Flight> self = is_with_tower() ? Tower::get().dismiss(id_) : nullptr;
    std::unique_lock lock(state_mutex_);
    std::shared_ptr<Comm> comm = std::move(comm_);
    lock.unlock();
    comm.reset();
    finish(std::move(error));

    lock.lock();
    is_finished_ = true;
    FuturePtr future = future_;
    lock.unlock();
    if (future) {
        complete(*future);
    }
}

void Flight::complete(c10::ivalue::Future &future)
{
    if (std::exception_ptr error = exception()) {
        future.setError(is_interrupted_ ? interruption_error() : error);
    } else {
        future.markCompleted(c10::IValue(results_));
    }
}

bool Flight::poll()
{
    std::unique_lock lock(state_mutex_);
    if (request_ == nullptr) {
        lock.unlock();
        return c10d::Work::isCompleted();
    }
    int is_done = 0;
    plait_status status = plait_test(request_, &is_done);
    if (status == PLAIT_OK && !is_done) {
        return false;
    }
    request_ = nullptr;
    std::exception_ptr error = comm_->error(status);
    lock.unlock();
    land(error);
    return true;
}

void Flight::report_to_tower()
{
    std::lock_guard lock(state_mutex_);
    if (request_ == nullptr || std::exchange(is_reported_, true)) {
        return;
    }
    /* Without a thread to move it on, nothing would end the flight. */
    if (plait_on_done(request_, Tower::on_done, reinterpret_cast<void *>(id_)) != PLAIT_OK) {
        comm_->abort();
    }
}

void Flight::watch()
{
    if (!is_with_tower()) {
        return;
    }
    std::lock_guard lock(state_mutex_);
    if (request_ != nullptr && !std::exchange(is_watched_, true)) {
        Tower::get().watch(id_);
    }
}

bool Flight::has_landed_by(Clock::time_point deadline)
{
    std::unique_lock lock(mutex_);
    return cv_.wait_until(lock, deadline, [this] { return completed_; });
}

void Flight::settle()
{
    std::unique_lock lock(state_mutex_);
    plait_request *request = std::exchange(request_, nullptr);
    std::shared_ptr<Comm> comm = request != nullptr ? comm_ : nullptr;
    lock.unlock();
    if (request == nullptr) {
        settle_by(Clock::time_point::max());
        return;
    }
    Interruptible waiting(*comm, wait_limit_);
    waiter_ = std::this_thread::get_id();
    std::exception_ptr error = waiting.error(plait_wait(request));
    waiter_ = std::thread::id();
    comm.reset();
    land(error);
    if (waiting.raised()) {
        std::rethrow_exception(waiting.raised());
    }
}

bool Flight::settle_by(Clock::time_point deadline)
{
    if (poll()) {
        return true;
    }
    TORCH_CHECK(!is_awaited_by_this_thread(),
                "A signal handler cannot wait for the work whose wait it has interrupted");
    WithoutGil unlocked;
    watch();
    /* Each poll also tells the diagnosis that this thread is held up. */
    while (!has_landed_by(std::min(deadline, Clock::now() + SIGNAL_INTERVAL)) && !poll()) {
        if (std::exception_ptr raised = run_signal_handlers()) {
            std::rethrow_exception(raised);
        }
        if (Clock::now() >= deadline) {
            return false;
        }
    }
    return true;
}

bool Flight::is_awaited_by_this_thread() const
{
    return waiter_ == std::this_thread::get_id();
}

bool Flight::has_pending_future()
{
    std::lock_guard lock(state_mutex_);
    return future_ && !is_finished_;
}

void Flight::blame_interruption()
{
    is_interrupted_ = true;
}

bool Flight::is_collective_of(const Comm *comm) const
{
    return comm == comm_key_ && !c10d::isP2POp(opType_);
}

bool Flight::isCompleted()
{
    WithoutGil unlocked;
    return poll();
}

bool Flight::wait(Milliseconds timeout)
{
    if (timeout == kNoTimeout) {
        settle();
    } else if (!settle_by(deadline_after(timeout))) {
        std::rethrow_exception(backend_error(c10::str(
            "Plait timeout in a wait of ", timeout.count(), " ms; the work is still pending")));
    }
    if (std::exception_ptr error = exception()) {
        std::rethrow_exception(error);
    }
    unregister(*this);
    return true;
}

void Flight::abort()
{
    std::lock_guard lock(state_mutex_);
    if (comm_) {
        comm_->abort();
    }
}

int Flight::sourceRank() const
{
    int rank = source_rank_;
    TORCH_CHECK(rank >= 0, "Only a receive that has completed has a source rank");
    return rank;
}

std::vector<at::Tensor> Flight::result()
{
    TORCH_CHECK(isCompleted(), "The work has no result yet: wait for it first");
    return results_;
}

FuturePtr Flight::getFuture()
{
    if (is_leaving()) {
        settle(); /* The tower is closed. */
    }
    std::unique_lock lock(state_mutex_);
    if (future_) {
        return future_;
    }
    FuturePtr future = future_ = make_future();
    bool is_finished = is_finished_;
    lock.unlock();
    if (is_finished) {
        complete(*future);
    } else {
        watch();
    }
    return future;
}

FuturePtr Flight::getFutureResult()
{
    auto self = c10::intrusive_ptr<Flight>::reclaim_copy(this);
    auto tell = [self](c10::ivalue::Future & /*done*/) {
        return c10::IValue(static_cast<int64_t>(self->outcome_.load()));
    };
    return getFuture()->then(tell, c10::IntType::get());
}

} // namespace plait
