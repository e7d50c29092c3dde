"""Times ten times the bytes, groups or calls in flight; see docs/performance.md.

It needs the privilege to make namespaces.
"""

import argparse
import json
import statistics
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from comparison.testbed import Bed, BedError, why_unavailable

ROOT = Path(__file__).resolve().parents[1]

KIB = 1 << 10
MIB = 1 << 20
LAYOUTS = {"one host": [0, 0], "two hosts": [0, 1]}

# The lesser amount of each comparison.
WORKS = [
    ("bytes", 10 * KIB),
    ("bytes", 100 * KIB),
    ("bytes", 1000 * KIB),
    ("bytes", 25 * MIB),
    ("bare-copy", 100 * KIB),
    ("bare-copy", 1000 * KIB),
    ("bare-copy", 4000 * KIB),
    ("groups-made", 100),
    ("calls-in-turn", 100),
    ("calls-in-turn", 1000),
    ("groups-in-turn", 100),
    ("groups-at-once", 100),
    ("collectives", 1000),
    ("collectives", 10_000),
    ("transfers", 1000),
    ("transfers", 10_000),
    ("transfers-backwards", 1000),
    ("transfers-backwards", 10_000),
]


@dataclass(frozen=True)
class Sample:
    seconds: float
    added_bytes: int


def launch(bed: Bed, program: Path, layout: list[int], work: str, amount: int) -> Sample:
    job = bed.launch([program, work, str(amount)], layout)
    outcomes = job.wait(300)
    if any(outcome.status != 0 for outcome in outcomes.values()):
        raise BedError(f"{work} {amount} failed{job.transcript()}")
    seconds, added_bytes = outcomes[0].output.split()
    return Sample(float(seconds), int(added_bytes))


def describe(pairs: list[tuple[Sample, Sample]]) -> str:
    ratios = [more.seconds / less.seconds for less, more in pairs]
    sides = list(zip(*pairs, strict=True))
    ms = [1000 * statistics.median(sample.seconds for sample in side) for side in sides]
    mib = [statistics.median(sample.added_bytes for sample in side) / MIB for side in sides]
    return (
        f"{ms[0]:.3g} ms, then {statistics.median(ratios):.1f}x "
        f"({min(ratios):.1f} to {max(ratios):.1f}); {mib[0]:.1f} MiB, then {mib[1]:.1f}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--launches", type=int, default=5, help="of each amount, in turn")
    parser.add_argument("--only", action="append", choices=sorted({work for work, _ in WORKS}))
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    program = arguments.build.resolve() / "bin/bench-growth"
    if arguments.launches < 1:
        parser.error("--launches must be from 1 up")
    if not program.exists():
        parser.error(f"{program} is missing: run `make`")
    if reason := why_unavailable():
        parser.error(reason)
    with Bed(2) as bed:
        bed.add_path()
        for work, amount in WORKS:
            if arguments.only and work not in arguments.only:
                continue
            for name, layout in LAYOUTS.items():
                pairs = [
                    (
                        launch(bed, program, layout, work, amount),
                        launch(bed, program, layout, work, 10 * amount),
                    )
                    for _ in range(arguments.launches)
                ]
                if arguments.json:
                    samples = [[asdict(sample) for sample in pair] for pair in pairs]
                    line = {"work": work, "amount": amount, "layout": name, "pairs": samples}
                    print(json.dumps(line), flush=True)
                else:
                    print(f"{work}, from {amount}, {name}: {describe(pairs)}", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
