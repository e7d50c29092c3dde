"""Runs tests/record/subject.c, and reads and forges the records that it leaves."""

import json
import signal
import zlib

from cli.command import BUILD, CommandTest

SUBJECT = BUILD / "tests/record/subject"


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def sealed(line):
    """The text of a line, with its checksum made as docs/formats.md says."""
    members = {name: value for name, value in line.items() if name != "crc"}
    start = json.dumps(members, separators=(",", ":"))[:-1]
    return f'{start},"crc":"{zlib.crc32(start.encode()):08x}"}}\n'


def rewrite(path, change):
    path.write_text("".join(sealed(change(line)) for line in lines_of(path)))


def files_of(folder, rank):
    """The latest last."""
    found = [path for path in folder.glob("*.jsonl") if lines_of(path)[0]["who"]["rank"] == rank]
    return sorted(found, key=lambda path: lines_of(path)[0]["taken_ns"])


class RecordTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.folder = self.scratch / "logs"

    def run_job(self, scene, size=4, hosts="0000", **settings):
        """Returns all standard output, and the lines of standard error."""
        shared = {
            "PLAIT_COMM_ID": f"file:{self.scratch}/meeting",
            "PLAIT_LOG_DIR": "logs",
            "PLAIT_SOCKET_IFNAME": "lo",
            "WORLD_SIZE": str(size),
        }
        ranks = [
            self.start(
                SUBJECT,
                scene,
                env=shared | settings | {"RANK": str(rank), "PLAIT_HOST_ID": hosts[rank]},
            )
            for rank in range(size)
        ]
        told = [
            self.finish(process, -signal.SIGKILL if (scene, rank) == ("dead", 2) else 0)
            for rank, process in enumerate(ranks)
        ]
        return "".join(out for out, _ in told), "".join(err for _, err in told).splitlines()

    def explain(self, flags="", status=3):
        return self.plait(f"explain logs {flags}", status=status)[0]

    def document(self, flags="", status=3):
        return json.loads(self.explain(f"--json {flags}", status))

    def named(self, flags=""):
        return [(found["kind"], found["rank"]) for found in self.document(flags)["verdicts"]]
