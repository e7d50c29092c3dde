"""Ranks that die, stall or disagree."""

import os
import signal
import threading
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import await_signpost, join, on_ranks, run_ranks, separate_hosts, signpost
from torch._C._distributed_c10d import WorkResult
from torch.distributed.distributed_c10d import _abort_process_group


@pytest.mark.parametrize("hosts", [None, separate_hosts])
def test_a_killed_rank_is_named_however_the_others_wait(hosts):
    def run(rank):
        dist.barrier()
        if rank == 2:
            await_signpost("waiting0")
            await_signpost("waiting1")
            os.kill(os.getpid(), signal.SIGKILL)
        work = dist.all_reduce(torch.ones(4), async_op=True)
        future = work.get_future()
        signpost(f"waiting{rank}")
        for wait in (future.wait, work.wait, dist.barrier)[rank:]:
            with pytest.raises(dist.DistBackendError, match="verdict dead: rank 2"):
                wait()
        dist.destroy_process_group()

    run_ranks(run, 3, lost=[2], environment=hosts)


@on_ranks(3)
def test_the_rank_whose_call_differs_is_named(rank):
    with pytest.raises(dist.DistBackendError, match=r"verdict mismatch: rank 1.*int32"):
        dist.all_reduce(torch.ones(4, dtype=torch.int32 if rank == 1 else torch.float32))


@on_ranks()
def test_a_batch_that_fails_does_not_hide_the_errors_of_later_calls(rank):
    dist.group.WORLD.abort()
    with pytest.raises(dist.DistBackendError, match="abort"):
        dist.batch_isend_irecv([dist.P2POp(dist.irecv, torch.ones(4), 1 - rank)])
    with pytest.raises(dist.DistBackendError, match="abort"):
        dist.all_reduce(torch.ones(4))


@on_ranks()
def test_a_message_must_fit_its_receive(rank):
    if rank == 0:
        dist.send(torch.ones(3), 1)
        dist.isend(torch.ones(5), 1)
        return
    with pytest.raises(dist.DistBackendError, match="sent 3 elements, but the receive is for 4"):
        dist.recv(torch.ones(4), 0)
    with pytest.raises(dist.DistBackendError, match=r"mismatch.*recv\(4 x.*send\(5 x"):
        dist.recv(torch.ones(4), 0)


@on_ranks()
def test_the_verdict_on_an_absent_rank_has_its_python_stack(rank):
    def save_checkpoint():
        await_signpost("over")

    group = dist.new_group(timeout=timedelta(seconds=4))
    dist.barrier(group)
    if rank == 1:
        save_checkpoint()
        return
    stack = r"rank 1 was in until \(ranks.py:\d+\), .* save_checkpoint \(test_faults.py:\d+\)"
    with pytest.raises(dist.DistBackendError, match=rf"timeout.*verdict absent: rank 1.*{stack}"):
        dist.barrier(group)
    signpost("over")


@on_ranks()
def test_a_timeout_can_be_changed(rank):
    if rank == 0:
        dist.group.WORLD.set_timeout(timedelta(milliseconds=200))
        with pytest.raises(dist.DistBackendError, match=r"timed out after 0.2"):
            dist.all_reduce(torch.ones(1))


@pytest.mark.parametrize("is_batch", [False, True])
def test_a_future_result_tells_the_outcome_without_raising(is_batch):
    def outcome(rank):
        if is_batch:
            calls = [dist.P2POp(call, torch.ones(1), 1 - rank) for call in (dist.isend, dist.irecv)]
            (work,) = dist.batch_isend_irecv(calls)
        else:
            work = dist.all_reduce(torch.ones(1), async_op=True)
        return WorkResult(work.get_future_result().wait())

    def run(rank):
        assert outcome(rank) == WorkResult.SUCCESS
        if rank == 0:
            await_signpost("done")
            dist.group.WORLD.set_timeout(timedelta(milliseconds=100))
            assert outcome(rank) == WorkResult.TIMEOUT
        signpost("done")

    run_ranks(run)


@on_ranks(backend=None)
def test_a_rank_that_never_joins_is_named(rank):
    if rank == 0:
        with pytest.raises(dist.DistBackendError, match="rank 1 did not join"):
            join("plait", 2, timeout=0.3)


@on_ranks()
def test_another_thread_can_abort_a_wait(rank):
    group = dist.new_group()
    if rank == 0:
        aborter = threading.Timer(0.1, _abort_process_group, [group])
        aborter.start()
        with pytest.raises(dist.DistBackendError, match="abort"):
            group.allreduce([torch.ones(1)]).wait()
        aborter.join()
    tensor = torch.ones(1)
    dist.all_reduce(tensor)
    assert tensor.item() == 2
    signpost(f"summed{rank}")
    await_signpost(f"summed{1 - rank}")
    _abort_process_group()
    assert not dist.is_initialized()


@on_ranks(4)
def test_a_monitored_barrier_names_those_who_are_late(rank):
    world = dist.group.WORLD
    world.monitored_barrier(timedelta(seconds=30))
    expected = {0: "Ranks 2, 3 failed to pass", 1: "Rank 1 successfully reached"}
    if rank in expected:
        if rank == 0:
            await_signpost("coming")
        signpost("coming")
        with pytest.raises(dist.DistBackendError, match=expected[rank]):
            world.monitored_barrier(timedelta(seconds=1), wait_all_ranks=True)
