"""Many real ranks on the test bed, and whether the simulator predicts what they do."""

from bed.case import BUILD, BedTest, main

from scale.crowd import Crowd
from scale.simulation import Simulation

MIB = 1 << 20

# A rank whose wait lasts asks for a report, which is the more likely the busier the machine is.
LETTERS_A_SECOND = 10
LETTER_BYTES = 8000


class Crowded(BedTest):
    def crowd(self, ranks, hosts, **settings):
        bed = self.bed(hosts)
        bed.add_path()
        return Crowd(bed, BUILD, ranks, **settings)

    def assert_verdicts(self, crowd, *starts):
        """On a few cores a bid takes a second to cross this many ranks, so a line may repeat."""
        lines = crowd.warnings()
        found = {line.partition(" (")[0] for line in lines}
        self.assertEqual(found, {f"plait: verdict {start}" for start in starts}, lines)
        self.assertLessEqual(len(lines), 3 * len(starts), lines)


class Quick(Crowded):
    def test_calls_are_right_in_two_rows_and_an_odd_one_is_named(self):
        """Each rank is an island, and none has met all the others."""
        crowd = self.crowd(67, 2, PLAIT_SHM_DISABLE="1")
        crowd.ask("others")
        for error in crowd.ask("differ 5"):
            self.assertIn("verdict mismatch: rank 5 ", error)


class Large(Crowded):
    def test_a_rank_that_leaves_says_goodbye_to_those_who_watch_it(self):
        """Without diagnosis, nothing else makes it meet them."""
        crowd = self.crowd(67, 2, PLAIT_SHM_DISABLE="1", PLAIT_DIAGNOSIS="0")
        crowd.living.remove(40)
        crowd.ask("leave 40")
        self.assert_verdicts(crowd)

    def test_256_ranks_on_32_hosts_go_through_faults(self):
        crowd = self.crowd(256, 32)
        crowd.ask(f"sum {2 * MIB // 4} 1")
        real = crowd.tally()
        sockets = Simulation(BUILD, ranks=256, bytes=2 * MIB).mean("sockets", "rest")
        self.assertAlmostEqual(real.sockets, sockets, delta=0.3 * sockets)
        self.assertLess(real.most_peak_bytes, 64 * MIB)
        crowd.ask("others")
        crowd.freeze_and_thaw(77)
        self.assert_verdicts(crowd, "frozen: rank 77")
        self.assertEqual(set(crowd.kill_and_shrink(0)), {255})
        self.assert_verdicts(crowd, "frozen: rank 77", "dead: rank 0")

    def assert_predicted(self, real, predicted, slack):
        self.assertGreaterEqual(real, 0.95 * predicted)
        self.assertLessEqual(real, predicted + slack)

    def test_the_simulator_predicts_their_traffic(self):
        job = Simulation(BUILD, ranks=256, bytes=2 * MIB)
        crowd = self.crowd(256, 32, PLAIT_DIAGNOSIS="0")
        short = crowd.traffic_of_sums(2, 20)
        messages = job.mean("data_messages", "short")
        self.assert_predicted(short.segments, messages, messages + LETTERS_A_SECOND * short.seconds)
        long = crowd.traffic_of_sums(2 * MIB // 4, 1)
        sent = job.mean("data_bytes", "long")
        letters = LETTERS_A_SECOND * long.seconds
        self.assert_predicted(long.sent_bytes, sent, 0.05 * sent + letters * LETTER_BYTES)

    def test_192_islands_make_a_tree_of_rows(self):
        crowd = self.crowd(192, 4, PLAIT_SHM_DISABLE="1")
        crowd.ask("sum 100001 2")
        self.assertLess(crowd.tally().most_sockets, 191)
        crowd.ask("others")
        self.assert_verdicts(crowd)


if __name__ == "__main__":
    main()
