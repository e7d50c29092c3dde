"""The bed: hosts, the switch between them, and what runs there."""

import contextlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from .host import BedError, Host, Words
from .job import MASTER_PORT, Job, inherited_environment, torchrun_variables
from .path import Path

Variables = Mapping[str, str] | Callable[[int], Mapping[str, str]]


class Bed:
    """No device of a bed is in the machine's namespace, so no packet can leave it."""

    def __init__(self, hosts: int | Sequence[str] = 2, shm_size: str = "50%") -> None:
        """`hosts` is their number, or their names. They start with loopback alone."""
        names = [f"host{index}" for index in range(hosts)] if isinstance(hosts, int) else hosts
        self.paths: list[Path] = []
        self._next_port = MASTER_PORT
        with contextlib.ExitStack() as parts:
            self.switch = parts.enter_context(contextlib.closing(Host("switch")))
            self.hosts = [
                parts.enter_context(contextlib.closing(Host(name, shm_size))) for name in names
            ]
            self._parts = parts.pop_all()

    def __enter__(self) -> "Bed":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._parts.close()

    def add_path(self, **options: Any) -> Path:
        """See Path for the options. A host's name resolves to its addresses on the first path."""
        path = Path(self.switch, self.hosts, len(self.paths), **options)
        if not self.paths:
            self._name_hosts(path)
        self.paths.append(path)
        return path

    def address(self, host: int) -> str:
        """On the first path that the host is on."""
        return next((path.address(host) for path in self.paths if host in path), "127.0.0.1")

    def launch(
        self,
        words: Words | Callable[[int], Words],
        layout: Sequence[int] | None = None,
        env: Variables | None = None,
        *,
        absent: Collection[int] = (),
        torchrun: bool = True,
        capture: bool = True,
    ) -> Job:
        """Starts rank R on host layout[R]; by default, one on each host.

        `words` and `env` may be functions of the rank. `env` overrides torchrun's variables.
        The bed's first job has the MASTER_PORT 29500, the next 29501, and so on.
        """
        layout = list(range(len(self.hosts)) if layout is None else layout)
        if not layout or not all(0 <= host < len(self.hosts) for host in layout):
            raise BedError(f"a layout names hosts from 0 to {len(self.hosts) - 1}, not {layout}")
        job = self._parts.enter_context(contextlib.closing(Job(capture)))
        master, port = self.address(layout[0]), self._next_port
        self._next_port += 1
        for rank, host in enumerate(layout):
            if rank in absent:
                continue
            variables = inherited_environment()
            if torchrun:
                variables |= torchrun_variables(layout, rank, master, port)
            variables |= env(rank) if callable(env) else env or {}
            job.start(rank, self.hosts[host], words(rank) if callable(words) else words, variables)
        return job

    def _name_hosts(self, path: Path) -> None:
        lines = "".join(
            f"{path.address(index, family)} {host.name}\n"
            for index, host in enumerate(self.hosts)
            for family in path.families
            if index in path
        )
        for host in self.hosts:
            host.sh("cat >>/etc/hosts", lines)
