"""Jobs across hosts that lose ranks, hosts and the network, and go on."""

import random
import signal
import time

from bed.case import BUILD, main
from play import MIB, Play

SURVIVOR = BUILD / "tests/hosts/survivor"


def members(ranks):
    return f"members {' '.join(map(str, ranks))}."


def isolate(path, hosts, others, packets=""):
    for one, other in ((hosts, others), (others, hosts)):
        sources = ", ".join(path.address(host) for host in other)
        for host in one:
            path.on_arrival(f"ip saddr {{ {sources} }} {packets} drop", host)


class Recovery(Play):
    def begin(self, layout, count=MIB // 4, **settings):
        self.hosts = self.connected(max(layout) + 1)
        self.job = self.hosts.launch([SURVIVOR, str(count)], layout, settings)
        self.await_members(range(len(layout)))

    def await_members(self, ranks):
        for rank in ranks:
            self.job.await_output(rank, members(ranks))

    def kill(self, *ranks):
        for rank in ranks:
            self.job.ranks[rank].kill()

    def end(self, ranks):
        self.await_members(ranks)
        self.tell(self.job, ranks[0])
        for rank in ranks:
            self.assertEqual(self.job.ranks[rank].wait(60), 0, self.job.transcript())
        self.assertNotIn("Sanitizer:", self.job.transcript())

    def assert_never_went_on(self, *ranks):
        for rank in ranks:
            self.assertEqual(self.job.output(rank).count("members"), 1, self.job.transcript())


class Quick(Recovery):
    def test_ranks_are_killed_one_by_one_down_to_the_last(self):
        self.begin([0, 1, 0, 1, 2])
        ranks = [0, 1, 2, 3, 4]
        for victim in (0, 4, 1, 2):
            self.kill(victim)
            ranks.remove(victim)
            self.await_members(ranks)
        self.end(ranks)

    def test_a_minority_goes_on_when_all_the_ranks_of_the_other_hosts_are_killed(self):
        self.begin([0, 0, 1, 1, 2])
        self.kill(0, 1, 2, 3)
        self.end([4])

    def test_a_rank_is_killed_while_the_others_recover(self):
        self.begin([0, 1, 2, 0, 1, 2])
        self.kill(5)
        time.sleep(0.3)
        self.kill(0)
        self.end([1, 2, 3, 4])

    def test_one_side_of_a_partition_goes_on_and_the_other_learns_of_it(self):
        self.begin([0, 1, 0, 1], PLAIT_TIMEOUT="2s")
        self.hosts.paths[0].cut()
        self.await_members([0, 2])
        self.hosts.paths[0].restore()
        self.assert_fail(self.job, [1, 3], "left out")
        self.assert_never_went_on(1, 3)
        self.end([0, 2])


class Slow(Recovery):
    def test_the_host_of_rank_0_goes_silent(self):
        self.begin([0, 0, 1, 1, 2, 2])
        isolate(self.hosts.paths[0], [0], [1, 2])
        self.await_members([2, 3, 4, 5])
        self.hosts.paths[0].restore()
        self.assert_fail(self.job, [0, 1], "left out")
        self.assert_never_went_on(0, 1)
        self.end([2, 3, 4, 5])

    def test_of_two_hosts_that_reach_only_a_third_one_is_left_out(self):
        for one, other, lost in ((0, 2, [4, 5]), (1, 2, [4, 5]), (0, 1, [2, 3])):
            with self.subTest(one=one, other=other):
                self.begin([0, 0, 1, 1, 2, 2])
                isolate(self.hosts.paths[0], [one], [other])
                self.assert_fail(self.job, lost, "left out")
                self.end([rank for rank in range(6) if rank not in lost])

    def cut_and_kill_the_last(self, layout, one, others, **settings):
        """The shrink begins long before the cut can have a verdict."""
        self.begin(layout, **settings)
        isolate(self.hosts.paths[0], [one], others)
        self.kill(len(layout) - 1)

    def test_a_cut_that_has_no_verdict_yet_does_not_hold_up_a_shrink(self):
        """Of six hosts, those three apart are no neighbours. The lesser side goes."""
        for layout, one, others, lost in (
            ([0, 0, 1, 1, 2, 2, 1], 0, [2], [4, 5]),
            ([0, 1, 2, 3, 4, 5, 1], 0, [3], [3]),
            ([0, 1, 2, 3, 3], 0, [1, 2], [0]),
        ):
            with self.subTest(layout=layout):
                self.cut_and_kill_the_last(layout, one, others)
                self.assert_fail(self.job, lost, "left out")
                self.end([rank for rank in range(len(layout) - 1) if rank not in lost])

    def test_a_cut_does_not_hold_up_a_shrink_without_diagnosis(self):
        self.cut_and_kill_the_last([0, 0, 1, 1, 2, 2, 1], 0, [2], PLAIT_DIAGNOSIS="0")
        self.assert_fail(self.job, [4, 5], "left out")
        self.end([0, 1, 2, 3])

    def test_a_cut_that_heals_during_a_shrink_costs_no_rank(self):
        self.cut_and_kill_the_last([0, 1, 2, 1], 0, [2])
        time.sleep(3)
        self.hosts.paths[0].restore()
        self.end([0, 1, 2])

    def test_a_process_that_is_slow_to_greet_is_not_taken_for_cut_off(self):
        """Two hosts take each other's calls, and hear nothing for longer than a cut lasts."""
        self.begin([0, 1, 2, 1])
        isolate(self.hosts.paths[0], [0], [2], "tcp flags & psh == psh")
        self.kill(3)
        time.sleep(16)
        self.hosts.paths[0].restore()
        self.end([0, 1, 2])

    def test_an_outage_during_a_shrink_is_not_taken_for_cuts(self):
        """The cut holds the shrink in its set-up, with everybody's votes cast."""
        self.cut_and_kill_the_last([0, 1, 2, 1], 0, [2])
        time.sleep(2.5)
        self.hosts.paths[0].cut()
        time.sleep(7)
        self.assertEqual([self.job.ranks[rank].poll() for rank in range(3)], [None] * 3)
        self.hosts.paths[0].restore()
        self.end([0, 1, 2])

    def test_nobody_goes_on_without_a_quorum(self):
        self.begin([0, 1, 2], PLAIT_TIMEOUT="2s")
        self.hosts.paths[0].cut()
        self.assert_fail(self.job, [0, 1, 2], "deadline", "has no quorum without ranks")
        self.assert_never_went_on(0, 1, 2)

    def test_a_frozen_rank_wakes_while_the_others_run(self):
        self.begin([0, 1, 0, 1, 2])
        self.job.ranks[4].send_signal(signal.SIGSTOP)
        self.await_members([0, 1, 2, 3])
        self.job.ranks[4].send_signal(signal.SIGCONT)
        self.assert_fail(self.job, [4], "left out", "ranks 0-3 went on without it")
        self.end([0, 1, 2, 3])

    def test_a_rank_that_was_left_out_does_not_take_over_when_the_others_have_ended(self):
        for layout, fault in (([0, 0, 0], "freeze"), ([0, 0, 1], "freeze"), ([0, 0, 1], "cut")):
            with self.subTest(layout=layout, fault=fault):
                self.begin(layout, PLAIT_TIMEOUT="3s")
                if fault == "cut":
                    self.hosts.paths[0].cut()
                else:
                    self.job.ranks[2].send_signal(signal.SIGSTOP)
                self.await_members([0, 1])
                self.kill(0, 1)
                time.sleep(0.2)
                self.hosts.paths[0].restore()
                self.job.ranks[2].send_signal(signal.SIGCONT)
                self.assert_fail(self.job, [2], "left out|deadline")
                self.assert_never_went_on(2)

    def test_silence_after_an_orderly_close_proves_nothing(self):
        """To rank 1 this looks as if rank 0 had closed a connection, and had then been cut off."""
        self.begin([0, 1])
        time.sleep(1)
        self.hosts.paths[0].on_arrival("tcp flags == syn drop")
        self.kill(0)
        self.assert_fail(self.job, [1], "left out", "rank 0 may have gone on without it")
        self.assert_never_went_on(1)

    def test_proof_counts_again_once_a_silence_is_over(self):
        self.begin([0, 1])
        self.job.ranks[1].send_signal(signal.SIGSTOP)
        time.sleep(3.5)
        self.job.ranks[1].send_signal(signal.SIGCONT)
        time.sleep(2.5)
        self.kill(0)
        self.end([1])

    def test_ranks_are_killed_at_random_moments(self):
        for seed in range(4):
            with self.subTest(seed=seed):
                draw = random.Random(seed)
                self.begin([draw.randrange(3) for _ in range(13)] + [0, 1, 2], count=1000)
                ranks = list(range(16))
                while len(ranks) > 4:
                    for _ in range(draw.choice((1, 2)) if len(ranks) > 8 else 1):
                        self.kill(ranks.pop(draw.choice((0, draw.randrange(len(ranks))))))
                        time.sleep(draw.uniform(0.15, 0.45))
                    self.await_members(ranks)
                self.end(ranks)


if __name__ == "__main__":
    main()
