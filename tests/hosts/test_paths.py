"""Paths that fail in mid-call. The actor checks every element of every result."""

import time

from bed.case import BUILD, main
from bed.watch import await_true
from play import MIB, Play

RATE = "400mbit"
LOOP = f"loop:{2 * MIB}"
MID_CALL_BYTES = 300_000

# Nothing verifies TCP's own checksum on a virtual interface.
CORRUPT = "meta length > 1000 numgen inc mod 20 == 0 @th,4000,16 set 0x5aa5"

# Adds 1 GiB to the whole_bytes of a frame with 100 message_bytes, after a TCP header of 32 bytes.
LENGTHEN = f"@th,{8 * (32 + 24)},32 0x64000000 @th,{8 * (32 + 40)},32 set 0x64000040"


class PathTest(Play):
    def running(self, layout=(0, 1), **settings):
        """A loop of sums that has begun to use both of two paths."""
        bed = self.connected(max(layout) + 1, paths=2, rate=RATE)
        job = self.start(bed, LOOP, layout, **settings)
        for path in bed.paths:
            self.await_traffic(job, [path], MID_CALL_BYTES)
        return job, bed.paths

    def survive(self, index, fault, outage_s=0, layout=(0, 1)):
        job, paths = self.running(layout)
        self.await_traffic(job, [paths[index]], MID_CALL_BYTES)
        fault(paths[index])
        self.await_calls(job, 3)
        time.sleep(outage_s)
        paths[index].restore()
        self.await_traffic(job, [paths[index]], 4 << 20)
        self.end_loop(job)


class Quick(PathTest):
    def test_the_path_that_the_job_met_on_is_black_holed(self):
        self.survive(0, lambda path: path.cut())

    def test_a_path_is_black_holed_in_one_direction(self):
        self.survive(1, lambda path: path.cut(toward=0), layout=(0, 1, 1))

    def test_an_old_kernel_does_not_hide_a_black_hole(self):
        job, paths = self.running(LD_PRELOAD=str(BUILD / "tests/hosts/libold_kernel.so"))
        paths[1].cut()
        await_true(lambda: "verdict path-down" in job.errors(0) + job.errors(1))
        self.await_calls(job, 3)
        self.end_loop(job)

    def test_a_path_is_reset(self):
        self.survive(1, lambda path: path.cut(reset=True))

    def test_a_path_is_slowed_and_recovers(self):
        job, paths = self.running()
        paths[0].shape("2mbit")
        self.await_calls(job, 4)
        self.assertLess(self.shares(job, paths, 3)[0], 0.05)
        paths[0].shape(RATE)
        self.await_traffic(job, [paths[0]], 4 << 20)
        self.end_loop(job)

    def test_all_paths_are_down_for_a_while(self):
        job, paths = self.running()
        paths[0].cut()
        paths[1].cut(reset=True)
        time.sleep(1)
        paths[1].restore()
        self.await_calls(job, 2)
        self.end_loop(job)

    def test_all_paths_are_down_until_the_deadline(self):
        bed = self.connected(paths=2)
        job = self.start(bed, f"barrier pause sum:{MIB}:1000")
        self.await_all(job, "paused")
        for path in bed.paths:
            path.cut()
        began = time.monotonic()
        self.tell(job, 0, 1)
        for rank in (0, 1):
            failed = self.assert_fail(job, [rank], "deadline", f"rank {1 - rank}")
            self.assertGreaterEqual(failed - began, 1)

    def test_an_idle_connection_does_not_hide_that_a_rank_cannot_be_reached(self):
        """Rank 2 watches rank 0, and without heartbeats has never sent it anything."""
        bed = self.connected()
        scripts = {2: f"pause send:{MIB}:0"}
        settings = {"PLAIT_DIAGNOSIS": "0", "PLAIT_TIMEOUT": "3s", "PLAIT_DEBUG": "info"}
        job = self.start(bed, "pause", [0, 1, 1], odd=scripts, **settings)
        self.await_all(job, "paused")
        while "is a lookout" not in job.errors(2) and job.ranks[2].poll() is None:
            time.sleep(0.005)
        bed.paths[0].cut()
        self.tell(job, 2)
        self.assert_fail(job, [2], "deadline", r"10\.100\.0\.1:\d+ .*no answer")

    def test_what_arrives_after_a_call_has_failed_leaves_its_buffer_alone(self):
        bed = self.connected(rate="100mbit")
        scripts = {0: f"pause broadcast:{8 * MIB}:0", 1: f"pause give-up:{8 * MIB}:300"}
        job = self.start(bed, "", odd=scripts)
        self.await_all(job, "paused")
        self.tell(job, 0)
        self.await_traffic(job, bed.paths, MID_CALL_BYTES)
        self.tell(job, 1)
        job.await_output(1, "gave up")
        self.assert_fail(job, [0], "deadline")
        self.tell(job, 1)
        self.assert_fail(job, [1], "deadline")

    def test_a_damaged_length_fails_the_job_and_overruns_nothing(self):
        bed = self.connected()
        scripts = {0: "barrier pause send:25:1 barrier", 1: f"barrier send:{MIB}:0"}
        job = self.start(bed, "", odd=scripts)
        job.await_output(0, "paused")
        bed.paths[0].on_arrival(LENGTHEN, toward=1)
        self.tell(job, 0)
        self.assert_fail(job, [0, 1], "system", "from rank 0 was damaged", "PLAIT_CHECKSUM=1")

    def test_a_checksum_catches_what_tcp_lets_through(self):
        job, paths = self.running(PLAIT_CHECKSUM="1")
        paths[1].on_arrival(CORRUPT)
        self.await_calls(job, 4)
        paths[1].restore()
        self.end_loop(job)


