"""Measures plait dedup: each program alone and under it, in turn. See docs/dedup.md.

Without a GPU only the parts "scan" and "calls" can run. The latter is on the stand-in driver, and
so needs a build with the tests. A part that fails does not stop the others.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

KIB = 1024
MIB = 1024 * KIB
JOBS = Path(__file__).resolve().with_name("dedup_jobs.py")

COPIES_PATIENCE_S = 60
JOB_PATIENCE_S = 150

# For each size, the two times that bench-dedup prints.
Timings = dict[int, tuple[float, float]]


class RunError(Exception):
    pass


@dataclass
class Bench:
    build: Path
    rounds: int
    tokens: int
    has_missed: bool = False

    def under(self, *flags: str) -> list[str]:
        return [str(self.build / "bin/plait"), "dedup", *flags, "--"]

    def judge(self, is_met: bool) -> str:
        self.has_missed |= not is_met
        return "met" if is_met else "MISSED"

    def time_copies(
        self, prefixes: Sequence[Sequence[str]], kind: str, sizes: Sequence[int]
    ) -> list[Timings]:
        """For each prefix of the command, the medians of the rounds."""
        command = [str(self.build / "bin/bench-dedup"), kind, *map(str, sizes)]
        samples: list[list[list[int]]] = [[] for _ in prefixes]
        for _ in range(self.rounds):
            for prefix, rows in zip(prefixes, samples, strict=True):
                done = run([*prefix, *command], COPIES_PATIENCE_S)
                rows.extend(list(map(int, line.split())) for line in done.stdout.splitlines())
        print(done.stderr, end="")
        return [{size: medians(rows, size) for size in sizes} for rows in samples]

    def time_job(self, job: str, steps: int, *flags: str) -> dict[str, tuple[float, float]]:
        """For each of the job's times, that alone and that under plait dedup."""
        times: dict[str, tuple[list[float], list[float]]] = {}
        results = []
        # Otherwise whichever side came first would pay for reading the libraries from the disk.
        run([sys.executable, str(JOBS), job, "1", "--tiny"], JOB_PATIENCE_S)
        for _ in range(max(1, self.rounds // 3)):
            for side, prefix in enumerate(([], self.under(*flags))):
                started = time.monotonic()
                done = run([*prefix, sys.executable, str(JOBS), job, str(steps)], JOB_PATIENCE_S)
                told = json.loads(done.stdout.splitlines()[-1])
                told["times"]["whole command"] = time.monotonic() - started
                results.append(told["result"])
                for name, seconds in told["times"].items():
                    times.setdefault(name, ([], []))[side].append(seconds)
        print(done.stderr[done.stderr.find("plait dedup:") :], end="")
        if any(result != results[0] for result in results):
            raise RunError(f"The results of {job} differ: {results}; the times were {times}")
        median = statistics.median
        return {name: (median(alone), median(under)) for name, (alone, under) in times.items()}


def run(command: Sequence[str], patience_s: int) -> subprocess.CompletedProcess[str]:
    limited = ["timeout", "--verbose", "--kill-after=5", str(patience_s), *command]
    done = subprocess.run(limited, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        said = done.stdout + done.stderr
        raise RunError(f"{' '.join(command)} ended with {done.returncode}:\n{said}")
    return done


def medians(rows: Iterable[list[int]], size: int) -> tuple[float, float]:
    chosen = [row for row in rows if row[0] == size]
    return statistics.median(it[1] for it in chosen), statistics.median(it[2] for it in chosen)


def print_row(*cells: str) -> None:
    print("".join(f"{cell:>16}" for cell in cells), flush=True)


def size_words(size: int) -> str:
    return f"{size // MIB} MiB" if size >= MIB else f"{size // KIB} KiB"


def microseconds(ns: float) -> str:
    return f"{ns / 1000:.1f}"


def scan(bench: Bench) -> None:
    """Hashing and comparing, in GB/s, on one core and on all"""
    sizes = [64 * KIB, 4 * MIB, 256 * MIB]
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    one, every = bench.time_copies([one_core, []], "scan", sizes)
    print_row("", "hash, one", "hash, all", "compare, one", "compare, all")
    for size in sizes:
        rates = (size / timings[size][column] for column in (0, 1) for timings in (one, every))
        print_row(size_words(size), *(f"{rate:.1f}" for rate in rates))


def calls(bench: Bench) -> None:
    """What the hooks add to an upload that does not repeat, in us, on the stand-in driver"""
    sizes = [KIB, 256 * KIB]
    stand_in = ["env", f"LD_LIBRARY_PATH={bench.build}/tests/dedup/stand-in", "STAND_IN_INLINE=1"]
    prefixes = [[*stand_in, *prefix] for prefix in ([], bench.under(), bench.under("--fix"))]
    alone, *others = bench.time_copies(prefixes, "fresh", sizes)
    print_row("", "detection", "--fix")
    for size in sizes:
        print_row(size_words(size), *(microseconds(it[size][0] - alone[size][0]) for it in others))


def repeats(bench: Bench) -> None:
    """Repeated pageable uploads, in us. The target is 3 times as fast; a mean includes filling"""
    sizes = [4 * MIB, 16 * MIB, 64 * MIB, 256 * MIB]
    alone, fixed = bench.time_copies([[], bench.under("--fix")], "same", sizes)
    print_row("", "alone", "--fix", "times as fast", "by the mean")
    for size in sizes:
        gain, mean_gain = (alone[size][column] / fixed[size][column] for column in (0, 1))
        times = microseconds(alone[size][0]), microseconds(fixed[size][0])
        print_row(
            size_words(size), *times, f"{gain:.2f}", f"{mean_gain:.2f}", bench.judge(gain >= 3)
        )


def no_repeats(bench: Bench) -> None:
    """--fix on uploads that never repeat, in us. The target is a mean under 10% longer"""
    sizes = [4 * KIB, 256 * KIB, 4 * MIB, 64 * MIB]
    print_row("", "changed", "alone", "--fix", "longer", "by the median")
    for kind, changed in (("fresh", "all"), ("sparse", "one word")):
        alone, fixed = bench.time_copies([[], bench.under("--fix")], kind, sizes)
        for size in sizes:
            usual, loss = (fixed[size][column] / alone[size][column] - 1 for column in (0, 1))
            times = microseconds(alone[size][1]), microseconds(fixed[size][1])
            losses = f"{loss:.1%}", f"{usual:.1%}"
            print_row(size_words(size), changed, *times, *losses, bench.judge(loss < 0.1))


def offload(bench: Bench) -> None:
    """GPT-2 medium with offloaded weights, in s. The target is 1.5 times as fast"""
    times = bench.time_job("offload", bench.tokens, "--fix")
    print_row("", "alone", "--fix", "times as fast")
    for name, (alone, fixed) in times.items():
        gain = alone / fixed
        print_row(name, f"{alone:.2f}", f"{fixed:.2f}", f"{gain:.2f}", bench.judge(gain >= 1.5))


def resnet(bench: Bench) -> None:
    """Detection on ResNet-50 training, in ms. The target is a step under 5% longer"""
    times = bench.time_job("resnet", 20)
    print_row("", "alone", "detection", "longer")
    for name, (alone, watched) in times.items():
        loss = watched / alone - 1
        verdict = bench.judge(loss < 0.05) if name.endswith("step") else ""
        print_row(name, f"{alone * 1000:.1f}", f"{watched * 1000:.1f}", f"{loss:.1%}", verdict)


PARTS: dict[str, Callable[[Bench], None]] = {
    part.__name__.replace("_", "-"): part
    for part in (scan, calls, repeats, no_repeats, offload, resnet)
}
TARGETS = ["repeats", "no-repeats", "offload", "resnet"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: the last four")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--rounds", type=int, default=9, help="a third of them for the jobs")
    parser.add_argument("--tokens", type=int, default=64, help="how many GPT-2 generates")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    if min(arguments.rounds, arguments.tokens) < 1:
        parser.error("--rounds and --tokens take at least 1")
    bench = Bench(arguments.build.resolve(), arguments.rounds, arguments.tokens)
    if not (bench.build / "bin/bench-dedup").exists():
        parser.error(f"first run: cmake --build {arguments.build} --target bench_dedup")
    # For a build that was made on another machine.
    libraries = [os.environ.get("LD_LIBRARY_PATH"), f"{bench.build}/lib"]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, libraries))
    for name in arguments.parts or TARGETS:
        print(f"\n{PARTS[name].__doc__}", flush=True)
        try:
            PARTS[name](bench)
        except RunError as failure:
            bench.has_missed = True
            print(f"FAILED: {failure}", flush=True)
    return int(bench.has_missed)


if __name__ == "__main__":
    sys.exit(main())
