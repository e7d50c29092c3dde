"""plait tune, and jobs that load a table."""

import json
import os
import re
import shutil
import unittest
from pathlib import Path

from command import BUILD, PLAIT, CommandTest

SAMPLE = Path(__file__).with_name("version-1.txt")
SIMULATOR = BUILD / "tests/cuda/sim"
BENCH = "bench allreduce -b 64K -e 64K -n 1"
QUICKLY = "--duration 10ms"
LOOPBACK = {"PLAIT_SOCKET_IFNAME": "lo"}

FOLLOWS = "host buffers follow the section at line"


def section(hardware, ranks, hosts, sharing, knobs):
    entries = {"hardware": hardware, "ranks": ranks, "hosts": hosts, "sharing": sharing} | knobs
    return "[host buffers]\n" + "".join(f"{name} = {value}\n" for name, value in entries.items())


class TuneTest(CommandTest):
    def write(self, name, *sections):
        (self.scratch / name).write_text("plait-tuning 1\n" + "".join(sections) + "end\n")

    def each_rank(self, ranks, script, status=0, env=None):
        """Runs the shell script as each rank, with the command as "$0"."""
        line = f"run -n {ranks} --grace 60 -- sh -c"
        return self.plait(line, script, PLAIT, status=status, env=env)


class Tuning(TuneTest):
    def test_a_job_loads_what_was_written(self):
        output, errors = self.plait(f"tune -np 2 {QUICKLY}")
        self.assertEqual(errors, "")
        self.assertRegex(output, r"(?m)^allreduce-one-shot +\S+ +\S")
        self.assertIn("PLAIT_TUNING=plait-tuning.txt", output)
        env = {"PLAIT_TUNING": "plait-tuning.txt"}
        self.assertEqual(self.plait(f"{BENCH} -np 2", env=env)[1], "")
        env["PLAIT_DEBUG"] = "info"
        self.assertIn(f"{FOLLOWS} 4 ", self.plait(f"{BENCH} -np 2", env=env)[1])
        self.assertIn("no section for", self.plait(f"{BENCH} -np 3", env=env)[1])

    def test_under_a_launcher_across_hosts(self):
        on_own_host = 'PLAIT_HOST_ID=$RANK exec "$0" '
        output = self.each_rank(2, f"{on_own_host} tune {QUICKLY} --output t --json", env=LOOPBACK)[
            0
        ]
        found = json.loads(output)
        self.assertEqual((found["format"], found["ranks"], found["hosts"]), ("plait-tune", 2, 2))
        self.assertEqual([knob["name"] for knob in found["knobs"]], ["tree", "network-chunk"])
        env = LOOPBACK | {"PLAIT_TUNING": "t", "PLAIT_DEBUG": "info"}
        self.assertIn(FOLLOWS, self.each_rank(2, on_own_host + BENCH, env=env)[1])

    def test_another_run_replaces_its_own_section_and_keeps_the_rest(self):
        table = self.scratch / "t"
        before = SAMPLE.read_bytes().replace(b"\n", b"\r\n")
        table.write_bytes(before)
        for _ in range(2):
            self.plait(f"tune -np 2 {QUICKLY} --output t")
            after = table.read_bytes()
            self.assertTrue(after.startswith(before.removesuffix(b"end\r\n")))
            self.assertEqual(after.count(b"[host buffers]"), 3)

    def test_a_file_that_is_no_table_is_left_alone(self):
        (self.scratch / "notes").write_text("my notes\n")
        errors = self.plait("tune -np 2 --output notes", status=1)[1]
        self.assertIn('notes, line 1: found "my notes"', errors)
        self.assertEqual((self.scratch / "notes").read_text(), "my notes\n")
        self.assertIn("cannot write to no/t", self.plait("tune -np 2 --output no/t", status=1)[1])
        self.assertIn("line 1", self.each_rank(2, 'exec "$0" tune --output notes', status=1)[1])

    def test_bad_flags(self):
        cases = {
            "": "give the job's number of ranks",
            "-np 1": "nothing to tune",
            "-np 2 --duration 0": "--duration is 0",
            "-np 2 --output -": "name of a file",
            "-np 2 --memory disk": "--memory",
            "-np 2 more": "unexpected argument",
        }
        self.assert_refused("tune", cases)


