"""The suites across hosts: who takes part, and what each launch yields."""

import os
from dataclasses import dataclass, replace

from comparison import machine, recovery
from comparison.bed_venue import BedVenue
from comparison.contenders import PLAIT, Contender
from comparison.errors import BenchError
from comparison.lineups import Choices
from comparison.peers import Installation
from comparison.process import Command
from comparison.results import Bound, Figure, Goal, Record
from comparison.sizes import MIB
from comparison.suites import GLOO_GOAL, OPEN_MPI_TCP_GOAL, Aim, NetworkSuite
from comparison.trial import Trial

OPEN_MPI = "Open MPI"
GLOO = "Gloo"
FIRST_PATH = " on the first path alone"

# A peer that uses a long path takes most of a minute for a launch at 64 MiB.
PEERS_LARGEST_WITH_DELAY = MIB

SHARE = Bound(PLAIT, "Share of the summed rates", "%", least=95)
STALL = Bound(PLAIT, "Stall when the path is cut", "s", most=1)
RETURN = Bound(PLAIT, "From its return to 90% of the summed rates", "s", most=5)
START = Bound(PLAIT, "From launch to the first barrier", "s", most=2)
BOUNDS = {Aim.RATES: [SHARE], Aim.RECOVERY: [STALL, RETURN], Aim.START: [START]}


@dataclass
class NetworkTrial(Trial):
    suite: NetworkSuite
    venue: BedVenue

    def _enter(self, contender: Contender, bound: Bound, value: float | None) -> None:
        figure = Figure(contender.name, self.record.launches, bound.quantity, value)
        self.record.figures.append(figure)

    def _at_summed_rates_us(self, size: int) -> float:
        """Between two hosts, an all-reduce sends its size each way."""
        return size * 8 / sum(wire.mbit_s or 0 for wire in self.suite.wires)

    def _watch(self, contender: Contender) -> None:
        size = str(self.suite.sizes.last)
        what = [self.suite.collectives, "-b", size, "-e", size]
        # A bound on the calls, which the watch ends long before.
        cycles = "1000" if self.suite.aim is Aim.RECOVERY else "1"
        timing = ["-n", "1", "-w", "0", "-N", cycles]
        command = contender.command.extended(*what, "--place", "usual", *timing, *contender.flags)
        self.record.commands[contender.name] = str(command)
        with self.venue.launch(command) as launch:
            if self.suite.aim is Aim.START:
                self._enter(contender, START, recovery.time_start(launch))
            else:
                full_rate_us = self._at_summed_rates_us(self.suite.sizes.last) / 0.9
                watch = recovery.Watch(launch)
                stall_s = recovery.time_stall(watch)
                self._enter(contender, STALL, stall_s)
                if stall_s is not None:
                    self._enter(contender, RETURN, recovery.time_return(watch, full_rate_us))
            heading = next(line for line in launch.job.output(0).splitlines() if line[:1] == "#")
        self.record.versions[contender.name] = heading[2:].partition(",")[0]

    def _sample(self, contender: Contender) -> None:
        if self.suite.aim in (Aim.RECOVERY, Aim.START):
            self._watch(contender)
            return
        super()._sample(contender)
        if self.suite.aim is Aim.RATES:
            largest = self.record.samples[-1]
            share = self._at_summed_rates_us(largest.bytes) / largest.time_us
            self._enter(contender, SHARE, 100 * share)

    def _can_compare(self, contenders: list[Contender]) -> bool:
        """A fixed target needs no peer."""
        if self.record.bounds:
            return any(contender.name == PLAIT for contender in contenders)
        return super()._can_compare(contenders)

    def _wants_round(self, launches: int) -> bool:
        return self.record.launches < launches


def new_trial(suite: NetworkSuite, venue: BedVenue, record: Record) -> NetworkTrial:
    record.notes.append(f"The hosts are namespaces of this machine; TCP uses {venue.congestion}")
    record.bounds = BOUNDS.get(suite.aim, [])
    return NetworkTrial(suite, venue, record)


def _interfaces(paths: int) -> str:
    return ",".join(f"eth{index}" for index in range(paths))


