"""Who takes part in a speed suite, and which of them are compared."""

from dataclasses import dataclass, replace

from comparison import contenders
from comparison.contenders import (
    BARE_KERNEL,
    MPIS,
    NCCL,
    NCCL_REGISTERED,
    NCCL_SYMMETRIC,
    PLAIT,
    PLAIT_HELD,
    PLAIT_OWN,
    Contender,
)
from comparison.errors import BenchError
from comparison.peers import Installation
from comparison.results import Blocks, Goal
from comparison.suites import OWN_BUFFERS_GOAL, SAME_BLOCKS_GOAL, Field, Where
from comparison.trial import Trial


@dataclass(frozen=True)
class Choices:
    against: list[str]  # Keys of MPIS, and "gloo".
    variants: list[dict[str, str]]  # Settings under which Plait runs as well.
    commits: dict[str, Installation]  # Other builds of Plait, by their series.


def _on_host(trial: Trial, installation: Installation, against: list[str]) -> list[Contender]:
    suite = trial.suite
    found = [contenders.mpi(key, suite, installation) for key in against if key in MPIS]
    mpis = [contender for contender in found if contender is not None]
    if not mpis:
        raise BenchError(f"no MPI to compare with in {installation.peers}")
    trial.record.goals.append(Goal(PLAIT, list(MPIS.values()), suite.goal, suite.floor))
    return [contenders.plait(suite, installation, {0: PLAIT}, {}), *mpis]


def _launch_in_graph(trial: Trial, contender: Contender) -> None:
    """Untimed: the graph's nodes tell how many blocks each size takes."""
    command = trial.harness_command(contender, ["-G", "1", "-n", "1"])
    # NCCL would register a graph's buffers, and might then pick another kernel.
    command = replace(command, environment=command.environment | {"NCCL_GRAPH_REGISTER": "0"})
    for entry in trial.launch(command)["samples"]:
        if entry["blocks"] is not None:
            series = contender.series[entry["registered"]]
            blocks = Blocks(series, entry["collective"], entry["bytes"], entry["blocks"])
            trial.record.blocks.append(blocks)


def _count_blocks(trial: Trial, contender: Contender) -> None:
    try:
        _launch_in_graph(trial, contender)
    except BenchError as error:
        trial.record.fail(f"{contender.name} failed in a CUDA graph: {error}")


def _on_ordinary_buffers(trial: Trial, installation: Installation) -> list[Contender]:
    lineup = [
        contenders.plait(trial.suite, installation, {0: PLAIT}, {}),
        contenders.nccl(trial.suite, installation, {0: NCCL}),
    ]
    for contender in lineup:
        _count_blocks(trial, contender)
    trial.record.goals.append(Goal(PLAIT, [NCCL], trial.suite.goal))
    return lineup


def _beside_bare_kernel(trial: Trial, installation: Installation) -> list[Contender]:
    trial.record.goals.append(Goal(PLAIT_OWN, [BARE_KERNEL], trial.suite.goal))
    return [
        contenders.plait(trial.suite, installation, {1: PLAIT_OWN}, {}),
        contenders.bare_kernel(trial.suite, installation),
    ]


def _nccl_under_mps(trial: Trial, installation: Installation) -> Contender:
    """Symmetric windows are NCCL's fastest buffers, but it does not offer them everywhere."""
    usual = {0: NCCL, 1: NCCL_REGISTERED}
    with_windows = contenders.nccl(trial.suite, installation, usual | {2: NCCL_SYMMETRIC})
    try:
        _launch_in_graph(trial, with_windows)
        return with_windows
    except BenchError as error:
        trial.record.notes.append(f"NCCL's symmetric windows failed, and are left out ({error})")
    without = contenders.nccl(trial.suite, installation, usual)
    _count_blocks(trial, without)
    return without


def _under_mps(trial: Trial, installation: Installation) -> list[Contender]:
    record = trial.record
    plait = contenders.plait(trial.suite, installation, {0: PLAIT, 1: PLAIT_OWN}, {})
    _count_blocks(trial, plait)
    nccl = _nccl_under_mps(trial, installation)
    record.goals.append(Goal(PLAIT, [NCCL], trial.suite.goal))
    record.goals.append(Goal(PLAIT_OWN, [NCCL_REGISTERED], OWN_BUFFERS_GOAL))
    record.goals.append(Goal(PLAIT_OWN, [NCCL_SYMMETRIC], None))

    most = max((entry.blocks for entry in record.blocks if entry.series == NCCL), default=None)
    if most is None:
        record.fail("NCCL's blocks are unknown, so Plait could not be held to them")
        return [plait, nccl]
    limit = {"PLAIT_CUDA_MAX_BLOCKS": str(most)}
    held = contenders.plait(trial.suite, installation, {0: PLAIT_HELD}, limit)
    _count_blocks(trial, held)
    record.goals.append(Goal(PLAIT_HELD, [NCCL], SAME_BLOCKS_GOAL))
    record.notes.append(f"Held means at most {most} blocks, the most that NCCL takes at any size")
    return [plait, nccl, held]


def _variant(trial: Trial, installation: Installation, settings: dict[str, str]) -> Contender:
    series = " ".join(f"{name}={value}" for name, value in settings.items())
    trial.record.goals.append(replace(trial.record.goals[0], ours=series))
    return contenders.plait(trial.suite, installation, {0: series}, settings)


def _commit(trial: Trial, series: str, build: Installation) -> Contender:
    trial.record.goals.append(Goal(PLAIT, [series], None))
    return contenders.plait(trial.suite, build, {0: series}, {})


def line_up(trial: Trial, installation: Installation, choices: Choices) -> list[Contender]:
    """Also enters the goals in the trial's record."""
    if trial.suite.where is Where.HOST:
        lineup = _on_host(trial, installation, choices.against)
    elif trial.suite.field is Field.BARE_KERNEL:
        lineup = _beside_bare_kernel(trial, installation)
    elif not installation.has("nccl"):
        raise BenchError(f"no NCCL to compare with in {installation.peers}")
    elif trial.suite.field is Field.FULL:
        lineup = _under_mps(trial, installation)
    else:
        lineup = _on_ordinary_buffers(trial, installation)
    lineup += [_variant(trial, installation, settings) for settings in choices.variants]
    return lineup + [_commit(trial, series, build) for series, build in choices.commits.items()]
