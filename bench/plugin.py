"""Measures the plugin for NCCL beside NCCL's own sockets, on the test bed. See docs/performance.md.

    make test-plain CTEST_ARGS='-R plugin' && python3 bench/plugin.py

The same program drives both as NCCL's proxy does, and checks a word of every page that it receives.
On shaped paths they take turns by launches, each on a fresh bed. Where the cores are the limit,
their placement moves the times severalfold within seconds, so there they take turns in one launch.
"""

import argparse
import re
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from comparison.testbed import Bed, users_settings, why_unavailable

KIB, MIB = 1 << 10, 1 << 20
PLAIT = "Plait"

# The network of net_proxy, and its settings. NCCL's helper threads are off unless it is told.
CONTENDERS = {
    PLAIT: ("plait-v12", {}),
    "Sockets": ("sockets", {}),
    "Sockets, 1 thread": ("sockets", {"NCCL_SOCKET_NTHREADS": "1", "NCCL_NSOCKS_PERTHREAD": "2"}),
}
PEERS = [name for name in CONTENDERS if name != PLAIT]


@dataclass(frozen=True)
class Work:
    """An operation, cut up as NCCL cuts a ring's: 4 MiB of buffer for each connection."""

    name: str
    bytes: int
    connections: int = 1
    steps: int = 1
    one_way: bool = False

    def options(self) -> list[str]:
        depth = min(8, 4 * MIB // self.bytes)
        sizes = f"bytes={self.bytes} connections={self.connections} steps={self.steps}"
        return f"{sizes} depth={depth} one_way={self.one_way:d} stride=4096".split()


BULK = (
    Work("64 MiB each way", MIB, 2, 32),
    Work("64 MiB one way", 512 * KIB, 2, 64, one_way=True),
)
SIZES = (
    Work("16 B", 16),
    Work("1 KiB", KIB),
    Work("16 KiB", 16 * KIB),
    Work("128 KiB", 64 * KIB, 2),
    Work("1 MiB", 512 * KIB, 2),
    Work("8 MiB", MIB, 2, 4),
    *BULK,
)


@dataclass(frozen=True)
class Suite:
    mbit_s: tuple[int, ...]  # Of each path; 0 is unshaped.
    works: tuple[Work, ...]
    warm_up_s: float
    timed_s: float


SUITES = {
    "single": Suite((0,), SIZES, 0.2, 1.0),
    "shaped": Suite((2000,), BULK, 0.5, 1.5),
    "unequal": Suite((2000, 500), BULK, 0.5, 1.5),
}


def seconds_of_an_operation(output: str, warm_up_s: float) -> float:
    """Each line has the operations, bytes and nanoseconds so far."""
    totals = [[int(word) for word in line.split()[1::2]] for line in output.splitlines()]
    first = next(row for row in totals if row[2] >= warm_up_s * 1e9)
    last = totals[-1]
    if first is last:
        sys.exit(f"no operation was left to time after the warm-up:\n{output}")
    return (last[2] - first[2]) / (last[0] - first[0]) / 1e9


def launch(options: argparse.Namespace, suite: Suite, work: Work, *contenders: str) -> str:
    """Returns what rank 0 has printed."""
    networks = ",".join(CONTENDERS[contender][0] for contender in contenders)
    env = {"LD_LIBRARY_PATH": str(options.build / "lib"), "LIBRARY_OF_NCCL": str(options.nccl)}
    for contender in contenders:
        env |= CONTENDERS[contender][1]
    with Bed(2) as bed, tempfile.TemporaryDirectory() as folder:
        for mbit_s in suite.mbit_s:
            bed.add_path(rate=f"{mbit_s}mbit" if mbit_s else None, congestion="cubic")
        life = f"milliseconds={round(1000 * (suite.warm_up_s + suite.timed_s))}"
        program = [options.build / "tests/nccl/net/net_proxy", folder, networks, life]
        job = bed.launch([*program, *work.options()], env=env | users_settings())
        if any(outcome.status != 0 for outcome in job.wait().values()):
            sys.exit(f"{networks} has failed:{job.transcript()}")
        return job.output(0)


def pairs_of_turns(output: str, suite: Suite) -> list[tuple[int, int]]:
    """The nanoseconds of an operation on Plait and then on its peer, after the warm-up."""
    times = [int(line.split()[-1]) for line in output.splitlines()]
    pairs = list(zip(times[::2], times[1::2], strict=True))
    return pairs[int(len(pairs) * suite.warm_up_s / suite.timed_s) :]


def measure_times(options: argparse.Namespace, name: str) -> None:
    suite = SUITES[name]
    print(f"\n| {name} | Plait | Speed-up over {' | '.join(PEERS)} |\n|---|{'---:|' * 3}")
    for work in suite.works:
        pairs: dict[str, list[tuple[int, int]]] = {peer: [] for peer in PEERS}
        for _ in range(options.launches):
            for peer in PEERS:
                pairs[peer] += pairs_of_turns(launch(options, suite, work, PLAIT, peer), suite)
        own_ns = statistics.median(ours for some in pairs.values() for ours, _ in some)
        ratios = [
            statistics.median(theirs / ours for ours, theirs in pairs[peer]) for peer in PEERS
        ]
        cells = " | ".join(f"{ratio:.2f}" for ratio in ratios)
        print(f"| {work.name} | {own_ns / 1e3:,.1f} µs | {cells} |", flush=True)


def share_of_rates(options: argparse.Namespace, suite: Suite, work: Work, contender: str) -> float:
    seconds = seconds_of_an_operation(launch(options, suite, work, contender), suite.warm_up_s)
    return 8 * work.bytes * work.steps * work.connections / seconds / (sum(suite.mbit_s) * 1e6)


def measure_shares(options: argparse.Namespace, name: str) -> None:
    suite = SUITES[name]
    print(f"\n| {name} | {' | '.join(CONTENDERS)} | Speed-up |\n|---|{'---:|' * 4}")
    for work in suite.works:
        turns = [
            {who: share_of_rates(options, suite, work, who) for who in CONTENDERS}
            for _ in range(options.launches)
        ]
        medians = {who: statistics.median(turn[who] for turn in turns) for who in CONTENDERS}
        ratio = medians[PLAIT] / max(medians[peer] for peer in PEERS)
        cells = " | ".join(f"{median:.1%}" for median in medians.values())
        print(f"| {work.name} | {cells} | {ratio:.2f} |", flush=True)


def nccl_of_the_tests(build: Path) -> Path:
    """It lies beside the headers, wherever the build was told to keep those."""
    cache = build / "CMakeCache.txt"
    settings = cache.read_text() if cache.exists() else ""
    found = re.search(r"^PLAIT_NCCL_HEADERS:\w+=(.+)$", settings, re.MULTILINE)
    if not found:
        sys.exit(f"{build} is not a build with the tests: run make test-plain")
    return Path(found[1]) / "libnccl.so.2"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("suites", nargs="*", default=SUITES, help=f"of {', '.join(SUITES)}")
    parser.add_argument("--build", type=Path, default=Path("build"), help="one with the tests")
    parser.add_argument("--nccl", type=Path, help="NCCL 2.32's libnccl.so.2; the tests' by default")
    parser.add_argument("--launches", type=int, default=5)
    options = parser.parse_args()
    options.build = options.build.resolve()
    options.nccl = (options.nccl or nccl_of_the_tests(options.build)).resolve()
    if not options.nccl.exists():
        parser.error(f"{options.nccl} is missing: name NVIDIA's library with --nccl")
    if unknown := [name for name in options.suites if name not in SUITES]:
        parser.error(f"there is no suite {unknown[0]}")
    if reason := why_unavailable():
        sys.exit(reason)
    for name in options.suites:
        measure = measure_shares if any(SUITES[name].mbit_s) else measure_times
        measure(options, name)


if __name__ == "__main__":
    main()
