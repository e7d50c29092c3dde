"""Calls across hosts, and ranks that disagree, die, abort, stay away or leave early."""

import signal
import time

from bed.case import main
from play import MIB, Play, is_sanitized

# Uneven and interleaved. Rank 2 has a neighbour on its host; rank 4 is alone.
LAYOUT = [0, 1, 0, 1, 2]
RANKS = range(len(LAYOUT))
NEWS_S = 5 if is_sanitized() else 1


def all_but(*excluded):
    return [rank for rank in RANKS if rank not in excluded]


class OnThreeHosts(Play):
    def setUp(self):
        self.hosts = self.connected(3)

    def play(self, script, odd=None, **options):
        return self.start(self.hosts, script, LAYOUT, odd=odd, **options)


class Faults(OnThreeHosts):
    def test_a_mismatch_names_the_odd_rank(self):
        cases = [
            (2, "sum:1000", "sum:998", "count"),
            (4, "sum:1000", "float-sum:1000", "type"),
            (0, f"sum:{MIB}", "sum:1", "count"),
            (3, "sum:10", "barrier", "barrier"),
            (4, "broadcast:10:0", "broadcast:10:4", "root"),
        ]
        for odd, usual, other, field in cases:
            with self.subTest(odd=odd, other=other):
                job = self.play(f"barrier {usual} barrier", {odd: f"barrier {other} barrier"})
                self.assert_fail(job, RANKS, "differ", rf"rank {odd} called", field)

    def test_a_receive_that_is_shorter_than_its_send(self):
        job = self.play("barrier", {0: "send:1000:4 barrier", 4: "recv:998:0 barrier"})
        self.assert_fail(job, RANKS, "differ", "1000", "998")

    def test_a_killed_rank_is_named_to_all(self):
        for victim, count in ((0, 1), (2, MIB), (4, MIB)):
            with self.subTest(victim=victim):
                job = self.play(f"loop:{count}")
                self.await_calls(job, 2)
                killed = time.monotonic()
                job.ranks[victim].kill()
                known = self.assert_fail(job, all_but(victim), "gone", rf"rank {victim}\b")
                self.assertLess(known - killed, NEWS_S)

    def test_a_rank_that_is_killed_before_it_has_sent_anything(self):
        job = self.play("sum:1", {4: "pause"})
        self.await_all(job, "joined")
        killed = time.monotonic()
        job.ranks[4].kill()
        known = self.assert_fail(job, all_but(4), "gone", r"rank 4\b")
        self.assertLess(known - killed, NEWS_S)

    def test_abort_from_another_thread_while_a_peer_is_stopped(self):
        job = self.play("barrier sum:1", {1: "barrier sum-until-abort:1", 4: "barrier pause"})
        self.await_all(job, "did barrier")
        job.ranks[4].send_signal(signal.SIGSTOP)
        aborted = time.monotonic()
        self.tell(job, 1)
        known = self.assert_fail(job, all_but(4), "abort", "rank 1 aborted")
        self.assertLess(known - aborted, NEWS_S)

    def test_a_rank_that_does_not_come_to_a_call(self):
        job = self.play("barrier sum:1:700", {3: "barrier pause barrier"})
        self.assert_fail(job, all_but(3), "deadline", r"rank 3 did not arrive")
        self.tell(job, 3)
        self.assert_fail(job, [3], "deadline", r"rank 3 did not arrive")

    def test_a_rank_that_never_starts(self):
        job = self.play("barrier", absent=[3], PLAIT_TIMEOUT="3s" if is_sanitized() else "1s")
        self.assert_fail(job, all_but(3), "deadline", r"rank 3\b")

    def test_a_rank_that_leaves_before_a_call_that_needs_it(self):
        for ending in ("", "quit"):
            with self.subTest(ending):
                job = self.play("barrier sum:1", {4: f"barrier {ending}"})
                self.assert_fail(job, all_but(4), "gone", r"rank 4\b")


