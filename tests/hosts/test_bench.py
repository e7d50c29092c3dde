"""plait bench across hosts, and the suites that measure there. No figure is held to its target."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from bed.case import BUILD, ROOT, BedTest, main

QUICKLY = ["-b", "64", "-e", "64K", "-f", "32", "-n", "2"]


class Bench(BedTest):
    def setUp(self):
        self.hosts = self.bed(2)
        self.hosts.add_path()

    def test_every_collective_is_timed_and_checked(self):
        job = self.hosts.launch(
            [BUILD / "bin/plait", "bench", "all", *QUICKLY, "--json"], [0, 1, 0]
        )
        document = json.loads(self.finish(job)[0].output)
        self.assertTrue(document["spans_hosts"])
        self.assertEqual([rank["pid"] > 0 for rank in document["ranks"]], [True] * 3)
        self.assertEqual(len({sample["collective"] for sample in document["samples"]}), 13)
        for sample in document["samples"]:
            self.assertEqual(sample["wrong"], 0)
            self.assertGreater(sample["time_us"], 0)

    def test_wrong_results_fail_every_rank(self):
        job = self.hosts.launch([BUILD / "tests/cli/faulty-bench", "allreduce", *QUICKLY])
        self.assertIn("elements were wrong", self.finish(job, status=1)[0].errors)


class Suites(BedTest):
    def compare(self, *words):
        """Returns the tables and the one suite's record. There are no peers."""
        with tempfile.TemporaryDirectory() as folder:
            where = ["--build", BUILD, "--peers", folder, "--output", folder, "--prebuilt"]
            program = [sys.executable, "-BS", ROOT / "bench/compare.py", *where]
            subprocess.check_output([*program, *words, "--launches=1"])
            tables = Path(folder, "tables.md").read_text()
            subprocess.check_output([*program, "--report", f"{folder}/results.json"])
            self.assertEqual(Path(folder, "tables.md").read_text(), tables)
            (record,) = json.loads(Path(folder, "results.json").read_text())["suites"]
        return tables, record

    def test_a_share_is_the_rate_over_the_sum_of_the_paths(self):
        tables, record = self.compare("net-rates-uneven", "--sizes=16M")
        (sample,), (figure,) = record["samples"], record["figures"]
        self.assertAlmostEqual(
            figure["value"], 100 * 8 * sample["bytes"] / sample["time_us"] / 2500
        )
        self.assertIn("but see the caveats", tables)

    def test_a_cut_gives_a_stall_and_a_return(self):
        tables, record = self.compare("net-cut")
        stall, _ = record["figures"]
        self.assertGreater(stall["value"], 0)
        self.assertIn("but under 9 launches", tables)

    def test_a_bad_path_is_compared_with_its_absence(self):
        tables, _ = self.compare("net-lossy", "--sizes=1K")
        self.assertIn("Plait against Plait on the first path alone", tables)

    def test_64_ranks_start_on_8_hosts(self):
        _, record = self.compare("net-start")
        self.assertGreater(record["figures"][0]["value"], 0)


if __name__ == "__main__":
    main()
