"""The files in PLAIT_LOG_DIR, and the callback."""

import json
import os
import unittest
from pathlib import Path

from cli.command import BUILD, CommandTest

SCRIVENER = BUILD / "tests/record/scrivener"

# Never made anew: programs that were written against it must go on working.
KEPT_VERDICT = Path(__file__).with_name("verdict-version-1.json")


class ScribeTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.folder = self.scratch / "made/on/demand"

    def begin(self, *steps, folder="made/on/demand"):
        return self.start(SCRIVENER, *steps, env={"PLAIT_LOG_DIR": folder})

    def scribe(self, *steps, **options):
        return self.finish(self.begin(*steps, **options))

    def verdict(self):
        return json.loads((self.folder / "verdict.json").read_text())

    def excluded(self):
        return (self.folder / "exclude.txt").read_text()

    def test_without_a_folder_nothing_is_written(self):
        self.assertEqual(self.scribe("save", "dead:1:a", "wait", folder=""), ("written\n", ""))
        self.assertEqual(os.listdir(self.scratch), [])

    def test_exit_waits_for_a_save(self):
        self.assertEqual(self.scribe("save"), ("", ""))
        (record,) = self.folder.iterdir()
        self.assertEqual(json.loads(record.read_text().split("\n")[-2])["line"], "end")

    def test_a_process_keeps_its_first_save_and_its_last_three(self):
        self.scribe(*["save", "wait"] * 20)
        serials = sorted(int(path.stem.rpartition("-")[2]) for path in self.folder.iterdir())
        self.assertEqual(serials, [1, 18, 19, 20])

    def test_the_last_of_a_burst_of_saves_is_written(self):
        self.scribe(*["save"] * 500, "wait")
        headers = [json.loads(path.read_text().split("\n")[0]) for path in self.folder.iterdir()]
        self.assertEqual(max(header["taken_ns"] for header in headers), 500)

    def test_a_folder_that_cannot_be_made_gets_one_warning_and_each_wait_an_error(self):
        (self.scratch / "made").touch()
        output, errors = self.scribe("save", "wait", "save", "wait", "dead:1:a")
        self.assertEqual(output.count("made/on/demand (PLAIT_LOG_DIR): Not a directory"), 2)
        self.assertEqual(errors.count("plait: cannot make the folder"), 1)

    def test_a_disk_that_hangs_holds_up_neither_the_callback_nor_the_exit(self):
        output, _ = self.scribe("hang", "listen", *["save"] * 50, "dead:1:a", "glance")
        self.assertIn("is taking too long to write", output)
        self.assertIn("first dead 1 a", output)

    @unittest.skipIf("tsan" in BUILD.name, "ThreadSanitizer forbids threads after such a fork")
    def test_a_forked_child_writes_its_own(self):
        self.scribe("save", "wait", "fork")
        self.assertEqual(len(list(self.folder.glob("record-*-1.jsonl"))), 2)

    def test_the_folder_stays_where_it_was_when_the_program_moves(self):
        (self.scratch / "elsewhere").mkdir()
        self.scribe("save", "wait", "wander", "save", "dead:1:a")
        self.assertEqual((len(list(self.folder.glob("record-*"))), self.excluded()), (2, "a"))
        self.assertEqual(os.listdir(self.scratch / "elsewhere"), [])

    def test_hosts_add_up_and_no_warning_hides_a_fatal_verdict(self):
        self.scribe("frozen:1:a", "-slow-rank:2:b", "dead:3:c", "absent:4:d", "gpu-fault:5:a")
        verdict = self.verdict()
        self.assertEqual((verdict["format"], verdict["version"]), ("plait-verdict", 1))
        named = [verdict[key] for key in ("kind", "rank", "host", "pid", "fatal")]
        self.assertEqual(named, ["dead", 3, "c", 103, True])
        self.assertEqual(verdict["exclude_hosts"], ["a", "b", "c"])
        self.assertEqual(self.excluded(), "a,b,c")

    def test_a_verdict_keeps_every_field_of_version_1(self):
        self.scribe("frozen:1:a", "dead:3:c")
        kept, verdict = json.loads(KEPT_VERDICT.read_text()), self.verdict()
        for name in kept:
            self.assertIs(type(verdict.get(name)), type(kept[name]), name)
        for name in kept.keys() - {"wall_ns", "text", "advice", "suspects"}:
            self.assertEqual(verdict[name], kept[name], name)
        (kept_suspect,), (suspect,) = kept["suspects"], verdict["suspects"]
        self.assertLessEqual(kept_suspect.items(), suspect.items())

    def test_the_programs_faults_exclude_nobody(self):
        self.scribe("absent:1:a", "deadlock:2:b", "mismatch:3:c")
        self.assertEqual((self.verdict()["exclude_hosts"], self.excluded()), ([], ""))

    def test_only_the_process_that_printed_writes(self):
        self.scribe("-dead:1:a")
        self.assertFalse(self.folder.exists())

    def test_whoever_wrote_a_warning_writes_the_fatal_verdict_too(self):
        self.scribe("absent:1:a", "wait", "-dead:2:b")
        self.assertEqual(self.verdict()["kind"], "dead")

    def test_only_plain_node_names_reach_the_list(self):
        unsafe = ["", "-x", "a,b", "a b", "$(id)", "a;b", "n[1-9]", "/etc/x", "a\nb", "é", "*"]
        self.scribe(*[f"dead:{i}:{name}" for i, name in enumerate([*unsafe, "gpu-7.rack_2"])])
        self.assertEqual(self.excluded(), "gpu-7.rack_2")

    def test_a_later_attempt_loses_nothing_of_an_earlier_one(self):
        self.scribe("save", "dead:1:a")
        self.scribe("save", "frozen:2:b")
        self.assertEqual((self.verdict()["kind"], self.excluded()), ("frozen", "a,b"))
        kinds = {json.loads(path.read_text())["kind"] for path in self.folder.glob("verdict-*")}
        self.assertEqual(kinds, {"dead", "frozen"})
        self.assertEqual(len(list(self.folder.glob("record-*"))), 2)

    def test_what_somebody_has_put_in_the_list_stays(self):
        self.folder.mkdir(parents=True)
        (self.folder / "exclude.txt").write_text("gpu[1,2,3],n10,n2\r\n")
        self.scribe("frozen:1:n1", "dead:2:n2")
        self.assertEqual(self.excluded(), "gpu[1,2,3],n10,n2,n1")

    def test_a_list_may_have_a_host_on_each_line(self):
        self.folder.mkdir(parents=True)
        (self.folder / "exclude.txt").write_text("n1\r\nn2 n3\n")
        self.scribe("frozen:1:n1", "dead:2:n2", "dead:3:n3", "dead:4:n4")
        self.assertEqual(self.excluded(), "n1\nn2 n3,n4")

    def test_a_list_in_utf_16_is_left_whole(self):
        self.folder.mkdir(parents=True)
        (self.folder / "exclude.txt").write_text("n1,n2", encoding="utf-16")
        self.assertIn("cannot read exclude.txt", self.scribe("dead:2:new", "wait")[1])
        self.assertEqual((self.folder / "exclude.txt").read_text("utf-16"), "n1,n2")

    def test_an_empty_list_in_utf_16_is_left_whole(self):
        self.folder.mkdir(parents=True)
        (self.folder / "exclude.txt").write_text("", encoding="utf-16")
        self.assertIn("cannot read exclude.txt", self.scribe("dead:2:new", "wait")[1])
        self.assertEqual((self.folder / "exclude.txt").read_text("utf-16"), "")

    def test_a_byte_order_mark_is_no_part_of_a_name(self):
        self.folder.mkdir(parents=True)
        for before, after in (("n1,n2", "n1,n2"), ("", "n1")):
            (self.folder / "exclude.txt").write_text(before, encoding="utf-8-sig")
            self.scribe("dead:1:n1")
            self.assertEqual((self.folder / "exclude.txt").read_text("utf-8-sig"), after)

    def test_a_list_that_is_too_long_to_read_is_left_whole(self):
        self.folder.mkdir(parents=True)
        names = ",".join(f"n{number}" for number in range(200_000))
        (self.folder / "exclude.txt").write_text(names)
        self.assertIn("File too large", self.scribe("dead:2:new", "wait")[1])
        self.assertTrue(self.excluded() == names)
        self.assertEqual(self.verdict()["exclude_hosts"], ["new"])

    def test_writers_at_the_same_moment_all_reach_the_list(self):
        hosts = {f"n{rank}" for rank in range(6)}
        for process in [self.begin(f"unreachable:0:{host}", "wait") for host in hosts]:
            self.finish(process)
        self.assertEqual(set(self.excluded().split(",")), hosts)

    def test_the_callback_hears_each_verdict_in_order_and_may_replace_itself(self):
        output, _ = self.scribe("listen", "-frozen:1:a", "-dead:2:b", folder="")
        first, second = output.splitlines()
        self.assertIn("first frozen 1 a 101 0 [a] verdict frozen: rank 1 (host a, pid 101)", first)
        self.assertIn("again dead 2 b 102 1 [a,b] verdict dead: rank 2", second)


if __name__ == "__main__":
    unittest.main()
