"""Jobs that drive the plugin as NCCL's proxy does, and check every byte, while things fail."""

import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from bed.case import BUILD, BedTest, main

HERE = Path(__file__).resolve().parent
PROXY = BUILD / "tests/nccl/net/net_proxy"
MB = 1_000_000
RATE = "800mbit"
REMOTE_ERROR = 16

# With sends of all lengths, some of them longer than a message of the link.
VARIED = ["varied=1", "bytes=1200000", "depth=4", "steps=6"]


class PluginTest(BedTest):
    def setUp(self):
        self.net = self.bed(2)
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = folder.name
        self.variables = {}

    def launch(self, *options, networks=(), layout=(0, 1), through=(), **settings):
        env = self.variables | {f"PLAIT_{name}": str(value) for name, value in settings.items()}
        env["LD_LIBRARY_PATH"] = str(BUILD / "lib")

        def words(rank):
            return [*through, PROXY, self.folder, networks[rank] if networks else "plait", *options]

        self.job = self.net.launch(words if networks else words(0), layout=layout, env=env)

    def until(self, condition, what):
        deadline = time.monotonic() + 60
        while not condition():
            has_ended = any(rank.poll() is not None for rank in self.job.ranks.values())
            if has_ended or time.monotonic() > deadline:
                self.fail(f"waited in vain until {what}{self.job.transcript()}")
            time.sleep(0.01)

    def flows(self):
        """Waits for a round that has begun after this call."""
        goal = self.job.output(0).count("\n") + 2
        self.until(lambda: self.job.output(0).count("\n") >= goal, "operations end")

    def carries(self, path):
        """More than the padding of a trial."""
        goal = path.sent_bytes(0) + 8 * MB
        self.until(lambda: path.sent_bytes(0) >= goal, f"{path.name} carries data")

    def warns(self, text):
        self.until(lambda: text in self.job.errors(0), f"rank 0 prints {text!r}")

    def stop(self):
        self.job.tell("")
        return self.finish(self.job)


class Everywhere(PluginTest):
    """In the sanitized builds too."""

    def test_threads_make_use_and_destroy_many_shared_connections_in_silence(self):
        self.net.add_path()
        self.net.add_path(family=6)
        many = ["threads=3", "lives=2", "connections=4", "tags=3", "depth=32", "steps=34"]
        self.launch(*many, "varied=1", "bytes=3000", "milliseconds=0", layout=(0, 1, 1))
        outcomes = self.finish(self.job).values()
        self.assertEqual([outcome.errors for outcome in outcomes], [""] * 3)
        self.assertEqual([outcome.output.count("operations 1 ") for outcome in outcomes], [2] * 3)

    def test_paths_fail_and_return_and_nothing_is_lost(self):
        first, second = self.net.add_path(rate=RATE), self.net.add_path(rate=RATE, routed=True)
        self.launch(*VARIED)
        self.carries(first)
        self.carries(second)
        first.cut()
        self.flows()
        self.warns("NCCL's path from 10.100.0.1 on eth0 to 10.100.0.2 is down")
        first.restore()
        self.warns("NCCL's path from 10.100.0.1 on eth0 to 10.100.0.2 is back")
        second.cut(reset=True)
        self.flows()
        self.stop()

    def test_a_peer_that_is_killed_is_named(self):
        self.net.add_path()
        self.launch(*VARIED)
        self.flows()
        self.job.ranks[1].kill()
        survivor = self.finish(self.job, None)[0]
        self.assertEqual(survivor.status, REMOTE_ERROR)
        self.assertRegex(survivor.errors, r"cannot .* process \d+ on host1, which has died")


class Optimised(PluginTest):
    def test_a_relay_kills_connections_in_mid_transfer(self):
        detour = BUILD / "lib/libnet_detour.so"
        relay = [sys.executable, "-B", HERE / "relay.py", detour, "--"]
        life = ["lives=8", "milliseconds=0"]
        self.launch(
            *VARIED,
            *life,
            layout=[0],
            through=[*relay, BUILD / "bin/plait", "run", "-n", "2", "--"],
        )
        self.assertIn("relay: 8 of 8 kills", self.finish(self.job)[0].output)

    def test_ranks_with_the_oldest_and_the_newest_interface_work_together(self):
        if not os.path.exists(os.environ["LIBRARY_OF_NCCL"]):
            self.skipTest("it needs NVIDIA's library; see NCCL_HEADERS")
        self.net.add_path()
        self.launch(*VARIED, "tags=8", networks=("plait-v8", "plait-v12"))
        self.flows()
        self.stop()

    def test_a_path_that_the_handle_has_no_room_for_is_found(self):
        for _ in range(5):
            self.net.add_path(family=6, rate=RATE)
        left_out = self.net.add_path(family=6, rate=RATE)
        self.launch(*VARIED)
        self.carries(left_out)
        self.stop()

    def test_data_goes_over_ucx_and_outlives_one_of_its_paths(self):
        first, second = self.net.add_path(rate=RATE), self.net.add_path(rate=RATE)
        self.launch(*VARIED, UCX="tcp")
        self.carries(first)
        self.carries(second)
        first.cut()
        self.flows()
        self.warns("on ucx-eth0 to 10.100.0.2 is down")
        self.stop()

    def test_corruption_reaches_no_buffer_with_checksums(self):
        path = self.net.add_path()
        self.launch(*VARIED, CHECKSUM=1)
        self.flows()
        path.on_arrival(
            "meta l4proto tcp meta length > 800 numgen random mod 300 == 0 "
            "@th,5600,32 set 0xdeadbeef"
        )
        self.warns("corrupt data")
        self.flows()
        self.stop()

    def test_a_peer_that_never_answers_is_an_error_that_lists_what_was_tried(self):
        self.net.add_path().cut(reset=True)
        self.launch(TIMEOUT="300ms")
        errors = self.finish(self.job, REMOTE_ERROR)[0].errors
        self.assertRegex(errors, r"PLAIT_TIMEOUT has passed.*10\.100\.0\.2.*Connection refused")

    def test_a_bad_setting_is_named(self):
        self.launch(layout=[0], SOCKET_IFNAME="nothing")
        errors = self.finish(self.job, 1)[0].errors
        self.assertRegex(errors, 'NCCL cannot use Plait\'s network: .*"nothing"')


class Slow(PluginTest):
    def test_a_job_outlives_the_loss_of_all_paths_but_not_for_ever(self):
        path = self.net.add_path(rate=RATE)
        self.launch(*VARIED, TIMEOUT="13s")
        self.flows()
        path.cut()
        # A rank that had no data on the way takes longer to notice.
        warning = "NCCL is waiting, since process"
        self.until(lambda: warning in self.job.errors(0) + self.job.errors(1), "a rank warns")
        path.restore()
        self.flows()
        path.cut()
        errors = self.finish(self.job, REMOTE_ERROR)[0].errors
        self.assertRegex(errors, r"PLAIT_TIMEOUT has passed.* on host1 .*no answer")

    def test_a_stopped_peer_is_waited_for(self):
        self.net.add_path(rate=RATE)
        self.launch(*VARIED, TIMEOUT="1s")
        self.flows()
        self.job.ranks[1].send_signal(signal.SIGSTOP)
        time.sleep(4)
        self.job.ranks[1].send_signal(signal.SIGCONT)
        self.flows()
        self.assertEqual([outcome.errors for outcome in self.stop().values()], ["", ""])


if __name__ == "__main__":
    main()
