"""plait report on made-up records, in every form but the drawn page."""

import html.parser
import json
import os
import stat
import unittest
from itertools import pairwise

from cli.command import PLAIT
from staging import HOSTILE, HOSTILE_SHOWN, StagedTest

STEPS = 32


class Elements(html.parser.HTMLParser):
    """A page's tags, and the text in each kind."""

    def __init__(self, page):
        super().__init__()
        self.tags = []
        self.texts = {}
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.setdefault(self.tags[-1][0] if self.tags else "", []).append(text)


class ReportTest(StagedTest):
    def json(self, folder):
        return json.loads(self.plait("report --json", folder)[0])

    def slices(self, folder):
        events = json.loads(self.plait("report --trace -", folder)[0])["traceEvents"]
        return [event for event in events if event["ph"] == "X"], events


class Summary(ReportTest):
    def test_a_healthy_job_has_no_verdict_and_no_late_rank(self):
        report = self.json(self.stage("healthy", 16))
        self.assertEqual((report["format"], report["version"]), ("plait-report", 1))
        self.assertEqual((report["verdicts"], report["problems"]), ([], []))
        self.assertEqual((report["hosts"], report["groups"]), (2, 3))
        for rank in report["ranks"]:
            self.assertEqual((rank["state"], rank["calls"]), ("between-calls", 3 * STEPS))
            self.assertLess(rank["lateness"]["worst_ns"], 1e6)

    def test_the_verdicts_are_those_of_explain(self):
        for scene in ("absent", "frozen", "late", "slow-link", "recovered"):
            with self.subTest(scene):
                folder = self.stage(scene)
                explained = json.loads(self.plait("explain --json", folder, status=3)[0])[
                    "verdicts"
                ]
                reported = self.json(folder)["verdicts"]
                self.assertEqual(len(reported), 1)
                self.assertEqual(reported, [reported[0] | explained[0]])

    def test_it_says_who_waits_for_whom(self):
        *others, victim = self.json(self.stage("absent"))["ranks"]
        self.assertEqual((victim["state"], victim["suspect"]), ("between-calls", True))
        self.assertEqual(victim["call"]["number"], 2 * STEPS)
        for rank in others:
            self.assertEqual((rank["state"], rank["awaited"]), ("in-call", 3))
            self.assertEqual(rank["call"]["text"], "allreduce(1000 x float32, sum)")
            self.assertAlmostEqual(rank["lasted_ns"] / 1e9, 40, places=2)

    def test_lateness_is_right_though_the_hosts_clocks_are_minutes_apart(self):
        ranks = self.json(self.stage("late", 32))["ranks"]
        self.assertTrue(all(rank["clock_aligned"] for rank in ranks))
        for rank in ranks:
            # The victim is late for two calls of three, and makes its host late for one.
            late_calls = 2 if rank["rank"] == 17 else 1 if rank["host"] == "node002" else 0
            self.assertAlmostEqual(rank["lateness"]["mean_ns"] / 1e6, 50 * late_calls / 3, delta=1)

    def test_a_host_without_calls_on_record_is_not_called_aligned(self):
        folder = self.stage("healthy", 6)
        for rank in (0, 1):
            record = folder / f"{rank}.jsonl"
            lines = record.read_text().splitlines(keepends=True)
            record.write_text("".join(line for line in lines if '"line":"call"' not in line))
        ranks = self.json(folder)["ranks"]
        self.assertEqual([rank["clock_aligned"] for rank in ranks], [False] * 2 + [True] * 4)

    def test_sizes_and_paths_add_up(self):
        report = self.json(self.stage("slow-link"))
        (largest,) = (size for size in report["sizes"] if size["least_bytes"] == 64 << 20)
        self.assertEqual((largest["calls"], largest["bytes"]), (4 * STEPS, 4 * STEPS * 64 << 20))
        self.assertEqual(len(report["paths"]), 8)
        (slow,) = (path for path in report["paths"] if path["slow_ns"] is not None)
        self.assertEqual((slow["rank"], slow["remote_rank"], slow["interface"]), (3, 1, "eth1"))
        self.assertEqual(slow["bytes_per_second"] * 10, slow["usual_bytes_per_second"])

    def test_it_says_what_is_missing_or_damaged(self):
        folder = self.stage("frozen")
        os.truncate(folder / "1.jsonl", (folder / "1.jsonl").stat().st_size // 2)
        (folder / "junk\x1b.jsonl").write_text("junk\n")
        output, errors = self.plait("report --json", folder)
        report = json.loads(output)
        self.assertEqual(report["verdicts"][0]["kind"], "frozen")
        missing = report["ranks"][3]
        self.assertEqual((missing["state"], missing["host"]), ("missing", "node001"))
        self.assert_harmless(errors)
        for said in ("No record of rank 3 (1 of 4)", "1.jsonl is cut short", "junk"):
            self.assertIn(said, "\n".join(report["problems"]))
            self.assertIn(said, errors)


class Trace(ReportTest):
    def test_a_collective_ends_at_one_time_on_all_hosts(self):
        slices, _ = self.slices(self.stage("late", 8))
        self.assertEqual(len(slices), 8 * 3 * STEPS)
        self.assertEqual(min(event["ts"] for event in slices), 0)
        ends_us = {}
        for event in (event for event in slices if event["name"] == "allreduce"):
            ends_us.setdefault(event["args"]["number"], []).append(event["ts"] + event["dur"])
        for ends in ends_us.values():
            self.assertEqual(len(ends), 8)
            self.assertLess(max(ends) - min(ends), 25)

    def test_it_has_the_open_calls_and_the_verdict(self):
        slices, events = self.slices(self.stage("absent"))
        waits = [event for event in slices if event["name"] == "allreduce (unfinished)"]
        self.assertEqual([event["args"]["awaited_rank"] for event in waits], [3, 3, 3])
        names = [event["args"]["name"] for event in events if event["name"] == "process_name"]
        self.assertEqual(names[2:], ["rank 2 on node001", "rank 3 on node001 (suspect)"])
        self.assertEqual(events[-1]["name"], "verdict absent: rank 3")


class Metrics(ReportTest):
    def test_they_name_the_rank_at_fault(self):
        metrics = self.metrics(self.plait("report --metrics -", self.stage("frozen"))[0])
        self.assertEqual([sample.value for sample in metrics["plait_rank_up"]], [1, 1, 1, 0])
        (suspect,) = metrics["plait_rank_suspect"]
        self.assertEqual((suspect.rank, suspect.host, suspect.kind), ("3", "node001", "frozen"))
        self.assertEqual([v.kind for v in metrics["plait_verdicts"] if v.value], ["frozen"])
        self.assertEqual([round(w.value) for w in metrics["plait_rank_wait_seconds"]], [40] * 3)
        calls = {c.collective: c.value for c in metrics["plait_calls_total"] if c.rank == "0"}
        self.assertEqual(calls, {"allreduce": 2 * STEPS, "allgather": STEPS})

    def test_they_name_the_interface_of_a_slow_path(self):
        metrics = self.metrics(self.plait("report --metrics -", self.stage("slow-link"))[0])
        (slow,) = (sample for sample in metrics["plait_paths_slow"] if sample.value)
        self.assertEqual((slow.rank, slow.interface), ("3", "eth1"))
        rates = [sample.value for sample in metrics["plait_path_least_bytes_per_second"]]
        self.assertEqual(min(rates), 1.25e9)


class Names(ReportTest):
    """Output is decoded strictly, so each test also shows that it is UTF-8."""

    def test_in_json_they_are_exact(self):
        victim = self.json(self.stage("names"))["ranks"][3]
        self.assertEqual((victim["host"], victim["group"]["name"]), (HOSTILE, HOSTILE))

    def test_in_metrics_they_are_plain(self):
        metrics = self.metrics(self.plait("report --metrics -", self.stage("names"))[0])
        self.assertEqual(metrics["plait_rank_up"][3].host, HOSTILE_SHOWN)
        self.assertRegex(metrics["plait_rank_up"][0].host, r'^bad.+"\\$')
        self.assertEqual({sample.group for sample in metrics["plait_calls_total"]}, {HOSTILE_SHOWN})

    def test_in_a_trace_they_are_plain(self):
        _, events = self.slices(self.stage("names"))
        names = [event["args"].get("name") for event in events]
        self.assertIn(f"rank 2 on {HOSTILE_SHOWN}", names)
        self.assertIn(f'host collectives of group "{HOSTILE_SHOWN}"', names)

    def test_a_trace_has_no_escape_on_which_perfetto_hangs(self):
        self.assertNotIn("\\\\", self.plait("report --trace -", self.stage("names"))[0])

    def test_in_a_page_they_make_no_markup(self):
        page = Elements(self.plait("report --html -", self.stage("names"))[0])
        tags = [tag for tag, _ in page.tags]
        self.assertEqual((tags.count("script"), tags.count("img")), (2, 0))
        self.assertFalse([found for _, found in page.tags if {"src", "href"} & set(found)])
        self.assertEqual(json.loads(page.texts["script"][0])["ranks"][3]["host"], HOSTILE)
        without_scripts = "".join(page.texts["section"])
        self.assertIn(f"verdict absent: rank 3 (host {HOSTILE_SHOWN}, pid 4003)", without_scripts)


class Nonsense(ReportTest):
    def test_every_form_stays_well_formed(self):
        for seed in range(8):
            with self.subTest(seed):
                line = "report --json --html page.html --trace trace.json --metrics m.prom"
                report = json.loads(self.plait(line, self.stage("scrambled", 8, seed))[0])
                numbers = [rank["rank"] for rank in report["ranks"]]
                self.assertEqual(numbers, list(range(len(numbers))))
                self.metrics((self.scratch / "m.prom").read_text())
                json.loads(Elements((self.scratch / "page.html").read_text()).texts["script"][0])
                self.assert_no_overlap(json.loads((self.scratch / "trace.json").read_text()))

    def assert_no_overlap(self, trace):
        """Perfetto drops slices of a thread that overlap."""
        slices = [event for event in trace["traceEvents"] if event["ph"] == "X"]
        slices = [event for event in slices if event["ts"] + event["dur"] < 1e11]
        slices.sort(key=lambda event: (event["pid"], event["tid"], event["ts"], event["dur"]))
        for a, b in pairwise(slices):
            if (a["pid"], a["tid"]) == (b["pid"], b["tid"]):
                self.assertLessEqual(a["ts"] + a["dur"], b["ts"] + 0.0005)


class Files(ReportTest):
    def written(self):
        return {path.name for path in self.scratch.iterdir() if not path.is_dir()}

    def test_the_page_is_written_unless_another_form_is_asked_for(self):
        folder = self.stage("healthy")
        self.assertEqual(self.plait("report --trace t.json", folder), ("", ""))
        self.assertEqual(self.written(), {"t.json"})
        self.assertIn("wrote plait-report.html", self.plait("report", folder)[1])
        self.assertEqual(self.written(), {"t.json", "plait-report.html"})

    def test_a_file_is_replaced_in_one_step_and_keeps_its_mode_and_links(self):
        real = self.scratch / "real.prom"
        real.write_text("old")
        real.chmod(0o640)
        (self.scratch / "link.prom").symlink_to(real)
        with real.open() as reader:
            self.plait("report --metrics link.prom", self.stage("healthy"))
            self.assertEqual(reader.read(), "old")
        self.assertIn("plait_job_up 1", real.read_text())
        self.assertEqual(stat.S_IMODE(real.stat().st_mode), 0o640)
        self.assertEqual(self.written(), {"real.prom", "link.prom"})

    def test_a_log_behind_standard_output_is_not_replaced(self):
        log = self.scratch / "log"
        log.write_text("kept\n")
        words = (PLAIT, "report", "--metrics", "/dev/stdout", self.stage("healthy"))
        with log.open("a") as output:
            self.assertEqual(self.start(*words, stdout=output).wait(), 0)
        self.assertRegex(log.read_text(), "^kept\n# HELP")

    def test_a_failed_write_is_an_error_and_leaves_the_old_file(self):
        folder = self.stage("healthy")
        (self.scratch / "page.html").write_text("old")
        limited = 'trap "" XFSZ; ulimit -f 8; exec "$@"'
        process = self.start(
            "sh", "-c", limited, "sh", PLAIT, "report", "--html", "page.html", folder
        )
        self.assertIn("cannot write to page.html", self.finish(process, 1)[1])
        self.assertEqual((self.scratch / "page.html").read_text(), "old")
        self.assertEqual(self.written(), {"page.html"})
        for path, cause in (("/dev/full", "No space"), ("no/such.html", "No such file")):
            self.assertIn(cause, self.plait(f"report --html {path}", folder, status=1)[1])

    def test_a_folder_without_records_is_an_error(self):
        self.assertIn("no flight record", self.plait("report .", status=1)[1])
        self.assertIn("cannot read nowhere", self.plait("report nowhere", status=1)[1])
        self.assertEqual(self.written(), set())

    def test_bad_command_lines_are_refused(self):
        cases = {
            "": "give the folder",
            ". --trace": "--trace needs a value",
            ". --json --metrics -": "both go to standard output",
            ". --html a --trace a": "both go to a",
            ". --job x": "--job",
        }
        self.assert_refused("report", cases)


if __name__ == "__main__":
    unittest.main()
