"""Times the start of many ranks on this host, from Python, beside Gloo. See docs/performance.md.

    .venv/bin/python bench/pytorch_start.py --ranks 64

The ranks are forked once all is imported. A start lasts from their release until the last has
finished init_process_group() and a checked all-reduce. The backends take turns. Where looking up
a name is slow, PyTorch's store delays both; a network namespace with only loopback avoids that.
"""

import argparse
import importlib
import multiprocessing
import os
import statistics
import time
from multiprocessing.connection import Connection

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import TCPStore

NO_BACKEND = "fake"  # It does nothing, so no backend can start sooner.
BACKENDS = ("plait", "gloo", NO_BACKEND)
HOST = "127.0.0.1"
PATIENCE_S = 300
FORK = multiprocessing.get_context("fork")


def serve_store(pipe: Connection) -> None:
    """In a process of its own, as under torchrun, so that the one that forks has no threads."""
    store = TCPStore(HOST, 0, is_master=True, wait_for_workers=False)
    pipe.send(store.port)
    pipe.recv()


def be_rank(pipe: Connection, backend: str, rank: int, ranks: int) -> None:
    one = torch.ones(1)
    pipe.send("ready")
    store = TCPStore(HOST, pipe.recv())
    dist.init_process_group(backend, store=store, rank=rank, world_size=ranks)
    dist.all_reduce(one)
    assert one.item() == ranks or backend == NO_BACKEND
    pipe.send(time.monotonic())
    pipe.recv()


def hear(pipe: Connection) -> float:
    if not pipe.poll(PATIENCE_S):
        raise TimeoutError(f"a rank said nothing for {PATIENCE_S} s")
    answer: float = pipe.recv()
    return answer


def time_start(backend: str, ranks: int) -> float:
    store_pipe, *pipes = (FORK.Pipe() for _ in range(ranks + 1))
    processes = [FORK.Process(target=serve_store, args=(store_pipe[1],))]
    for rank, (_, theirs) in enumerate(pipes):
        processes.append(FORK.Process(target=be_rank, args=(theirs, backend, rank, ranks)))
    for process in processes:
        process.start()
    try:
        port = hear(store_pipe[0])
        for ours, _ in pipes:
            hear(ours)
        start = time.monotonic()
        for ours, _ in pipes:
            ours.send(port)
        return max(hear(ours) for ours, _ in pipes) - start
    finally:
        for process in processes:
            process.kill()
        for process in processes:
            process.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("--ranks", type=int, default=64)
    parser.add_argument("--launches", type=int, default=9)
    arguments = parser.parse_args()
    os.environ.update(GLOO_SOCKET_IFNAME="lo", PLAIT_SOCKET_IFNAME="lo", PLAIT_DEBUG="none")
    torch.set_num_threads(1)
    importlib.import_module("torch.testing._internal.distributed.fake_pg")
    # Plait imports these with its first group.
    for module in ("_C", "_ddp_log", "_lookout", "_shrinking", "_workers"):
        importlib.import_module(f"plait.{module}")

    seconds: dict[str, list[float]] = {backend: [] for backend in BACKENDS}
    for _ in range(arguments.launches):
        for backend in BACKENDS:
            seconds[backend].append(time_start(backend, arguments.ranks))
    medians = {backend: statistics.median(taken) for backend, taken in seconds.items()}
    for backend, taken in seconds.items():
        print(f"{backend:6}{medians[backend]:8.3f} s ({min(taken):.3f} to {max(taken):.3f})")
    print(f"{medians['gloo'] / medians['plait']:.2f}x with {arguments.ranks} ranks")


if __name__ == "__main__":
    main()
