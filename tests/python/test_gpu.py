"""CUDA tensors, with all ranks on GPU 0. Only the ranks touch CUDA, since they are forked."""

import copy
import importlib
import os
import signal
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import await_signpost, interrupt_soon, join, on_ranks, run_ranks, signpost, until
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Shard, distribute_tensor
from torch.nn.parallel import DistributedDataParallel

from plait import _backend

pytestmark = pytest.mark.gpu

LONG = 4_000_000
SOME_TENTHS_OF_A_SECOND = 500_000_000
STREAMS_IN_A_POOL = 32


def on_gpu(value, count=4):
    return torch.full((count,), float(value), device="cuda")


def warm_up():
    """The first call makes the communicator, and so waits for the peers. Loading a kernel or
    getting memory from the driver can wait for pending calls, so that is done here too."""
    dist.all_reduce(on_gpu(0), async_op=True).wait()
    assert on_gpu(1, 8 * LONG).eq(1).all()
    assert on_gpu(1).eq(1).all()


@on_ranks()
def test_cpu_and_cuda_tensors_alternate(rank):
    for device in ("cpu", "cuda") * 3:
        tensor = torch.full((1000,), rank + 1.0, device=device)
        dist.all_reduce(tensor)
        assert tensor.eq(3).all()
    dist.barrier()


@pytest.mark.parametrize("style", ["blocking", "wait", "future"])
def test_a_call_keeps_the_order_of_the_streams(style):
    def run(rank):
        warm_up()
        with torch.cuda.stream(torch.cuda.Stream()):
            tensor = on_gpu(0, LONG)
            torch.cuda._sleep(SOME_TENTHS_OF_A_SECOND)
            tensor += rank + 1
            work = dist.all_reduce(tensor, async_op=style != "blocking")
            if style == "future":
                tensor = work.get_future().then(lambda done: done.value()[0].clone()).wait()
            elif style == "wait":
                work.wait()
            assert tensor.eq(3).all()

    run_ranks(run)


@pytest.mark.parametrize("keeps_work", [True, False])
def test_a_freed_input_is_not_used_again_too_early(keeps_work):
    def run(rank):
        warm_up()
        whole = on_gpu(0, 2 * LONG)
        if rank == 1:
            await_signpost("overwritten")
        works = [dist.all_gather_into_tensor(whole, on_gpu(7, LONG), async_op=True)]
        if not keeps_work:
            works.clear()
        on_gpu(-1, LONG)
        signpost("overwritten")
        dist.barrier()
        assert whole.eq(7).all()

    run_ranks(run)


@on_ranks()
def test_a_wait_gives_the_inputs_back_to_the_allocator_at_once(rank):
    warm_up()
    whole, part = on_gpu(0, 2 * LONG), on_gpu(7, LONG)
    address = part.data_ptr()
    if rank == 1:
        await_signpost("reused")
    dist.all_gather_into_tensor(whole, part, async_op=True).wait()
    del part
    assert on_gpu(-1, LONG).data_ptr() == address
    signpost("reused")
    assert whole.eq(7).all()


@on_ranks()
def test_a_future_does_not_wait_for_later_calls(rank):
    warm_up()
    first, second = on_gpu(1), on_gpu(2)
    work = dist.all_reduce(first, async_op=True)
    if rank == 1:
        await_signpost("read")
    later = dist.all_reduce(second, async_op=True)
    assert work.get_future().wait()[0].tolist() == [2] * 4
    signpost("read")
    later.wait()
    assert second.eq(4).all()


@on_ranks()
def test_the_future_of_a_call_without_results_orders_the_stream(rank):
    warm_up()
    part, parts = on_gpu(7, LONG), [on_gpu(0, LONG) for _ in range(2)]
    if rank == 0:
        await_signpost("overwritten")
    dist.gather(part, parts if rank == 0 else None, 0, async_op=True).get_future().wait()
    part.fill_(-1)
    signpost("overwritten")
    assert rank == 1 or parts[1].eq(7).all()


