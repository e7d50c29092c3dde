"""Each field of the commands' JSON that the manual promises is still there, in its place."""

import json
import sys
import unittest
from pathlib import Path

from dedup.dedup_case import SCENES, SOURCES, DedupTest
from doctor.clinic import DoctorTest
from report.staging import StagedTest

FIELDS = Path(__file__).with_name("fields.txt")
HAS_VERDICT = 3


def fields_in(value, path=""):
    """Each as jq would write it, such as .ranks[].host."""
    if isinstance(value, dict):
        for name, member in value.items():
            yield f"{path}.{name}"
            yield from fields_in(member, f"{path}.{name}")
    elif isinstance(value, list):
        for element in value:
            yield from fields_in(element, f"{path}[]")


class FieldsTest(unittest.TestCase):
    maxDiff = None

    def assert_kept(self, format_name, *documents):
        """No one document has every field, so several may share them."""
        lines = (line.split() for line in FIELDS.read_text().splitlines())
        promised = {field for name, field in lines if name == format_name}
        found = {field for document in documents for field in fields_in(document)}
        self.assertEqual({(it["format"], it["version"]) for it in documents}, {(format_name, 1)})
        self.assertTrue(promised, f"{FIELDS.name} has no line for {format_name}")
        self.assertEqual(sorted(promised - found), [], "scripts rely on these")


class Commands(StagedTest, FieldsTest):
    def json(self, line, *more, **options):
        return json.loads(self.plait(f"{line} --json", *more, **options)[0])

    def damaged(self, scene):
        folder = self.stage(scene, 32)
        (folder / "junk.jsonl").write_text("junk\n")
        return folder

    def test_env(self):
        env = {"PLAIT_TIMOUT": "1", "NCCL_DEBUG": "WARN"}
        self.assert_kept("plait-env", self.json("env", env=env))

    def test_bench(self):
        line = "bench allreduce -np 2 -b 8 -e 8 -n 1 --limit --probe"
        self.assert_kept("plait-bench", self.json(line))

    def test_tune(self):
        """A gain's own fields are not listed, since whether there is one depends on timing."""
        self.assert_kept("plait-tune", self.json("tune -np 2 --duration 10ms"))

    def test_explain(self):
        folders = [self.damaged(scene) for scene in ("frozen", "slow-link")]
        documents = [self.json("explain", folder, status=HAS_VERDICT) for folder in folders]
        self.assert_kept("plait-explain", *documents)

    def test_report(self):
        """The same code writes the fields of `plait status`."""
        scenes = ("frozen", "slow-link", "late")
        documents = [self.json("report", self.stage(scene, 32)) for scene in scenes]
        self.assert_kept("plait-report", *documents)


class Dedup(DedupTest, FieldsTest):
    def test_dedup(self):
        self.assert_kept(
            "plait-dedup",
            self.dedup(SCENES, "call_sites"),
            self.dedup(SCENES, "call_sites", flags="--fix"),
            self.dedup(sys.executable, SOURCES / "job.py"),
        )


class Doctor(DoctorTest, FieldsTest):
    def test_doctor(self):
        self.cluster(2, rate="100mbit")
        self.assert_kept("plait-doctor", self.examine(env={1: {"PLAIT_TIMOUT": "1"}}))


if __name__ == "__main__":
    unittest.main()
