"""Records as Markdown, with columns that also line up in a terminal."""

import math
import re

from comparison import analysis
from comparison.analysis import Outcome, Standing
from comparison.results import Footprint, Goal, Record
from comparison.sizes import describe_bytes

TIMES = "\N{MULTIPLICATION SIGN}"


def _text(text: str) -> str:
    """Programs' messages and users' settings must not turn into markup."""
    markup = r"[\\`*\[\]<>|&]|(?<![0-9A-Za-z])_|_(?![0-9A-Za-z])"
    return re.sub(markup, r"\\\g<0>", " ".join(text.split()))


def _table(rows: list[list[str]], labels: int) -> str:
    """The first row is the heading. The first `labels` columns align left, the others right."""
    cells = [[_text(cell) for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    rule = ["-" * w if i < labels else "-" * (w - 1) + ":" for i, w in enumerate(widths)]
    lines = []
    for row in [cells[0], rule, *cells[1:]]:
        padded = [
            c.ljust(widths[i]) if i < labels else c.rjust(widths[i]) for i, c in enumerate(row)
        ]
        lines.append(f"| {' | '.join(padded)} |")
    return "\n".join(lines)


def _ratio(ratio: float) -> str:
    return f"{ratio:.2f}{TIMES}"


def _time(us: float) -> str:
    return f"{us:,.{2 if us < 10 else 1 if us < 100 else 0}f}"


def case_name(outcome: Outcome) -> str:
    goal = outcome.goal
    who = f"{goal.ours} against {goal.peers[0]}" if len(goal.peers) == 1 else goal.ours
    parts = [who, outcome.collective, outcome.placement]
    return ", ".join(part for part in parts if part != analysis.ANYWHERE)


def _target(goal: Goal) -> str:
    if goal.mean is None:
        return "none"
    floor = f", each size {goal.floor:.3g}{TIMES}" if goal.floor is not None else ""
    return f"{goal.mean:.3g}{TIMES}{floor}"


def _summary(record: Record, outcomes: list[Outcome]) -> str:
    rows = [["Case", "Speed-up", "Spread", "Worst size", "Sizes", "Launches", "Target", "Verdict"]]
    for outcome in outcomes:
        rows.append(
            [
                case_name(outcome),
                _ratio(outcome.mean),
                " to ".join(map(_ratio, outcome.spread)),
                f"{_ratio(outcome.worst.ratio)} at {describe_bytes(outcome.worst.bytes)}",
                f"{len(outcome.rows)} of {len(outcome.rows) + outcome.sizes_left_out}",
                str(outcome.fewest_launches),
                _target(outcome.goal),
                analysis.verdict(record, outcome),
            ]
        )
    return _table(rows, labels=1)


def _detail(record: Record, outcome: Outcome) -> str:
    blocks = {
        (b.series, b.bytes): b.blocks for b in record.blocks if b.collective == outcome.collective
    }
    rows = [["Size", *outcome.rows[0].times_us, "Ratio", "Launches"]]
    for row in outcome.rows:
        times = [
            _time(us) + (f" ({blocks.get((series, row.bytes), '?')})" if blocks else "")
            for series, us in row.times_us.items()
        ]
        rows.append([describe_bytes(row.bytes), *times, _ratio(row.ratio), str(row.launches)])
    units = "µs (blocks of each rank)" if blocks else "µs"
    return f"### {_text(case_name(outcome))}: {units}\n\n{_table(rows, labels=0)}"


def _footprint_row(entry: Footprint) -> list[str]:
    row = [entry.what, str(entry.ranks), describe_bytes(entry.bytes)]
    if entry.limit_bytes is None:
        return [*row, "", ""]
    verdict = "met" if entry.bytes <= entry.limit_bytes else "missed"
    return [*row, describe_bytes(entry.limit_bytes), verdict]


def _amount(value: float, unit: str) -> str:
    if math.isinf(value):
        return "never"
    return f"{value:.1f}%" if unit == "%" else f"{value:.2f} {unit}"


def _standing_row(standing: Standing) -> list[str]:
    bound = standing.bound
    target = bound.least if bound.least is not None else bound.most
    return [
        bound.quantity,
        standing.series,
        _amount(standing.median, bound.unit),
        _amount(standing.worst, bound.unit),
        str(standing.launches),
        _amount(target or 0, bound.unit) if standing.verdict else "",
        standing.verdict,
    ]


def _conditions(record: Record) -> str:
    sentences = [f"{record.machine}; {record.date}"]
    if record.versions:
        libraries = "; ".join(dict.fromkeys(record.versions.values()))
        sentences += [
            libraries,
            f"Launches of each, interleaved: {record.launches}, in {record.seconds:.0f} s",
        ]
    lines = [_text(". ".join(sentences + record.notes)) + "."]
    lines += [f"\n**Caveat:** {_text(caveat)}" for caveat in record.caveats]
    return "\n".join(lines)


def render(record: Record, with_sizes: bool) -> str:
    outcomes = analysis.outcomes(record)
    parts = [f"## {_text(record.title)}", _conditions(record)]
    if record.footprints:
        heading = ["Growth", "Ranks", "Largest rank", "Target", "Verdict"]
        parts.append(_table([heading, *map(_footprint_row, record.footprints)], labels=1))
    elif record.figures:
        heading = ["Quantity", "Library", "Median", "Worst", "Launches", "Target", "Verdict"]
        parts.append(_table([heading, *map(_standing_row, analysis.standings(record))], labels=2))
    elif outcomes:
        parts.append(_summary(record, outcomes))
    else:
        where = " in one placement of the cores" if record.by_placement else ""
        parts.append(f"No size has enough samples of Plait and every peer{where}.")
    if with_sizes:
        parts += [_detail(record, outcome) for outcome in outcomes]
    return "\n\n".join(parts) + "\n"
