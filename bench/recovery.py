"""Times recoveries; see docs/performance.md. It needs the privilege to make namespaces.

"kill" and "silence" time a fault until every survivor has finished its next all-reduce, and need
the tests' build. "step", "join" and "restart" time plait.elastic, and need .venv's Python.
"""

import argparse
import json
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from comparison.testbed import Bed, why_unavailable

ROOT = Path(__file__).resolve().parents[1]

COUNT = 1024
FAULTS = ["kill", "silence"]
TRAINING = ["step", "join", "restart"]

RUNS = 5
STEP_RUNS = 21  # A step's cost is small beside its noise.

# A case, and the times of each of its runs.
Times = dict[str, float]
Row = tuple[dict[str, Any], list[Times]]


@dataclass(frozen=True)
class Case:
    fault: str  # "kill" takes one rank, and "silence" one host.
    ranks: int
    hosts: int


CASES = [
    Case("kill", 8, 1),
    Case("kill", 8, 4),
    Case("kill", 64, 1),
    Case("kill", 64, 8),
    Case("silence", 8, 4),
]


def members(ranks: list[int]) -> str:
    return f"members {' '.join(map(str, ranks))}."


def time_once(survivor: Path, case: Case, victim: int) -> float:
    layout = [rank * case.hosts // case.ranks for rank in range(case.ranks)]
    with Bed(case.hosts) as bed:
        path = bed.add_path()
        job = bed.launch([survivor, str(COUNT)], layout)
        everyone = list(range(case.ranks))
        for rank in everyone:
            job.await_output(rank, members(everyone))
        time.sleep(1)
        started = time.monotonic()
        if case.fault == "kill":
            job.ranks[victim].kill()
            survivors = [rank for rank in everyone if rank != victim]
        else:
            bed.hosts[layout[victim]].sh(f"tc qdisc replace dev {path.name} root pfifo limit 0")
            survivors = [rank for rank in everyone if layout[rank] != layout[victim]]
        ends = []
        for rank in survivors:
            job.await_output(rank, members(survivors))
            found = re.findall(rf"at (\S+): {re.escape(members(survivors))}", job.output(rank))
            ends.append(float(found[0]))
        return max(ends) - started


def time_collectives(fault: str, survivor: Path, runs: int) -> Iterator[Row]:
    for case in CASES:
        if case.fault == fault:
            victims = [run * case.ranks // runs for run in range(runs)]
            results = [{"seconds": time_once(survivor, case, victim)} for victim in victims]
            yield asdict(case), results


def time_training(what: str, runs: int) -> Iterator[Row]:
    import training

    def repeat(measure: Callable[..., Times], **case: Any) -> Row:
        return {"what": what, **case}, [measure(**case) for _ in range(runs)]

    if what == "step":
        for hosts, width, uses_ddp in (
            (1, 128, True),
            (1, 128, False),
            (2, 128, True),
            (1, 8, True),
        ):
            yield repeat(training.time_steps, hosts=hosts, width=width, uses_ddp=uses_ddp, steps=40)
    elif what == "join":
        for rate, width in ((None, 128), (None, 384), ("1gbit", 384)):
            for warms_up in (False, True):
                yield repeat(training.time_join, rate=rate, width=width, warms_up=warms_up)
    else:
        for library in ("plait", "gloo"):
            yield repeat(training.time_kill, library=library)


def show_cost(results: list[Times]) -> None:
    shares = [times["cost"] / times["bare DDP"] for times in results]
    low, median, high = statistics.quantiles(shares) if len(shares) > 1 else shares * 3
    print(f"    cost over bare DDP: median {median:.1%}, quartiles {low:.1%} to {high:.1%}")


def show(row: Row, as_json: bool) -> None:
    case, results = row
    columns = {name: [times[name] for times in results] for name in results[0]}
    if as_json:
        print(json.dumps(case | columns), flush=True)
        return
    print(", ".join(f"{name} {value}" for name, value in case.items()))
    for name, seconds in columns.items():
        median, worst = statistics.median(seconds), max(seconds)
        print(f"    {name}: median {median:.4f} s, worst {worst:.4f} s", flush=True)
    if "cost" in columns:
        show_cost(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--runs", type=int, help=f"of each case ({RUNS}; of step, {STEP_RUNS})")
    parser.add_argument("--only", choices=FAULTS + TRAINING)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    chosen = [arguments.only] if arguments.only else FAULTS + TRAINING
    survivor = arguments.build.resolve() / "tests/hosts/survivor"
    if arguments.runs is not None and arguments.runs < 1:
        parser.error("--runs must be from 1 up")
    if set(chosen) & set(FAULTS) and not survivor.exists():
        parser.error(f"{survivor} is missing: run `ninja -C {arguments.build} survivor`")
    if set(chosen) & set(TRAINING) and not all(map(find_spec, ("torch", "plait"))):
        parser.error(
            "this Python lacks PyTorch or Plait: run `make venv`, and use .venv/bin/python"
        )
    if reason := why_unavailable():
        parser.error(reason)
    for what in chosen:
        runs = arguments.runs or (STEP_RUNS if what == "step" else RUNS)
        if what in FAULTS:
            rows = time_collectives(what, survivor, runs)
        else:
            rows = time_training(what, runs)
        for row in rows:
            show(row, arguments.json)
    return 0


if __name__ == "__main__":
    sys.exit(main())
