"""What is measured, for how long at most, and what Plait is to reach."""

from dataclasses import dataclass, replace
from enum import Enum

from comparison import machine, testbed
from comparison.errors import BenchError
from comparison.sizes import KIB, MIB, Sizes

OTHER_COLLECTIVES = (
    "reduce,broadcast,allgather,allgatherv,reduce_scatter,reduce_scatterv,alltoall,alltoallv,"
    "gather,scatter,sendrecv,barrier"
)

OWN_BUFFERS_GOAL = 2.0
SAME_BLOCKS_GOAL = 1.0
BARE_KERNEL_GOAL = 0.9
OPEN_MPI_TCP_GOAL = 1.2
GLOO_GOAL = 2.0


class Where(Enum):
    HOST = "host"
    BED = "bed"  # Host buffers, on the hosts of tests/bed.
    MPS = "mps"
    TIME_SLICED = "time-sliced"

    @property
    def has_gpu(self) -> bool:
        return self in (Where.MPS, Where.TIME_SLICED)


class Field(Enum):
    """Who takes part on a GPU."""

    FULL = "full"  # Plait and NCCL, on every kind of buffer.
    PLAIN = "plain"  # The two on ordinary buffers.
    BARE_KERNEL = "bare kernel"  # That, and Plait on its own buffers.


@dataclass(frozen=True)
class Suite:
    name: str
    title: str
    where: Where
    ranks: int
    limit_s: float
    cores: int = 1  # What the machine must have. On the host, also all that the ranks get.

    @property
    def crowded(self) -> bool:
        return self.where is Where.HOST and self.ranks > self.cores


@dataclass(frozen=True, kw_only=True)
class SpeedSuite(Suite):
    sizes: Sizes
    goal: float | None
    floor: float | None = None
    collectives: str = "allreduce"
    iterations: int  # At least, at each size.
    duration_ms: int  # At least, at each size.
    field: Field = Field.FULL

    @property
    def by_placement(self) -> bool:
        return self.where is Where.HOST and self.cores == 2


@dataclass(frozen=True)
class MemorySuite(Suite):
    pass


@dataclass(frozen=True)
class Wire:
    """A path of the test bed."""

    mbit_s: int | None = None
    loss_percent: float = 0
    delay_ms: float = 0  # One way.


class Aim(Enum):
    """What a suite on the test bed finds out."""

    SPEED = "speed"  # Over each peer.
    RATES = "rates"  # The share of the paths' summed rates.
    BAD_PATH = "bad path"  # Whether the last path does harm.
    RECOVERY = "recovery"  # From a cut of the last path, and after its return.
    START = "start"


@dataclass(frozen=True, kw_only=True)
class NetworkSuite(SpeedSuite):
    aim: Aim
    wires: tuple[Wire, ...]
    hosts: int


def _network(name: str, title: str, aim: Aim, *wires: Wire, limit_s: float) -> NetworkSuite:
    return NetworkSuite(
        f"net-{name}",
        title,
        Where.BED,
        ranks=2,
        limit_s=limit_s,
        sizes=Sizes(64 * MIB, 64 * MIB, 2),
        goal=None,
        iterations=2,
        duration_ms=20,
        aim=aim,
        wires=wires,
        hosts=2,
    )


def _rates(name: str, *mbit_s: int, limit_s: float) -> NetworkSuite:
    paths = " + ".join(f"{rate / 1000:g}" for rate in mbit_s)
    title = f"All-reduce between 2 hosts over {paths} Gbit/s"
    return _network(f"rates-{name}", title, Aim.RATES, *map(Wire, mbit_s), limit_s=limit_s)


def _bad_path(name: str, fault: str, wire: Wire) -> NetworkSuite:
    title = f"All-reduce between 2 hosts over 1 + 1 Gbit/s, with {fault} on the second path"
    suite = _network(name, title, Aim.BAD_PATH, Wire(1000), wire, limit_s=400)
    # Each size has a floor, so one time slice that is lost must not be a tenth of its sample.
    sizes = Sizes(256, 64 * MIB, 64)
    return replace(suite, sizes=sizes, duration_ms=100, goal=1 / 1.1, floor=1 / 1.1)


NETWORK_SUITES = [
    _rates("uneven", 2000, 500, limit_s=240),
    _rates("even", 2000, 2000, limit_s=150),
    _rates("four", 1000, 1000, 1000, 1000, limit_s=150),
    _network(
        "cut",
        "All-reduce between 2 hosts over 2 + 2 Gbit/s, while one path is cut and returns",
        Aim.RECOVERY,
        Wire(2000),
        Wire(2000),
        limit_s=300,
    ),
    _bad_path("lossy", "1% loss", Wire(1000, loss_percent=1)),
    _bad_path("delayed", "50 ms of delay", Wire(1000, delay_ms=50)),
    replace(
        _network(
            "single",
            "All-reduce between 2 hosts over one unshaped path",
            Aim.SPEED,
            Wire(),
            limit_s=150,
        ),
        sizes=Sizes(8, 64 * MIB, 2),
    ),
    replace(
        _network("start", "Start of 64 ranks on 8 hosts", Aim.START, Wire(), limit_s=150),
        ranks=64,
        hosts=8,
        collectives="barrier",
        sizes=Sizes(8, 8, 2),
    ),
]


