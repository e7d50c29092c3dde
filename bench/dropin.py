#!/usr/bin/env python3
"""Measures unchanged programs on the drop-in and on NVIDIA's NCCL, with all ranks on one GPU.

The libraries are launched in turn. A figure is the median over launches, and a speed-up the
geometric mean over sizes. See docs/performance.md.
"""

import argparse
import json
import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean, median

from comparison import contenders
from comparison.errors import BenchError
from comparison.process import Command, LaunchError
from comparison.suites import Where
from comparison.venue import Venue, open_venue

LIMIT_S = 60
LINES_SHOWN = 40
LIBRARY = "nccl/lib/libnccl.so.2"
VERSION, ON_PLAIT = "NCCL version 2.32", "-plait+"
PLAIT, HELD, NCCL, REGISTERED = "Plait", "Plait held to NCCL's blocks", "NCCL", "NCCL registered"
OTHERS = "all_gather,reduce_scatter,broadcast,reduce,alltoall,gather,scatter,sendrecv"

ENVIRONMENT = {
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_DEBUG": "VERSION",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_TESTS_DEVICE": "0",
    "OMP_NUM_THREADS": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}

Times = dict[str, list[float]]  # In µs, by size or by the name of what was timed.


@dataclass(frozen=True)
class Contest:
    title: str
    commands: dict[str, Command]
    pairs: list[tuple[str, str]]  # Ours and the peer.
    read: Callable[[str], Times]
    shows_cost: bool = False  # By how much ours is slower, in place of a speed-up.


def read_nccl_tests(printed: str) -> Times:
    """The out-of-place times. The program itself fails if an element was wrong."""
    times = defaultdict(list)
    for fields in map(str.split, printed.splitlines()):
        if len(fields) > 8 and fields[0].isdigit():
            times[f"{fields[0]} B"].append(float(fields[5]))
    return times


def read_training(printed: str) -> Times:
    lines = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    return {line["what"]: line["times_us"] for line in lines}


@dataclass(frozen=True)
class Stage:
    """Turns a program into the commands that run it on each library."""

    options: argparse.Namespace
    where: Where
    ranks: int

    @property
    def plait(self) -> str:
        return str(self.options.build / "bin/plait")

    def on_plait(self, words: list[str], blocks: int = 0) -> Command:
        limit = {"PLAIT_CUDA_MAX_BLOCKS": str(blocks)}
        return Command([self.plait, "exec", "--", *words], ENVIRONMENT | limit)

    def on_nccl(self, words: list[str]) -> Command:
        library = {"LD_PRELOAD": str(self.options.peers / LIBRARY)}
        sharing = contenders.nccl_settings(self.ranks, self.where)
        return Command(words, ENVIRONMENT | sharing | library)

    def on_both(self, words: list[str]) -> Command:
        """The drop-in, with that NCCL as its engine."""
        library = str(self.options.peers / LIBRARY)
        engine = {"PLAIT_GPU_ENGINE": "nvidia", "PLAIT_NCCL_LIBRARY": library, "NCCL_DEBUG": "WARN"}
        sharing = contenders.nccl_settings(self.ranks, self.where)
        return Command([self.plait, "exec", "--", *words], ENVIRONMENT | sharing | engine)

    def nccl_test(self, name: str, calls: int = 20) -> list[str]:
        program = str(self.options.nccl_tests / f"{name}_perf")
        # Between time-sliced ranks, each of NCCL's calls takes milliseconds.
        timing = f"-n {calls} -w 3 -N 3" if self.where is Where.MPS else "-n 3 -w 1"
        mpirun = ["mpirun", "-np", str(self.ranks), "--bind-to", "none"]
        return [*mpirun, program, *f"-b 1K -e 256M -f 8 {timing}".split()]

    def contest(self, name: str, words: list[str], read: Callable[[str], Times]) -> Contest:
        commands = {PLAIT: self.on_plait(words), NCCL: self.on_nccl(words)}
        title = f"{name}, {self.ranks} ranks, {self.where.value}"
        return Contest(title, commands, [(PLAIT, NCCL)], read)


def all_reduce(stage: Stage) -> Iterator[Contest]:
    """nccl-tests takes its buffers from ncclMemAlloc(), so on Plait they are its own."""
    words = stage.nccl_test("all_reduce")
    contest = stage.contest("all_reduce_perf", words, read_nccl_tests)
    if stage.where is Where.MPS:
        blocks = contenders.NCCL_BLOCKS_OF_ALL_RANKS // stage.ranks
        contest.commands[HELD] = stage.on_plait(words, blocks)
        contest.commands[REGISTERED] = stage.on_nccl([*words, "-R", "1"])
        contest.pairs.extend([(PLAIT, REGISTERED), (HELD, NCCL)])
    yield contest


