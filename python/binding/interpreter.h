/* What a wait owes to Python: the GIL, and its signal handlers. */
#pragma once

#include "comm.h"
#include "threads.h"

#include <optional>

namespace plait {

/* How often a wait runs the handlers of signals. */
constexpr Milliseconds SIGNAL_INTERVAL{25};

/* Gives up the GIL for a scope, if this thread has it. */
class WithoutGil {
  public:
    WithoutGil();
    WithoutGil(const WithoutGil &) = delete;
    WithoutGil &operator=(const WithoutGil &) = delete;
    ~WithoutGil();

  private:
    void *thread_state_;
};

/* Returns what a handler raised, such as KeyboardInterrupt, or null. Only the main thread has any.
 */
std::exception_ptr run_signal_handlers();

/* The first has the main thread answer as soon as it could run a signal handler. It needs the GIL.
 */
void hail_main_thread();
bool has_main_thread_answered();

/* For a future whose wait Ctrl-C could not end. It is a KeyboardInterrupt for the thread that has
 * that signal pending, and a DistBackendError for all others. */
std::exception_ptr interruption_error();

/* While this exists, a signal handler that raises ends this thread's wait inside Plait, and so does
 * the deadline. Peers could still read the buffers, so it ends by aborting the communicator. */
class Interruptible {
  public:
    explicit Interruptible(const Comm &comm, std::optional<Milliseconds> timeout = std::nullopt);
    Interruptible(const Interruptible &) = delete;
    Interruptible &operator=(const Interruptible &) = delete;
    ~Interruptible();

    /* Null, or what a handler raised. */
    std::exception_ptr raised() const;

    /* As Comm::error(), but says so if the deadline was the cause. */
    std::exception_ptr error(plait_status status) const;

  private:
    static void on_wait(void *unused);
    void look();

    WithoutGil unlocked_;
    LentThreads threads_;
    const Comm &comm_;
    Interruptible *outer_; /* A handler may make calls too. */
    std::optional<Milliseconds> timeout_;
    std::optional<Clock::time_point> deadline_; /* Set at the first look. */
    Clock::time_point next_look_;
    std::exception_ptr raised_;
    bool is_overdue_ = false;
};

/* From when the interpreter runs its exit handlers. */
bool is_leaving();
void begin_leaving();

} // namespace plait
