"""The memory suites, on bench-footprint."""

from comparison import results
from comparison.peers import Installation
from comparison.process import Command
from comparison.results import Footprint, Record
from comparison.sizes import KIB, MIB
from comparison.suites import Suite, Where
from comparison.trial import LEAST_LAUNCH_S
from comparison.venue import Venue

# The part and field of bench-footprint's document, what it means, and its limit.
ON_HOST = [
    ("first", "host_bytes", "Host, first communicator", 32 * MIB),
    ("first", "resident_bytes", "The same, counting shared pages in full", None),
    ("further", "host_bytes", "Host, each further idle communicator", 256 * KIB),
]
ON_GPU = [
    ("first", "gpu_bytes", "GPU, first communicator", 128 * MIB),
    ("further", "gpu_bytes", "GPU, each further idle communicator", 256 * KIB),
]


def measure(suite: Suite, installation: Installation, venue: Venue, record: Record) -> None:
    on_host = suite.where is Where.HOST
    path = venue.folder / "footprint.json"
    for ranks in (2, suite.ranks):
        launcher = [installation.program("plait"), "run", "-n", str(ranks), "--"]
        program = [installation.program("bench-footprint"), "host" if on_host else "cuda"]
        venue.run(Command([*launcher, *program, str(path)]), max(suite.limit_s, LEAST_LAUNCH_S))
        document = results.read_document(path, "plait-footprint", 1)
        for part, field, what, limit in ON_HOST if on_host else ON_HOST + ON_GPU:
            record.footprints.append(Footprint(ranks, what, document[part][field], limit))
