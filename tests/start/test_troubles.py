"""Meetings that cannot form, and what each rank is told."""

import sys

from bed.case import BUILD, main
from bed.watch import await_true, listening_ports, table
from starting import MEET, StartTest, established

ADDRESS = "host0:4000"
BRIEF = {"PLAIT_TIMEOUT": "300ms"}
LAYOUT = [0, 0, 1, 1, 2]

OTHER_SERVER = """
import socket
server, callers = socket.create_server(("", 4000)), []
for _ in range(100):
    callers.append(server.accept()[0])
    callers[-1].sendall(b"220 This is some other service\\r\\n" * 8)
"""


def has_keep_alive_timer(host):
    return any(line.split()[5].startswith("02:") for line in table(host, "tcp")[1:])


class Troubles(StartTest):
    def test_a_missing_rank_gets_a_warning_and_the_earliest_deadline(self):
        bed = self.network()
        first = self.launch(bed, [MEET, ADDRESS], [0, 1, 1, 1], {"PLAIT_TIMEOUT": "2"}, only=[0])
        others = self.launch(bed, [MEET, ADDRESS], [0, 1, 1, 1], only=[1, 3])
        self.assert_all_fail("after 2 s: rank 2 did not join.*port 4000 of host0", first, others)
        self.assertIn("plait: set-up still waits for rank 2 to join", first.errors(0))

    def test_the_deadline_of_a_far_rank_holds_for_all(self):
        bed = self.network(3)
        early = self.launch(bed, [MEET, ADDRESS], [0, 1, 1, 2], only=[0, 1])
        await_true(lambda: established(bed.hosts[1]))
        hasty = self.launch(bed, [MEET, ADDRESS], [0, 1, 1, 2], BRIEF, only=[2])
        self.assert_all_fail("rank 3 did not join", early, hasty)

    def test_two_ranks_with_one_number(self):
        bed = self.network(3)
        twins = self.launch(bed, [MEET, ADDRESS], env=lambda rank: {"RANK": str(min(rank, 1))})
        self.assert_all_fail("rank 1 joined twice", twins)

    def test_sizes_that_differ(self):
        job = self.launch(self.network(), [MEET, ADDRESS], env=lambda r: {"WORLD_SIZE": str(2 + r)})
        self.assert_all_fail("rank 1 joined with size 3, and rank 0 with size 2", job)

    def test_the_error_of_any_rank_reaches_all(self):
        bed = self.network(3)
        for rank in range(len(LAYOUT)):
            job = self.launch(bed, [MEET, ADDRESS], LAYOUT, {"FAILING_RANK": str(rank)})
            self.assert_all_fail(f"^out of memory: rank {rank} cannot join: out of memory", job)

    def test_a_death_is_named_to_all(self):
        bed = self.network(3)
        layout = [0, 1, 1, 2, 2]
        # The top, another host's steward, and a rank below that.
        for victim in range(3):
            jobs = [self.launch(bed, [MEET, ADDRESS], layout, only=[0, 1, 3])]
            await_true(lambda: established(bed.hosts[0]) == 2)
            jobs.append(self.launch(bed, [MEET, ADDRESS], layout, only=[2]))
            self.await_rest(jobs)
            jobs[victim == 2].ranks.pop(victim).kill()
            self.assert_all_fail(f"rank {victim} went away during set-up", *jobs)

    def test_a_death_is_named_by_a_rank_that_hears_of_it_before_the_top(self):
        bed, words, layout = self.network(), [MEET, ADDRESS], [0, 1, 1, 0]
        stewards = self.launch(bed, words, layout, only=[0, 1])
        await_true(lambda: established(bed.hosts[0]))
        orphan = self.launch(bed, words, layout, only=[2])
        self.await_rest([stewards, orphan])
        bed.paths[0].on_arrival("tcp flags & (fin | rst) != 0 drop", toward=0)
        stewards.ranks.pop(1).kill()
        self.assert_all_fail("rank 1 went away during set-up", stewards, orphan)

    def test_a_host_that_waits_keeps_its_connection_known_to_firewalls(self):
        bed, words = self.network(3), [MEET, ADDRESS]
        early = self.launch(bed, words, only=[0, 1])
        await_true(lambda: has_keep_alive_timer(bed.hosts[1]))
        self.finish(self.launch(bed, words, only=[2]))
        self.finish(early)

    def test_another_version_on_this_host_or_another(self):
        bed = self.network()
        for host in (0, 1):
            programs = [MEET, BUILD / "tests/start/meet_later"]
            job = self.launch(bed, lambda rank, p=programs: [p[rank], ADDRESS], [0, host])
            self.assert_all_fail(r"rank 1 speaks protocol version 1000 and rank 0 speaks \d", job)

    def test_a_blocked_port(self):
        bed = self.network()
        bed.paths[0].on_arrival("tcp dport 4000 drop")
        errors = self.outputs(self.launch(bed, [MEET, ADDRESS], env=BRIEF), status=1)
        self.assertRegex(errors[0], "rank 1 did not join.*port 4000 of host0")
        self.assertRegex(errors[1], r"rank 1 cannot reach host0 .* 10.100.0.1:4000 \(no answer\)")
        self.assertRegex(errors[1], "firewall.*PLAIT_PORT_RANGE")

    def test_a_blocked_port_of_the_rank_that_came_first(self):
        bed = self.network(3)
        _, digits = self.serve_id(bed.hosts[2])
        first = self.launch(bed, [MEET, digits], [0, 1], only=[0])
        await_true(lambda: established(bed.hosts[0]))
        self.await_rest([first])
        (port,) = listening_ports(bed.hosts[0])
        bed.paths[0].on_arrival(f"tcp dport {port} drop", toward=0)
        second = self.launch(bed, [MEET, digits], [0, 1], BRIEF, only=[1])
        self.assert_all_fail(rf"rank 1 cannot reach rank 0 at 10.100.0.1:{port} \(no an", second)

    def test_bad_addresses(self):
        bed = self.network()
        bed.hosts[1].sh(
            "cat >/dev/shm/n; mount --bind /dev/shm/n /etc/nsswitch.conf", "hosts: files"
        )
        expected = {
            "nowhere": r'cannot find the host "nowhere" \(from MASTER_ADDR\).*Check the name',
            "192.0.2.1": r"rank 1 cannot reach .*:29\d+ \(Network is unreachable\).*share a netw",
            "host0": r"rank 1 cannot reach .*:29\d+ \(Connection refused\).*Nothing listens",
            "localhost": r"rank 0 did not join.*of localhost \(from MASTER_ADDR\)",
        }
        jobs = {a: bed.launch([MEET], env=BRIEF | {"MASTER_ADDR": a}, absent=[0]) for a in expected}
        for address, job in jobs.items():
            self.assert_all_fail(expected[address], job)

    def test_another_program_has_the_port(self):
        bed = self.network()
        bed.hosts[0].popen([sys.executable, "-c", OTHER_SERVER])
        await_true(lambda: listening_ports(bed.hosts[0]))
        job = self.launch(bed, [MEET, ADDRESS], env={"PLAIT_TIMEOUT": "3"}, only=[1])
        self.assert_all_fail(r":4000 \(not Plait\)\. Another program has the port", job)

    def test_no_port_of_the_range_is_free(self):
        host = self.network(1).hosts[0]
        narrow = {"PLAIT_PORT_RANGE": "40000-40001"}
        *_, (_, error) = [self.serve_id(host, env=narrow) for _ in range(3)]
        self.assertRegex(error, "cannot listen on any port from 40000 to 40001 .*PLAIT_PORT_RANGE")

    def test_the_maker_of_the_id_has_ended(self):
        bed = self.network()
        maker, digits = self.serve_id(bed.hosts[0])
        maker.communicate()
        self.assert_met([0, 0], self.launch(bed, [MEET, digits], [1, 1]))
        errors = self.outputs(self.launch(bed, [MEET, digits], env=BRIEF), status=1)
        self.assertRegex(errors[1], "cannot reach the process that made the id at 10.100.0.1:")

    def test_a_filter_that_matches_nothing(self):
        bed = self.network(1)
        _, error = self.serve_id(bed.hosts[0], env={"NCCL_SOCKET_IFNAME": "eth9"})
        self.assertRegex(error, r'"eth9".*eth0 \(10.100.0.1\)')

    def test_a_file_that_rank_zero_never_writes(self):
        job = self.launch(self.network(), [MEET, f"file:{self.scratch}/id"], env=BRIEF, only=[1])
        self.assert_all_fail(f"rank 0 did not join: it has put no id in {self.scratch}/id", job)


class Slow(StartTest):
    def test_a_reset_that_reaches_one_end_is_named_to_all(self):
        bed, words, layout = self.network(), [MEET, ADDRESS], [0, 1, 1, 0]
        stewards = self.launch(bed, words, layout, only=[0, 1])
        await_true(lambda: established(bed.hosts[0]))
        self.await_rest([stewards])
        bed.paths[0].cut(reset=True)
        latecomer = self.launch(bed, words, layout, only=[2])
        errors = self.outputs(stewards, latecomer, status=1)
        for rank, gone in enumerate((1, 0, 0)):
            self.assertRegex(errors[rank], f"rank {gone} went away.*its connection broke")


if __name__ == "__main__":
    main()