def others(stage: Stage) -> Iterator[Contest]:
    for name in stage.options.others.split(","):
        yield stage.contest(f"{name}_perf", stage.nccl_test(name), read_nccl_tests)


def engine(stage: Stage) -> Iterator[Contest]:
    """What Plait adds to NVIDIA's NCCL, on a stream and in a graph."""
    for name, flags in (("calls", []), ("graphs", ["-G", "2"])):
        # Enough calls to show a microsecond, and too few to fill a stream's queue.
        words = [*stage.nccl_test("all_reduce", calls=200), *flags]
        contest = stage.contest(f"all_reduce_perf on NCCL, {name}", words, read_nccl_tests)
        contest.commands[PLAIT] = stage.on_both(words)
        yield replace(contest, shows_cost=True)


def training(stage: Stage) -> Iterator[Contest]:
    script = str(Path(__file__).with_name("dropin_training.py"))
    words = [stage.plait, "run", "-n", str(stage.ranks), "--", sys.executable, script]
    yield stage.contest("PyTorch", words, read_training)


def launch(contest: Contest, name: str, venue: Venue) -> dict[str, float]:
    printed = venue.output_of(contest.commands[name], LIMIT_S)
    times = contest.read(printed)
    if VERSION not in printed or (ON_PLAIT in printed) != name.startswith(PLAIT):
        raise BenchError(f"{contest.title} did not load {name}: {printed[:500]}")
    if not times:
        raise BenchError(f"{contest.title} gave no times on {name}: {printed[-500:]}")
    return {what: median(values) for what, values in times.items()}


def print_cost(name: str, ours: dict[str, float], peers: dict[str, float]) -> None:
    print(f"{name} adds:")
    for what, time in ours.items():
        print(f"{what:>22} {time - peers[what]:+9.2f} µs {time / peers[what] - 1:+8.1%}")


def hold(contest: Contest, venue: Venue, launches: int) -> None:
    """Each launch is printed at once too, for a run that is cut short."""
    found: dict[str, list[dict[str, float]]] = {name: [] for name in contest.commands}
    for _ in range(launches):
        for name, results in found.items():
            results.append(launch(contest, name, venue))
            print(f"{contest.title}, {name}: {results[-1]}", file=sys.stderr, flush=True)
    medians = {
        name: {what: median(result[what] for result in results) for what in results[0]}
        for name, results in found.items()
    }
    print(f"\n{contest.title}; µs on {', '.join(medians)}")
    for what in medians[PLAIT]:
        print(f"{what:>22}", *(f"{times[what]:11,.1f}" for times in medians.values()))
    for ours, peer in contest.pairs if contest.read is read_nccl_tests else []:
        if contest.shows_cost:
            print_cost(ours, medians[ours], medians[peer])
            continue
        ratios = [medians[peer][what] / time for what, time in medians[ours].items()]
        print(f"{ours} over {peer}: {geometric_mean(ratios):.2f}x, at worst {min(ratios):.2f}x")
    sys.stdout.flush()


def attempt(contest: Contest, venue: Venue, launches: int) -> bool:
    """A contest that fails shows why, and leaves the GPU to the next."""
    try:
        hold(contest, venue, launches)
    except BenchError as error:
        printed = error.printed.splitlines() if isinstance(error, LaunchError) else []
        lines = [*printed[-LINES_SHOWN:], f"dropin.py: {contest.title}: {error}"]
        print(*lines, sep="\n", file=sys.stderr, flush=True)
        return False
    return True


PARTS = {"all-reduce": all_reduce, "others": others, "engine": engine, "training": training}


def parse() -> argparse.Namespace:
    def folder(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--build", type=folder, default="build")
    parser.add_argument("--peers", type=folder, default="build/peers", help="as for compare.py")
    parser.add_argument("--nccl-tests", type=folder, help="its programs, built with MPI=1")
    parser.add_argument("--others", default=OTHERS, help="the programs of that part")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--launches", type=int, default=9)
    parser.add_argument("--time-sliced", action="store_true", help="do without MPS")
    options = parser.parse_args()
    if options.nccl_tests is None and set(options.parts) != {"training"}:
        parser.error("these parts need --nccl-tests")
    if not (options.peers / LIBRARY).exists():
        parser.error(f"there is no {options.peers / LIBRARY}; see --peers")
    if options.ranks < 2 or options.launches < 1:
        parser.error("--ranks must be from 2 up, and --launches from 1")
    return options


def main() -> int:
    options = parse()
    # As for an interrupt, so that the launch in hand and MPS are ended.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stage = Stage(options, Where.TIME_SLICED if options.time_sliced else Where.MPS, options.ranks)
    try:
        with open_venue(stage.where) as venue:
            contests = [contest for part in options.parts for contest in PARTS[part](stage)]
            outcomes = [attempt(contest, venue, options.launches) for contest in contests]
    except BenchError as error:
        print(f"dropin.py: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
