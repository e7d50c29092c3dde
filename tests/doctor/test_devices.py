"""NICs and RDMA ports on made-up trees of sysfs, and GPUs on the stand-ins for NVML and CUDA."""

import unittest

from clinic import BUILD, HERE, PLAIT, HostTest

SIMULATOR = BUILD / "tests/cuda/sim"
NO_GID = "0000:" * 7 + "0000"


class Nics(HostTest):
    def nic(self, **changes):
        index = self.host.sh("ip -o link show eth0").split(":")[0]
        files = {
            "ifindex": index,
            "carrier": 1,
            "speed": 100000,
            "duplex": "full",
            "device/current_link_width": 16,
            "device/max_link_width": 16,
            "statistics/rx_packets": 10**9,
            "statistics/rx_errors": 500,
            "statistics/rx_dropped": 50000,
        } | {name.replace("__", "/"): value for name, value in changes.items()}
        self.plant("/sys/class/net", {f"eth0/{name}": value for name, value in files.items()})
        self.alone()

    def test_a_few_errors_in_a_long_life_are_no_finding(self):
        self.nic()
        self.expect()
        self.assertIn("eth0       MTU 1500, 100 Gbit/s, veth", self.text())

    def test_each_fault(self):
        for changes, check, words in (
            ({"carrier": 0}, "nic-link", "eth0 has no link"),
            ({"duplex": "half"}, "nic-link", "half duplex"),
            ({"device__current_link_width": 4}, "nic-pcie", "4 of its 16 lanes"),
            ({"statistics__rx_errors": 10**6}, "nic-errors", "ethtool -S eth0"),
            ({"statistics__rx_missed_errors": 10**8}, "nic-drops", "ethtool -G eth0"),
        ):
            self.nic(**changes)
            self.assertIn(words, self.expect_here((check, "warning")))

    def test_the_sysfs_of_another_namespace_is_not_believed(self):
        self.nic(ifindex=9999, carrier=0)
        self.expect()
        self.assertIn("The speed and counters of eth0", self.unchecked())


class Rdma(HostTest):
    def ports(self, *states, downs=0, gid="fe80:0000:0000:0000:0a00:27ff:fe00:0001"):
        files = {}
        for number, state in enumerate(states):
            port = f"infiniband/mlx5_{number}/ports/1"
            files |= {
                f"infiniband/mlx5_{number}/fw_ver": "28.39.1002",
                f"{port}/state": state,
                f"{port}/rate": "400 Gb/sec (4X NDR)",
                f"{port}/link_layer": "Ethernet",
                f"{port}/counters/link_downed": downs,
                f"{port}/gids/0": gid,
                f"{port}/gids/1": NO_GID,
                f"{port}/gid_attrs/types/0": "RoCE v2",
            }
        self.plant("/sys/class", files)

    def check(self, *wanted, **env):
        """With a limit on locked memory that any process may set, and that is always too low."""
        self.alone(before=["prlimit", "--memlock=65536"], **env)
        return self.expect_here(*((check, "warning") for check in ("locked-memory", *wanted)))

    def test_a_spare_port_is_a_fault_only_if_it_is_asked_for(self):
        self.ports("4: ACTIVE", "1: DOWN")
        self.assertIn("ulimit -l allows 64 KiB", self.check())
        self.assertEqual(self.report["hosts"][0]["rdma"][0]["firmware"], "28.39.1002")
        self.check(NCCL_IB_HCA="mlx5")
        self.check(NCCL_IB_HCA="^mlx5_1")
        self.assertIn("mlx5_1:1 is DOWN", self.check("rdma-port", NCCL_IB_HCA="mlx5_0:1,mlx5_1:1"))
        self.assertIn("has mlx5_0:1, mlx5_1:1", self.check("rdma-filter", NCCL_IB_HCA="mlx4"))

    def test_a_port_without_a_subnet_manager(self):
        self.ports("4: ACTIVE", "2: INIT")
        self.assertIn("mlx5_1:1 is INIT", self.check("rdma-port"))
        self.alone(NCCL_IB_DISABLE="1")
        self.expect()

    def test_gids_and_flaps(self):
        self.ports("4: ACTIVE")
        self.check(NCCL_IB_GID_INDEX="0")
        self.check(NCCL_IB_GID_INDEX="1", ACCL_IB_GID_INDEX_FIX="1")
        self.assertIn("has 0 (RoCE v2)", self.check("rdma-gid", NCCL_IB_GID_INDEX="1"))
        self.ports("4: ACTIVE", downs=40, gid=NO_GID)
        self.check("rdma-gid", "rdma-flaps")


