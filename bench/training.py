"""What plait.elastic costs a job, for recovery.py. Each measure gives seconds, by name."""

import functools
import json
import mmap
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

# Before PyTorch loads: a process that has started OpenMP's threads cannot fork ranks.
os.environ["OMP_NUM_THREADS"] = "1"
# Nor must a rank that starts again compile PyTorch's Python again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples/pytorch"))

import torch
import torch.distributed as dist
from bed import Bed, Job
from bed.job import MASTER_PORT, torchrun_variables
from byte_model import ByteModel, passages
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from plait import elastic

Times = dict[str, float]

BIN = Path(sys.executable).parent
RANK_SCRIPT = Path(__file__).with_name("training_rank.py")
PATIENCE_S = 120
DATA = passages()

# The first optimizer imports much of PyTorch, which the forked ranks need not repeat.
torch.optim.SGD([torch.zeros(1)])


def loss_of(model: nn.Module, indices: Tensor) -> Tensor:
    loss: Tensor = model(DATA[indices].long())
    return loss


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def run_forked(
    bed: Bed, layout: Sequence[int], founders: int, work: Callable[[Path], Times]
) -> Times:
    """The ranks after the founders are newcomers. Returns what the first gives."""

    def live(seat: int, folder: Path) -> None:
        os.environ["PLAIT_JOIN_AT"] = f"file:{folder}/join"
        if seat < founders:
            os.environ.update(torchrun_variables(layout[:founders], seat, "host0", MASTER_PORT))
        else:
            os.environ["PLAIT_NEWCOMER"] = "1"
        (folder / f"{seat}.json").write_text(json.dumps(work(folder)))

    with tempfile.TemporaryDirectory() as folder:
        ranks = [
            bed.hosts[host].fork(functools.partial(live, seat, Path(folder)))
            for seat, host in enumerate(layout)
        ]
        for rank in ranks:
            rank.join(PATIENCE_S)
            if rank.exitcode != 0:
                raise RuntimeError(f"a rank has ended with {rank.exitcode}")
        times: Times = json.loads(Path(folder, "0.json").read_text())
        return times


# ---- A step ----


