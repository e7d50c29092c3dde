"""Runs scripts of actor.c on a bed."""

import os
import re
import time
from dataclasses import dataclass

from bed.case import BUILD, BedTest

ACTOR = BUILD / "tests/hosts/actor"
FAILED = 3
PATIENCE_S = 60

# Counts of elements, which have 4 bytes.
MIB = 1 << 18


@dataclass
class Error:
    at: float  # By time.monotonic().
    status: str
    message: str


def is_sanitized():
    cache = (BUILD / "CMakeCache.txt").read_text()
    return re.search(r"^PLAIT_SANITIZE:\w+=\w", cache, re.MULTILINE) is not None


class Play(BedTest):
    def connected(self, hosts=2, paths=1, **options):
        bed = self.bed(hosts)
        for _ in range(paths):
            bed.add_path(**options)
        return bed

    def start(self, bed, script, layout=None, wrapper=(), absent=(), odd=None, **settings):
        """`odd` has, by rank, the scripts of those that do not follow `script`."""
        settings.setdefault("PLAIT_TIMEOUT", f"{PATIENCE_S}s")

        def words(rank):
            return [*wrapper, ACTOR, *(odd or {}).get(rank, script).split()]

        return bed.launch(words, layout, settings, absent=absent)

    def succeed(self, job):
        """Plait prints nothing while all is well."""
        for outcome in self.finish(job).values():
            self.assertEqual(outcome.errors, "")

    def await_all(self, job, text):
        for rank in job.ranks:
            job.await_output(rank, text)

    def tell(self, job, *ranks):
        for rank in ranks:
            os.write(job.ranks[rank].stdin.fileno(), b"\n")

    def error_of(self, job, rank):
        job.await_output(rank, "error at ")
        self.assertEqual(job.ranks[rank].wait(PATIENCE_S), FAILED, job.transcript())
        self.assertNotIn("Sanitizer:", job.errors(rank))
        found = re.search(r"^error at (\S+): ([^:]+): (.*)", job.output(rank), re.M | re.S)
        return Error(float(found[1]), found[2], found[3])

    def assert_fail(self, job, ranks, status, *patterns):
        """Returns when the last of them got its error."""
        errors = [self.error_of(job, rank) for rank in ranks]
        for error in errors:
            self.assertRegex(error.status, status, job.transcript())
            for pattern in patterns:
                self.assertRegex(error.message, pattern, job.transcript())
        return max(error.at for error in errors)

    def calls(self, job):
        """How many of its sums rank 0 has finished in a `loop`."""
        return job.output(0).count("call ")

    def await_calls(self, job, more):
        job.await_output(0, f"call {self.calls(job) + more}.")

    def await_traffic(self, job, paths, size, host=0):
        """Waits until the host has sent that many more bytes on these paths together."""
        wanted = sum(path.sent_bytes(host) for path in paths) + size
        deadline = time.monotonic() + PATIENCE_S
        while sum(path.sent_bytes(host) for path in paths) < wanted:
            if time.monotonic() > deadline or job.ranks[0].poll() is not None:
                self.fail(f"{[path.name for path in paths]} carried too little{job.transcript()}")
            time.sleep(0.002)

    def shares(self, job, paths, calls):
        """What part of the traffic of a loop's next calls takes each path."""
        before = [path.sent_bytes(0) for path in paths]
        self.await_calls(job, calls)
        sent = [path.sent_bytes(0) - start for path, start in zip(paths, before, strict=True)]
        return [part / sum(sent) for part in sent]

    def end_loop(self, job):
        self.tell(job, 0)
        self.finish(job)
