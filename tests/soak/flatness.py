"""Whether what the ranks hold stays flat.

A pool grows in rare steps, as it meets a new peak, and connections come and go with the paths. A
leak grows all the time. So the second half of a soak is cut into windows, and a measure is judged
by its usual rise from one window's median to the next, as well as by its whole rise.
"""

import itertools
import statistics
from collections import defaultdict
from dataclasses import dataclass

# Plait keeps some things for a minute after their last use, so a shorter soak cannot tell.
SHORTEST_S = 150
WINDOWS = 6

# The most that a measure may rise on one rank: steadily, and in all. These do not depend on the
# soak's length, so a longer one finds a smaller leak.
#
# The link's pool of messages creeps toward its 32 MiB for hours, which the larger limits allow for.
LIMITS = {
    "small blocks KiB": (1 << 10, 4 << 10),
    "large blocks KiB": (20 << 10, 20 << 10),
    "private KiB": (24 << 10, 24 << 10),
    "shared KiB": (24 << 10, 24 << 10),
    "virtual KiB": (32 << 10, 256 << 10),
    "mappings": (10, 24),
    "descriptors": (10, 48),
    "threads": (1, 2),
}


@dataclass
class Trend:
    measure: str
    rank: int
    medians: list

    @property
    def steady_rise(self):
        rises = [after - before for before, after in itertools.pairwise(self.medians)]
        return statistics.median(rises) * len(rises)

    @property
    def strain(self):
        """The share of its limits that it has used."""
        steady, whole = LIMITS[self.measure]
        return max(self.steady_rise / steady, (self.medians[-1] - self.medians[0]) / whole)

    @property
    def is_flat(self):
        return self.strain <= 1


def windows_by_rank(samples):
    """Those of the second half that have samples, in order."""
    end_ms = max(sample["ms"] for sample in samples) + 1
    windows = defaultdict(lambda: defaultdict(list))
    for sample in sorted(samples, key=lambda sample: sample["ms"]):
        window = 2 * WINDOWS * sample["ms"] // end_ms
        if window >= WINDOWS:
            windows[sample["rank"]][window].append(sample)
    return {rank: list(own.values()) for rank, own in windows.items() if len(own) > 1}


def steepest_trends(samples):
    """For each measure, that of the rank on which it rose most. Empty if samples are too few."""
    windows = windows_by_rank(samples)

    def trend(measure, rank):
        medians = [statistics.median(s[measure] for s in window) for window in windows[rank]]
        return Trend(measure, rank, medians)

    return [
        max((trend(measure, rank) for rank in windows), key=lambda found: found.strain)
        for measure in LIMITS
        if windows
    ]
