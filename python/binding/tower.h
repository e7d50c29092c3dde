/* Holds the flights of this process until they land, and lands those that nobody waits for.
 *
 * Its threads sleep unless a future was asked for or a work was dropped. A future's callbacks run
 * on them, one at a time and in the order of completion. But a callback may wait for another
 * future, so if one takes long a further thread carries on. */
#pragma once

#include "flight.h"

#include <condition_variable>
#include <deque>
#include <map>

namespace plait {

class Tower {
  public:
    /* One takes the next flight, and one stands by. */
    static constexpr int RESTING_THREADS = 2;

    /* A forked child has a new one. */
    static Tower &get();

    /* For plait_on_done(), with a flight's id as the context. */
    static void on_done(void *context);

    uint64_t admit(c10::intrusive_ptr<Flight> flight);
    c10::intrusive_ptr<Flight> dismiss(uint64_t id);
    void watch(uint64_t id);

    /* The collectives of `comm` that have not landed, from the oldest. */
    std::vector<c10::intrusive_ptr<Flight>> collectives_of(const Comm *comm);

    /* The id of the latest flight. */
    uint64_t last_id();

    /* Aborts the groups of the flights up to `id` whose futures are still pending. */
    void interrupt_futures(uint64_t id);

    /* Gives what peers may need a short time to land, and returns whether it all has. */
    bool settle_for_exit();

    /* Does that, and then leaves Python alone for good. */
    void close();

  private:
    void serve();
    void await_turn(std::unique_lock<std::mutex> &lock);
    void add_thread();
    std::vector<c10::intrusive_ptr<Flight>> flights(uint64_t last_id = UINT64_MAX);

    /* Taken under Plait's locks and a flight's, so nothing is called or freed under it. */
    std::mutex mutex_;
    std::condition_variable work_;
    std::condition_variable rest_;
    std::map<uint64_t, c10::intrusive_ptr<Flight>> flights_;
    std::deque<uint64_t> ready_;
    uint64_t last_id_ = 0;
    int idle_threads_ = 0;
    int busy_threads_ = 0;
    Clock::time_point taken_at_;
    bool is_closed_ = false;
};

/* Waits for each, whatever its outcome, unless this is a signal handler inside a wait for it. */
void settle_all(const std::vector<c10::intrusive_ptr<Flight>> &flights);

} // namespace plait
