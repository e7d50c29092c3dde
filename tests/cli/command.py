"""Runs the built programs as a user would."""

import os
import shlex
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD_UNDER_TEST", ROOT / "build"))
PLAIT = BUILD / "bin/plait"

# Only a hang takes this long.
PATIENCE_S = 120

NOT_INHERITED = ("PLAIT_", "NCCL_", "OMP", "PMI", "SLURM_", "RANK", "WORLD_SIZE", "CUDA_")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class CommandTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.scratch = Path(folder.name)

    def start(self, *words, env=None, **streams):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(NOT_INHERITED)}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            words, env=inherited | (env or {}), cwd=self.scratch, text=True, **pipes | streams
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def finish(self, process, status=0, typed=None):
        """Returns standard output and standard error."""
        output, errors = process.communicate(typed, timeout=PATIENCE_S)
        self.assertNotIn("Sanitizer:", errors)
        self.assertEqual(process.returncode, status, errors)
        return output, errors

    def plait(self, line, *more, status=0, env=None):
        return self.finish(self.start(PLAIT, *shlex.split(line), *more, env=env), status)

    def assert_refused(self, command, cases):
        for line, reason in cases.items():
            with self.subTest(line):
                output, errors = self.plait(f"{command} {line}", status=2)
                self.assertEqual(output, "")
                self.assertIn(reason, errors)

    def assert_ends(self, pids):
        deadline = time.monotonic() + PATIENCE_S
        while any(map(is_running, pids)):
            self.assertLess(time.monotonic(), deadline, f"some of {pids} still run")
            time.sleep(0.01)
