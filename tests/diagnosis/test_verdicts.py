"""What a live job says when it stalls. How soon it does is for campaign.py to measure."""

import os
import signal
import time
from pathlib import Path

import campaign
from bed.case import BedTest, main
from training import COLUMN, PLAIT, ROW, WORLD, Training, Verdict

LAYOUT = [0, 0, 0, 1, 1, 1]


class Stalls(BedTest):
    def train(self, layout=LAYOUT, settings=None, paths=1, **script):
        self.hosts = self.bed(max(layout) + 1)
        for _ in range(paths):
            self.hosts.add_path()
        script = {"width": 3, "sleep_ms": 10, "step": 3, **script}
        training = Training(self.hosts, layout, settings, **script)
        self.addCleanup(training.close)
        return training

    def expect(self, training, condition):
        self.assertTrue(training.await_that(condition), training.transcript())

    def assert_named(self, training, verdicts, kind, rank):
        self.assertNotIn("Sanitizer:", training.transcript())
        named = [verdict and (verdict.kind, verdict.rank) for verdict in verdicts]
        self.assertEqual(set(named), {(kind, rank)}, training.transcript())

    def assert_one_verdict(self, training, kind, rank):
        self.assert_named(training, training.verdicts(), kind, rank)
        self.assertEqual(len(training.verdicts()), 1, training.transcript())

    def assert_ends_well(self, training):
        statuses = {outcome.status for outcome in training.end().values()}
        self.assertEqual(statuses, {0}, training.transcript())

    def errors(self, training, count):
        self.expect(training, lambda: len(training.events("error")) >= count)
        return [Verdict.within(text) for _, text in training.events("error")]


class Deadlines(Stalls):
    def test_every_error_names_the_cause_through_other_groups(self):
        training = self.train(
            settings={"PLAIT_TIMEOUT": "5s"}, fault="dawdle", victim=4, late_ms=60_000, position=ROW
        )
        self.assert_named(training, self.errors(training, 5), "absent", 4)
        self.assert_one_verdict(training, "absent", 4)
        self.assert_named(training, [training.explain(), training.explain("--afresh")], "absent", 4)
        self.assertEqual(training.excluded_hosts(), [])

    def test_a_rank_whose_deadline_came_first_is_not_blamed_by_those_that_wait_for_it(self):
        training = self.train(
            settings=lambda rank: {
                "PLAIT_TIMEOUT": {0: "5.8s", 1: "5.8s", 2: "9s"}.get(rank, "5s")
            },
            fault="dawdle",
            victim=4,
            late_ms=60_000,
            position=ROW,
            linger_ms=60_000,
        )
        self.assert_named(training, self.errors(training, 5), "absent", 4)
        self.assert_one_verdict(training, "absent", 4)

    def test_a_death_is_told_once_though_it_ends_other_groups(self):
        training = self.train(fault="kill", victim=0, position=COLUMN)
        self.assert_named(training, self.errors(training, 5), "dead", 0)
        self.assert_one_verdict(training, "dead", 0)
        self.assertEqual((training.records / "exclude.txt").read_text().strip(), "host0")


class Warnings(Stalls):
    def test_a_job_goes_on_when_its_frozen_rank_does(self):
        training = self.train(fault="stop", victim=0)
        self.expect(training, lambda: len(training.events("verdict")) == 5)
        training.job.ranks[0].send_signal(signal.SIGCONT)
        training.await_steps(10)
        self.assert_ends_well(training)
        self.assert_one_verdict(training, "frozen", 0)

    def test_a_path_that_returns_is_told_of(self):
        training = self.train(paths=2, count=1 << 20)
        training.await_steps(5)
        self.hosts.paths[0].cut()
        self.expect(training, training.verdicts)
        self.hosts.paths[0].restore()
        self.expect(training, lambda: "is back, after" in "".join(training.warnings()))
        self.assert_ends_well(training)
        self.assertEqual([verdict.kind for verdict in training.verdicts()], ["path-down"])


class Campaign(BedTest):
    def test_a_fault_of_each_kind_but_the_slowest(self):
        self.bed(1)
        seeds = [seed for seed, kind in enumerate(campaign.KINDS) if kind != "absent"]
        for result in campaign.run_all(seeds, 4):
            with self.subTest(result.plan.kind):
                self.assertEqual(result.complaints, [], result.transcript)


