"""Hosts and network paths on one machine, for tests and benchmarks.

    with Bed(hosts=2) as bed:
        fast = bed.add_path(rate="2gbit")
        bed.add_path(rate="500mbit", family=6, routed=True)
        job = bed.launch(["./program"], layout=[0, 0, 1])
        fast.cut()
        outcomes = job.wait()

`python3 tests/bed --help` does the same from a shell.
"""

from .cluster import Bed
from .host import BedError, Host, why_unavailable
from .job import Job, Outcome, users_settings
from .path import Path

__all__ = ["Bed", "BedError", "Host", "Job", "Outcome", "Path", "users_settings", "why_unavailable"]
