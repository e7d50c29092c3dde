"""plait doctor across hosts: the quick cases. test_faults.py has the others."""

import json
import unittest

from clinic import HERE, PLAIT, DoctorTest

RATE = "100mbit"


class Cluster(DoctorTest):
    def test_a_healthy_cluster_with_two_networks(self):
        self.cluster(3, rate=RATE)
        self.hosts.add_path(rate="30mbit", family=6, routed=True)
        report = self.examine(layout=[0, 1, 2, 1], env={1: {"PLAIT_LOG_DIR": str(self.scratch)}})
        self.assertEqual(report["findings"], [])
        self.assertEqual([host["ranks"] for host in report["hosts"]], [1, 2, 1])
        self.assertEqual(report["allreduce"], {"error": None, "ranks": 4, "wrong": 0})
        self.assertEqual(len(report["paths"]), 12)
        for path in report["paths"]:
            self.assertEqual(path["hops"], int(path["from_interface"] == "eth1"))
            self.assertEqual((path["largest_packet"], path["corrupt_bytes"]), (1500, 0))
            self.assertGreater(path["bytes_per_second"], 0)
        self.assertEqual(list(self.scratch.glob("*.json*")), [])

    def test_ranks_of_one_host_make_one_report(self):
        self.cluster(1)
        words = [PLAIT, "run", "-n", "2", "--", PLAIT, "doctor"]
        job = self.hosts.launch(words, env=self.usual, torchrun=False)
        output = self.finish(job, status=None)[0].output
        self.assertEqual(output.count("An all-reduce among all 2 ranks gave the right sums"), 1)

    def test_a_host_that_is_to_join_a_job_is_checked_without_calling_on_that(self):
        self.cluster(1)
        words = [PLAIT, "run", "-n", "2", "--join", "--", PLAIT, "doctor"]
        settings = self.usual | {"PLAIT_JOIN_AT": f"file:{self.scratch}/join"}
        job = self.hosts.launch(words, env=settings, torchrun=False)
        output = self.finish(job, status=None)[0].output
        self.assertIn("An all-reduce among all 2 ranks gave the right sums", output)

    def test_the_others_end_properly_when_nobody_reads_the_report(self):
        self.cluster(1)
        unread = ["sh", "-c", '(sleep 0.1; exec "$@") | true', "sh", PLAIT]
        outcomes = self.finish(self.start(layout=[0, 0], before={0: unread}), status=None)
        self.assertIn("standard output", outcomes[0].errors)
        self.assertEqual((outcomes[1].status, outcomes[1].output), (2, ""))

    def test_a_blocked_port(self):
        self.cluster(3, rate=RATE)
        self.path.on_arrival("tcp flags == syn drop", toward=2)
        self.examine()
        told = self.expect(("unreachable", "failure", "host2"), leave_out=["host2"])
        self.assertIn("Connections fail into eth0", told)
        self.assertIn("PLAIT_PORT_RANGE", told)
        self.assertEqual(self.report["allreduce"], {"error": None, "ranks": 2, "wrong": 0})

    def test_a_missing_host_is_named_and_the_rest_are_checked(self):
        self.cluster(3, rate=RATE)
        nodes = {0: {"SLURM_STEP_NODELIST": "host[0-2]"}}
        self.examine("--timeout=4", absent=[1], env=nodes)
        told = self.expect(("missing", "failure", "host1"), leave_out=["host1"])
        self.assertIn("No word from rank 1", told)
        self.assertEqual(len(self.report["paths"]), 2)
        self.assertEqual(self.report["allreduce"]["ranks"], 2)

    def test_no_host_is_blamed_for_a_meeting_place_that_has_no_address(self):
        self.cluster(2)
        env = {"MASTER_ADDR": "node.invalid", "SLURM_STEP_NODELIST": "host[0-1]"}
        job = self.start("--json", "--timeout=0", absent=[1], env={0: env})
        self.report = json.loads(self.finish(job, status=2)[0].output)
        told = self.expect(("missing", "failure", "host1"), leave_out=[])
        self.assertIn('rank 0 itself cannot find the host "node.invalid"', told)

    def test_without_rank_0_each_reports_on_its_own_host(self):
        self.cluster(2)
        outcome = self.finish(self.start("--json", "--timeout=0.2", absent=[0]), status=2)[1]
        self.report = json.loads(outcome.output)
        told = self.expect(("meeting", "failure"))
        self.assertIn("at 10.100.0.1:29500: Connection refused", told)

    def test_another_protocol_and_a_setting_that_must_agree(self):
        self.cluster(3, rate=RATE)
        self.examine(before={1: [HERE / "plait-later"]}, env={2: {"PLAIT_CHECKSUM": "1"}})
        self.expect(
            ("version", "failure", "host1"),
            ("settings-differ", "failure", "host2"),
            leave_out=["host1", "host2"],
        )

    def test_wrong_interface_filters(self):
        self.cluster(4, rate=RATE)
        self.examine(env={1: {"NCCL_SOCKET_IFNAME": "ib"}, 3: {"GLOO_SOCKET_IFNAME": "lo"}})
        told = self.expect(
            ("interface-filter", "failure", "host1"),
            ("interface-filter", "failure", "host3"),
            leave_out=["host1", "host3"],
        )
        self.assertIn('It is "lo", which leaves out eth0', told)


if __name__ == "__main__":
    unittest.main()
