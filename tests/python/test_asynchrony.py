"""Works, futures, threads, signals and forks."""

import os
import signal
import sys
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import (
    FORK,
    HERE,
    PATIENCE,
    await_signpost,
    interrupt_soon,
    join,
    on_ranks,
    output_of,
    run_ranks,
    separate_hosts,
    signpost,
    until,
)
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn.parallel import DistributedDataParallel

LONG = 4_000_000


@on_ranks()
def test_a_call_goes_on_while_python_computes(rank):
    tensor = torch.ones(LONG)
    if rank == 1:
        await_signpost("started")
    work = dist.all_reduce(tensor, async_op=True)
    signpost("started")
    deadline = time.monotonic() + 30
    while tensor.min() != 2:
        assert time.monotonic() < deadline
    work.wait()


@on_ranks()
def test_a_work_is_pending_until_its_peer_comes(rank):
    tensor = torch.ones(4)
    if rank == 1:
        await_signpost("looked")
    work = dist.all_reduce(tensor, async_op=True)
    if rank == 0:
        assert not work.is_completed()
        assert not work.get_future().done()
        with pytest.raises(dist.DistBackendError, match="timeout in a wait of 50 ms"):
            work.wait(timedelta(milliseconds=50))
        signpost("looked")
    until(work.is_completed)
    assert work.wait()
    assert work.result()[0].tolist() == work.get_future().wait()[0].tolist() == [2] * 4


@on_ranks()
def test_a_dropped_work_keeps_its_tensors_until_it_is_done(rank):
    if rank == 1:
        await_signpost("dropped")
        tensor = torch.empty(LONG)
        dist.recv(tensor, 0)
        assert tensor.eq(7).all()
        return
    tensor = torch.full((LONG,), 7.0)
    storage = StorageWeakRef(tensor.untyped_storage())
    dist.isend(tensor, 1)
    del tensor
    assert not storage.expired()
    signpost("dropped")
    until(storage.expired)


