"""Runs programs under plait dedup: on the stand-in driver, or with DEDUP_ON_GPU=1 on a real one."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from cli.command import BUILD, PLAIT, CommandTest

SOURCES = Path(__file__).resolve().parent
BUILT = BUILD / "tests/dedup"
SCENES = BUILT / "dedup_scenes"
LIBRARY = BUILD / "lib/plait/libplait-dedup.so"
ON_GPU = os.environ.get("DEDUP_ON_GPU") == "1"
KIB = 1024
MIB = 1024 * KIB

# The library replaces no function of the sanitizer's, so it may come first. And GCC 12's sanitizer
# crashes if the thread-local storage of a library that is opened late lies at certain addresses.
ASAN_OPTIONS = "verify_asan_link_order=0:intercept_tls_get_addr=0"

DEBUGGER_PATIENCE_S = 20
ALONE_PATIENCE_S = 30

only_on_stand_in = unittest.skipIf(ON_GPU, "it needs the stand-in")


def line_of(file, comment):
    lines = (SOURCES / file).read_text().splitlines()
    (number,) = (i for i, line in enumerate(lines, 1) if f"/* {comment} */" in line)
    return number


def counts(report, direction):
    """The copies of each verdict that has any."""
    totals = report["totals"][direction]
    return {name: it["copies"] for name, it in totals.items() if it["copies"] and name != "all"}


def replaced(report):
    return report["totals"]["upload"]["replaced"]["copies"]


def children_of(pid):
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{pid}\n" in status.read_text():
                yield int(status.parent.name)


def stacks_of(pid):
    debugger = shutil.which("gdb") or shutil.which("cuda-gdb")
    if debugger is None:
        return "There is no debugger to say where."
    limit = ["timeout", "--kill-after=2", str(DEBUGGER_PATIENCE_S)]
    words = [*limit, debugger, "-batch", "-p", str(pid), "-ex", "thread apply all bt 10"]
    told = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
    frames = [line[:160] for line in told.stdout.splitlines() if line.startswith(("#", "Thread"))]
    return "\n".join(frames) or told.stderr


class DedupTest(CommandTest):
    errors = ""

    def run(self, result=None):
        """A failure comes with the latest summary, so that one run shows what went wrong."""
        result = super().run(result)
        if not result.wasSuccessful() and self.errors:
            print(f"In {self.id()}:\n{self.errors}", file=sys.stderr, flush=True)
        return result

    def finish(self, process, status=0, typed=None):
        try:
            return super().finish(process, status, typed)
        except subprocess.TimeoutExpired as late:
            said = (late.stderr or b"").decode(errors="replace")
            program = next(children_of(process.pid), None) if process.args[0] == PLAIT else None
            stacks = stacks_of(program or process.pid)
            process.kill()
            raise AssertionError(f"{late}\n{said}\n{stacks}") from None

    def environment(self, test="", **more):
        variables = {name: str(value) for name, value in more.items()}
        variables["_PLAIT_DEDUP_TEST"] = test
        variables["TMPDIR"] = str(self.scratch)
        variables["ASAN_OPTIONS"] = f"{os.environ.get('ASAN_OPTIONS', '')}:{ASAN_OPTIONS}"
        if not ON_GPU:
            return variables | {"LD_LIBRARY_PATH": f"{BUILT / 'stand-in'}:{BUILT}"}
        machines = {name: value for name, value in os.environ.items() if name.startswith("CUDA_")}
        return machines | {"PYTHONFAULTHANDLER": "1"} | variables

    def run_alone(self, *command, **settings):
        return self.finish(self.start(*map(str, command), env=self.environment(**settings)))[0]

    def ending_alone(self, command, settings):
        """It tells a fault of plait dedup from a program that expects too much of the driver."""
        process = self.start(*map(str, command), env=self.environment(**settings))
        try:
            errors = process.communicate(timeout=ALONE_PATIENCE_S)[1]
        except subprocess.TimeoutExpired:
            process.kill()
            return f"Alone, it still runs after {ALONE_PATIENCE_S} s."
        return f"Alone, it ends with {process.returncode}. {errors}"

    def dedup(self, *command, flags="", status=0, **settings):
        """Returns the report, and keeps what was printed in `output` and `errors`."""
        words = [
            PLAIT,
            "dedup",
            *flags.split(),
            "--output",
            "report.json",
            "--",
            *map(str, command),
        ]
        process = self.start(*words, env=self.environment(**settings))
        try:
            self.output, self.errors = self.finish(process, status)
        except AssertionError as failure:
            alone = self.ending_alone(command, settings) if ON_GPU else ""
            raise AssertionError(f"{shlex.join(map(str, words))}\n{failure}\n{alone}") from None
        self.assertEqual(list(self.scratch.glob("plait-dedup-*")), [])
        return json.loads((self.scratch / "report.json").read_text())

    def scene(self, words, **options):
        return self.dedup(SCENES, *words.split(), **options)
