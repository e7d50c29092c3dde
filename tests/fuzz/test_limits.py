"""What is past a limit of docs/limits.md is refused by name, in little memory and time."""

import os

from bed.case import main
from doctor.clinic import PLAIT, HostTest

# Reading any of these inputs whole would take far more.
CAPPED = ["prlimit", f"--as={256 << 20}", "--cpu=10"]


class Limits(HostTest):
    def refused(self, *words, status=2, **env):
        job = self.hosts.launch([*CAPPED, PLAIT, *words], env=self.usual | env, torchrun=False)
        outcome = self.finish(job, status)[0]
        return outcome.output + outcome.errors

    def file(self, content="", size=None):
        path = self.scratch / "input.jsonl"
        path.write_text(content)
        if size is not None:
            os.truncate(path, size)
        return str(path)

    def test_lists_of_hosts(self):
        repeats = "n" + "[0,0,0,0,0,0,0,0,0,0]" * 12
        addresses = " ".join(f"10.0.{n >> 8}.{n & 255}" for n in range(60_000))
        for content, cause in (
            ("n[1-999999999]", "more than 1024 hosts"),
            (addresses, "more than 1024 hosts"),
            (repeats, "more than 16384 names"),
            ("n" + "[1]" * 300_000, "too long for the name of a host"),
        ):
            self.assertIn(cause, self.refused("doctor", "--hosts", self.file(content)))
        self.assertIn("1 MiB or more", self.refused("doctor", "--hosts", "/dev/zero"))

    def test_a_file_of_settings(self):
        for path in ("/dev/zero", self.file("NCCL_DEBUG=WARN\n" * 5000)):
            self.assertIn("over 64 KiB", self.refused("doctor", status=1, NCCL_CONF_FILE=path))

    def test_settings_and_a_launchers_variables(self):
        for env, cause in (
            ({"PLAIT_COMM_ID": "x" * 100_000}, "expected at most 1023"),
            ({"PLAIT_CUDA_MAX_BLOCKS": "9" * 100_000}, "from 0 to 2147483647"),
            ({"RANK": "0", "WORLD_SIZE": "16385"}, "from 1 to 16384"),
            ({"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "x" * 256}, "too long"),
        ):
            self.assertIn(cause, self.refused("doctor", **env))

    def test_more_ranks_than_the_doctor_seats(self):
        env = {"RANK": "0", "WORLD_SIZE": "16384", "MASTER_ADDR": "host0", "MASTER_PORT": "4000"}
        self.assertIn("at most 1024 ranks", self.refused("doctor", status=None, **env))

    def test_a_rendezvous_file_without_an_end(self):
        env = {"RANK": "0", "WORLD_SIZE": "2", "PLAIT_COMM_ID": f"file:{self.file(size=1 << 40)}"}
        self.assertIn("holds no id", self.refused("bench", "allreduce", status=1, **env))

    def test_flight_records(self):
        self.assertIn("File too large", self.refused("explain", "/dev/zero", status=1))
        for size in (1 << 30, 1 << 40):
            self.assertIn("File too large", self.refused("explain", self.file(size=size), status=1))

    def test_too_many_files_of_records(self):
        for number in range(1024):
            (self.scratch / f"{number}.jsonl").touch()
        self.assertIn(
            "more than 131072 files", self.refused("explain", *[self.scratch] * 129, status=1)
        )

    def test_too_many_bytes_of_records(self):
        paths = [self.file(size=3 << 30)] * 22
        self.assertIn("more than 64 GiB", self.refused("report", *paths, status=1))


if __name__ == "__main__":
    main()
