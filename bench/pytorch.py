"""Measures Plait beside Gloo or NCCL, in the same two processes. See docs/performance.md.

    .venv/bin/plait run -n 2 -- .venv/bin/python bench/pytorch.py collectives decoding ddp

The suites "cuda" and "overlap" put both ranks on GPU 0, so run them under MPS, with NCCL 2.30 or
later preloaded. The contenders take turns, and each figure is the median of the turns, on the
slower rank. Every result is checked.
"""

import argparse
import ctypes
import itertools
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

# Plait does without PyTorch's flight recorder, so Gloo is spared it too.
os.environ.setdefault("TORCH_FR_BUFFER_SIZE", "0")
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples" / "pytorch"))

import torch
import torch.distributed as dist
from byte_model import ByteModel, batches
from tensor_parallel import Model
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

import plait  # noqa: F401

PLAIT = "Plait"
SIZES = {"1 KiB": 1 << 10, "1 MiB": 1 << 20, "16 MiB": 1 << 24}
CALLS_IN_A_TURN = {"1 KiB": 100, "1 MiB": 20, "16 MiB": 4}
TOKENS = 40
CUDA_SIZES = {**SIZES, "256 MiB": 1 << 28}
CUDA_CALLS_IN_A_TURN = {"1 KiB": 500, "1 MiB": 200, "16 MiB": 50, "256 MiB": 8}
OVERLAPS_IN_A_TURN = 8

# The side of a square bfloat16 matrix, and the size of the all-reduce beside its product.
OVERLAPS = ((2048, "1 MiB"), (4096, "16 MiB"), (8192, "16 MiB"), (8192, "256 MiB"))

Groups = dict[str, dist.ProcessGroup]
Turn = Callable[[], float]  # Returns the seconds of one call, token or step.


def compare(title: str, turns: dict[str, Turn], rounds: int) -> None:
    """The first round warms up. The ratio is to the fastest of the others."""
    seconds: dict[str, list[float]] = {name: [] for name in turns}
    for _ in range(rounds + 1):
        for name, turn in turns.items():
            dist.barrier()
            slowest = torch.tensor(turn(), dtype=torch.float64)
            dist.all_reduce(slowest, dist.ReduceOp.MAX)
            seconds[name].append(slowest.item())
    medians = {name: statistics.median(taken[1:]) for name, taken in seconds.items()}
    ratio = min(median for name, median in medians.items() if name != PLAIT) / medians[PLAIT]
    if dist.get_rank() == 0:
        cells = "".join(f"  {name} {median * 1e6:10,.1f} us" for name, median in medians.items())
        print(f"{title:32}{cells}  {ratio:7.2f}x", flush=True)


