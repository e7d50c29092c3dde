"""The format "plait-compare": all that was measured. Tables and plots are made from it alone."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from comparison.errors import BenchError

FORMAT = "plait-compare"
VERSION = 1


@dataclass(frozen=True)
class Sample:
    """One size in one launch. A series is a library on one kind of buffer."""

    series: str
    launch: int
    collective: str
    bytes: int
    time_us: float
    round_trip_ns: list[float] | None = None


@dataclass(frozen=True)
class Blocks:
    """The thread blocks of a series' widest kernel, on each rank."""

    series: str
    collective: str
    bytes: int
    blocks: int


@dataclass(frozen=True)
class Goal:
    """How many times faster `ours` is to be than the fastest of `peers`."""

    ours: str
    peers: list[str]
    mean: float | None  # The geometric mean over sizes; None for a comparison with no target.
    floor: float | None = None  # At each size.


@dataclass(frozen=True)
class Footprint:
    ranks: int
    what: str
    bytes: int
    limit_bytes: int | None


@dataclass(frozen=True)
class Figure:
    """What one launch reached of a quantity that has a fixed target."""

    series: str
    launch: int
    quantity: str
    value: float | None  # None if it never got there.


@dataclass(frozen=True)
class Bound:
    """The median of a quantity is to be `least` or more, or every launch `most` or less."""

    series: str
    quantity: str
    unit: str
    least: float | None = None
    most: float | None = None


@dataclass
class Record:
    """What one suite found."""

    suite: str
    title: str
    machine: str
    date: str
    by_placement: bool = False
    # Why these figures cannot settle a target, such as a failed launch.
    caveats: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failed: bool = False
    launches: int = 0
    seconds: float = 0
    versions: dict[str, str] = field(default_factory=dict)
    commands: dict[str, str] = field(default_factory=dict)
    goals: list[Goal] = field(default_factory=list)
    footprints: list[Footprint] = field(default_factory=list)
    blocks: list[Blocks] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    bounds: list[Bound] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)

    def fail(self, reason: str) -> None:
        self.failed = True
        self.caveats.append(reason)


def save(records: list[Record], path: Path) -> None:
    """A run that is cut short leaves the previous file whole."""
    document = {"format": FORMAT, "version": VERSION, "suites": [asdict(r) for r in records]}
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(document) + "\n")
    draft.replace(path)


def read_document(path: Path, expected_format: str, version: int) -> dict[str, Any]:
    try:
        document = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise BenchError(f"cannot read {path}: {error}") from error
    if not isinstance(document, dict) or document.get("format") != expected_format:
        raise BenchError(f'{path} is not in the format "{expected_format}"')
    if document.get("version") != version:
        raise BenchError(f"{path} has version {document.get('version')}; only {version} is known")
    return document


def _record_from(fields: dict[str, Any]) -> Record:
    kinds = {"goals": Goal, "footprints": Footprint, "blocks": Blocks, "samples": Sample}
    for name, kind in kinds.items():
        fields[name] = [kind(**entry) for entry in fields[name]]
    for name, kind in (("bounds", Bound), ("figures", Figure)):
        fields[name] = [kind(**entry) for entry in fields.get(name, [])]
    return Record(**fields)


def load(path: Path) -> list[Record]:
    document = read_document(path, FORMAT, VERSION)
    try:
        return [_record_from(fields) for fields in document["suites"]]
    except (KeyError, TypeError) as error:
        raise BenchError(f"{path} is damaged: {error!r}") from error
