/* plait._C, which only the package uses. */
#include "backend.h"
#include "interpreter.h"
#include "member.h"
#include "memory.h"
#include "tower.h"

#include <c10/util/ScopeExit.h>
#include <pybind11/chrono.h>
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/utils/pybind.h>

namespace plait {
namespace {

c10::intrusive_ptr<Backend> make_backend(c10::intrusive_ptr<c10d::Store> store, int rank, int size,
                                         Milliseconds timeout, std::string group_name,
                                         std::string backend_name, bool blocks_host,
                                         bool is_high_priority)
{
    Seat seat{std::move(store),  "plait", std::move(group_name), rank, size,
              PLAIT_DEVICE_NONE, timeout};
    return c10::make_intrusive<Backend>(
        seat, Manners{std::move(backend_name), blocks_host, is_high_priority});
}

c10::intrusive_ptr<Options> copy_options(const Options &options)
{
    return c10::make_intrusive<Options>(options);
}

void all_reduce(const at::Tensor &tensor, c10d::ProcessGroup &group)
{
    c10::intrusive_ptr<c10d::Backend> backend = group.getBackend(tensor.device().type());
    TORCH_CHECK_VALUE(dynamic_cast<Backend *>(backend.get()) != nullptr, "This group runs on ",
                      backend->getBackendName(), ", not on Plait");
    Backend::Tensors tensors{tensor};
    c10d::AllreduceOptions options;
    options.asyncOp = false;
    WorkPtr work = backend->allreduce(tensors, options);
    if (work != nullptr) {
        work->wait();
    }
}

/* Python 3.11 can deadlock if it collects garbage in here, and only native code can stop that
 * without another thread noticing. */
pybind11::object current_frames()
{
    pybind11::object look = pybind11::module_::import("sys").attr("_current_frames");
    bool was_collecting = PyGC_Disable() != 0;
    auto restore = c10::make_scope_exit([was_collecting] {
        if (was_collecting) {
            PyGC_Enable();
        }
    });
    return look();
}

std::unique_ptr<Member> make_member(const std::optional<c10::intrusive_ptr<c10d::Store>> &store,
                                    int device, Milliseconds timeout, bool is_newcomer)
{
    Seat seat{store.value_or(nullptr), "plait/join", "elastic", 0, 1, device, timeout};
    return std::make_unique<Member>(std::move(seat), is_newcomer);
}

void define_member(pybind11::module_ &module)
{
    pybind11::class_<Member>(module, "Member")
        .def(pybind11::init(&make_member))
        .def_property_readonly("rank", &Member::rank)
        .def_property_readonly("size", &Member::size)
        .def("failure", &Member::failure)
        .def("make_backend", &Member::make_backend)
        .def("sum", &Member::sum)
        .def("gather", [](const Member &self,
                          const std::string &own) { return pybind11::bytes(self.gather(own)); })
        .def("agree", &Member::agree)
        .def("admit", &Member::admit)
        .def("revoke", &Member::revoke)
        .def("shrink", &Member::shrink)
        .def("evict_on", &Member::evict_on)
        .def("take_suspects", &Member::take_suspects)
        .def("leave", &Member::leave);
}

/* So that errors become PyTorch's own classes, which it translates only for its own module. */
void translate_error(std::exception_ptr error)
{
    try {
        std::rethrow_exception(std::move(error));
    } catch (const c10::Error &) {
        torch::translate_exception_to_python(std::current_exception());
    }
}

} // namespace
} // namespace plait

PYBIND11_MODULE(_C, module)
{
    namespace py = pybind11;
    using plait::Backend;
    using plait::Options;

    py::module_::import("torch.distributed");
    py::register_local_exception_translator(plait::translate_error);

    py::class_<Options, c10d::Backend::Options, c10::intrusive_ptr<Options>>(module, "Options")
        .def("__copy__", plait::copy_options)
        .def("__deepcopy__", [](const Options &self, const py::dict & /*memo*/) {
            return plait::copy_options(self);
        });

    py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "Backend")
        .def_property_readonly("options", &Backend::options)
        /* PyTorch calls this on the ranks that a new group leaves out, which have nothing to do. */
        .def("perform_nocolor_split", [](const Backend &, const py::object & /*device*/) {});

    plait::define_member(module);
    module.def("make_backend", plait::make_backend, py::call_guard<py::gil_scoped_release>(),
               py::arg("store"), py::arg("rank"), py::arg("size"), py::arg("timeout"),
               py::arg("group_name"), py::arg("backend_name"), py::arg("blocks_host"),
               py::arg("is_high_priority"));
    module.def("all_reduce", plait::all_reduce, py::call_guard<py::gil_scoped_release>());
    module.def("empty", [](int64_t count, at::ScalarType type, at::Device device) {
        return plait::empty_tensor(count, at::TensorOptions(type).device(device));
    });
    module.def("current_frames", plait::current_frames);
    module.def("set_whereabouts", plait_set_whereabouts);
    module.def("hail_main_thread", plait::hail_main_thread);
    module.def("has_main_thread_answered", plait::has_main_thread_answered);
    module.def("latest_call", [] { return plait::Tower::get().last_id(); });
    module.def(
        "interrupt_futures", [](uint64_t id) { plait::Tower::get().interrupt_futures(id); },
        py::call_guard<py::gil_scoped_release>());
    module.attr("FUTURE_THREADS") = plait::Tower::RESTING_THREADS;
    module.def("settle_for_exit", [] { return plait::Tower::get().settle_for_exit(); });
    module.def("leave", [] { plait::Tower::get().close(); });
}
