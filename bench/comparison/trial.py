"""One speed suite as it runs: launches in turn, within the suite's time."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from comparison import analysis, results
from comparison.contenders import Contender
from comparison.errors import BenchError
from comparison.process import Command
from comparison.results import Record, Sample
from comparison.suites import SpeedSuite, Where
from comparison.venue import Venue

# A launch that takes more than this share of its suite's time is taken to hang.
LAUNCH_SHARE = 1 / 3
LEAST_LAUNCH_S = 25

# A round is started only if this many times the mean round fits in the time that is left.
ROUND_MARGIN = 1.1


@dataclass
class Trial:
    suite: SpeedSuite
    venue: Venue
    record: Record
    started: float = field(default_factory=time.monotonic)

    def seconds_left(self) -> float:
        return self.started + self.suite.limit_s - time.monotonic()

    def harness_command(self, contender: Contender, timing: list[str]) -> Command:
        buffers = ",".join(map(str, contender.series))
        what = [self.suite.collectives, *self.suite.sizes.flags(), "--place", "usual"]
        what += ["--memory", "cuda" if self.suite.where.has_gpu else "host"]
        # Peers map each other's registered buffers during the first calls on them.
        cycles = "2" if any(contender.series) else "1"
        return contender.command.extended(
            *what, "-R", buffers, "-N", cycles, *timing, *contender.flags
        )

    def launch(self, command: Command) -> dict[str, Any]:
        """Keeps the samples of the last cycle. The harness fails if any result was wrong."""
        path = self.venue.folder / "launch.json"
        path.unlink(missing_ok=True)
        timeout_s = max(self.suite.limit_s * LAUNCH_SHARE, LEAST_LAUNCH_S)
        self.venue.run(command.extended("-J", str(path)), timeout_s)
        document = results.read_document(path, "plait-bench", 1)
        latest = {(s["registered"], s["collective"], s["bytes"]): s for s in document["samples"]}
        return document | {"samples": list(latest.values())}

    def _timing_flags(self) -> list[str]:
        flags = ["-n", str(self.suite.iterations), "--duration", f"{self.suite.duration_ms}ms"]
        return [*flags, "--probe"] if self.suite.by_placement else flags

    def _check_sharing(self, document: dict[str, Any]) -> None:
        """The suite's title says how the ranks share the GPU, so the driver has to agree."""
        if not self.suite.where.has_gpu:
            return
        under_mps = document["ranks"][0]["gpu"]["mps"]
        if under_mps != (self.suite.where is Where.MPS) or not document["ranks_share_gpu"]:
            caveat = f"the ranks did not share the GPU as the title says (MPS: {under_mps})"
            if caveat not in self.record.caveats:
                self.record.fail(caveat)

    def _sample(self, contender: Contender) -> None:
        command = self.harness_command(contender, self._timing_flags())
        self.record.commands[contender.name] = str(command)
        document = self.launch(command)
        self._check_sharing(document)
        self.record.versions[contender.name] = " ".join(
            document["library"].replace("Version:", "").split()
        )
        self.record.samples += [
            Sample(
                series=contender.series[entry["registered"]],
                launch=self.record.launches,
                collective=entry["collective"],
                bytes=entry["bytes"],
                time_us=entry["time_us"],
                round_trip_ns=entry["round_trip_ns"],
            )
            for entry in document["samples"]
        ]

    def _round(self, contenders: list[Contender]) -> list[Contender]:
        """Returns those that did not fail. Each round starts with another contender."""
        turn = self.record.launches % len(contenders)
        sound = list(contenders)
        for contender in contenders[turn:] + contenders[:turn]:
            try:
                self._sample(contender)
            except BenchError as error:
                self.record.fail(f"{contender.name} failed: {error}")
                sound.remove(contender)
        self.record.launches += 1
        return sound

    def _can_compare(self, contenders: list[Contender]) -> bool:
        series = {name for contender in contenders for name in contender.series.values()}
        return any(goal.ours in series and series & set(goal.peers) for goal in self.record.goals)

    def _wants_round(self, launches: int) -> bool:
        """A full run goes on until each placement has had its launches; a quick one does not."""
        if self.record.launches < launches:
            return True
        return launches >= analysis.LEAST_LAUNCHES and analysis.lacks_launches(
            self.record, launches
        )

    def run(self, contenders: list[Contender], launches: int, progress: Callable[[], None]) -> None:
        since = time.monotonic()
        while self._can_compare(contenders) and self._wants_round(launches):
            contenders = self._round(contenders)
            progress()
            mean_round_s = (time.monotonic() - since) / self.record.launches
            if mean_round_s * ROUND_MARGIN > self.seconds_left():
                break