@on_ranks()
def test_a_batch_mixes_cpu_and_cuda_tensors(rank):
    warm_up()
    sent = [torch.full((LONG,), rank + 1.0, device=device) for device in ("cuda", "cpu")]
    received = [torch.zeros_like(tensor) for tensor in sent]
    torch.cuda._sleep(SOME_TENTHS_OF_A_SECOND * rank)
    calls = [dist.P2POp(dist.isend, tensor, 1 - rank) for tensor in sent]
    calls += [dist.P2POp(dist.irecv, tensor, 1 - rank) for tensor in received]
    for work in dist.batch_isend_irecv(calls):
        work.get_future().wait()
    assert all(tensor.eq(2 - rank).all() for tensor in received)


@on_ranks()
def test_a_refused_batch_starts_nothing_and_swallows_no_later_call(rank):
    warm_up()
    tensor = on_gpu(rank + 1)
    calls = [dist.P2POp(dist.irecv, tensor, 1 - rank, tag=tag) for tag in (0, -1)]
    with pytest.raises(ValueError, match="tag is -1"):
        dist.batch_isend_irecv(calls)
    dist.all_reduce(tensor)
    assert tensor.eq(3).all()


@on_ranks()
def test_a_send_does_not_block_a_receive_when_the_pool_of_streams_has_come_round(rank):
    warm_up()
    sent, received = on_gpu(rank, LONG), on_gpu(-1, LONG)
    sending = dist.isend(sent, 1 - rank)
    for _ in range(STREAMS_IN_A_POOL - 1):
        torch.cuda.Stream()
    dist.irecv(received, 1 - rank).wait()
    sending.wait()
    assert received.eq(1 - rank).all()


@on_ranks(3)
def test_two_ranks_exchange_before_the_group_has_used_its_gpus(rank):
    tensor = on_gpu(rank, LONG)
    for _ in range(2):
        if rank == 2:
            dist.send(tensor, 1)
        elif rank == 1:
            dist.recv(tensor, 2)
            assert tensor.eq(2).all()
        warm_up()


@on_ranks()
def test_sparse_tensors_and_factors_on_the_gpu(rank):
    sparse = torch.eye(2, device="cuda")[rank].to_sparse()
    dist.all_reduce(sparse)
    assert sparse.to_dense().tolist() == [1, 1]
    tensor = on_gpu(1)
    dist.all_reduce(tensor, dist._make_nccl_premul_sum(on_gpu(rank + 2, 1)))
    assert tensor.eq(5).all()


@pytest.mark.parametrize("is_async", [False, True])
def test_a_graph_replays_a_call(is_async):
    def run(rank):
        warm_up()
        tensor, graph = on_gpu(0), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work = dist.all_reduce(tensor, async_op=is_async)
            if is_async:
                work.wait()
            doubled = tensor * 2
        for step in range(3):
            tensor.fill_(rank + step)
            graph.replay()
            assert doubled.eq(2 + 4 * step).all()

    run_ranks(run)


@on_ranks(4, backend=None)
def test_a_mesh_splits_a_group_that_is_bound_to_its_gpu(rank):
    torch.cuda.set_device(0)
    join("plait", 4, device_id=torch.device("cuda", 0))
    mesh = init_device_mesh("cuda", (2, 2))
    whole = torch.arange(64.0, device="cuda").view(8, 8)
    spread = distribute_tensor(whole, mesh, [Shard(0), Shard(1)])
    assert torch.equal((spread + spread).full_tensor(), 2 * whole)
    ends = dist.new_group([0, 3])
    if rank in (0, 3):
        tensor = on_gpu(rank)
        dist.all_reduce(tensor, group=ends)
        assert tensor.eq(3).all()
    dist.barrier()
    dist.destroy_process_group()


@pytest.mark.parametrize("way", ["ddp", "fsdp"])
def test_training_gives_the_gradients_of_one_process(way):
    def run(rank):
        torch.manual_seed(0)
        whole = nn.Sequential(nn.Linear(32, 64), nn.Tanh(), nn.Linear(64, 8)).cuda()
        rows = torch.randn(2, 16, 32, device="cuda")
        part = copy.deepcopy(whole)
        model = DistributedDataParallel(part) if way == "ddp" else fully_shard(part)
        whole(rows).square().mean().backward()
        model(rows[rank]).square().mean().backward()
        for ours, wanted in zip(part.parameters(), whole.parameters(), strict=True):
            gradient = ours.grad if way == "ddp" else ours.grad.full_tensor()
            torch.testing.assert_close(gradient, wanted.grad)

    run_ranks(run)


