"""Runs a launcher and its ranks, and leaves none of them behind."""

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
from dataclasses import dataclass, field

from comparison.errors import BenchError

GRACE_S = 2
LINES_SHOWN = 6


class OutOfTime(BenchError):
    pass


@dataclass(frozen=True)
class Command:
    words: list[str]
    environment: dict[str, str] = field(default_factory=dict)  # Added to this process's.
    cpus: list[int] | None = None

    def extended(self, *words: str) -> "Command":
        return Command([*self.words, *words], self.environment, self.cpus)

    def __str__(self) -> str:
        variables = [f"{name}={shlex.quote(value)}" for name, value in self.environment.items()]
        pinning = ["taskset", "-c", ",".join(map(str, self.cpus))] if self.cpus else []
        return " ".join([*variables, shlex.join(pinning + self.words)])


def _end(process: subprocess.Popen[bytes]) -> None:
    """SIGTERM comes first, since an MPI launcher's ranks are in groups of their own."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_S)


def _start(command: Command, log: int) -> subprocess.Popen[bytes]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, command.cpus or allowed)
    try:
        return subprocess.Popen(
            command.words,
            env=os.environ | command.environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    except OSError as error:
        raise BenchError(f"cannot run {command.words[0]}: {error.strerror}") from error
    finally:
        os.sched_setaffinity(0, allowed)


def run(command: Command, timeout_s: float) -> str:
    """Returns what it printed."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = _start(command, log.fileno())
        try:
            status = process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            raise OutOfTime(f"it was still running after {timeout_s:.0f} s") from None
        finally:
            _end(process)
        log.seek(0)
        output = log.read()
    if status != 0:
        last_lines = " / ".join(line.strip() for line in output.splitlines()[-LINES_SHOWN:])
        raise BenchError(f"exit status {status}: {last_lines}")
    return output
