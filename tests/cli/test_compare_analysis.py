"""How bench/compare.py gets from samples to verdicts and tables."""

import tempfile
import unittest
from pathlib import Path

from comparison import analysis, results, suites, tables
from comparison.errors import BenchError
from comparison.results import Blocks, Footprint, Goal, Record, Sample
from comparison.sizes import Sizes, describe_bytes, parse_sizes

NEAR = [90.0, 110.0]
FAR = [340.0, 360.0]
MOVING = [90.0, 360.0]


def record_with(times, launches=9, trips=None):
    """`times` has, for each size, the time of Plait and of the peers A and B."""
    record = Record("suite", "Title", "machine", "date", by_placement=trips is not None)
    record.goals = [Goal("Plait", ["A", "B"], mean=1.5, floor=0.9)]
    add_launches(record, times, launches, trips)
    return record


def add_launches(record, times, launches, trips=None):
    for launch in range(record.launches, record.launches + launches):
        for size, row in times.items():
            for series, us in zip(("Plait", "A", "B"), row, strict=True):
                if us is not None:
                    record.samples.append(Sample(series, launch, "allreduce", size, us, trips))
    record.launches += launches


def verdicts(record):
    return {o.placement: analysis.verdict(record, o) for o in analysis.outcomes(record)}


class Ratios(unittest.TestCase):
    def test_each_size_is_held_against_its_fastest_peer(self):
        (outcome,) = analysis.outcomes(record_with({8: (1, 2, 5), 64: (1, 9, 8)}))
        self.assertEqual([row.ratio for row in outcome.rows], [2, 8])
        self.assertAlmostEqual(outcome.mean, 4)
        self.assertEqual(outcome.worst.bytes, 8)

    def test_a_few_disturbed_launches_change_nothing(self):
        record = record_with({8: (1, 2, 3)}, launches=5)
        add_launches(record, {8: (0.01, 500, 500)}, launches=4)
        self.assertAlmostEqual(analysis.outcomes(record)[0].mean, 2)

    def test_the_spread_is_that_of_our_quartiles(self):
        record = record_with({8: (0.01, 8, 9)}, launches=1)
        for us in (1, 2, 4, 500):
            add_launches(record, {8: (us, 8, 9)}, launches=1)
        (outcome,) = analysis.outcomes(record)
        self.assertEqual([round(ratio, 6) for ratio in outcome.spread], [2, 8])

    def test_placements_are_kept_apart(self):
        record = record_with({8: (1, 2, 2)}, trips=NEAR)
        add_launches(record, {8: (10, 12, 12)}, 9, FAR)
        add_launches(record, {8: (1, 99, 99)}, 20, MOVING)
        means = {o.placement: round(o.mean, 6) for o in analysis.outcomes(record)}
        self.assertEqual(means, {"near": 2, "far": 1.2})
        self.assertEqual(verdicts(record), {"near": "met", "far": "missed"})

    def test_near_is_never_compared_with_far(self):
        record = record_with({8: (1, None, None)}, trips=NEAR)
        add_launches(record, {8: (None, 7, 7)}, 9, FAR)
        self.assertEqual(analysis.outcomes(record), [])

    def test_a_size_is_left_out_if_one_peer_lacks_it(self):
        record = record_with({8: (1, 2, 2), 64: (1, 9, None)}, trips=NEAR)
        (outcome,) = analysis.outcomes(record)
        self.assertEqual([row.bytes for row in outcome.rows], [8])
        self.assertEqual(verdicts(record), {"near": "above, but sizes are missing"})


class Verdicts(unittest.TestCase):
    def test_one_size_under_the_floor_misses(self):
        self.assertEqual(verdicts(record_with({8: (1, 0.8, 1), 64: (1, 9, 9)})), {"": "missed"})

    def test_few_launches_settle_nothing(self):
        record = record_with({8: (1, 2, 2)}, launches=8)
        self.assertEqual(verdicts(record), {"": "above, but under 9 launches"})

    def test_a_missing_peer_settles_nothing(self):
        record = record_with({8: (1, 2, None)})
        self.assertEqual(verdicts(record), {"": "above, but a peer is missing"})

    def test_a_failure_settles_nothing(self):
        record = record_with({8: (2, 1, 1)})
        record.fail("A hung")
        self.assertEqual(verdicts(record), {"": "below, but see the caveats"})

    def test_a_placement_that_has_occurred_needs_its_launches(self):
        record = record_with({8: (1, 2, 2)}, trips=NEAR)
        self.assertFalse(analysis.lacks_launches(record, 9))
        add_launches(record, {8: (1, 2, 2)}, 8, FAR)
        self.assertTrue(analysis.lacks_launches(record, 9))
        add_launches(record, {8: (1, 2, 2)}, 1, FAR)
        self.assertFalse(analysis.lacks_launches(record, 9))


class Tables(unittest.TestCase):
    def cells(self, record):
        lines = tables.render(record, with_sizes=True).splitlines()
        return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]

    def test_times_come_with_their_blocks(self):
        record = record_with({1024: (5, 12.5, 1500)})
        record.blocks = [Blocks("Plait", "allreduce", 1024, 4), Blocks("A", "allreduce", 1024, 32)]
        row = ["1 KiB", "5.00 (4)", "12.5 (32)", "1,500 (?)", f"2.50{tables.TIMES}", "9"]
        self.assertIn(row, self.cells(record))

    def test_memory_over_its_limit(self):
        record = record_with({})
        record.footprints = [Footprint(2, "Host", 3072, 2048)]
        self.assertIn(["Host", "2", "3 KiB", "2 KiB", "missed"], self.cells(record))

    def test_messages_stay_text(self):
        record = record_with({})
        record.fail("<b>|[a](b)\n# PLAIT_ALGO")
        self.assertIn(r"\<b\>\|\[a\](b) # PLAIT_ALGO", tables.render(record, with_sizes=False))


class Files(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.path = Path(folder.name) / "results.json"

    def test_results_come_back_as_saved(self):
        record = record_with({8: (1, 2, 3)}, trips=FAR)
        record.blocks = [Blocks("A", "allreduce", 8, 1)]
        record.footprints = [Footprint(2, "Host", 1, None)]
        results.save([record], self.path)
        self.assertEqual(results.load(self.path), [record])

    def test_other_files_are_refused(self):
        cases = {
            "{": "cannot read",
            "[]": "not in the format",
            '{"format": "plait-compare", "version": 2}': "has version 2",
            '{"format": "plait-compare", "version": 1, "suites": [{}]}': "is damaged",
        }
        for text, reason in cases.items():
            self.path.write_text(text)
            self.assertRaisesRegex(BenchError, reason, results.load, self.path)


class Choosing(unittest.TestCase):
    def test_sizes(self):
        self.assertEqual(parse_sizes("8:1m:4"), Sizes(8, 1 << 20, 4))
        self.assertEqual(parse_sizes("64K"), Sizes(65536, 65536, 2))
        self.assertEqual(describe_bytes(1536), "1.5 KiB")
        for text in ("", "0", "8X", "1M:8", "8:64:1", "8:64:2:2"):
            self.assertRaises(ValueError, parse_sizes, text)

    def test_suites_by_their_first_words(self):
        names = [suite.name for suite in suites.select(["gpu-mps", "gpu-mps-4"])]
        self.assertEqual(names, ["gpu-mps-2", "gpu-mps-4", "gpu-mps-8"])
        self.assertEqual(suites.select([]), suites.SUITES)
        self.assertRaisesRegex(BenchError, 'no suite "gp"', suites.select, ["gp"])


if __name__ == "__main__":
    unittest.main()