@on_ranks()
def test_calls_that_differ_fail_their_works_and_an_abort_frees_the_stream(rank):
    warm_up()
    work = dist.all_reduce(on_gpu(1, 4 + rank), async_op=True)
    until(work.is_completed)
    with pytest.raises(dist.DistBackendError, match="verdict mismatch"):
        work.wait()
    dist.group.WORLD.abort()
    torch.cuda.synchronize()


@on_ranks()
def test_a_group_can_be_destroyed_behind_the_failed_call_of_another(rank):
    warm_up()
    other = dist.new_group()
    tensor = on_gpu(1)
    dist.all_reduce(tensor, group=other)
    dist.all_reduce(on_gpu(1, 4 + rank))
    dist.all_reduce(tensor, group=other)
    dist.destroy_process_group(other)
    assert tensor.eq(4).all()


@pytest.mark.fatal
@on_ranks()
def test_a_call_has_the_timeout_of_its_group(rank):
    warm_up()
    if rank == 1:
        await_signpost("over")
        return
    dist.group.WORLD.set_timeout(timedelta(seconds=1))
    work = dist.all_reduce(on_gpu(1), async_op=True)
    with pytest.raises(dist.DistBackendError, match="still pending"):
        work.wait(timedelta(milliseconds=50))
    with pytest.raises(dist.DistBackendError, match=r"timeout.*rank 1"):
        dist.barrier()
    dist.destroy_process_group()
    signpost("over")


@pytest.mark.fatal
def test_the_first_call_names_a_rank_that_is_killed_before_it_comes():
    def run(rank):
        tensor = on_gpu(1) if rank == 0 else None
        dist.barrier()
        if rank == 1:
            time.sleep(0.3)
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(dist.DistBackendError, match="verdict dead: rank 1"):
            dist.all_reduce(tensor)

    run_ranks(run, lost=[1], timeout=600)


@pytest.mark.parametrize("wait", [dist.barrier, dist.destroy_process_group])
def test_ctrl_c_ends_a_wait_for_the_gpu(wait):
    def run(rank):
        warm_up()
        if rank == 1:
            await_signpost("interrupted")
            return
        dist.all_reduce(on_gpu(1))
        interrupt_soon()
        with pytest.raises(KeyboardInterrupt):
            wait()
        signpost("interrupted")

    run_ranks(run)


@on_ranks()
def test_an_exit_waits_for_a_call_that_the_peer_needs(rank):
    warm_up()
    tensor = on_gpu(rank + 1, LONG)
    time.sleep(2 * rank)
    work = dist.all_reduce(tensor, async_op=True)
    _backend._leave()
    work.wait(timedelta(seconds=1))
    assert tensor.eq(3).all()


def as_ucc(function, **variables):
    def run(rank):
        importlib.import_module("torch_ucc")
        join("ucc", 2)
        warm_up()
        return function(rank)

    return run_ranks(run, backend=None, environment=variables)


@pytest.mark.parametrize("blocks", [True, False])
def test_uccs_blocking_wait_holds_the_host(blocks):
    def run(rank):
        tensor = on_gpu(1)
        if rank == 1:
            time.sleep(1) if blocks else await_signpost("waited")
        work = dist.all_reduce(tensor, async_op=True)
        work.wait()
        was_done = work.is_completed()
        signpost("waited")
        assert tensor.eq(2).all()
        return was_done

    assert as_ucc(run, TORCH_UCC_BLOCKING_WAIT=str(int(blocks)))[0] == blocks


@pytest.mark.parametrize("is_high", [True, False])
def test_uccs_high_priority_stream_comes_from_that_pool(is_high):
    """PyTorch hands out the streams of a pool in turn, so one that Plait takes leaves a gap."""

    def run(rank):
        highest = torch.cuda.Stream.priority_range()[1]
        turns = [torch.cuda.Stream(priority=highest) for _ in range(STREAMS_IN_A_POOL)]
        dist.all_reduce(on_gpu(1), group=dist.new_group(), async_op=True).wait()
        return turns.index(torch.cuda.Stream(priority=highest))

    assert as_ucc(run, TORCH_UCC_HIGH_PRIORITY_STREAM=str(int(is_high))) == [int(is_high)] * 2
