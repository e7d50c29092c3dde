"""The bed does to packets what it says, and leaves nothing behind."""

import socket
import subprocess
import sys
import time
from pathlib import Path

from bed.case import ROOT, BedTest, main

PORT = 7000
PYTHON = [sys.executable, "-S", "-c"]

ECHO = f"""
import socket, sys
listener = socket.create_server(("::", {PORT}), family=socket.AF_INET6, dualstack_ipv6=True)
print("listening", flush=True)
for _ in range(20):
    peer, _ = listener.accept()
    while peer.recv(1 << 16):
        pass
    peer.close()
"""

# Prints how long it took until the other side had read the bytes, or the error's name.
SEND = f"""
import socket, sys, time
start = time.monotonic()
try:
    peer = socket.create_connection((sys.argv[1], {PORT}), float(sys.argv[3]))
    peer.sendall(bytes(int(sys.argv[2])))
    peer.shutdown(socket.SHUT_WR)
    peer.recv(1)
    print(time.monotonic() - start)
except OSError as error:
    print(type(error).__name__)
"""


def processes_in(namespace):
    found = []
    for link in Path("/proc").glob("[0-9]*/ns/net"):
        try:
            if str(link.readlink()) == namespace:
                found.append(link)
        except OSError:
            continue
    return found


class Paths(BedTest):
    def setUp(self):
        self.pair = self.bed(2)
        self.pair.launch([*PYTHON, ECHO], [1]).await_output(0, "listening")

    def send(self, address, size=1, patience=30):
        job = self.pair.launch([*PYTHON, SEND, address, str(size), str(patience)], [0])
        return self.finish(job)[0].output.strip()

    def test_each_kind_of_path_carries_its_own_traffic(self):
        for options in ({}, {"family": 6}, {"routed": True}, {"routed": True, "family": 6}):
            with self.subTest(options):
                path = self.pair.add_path(**options)
                self.assertGreater(float(self.send(path.address(1), 100_000)), 0)
                self.assertGreater(path.sent_bytes(0), 100_000)
                self.assertLess(path.sent_bytes(1), 100_000)
        self.assertGreater(float(self.send("host1")), 0)

    def test_a_cut_is_silent_or_resets_until_restored(self):
        path = self.pair.add_path()
        self.assertGreater(float(self.send(path.address(1))), 0)
        path.cut(toward=0)
        self.assertEqual(self.send(path.address(1), patience=0.1), "TimeoutError")
        path.restore()
        path.cut(reset=True)
        self.assertEqual(self.send(path.address(1)), "ConnectionRefusedError")
        path.restore()
        path.lose(100)
        self.assertEqual(self.send(path.address(1), patience=0.1), "TimeoutError")
        path.restore()
        self.assertGreater(float(self.send(path.address(1))), 0)

    def test_a_rate_and_a_delay_are_never_beaten(self):
        shaped = self.pair.add_path(rate="20mbit", congestion="reno", offload=False)
        self.assertGreater(float(self.send(shaped.address(1), 500_000)), 0.15)
        delayed = self.pair.add_path(delay_ms=25)
        self.assertGreater(float(self.send(delayed.address(1))), 0.095)


class Hosts(BedTest):
    def test_hosts_share_no_namespace_and_add_nothing_to_the_machine(self):
        before = socket.if_nameindex()
        bed = self.bed(2)
        bed.add_path()
        links = [f"/proc/self/ns/{kind}" for kind in ("net", "mnt", "ipc", "pid", "uts")]
        seen = [str(Path(link).readlink()) for link in links]
        for outcome in self.finish(bed.launch(["readlink", *links])).values():
            seen += outcome.output.split()
        self.assertEqual(len(set(seen)), 3 * len(links))
        self.assertEqual(socket.if_nameindex(), before)

    def test_the_command_gives_torchruns_variables_and_the_first_failure(self):
        script = "echo $RANK/$WORLD_SIZE $LOCAL_RANK $(uname -n) $MASTER_ADDR; exit $((RANK / 2))"
        words = [sys.executable, "-B", ROOT / "tests/bed", "--layout=1,0,1", "--", "sh", "-c"]
        done = subprocess.run([*words, script], capture_output=True, text=True, check=False)
        expected = ["0/3 0 host1 10.100.0.2", "1/3 0 host0 10.100.0.2", "2/3 1 host1 10.100.0.2"]
        self.assertEqual((sorted(done.stdout.splitlines()), done.returncode), (expected, 1))

    def test_nothing_outlives_a_killed_owner(self):
        script = "setsid sleep 600 & readlink /proc/self/ns/net; sleep 600"
        words = [sys.executable, "-B", ROOT / "tests/bed", "--layout=0", "--", "sh", "-c", script]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as owner:
            namespace = owner.stdout.readline().strip()
            self.assertTrue(processes_in(namespace))
            owner.kill()
        deadline = time.monotonic() + 30
        while processes_in(namespace):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)


if __name__ == "__main__":
    main()
