/* A process group's backend. backend.cpp has its life, and the way that every call takes;
 * collectives.cpp, lists.cpp, sparse.cpp and transfers.cpp describe the calls. */
#pragma once

#include "batch.h"
#include "gpu.h"

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <atomic>

namespace plait {

/* What differs between the names that the backend goes by. */
struct Manners {
    std::string name;
    bool blocks_host = false; /* A wait for a GPU call holds the host, and not just the stream. */
    bool is_high_priority = false;

    /* Gloo makes no batches. Its transfers have no deadline until they are waited for, and its
     * receives accept a shorter message. */
    bool is_like_gloo() const
    {
        return name == "gloo";
    }
};

struct Options final : c10d::Backend::Options {
    using c10d::Backend::Options::Options;
};

class Backend final : public c10d::Backend {
  public:
    using Tensors = std::vector<at::Tensor>;
    using TensorLists = std::vector<Tensors>;

    /* Waits for the other ranks. */
    Backend(const Seat &seat, Manners manners);

    /* If the seat has a device, so has the communicator, and it serves that too. */
    Backend(const Seat &seat, Manners manners, std::shared_ptr<Comm> host_comm);

    const std::string getBackendName() const override;
    c10::intrusive_ptr<c10d::Backend::Options> getBackendOptions() override;
    c10::intrusive_ptr<plait::Options> options() const;
    void setTimeout(Milliseconds timeout) override;
    void setSequenceNumberForGroup() override;
    uint64_t getSequenceNumberForGroup() override;
    c10d::ErrorType getError() override;
    void abort() override;
    void shutdown() override;

    bool supportsSplitting() const override;
    void eagerConnectSingleDevice(at::Device device) override;
    c10::intrusive_ptr<c10d::Backend>
    split(const c10::intrusive_ptr<c10d::Store> &store, const std::vector<int> &ranks,
          const c10::intrusive_ptr<c10d::Backend::Options> &options) override;

    bool supportsShrinking() const override;
    c10::intrusive_ptr<c10d::Backend>
    shrink(const std::vector<int64_t> &ranks, int flags,
           const c10::intrusive_ptr<c10d::Backend::Options> &options) override;

    bool supportsTensorAlloc(c10::DeviceIndex device) override;
    at::Tensor allocateTensor(long count, at::TensorOptions options) override;

    bool supportsCoalescing() const override;
    void startCoalescing() override;
    WorkPtr endCoalescing() override;

    WorkPtr broadcast(Tensors &tensors, const c10d::BroadcastOptions &options) override;
    WorkPtr allreduce(Tensors &tensors, const c10d::AllreduceOptions &options) override;
    WorkPtr allreduce_coalesced(Tensors &tensors,
                                const c10d::AllreduceCoalescedOptions &options) override;
    WorkPtr reduce(Tensors &tensors, const c10d::ReduceOptions &options) override;
    WorkPtr _allgather_base(at::Tensor &output, at::Tensor &input,
                            const c10d::AllgatherOptions &options) override;
    WorkPtr allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                            const c10d::AllgatherOptions &options) override;
    WorkPtr _reduce_scatter_base(at::Tensor &output, at::Tensor &input,
                                 const c10d::ReduceScatterOptions &options) override;
    WorkPtr reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                            const c10d::ReduceScatterOptions &options) override;
    WorkPtr alltoall_base(at::Tensor &output, at::Tensor &input,
                          std::vector<int64_t> &output_splits, std::vector<int64_t> &input_splits,
                          const c10d::AllToAllOptions &options) override;
#if TORCH_RELEASE >= 214
    WorkPtr gather_single(at::Tensor &output, at::Tensor &input,
                          const c10d::GatherOptions &options) override;
#endif
    WorkPtr barrier(const c10d::BarrierOptions &options) override;

    WorkPtr allgather(TensorLists &outputs, Tensors &inputs,
                      const c10d::AllgatherOptions &options) override;
    WorkPtr allgather_coalesced(TensorLists &outputs, Tensors &inputs,
                                const c10d::AllgatherOptions &options) override;
    WorkPtr reduce_scatter(Tensors &outputs, TensorLists &inputs,
                           const c10d::ReduceScatterOptions &options) override;
    WorkPtr gather(TensorLists &outputs, Tensors &inputs,
                   const c10d::GatherOptions &options) override;
    WorkPtr scatter(Tensors &outputs, TensorLists &inputs,
                    const c10d::ScatterOptions &options) override;
    WorkPtr alltoall(Tensors &outputs, Tensors &inputs,
                     const c10d::AllToAllOptions &options) override;

    WorkPtr allreduce_sparse(Tensors &tensors, const c10d::AllreduceOptions &options) override;

    WorkPtr send(Tensors &tensors, int peer, int tag) override;
    WorkPtr recv(Tensors &tensors, int peer, int tag) override;
    WorkPtr recvAnysource(Tensors &tensors, int tag) override;
    void monitoredBarrier(const c10d::BarrierOptions &options, bool names_all) override;

  private:
    /* Has `describe` fill in a call, and starts that. Null for a GPU call in a batch, and for one
     * that leaves nothing to wait for. */
    WorkPtr submit(const Heading &heading, c10::function_ref<void(Call &)> describe);
    WorkPtr start_on_host(const Heading &heading, Call call);
    WorkPtr start_on_gpu(const Heading &heading, const Call &call);
    plait_options options_for(const Heading &heading) const;
    uint64_t count(const Heading &heading);

    std::shared_ptr<Comm> host_comm();
    std::vector<std::shared_ptr<Comm>> comms();
    bool is_batching() const;
    int check_rank(const char *role, int64_t rank) const;

    /* Runs `start`. In a batch, an error is kept for the end, and later transfers are dropped. */
    WorkPtr transfer(c10::function_ref<WorkPtr()> start);
    WorkPtr start_send(const Heading &heading, int tag);
    WorkPtr start_receive(const Heading &heading, int tag);
    WorkPtr pass_token(c10d::OpType type, int peer, Milliseconds timeout);
    void lead_barrier(Milliseconds timeout, bool names_all);

    const Seat seat_;
    const Manners manners_;
    std::atomic<Milliseconds> timeout_;
    std::atomic<uint64_t> collectives_ = 0;
    GpuSide gpu_;

    std::mutex mutex_;
    std::shared_ptr<Comm> host_comm_; /* Null after the shutdown. */

    std::mutex batch_mutex_;
    std::atomic<std::thread::id> batcher_; /* The thread whose calls go into the batch. */
    Batch batch_;
};

/* The checks that the calls share. */
const at::Tensor &only_tensor(at::TensorList tensors);
void check_same_type(const at::Tensor &one, const at::Tensor &other);

/* The heading of a collective, whose device is that of its first tensor. */
template <typename TorchOptions>
Heading make_heading(c10d::OpType type, const char *title, at::TensorList tensors,
                     const TorchOptions &options)
{
    at::Device device = tensors.empty() ? at::Device(at::kCPU) : tensors[0].device();
    return {type, title, tensors, device, options.asyncOp, options.timeout};
}

} // namespace plait