class Collectives:
    """Each method makes one call on rank 0's ones and rank 1's twos. A size is that of `whole`."""

    def __init__(self, size: int, group: dist.ProcessGroup) -> None:
        self.group, self.rank = group, dist.get_rank()
        self.whole, self.other = torch.empty(size // 4), torch.empty(size // 4)
        self.half = torch.empty(size // 8)
        self.halves = [torch.empty(size // 8) for _ in range(2)]

    def all_reduce(self) -> list[tuple[Tensor, int]]:
        dist.all_reduce(self.whole, group=self.group)
        return [(self.whole, 3)]

    def reduce(self) -> list[tuple[Tensor, int]]:
        dist.reduce(self.whole, 0, group=self.group)
        return [(self.whole, 3)] if self.rank == 0 else []

    def broadcast(self) -> list[tuple[Tensor, int]]:
        dist.broadcast(self.whole, 0, group=self.group)
        return [(self.whole, 1)]

    def all_gather(self) -> list[tuple[Tensor, int]]:
        dist.all_gather(self.halves, self.half, group=self.group)
        return [(self.halves[0], 1), (self.halves[1], 2)]

    def all_gather_single(self) -> list[tuple[Tensor, int]]:
        dist.all_gather_single(self.whole, self.half, group=self.group)
        return [(self.whole[:1], 1), (self.whole[-1:], 2)]

    def reduce_scatter_single(self) -> list[tuple[Tensor, int]]:
        dist.reduce_scatter_single(self.half, self.whole, group=self.group)
        return [(self.half, 3)]

    def all_to_all_single(self) -> list[tuple[Tensor, int]]:
        dist.all_to_all_single(self.other, self.whole, group=self.group)
        return [(self.other[:1], 1), (self.other[-1:], 2)]

    def gather(self) -> list[tuple[Tensor, int]]:
        dist.gather(self.half, self.halves if self.rank == 0 else None, 0, group=self.group)
        return [(self.halves[0], 1), (self.halves[1], 2)] if self.rank == 0 else []

    def scatter(self) -> list[tuple[Tensor, int]]:
        dist.scatter(self.half, self.halves if self.rank == 0 else None, 0, group=self.group)
        return [(self.half, 1)]

    def send(self) -> list[tuple[Tensor, int]]:
        (dist.send if self.rank == 0 else dist.recv)(self.whole, 1 - self.rank, self.group)
        return [(self.whole, 1)]


def collective_turn(name: str, size: str, group: dist.ProcessGroup) -> Turn:
    """The inputs are written anew before each call, and the ranks start it together."""
    buffers = Collectives(SIZES[size], group)
    call = getattr(buffers, name)

    def turn() -> float:
        seconds = []
        for _ in range(CALLS_IN_A_TURN[size]):
            buffers.other.zero_()
            for tensor in (*buffers.halves, buffers.half, buffers.whole):
                tensor.fill_(buffers.rank + 1)
            dist.barrier()
            start = time.perf_counter()
            results = call()
            seconds.append(time.perf_counter() - start)
            dist.barrier(group)  # Plait's would spin on a core that Gloo's threads could use.
            assert all(tensor.eq(value).all() for tensor, value in results), name
        return statistics.median(seconds)

    return turn


def measure_collectives(groups: Groups, rounds: int) -> None:
    for name, size in itertools.product([n for n in vars(Collectives) if n[0] != "_"], SIZES):
        turns = {who: collective_turn(name, size, group) for who, group in groups.items()}
        compare(f"{name}, {size}", turns, rounds)


def cuda_turn(rows: Tensor, group: dist.ProcessGroup, style: str) -> Turn:
    """Each call has its own row, so that they can follow each other with no writes between."""
    tensors = rows.unbind()

    def turn() -> float:
        rows.fill_(dist.get_rank() + 1)
        torch.cuda.synchronize()
        dist.barrier()
        start = time.perf_counter()
        for tensor in tensors:
            work = dist.all_reduce(tensor, group=group, async_op=style == "async")
            if work is not None:
                work.wait()
            elif style == "alone":
                torch.cuda.synchronize()
        torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        assert rows.eq(3).all()
        return seconds / len(tensors)

    return turn


def measure_cuda(groups: Groups, rounds: int) -> None:
    for size, size_bytes in CUDA_SIZES.items():
        rows = torch.empty(CUDA_CALLS_IN_A_TURN[size], size_bytes // 4, device="cuda")
        for style in ("in a row", "async", "alone"):
            turns = {who: cuda_turn(rows, group, style) for who, group in groups.items()}
            compare(f"all_reduce, {size}, {style}", turns, rounds)


def overlap_turn(matrix: Tensor, rows: Tensor, group: dist.ProcessGroup) -> Turn:
    product = torch.empty_like(matrix)

    def turn() -> float:
        rows.fill_(dist.get_rank() + 1)
        torch.cuda.synchronize()
        dist.barrier()
        start = time.perf_counter()
        for tensor in rows:
            work = dist.all_reduce(tensor, group=group, async_op=True)
            torch.mm(matrix, matrix, out=product)
            assert work is not None
            work.wait()
        torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        assert rows.eq(3).all()
        return seconds / len(rows)

    return turn


def measure_overlap(groups: Groups, rounds: int) -> None:
    for side, size in OVERLAPS:
        matrix = torch.randn(side, side, dtype=torch.bfloat16, device="cuda")
        rows = torch.empty(OVERLAPS_IN_A_TURN, CUDA_SIZES[size] // 4, device="cuda")
        turns = {who: overlap_turn(matrix, rows, group) for who, group in groups.items()}
        compare(f"a product of {side}, and {size}", turns, rounds)


def measure_decoding(groups: Groups, rounds: int) -> None:
    model = Model()
    texts = set()

    def decoding_turn(group: dist.ProcessGroup) -> Turn:
        def turn() -> float:
            tokens = model.continue_from("The quick brown fox", group)
            next(tokens)
            start = time.perf_counter()
            texts.add(tuple(itertools.islice(tokens, TOKENS)))
            return (time.perf_counter() - start) / TOKENS

        return turn

    compare("a token of distilgpt2", {who: decoding_turn(g) for who, g in groups.items()}, rounds)
    assert len(texts) == 1


def ddp_turn(model: torch.nn.Module, data: Iterator[Tensor], steps: int) -> Turn:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def turn() -> float:
        start = time.perf_counter()
        for batch in itertools.islice(data, steps):
            model(batch).backward()
            optimizer.step()
            optimizer.zero_grad()
        return (time.perf_counter() - start) / steps

    return turn


def measure_steps(groups: Groups, rounds: int, width: int, rows: int, length: int) -> None:
    models = []
    turns = {}
    for who, group in groups.items():
        torch.manual_seed(0)
        models.append(DistributedDataParallel(ByteModel(width), process_group=group))
        turns[who] = ddp_turn(models[-1], batches(dist.get_rank(), rows, length), steps=3)
    megabytes = sum(weight.nbytes for weight in models[0].parameters()) / 1e6
    compare(f"a DDP step, {megabytes:.0f} MB", turns, rounds)
    for model in models[1:]:
        torch.testing.assert_close(model.state_dict(), models[0].state_dict())


def measure_ddp(groups: Groups, rounds: int) -> None:
    measure_steps(groups, rounds, width=128, rows=8, length=64)
    measure_steps(groups, rounds, width=512, rows=4, length=64)


def measure_network_ddp(groups: Groups, rounds: int) -> None:
    measure_steps(groups, rounds, width=768, rows=1, length=8)


SUITES = {
    "collectives": measure_collectives,
    "cuda": measure_cuda,
    "overlap": measure_overlap,
    "decoding": measure_decoding,
    "ddp": measure_ddp,
    "network-ddp": measure_network_ddp,
}
GPU_SUITES = {"cuda", "overlap"}


def make_group(backend: str) -> dist.ProcessGroup:
    group = dist.new_group(backend=backend)
    assert isinstance(group, dist.ProcessGroup)
    return group


def make_gloo_groups(choices: list[str]) -> Groups:
    groups = {}
    for interfaces in choices:
        os.environ["GLOO_SOCKET_IFNAME"] = interfaces
        groups[f"Gloo on {interfaces}"] = make_group("gloo")
    return groups


def make_nccl_group() -> Groups:
    """Both ranks use GPU 0, which NCCL allows from 2.30 on. Preload that if PyTorch's is older."""
    os.environ.setdefault("NCCL_MULTI_RANK_GPU_ENABLE", "1")
    os.environ.setdefault("NCCL_NVLS_ENABLE", "0")
    torch.cuda.set_device(0)
    code = ctypes.c_int()
    ctypes.CDLL("libnccl.so.2").ncclGetVersion(ctypes.byref(code))
    version = f"{code.value // 10000}.{code.value // 100 % 100}.{code.value % 100}"
    return {f"NCCL {version}": make_group("nccl")}


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--gloo-on",
        action="append",
        metavar="INTERFACES",
        help="adds a Gloo with this GLOO_SOCKET_IFNAME (default: lo)",
    )
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    dist.init_process_group("plait")
    if dist.get_world_size() != 2:
        parser.error("start two ranks")
    ours = {PLAIT: make_group("plait")}
    suites = set(arguments.suites)
    gloo = make_gloo_groups(arguments.gloo_on or ["lo"]) if suites - GPU_SUITES else {}
    nccl = make_nccl_group() if suites & GPU_SUITES else {}
    for suite in arguments.suites:
        peers = nccl if suite in GPU_SUITES else gloo
        SUITES[suite](ours | peers, arguments.rounds)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
