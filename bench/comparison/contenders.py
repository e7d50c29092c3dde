"""How each library is started. Each gets the settings under which it is fastest."""

import os
from dataclasses import dataclass

from comparison import machine, process
from comparison.peers import Installation
from comparison.process import Command
from comparison.suites import Suite, Where

PLAIT = "Plait"
PLAIT_OWN = "Plait on its own buffers"
PLAIT_HELD = "Plait held to NCCL's blocks"
NCCL = "NCCL"
NCCL_REGISTERED = "NCCL registered"
NCCL_SYMMETRIC = "NCCL symmetric"
BARE_KERNEL = "A bare kernel"

# As --against names them.
MPIS = {"openmpi": "Open MPI", "ucc": "Open MPI with UCC", "mpich": "MPICH"}

# The ranks are on one host, so nothing needs to listen beyond it.
LOOPBACK_ONLY = {"UCX_NET_DEVICES": "lo", "FI_TCP_IFACE": "lo"}

# The blocks of all ranks must fit on the GPU together, or NCCL hangs.
NCCL_BLOCKS_OF_ALL_RANKS = 128


@dataclass(frozen=True)
class Contender:
    """A program that runs the harness. One launch may measure several kinds of buffer."""

    command: Command
    series: dict[int, str]  # By the harness's -R.
    flags: tuple[str, ...] = ()  # For the harness. They override the suite's.

    @property
    def name(self) -> str:
        return next(iter(self.series.values()))


def _cpus(suite: Suite) -> list[int] | None:
    return machine.cores()[: suite.cores] if suite.crowded else None


def _plait_run(suite: Suite, installation: Installation) -> list[str]:
    bind = "none" if suite.crowded else "auto"
    return [installation.program("plait"), "run", "-n", str(suite.ranks), "--bind", bind, "--"]


def plait(
    suite: Suite, installation: Installation, series: dict[int, str], settings: dict[str, str]
) -> Contender:
    words = [*_plait_run(suite, installation), installation.program("plait"), "bench"]
    return Contender(Command(words, settings, _cpus(suite)), series)


def nccl_settings(ranks: int, where: Where) -> dict[str, str]:
    """What NCCL needs for ranks that share a GPU."""
    environment = {
        "NCCL_MULTI_RANK_GPU_ENABLE": "1",
        "NCCL_NVLS_ENABLE": "0",
        "NCCL_SOCKET_IFNAME": "lo",
    }
    if ranks > 2 and where is Where.MPS:
        blocks = str(NCCL_BLOCKS_OF_ALL_RANKS // ranks)
        environment |= {"NCCL_MIN_CTAS": blocks, "NCCL_MAX_CTAS": blocks}
    return environment


def nccl(suite: Suite, installation: Installation, series: dict[int, str]) -> Contender:
    words = [*_plait_run(suite, installation), installation.program("bench-nccl")]
    return Contender(Command(words, nccl_settings(suite.ranks, suite.where)), series)


def bare_kernel(suite: Suite, installation: Installation) -> Contender:
    words = [*_plait_run(suite, installation), installation.program("bench-direct")]
    return Contender(Command(words), {1: BARE_KERNEL})


def _open_mpi(suite: Suite, installation: Installation, with_ucc: bool) -> Command:
    words = [str(installation.peers / "openmpi/bin/mpirun"), "-np", str(suite.ranks)]
    # These would carry no data within a host, and libfabric takes a second to start.
    words += ["--mca", "btl", "^tcp,ofi", "--mca", "mtl", "^ofi"]
    if os.geteuid() == 0:
        words += ["--allow-run-as-root"]
    if suite.crowded:
        words += ["--oversubscribe", "--bind-to", "none", "--mca", "mpi_yield_when_idle", "1"]
    else:
        words += ["--map-by", "core", "--bind-to", "core"]
    if with_ucc:
        words += ["--mca", "coll_ucc_enable", "1", "--mca", "coll_ucc_priority", "100"]
    return Command([*words, installation.program("bench-openmpi")], LOOPBACK_ONLY, _cpus(suite))


def _mpich(suite: Suite, installation: Installation) -> Command:
    words = [str(installation.peers / "mpich/bin/mpiexec"), "-np", str(suite.ranks)]
    words += ["-iface", "lo", "-bind-to", "none" if suite.crowded else "core"]
    environment = dict(LOOPBACK_ONLY)
    if suite.crowded:
        environment["MPIR_CVAR_CH4_PROGRESS_THROTTLE"] = "1"
        environment["MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT"] = "1"
    return Command([*words, installation.program("bench-mpich")], environment, _cpus(suite))


def _has_ucc(installation: Installation) -> bool:
    """An Open MPI without it would ignore the flags, and be measured under the wrong name."""
    components = process.run(Command([str(installation.peers / "openmpi/bin/ompi_info")]), 30)
    return "MCA coll: ucc" in components


def mpi(key: str, suite: Suite, installation: Installation) -> Contender | None:
    """None if it is not installed."""
    if not installation.has("mpich" if key == "mpich" else "openmpi"):
        return None
    if key == "mpich":
        return Contender(_mpich(suite, installation), {0: MPIS[key]})
    if key == "ucc" and not _has_ucc(installation):
        return None
    return Contender(_open_mpi(suite, installation, key == "ucc"), {0: MPIS[key]})
