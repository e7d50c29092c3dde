"""What the command does to the program that it runs, and with what it is given."""

import json
import os
import signal
import sys

from cli.command import PLAIT
from dedup_case import SCENES, SOURCES, DedupTest, counts

WAIT = "import os, signal; print(os.getpid(), flush=True); signal.pause()"

# Leaves damaged copies of its own ledger.
SCRIBBLE = f"""
import glob, os, random, runpy, sys
del sys.argv[1:]
runpy.run_path({str(SOURCES / "job.py")!r})
(path,) = glob.glob(os.environ["TMPDIR"] + "/plait-dedup-*/*")
sound = open(path, "rb").read().rstrip(bytes(1)) + bytes(64)
random.seed(1)
for trial in range(150):
    damaged = bytearray(sound[: random.randrange(len(sound))] if trial % 10 == 0 else sound)
    for _ in range(20):
        damaged[random.randrange(min(len(damaged), 200 + 50 * trial))] = random.randrange(256)
    open(path + str(trial), "wb").write(damaged)
"""

# Gives its own ledger so many more names.
MULTIPLY = f"""
import glob, os, runpy, sys
del sys.argv[1:]
runpy.run_path({str(SOURCES / "job.py")!r})
(path,) = glob.glob(os.environ["TMPDIR"] + "/plait-dedup-*/*")
for number in range(int(os.environ["NAMES"])):
    os.link(path, path + "." + str(number))
"""


class Command(DedupTest):
    def test_input_output_and_status_are_the_programs(self):
        script = "cat; echo to errors >&2; exit 7"
        process = self.start(PLAIT, "dedup", "--fix", "--", "sh", "-c", script)
        output, errors = self.finish(process, status=7, typed="typed\n")
        self.assertEqual(output, "typed\n")
        self.assertRegex(errors, r"\Ato errors\nplait dedup: saw no copy to or from a GPU .*\n\Z")

    def test_the_program_inherits_what_it_would_have(self):
        look = ["sh", "-c", "grep ^Sig[BI] /proc/self/status; ls /proc/self/fd"]
        self.dedup(*look)
        self.assertEqual(self.output, self.run_alone(*look))
        self.dedup("printenv", "LD_PRELOAD", LD_PRELOAD="libm.so.6")
        self.assertRegex(self.output, r"\Alibm.so.6:/\S+/libplait-dedup.so\n\Z")

    def test_signals_reach_the_program_and_its_death_is_ours(self):
        for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGKILL):
            words = [PLAIT, "dedup", "--", sys.executable, "-c", WAIT]
            process = self.start(*words, env=self.environment())
            pid = int(process.stdout.readline())
            process.send_signal(number)
            errors = self.finish(process, status=-number)[1]
            self.assert_ends([pid])
            self.assertEqual("plait dedup: saw no copy" in errors, number != signal.SIGKILL)

    def test_a_report_that_cannot_be_written_leaves_the_status(self):
        _, errors = self.plait("dedup --output - --html /dev/full -- true")
        self.assertIn("cannot write to /dev/full", errors)
        reader, writer = os.pipe()
        os.close(reader)
        process = self.start(
            PLAIT, "dedup", "--output", "-", "--", "true", stdout=writer, stderr=writer
        )
        os.close(writer)
        self.assertEqual(process.wait(), 0)

    def test_json_takes_the_place_of_the_summary(self):
        output, errors = self.plait("dedup --json -- echo hello")
        self.assertEqual(output, "hello\n")
        report = json.loads(errors)
        self.assertEqual((report["format"], report["version"]), ("plait-dedup", 1))
        self.assertEqual((report["command"], report["findings"]), (["echo", "hello"], []))

    def test_ranks_are_summed(self):
        report = self.dedup(PLAIT, "run", "-n", "3", "--", SCENES, "ending", "_exit")
        self.assertEqual([it["rank"] for it in report["processes"]], [0, 1, 2])
        self.assertEqual([it["found"]["copies"] for it in report["processes"]], [2, 2, 2])
        (finding,) = report["findings"]
        self.assertEqual((finding["copies"], len(finding["pids"])), (6, 3))
        self.assertIn("in 3 processes", self.errors)

    def test_each_rank_may_have_a_report_of_its_own(self):
        line = f"run -n 2 -- {PLAIT} dedup --output rank-%r.json -- {SCENES} ending _exit"
        self.plait(line, env=self.environment())
        for rank in range(2):
            report = json.loads((self.scratch / f"rank-{rank}.json").read_text())
            self.assertEqual([it["rank"] for it in report["processes"]], [rank])

    def test_a_process_that_can_keep_no_ledger_still_runs(self):
        report = self.dedup("sh", "-c", f"ulimit -f 1; exec {SCENES} call_sites")
        self.assertEqual((counts(report, "upload"), report["damaged_ledgers"]), ({}, 1))
        self.assertIn("Processes whose counts are damaged: 1", self.errors)

    def test_damaged_ledgers_are_survived(self):
        report = self.dedup(sys.executable, "-c", SCRIBBLE, flags="--html page.html")
        self.assertGreater(report["damaged_ledgers"], 10)

    def test_only_so_many_ledgers_are_read(self):
        report = self.dedup(sys.executable, "-c", MULTIPLY, NAMES="32770")
        self.assertEqual((len(report["processes"]), report["damaged_ledgers"]), (32768, 3))

    def test_refusals(self):
        self.assert_refused(
            "dedup",
            {
                "": "give a command to run",
                "--json=report.json true": "--json takes no value",
                "--gpu-cache 1G -- true": "--gpu-cache needs --fix",
                "--fix --host-cache lots -- true": "--host-cache",
                "--html missing/page.html -- true": "cannot write to missing/page.html",
                "--html . -- true": "which is a folder",
                "--html '' -- true": "--html takes the name of a file",
                "--html same --output same -- true": "would both go to same",
                "--quick -- true": "--quick",
            },
        )
        _, errors = self.plait("dedup -- no-such-program", status=127, env=self.environment())
        self.assertEqual(errors.count("\n"), 1)
        self.assertIn("cannot run no-such-program", errors)
        _, errors = self.plait("dedup -- true", status=1, env={"TMPDIR": "missing"})
        self.assertIn("cannot make a folder in missing", errors)
        self.assertEqual(list(self.scratch.iterdir()), [])
