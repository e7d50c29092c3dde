"""What bare TCP carries between the first two hosts of a test bed."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

from comparison.testbed import Bed, why_unavailable

REQUIRE = Path(__file__).resolve().parents[2] / "scripts/require.sh"
FIRST_PORT = 5201


def require_iperf_and_bed() -> None:
    """Installs iperf3 as `make` would. Exits if it cannot, or if no bed can be made."""
    if subprocess.run([REQUIRE, "iperf"], check=False).returncode != 0:
        sys.exit("Nothing was measured: the comparison needs iperf3")
    if reason := why_unavailable():
        sys.exit(f"Nothing was measured: {reason}")


def _received(report: str, both_ways: bool) -> float:
    end = json.loads(report)["end"]
    sums = ["sum_received", "sum_received_bidir_reverse"] if both_ways else ["sum_received"]
    return statistics.mean(float(end[name]["bits_per_second"]) for name in sums)


def iperf_rate(bed: Bed, seconds: int = 1, both_ways: bool = False) -> float:
    """Bits a second in one direction, over all paths at once, after a second to warm up."""
    paths = len(bed.paths)
    timing = ["--omit", "1", "--time", str(seconds), *(["--bidir"] if both_ways else [])]

    def server(path: int) -> list[str]:
        return ["iperf3", "--server", "--one-off", "--forceflush", "--port", str(FIRST_PORT + path)]

    def client(path: int) -> list[str]:
        target = ["--client", bed.paths[path].address(1), "--port", str(FIRST_PORT + path)]
        return ["iperf3", *target, *timing, "--json"]

    servers = bed.launch(server, layout=[1] * paths, torchrun=False)
    for path in range(paths):
        servers.await_output(path, "listening")
    clients = bed.launch(client, layout=[0] * paths, torchrun=False)
    outcomes = clients.wait()
    if any(outcome.status != 0 or '"error"' in outcome.output for outcome in outcomes.values()):
        sys.exit(f"iperf3 failed:\n{clients.transcript()}")
    servers.wait()
    return sum(_received(outcome.output, both_ways) for outcome in outcomes.values())
