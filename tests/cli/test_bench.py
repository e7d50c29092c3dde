"""plait bench, and the harness behind it."""

import json
import os
import re
import signal
import unittest

from command import BUILD, PATIENCE_S, PLAIT, CommandTest

COLLECTIVES = 13


def rows_of(table):
    return [line.split() for line in table.splitlines() if not line.startswith("#")]


class Table(CommandTest):
    def test_the_columns_of_nccl_tests(self):
        output, errors = self.plait("bench allreduce -np 2 -b 8 -e 1M -f 8")
        self.assertEqual(errors, "")
        self.assertRegex(output, r"size +count +type +redop +root( +time +algbw +busbw +#wrong){2}")
        sizes = [8, 64, 512, 4096, 32768, 262144]
        expected = [[str(size), str(size // 4), "float32", "sum", "-1"] for size in sizes]
        self.assertEqual([row[:5] for row in rows_of(output)], expected)
        for row in rows_of(output):
            self.assertEqual((len(row), row[8], row[12]), (13, "0", "0"))
            self.assertGreater(min(float(row[5]), float(row[9])), 0)
        self.assertIn("# Out of bounds values : 0 OK", output)

    def test_the_spellings_of_nccl_tests(self):
        line = "bench all_reduce -np 2 -g 1 --minbytes 1K -e 3K -i 1K -d half -o mulsum -n 1"
        rows = rows_of(self.plait(line)[0])
        self.assertEqual([row[0] for row in rows], ["1024", "2048", "3072"])
        self.assertEqual(rows[0][2:4], ["float16", "premul_sum"])

    def test_what_was_not_done_is_not_shown_as_done(self):
        output = self.plait("bench allreduce -np 2 -e 8 -n 1 -c 0 --place out")[0]
        self.assertEqual(rows_of(output)[0][8:], ["N/A"] * 5)
        self.assertNotIn("OK", output)

    def test_the_share_of_the_limit(self):
        (row,) = rows_of(self.plait("bench allreduce -np 2 -e 1M -n 1 --place out --limit")[0])
        self.assertAlmostEqual(float(row[14]), 100 * float(row[13]) / float(row[5]), delta=1)
        self.assertEqual(row[15:], ["N/A", "N/A"])

    def test_as_the_ranks_of_a_launcher_or_alone(self):
        flags = "bench allgather -e 96 -n 1"
        self.assertIn("3 ranks, host memory", self.plait("run -n 3", PLAIT, *flags.split())[0])
        self.assertIn("1 rank, host memory", self.plait(flags.replace("-n", "--iters"))[0])


class Json(CommandTest):
    def samples(self, line):
        return json.loads(self.plait(f"bench {line} --json")[0])["samples"]

    def test_every_collective_is_right(self):
        samples = self.samples("all -np 3 -b 0 -e 300K -f 67 -n 1 -w 0 -r all -R 0,1 -u 1")
        self.assertEqual(len({sample["collective"] for sample in samples}), COLLECTIVES)
        self.assertEqual({sample["root"] for sample in samples}, {None, 0, 1, 2})
        self.assertEqual({sample["wrong"] for sample in samples}, {0})

    def test_every_type_and_operator_is_right(self):
        samples = self.samples("allreduce -np 3 -e 9K -n 1 -w 0 -d all -o all --place out")
        self.assertEqual(len(samples), 8 * 9 + 6 * 6)
        self.assertEqual({sample["wrong"] for sample in samples}, {0})

    def test_bandwidths_follow_from_size_and_time(self):
        factors = {"allreduce": 1.5, "broadcast": 1, "allgather": 0.75}
        for sample in self.samples(f"{','.join(factors)} -np 4 -e 4K -n 2"):
            rate = 4096 / sample["time_us"] / 1000
            self.assertEqual(sample["iterations"], 2)
            self.assertAlmostEqual(sample["algbw_gb_s"] / rate, 1, places=3)
            self.assertAlmostEqual(sample["busbw_gb_s"] / rate, factors[sample["collective"]], 3)

    @unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "needs two CPUs")
    def test_the_probe(self):
        (sample,) = self.samples("barrier -np 2 -n 1 --probe")
        self.assertEqual([ns > 0 for ns in sample["round_trip_ns"]], [True, True])

    def test_every_collective_has_a_limit_if_asked(self):
        samples = self.samples("all -np 3 -b 100 -e 100K -f 32 -n 1 -r all --limit")
        copies = [sample for sample in samples if sample["collective"] != "barrier"]
        self.assertGreater(min(sample["limit_us"] for sample in copies), 0)
        self.assertEqual({sample["wrong"] for sample in samples}, {0})
        self.assertIsNone(self.samples("reduce -np 2 -e 8 -n 1")[0]["limit_us"])

    def test_a_file_beside_the_table(self):
        path = self.scratch / "results.json"
        for flag in ("-J ", "--output ", "--output="):
            path.write_text("older and longer " * 1000)
            output = self.plait(f"bench barrier -np 2 -n 1 {flag}{path}")[0]
            document = json.loads(path.read_text())
            self.assertEqual((document["format"], document["version"]), ("plait-bench", 1))
            self.assertEqual((len(document["ranks"]), len(rows_of(output))), (2, 1))

    def test_a_dash_is_standard_output(self):
        output = self.plait("bench barrier -np 2 -n 1 --output -")[0]
        self.assertEqual(json.loads(output)["format"], "plait-bench")


class WrongResults(CommandTest):
    def wrong_counts(self, fault, line):
        words = [PLAIT, "run", "-n", "2", BUILD / "tests/cli/faulty-bench", *line.split(), "--json"]
        output, errors = self.finish(self.start(*words, env={"FAULT": fault}), status=1)
        self.assertIn("elements were wrong", errors)
        return [(s["collective"], s["wrong"]) for s in json.loads(output)["samples"]]

    def test_one_wrong_bit_is_found_in_every_collective(self):
        counts = self.wrong_counts("flip", "all -e 20K -n 1 -r all")
        found = {collective for collective, wrong in counts if wrong == 1}
        self.assertEqual(found, {collective for collective, _ in counts} - {"barrier"})

    def test_the_result_of_an_earlier_call_is_wrong(self):
        ((_, wrong),) = self.wrong_counts("stale", "allreduce -e 4K -n 1 --place out")
        self.assertGreater(wrong, 1000)


class Failures(CommandTest):
    def start_endless(self, flags=""):
        """Returns once both ranks are measuring."""
        job = self.start(PLAIT, *f"bench allreduce -np 2 -e 8 -N 0 {flags}".split())
        heading = ""
        while (line := job.stdout.readline()).startswith("#"):
            heading += line
        return job, [int(pid) for pid in re.findall(r"pid (\d+)", heading + line)]

    def test_a_killed_rank_is_named(self):
        job, pids = self.start_endless()
        os.kill(pids[1], signal.SIGKILL)
        errors = job.communicate(timeout=PATIENCE_S)[1]
        # Rank 0 may notice and exit before the kernel has finished with rank 1.
        self.assertIn(job.returncode, (1, 128 + signal.SIGKILL))
        self.assertRegex(errors, r"plait bench: rank 0: .*rank 1")

    def test_a_closed_pipe_is_no_crash(self):
        reader, writer = os.pipe()
        os.close(reader)
        job = self.start(PLAIT, "bench", "barrier", "-np", "2", stdout=writer)
        os.close(writer)
        errors = self.finish(job, status=1)[1]
        self.assertIn("cannot write to standard output", errors)
        self.assertNotIn("verdict dead", errors)

    def test_ranks_with_different_flags(self):
        script = '"$0" bench allreduce -e 8 -n $((RANK + 1))'
        errors = self.plait("run -n 2 sh -c", script, PLAIT, status=1)[1]
        self.assertIn("rank 1 was given other flags than rank 0", errors)

    def test_a_bad_setting_is_reported_once(self):
        errors = self.plait("bench barrier -np 3", env={"PLAIT_ALGO": "spiral"}, status=1)[1]
        self.assertEqual(errors.count('PLAIT_ALGO is "spiral"'), 1)

    def test_a_file_that_cannot_be_written_stops_the_run_before_it_starts(self):
        output, errors = self.plait("bench barrier -np 2 -J absent/file.json", status=1)
        self.assertEqual(output, "")
        self.assertIn("cannot write to absent/file.json", errors)

    def test_gpu_buffers_without_a_gpu(self):
        hidden = {"CUDA_VISIBLE_DEVICES": ""}
        errors = self.plait("bench barrier -np 2 --memory cuda", env=hidden, status=1)[1]
        self.assertRegex(errors, "needs NVIDIA's driver|cuInit failed|needs a GPU")

    def test_bad_flags(self):
        cases = {
            "-np 2": "name a collective",
            "allreduse": 'no collective "allreduse"',
            "reduce gather": 'unexpected argument "gather"',
            "reduce -np 0": '-np is "0"',
            "reduce -np": '-np is ""',
            "reduce --bind core": "--bind needs -np",
            "reduce -b 1X": '-b is "1X"',
            "reduce -b -8": '-b is "-8"',
            "reduce -e 99999999999999999999G": "expected a size",
            "reduce -b 1M -e 8": "larger than the last",
            "reduce -i 0": "the step (-i) is 0",
            "reduce -d float128": 'no type (-d) "float128"',
            "reduce -o xor": "need an integer type",
            "reduce -np 2 -r 2": "the last rank is 1",
            "reduce -g 2": "start more with -np",
            "reduce -G 1": "need --memory cuda",
            "reduce -N 0 --json": "never reaches",
            "reduce -n": "-n needs a value",
            "reduce -n 4": "give the number of ranks with -np",
            "reduce -n4": "give the number of ranks with -np",
            "reduce --np 2": "there is no flag --np",
            "reduce --output": "--output needs a value",
            "reduce --output= -np 2": "--output takes the name of a file",
        }
        self.assert_refused("bench", cases)


if __name__ == "__main__":
    unittest.main()
