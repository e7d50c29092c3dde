"""The base of unittest cases that use a bed."""

import os
import sys
import unittest
from pathlib import Path

from .cluster import Bed
from .host import why_unavailable

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD_UNDER_TEST", ROOT / "build")).resolve()

# CTest reports a test that ends with this status as skipped.
SKIPPED = 77


class BedTest(unittest.TestCase):
    def bed(self, hosts=2, **options):
        """A bed that lasts as long as the test."""
        if reason := why_unavailable():
            self.skipTest(reason)
        bed = Bed(hosts, **options)
        self.addCleanup(bed.close)
        return bed

    def finish(self, job, status=0, timeout=120):
        """Returns the ranks' outcomes. All must end with `status`, unless that is None."""
        outcomes = job.wait(timeout)
        transcript = job.transcript()
        if "Sanitizer:" in transcript:
            self.fail(transcript)
        if status is not None:
            statuses = {outcome.status for outcome in outcomes.values()}
            self.assertEqual(statuses, {status}, transcript)
        return outcomes


def main():
    """In place of unittest.main()."""
    if reason := why_unavailable():
        print(f"Skipped: {reason}")
        sys.exit(SKIPPED)
    unittest.main()
