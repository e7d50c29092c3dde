"""One job that loses ranks and takes in new ones, hundreds of times. FAULTS says how often."""

import os
import random
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from bed.case import BUILD, main
from bed.job import MASTER_PORT, inherited_environment, torchrun_variables
from play import PATIENCE_S, Play

SURVIVOR = BUILD / "tests/hosts/survivor"
FAULTS = int(os.environ.get("FAULTS", "500"))
LAYOUT = [0, 0, 1, 1, 2, 2]

# It is never struck, so that what it keeps can be counted.
SPARED = 3

# The link keeps its record of a process for a minute, so the heap is read only after that.
SETTLING_S = 70

# Two bounded caches fill slowly. The link's pool of messages has mostly large blocks, which
# are here mapped apart, and count only as resident memory. The allocator's own cache is turned off.
ALLOCATOR = {
    "MALLOC_MMAP_THRESHOLD_": "8192",
    "MALLOC_TOP_PAD_": "0",
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0",
}

# A reading counts the letters in flight and what the next sweep frees, so the least is taken.
READINGS = 8
HEAP_SLACK_BYTES = 128 << 10

# Resident memory follows the rate of faults, and the rings that newcomers have touched.
SLACK_KIB = {"RssAnon": 1024, "RssShmem": 1024}


class Churn(Play):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.hosts = self.connected(3)
        self.processes = {}
        self.peaks = dict.fromkeys(SLACK_KIB, 0)

    def start_rank(self, seat, variables):
        words = [SURVIVOR, "20000", self.folder / "stop"]
        variables |= inherited_environment() | {"PLAIT_JOIN_AT": f"file:{self.folder}/join"}
        variables |= ALLOCATOR
        with open(self.folder / f"{seat}.log", "w") as log:
            self.processes[seat] = self.hosts.hosts[LAYOUT[seat]].popen(
                words, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def log(self, seat):
        return (self.folder / f"{seat}.log").read_text()

    def transcript(self):
        return "".join(f"\n--- seat {seat}\n{self.log(seat)[-1500:]}" for seat in self.processes)

    def is_in_whole_job(self, seat, since):
        self.assertIsNone(self.processes[seat].poll(), self.transcript())
        found = re.findall(r"^at (\S+): members ([\d ]+)\.", self.log(seat)[-4000:], re.M)
        return bool(found) and float(found[-1][0]) > since and len(found[-1][1].split()) == 6

    def await_whole(self, since):
        while not all(self.is_in_whole_job(seat, since) for seat in self.processes):
            self.assertLess(time.monotonic(), since + PATIENCE_S, self.transcript())
            time.sleep(0.02)

    def replace(self, seat):
        self.processes[seat].kill()
        self.processes[seat].wait()
        self.assertNotIn("wrong:", self.log(seat))
        self.start_rank(seat, {"PLAIT_NEWCOMER": "1"})

    def strike(self, draw, is_long_stop):
        """Returns how many faults it has made."""
        first, second = draw.sample([seat for seat in self.processes if seat != SPARED], 2)
        since = time.monotonic()
        kind = draw.random()
        if is_long_stop:
            self.processes[first].send_signal(signal.SIGSTOP)
            self.await_shrink()
            self.processes[first].send_signal(signal.SIGCONT)
            self.assertEqual(self.processes[first].wait(PATIENCE_S), 3)
            self.assertIn("is left out", self.log(first))
        self.replace(first)
        if kind < 0.5:
            time.sleep(draw.uniform(0, 0.4))
            since = time.monotonic()
            self.replace(draw.choice((first, second)))
        elif kind < 0.7:
            time.sleep(draw.uniform(0, 0.4))
            self.processes[second].send_signal(signal.SIGSTOP)
            time.sleep(draw.uniform(0, 0.3))
            self.processes[second].send_signal(signal.SIGCONT)
        self.await_whole(since)
        return 1 + (kind < 0.7)

    def await_shrink(self):
        deadline = time.monotonic() + PATIENCE_S
        while self.is_in_whole_job(SPARED, 0):
            self.assertLess(time.monotonic(), deadline, self.transcript())
            time.sleep(0.02)

    def note_memory(self):
        status = Path(f"/proc/{self.processes[SPARED].pid}/status").read_text()
        for kind, peak in self.peaks.items():
            self.peaks[kind] = max(peak, int(re.search(rf"{kind}:\s+(\d+)", status)[1]))

    def heap_after_a_replacement(self):
        since = time.monotonic()
        self.replace(0)
        self.await_whole(since)
        return int(re.findall(r"Heap: (\d+)\n", self.log(SPARED))[-1])

    def holdings(self):
        """Descriptors and the heap's bytes at rest, and the most KiB of memory so far."""
        time.sleep(SETTLING_S)
        descriptors = len(os.listdir(f"/proc/{self.processes[SPARED].pid}/fd"))
        heap = min(self.heap_after_a_replacement() for _ in range(READINGS))
        return descriptors, heap, dict(self.peaks)

    def test_every_sum_is_right_and_little_is_kept(self):
        for seat in range(len(LAYOUT)):
            self.start_rank(seat, torchrun_variables(LAYOUT, seat, "host0", MASTER_PORT))
        self.await_whole(time.monotonic() - 1)
        draw = random.Random(1)
        faults = strikes = 0
        early = None
        while faults < FAULTS:
            strikes += 1
            faults += self.strike(draw, is_long_stop=strikes % 100 == 10)
            self.note_memory()
            if early is None and faults >= FAULTS // 2:
                early = self.holdings()
        late = self.holdings()
        print(f"{faults} faults; descriptors, heap and KiB: {early} half way, {late} at the end")
        (self.folder / "stop").touch()
        for process in self.processes.values():
            self.assertEqual(process.wait(PATIENCE_S), 0, self.transcript())
        self.assertLessEqual(late[0], early[0] + 10)
        self.assertLessEqual(late[1], early[1] + HEAP_SLACK_BYTES)
        for kind, slack in SLACK_KIB.items():
            self.assertLessEqual(late[2][kind], early[2][kind] + slack, kind)


if __name__ == "__main__":
    main()
