"""Jobs on hosts whose log folder is full or read-only, and whose sockets are crowded by idlers."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from bed.case import BUILD
from bed.watch import await_true, listening_ports, table
from hosts.play import MIB, Play

PLAIT = BUILD / "bin/plait"
LAYOUT = [0, 0, 1]

# More idlers than a rank may have descriptors, at each of its sockets.
FEW_DESCRIPTORS = ["prlimit", "--nofile=600"]
IDLERS = """
import resource, socket, sys
most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
held = []
for place in sys.argv[1:]:
    kind, _, name = place.partition(":")
    for _ in range(700):
        family = socket.AF_INET if kind == "tcp" else socket.AF_UNIX
        caller = socket.socket(family, socket.SOCK_STREAM if kind == "tcp" else int(kind))
        caller.setblocking(False)
        caller.connect_ex(("127.0.0.1", int(name)) if kind == "tcp" else "\\0" + name)
        held.append(caller)
print("in place", flush=True)
sys.stdin.read()
"""

ACCEPTS_CONNECTIONS = "00010000"


def listening_sockets(host):
    """As the idlers take them: "tcp:PORT", or an abstract socket's type and name."""
    rows = [line.split() for line in table(host, "unix")[1:]]
    local = [f"{int(row[4], 16)}:{row[7][1:]}" for row in rows if row[3] == ACCEPTS_CONNECTIONS]
    return [f"tcp:{port}" for port in listening_ports(host)] + local


class Idlers(Play):
    def crowd(self, host):
        words = [sys.executable, "-c", IDLERS, *listening_sockets(host)]
        idlers = host.popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.assertEqual(idlers.stdout.readline(), "in place\n")

    def test_a_running_job_goes_on_and_makes_new_connections(self):
        bed = self.connected()
        script = f"barrier pause sum:{MIB} split:1 sum:{MIB} leave barrier"
        job = self.start(bed, script, LAYOUT, wrapper=FEW_DESCRIPTORS)
        self.await_all(job, "paused")
        for host in bed.hosts:
            self.crowd(host)
        for rank in job.ranks.values():
            self.assertLess(self.most_descriptors(rank.pid), 400)
        job.tell("")
        self.succeed(job)

    @staticmethod
    def most_descriptors(pid):
        """Once the process has stopped taking more."""
        counts = [0]

        def is_steady():
            counts.append(len(list(Path(f"/proc/{pid}/fd").iterdir())))
            return len(counts) > 40 and max(counts[-40:]) <= max(counts[:-40])

        await_true(is_steady)
        return max(counts)

    def test_a_job_starts(self):
        bed = self.connected()
        first = self.start(bed, "sum:10", LAYOUT, wrapper=FEW_DESCRIPTORS, absent=[1, 2])
        await_true(lambda: listening_ports(bed.hosts[0]))
        self.crowd(bed.hosts[0])
        self.succeed(self.start(bed, "sum:10", LAYOUT, absent=[0], MASTER_PORT="29500"))
        self.succeed(first)

    @unittest.skipUnless(PLAIT.exists(), "the plait command is not built")
    def test_the_doctors_ranks_meet(self):
        bed = self.connected(rate="100mbit")
        words = [PLAIT, "doctor", "--json", "--timeout=60"]
        first = bed.launch([*FEW_DESCRIPTORS, *words], absent=[1])
        await_true(lambda: listening_ports(bed.hosts[0]))
        self.crowd(bed.hosts[0])
        bed.launch(words, env={"MASTER_PORT": "29500"}, absent=[0])
        report = json.loads(self.finish(first, status=None)[0].output)
        self.assertEqual(report["allreduce"], {"error": None, "ranks": 2, "wrong": 0})


class LogFolder(Play):
    def fail_with_a_folder(self, mount_options, cause):
        """The verdict and the error are as ever, and each rank says once what it cannot write."""
        made = tempfile.TemporaryDirectory()
        self.addCleanup(made.cleanup)
        folder = made.name
        bed = self.connected()
        for host in bed.hosts:
            host.sh(f"""mount -t tmpfs -o size=4k tmpfs {folder}
                head -c 4096 /dev/zero >{folder}/old
                mount -o remount,{mount_options} {folder}""")
        job = self.start(bed, "sum:10", LAYOUT, odd={2: "sum:11"}, PLAIT_LOG_DIR=folder)
        self.assert_fail(job, job.ranks, "differ", "rank 2 called")
        self.assertIn("plait: verdict mismatch: rank 2", job.transcript())
        self.assertIn(cause, job.transcript())
        for rank in job.ranks:
            self.assertLessEqual(job.errors(rank).count(cause), 1, job.transcript())
        for host in bed.hosts:
            self.assertEqual(host.sh(f"find {folder} -name '.draft*'"), "")

    def test_a_full_folder(self):
        self.fail_with_a_folder("rw", "No space left on device")

    def test_a_read_only_folder(self):
        self.fail_with_a_folder("ro", "Read-only file system")


if __name__ == "__main__":
    unittest.main()
