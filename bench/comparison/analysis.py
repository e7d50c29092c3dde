"""From samples to ratios and verdicts."""

import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import geometric_mean, median, quantiles

from comparison.results import Bound, Goal, Record, Sample

# A cache line's round trip takes about 100 ns between cores that share a cache, and 350 otherwise.
FAR_NS = 200

# A verdict needs this many launches of every series.
LEAST_LAUNCHES = 9

# Cores are in each placement for only some of the launches. A median needs this many of them.
LEAST_IN_PLACEMENT = 3

ANYWHERE = ""


@dataclass(frozen=True)
class Row:
    """One size in one placement."""

    bytes: int
    times_us: dict[str, float]  # The median of each series.
    launches: int  # Of the series that has the fewest.
    ratio: float  # The fastest peer's time over ours.
    spread: tuple[float, float]  # The same at the slower and the quicker quartile of ours.


@dataclass(frozen=True)
class Outcome:
    goal: Goal
    collective: str
    placement: str
    rows: list[Row]
    sizes_left_out: int  # For too few launches in this placement.

    @property
    def mean(self) -> float:
        return geometric_mean(row.ratio for row in self.rows)

    @property
    def spread(self) -> tuple[float, float]:
        slower, quicker = zip(*(row.spread for row in self.rows), strict=True)
        return geometric_mean(slower), geometric_mean(quicker)

    @property
    def worst(self) -> Row:
        return min(self.rows, key=lambda row: row.ratio)

    @property
    def fewest_launches(self) -> int:
        return min(row.launches for row in self.rows)

    @property
    def reaches_goal(self) -> bool:
        return self.mean >= (self.goal.mean or 0) and self.worst.ratio >= (self.goal.floor or 0)


def placement_of(sample: Sample) -> str | None:
    """None if the cores moved during the sample, or were not probed."""
    sides = {"far" if ns >= FAR_NS else "near" for ns in sample.round_trip_ns or []}
    return sides.pop() if len(sides) == 1 else None


def _times_by_cell(record: Record) -> dict[tuple[str, str, int, str], list[float]]:
    """Keyed by collective, placement, size and series."""
    cells = defaultdict(list)
    for sample in record.samples:
        placement = placement_of(sample) if record.by_placement else ANYWHERE
        if placement is not None:
            cells[sample.collective, placement, sample.bytes, sample.series].append(sample.time_us)
    return cells


def _quartiles(values: list[float]) -> list[float]:
    return quantiles(values, method="inclusive") if len(values) > 1 else values * 3


def _row(goal: Goal, size: int, times: dict[str, list[float]]) -> Row:
    medians = {series: median(values) for series, values in times.items()}
    fastest_peer = min(time for series, time in medians.items() if series != goal.ours)
    quicker, usual, slower = (fastest_peer / time for time in _quartiles(times[goal.ours]))
    return Row(size, medians, min(map(len, times.values())), usual, (slower, quicker))


def _outcomes_of_goal(record: Record, goal: Goal) -> list[Outcome]:
    measured = {sample.series for sample in record.samples}
    peers = [peer for peer in goal.peers if peer in measured]
    if goal.ours not in measured or not peers:
        return []
    cells = _times_by_cell(record)
    least = max(1, min(LEAST_IN_PLACEMENT, record.launches // LEAST_IN_PLACEMENT))
    found = []
    for collective in dict.fromkeys(sample.collective for sample in record.samples):
        sizes = sorted({s.bytes for s in record.samples if s.collective == collective})
        for placement in ("near", "far") if record.by_placement else (ANYWHERE,):
            rows = []
            for size in sizes:
                times = {s: cells[collective, placement, size, s] for s in [goal.ours, *peers]}
                # Leaving out only the peer that lacks samples could leave out the fastest.
                if min(map(len, times.values())) >= least:
                    rows.append(_row(goal, size, times))
            if rows:
                found.append(Outcome(goal, collective, placement, rows, len(sizes) - len(rows)))
    return found


def outcomes(record: Record) -> list[Outcome]:
    return [outcome for goal in record.goals for outcome in _outcomes_of_goal(record, goal)]


def verdict(record: Record, outcome: Outcome) -> str:
    if outcome.goal.mean is None:
        return ""
    measured = outcome.rows[0].times_us
    doubts = {
        "see the caveats": bool(record.caveats),
        "a peer is missing": any(peer not in measured for peer in outcome.goal.peers),
        "sizes are missing": outcome.sizes_left_out > 0,
        f"under {LEAST_LAUNCHES} launches": outcome.fewest_launches < LEAST_LAUNCHES,
    }
    return _weigh(outcome.reaches_goal, doubts)


def _weigh(reaches_goal: bool, doubts: dict[str, bool]) -> str:
    doubt = next((reason for reason, holds in doubts.items() if holds), None)
    if doubt is None:
        return "met" if reaches_goal else "missed"
    return f"{'above' if reaches_goal else 'below'}, but {doubt}"


@dataclass(frozen=True)
class Standing:
    """The figures of one series beside a bound. What was never reached counts as infinite."""

    bound: Bound
    series: str
    median: float
    worst: float
    launches: int
    verdict: str


def _standing(record: Record, bound: Bound, series: str, values: list[float]) -> Standing:
    if bound.least is not None:
        worst, reaches_goal = min(values), median(values) >= bound.least
    else:
        worst, reaches_goal = max(values), max(values) <= (bound.most or 0)
    doubts = {
        "see the caveats": bool(record.caveats),
        f"under {LEAST_LAUNCHES} launches": len(values) < LEAST_LAUNCHES,
    }
    judged = _weigh(reaches_goal, doubts) if series == bound.series else ""
    return Standing(bound, series, median(values), worst, len(values), judged)


def standings(record: Record) -> list[Standing]:
    found = []
    for bound in record.bounds:
        values = defaultdict(list)
        for figure in record.figures:
            if figure.quantity == bound.quantity:
                values[figure.series].append(math.inf if figure.value is None else figure.value)
        found += [_standing(record, bound, series, values[series]) for series in values]
    return found


def lacks_launches(record: Record, wanted: int) -> bool:
    """Whether some size, in a placement that has occurred, has fewer samples than wanted."""
    cells = _times_by_cell(record)
    placements = {placement for _, placement, _, _ in cells}
    return any(
        len(cells[sample.collective, placement, sample.bytes, sample.series]) < wanted
        for sample in record.samples
        for placement in placements
    )
