"""Makes hosts and paths, runs the ranks of a program on them, and cleans up.

    python3 tests/bed --layout 0,0,1 --path rate=2gbit --path rate=500mbit \\
        --at 3:cut:1 --at 6:restore:1 -- build/bin/plait bench

Each rank gets torchrun's variables. The exit status is that of the first rank to fail, 124 after
the timeout, and 77 without the privilege to make namespaces.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))

from bed import Bed, BedError, Job, Path, users_settings, why_unavailable

PATH_OPTIONS: dict[str, Callable[[str], Any]] = {
    "rate": str,
    "family": int,
    "routed": lambda text: text != "0",
    "delay_ms": float,
    "name": str,
    "offload": lambda text: text != "0",
    "congestion": str,
}
ACTIONS: dict[str, Callable[[Path, str], None]] = {
    "cut": lambda path, toward: path.cut(int(toward) if toward else None),
    "reset": lambda path, toward: path.cut(int(toward) if toward else None, reset=True),
    "lose": lambda path, percent: path.lose(float(percent)),
    "shape": lambda path, rate: path.shape(rate or None),
    "restore": lambda path, _: path.restore(),
}


@dataclass(order=True)
class Event:
    seconds: float
    action: str
    path: int
    argument: str


def event(text: str) -> Event:
    seconds, action, path, *argument = text.split(":")
    if action not in ACTIONS:
        raise argparse.ArgumentTypeError(f"{action!r} is not one of {', '.join(ACTIONS)}")
    return Event(float(seconds), action, int(path), "".join(argument))


def path_options(text: str) -> dict[str, Any]:
    options = {}
    for name, _, value in (item.partition("=") for item in text.split(",") if item):
        if name not in PATH_OPTIONS:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(PATH_OPTIONS)}")
        options[name] = PATH_OPTIONS[name](value)
    return options


def layout(text: str) -> list[int]:
    if "x" in text:
        hosts, ranks_a_host = map(int, text.split("x"))
        return [host for host in range(hosts) for _ in range(ranks_a_host)]
    return [int(host) for host in text.split(",")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python3 tests/bed",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--layout",
        type=layout,
        default=[0, 1],
        help="the host of each rank, or HOSTSxRANKS such as 8x8 (default: 0,1)",
    )
    parser.add_argument(
        "--path",
        type=path_options,
        action="append",
        metavar="NAME=VALUE,...",
        help=f"adds a path, with any of {', '.join(PATH_OPTIONS)} (default: one, unshaped)",
    )
    parser.add_argument(
        "--at",
        type=event,
        action="append",
        default=[],
        metavar="SECONDS:ACTION:PATH[:ARGUMENT]",
        help="cut or reset (toward a host), lose (a percentage), shape (a rate), or restore",
    )
    parser.add_argument("--timeout", type=float, default=300, help="in seconds (default: 300)")
    parser.add_argument("program", nargs="+")
    arguments = parser.parse_args()
    arguments.path = arguments.path or [{}]
    if not all(0 <= event.path < len(arguments.path) for event in arguments.at):
        parser.error(f"--at names paths from 0 to {len(arguments.path) - 1}")
    return arguments


def supervise(bed: Bed, job: Job, events: list[Event], timeout: float) -> int:
    start = time.monotonic()
    first_failure = 0
    while time.monotonic() - start < timeout:
        while events and events[0].seconds <= time.monotonic() - start:
            due = events.pop(0)
            ACTIONS[due.action](bed.paths[due.path], due.argument)
        statuses = [process.poll() for process in job.ranks.values()]
        first_failure = first_failure or next((status for status in statuses if status), 0)
        if None not in statuses:
            return first_failure if first_failure >= 0 else 128 - first_failure
        time.sleep(0.02)
    print(f"bed: ranks still run after {timeout:g} s", file=sys.stderr)
    return 124


def main() -> int:
    arguments = parse_arguments()
    if reason := why_unavailable():
        print(f"Skipped: {reason}")
        return 77
    try:
        with Bed(max(arguments.layout, default=0) + 1) as bed:
            for options in arguments.path:
                bed.add_path(**options)
            job = bed.launch(arguments.program, arguments.layout, users_settings(), capture=False)
            return supervise(bed, job, sorted(arguments.at), arguments.timeout)
    except (BedError, ValueError) as error:
        print(f"bed: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