def _plait(installation: Installation, series: str, settings: dict[str, str]) -> Contender:
    words = [installation.program("plait"), "bench"]
    return Contender(Command(words, settings, starts_ranks=False), {0: series})


def _open_mpi(trial: NetworkTrial, installation: Installation, name: str, paths: int) -> Contender:
    suite = trial.suite
    hosts = ",".join(f"host{index}:{suite.ranks // suite.hosts}" for index in range(suite.hosts))
    words = [str(installation.peers / "openmpi/bin/mpirun"), "-np", str(suite.ranks)]
    words += ["--host", hosts, "--prtemca", "plm_ssh_agent", str(trial.venue.agent)]
    words += ["--prtemca", "plm_ssh_no_tree_spawn", "1"]
    words += ["--mca", "pml", "ob1", "--mca", "btl", "self,sm,tcp"]
    words += ["--mca", "btl_tcp_if_include", _interfaces(paths)]
    # Every host sees the same cores, so binding would put all first ranks on one.
    words += ["--bind-to", "none"]
    if suite.ranks > len(machine.cores()):
        words += ["--mca", "mpi_yield_when_idle", "1"]
    if os.geteuid() == 0:
        words += ["--allow-run-as-root"]
    # The hosts share /tmp, but not process numbers, after which Open MPI names its folders.
    environment = {"TMPDIR": "/dev/shm"}
    return Contender(
        Command([*words, installation.program("bench-openmpi")], environment), {0: name}
    )


def _gloo(installation: Installation, name: str, paths: int) -> Contender:
    environment = {"GLOO_SOCKET_IFNAME": _interfaces(paths)}
    command = Command([installation.program("bench-gloo")], environment, starts_ranks=False)
    return Contender(command, {0: name}, flags=("--place", "in"))


def _peers(trial: NetworkTrial, installation: Installation, against: list[str]) -> list[Contender]:
    """Each is given all paths. Of unequal ones, the fastest alone may serve it better."""
    wires, sizes = trial.suite.wires, trial.suite.sizes
    offers = {"": len(wires)}
    if len({wire.mbit_s for wire in wires}) > 1:
        offers[FIRST_PATH] = 1
    found = []
    for suffix, paths in offers.items():
        if "openmpi" in against and installation.has("openmpi"):
            found.append(_open_mpi(trial, installation, OPEN_MPI + suffix, paths))
        # The start of Gloo's ranks would be the time that each takes to import PyTorch.
        if "gloo" in against and installation.has("gloo") and trial.suite.aim is not Aim.START:
            found.append(_gloo(installation, GLOO + suffix, paths))
    if any(wire.delay_ms for wire in wires):
        limit = ("-e", str(max(min(PEERS_LARGEST_WITH_DELAY, sizes.last), sizes.first)))
        return [replace(peer, flags=peer.flags + limit) for peer in found]
    return found


def line_up(trial: NetworkTrial, installation: Installation, choices: Choices) -> list[Contender]:
    """Also enters the goals in the trial's record."""
    suite, goals = trial.suite, trial.record.goals
    ours = [_plait(installation, PLAIT, {})]
    for settings in choices.variants:
        series = " ".join(f"{name}={value}" for name, value in settings.items())
        ours.append(_plait(installation, series, settings))
    others = _peers(trial, installation, choices.against)
    if suite.aim is Aim.SPEED and not others:
        raise BenchError(f"no Open MPI or Gloo to compare with in {installation.peers}")
    others += [_plait(build, series, {}) for series, build in choices.commits.items()]
    targets = {OPEN_MPI: OPEN_MPI_TCP_GOAL, GLOO: GLOO_GOAL} if suite.aim is Aim.SPEED else {}
    for contender in ours:
        if suite.aim is Aim.BAD_PATH:
            goals.append(Goal(contender.name, [PLAIT + FIRST_PATH], suite.goal, suite.floor))
        goals += [Goal(contender.name, [peer.name], targets.get(peer.name)) for peer in others]
    if suite.aim is Aim.BAD_PATH:
        others.append(_plait(installation, PLAIT + FIRST_PATH, {"PLAIT_SOCKET_IFNAME": "=eth0"}))
    return ours + others
