"""The ranks of one program on the hosts of a bed, started as torchrun would."""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .host import Host, Words

MASTER_PORT = 29500
NOT_INHERITED = ("PLAIT_", "NCCL_", "GLOO_", "OMPI_", "PMI", "SLURM_", "TORCHELASTIC_")


@dataclass
class Outcome:
    status: int  # Minus the signal's number, if one ended the rank.
    output: str
    errors: str


def inherited_environment() -> dict[str, str]:
    """This process's, less what a launcher or a user may have set for another job."""
    return {k: v for k, v in os.environ.items() if not k.startswith(NOT_INHERITED)}


def users_settings() -> dict[str, str]:
    """A bed hides these from its ranks, but whoever types them before a command means them."""
    prefixes = ("PLAIT_", "NCCL_", "GLOO_", "OMPI_MCA_")
    return {k: v for k, v in os.environ.items() if k.startswith(prefixes)}


def torchrun_variables(layout: Sequence[int], rank: int, master: str, port: int) -> dict[str, str]:
    host = layout[rank]
    variables = {
        "RANK": rank,
        "WORLD_SIZE": len(layout),
        "LOCAL_RANK": layout[:rank].count(host),
        "LOCAL_WORLD_SIZE": layout.count(host),
        "GROUP_RANK": sorted(set(layout)).index(host),
        "GROUP_WORLD_SIZE": len(set(layout)),
        "MASTER_ADDR": master,
        "MASTER_PORT": port,
    }
    return {name: str(value) for name, value in variables.items()}


def _read(descriptor: int) -> str:
    return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")


class Job:
    """Output goes to files in memory, so a rank never waits for a reader. Input is a pipe."""

    def __init__(self, capture: bool = True) -> None:
        self.ranks: dict[int, subprocess.Popen[str]] = {}
        self._capture = capture
        self._files: dict[int, tuple[int, int]] = {}

    def start(self, rank: int, host: Host, words: Words, env: Mapping[str, str]) -> None:
        output = errors = None
        if self._capture:
            output, errors = os.memfd_create("output"), os.memfd_create("errors")
            self._files[rank] = (output, errors)
        self.ranks[rank] = host.popen(
            words, env=env, stdin=subprocess.PIPE, stdout=output, stderr=errors
        )

    def output(self, rank: int) -> str:
        """So far."""
        return _read(self._files[rank][0]) if self._capture else ""

    def errors(self, rank: int) -> str:
        return _read(self._files[rank][1]) if self._capture else ""

    def transcript(self) -> str:
        """All that every rank has printed, for the message of a failure."""
        return "".join(
            f"\n--- rank {rank}, status {process.poll()}\n{self.output(rank)}{self.errors(rank)}"
            for rank, process in self.ranks.items()
        )

    def tell(self, line: str) -> None:
        """Sends a line to the standard input of every rank that still runs."""
        for process in self.ranks.values():
            if process.stdin and process.poll() is None:
                os.write(process.stdin.fileno(), f"{line}\n".encode())

    def await_output(self, rank: int, text: str, timeout: float = 60) -> None:
        deadline = time.monotonic() + timeout
        while True:
            is_late = self.ranks[rank].poll() is not None or time.monotonic() > deadline
            if text in self.output(rank):
                return
            if is_late:
                raise TimeoutError(f"rank {rank} did not print {text!r}{self.transcript()}")
            time.sleep(0.005)

    def wait(self, timeout: float = 60) -> dict[int, Outcome]:
        """By rank. Raises TimeoutError, with the transcript, if one still runs after `timeout`."""
        deadline = time.monotonic() + timeout
        try:
            for process in self.ranks.values():
                process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"ranks still run after {timeout} s{self.transcript()}") from None
        return {
            rank: Outcome(process.returncode, self.output(rank), self.errors(rank))
            for rank, process in self.ranks.items()
        }

    def close(self) -> None:
        for process in self.ranks.values():
            process.kill()
        for process in self.ranks.values():
            process.wait()
        for files in self._files.values():
            for descriptor in files:
                os.close(descriptor)
        self._files.clear()