def topology():
    """Two NUMA nodes. GPU 0 shares a switch with a NIC, 1 its root, 2 its node, and 3 nothing."""

    def device(bus, kind, inside=""):
        return f"""<object type="PCIDev" pci_busid="0000:{bus}:00.0"
            pci_type="{kind} [10de:0001] [0000:0000] 00">{inside}</object>"""

    def root(buses, inside):
        return f"""<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[{buses}]">
            {inside}</object>"""

    def package(index, inside):
        sets = " ".join(
            f'{name}="{1 << index:#x}"'
            for name in ("cpuset", "complete_cpuset", "nodeset", "complete_nodeset")
        )
        return f"""<object type="Package" os_index="{index}" {sets}>
            <object type="NUMANode" os_index="{index}" {sets}/>
            <object type="PU" os_index="{index}" {sets}/>{inside}</object>"""

    nic = device("13", "0207", '<object type="OSDev" name="mlx5_0" osdev_type="3"/>')
    switch = f"""<object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[11-13]"
        pci_busid="0000:10:00.0" pci_type="0604 [0000:0000] [0000:0000] 00">
        {device("12", "0302")}{nic}</object>"""
    near = root("10-22", switch + device("22", "0302")) + root("30-32", device("32", "0302"))
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<topology version="2.0"><object type="Machine" os_index="0" cpuset="0x3" complete_cpuset="0x3"
 allowed_cpuset="0x3" nodeset="0x3" complete_nodeset="0x3" allowed_nodeset="0x3">
{package(0, near)}{package(1, root("40-42", device("42", "0302")))}</object></topology>"""


def with_only_gpu(number):
    """Words that run a command with a /dev of its own."""
    script = f"""mount -t tmpfs tmpfs /dev; mkdir /dev/shm; mknod /dev/null c 1 3
        touch /dev/nvidia{number}; exec "$@" """
    return ["unshare", "--mount", "sh", "-ec", script, "sh"]


@unittest.skipUnless((SIMULATOR / "libcuda.so.1").exists(), "needs the simulated driver")
class Gpus(HostTest):
    def setUp(self):
        super().setUp()
        machine = self.scratch / "machine.xml"
        machine.write_text(" ".join(topology().split()).replace("?> ", "?>\n"))
        self.usual |= {
            "LD_LIBRARY_PATH": f"{HERE / 'nvml'}:{SIMULATOR}",
            "HWLOC_XMLFILE": str(machine),
        }

    def test_healthy_gpus_and_what_they_are_near(self):
        self.assertEqual(self.alone()["findings"], [])
        picture = """
   NUMA 0 --+- GPU 0 Stand-in --(PCIe switch)-- mlx5_0
            +- GPU 1 Stand-in --(PCIe root)-- mlx5_0
            +- GPU 2 Stand-in --(NUMA node)-- mlx5_0
   NUMA 1 --+- GPU 3 Stand-in --(other NUMA node)-- mlx5_0
"""
        self.assertIn(picture, self.text())

    def test_each_fault(self):
        for variable, value, found, words in (
            ("GPU_ECC", "3", ("gpu-memory", "warning"), "-i 0000:42:00.0 --gpu-reset"),
            ("GPU_REMAP_FAILED", "1", ("gpu-memory", "failure"), "GPU 3 has faulty memory"),
            ("GPU_THROTTLE", "0x48", ("gpu-throttled", "warning"), "too hot"),
            ("GPU_LANES", "8", ("gpu-pcie", "warning"), "8 of its 16 lanes"),
            ("GPU_MODE", "2", ("gpu-mode", "warning"), "prohibited"),
            ("GPU_MAJOR", "7", ("gpu-old", "warning"), "capability 7.0"),
            ("GPU_NO_PEERS", "1", ("gpu-peers", "warning"), "0-3, 1-3, 2-3"),
            ("GPU_LOST", "1", ("gpu-lost", "failure"), "GPU 3 does not answer"),
            ("NVML_ERROR", "18", ("gpu-driver", "failure"), "Reboot"),
        ):
            self.alone(**{variable: value})
            self.assertIn(words, self.expect_here(found))

    def test_a_cap_on_power_is_no_fault(self):
        self.alone(GPU_THROTTLE="0x4")
        self.expect()

    def test_a_gpu_that_saves_power_may_narrow_its_link(self):
        self.alone(GPU_LANES="2", GPU_STATE="8")
        self.expect()
        self.assertIn("The PCIe link of GPU 3", self.unchecked())

    def test_ranks_that_are_each_shown_only_their_own_gpu_share_none(self):
        """As under srun --gpus-per-task, where NVML lists one GPU to each."""

        def checks(*numbers):
            before = {rank: [*with_only_gpu(n), PLAIT] for rank, n in enumerate(numbers)}
            env = {rank: {"GPU_COUNT": "1", "SIMULATED_GPU": "sliced"} for rank in before}
            report = self.examine(layout=[0, 0], before=before, env=env)
            return [found["check"] for found in report["findings"]]

        self.assertIn("gpu-sharing", checks(2, 2))
        self.assertNotIn("gpu-sharing", checks(2, 5))
        self.assertIn("The GPUs of a host's other ranks", self.unchecked())

    def test_sharing_needs_mps(self):
        def checks(**env):
            return [found["check"] for found in self.alone("-np", "8", **env)["findings"]]

        self.assertIn("gpu-sharing", checks(SIMULATED_GPU="sliced"))
        self.assertNotIn("gpu-sharing", checks(SIMULATED_GPU="mps"))
        self.assertNotIn("gpu-sharing", checks(SIMULATED_GPU="sliced", GPU_MIG="1"))

    def test_a_missing_driver_matters_only_on_a_host_with_gpus(self):
        self.alone(NVML_ERROR="9")
        self.expect()
        self.plant(
            "/sys/bus", {"pci/devices/a/vendor": "0x10de", "pci/devices/a/class": "0x030200"}
        )
        self.alone(NVML_ERROR="9")
        self.assertIn("modprobe nvidia", self.expect_here(("gpu-driver", "failure")))

    def test_a_driver_that_crashes_leaves_the_rest_standing(self):
        self.alone(NVML_CRASHES="1")
        self.expect()
        self.assertIn("GPUs", self.unchecked())

    def test_a_program_for_a_later_cuda(self):
        self.host.sh(f"""cd {self.scratch}
            cc -shared -x c /dev/null -Wl,-soname,libcudart.so.99 -o libcudart.so.99
            cc -shared -Wl,--no-as-needed libcudart.so.99 -o libmodel.so""")
        self.alone(self.scratch / "libmodel.so")
        self.assertIn("is built for CUDA 99", self.expect_here(("gpu-driver", "failure")))


if __name__ == "__main__":
    unittest.main()