def _wide(ranks: int, limit_s: float) -> SpeedSuite:
    return SpeedSuite(
        f"host-wide-{ranks}",
        f"Host all-reduce, {ranks} ranks with a core each",
        Where.HOST,
        ranks,
        limit_s,
        cores=ranks,
        sizes=Sizes(8, 128 * MIB, 8),
        goal=2.0,
        iterations=1,
        duration_ms=4,
    )


def _under_mps(ranks: int, limit_s: float) -> SpeedSuite:
    return SpeedSuite(
        f"gpu-mps-{ranks}",
        f"GPU all-reduce, {ranks} ranks sharing one GPU under MPS",
        Where.MPS,
        ranks,
        limit_s,
        sizes=Sizes(KIB, 256 * MIB, 4),
        goal=2.0,
        iterations=4,
        duration_ms=4,
    )


def _other_gpu_collectives() -> SpeedSuite:
    return replace(
        _under_mps(2, limit_s=90),
        name="gpu-others",
        title="Other GPU collectives, 2 ranks sharing one GPU under MPS",
        collectives="reduce,broadcast,allgather,reduce_scatter,alltoall,gather,scatter,sendrecv",
        sizes=Sizes(KIB, 256 * MIB, 8),
        goal=1.5,
        duration_ms=2,
        field=Field.PLAIN,
    )


def _bare_kernel(ranks: int) -> SpeedSuite:
    return replace(
        _under_mps(ranks, limit_s=60),
        name=f"gpu-limit-{ranks}",
        title=f"GPU all-reduce beside a bare kernel, {ranks} ranks sharing one GPU under MPS",
        goal=BARE_KERNEL_GOAL,
        field=Field.BARE_KERNEL,
    )


def _time_sliced(ranks: int, limit_s: float) -> SpeedSuite:
    return SpeedSuite(
        f"gpu-sliced-{ranks}",
        f"GPU all-reduce, {ranks} ranks sharing one GPU without MPS",
        Where.TIME_SLICED,
        ranks,
        limit_s,
        sizes=Sizes(KIB, 256 * MIB, 8),
        goal=10,
        iterations=2,
        duration_ms=10,
        field=Field.PLAIN,
    )


SUITES: list[Suite] = [
    SpeedSuite(
        "host-pair",
        "Host all-reduce, 2 ranks",
        Where.HOST,
        ranks=2,
        cores=2,
        limit_s=175,
        sizes=Sizes(8, 128 * MIB, 2),
        goal=2.0,
        floor=1.2,
        iterations=1,
        duration_ms=4,
    ),
    SpeedSuite(
        "host-crowded",
        "Host all-reduce, 8 ranks on 2 cores",
        Where.HOST,
        ranks=8,
        cores=2,
        limit_s=170,
        sizes=Sizes(8, 128 * MIB, 8),
        goal=1.3,
        iterations=1,
        duration_ms=10,
    ),
    _wide(8, limit_s=90),
    _wide(16, limit_s=120),
    replace(
        _wide(7, limit_s=90),
        name="host-odd",
        title="Host all-reduce of odd sizes, 7 ranks with a core each",
        sizes=Sizes(12, 16 * MIB, 15),
        goal=None,
    ),
    SpeedSuite(
        "host-others",
        "Other host collectives, 2 ranks",
        Where.HOST,
        ranks=2,
        cores=2,
        limit_s=125,
        collectives=OTHER_COLLECTIVES,
        sizes=Sizes(8, 16 * MIB, 8),
        goal=1.3,
        iterations=1,
        duration_ms=2,
    ),
    MemorySuite("host-memory", "Memory of a process on host buffers", Where.HOST, 8, limit_s=30),
    *NETWORK_SUITES,
    _under_mps(2, limit_s=80),
    _under_mps(4, limit_s=85),
    _under_mps(8, limit_s=110),
    _other_gpu_collectives(),
    _bare_kernel(2),
    _bare_kernel(4),
    _bare_kernel(8),
    _time_sliced(2, limit_s=65),
    _time_sliced(4, limit_s=85),
    _time_sliced(8, limit_s=135),
    MemorySuite("gpu-memory", "Memory of a process on GPU buffers", Where.MPS, 8, limit_s=15),
]


def obstacle(suite: Suite) -> str | None:
    """Why this machine cannot run the suite."""
    if suite.where.has_gpu and machine.gpu() is None:
        return "it needs a GPU"
    if suite.where is Where.BED:
        return testbed.why_unavailable()
    if len(machine.cores()) < suite.cores:
        return f"it needs {suite.cores} cores"
    return None


def select(names: list[str]) -> list[Suite]:
    """A name is a suite's, or its first words, as "gpu" and "gpu-mps" are. No names: all."""
    chosen = []
    for name in names:
        matches = [suite for suite in SUITES if f"{suite.name}-".startswith(f"{name}-")]
        if not matches:
            known = ", ".join(suite.name for suite in SUITES)
            raise BenchError(f'there is no suite "{name}"; the suites are {known}')
        chosen += matches
    return list(dict.fromkeys(chosen or SUITES))
