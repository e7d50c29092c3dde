"""Times plait doctor on the test bed, and holds its bandwidth against that of iperf3.

Needs root, and installs iperf3 as `make` would. Prints the tables of docs/performance.md.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

from comparison.iperf import iperf_rate, require_iperf_and_bed
from comparison.testbed import Bed

ROOT = Path(__file__).resolve().parents[1]

RATES = ("100mbit", "1gbit", "4gbit")

# Hosts, NICs on each, and their rate. One machine carries all the traffic.
CLUSTERS = ((1, 1, "300mbit"), (16, 1, "300mbit"), (16, 8, "100mbit"))


def examine(bed: Bed, plait: Path) -> tuple[float, Any]:
    """The seconds from the launch until all ranks have ended, and the report."""
    began = time.monotonic()
    outcomes = bed.launch([plait, "doctor", "--json"]).wait(120)
    return time.monotonic() - began, json.loads(outcomes[0].output)


def compare_rates(plait: Path, runs: int) -> None:
    print("| Path | The doctor, Mbit/s | iperf3 | Largest difference |\n|---|---|---|---|")
    for rate in RATES:
        with Bed(2) as bed:
            bed.add_path(rate=rate)
            pairs = [
                (8 * examine(bed, plait)[1]["paths"][0]["bytes_per_second"], iperf_rate(bed))
                for _ in range(runs)
            ]
        ours, theirs = (statistics.median(side) / 1e6 for side in zip(*pairs, strict=True))
        worst = max(abs(own / other - 1) for own, other in pairs)
        print(f"| {rate} | {ours:.1f} | {theirs:.1f} | {worst:.1%} |", flush=True)


def time_clusters(plait: Path, runs: int) -> None:
    print("\n| Hosts | NICs | Longest run, s | Paths measured | Findings |\n|---|---|---|---|---|")
    for hosts, nics, rate in CLUSTERS:
        with Bed(hosts) as bed:
            for _ in range(nics):
                bed.add_path(rate=rate)
            seconds, reports = zip(*(examine(bed, plait) for _ in range(runs)), strict=True)
        measured = min(sum(path["tries"] > 0 for path in it["paths"]) for it in reports)
        findings = sum(len(report["findings"]) for report in reports)
        paths = f"{measured} of {hosts * (hosts - 1) * nics}"
        print(
            f"| {hosts} | {nics} of {rate} | {max(seconds):.2f} | {paths} | {findings} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    plait = given.build.resolve() / "bin/plait"
    if not plait.exists():
        sys.exit(f"{plait} is not built: run make")
    require_iperf_and_bed()
    compare_rates(plait, given.runs)
    time_clusters(plait, given.runs)


if __name__ == "__main__":
    main()