class Slow(PathTest):
    def test_without_a_checksum_the_corruption_would_show(self):
        job, paths = self.running()
        paths[1].on_arrival(CORRUPT)
        outcomes = self.finish(job, status=None).values()
        self.assertTrue(any("wrong: element" in outcome.output for outcome in outcomes))

    def test_a_path_returns_a_minute_later(self):
        self.survive(1, lambda path: path.cut(), outage_s=60)

    def test_either_path_fails_in_either_direction_among_three_hosts(self):
        for index in (0, 1):
            for toward in (0, 2):
                for reset in (False, True):
                    with self.subTest(path=index, toward=toward, reset=reset):
                        self.survive(
                            index,
                            lambda path, toward=toward, reset=reset: path.cut(toward, reset),
                            layout=(0, 1, 2, 0, 1),
                        )

    def test_paths_fail_in_turn(self):
        job, paths = self.running((0, 1, 0, 1))
        for turn in range(12):
            paths[turn % 2].cut(reset=turn % 3 == 0)
            self.await_calls(job, 2)
            paths[turn % 2].restore()
        self.end_loop(job)

    def test_an_interface_goes_down_and_comes_up(self):
        bed = self.connected(paths=2, rate=RATE)
        job = self.start(bed, LOOP)
        self.await_traffic(job, [bed.paths[1]], MID_CALL_BYTES)
        bed.hosts[0].ip("link set eth1 down")
        self.await_calls(job, 3)
        bed.hosts[0].ip("link set eth1 up", "route replace 10.101.0.0/24 dev eth1")
        self.await_traffic(job, [bed.paths[1]], 4 << 20)
        self.end_loop(job)

    def test_a_path_that_is_down_at_the_start_is_used_later(self):
        bed = self.connected(paths=2, rate=RATE)
        bed.paths[1].cut()
        job = self.start(bed, LOOP)
        self.await_calls(job, 10)
        bed.paths[1].restore()
        self.await_traffic(job, [bed.paths[1]], 4 << 20)
        self.end_loop(job)

    def test_one_path_loses_packets_and_the_other_is_long(self):
        bed = self.bed(2)
        bed.add_path(rate=RATE, offload=False).lose(1)
        bed.add_path(rate=RATE, delay_ms=50)
        job = self.start(bed, LOOP, [0, 1, 1])
        self.await_calls(job, 10)
        self.end_loop(job)


if __name__ == "__main__":
    main()
