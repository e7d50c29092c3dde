"""Faults planted in a bed: each must give its finding on its host, and no other."""

import json
import signal

from bed.case import main
from bed.watch import await_true
from clinic import HERE, PLAIT, DoctorTest

RATE = "300mbit"

# A veth does not verify TCP's checksum, so this gets by as corruption that the checksum misses.
CORRUPT = "meta length > 1400 meta l4proto tcp numgen inc mod 10 == 0 @ih,4000,16 set 0x1234"


class Faults(DoctorTest):
    def four(self, **path):
        return self.cluster(4, **{"rate": RATE} | path)

    def throttle(self, host):
        self.hosts.hosts[host].sh(
            "tc qdisc replace dev eth0 root tbf rate 50mbit burst 80000 latency 20ms"
        )

    def test_only_the_meeting_port_is_open_until_a_range_is_set(self):
        self.four()
        self.path.on_arrival("tcp flags == syn tcp dport != { 29500, 29501, 20000-20019 } drop")
        self.examine()
        self.assertIn("whole network", self.expect(("unreachable", "failure"), leave_out=[]))
        self.examine(env={rank: {"PLAIT_PORT_RANGE": "20000-20019"} for rank in range(4)})
        self.expect()

    def test_a_blocked_meeting_port(self):
        self.four()
        self.path.on_arrival(f"ip saddr {self.path.address(3)} tcp dport 29500-29508 drop", 0)
        (self.scratch / "hosts").write_text("host[0-3]")
        job = self.start("--json", "--timeout=3", "--hosts", self.scratch / "hosts")
        outcomes = self.finish(job, status=2)
        self.report = json.loads(outcomes[0].output)
        self.expect(("missing", "failure", "host3"), leave_out=["host3"])
        self.assertIn("10.100.0.1:29500: no answer", outcomes[3].output)

    def test_a_one_way_firewall_between_two_hosts(self):
        self.four()
        self.path.on_arrival(f"ip saddr {self.path.address(1)} tcp flags == syn drop", toward=3)
        self.examine()
        told = self.expect(("unreachable", "failure", "host3", "host1"), leave_out=["host3"])
        self.assertIn("from host1 (eth0) to host3 (eth0)", told)

    def test_a_host_that_may_not_call_out(self):
        self.four()[2].nft(
            "table inet out {\nchain out {\ntype filter hook output priority 0\n"
            'oifname "eth0" tcp flags == syn tcp dport != 29500 reject with tcp reset\n}\n}'
        )
        self.examine()
        self.assertIn("out of eth0", self.expect(("unreachable", "failure", "host2")))

    def test_a_dead_second_nic_is_a_warning(self):
        self.four()
        self.hosts.add_path(rate=RATE, routed=True).cut(toward=1)
        self.examine()
        told = self.expect(("unreachable", "warning", "host1"))
        self.assertIn("into and out of eth1", told)

    def test_an_mtu_black_hole(self):
        self.four(offload=False)
        self.path.on_arrival("meta length > 1387 drop", toward=2)
        self.examine()
        told = self.expect(("mtu", "failure", "host2"), leave_out=["host2"])
        self.assertIn("passes has 1387 bytes, and TCP sends 1500", told)

    def test_a_black_hole_before_rank_0(self):
        self.four(offload=False)
        self.path.on_arrival("meta length > 1000 drop", toward=0)
        self.examine()
        self.assertIn("mtu 1000", self.expect(("mtu", "failure", "host0")))

    def test_a_smaller_mtu_that_a_router_reports_is_no_fault(self):
        self.cluster(2, rate=RATE, routed=True, offload=False)
        self.hosts.switch.ip("route add 10.100.2.2 dev p0h1 mtu 1300")
        self.examine()
        self.expect()
        self.assertEqual(self.report["paths"][0]["largest_packet"], 1300)

    def test_a_throttled_nic(self):
        self.four()
        self.throttle(1)
        self.examine()
        told = self.expect(("slow", "warning", "host1"), leave_out=["host1"])
        self.assertIn("Bandwidth is low out of eth0", told)

    def test_one_percent_loss(self):
        self.four(offload=False)
        self.path.lose(1, toward=3)
        self.examine()
        told = self.expect(("loss", "warning", "host3"), leave_out=["host3"])
        self.assertIn("Packets are lost into eth0", told)

    def test_added_delay(self):
        self.four(delay_ms=5, delayed=[2])
        self.examine()
        self.expect(("delay", "warning", "host2"), leave_out=["host2"])

    def test_corrupted_payloads(self):
        self.four()
        self.path.on_arrival(CORRUPT, toward=1)
        self.examine()
        told = self.expect(("corruption", "failure", "host1"), leave_out=["host1"])
        self.assertIn("PLAIT_CHECKSUM=1", told)

    def bridge(self, host, name, address):
        host.ip(f"link add name {name} up type bridge", f"address add {address} dev {name}")

    def test_the_same_bridge_address_on_two_hosts(self):
        hosts = self.four()
        for host in (hosts[1], hosts[3]):
            self.bridge(host, "br0", "192.168.7.1/24")
        self.examine()
        told = self.expect(("same-address", "warning", "host1", "host3"), leave_out=[])
        self.assertIn("192.168.7.1, on br0", told)

    def test_dockers_bridges_are_only_a_note(self):
        for number, host in enumerate(self.four()):
            self.bridge(host, "docker0", "172.17.0.1/16")
            self.bridge(host, "cni0", f"10.244.{number}.1/16")
        self.assertEqual([found["check"] for found in self.examine()["findings"]], ["same-address"])
        self.expect()

    def test_a_small_dev_shm_and_a_low_limit(self):
        self.four()[1].sh("mount -o remount,size=64m /dev/shm")
        self.examine(before={2: ["prlimit", "--nofile=64", PLAIT]})
        self.expect(("dev-shm", "warning", "host1"), ("descriptors", "warning", "host2"))
        self.assertIn("Paths to other hosts", self.unchecked())

    def test_another_version_and_a_wrong_clock_on_the_first_host(self):
        self.four()
        self.examine(env={0: {"LD_PRELOAD": str(HERE / "libdoctor_disguise.so")}})
        told = self.expect(("version", "warning", "host0"), ("clock", "warning", "host0"))
        self.assertIn("It is 9.9.9", told)
        self.assertRegex(told, "It is (1 min|60 s) ahead")

    def test_a_filter_that_picks_a_network_that_the_others_lack(self):
        self.four()
        self.hosts.add_path(hosts=[2])
        self.examine(env={2: {"NCCL_SOCKET_IFNAME": "eth1"}})
        told = self.expect(("unreachable", "failure", "host2"), leave_out=["host2"])
        self.assertIn('unset NCCL_SOCKET_IFNAME: it is "eth1", which leaves out eth0', told)

    def test_two_nics_on_one_subnet(self):
        hosts = self.cluster(2, rate=RATE)
        self.hosts.add_path(rate=RATE)
        for number, host in enumerate(hosts):
            host.ip("address flush dev eth1", f"address add 10.100.0.{101 + number}/24 dev eth1")
        self.examine()
        self.expect(("route", "warning", "host0", "host1"))

    def test_a_second_nic_on_one_subnet_is_measured_as_a_job_would_use_it(self):
        """Only the callee has the routing rule, so the caller must ask for its NIC by name."""
        hosts = self.cluster(2, rate=RATE)
        second = self.hosts.add_path(rate="40mbit")
        for number, host in enumerate(hosts):
            host.ip("address flush dev eth1", f"address add 10.100.0.{101 + number}/24 dev eth1")
        hosts[1].ip(
            "route add 10.100.0.0/24 dev eth1 table 7", "rule add from 10.100.0.102 table 7"
        )
        self.examine()
        self.assertGreater(second.sent_bytes(0), 1 << 20)

    def test_two_faults_at_once(self):
        self.cluster(6, rate=RATE, offload=False)
        self.throttle(1)
        self.path.lose(1, toward=4)
        self.examine()
        self.expect(
            ("slow", "warning", "host1"), ("loss", "warning", "host4"), leave_out=["host1", "host4"]
        )

    def test_a_rank_that_dies_midway(self):
        self.four()
        job = self.start("--json")
        await_true(lambda: self.path.sent_bytes(2) >= 1 << 20)
        job.ranks[2].send_signal(signal.SIGKILL)
        self.report = json.loads(self.finish(job, status=None)[0].output)
        self.expect(("lost", "failure", "host2"), leave_out=["host2"])

    def test_the_host_of_rank_0_falls_silent_midway(self):
        self.four()
        job = self.start("--json", layout=[0, 1, 2, 3, 3])
        await_true(lambda: self.path.sent_bytes(2) >= 1 << 20)
        self.path.cut(toward=0)
        # It has no part in the measuring, so nothing but the kernel's probes can tell it.
        self.assertEqual(job.ranks[4].wait(100), 2)
        self.assertIn("Rank 4 has lost rank 0", job.output(4))

    def test_a_bad_setting_on_a_hosts_second_rank_shows_in_the_allreduce(self):
        self.cluster(2, rate=RATE)
        self.examine(layout=[0, 1, 1], env={2: {"PLAIT_ALGO": "ring"}})
        self.assertIn("Rank 2, on host1: ", self.expect(("allreduce", "failure")))
        self.assertIn('PLAIT_ALGO is "ring"', self.report["allreduce"]["error"])

    def test_two_ranks_with_one_number(self):
        self.four()
        self.examine("--timeout=3", env={3: {"RANK": "2"}})
        self.assertEqual({"missing", "numbering"}, {f["check"] for f in self.report["findings"]})

    def test_a_gpu_driver_that_hangs(self):
        self.cluster(2, rate=RATE)
        self.examine(env={1: {"LD_LIBRARY_PATH": str(HERE / "nvml"), "NVML_HANGS": "1"}})
        self.assertIn("no answer in 30 s", self.expect(("gpu-driver", "failure", "host1")))


class Health(DoctorTest):
    def test_no_finding_in_20_runs(self):
        for path in ({"rate": RATE}, {"congestion": "cubic"}):
            self.cluster(4, **path)
            for _ in range(10):
                self.assertEqual(self.examine()["findings"], [])


if __name__ == "__main__":
    main()
