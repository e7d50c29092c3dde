/* The harness on PyTorch's Gloo process group, started with torchrun's variables. It has only what
 * the comparisons use: a barrier, and the float32 sum in place, as PyTorch makes it.
 *
 * Python only makes the group, since PyTorch ships no headers of Gloo. No timed call goes through
 * it. */
#include <Python.h>

#include <ATen/ATen.h>
#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/version.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

extern "C" {
#include "harness/harness.h"
}

namespace
{

c10::intrusive_ptr<c10d::Backend> group;

template <typename Work> plait_status attempt(Work work)
{
    try {
        work();
        return PLAIT_OK;
    } catch (const std::exception &error) {
        return plait_fail(PLAIT_ERR_SYSTEM, "Gloo: %s", error.what());
    }
}

at::Tensor bytes_as_tensor(const void *bytes, size_t count)
{
    return at::from_blob(const_cast<void *>(bytes), {static_cast<int64_t>(count)}, at::kByte);
}

void run_python(const std::string &script)
{
    if (PyRun_SimpleString(script.c_str()) != 0) {
        throw std::runtime_error("Python failed to run: " + script);
    }
}

plait_status open_group(int /* device */, uint64_t timeout_ns, bench_identity *identity)
{
    std::snprintf(identity->version, sizeof identity->version, "Gloo of PyTorch %s", TORCH_VERSION);
    setenv("PYTHONHOME", PEER_PREFIX, 1);
    Py_InitializeEx(0);
    return attempt([&] {
        run_python("import datetime, torch.distributed as dist");
        run_python("limit = datetime.timedelta(seconds=" + std::to_string(timeout_ns) + " / 1e9)");
        run_python("dist.init_process_group('gloo', timeout=limit)");
        group = c10d::resolve_process_group("0")->getBackend(c10::DeviceType::CPU);
        identity->rank = group->getRank();
        identity->ranks = group->getSize();
    });
}

plait_status share(void *bytes, size_t count)
{
    return attempt([&] {
        std::vector<at::Tensor> tensors{bytes_as_tensor(bytes, count)};
        group->broadcast(tensors)->wait();
    });
}

plait_status gather(const void *own, void *all, size_t bytes_each)
{
    return attempt([&] {
        int64_t ranks = group->getSize();
        std::vector<at::Tensor> input{bytes_as_tensor(own, bytes_each)};
        std::vector<std::vector<at::Tensor>> output{
            bytes_as_tensor(all, bytes_each * static_cast<size_t>(ranks)).chunk(ranks)};
        group->allgather(output, input)->wait();
    });
}

plait_status alloc(bench_buffers /* kind */, size_t /* bytes */, void ** /* buffer */)
{
    return plait_fail(PLAIT_ERR_UNSUPPORTED, "Gloo has no buffers of its own");
}

plait_status release(void * /* buffer */)
{
    return plait_fail(PLAIT_ERR_UNSUPPORTED, "Gloo has no buffers of its own");
}

plait_status make_call(const bench_call *call)
{
    const bench_shape *shape = call->shape;
    if (shape->collective == BENCH_BARRIER) {
        return attempt([] { group->barrier()->wait(); });
    }
    if (shape->collective != BENCH_ALLREDUCE || !shape->in_place || call->type != PLAIT_FLOAT32 ||
        call->op != PLAIT_SUM || call->stream != nullptr) {
        return plait_fail(PLAIT_ERR_UNSUPPORTED,
                          "Gloo is measured only on barrier, and on allreduce --place in");
    }
    return attempt([&] {
        std::vector<at::Tensor> tensors{
            at::from_blob(call->recv, {static_cast<int64_t>(shape->count)}, at::kFloat)};
        group->allreduce(tensors)->wait();
    });
}

plait_status poll_group()
{
    return PLAIT_OK;
}

/* The peers learn of it when the connections close. */
void abort_group()
{
    std::_Exit(CLI_EXIT_FAILED);
}

plait_status close_group()
{
    return attempt([] {
        group.reset();
        run_python("dist.destroy_process_group()");
    });
}

} // namespace

int main(int argc, char **argv)
{
    static const bench_library gloo = {open_group, share,       alloc,       release, make_call,
                                       poll_group, abort_group, close_group, gather};
    return bench_main("bench-gloo", &gloo, argc, argv);
}
