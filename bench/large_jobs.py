"""Large jobs: simulated ones, and a real one beside its simulation; see docs/internals/scale.md.

It needs the tests' build and the privilege to make namespaces. With 16,384 ranks it needs 9 GB.
"""

import argparse
import json
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from bed import Bed, why_unavailable  # noqa: E402
from scale.crowd import Crowd  # noqa: E402
from scale.simulation import Simulation, allreduce_bytes, measure_tables  # noqa: E402

KIB = 1 << 10
MIB = 1 << 20
RANKS_A_HOST = 8
SIMULATED_BYTES = 16 * MIB
REAL_BYTES = 8 * MIB
SHORT_SUMS = 50

Figures = dict[str, float]


def verdict_seconds(job: Simulation) -> float:
    return next(line.seconds for line in job.warnings if line.text.startswith("verdict "))


def simulate(build: Path, ranks: int) -> Figures:
    victim = ranks // 2 + 1
    frozen = Simulation(build, ranks=ranks, fault="freeze", victim=victim, bytes=SIMULATED_BYTES)
    killed = Simulation(build, ranks=ranks, fault="kill", victim=victim, agree=True)
    tables = measure_tables(build, ranks)
    return {
        "start-up, s": frozen.stages["start"]["seconds"],
        "all-reduce of 8 B, ms": 1000 * frozen.stages["short"]["seconds"],
        "all-reduce of 16 MiB, ms": 1000 * frozen.stages["long"]["seconds"],
        "most sockets of a rank": frozen.most("sockets"),
        "most memory of a rank, MiB": allreduce_bytes(frozen, tables) / MIB,
        "its tables after set-up, MiB": tables.resident_bytes / MIB,
        "heap of the rank that judges, MiB": frozen.most("heap_bytes", "fault") / MIB,
        "letters of a rank at rest, a second": frozen.mean("control_messages", "rest"),
        "frozen rank named, s": verdict_seconds(frozen),
        "killed rank known to all, s": killed.stages["fault"]["seconds"],
        "survivors agree, s": killed.stages["agreement"]["seconds"],
    }


def predict(build: Path, ranks: int) -> Figures:
    job = Simulation(build, ranks=ranks, fault="freeze", victim=ranks // 2 + 1, bytes=REAL_BYTES)
    return {
        "messages in an all-reduce of 8 B": job.mean("data_messages", "short"),
        "KiB sent in one of 8 MiB": job.mean("data_bytes", "long") / KIB,
        "letters at rest, a second": job.mean("control_messages", "rest"),
        "sockets": job.mean("sockets", "rest"),
        "most sockets": job.most("sockets", "rest"),
        "most memory, MiB": allreduce_bytes(job, measure_tables(build, ranks)) / MIB,
        "frozen rank named, s": verdict_seconds(job),
    }


def measure(build: Path, ranks: int) -> Figures:
    """The traffic of calls is counted in a job without heartbeats."""
    with Bed(ranks // RANKS_A_HOST) as bed:
        bed.add_path()
        quiet = Crowd(bed, build, ranks, PLAIT_DIAGNOSIS="0")
        short = quiet.traffic_of_sums(2, SHORT_SUMS)
        long = quiet.traffic_of_sums(REAL_BYTES // 4, 1)
        quiet.job.close()
        crowd = Crowd(bed, build, ranks)
        crowd.ask(f"sum {REAL_BYTES // 4} 1")
        rest = crowd.traffic_at_rest()
        tally = crowd.tally()
        return {
            "messages in an all-reduce of 8 B": short.segments,
            "KiB sent in one of 8 MiB": long.sent_bytes / KIB,
            "letters at rest, a second": rest.segments,
            "sockets": tally.sockets,
            "most sockets": tally.most_sockets,
            "most memory, MiB": (tally.most_peak_bytes - REAL_BYTES) / MIB,
            "frozen rank named, s": crowd.freeze_and_thaw(ranks // 2 + 1),
        }


def show(columns: dict[str, Figures]) -> None:
    print(f"{'':40}" + "".join(f"{title:>12}" for title in columns))
    for row in next(iter(columns.values())):
        print(f"{row:40}" + "".join(f"{figures[row]:12.4g}" for figures in columns.values()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["simulated", "real"])
    parser.add_argument("--ranks", type=int, nargs="+", help=f"{RANKS_A_HOST} to a host")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    is_real = arguments.kind == "real"
    sizes = arguments.ranks or ([256] if is_real else [256, 2048, 16384])
    if any(ranks % RANKS_A_HOST != 0 or not RANKS_A_HOST < ranks <= 16384 for ranks in sizes):
        parser.error(f"--ranks must be multiples of {RANKS_A_HOST}, from 16 to 16384")
    if not (build / "tests/scale/simulate").exists():
        parser.error(f"the programs are missing: run `ninja -C {arguments.build} tests/scale/all`")
    if reason := why_unavailable():
        parser.error(reason)
    columns = {}
    for ranks in sizes:
        if is_real:
            columns[f"{ranks} real"] = measure(build, ranks)
            columns[f"{ranks} sim."] = predict(build, ranks)
        else:
            columns[f"{ranks} sim."] = simulate(build, ranks)
    if arguments.json:
        print(json.dumps(columns))
    else:
        show(columns)
    return 0


if __name__ == "__main__":
    sys.exit(main())