class Loading(TuneTest):
    def processor(self):
        """The name by which a table is for this machine, as the warning gives it."""
        errors = self.plait(f"{BENCH} -np 2", env={"PLAIT_TUNING": str(SAMPLE)})[1]
        self.assertEqual(len(errors.splitlines()), 1)
        pattern = "measured on Example 9000 family 25 model 1, and these ranks run on (.*), so host"
        return re.search(pattern, errors)[1]

    def test_other_hardware_is_one_warning_and_the_defaults(self):
        self.assertNotEqual(self.processor(), "")

    def test_every_rank_learns_of_tables_that_differ(self):
        self.write("1")
        shutil.copy(SAMPLE, self.scratch / "0")
        errors = self.each_rank(2, f'PLAIT_TUNING=$RANK exec "$0" {BENCH}', status=1)[1]
        self.assertEqual(errors.count("gives one to rank 0 and another to rank 1"), 2)
        script = f'[ $RANK = 1 ] && export PLAIT_TUNING=0; exec "$0" {BENCH}'
        errors = self.each_rank(3, script, status=1)[1]
        self.assertEqual(errors.count("gives none to ranks 0,2 and one to rank 1"), 3)

    def test_every_rank_learns_of_one_rank_s_bad_table(self):
        (self.scratch / "cut").write_text(SAMPLE.read_text()[:200])
        (self.scratch / "long").write_text("#" * 300_000)
        os.mkfifo(self.scratch / "pipe")
        cases = {"cut": "table cut", "long": "longer than", "pipe": "ordinary", "gone": "No such"}
        for name, reason in cases.items():
            with self.subTest(name):
                script = f'[ $RANK = 1 ] && export PLAIT_TUNING={name}; exec "$0" {BENCH}'
                self.assertEqual(self.each_rank(2, script, status=1)[1].count(reason), 2)
                self.assertIn(reason, self.plait("env", env={"PLAIT_TUNING": name}, status=1)[1])

    def conform(self, hosts, sections, **env):
        """That suite refuses any output, so another job shows that the table is followed."""
        self.write("t", *sections)
        env |= LOOPBACK | {"PLAIT_TUNING": str(self.scratch / "t")}
        script = f'PLAIT_HOST_ID=$(echo {hosts} | cut -c $((RANK + 1))) exec "$0" {BENCH}'
        errors = self.each_rank(len(hosts), script, env=env | {"PLAIT_DEBUG": "info"})[1]
        self.assertIn(FOLLOWS, errors)
        cases = "@(s*_powers_of_two|the_largest_messages|random_calls|in_place_*|floats_repeat_*)"
        words = ("--hosts", hosts, "--thinning", "12", "--only", cases)
        self.finish(self.start(BUILD / "tests/conformance/test_conformance", *words, env=env))

    @unittest.skipIf(os.environ.get("SANITIZED"), "too slow")
    def test_the_ends_of_every_range_give_the_reference_s_bits(self):
        hardware = self.processor()
        names = ("allreduce-one-shot", "reduce-one-shot", "chunk", "rooted-chunk", "cached-output")
        for values in (("0", "0", "4K", "5K", "256K"), ("all", "all", "256K", "256K", "all")):
            knobs = dict(zip(names, values, strict=True))
            sections = [section(hardware, 3, 1, sharing, knobs) for sharing in ("none", "turns")]
            self.conform("000", sections)
        knobs = {"tree": "128K", "network-chunk": "33K"}
        self.conform("0120", [section(hardware, 4, 3, "none", knobs)], PLAIT_EXACT="1")


@unittest.skipUnless((SIMULATOR / "libcuda.so.1").exists(), "built without CUDA")
class OnASimulatedGpu(TuneTest):
    def env(self, arrangement):
        folders = f"{SIMULATOR}:{BUILD / 'tests/nvidia/stand-in'}"
        return {"SIMULATED_GPU": arrangement, "LD_LIBRARY_PATH": folders}

    def log_of_job(self, arrangement):
        env = self.env(arrangement) | {"PLAIT_TUNING": "t", "PLAIT_DEBUG": "info"}
        return self.plait(f"{BENCH} -np 2 --memory cuda", env=env)[1]

    def test_a_job_follows_the_section_for_its_way_of_sharing(self):
        ways = {"mps": "side-by-side", "sliced": "turns", "peers": "none"}
        for arrangement, sharing in ways.items():
            with self.subTest(arrangement):
                line = f"tune -np 2 --memory cuda {QUICKLY} --output t --json"
                found = json.loads(self.plait(line, env=self.env(arrangement))[0])
                self.assertEqual((found["hardware"], found["sharing"]), ("Simulated GPU", sharing))
                has_engines = "engine" in [knob["name"] for knob in found["knobs"]]
                self.assertEqual(has_engines, sharing == "none")
                self.assertIn("GPU buffers follow the section", self.log_of_job(arrangement))

    def test_the_table_chooses_the_engine(self):
        logs = {"plait": "Plait's kernels, since the tuning table", "nvidia": "on NVIDIA's NCCL"}
        for engine, log in logs.items():
            text = section("Simulated GPU", 2, 1, "none", {"engine": engine})
            self.write("t", text.replace("host buffers", "GPU buffers"))
            self.assertIn(log, self.log_of_job("peers"))


if __name__ == "__main__":
    unittest.main()
