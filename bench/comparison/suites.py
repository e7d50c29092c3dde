"""What is measured, for how long at most, and what Plait is to reach."""

from dataclasses import dataclass
from enum import Enum

from comparison import machine
from comparison.errors import BenchError
from comparison.sizes import KIB, MIB, Sizes

OTHER_COLLECTIVES = (
    "reduce,broadcast,allgather,allgatherv,reduce_scatter,reduce_scatterv,alltoall,alltoallv,"
    "gather,scatter,sendrecv,barrier"
)

OWN_BUFFERS_GOAL = 2.0
SAME_BLOCKS_GOAL = 1.0


class Where(Enum):
    HOST = "host"
    MPS = "mps"
    TIME_SLICED = "time-sliced"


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
    goal: float
    floor: float | None = None
    collectives: str = "allreduce"
    iterations: int  # At least, at each size.
    duration_ms: int  # At least, at each size.

    @property
    def by_placement(self) -> bool:
        return self.where is Where.HOST and self.cores == 2


@dataclass(frozen=True)
class MemorySuite(Suite):
    pass


def _under_mps(ranks: int, limit_s: float) -> SpeedSuite:
    return SpeedSuite(
        f"gpu-mps-{ranks}",
        f"GPU all-reduce, {ranks} ranks sharing one GPU under MPS",
        Where.MPS,
        ranks,
        limit_s,
        sizes=Sizes(KIB, 256 * MIB, 4),
        goal=1.5,
        iterations=4,
        duration_ms=4,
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
        goal=1.5,
        floor=0.9,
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
    SpeedSuite(
        "host-wide",
        "Host all-reduce, 8 ranks with a core each",
        Where.HOST,
        ranks=8,
        cores=8,
        limit_s=60,
        sizes=Sizes(8, 128 * MIB, 8),
        goal=1.3,
        iterations=1,
        duration_ms=4,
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
        goal=1.0,
        iterations=1,
        duration_ms=2,
    ),
    MemorySuite("host-memory", "Memory of a process on host buffers", Where.HOST, 8, limit_s=30),
    _under_mps(2, limit_s=65),
    _under_mps(4, limit_s=70),
    _under_mps(8, limit_s=85),
    _time_sliced(2, limit_s=50),
    _time_sliced(4, limit_s=40),
    _time_sliced(8, limit_s=40),
    MemorySuite("gpu-memory", "Memory of a process on GPU buffers", Where.MPS, 8, limit_s=10),
]


def obstacle(suite: Suite) -> str | None:
    """Why this machine cannot run the suite."""
    if suite.where is not Where.HOST and machine.gpu() is None:
        return "it needs a GPU"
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