@on_ranks()
def test_a_barrier_ends_the_collectives_before_it(rank):
    for is_async in (False, True):
        strided = torch.ones(LONG // 4, 2)[:, 0]
        work = dist.all_reduce(strided, async_op=True)
        barrier = dist.barrier(async_op=is_async)
        assert not is_async or barrier.wait()
        assert strided.eq(2).all()
        assert work.is_completed()


@on_ranks()
def test_many_futures_complete_with_threads_that_wait_too(rank):
    tensors = [torch.full((1 + 37 * index,), float(index)) for index in range(500)]
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    waiters = [threading.Thread(target=lambda: [work.wait() for work in works]) for _ in range(2)]
    for waiter in waiters:
        waiter.start()
    futures = [work.get_future().then(lambda done: done.value()[0][-1].item()) for work in works]
    assert torch.futures.wait_all(futures) == [2 * index for index in range(500)]
    for waiter in waiters:
        waiter.join()


@on_ranks()
def test_a_callback_may_wait_for_other_futures(rank):
    def again(depth):
        def callback(done):
            future = dist.all_reduce(done.value()[0], async_op=True).get_future()
            return future.then(again(depth - 1)).wait() if depth > 1 else future.wait()

        return callback

    if rank == 1:
        await_signpost("chained")
    future = dist.all_reduce(torch.ones(LONG // 10), async_op=True).get_future().then(again(4))
    signpost("chained")
    assert future.wait()[0].eq(32).all()


@on_ranks()
def test_other_threads_run_during_a_wait(rank):
    if rank == 0:
        threading.Timer(0.1, signpost, ["ran"]).start()
    else:
        await_signpost("ran")
    tensor = torch.ones(1)
    dist.all_reduce(tensor)
    assert tensor.item() == 2


WAITS = {
    "blocking": lambda: dist.all_reduce(torch.ones(4)),
    "work": lambda: dist.all_reduce(torch.ones(4), async_op=True).wait(),
    "receive": lambda: dist.recv(torch.ones(4)),
    "destroy": lambda: (dist.barrier(async_op=True), dist.destroy_process_group()),
}


@pytest.mark.parametrize("name", WAITS)
def test_ctrl_c_ends_a_wait_and_the_peers_learn_of_it(name):
    def run(rank):
        if rank == 0:
            interrupt_soon()
            with pytest.raises(KeyboardInterrupt):
                WAITS[name]()
            signpost("interrupted")
            return
        await_signpost("interrupted")
        with pytest.raises(dist.DistBackendError, match="rank 0 aborted"):
            dist.barrier()
            dist.barrier()

    run_ranks(run)


@pytest.mark.parametrize("waiter", ["future", "ddp"])
def test_a_second_ctrl_c_ends_a_wait_for_a_future(waiter):
    def run(rank):
        if waiter == "ddp":
            model = DistributedDataParallel(torch.nn.Linear(1, 1))
            wait = model(torch.ones(1)).backward
        elif rank == 0:
            wait = dist.all_reduce(torch.ones(1), async_op=True).get_future().wait
        if rank == 0:
            interrupt_soon(seconds=0.5)
            interrupt_soon(seconds=1.5)
            with pytest.raises(KeyboardInterrupt):
                wait()

    run_ranks(run)


@on_ranks()
def test_ctrl_c_that_a_script_has_caught_leaves_its_futures_alone(rank):
    if rank == 1:
        time.sleep(2.5)
    future = dist.all_reduce(torch.ones(1), async_op=True).get_future()
    if rank == 0:
        try:
            interrupt_soon()
            time.sleep(30)
        except KeyboardInterrupt:
            future.wait()
    assert future.wait()[0].item() == 2


@pytest.mark.parametrize("lonely", [0, 1])
def test_ctrl_c_ends_a_set_up(lonely):
    def run(rank):
        if rank == lonely:
            interrupt_soon()
            with pytest.raises(KeyboardInterrupt):
                join("plait", 2, timeout=600)

    run_ranks(run, backend=None)


@on_ranks()
def test_a_handler_that_returns_leaves_the_wait_alone(rank):
    if rank == 0:
        signal.signal(signal.SIGUSR1, lambda *_: signpost("handled"))
        interrupt_soon(signal.SIGUSR1)
    else:
        await_signpost("handled")
    tensor = torch.ones(1)
    dist.all_reduce(tensor)
    assert tensor.item() == 2


@pytest.mark.parametrize("name", ["blocking", "work"])
def test_a_handler_may_destroy_the_group_and_exit(name):
    def leave(*_):
        dist.destroy_process_group()
        sys.exit(3)

    def run(rank):
        if rank == 0:
            signal.signal(signal.SIGTERM, leave)
            interrupt_soon(signal.SIGTERM)
            with pytest.raises(SystemExit):
                WAITS[name]()

    run_ranks(run)


@on_ranks()
def test_forks_do_no_harm(rank):
    pending = dist.irecv(torch.ones(1), 1 - rank)
    future = pending.get_future()
    loader = torch.utils.data.DataLoader(torch.ones(8), batch_size=2, num_workers=2)
    for _ in range(2):
        for batch in loader:
            dist.all_reduce(batch)
            assert batch.tolist() == [2, 2]

    if (child := os.fork()) == 0:
        status = 1
        try:
            with pytest.raises(dist.DistBackendError, match="fork"):
                dist.barrier()
            with pytest.raises(dist.DistBackendError, match="fork"):
                pending.wait()
            dist.destroy_process_group()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    dist.send(torch.full((1,), 5.0), 1 - rank)
    assert future.wait()[0].item() == 5


@pytest.mark.parametrize("hosts", [None, separate_hosts])
def test_a_forked_worker_that_returns_is_not_taken_for_dead(hosts, tmp_path):
    """multiprocessing ends it by os._exit(), once its threads have ended."""

    def send_late():
        threading.main_thread().join()
        dist.isend(torch.ones(1_000_000), 0)

    def work(rank):
        os.environ.update(hosts(rank) if hosts else {}, STORE=f"{tmp_path}/store", RANK=str(rank))
        join("plait", 3)
        if rank == 2:
            threading.Thread(target=send_late).start()
            return
        tensor = torch.zeros(1_000_000)
        if rank == 0:
            dist.recv(tensor, 2)
        await_signpost("ended")
        time.sleep(0.3)
        dist.send(tensor, 1) if rank == 0 else dist.recv(tensor, 0)
        assert tensor.all()

    workers = [FORK.Process(target=work, args=(rank,), daemon=True) for rank in range(3)]
    for worker in workers:
        worker.start()
    workers[2].join(PATIENCE)
    (tmp_path / "ended").touch()
    for worker in workers:
        worker.join(PATIENCE)
    assert [worker.exitcode for worker in workers] == [0, 0, 0]


@pytest.mark.parametrize("rounds", [1, pytest.param(10, marks=pytest.mark.slow)])
def test_a_script_may_end_without_destroying_its_groups(rounds):
    statuses = output_of(sys.executable, HERE / "endings.py", rounds).splitlines()
    assert len(statuses) == 5 * rounds
    assert [line for line in statuses if not line.endswith(": 0 0")] == []
