/* Send and receive, and the barrier that is made of them. */
#include "backend.h"

#include <climits>

namespace plait {
namespace {

constexpr int BARRIER_TAG = INT_MAX;

void check_tag(int tag)
{
    TORCH_CHECK_VALUE(tag >= 0 && tag != BARRIER_TAG, "The tag is ", tag,
                      ", but must be from 0 to ", BARRIER_TAG - 1);
}

/* Two ranks may have a communicator of their own, in which they keep their order. */
int peer_in(plait_comm *comm, int peer, int group_size)
{
    int size = plait_comm_size(comm);
    return size == group_size ? peer : size - 1 - plait_comm_rank(comm);
}

Heading transfer_heading(c10d::OpType type, const char *title, at::TensorList tensors, int peer)
{
    return {type, title, tensors, only_tensor(tensors).device(), true, c10d::kUnsetTimeout, peer};
}

/* Scripts and PyTorch's own tests know these words from Gloo. */
std::string failure_of(const std::vector<int> &ranks, bool names_all, Milliseconds timeout)
{
    return c10::str(names_all ? "Ranks " : "Rank ", c10::Join(", ", ranks),
                    " failed to pass monitoredBarrier in ", timeout.count(), " ms");
}

} // namespace

WorkPtr Backend::send(Tensors &tensors, int peer, int tag)
{
    return transfer([&] {
        check_rank("destination", peer);
        return start_send(transfer_heading(c10d::OpType::SEND, "send", tensors, peer), tag);
    });
}

WorkPtr Backend::recv(Tensors &tensors, int peer, int tag)
{
    return transfer([&] {
        check_rank("source", peer);
        return start_receive(transfer_heading(c10d::OpType::RECV, "recv", tensors, peer), tag);
    });
}

WorkPtr Backend::recvAnysource(Tensors &tensors, int tag)
{
    return transfer([&] {
        Heading heading =
            transfer_heading(c10d::OpType::RECVANYSOURCE, "recvAnySource", tensors, PLAIT_ANY_PEER);
        TORCH_CHECK_VALUE(heading.device.is_cpu(), "A receive from any rank needs a CPU tensor");
        return start_receive(heading, tag);
    });
}

WorkPtr Backend::start_send(const Heading &heading, int tag)
{
    check_tag(tag);
    return submit(heading, [&](Call &call) {
        at::Tensor in = call.read(heading.inputs[0]);
        call.yield(heading.inputs);
        call.add([tag, peer = heading.peer, size = size_, data = in.const_data_ptr(),
                  count = element_count(in), type = element_type(in)](auto comm, auto given) {
            return plait_send(comm, data, count, type, peer_in(comm, peer, size), tag, given);
        });
    });
}

WorkPtr Backend::start_receive(const Heading &heading, int tag)
{
    check_tag(tag);
    return submit(heading, [&](Call &call) {
        const at::Tensor &tensor = heading.inputs[0];
        bool may_be_shorter = manners_.is_like_gloo();
        at::Tensor out = may_be_shorter ? call.update(tensor) : call.write(tensor);
        size_t count = element_count(out);
        plait_envelope *envelope = tensor.is_cpu() ? call.envelope() : nullptr;
        if (envelope != nullptr && !may_be_shorter) {
            call.then([envelope, count] {
                TORCH_CHECK_WITH(DistBackendError, envelope->count == count, "Rank ",
                                 envelope->peer, " sent ", envelope->count,
                                 " elements, but the receive is for ", count);
            });
        }
        call.yield(tensor);
        call.add([=, peer = heading.peer, size = size_, data = out.data_ptr(),
                  type = element_type(out)](auto comm, auto given) {
            return plait_recv(comm, data, count, type, peer_in(comm, peer, size), tag, envelope,
                              given);
        });
    });
}

/* ---- The barrier that names the ranks that are late ----------------------------------------- */

WorkPtr Backend::pass_token(c10d::OpType type, int peer, Milliseconds timeout)
{
    Call call(at::kCPU);
    call.add([=](auto comm, auto given) {
        return type == c10d::OpType::SEND
                   ? plait_send(comm, nullptr, 0, PLAIT_UINT8, peer, BARRIER_TAG, given)
                   : plait_recv(comm, nullptr, 0, PLAIT_UINT8, peer, BARRIER_TAG, nullptr, given);
    });
    return start_on_host({type, "monitored_barrier", {}, at::kCPU, true, timeout, peer},
                         std::move(call));
}

/* A failure aborts the group, which is how the ranks that did come learn of it. */
void Backend::lead_barrier(Milliseconds timeout, bool names_all)
{
    Clock::time_point deadline = deadline_after(timeout);
    std::vector<WorkPtr> arrivals;
    for (int peer = 1; peer < size_; peer++) {
        arrivals.push_back(pass_token(c10d::OpType::RECV, peer, Milliseconds::max()));
    }
    std::vector<int> missing;
    for (int peer = 1; peer < size_ && (names_all || missing.empty()); peer++) {
        try {
            auto left = std::chrono::ceil<Milliseconds>(deadline - Clock::now());
            arrivals[peer - 1]->wait(std::max(left, Milliseconds(1)));
        } catch (const c10::DistBackendError &) {
            missing.push_back(peer);
        }
    }
    if (!missing.empty()) {
        std::shared_ptr<Comm> comm = host_comm();
        bool had_failed = plait_comm_status(comm->handle()) != PLAIT_OK;
        std::string cause = had_failed ? c10::str(": ", plait_last_error()) : "";
        comm->abort();
        std::rethrow_exception(backend_error(failure_of(missing, names_all, timeout) + cause));
    }
    for (int peer = 1; peer < size_; peer++) {
        pass_token(c10d::OpType::SEND, peer, c10d::kUnsetTimeout)->wait();
    }
}

void Backend::monitoredBarrier(const c10d::BarrierOptions &options, bool names_all)
{
    Milliseconds timeout =
        options.timeout != c10d::kUnsetTimeout ? options.timeout : timeout_.load();
    if (rank_ == 0) {
        TORCH_CHECK_WITH(DistBackendError, timeout.count() > 0 || size_ == 1,
                         "Rank 0 timed out in monitoredBarrier after ", timeout.count(), " ms");
        lead_barrier(timeout, names_all);
        return;
    }
    /* Rank 0 may come late and still give the others the whole timeout. */
    Milliseconds patience =
        std::min(timeout, Milliseconds::max() - timeout_.load()) + timeout_.load();
    try {
        pass_token(c10d::OpType::SEND, 0, patience)->wait();
        pass_token(c10d::OpType::RECV, 0, patience)->wait();
    } catch (const c10::DistBackendError &error) {
        std::rethrow_exception(backend_error(
            c10::str("Rank ", rank_, " successfully reached monitoredBarrier, but received errors ",
                     "while waiting for send/recv from rank 0, whose error names the ranks that ",
                     "are late. ", error.what_without_backtrace())));
    }
}

} // namespace plait
