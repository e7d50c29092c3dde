"""Where a network suite's launches run: on a fresh test bed each, so that no connection starts
with what the kernel learnt from another library's."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from comparison import process
from comparison.errors import BenchError
from comparison.process import Command
from comparison.suites import NetworkSuite, Where
from comparison.testbed import Bed, BedError, Job, users_settings
from comparison.venue import Venue

# In place of ssh, for mpirun: each host has a shell that waits for a command in a named pipe.
AGENT = """#!/bin/sh
host=$1
shift
echo "$*" >"$(dirname "$0")/$host"
"""


@dataclass
class Launch:
    bed: Bed
    job: Job
    started: float

    def check(self) -> None:
        """Raises if a process has failed."""
        for rank, running in self.job.ranks.items():
            if status := running.poll():
                raise process.failure(status, self.job.errors(rank) or self.job.output(rank))

    def has_ended(self) -> bool:
        return all(running.poll() is not None for running in self.job.ranks.values())


@dataclass(kw_only=True)
class BedVenue(Venue):
    suite: NetworkSuite
    congestion: str

    @property
    def agent(self) -> Path:
        return self.folder / "agent"

    def _lay_paths(self, bed: Bed) -> None:
        for wire in self.suite.wires:
            path = bed.add_path(
                rate=f"{wire.mbit_s}mbit" if wire.mbit_s else None,
                delay_ms=wire.delay_ms,
                offload=not wire.loss_percent,
                congestion=self.congestion,
            )
            if wire.loss_percent:
                path.lose(wire.loss_percent)

    def _start(self, bed: Bed, command: Command) -> Job:
        environment = users_settings() | command.environment
        if not command.starts_ranks:
            each = self.suite.ranks // self.suite.hosts
            layout = [rank // each for rank in range(self.suite.ranks)]
            return bed.launch(command.words, layout, environment)
        for index, host in list(enumerate(bed.hosts))[1:]:
            pipe = self.folder / host.name
            pipe.unlink(missing_ok=True)
            os.mkfifo(pipe)
            bed.launch(["sh", pipe], [index], environment, torchrun=False)
        return bed.launch(command.words, [0], environment, torchrun=False)

    @contextlib.contextmanager
    def launch(self, command: Command) -> Iterator[Launch]:
        try:
            with Bed(self.suite.hosts) as bed:
                self._lay_paths(bed)
                started = time.monotonic()
                yield Launch(bed, self._start(bed, command), started)
        except BedError as error:
            raise BenchError(str(error)) from error

    def run(self, command: Command, timeout_s: float) -> None:
        with self.launch(command) as launch:
            while not launch.has_ended():
                launch.check()
                if time.monotonic() - launch.started > timeout_s:
                    raise BenchError(f"it was still running after {timeout_s:.3g} s")
                time.sleep(0.1)
            launch.check()


@contextlib.contextmanager
def open_bed_venue(suite: NetworkSuite, congestion: str) -> Iterator[BedVenue]:
    with tempfile.TemporaryDirectory(prefix="plait-") as folder:
        venue = BedVenue(Where.BED, Path(folder), suite=suite, congestion=congestion)
        venue.agent.write_text(AGENT)
        venue.agent.chmod(0o700)
        yield venue
