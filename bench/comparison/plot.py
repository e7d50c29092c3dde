"""All-reduce's speed over its peers, as one SVG. Only this module needs matplotlib."""

from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from comparison import analysis
from comparison.analysis import Outcome
from comparison.results import Record
from comparison.sizes import describe_bytes
from comparison.tables import TIMES

MOST_COLUMNS = 3
PANEL_INCHES = (4.8, 3.6)


def _most_blocks(record: Record, series: list[str]) -> int | str:
    return max((entry.blocks for entry in record.blocks if entry.series in series), default="?")


def _label(record: Record, outcome: Outcome) -> str:
    goal = outcome.goal
    name = f"{goal.ours}, {outcome.placement} cores" if outcome.placement else goal.ours
    against = f" / {goal.peers[0]}" if len(goal.peers) == 1 else ""
    label = f"{name}{against}: {outcome.mean:.2f}{TIMES}"
    if record.blocks:
        ours, theirs = _most_blocks(record, [goal.ours]), _most_blocks(record, goal.peers)
        label += f" ({ours} / {theirs} blocks)"
    return label


def _draw_panel(axes: Axes, record: Record, outcomes: list[Outcome]) -> None:
    for outcome in outcomes:
        sizes = [row.bytes for row in outcome.rows]
        ratios = [row.ratio for row in outcome.rows]
        axes.plot(sizes, ratios, marker="o", markersize=3, label=_label(record, outcome))
    peers = outcomes[0].goal.peers
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_title(record.title, fontsize=9, fontweight="bold")
    axes.set_ylabel(f"Speed over {peers[0] if len(peers) == 1 else 'the fastest MPI'}")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_locator(LogLocator(base=32))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda size, _: describe_bytes(size)))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(FuncFormatter(lambda ratio, _: f"{ratio:g}{TIMES}"))
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), fontsize=7.5, frameon=False)


def draw(records: list[Record], path: Path) -> bool:
    """Returns whether there was anything to draw."""
    panels = []
    for record in records:
        outcomes = [o for o in analysis.outcomes(record) if o.collective == "allreduce"]
        if outcomes and not record.figures:
            panels.append((record, outcomes))
    if not panels:
        return False
    columns = min(len(panels), MOST_COLUMNS)
    rows = -(-len(panels) // columns)
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context(
        {"svg.fonttype": "none", "svg.hashsalt": "plait", "text.parse_math": False, "font.size": 9}
    ):
        size = (columns * PANEL_INCHES[0], rows * PANEL_INCHES[1])
        figure = Figure(figsize=size, layout="constrained")
        for position, (record, outcomes) in enumerate(panels, start=1):
            _draw_panel(figure.add_subplot(rows, columns, position), record, outcomes)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
    return True