class EarlyEnds(OnThreeHosts):
    def test_the_others_go_on_without_a_rank_that_has_finished(self):
        for ending in ("", "quit"):
            with self.subTest(ending):
                scripts = {1: f"sum:{MIB} pause send:{MIB}:4", 4: f"sum:{MIB} pause recv:{MIB}:1"}
                job = self.play(f"sum:{MIB} {ending}", scripts)
                for rank in all_but(1, 4):
                    job.ranks[rank].wait(60)
                time.sleep(0.2)
                self.tell(job, 1, 4)
                self.succeed(job)

    def test_a_rank_that_destroys_and_exits_at_once_does_not_look_killed(self):
        bed = self.connected(8)
        others = [rank for rank in range(1, 8) if rank != 5]
        scripts = {0: "barrier pause " + " ".join(f"send:1:{rank}" for rank in others)}
        scripts[5] = "pause barrier leave-and-vanish"
        job = self.start(bed, "barrier recv:1:0", odd=scripts)
        job.await_output(5, "paused")
        time.sleep(0.3)  # For other hosts to begin to watch it.
        self.tell(job, 5)
        job.ranks[5].wait(60)
        time.sleep(0.5)
        self.tell(job, 0)
        self.succeed(job)

    def test_what_a_failed_communicator_could_not_send_holds_up_no_other(self):
        scripts = {
            0: "split:0 swap barrier pause send:1:2 abort-and-leave barrier",
            1: "split:0 swap barrier pause abort-and-leave barrier",
            2: "split:1 swap barrier pause",
        }
        job = self.start(self.hosts, "", odd=scripts, PLAIT_TIMEOUT="10m")
        self.await_all(job, "paused")
        self.hosts.paths[0].cut(toward=2)
        self.tell(job, 0)
        job.await_output(0, "did send")
        self.tell(job, 1)
        for rank in (0, 1):
            self.assertEqual(job.ranks[rank].wait(60), 0, job.transcript())

    def test_what_a_rank_sent_arrives_after_its_end(self):
        self.hosts.paths[0].shape("200mbit")
        for ending in ("", "quit"):
            with self.subTest(ending):
                self.succeed(self.play(f"broadcast:{MIB}:4 {ending}"))


class Calls(OnThreeHosts):
    def test_splits_within_hosts_and_across_them(self):
        def script(rank):
            within = f"split:{LAYOUT[rank]} sum:{MIB} leave"
            across = f"split:{rank // 2}:{-rank} sum:{MIB} split:0 sum:3 leave leave"
            return f"{within} {across} sum:5"

        job = self.play("", {rank: script(rank) for rank in RANKS})
        self.succeed(job)
        places = [line for line in job.output(2).splitlines() if line.startswith("rank ")]
        self.assertEqual(places, ["rank 1 of 2"] * 3)

    def test_a_split_within_a_host_needs_no_network(self):
        scripts = {rank: f"split:{LAYOUT[rank]} pause sum:{MIB} pause leave" for rank in RANKS}
        job = self.play("", scripts)
        self.await_all(job, "paused")
        self.hosts.paths[0].cut()
        self.tell(job, *RANKS)
        self.await_all(job, "did sum")
        self.hosts.paths[0].restore()
        self.tell(job, *RANKS)
        self.finish(job)

    def test_a_receive_from_any_peer_takes_near_and_far_ones(self):
        job = self.play(f"send:{MIB}:2 barrier", {2: f"recv:{MIB}:-1 " * 4 + "barrier"})
        self.succeed(job)
        senders = sorted(line for line in job.output(2).splitlines() if line.startswith("from "))
        self.assertEqual(senders, [f"from {rank}" for rank in all_but(2)])

    def test_requests_progress_while_their_ranks_do_something_else(self):
        job = self.play(f"requests:{MIB}:4", {4: f"sum:{MIB} " * 4})
        self.assertEqual(job.ranks[4].wait(60), 0, job.transcript())
        self.tell(job, *all_but(4))
        self.succeed(job)

    def test_pending_requests_learn_of_a_death(self):
        job = self.play(f"requests:{MIB}:4", {4: "pause"})
        for rank in all_but(4):
            job.await_output(rank, "pending")
        job.ranks[4].kill()
        self.tell(job, *all_but(4))
        self.assert_fail(job, all_but(4), "gone", r"rank 4\b")


if __name__ == "__main__":
    main()
