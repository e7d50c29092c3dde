#include "interpreter.h"

#include <pybind11/pybind11.h>
#include <torch/csrc/Exceptions.h>

#include <atomic>
#include <mutex>
#include <sys/syscall.h>
#include <unistd.h>

namespace plait {
namespace {

thread_local Interruptible *current_wait;
std::atomic<bool> leaving;
std::atomic<bool> is_hail_open;

/* PyGILState_Check() says yes to every thread of a process that has had a subinterpreter. */
bool has_gil()
{
    PyThreadState *holder = pybind11::detail::get_thread_state_unchecked();
    return holder != nullptr && holder == PyGILState_GetThisThreadState();
}

int answer_hail(void * /*context*/)
{
    is_hail_open = false;
    return 0;
}

/* PyTorch asks for the type on the thread that raises it, with the GIL. Running the handler there
 * also keeps the signal from raising a second time. */
struct Interruption final : torch::PyTorchError {
    using torch::PyTorchError::PyTorchError;

    PyObject *python_type() override
    {
        if (PyErr_CheckSignals() == 0) {
            /* Its module keeps the class alive. */
            return pybind11::module_::import("torch._C").attr("_DistBackendError").ptr();
        }
        PyErr_Clear();
        return PyExc_KeyboardInterrupt;
    }
};

} // namespace

WithoutGil::WithoutGil()
    : thread_state_(Py_IsInitialized() && has_gil() ? PyEval_SaveThread() : nullptr)
{
}

WithoutGil::~WithoutGil()
{
    if (thread_state_ != nullptr) {
        PyEval_RestoreThread(static_cast<PyThreadState *>(thread_state_));
    }
}

std::exception_ptr run_signal_handlers()
{
    if (syscall(SYS_gettid) != getpid() || !Py_IsInitialized()) {
        return nullptr;
    }
    pybind11::gil_scoped_acquire gil;
    answer_hail(nullptr);
    if (PyErr_CheckSignals() == 0) {
        return nullptr;
    }
    return std::make_exception_ptr(pybind11::error_already_set());
}

void hail_main_thread()
{
    is_hail_open = true;
    if (Py_AddPendingCall(answer_hail, nullptr) != 0) {
        is_hail_open = false;
    }
}

bool has_main_thread_answered()
{
    return !is_hail_open;
}

std::exception_ptr interruption_error()
{
    return std::make_exception_ptr(
        Interruption("Ctrl-C has ended a wait for Plait; the group is aborted"));
}

Interruptible::Interruptible(const Comm &comm, std::optional<Milliseconds> timeout)
    : comm_(comm), outer_(current_wait), timeout_(timeout)
{
    static std::once_flag hooked;
    std::call_once(hooked, plait_on_wait, on_wait, nullptr);
    current_wait = this;
}

Interruptible::~Interruptible()
{
    current_wait = outer_;
}

std::exception_ptr Interruptible::raised() const
{
    return raised_;
}

std::exception_ptr Interruptible::error(plait_status status) const
{
    if (status == PLAIT_OK || !is_overdue_) {
        return comm_.error(status);
    }
    return backend_error(c10::str("Plait timeout after a wait of ", timeout_.value().count(),
                                  " ms for a transfer; the group is aborted"));
}

void Interruptible::on_wait(void * /*unused*/)
{
    if (current_wait != nullptr) {
        current_wait->look();
    }
}

void Interruptible::look()
{
    Clock::time_point now = Clock::now();
    if (now < next_look_ || raised_ || is_overdue_) {
        return;
    }
    next_look_ = now + SIGNAL_INTERVAL;
    if (timeout_ && !deadline_) {
        deadline_ = deadline_after(*timeout_);
    }
    is_overdue_ = deadline_ && now >= *deadline_;
    raised_ = run_signal_handlers();
    if (raised_ || is_overdue_) {
        comm_.abort();
    }
}

bool is_leaving()
{
    return leaving;
}

void begin_leaving()
{
    leaving = true;
}

} // namespace plait
