#include "tower.h"

#include "gpu_waits.h"
#include "interpreter.h"

#include <pthread.h>

namespace plait {
namespace {

/* How long a callback may hold up those of later flights. */
constexpr Milliseconds CALLBACK_PATIENCE{2};

/* An exit may be a crash, which must not wait for peers that will never come. */
constexpr std::chrono::seconds EXIT_GRACE{5};

/* Never freed, since its threads and Plait's last as long as the process. */
Tower *the_tower;

void build_tower()
{
    the_tower = new Tower;
}

} // namespace

Tower &Tower::get()
{
    static std::once_flag built;
    std::call_once(built, [] {
        build_tower();
        pthread_atfork(nullptr, nullptr, build_tower);
    });
    return *the_tower;
}

void Tower::on_done(void *context)
{
    Tower &self = get();
    std::unique_lock lock(self.mutex_);
    self.ready_.push_back(reinterpret_cast<uint64_t>(context));
    lock.unlock();
    self.work_.notify_one();
}

uint64_t Tower::admit(c10::intrusive_ptr<Flight> flight)
{
    std::lock_guard lock(mutex_);
    flights_.emplace_hint(flights_.end(), ++last_id_, std::move(flight));
    return last_id_;
}

c10::intrusive_ptr<Flight> Tower::dismiss(uint64_t id)
{
    std::lock_guard lock(mutex_);
    auto node = flights_.extract(id);
    return node ? std::move(node.mapped()) : nullptr;
}

void Tower::watch(uint64_t id)
{
    std::unique_lock lock(mutex_);
    ready_.push_back(id);
    if (idle_threads_ == 0) {
        add_thread();
    }
    lock.unlock();
    work_.notify_one();
}

/* If the system has no thread to give, the next watch or landing tries again. */
void Tower::add_thread()
{
    if (is_closed_) {
        return;
    }
    try {
        std::thread([this] { serve(); }).detach();
        idle_threads_++;
    } catch (const std::system_error &error) {
        LOG(WARNING) << "Plait cannot start a thread to complete futures: " << error.what();
    }
}

void Tower::await_turn(std::unique_lock<std::mutex> &lock)
{
    for (;;) {
        work_.wait(lock, [this] { return !ready_.empty() && !is_closed_; });
        Clock::time_point due = taken_at_ + CALLBACK_PATIENCE;
        if (busy_threads_ == 0 || Clock::now() >= due) {
            return;
        }
        work_.wait_until(lock, due);
    }
}

void Tower::serve()
{
    pthread_setname_np(pthread_self(), "plait-futures");
    std::unique_lock lock(mutex_);
    for (;;) {
        await_turn(lock);
        auto found = flights_.find(ready_.front());
        ready_.pop_front();
        if (found == flights_.end()) {
            continue;
        }
        c10::intrusive_ptr<Flight> flight = found->second;
        taken_at_ = Clock::now();
        busy_threads_++;
        if (--idle_threads_ == 0) {
            add_thread();
        }
        if (!ready_.empty()) {
            work_.notify_one(); /* Somebody must be ready to carry on. */
        }
        lock.unlock();
        try {
            flight->report_to_tower();
            flight->poll();
        } catch (const std::exception &error) {
            LOG(ERROR) << "A callback of a future of Plait's raised: " << error.what();
        }
        flight.reset();
        lock.lock();
        busy_threads_--;
        rest_.notify_all();
        if (idle_threads_ >= RESTING_THREADS) {
            work_.notify_one();
            return;
        }
        idle_threads_++;
    }
}

std::vector<c10::intrusive_ptr<Flight>> Tower::flights(uint64_t last_id)
{
    std::lock_guard lock(mutex_);
    std::vector<c10::intrusive_ptr<Flight>> all;
    for (const auto &[id, flight] : flights_) {
        if (id <= last_id) {
            all.push_back(flight);
        }
    }
    return all;
}

std::vector<c10::intrusive_ptr<Flight>> Tower::collectives_of(const Comm *comm)
{
    std::vector<c10::intrusive_ptr<Flight>> found = flights();
    std::erase_if(found, [comm](const auto &flight) { return !flight->is_collective_of(comm); });
    return found;
}

uint64_t Tower::last_id()
{
    std::lock_guard lock(mutex_);
    return last_id_;
}

/* An abort fails a group's later flights too, so all are told the cause before the first. */
void Tower::interrupt_futures(uint64_t id)
{
    std::vector<c10::intrusive_ptr<Flight>> stuck = flights(id);
    std::erase_if(stuck, [](const auto &flight) { return !flight->has_pending_future(); });
    if (stuck.empty()) {
        return;
    }
    for (const c10::intrusive_ptr<Flight> &flight : flights()) {
        flight->blame_interruption();
    }
    for (const c10::intrusive_ptr<Flight> &flight : stuck) {
        flight->abort();
    }
}

bool Tower::settle_for_exit()
{
    WithoutGil unlocked;
    Clock::time_point deadline = Clock::now() + EXIT_GRACE;
    bool has_all_landed = true;
    for (const c10::intrusive_ptr<Flight> &flight : flights()) {
        c10d::OpType type = flight->retrieveOpType();
        if (type != c10d::OpType::RECV && type != c10d::OpType::RECVANYSOURCE) {
            has_all_landed &= flight->settle_by(deadline);
        }
    }
    settle_gpu_calls(deadline);
    return has_all_landed;
}

void Tower::close()
{
    WithoutGil unlocked;
    std::exception_ptr raised;
    try {
        settle_for_exit();
    } catch (...) {
        raised = std::current_exception();
    }
    begin_leaving();
    std::unique_lock lock(mutex_);
    is_closed_ = true;
    rest_.wait_for(lock, EXIT_GRACE, [this] { return busy_threads_ == 0; });
    if (raised) {
        std::rethrow_exception(raised);
    }
}

void settle_all(const std::vector<c10::intrusive_ptr<Flight>> &flights)
{
    for (const c10::intrusive_ptr<Flight> &flight : flights) {
        if (!flight->is_awaited_by_this_thread()) {
            flight->settle();
        }
    }
}

} // namespace plait