def time_steps(hosts: int, width: int, uses_ddp: bool, steps: int) -> Times:
    """Two ranks make steps with plait.elastic and with bare DDP in turn, on two equal models."""
    rows = 8

    def work(_: Path) -> Times:
        models = [ByteModel(width), ByteModel(width)]
        optimizers = [torch.optim.AdamW(model.parameters()) for model in models]
        ddp = DistributedDataParallel if uses_ddp else None
        job = elastic.Job(models[0], optimizers[0], samples=len(DATA), batch_size=2 * rows, ddp=ddp)
        bare = DistributedDataParallel(models[1])

        def step_elastic() -> None:
            job.backward(loss_of)
            optimizers[0].step()

        def step_bare() -> None:
            optimizers[1].zero_grad()
            loss_of(bare, torch.randint(len(DATA), (rows,))).backward()  # type: ignore[no-untyped-call]
            optimizers[1].step()

        # A rank's lead carries over into its next step, so each kind has runs of its own.
        times: dict[str, list[float]] = {"elastic": [], "bare DDP": []}
        for _turn in range(steps // 4):
            for name, step in (("elastic", step_elastic), ("bare DDP", step_bare)):
                times[name].append(sum(timed(step) for _ in range(4)) / 4)
        job.close()
        # The cores move, so only the two runs of one turn can be compared.
        times["cost"] = [ours - bare for ours, bare in zip(*times.values(), strict=True)]
        return {name: statistics.median(some[1:]) for name, some in times.items()}

    with Bed(hosts) as bed:
        bed.add_path()
        return run_forked(bed, [0, hosts - 1], 2, work)


# ---- A join ----


def untouched_like(tensor: Tensor) -> Tensor:
    """What malloc() gives may or may not have been used before."""
    pages = mmap.mmap(-1, tensor.nbytes, flags=mmap.MAP_PRIVATE)
    return torch.frombuffer(pages, dtype=tensor.dtype)


def time_copy(tensors: list[Tensor], giver: int, taker: int) -> float:
    """With nothing else going on."""
    dist.barrier()
    started = time.perf_counter()
    works = []
    if dist.get_rank() == giver:
        works = [dist.isend(tensor, taker) for tensor in tensors]
    elif dist.get_rank() == taker:
        works = [dist.irecv(tensor, giver) for tensor in tensors]
    for work in filter(None, works):
        work.wait()
    dist.barrier()
    return time.perf_counter() - started


def time_join(rate: str | None, width: int, warms_up: bool) -> Times:
    """A third rank joins two, on a host of its own if there is a rate. The pause is what the step
    in which it joins takes beyond the steps before. Lest a cost be merely put off, the aftermath is
    what the next two take beyond those after them."""
    usual_steps = 6

    def work(folder: Path) -> Times:
        model = ByteModel(width)
        optimizer = torch.optim.AdamW(model.parameters())
        if warms_up:
            loss_of(model, torch.arange(4)).backward()  # type: ignore[no-untyped-call]
        while "PLAIT_NEWCOMER" in os.environ and not (folder / "come").exists():
            time.sleep(0.05)
        job = elastic.Job(
            model, optimizer, samples=len(DATA), batch_size=12, ddp=DistributedDataParallel
        )

        def step() -> float:
            return timed(lambda: (job.backward(loss_of), optimizer.step()))

        times: list[float] = []
        while not times or job.size < 3:
            times.append(step())
            if job.steps == usual_steps:
                (folder / "come").touch()
        usual = statistics.median(times[-4:-1] or times)
        next_two = step() + step()
        settled = statistics.median(step() for _ in range(3))
        moments = [tensor for state in optimizer.state.values() for tensor in state.values()]
        state = [*model.state_dict().values(), *moments]
        state = list(map(untouched_like, state)) if job.rank == 2 else state
        copies = [time_copy(state, 0, 2) for _ in range(2)]
        job.close()
        return {
            "step": usual,
            "pause": times[-1] - usual,
            "copy": copies[0],
            "copy into used memory": copies[1],
            "aftermath": next_two - 2 * settled,
            "step of three": settled,
        }

    with Bed(2) as bed:
        bed.add_path(rate=rate)
        return run_forked(bed, [0, 0, int(rate is not None)], 2, work)


# ---- A kill ----


class Step(NamedTuple):
    number: int
    size: int
    at: float
    pid: int


def await_step(job: Job, is_wanted: Callable[[Step], bool]) -> Step:
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline and job.ranks[0].poll() is None:
        for row in re.findall(r"step (\d+) of (\d+) at (\S+) by (\d+)\.", job.output(0)):
            if is_wanted(step := Step(int(row[0]), int(row[1]), float(row[2]), int(row[3]))):
                return step
        time.sleep(0.02)
    raise RuntimeError(f"the job made no such step{job.transcript()}")


def time_kill(library: str) -> Times:
    """One of two ranks is killed half way between two of Gloo's checkpoints. What is lost is how
    much later than at its earlier pace the job makes a step that comes after it is whole again."""
    launchers: dict[str, list[str | Path]] = {
        "plait": [BIN / "plait", "run", "-n", "2", "--respawn", sys.executable],
        "gloo": [BIN / "torchrun", "--standalone", "--nproc-per-node=2", "--max-restarts=1"],
    }
    with Bed(1) as bed, tempfile.TemporaryDirectory() as folder:
        bed.add_path()
        words = [*launchers[library], RANK_SCRIPT, library, folder]
        # Otherwise Gloo's new ranks find the addresses of the old ones in the store, and may hang.
        variables = {"TMPDIR": folder, "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
        job = bed.launch(words, [0], variables, torchrun=False)
        early = await_step(job, lambda step: step.number == 10)
        late = await_step(job, lambda step: step.number == 30)
        pace = (late.at - early.at) / (late.number - early.number)
        bed.hosts[0].sh(f"kill -KILL {late.pid}")
        killed = time.monotonic()
        first = await_step(job, lambda step: step.at > killed)
        whole = await_step(job, lambda step: step.at > killed and step.size == 2)
        end = await_step(job, lambda step: step.number >= max(whole.number, late.number) + 10)
        return {
            "step": pace,
            "to the next step": first.at - killed,
            "to a step of all ranks": whole.at - killed,
            "lost": end.at - late.at - pace * (end.number - late.number),
        }
