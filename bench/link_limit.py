"""Holds a long all-reduce between two hosts of the test bed against what bare TCP carries.

Needs root, and installs iperf3 as `make` would. Prints a table of docs/performance.md.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path

from comparison.iperf import iperf_rate, require_iperf_and_bed
from comparison.testbed import Bed

ROOT = Path(__file__).resolve().parents[1]

# The rate of each path in Mbit/s, where 0 leaves it unshaped.
NETWORKS = ((2000, 500), (2000, 2000), (1000, 1000, 1000, 1000), (0,))

# So long that what a shaper saves up between calls, 4 ms of its rate, is under 0.4% of one.
MESSAGE_BYTES = 512 << 20
IPERF_SECONDS = 3


def allreduce_rate(bed: Bed, plait: Path) -> float:
    """Bits a second in one direction: between two hosts, an all-reduce sends its size each way."""
    sizes = ["-b", str(MESSAGE_BYTES), "-e", str(MESSAGE_BYTES)]
    timing = ["--place", "out", "-w", "1", "-n", "2", "--json"]
    job = bed.launch([plait, "bench", "allreduce", *sizes, *timing])
    outcomes = job.wait(120)
    if any(outcome.status != 0 for outcome in outcomes.values()):
        sys.exit(f"plait bench failed:\n{job.transcript()}")
    time_us = float(json.loads(outcomes[0].output)["samples"][0]["time_us"])
    return 8e6 * MESSAGE_BYTES / time_us


def measure(rates: tuple[int, ...], plait: Path, runs: int) -> tuple[list[float], list[float]]:
    """Plait's rates and iperf3's, taken in turn."""
    ours, bare = [], []
    with Bed(2) as bed:
        for rate in rates:
            bed.add_path(rate=f"{rate}mbit" if rate else None, congestion="cubic")
        for _ in range(runs):
            ours.append(allreduce_rate(bed, plait))
            bare.append(iperf_rate(bed, IPERF_SECONDS, both_ways=True))
    return ours, bare


def print_row(rates: tuple[int, ...], ours: list[float], bare: list[float]) -> None:
    summed = 1e6 * sum(rates)
    our_rate, bare_rate = statistics.median(ours), statistics.median(bare)
    shares = [own / other for own, other in zip(ours, bare, strict=True)]
    cells = [
        " + ".join(f"{rate / 1000:g}" for rate in rates) if summed else "Unshaped",
        f"{our_rate / 1e9:.2f}",
        f"{bare_rate / 1e9:.2f}",
        f"{statistics.median(shares):.1%} ({min(shares):.1%} to {max(shares):.1%})",
        f"{our_rate / summed:.1%}, {bare_rate / summed:.1%}" if summed else "",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--runs", type=int, default=5)
    given = parser.parse_args()
    plait = given.build.resolve() / "bin/plait"
    if not plait.exists():
        sys.exit(f"{plait} is not built: run make")
    require_iperf_and_bed()
    print("| Paths, Gbit/s | Plait | iperf3 | Share of iperf3's | Of the summed rates: both |")
    print("|---|---|---|---|---|")
    for rates in NETWORKS:
        print_row(rates, *measure(rates, plait, given.runs))


if __name__ == "__main__":
    main()