class Slow(Stalls):
    def test_a_long_checkpoint_gets_one_warning_and_ends_no_job(self):
        training = self.train(fault="dawdle", victim=0, late_ms=45_000)
        self.expect(training, training.verdicts)
        training.await_steps(10)
        self.assert_ends_well(training)
        self.assert_one_verdict(training, "absent", 0)
        self.assertIn("rank 0 is alive, and its last call", training.verdicts()[0].text)

    def test_a_card_that_stays_down_hides_no_other(self):
        training = self.train([0, 1, 2, 3], paths=2, width=2, count=1 << 20, sleep_ms=100)
        training.await_steps(10)
        self.hosts.paths[0].cut(toward=0)
        self.expect(training, training.verdicts)
        time.sleep(65)
        self.assertEqual(len(training.verdicts()), 1, training.transcript())
        self.hosts.paths[0].cut(toward=2)
        self.expect(training, lambda: len(training.verdicts()) > 1)
        self.assert_ends_well(training)
        self.assertEqual([verdict.kind for verdict in training.verdicts()], ["path-down"] * 2)
        self.assertTrue(any("rank 2 (" in verdict.text for verdict in training.verdicts()))

    def test_a_job_that_is_suspended_as_a_whole_blames_nobody(self):
        training = self.train()
        training.await_steps(3)
        for number in (signal.SIGSTOP, signal.SIGCONT):
            for process in training.job.ranks.values():
                process.send_signal(number)
            time.sleep(30 if number == signal.SIGSTOP else 0)
        training.await_steps(200)
        self.assert_ends_well(training)
        self.assertEqual(training.warnings(), [])

    def test_a_job_that_polls_for_a_rare_message_is_not_stalled(self):
        training = self.train(listens=1, polls=1)
        training.await_steps(3)
        time.sleep(9)
        self.assertEqual(training.warnings(), [])

    def abort_with_a_rank_stopped(self, training, rank):
        training.job.ranks[rank].send_signal(signal.SIGSTOP)
        time.sleep(2)
        training.job.ranks[1].send_signal(signal.SIGUSR1)
        return self.errors(training, 1)[0]

    def test_an_abort_carries_the_warning_that_stands(self):
        training = self.train(fault="stop", victim=0, position=WORLD, watchdog=1)
        self.expect(training, training.verdicts)
        self.assert_named(training, [self.abort_with_a_rank_stopped(training, 0)], "frozen", 0)

    def test_an_abort_carries_no_warning_whose_trouble_has_passed(self):
        training = self.train([0, 0, 1], fault="stop", victim=0, watchdog=1)
        self.expect(training, training.verdicts)
        training.job.ranks[0].send_signal(signal.SIGCONT)
        training.await_steps(50)
        carried = self.abort_with_a_rank_stopped(training, 2)
        self.assertNotEqual(carried and carried.rank, 0, training.transcript())

    def test_a_second_rank_freezes_while_the_first_is_frozen(self):
        training = self.train(fault="stop", victim=0)
        self.expect(training, training.verdicts)
        training.job.ranks[2].send_signal(signal.SIGSTOP)
        self.expect(training, lambda: len(training.verdicts()) > 1)
        time.sleep(8)
        named = sorted((verdict.kind, verdict.rank) for verdict in training.verdicts())
        self.assertEqual(named, [("frozen", 0), ("frozen", 2)])
        self.assertIn("ranks 0,2 still exist", "".join(training.warnings()))

    def test_a_frozen_rank_does_not_use_up_the_descriptors_of_others(self):
        training = self.train([0, 0, 0], fault="stop", victim=0)
        self.expect(training, training.verdicts)
        folders = [Path(f"/proc/{training.job.ranks[rank].pid}/fd") for rank in (1, 2)]
        counts = []
        for _ in range(12):
            self.hosts.hosts[0].sh(f"{PLAIT} status || true")
            time.sleep(1.2)
            counts.append(min(len(list(folder.iterdir())) for folder in folders))
        self.assertLess(min(counts[-4:]), counts[0] + 4, counts)

    def test_diagnosis_can_be_switched_off(self):
        training = self.train(settings={"PLAIT_DIAGNOSIS": "0"}, fault="stop", victim=1)
        training.job.await_output(1, "fault at ")
        time.sleep(10)
        training.job.ranks[1].send_signal(signal.SIGCONT)
        self.assert_ends_well(training)
        self.assertEqual(training.warnings(), [])

    def test_ranks_that_wait_leave_the_cores_alone(self):
        training = self.train(fault="dawdle", victim=0, late_ms=60_000)
        training.job.await_output(0, "fault at ")
        time.sleep(1)
        before = [processor_seconds(process.pid) for process in training.job.ranks.values()]
        time.sleep(10)
        for process, earlier in zip(training.job.ranks.values(), before, strict=True):
            self.assertLess(processor_seconds(process.pid) - earlier, 0.02 * 10)


def processor_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    main()
